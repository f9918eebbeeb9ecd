"""The report's figures of errors: over time, along the arc and by horizon, and the tip's path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from softbot_models.backbone.evaluation import PREDICTORS, ScoredRun
from softbot_models.cli import output
from softbot_models.common import Array

PREDICTED = "C0"  # the model's colour in every figure
MAX_POINTS = 3000  # on one curve
WINDOW = {False: 30.0, True: 99.0}  # from the first to the last of a path, in s or settled poses
_MAX_BORDERS = 40


class Figure(NamedTuple):
    """A matplotlib figure, with plain text that says what it shows and what it leaves out."""

    title: str
    picture: Any
    caption: str


class ErrorHistory:
    """The runs end to end, on one axis of seconds, or of poses counted from 1.

    The errors are those of the tip, or of the outermost marker that was seen if the tip never was.
    """

    def __init__(self, runs: Sequence[ScoredRun], settled: bool) -> None:
        self.runs, self.settled = runs, settled
        self.label = "pose" if settled else "time (s)"
        own = [1.0 + np.arange(len(run.times)) if settled else run.times for run in runs]
        self.starts = np.cumsum([0.0, *(max(each[-1], 0.0) for each in own)])[:-1]
        self.places = np.concatenate([start + x for start, x in zip(self.starts, own, strict=True)])
        self.firsts = np.cumsum([0, *map(len, own)])  # each run's first sample
        self.errors = np.vstack([run.errors for run in runs])  # (samples, markers) m
        self.marker = int(np.flatnonzero(np.isfinite(self.errors).any(axis=0))[-1])
        is_tip = self.marker == self.errors.shape[1] - 1
        self.marker_name = "the tip" if is_tip else f"marker {self.marker + 1}"
        self.worst = int(np.nanargmax(self.errors[:, self.marker]))

    def locate(self, sample: int) -> tuple[int, int]:
        """Return the index of a sample's run, and its row in that run."""
        index = int(np.searchsorted(self.firsts, sample, side="right")) - 1
        return index, sample - int(self.firsts[index])

    def when(self, first: int, last: int | None = None) -> str:
        """Return a sample's place on the axis in words, or the span to a later one."""
        ends = [self.places[sample] for sample in (first, last) if sample is not None]
        if self.settled:
            return f"pose{'s' * (last is not None)} " + " to ".join(f"{x:.0f}" for x in ends)
        return " to ".join(f"{x:.2f}" for x in ends) + " s"


def error_over_time(line: ErrorHistory) -> Figure:
    """Draw the error of every sample, or its RMS and its peak in bins if there are many."""
    picture = output.figure(10, 3.4)
    axes = picture.subplots()
    errors = 1e3 * line.errors[:, line.marker]
    seen = np.isfinite(errors)
    places, errors = line.places[seen], errors[seen]
    caption = f"The distance from predicted to measured, for {line.marker_name}, from inputs alone."
    if len(places) > MAX_POINTS:
        edges, width = np.linspace(places[0], places[-1], MAX_POINTS // 3, False, retstep=True)
        firsts = np.unique(np.searchsorted(places, edges))
        counts = np.diff(firsts, append=len(places))
        places, peaks = places[firsts], np.maximum.reduceat(errors, firsts)
        errors = np.sqrt(np.add.reduceat(errors**2, firsts) / counts)
        _curve(axes, line, places, peaks, color="C1", label="largest in a bin")
        _curve(axes, line, places, errors, color=PREDICTED, label="RMS in a bin")
        unit = "poses" if line.settled else "s"
        caption += f" All {seen.sum():,} samples are drawn, in bins of {width:.3g} {unit}."
    else:
        _curve(axes, line, places, errors, color=PREDICTED, label=line.marker_name)
    outside = ~np.concatenate([run.in_range for run in line.runs])
    if outside.any():
        marks = np.unique(np.round(line.places[outside] / (step := np.ptp(line.places) / 2e3 or 1)))
        style = {"transform": axes.get_xaxis_transform(), "label": "outside the model's range"}
        axes.plot(step * marks, np.full(len(marks), 0.99), "|", color="C3", **style)
    if len(line.runs) > 1:
        caption += f" The {len(line.runs)} episodes are laid end to end."
        for start in line.starts[1:] if len(line.runs) <= _MAX_BORDERS else ():
            axes.axvline(start + 0.5 * line.settled, color="0.4", linestyle=":", linewidth=1)
    visible = np.isfinite(line.errors).any(axis=1)
    if hidden := int((visible & ~seen).sum()):
        caption += f" Nothing is drawn for the {hidden:,} samples in which it was hidden."
    axes.update_datalim([(line.places.min(), 0), (line.places.max(), 0)])
    axes.margins(x=0.01, y=0.08)
    axes.set(xlabel=line.label, ylabel="error (mm)", ylim=(0, None))
    _finish(axes, line, axes)
    return Figure("Error by pose" if line.settled else "Error over time", picture, caption)


def path(line: ErrorHistory) -> Figure:
    """Draw the measured and the predicted position, in a window around the largest error."""
    index, _ = line.locate(line.worst)
    run, first = line.runs[index], int(line.firsts[index])
    places, window = line.places[first : line.firsts[index + 1]], WINDOW[line.settled]
    start = max(min(line.places[line.worst] - window / 2, places[-1] - window), places[0])
    rows = np.flatnonzero((places >= start) & (places <= start + window))
    caption = f"Where {line.marker_name} was, in the recording's frame."
    if len(rows) < len(line.places):
        episode = f" of episode {run.number}" * (len(line.runs) > 1)
        caption += (
            f" Only part of the recording is drawn: {line.when(*(first + rows[[0, -1]]))} on the"
            f" axis above, the part{episode} around the largest error. The errors above and the"
            " tables cover all of it."
        )
    picture = output.figure(10, 5)
    panels = picture.subplots(3, sharex=True)
    for axis, axes in enumerate(panels):
        measured = 1e3 * run.measured[rows, line.marker, axis]
        predicted = 1e3 * run.predicted[rows, line.marker, axis]
        style = {"color": "0.7", "linewidth": 3.5, "markersize": 7}
        _curve(axes, line, places[rows], measured, label="measured", **style)
        _curve(axes, line, places[rows], predicted, color=PREDICTED, label="predicted")
        axes.set(ylabel=f"{'xyz'[axis]} (mm)")
        axes.margins(x=0.01)
    panels[-1].set(xlabel=line.label)
    _finish(panels[-1], line, panels[0])
    return Figure(f"Position of {line.marker_name}", picture, caption)


def scores(summary: dict[str, Any]) -> Figure | None:
    """Draw the RMS errors along the arc and by horizon, if either is more than one point."""
    along, horizon = summary["along_arc"], summary["by_horizon"]
    markers = range(1, len(along["model"]) + 1)
    label = "arc length (m)" if along["arc_lengths"] else "marker"
    panels = {}
    if len(markers) > 1:
        panels["along the arc"] = (along["arc_lengths"] or markers, along, label, "error (mm RMS)")
    if np.isfinite(horizon["model"]).any():
        panels["by horizon"] = (horizon["horizons"], horizon, "horizon (s)", "tip's error (mm RMS)")
    if not panels:
        return None
    picture = output.figure(10, 3.4)
    every = picture.subplots(1, len(panels), squeeze=False)[0]
    for axes, (places, data, xlabel, ylabel) in zip(every, panels.values(), strict=True):
        errors = 1e3 * np.array([data[key] for key in PREDICTORS])
        for values, name in zip(errors, PREDICTORS.values(), strict=True):
            axes.plot(places, values, "o-", label=name)
        positive = np.all(errors[np.isfinite(errors)] > 0)
        axes.set(xlabel=xlabel, ylabel=ylabel, yscale="log" if positive else "linear")
        axes.set_xscale("log" if data is horizon else "linear")
        if xlabel == "marker":
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    _legend_above(every[0])
    title = f"Errors {' and '.join(panels)}"
    return Figure(title, picture, "The model beside two baselines, as in the tables below.")


def _legend_above(axes: Any) -> None:
    """Put a legend where it hides no data."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncol=4, frameon=False, borderaxespad=0)


def _finish(bottom: Any, line: ErrorHistory, top: Any) -> None:
    if line.settled:
        bottom.locator_params(axis="x", integer=True, min_n_ticks=1)
    _legend_above(top)


def _curve(axes: Any, line: ErrorHistory, places: Array, values: Array, **style: Any) -> None:
    """Draw poses as dots, and a run as a line that breaks at gaps and between episodes."""
    places, values = places[np.isfinite(values)], values[np.isfinite(values)]
    if line.settled or len(places) < 50:
        axes.plot(places, values, **{"marker": "o", "markersize": 3, "linestyle": "", **style})
        return
    steps = np.diff(places)
    breaks = (steps > 3.5 * np.median(steps)) | (steps <= 0)
    cuts = 1 + np.flatnonzero(breaks)
    alone = np.flatnonzero(np.append(True, breaks) & np.append(breaks, True))
    axes.plot(places[alone], values[alone], ".", markersize=2, color=style["color"])
    broken = (np.insert(each, cuts, np.nan) for each in (places, values))
    axes.plot(*broken, **{"linewidth": 1, **style})
