"""Scoring a model on recordings: in a free run, along the arc, and by horizon."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs, pose_rows
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.recordings.markers import check_length_unit

HORIZONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)  # s
SHORT = 0.1  # s, up to which the horizons are also pooled
PREDICTORS = {"model": "model", "static": "static", "hold_last": "hold last"}  # key -> label
_MAX_STARTS = (20_000, 1500)  # up to SHORT, and beyond


class ScoredRun(NamedTuple):
    """One unbroken episode, predicted from its inputs alone. Markers are in the capture frame."""

    number: int  # from 1, counting the episodes without markers too
    name: str
    times: Array  # (samples,) s after the first input
    measured: Array  # (samples, markers, 3) m; NaN if hidden
    predicted: Array  # (samples, markers, 3) m
    in_range: Array  # (samples,)
    model: BackboneModel
    coordinates: Array  # (samples, size): the leading values of each state, which give its shape

    @property
    def errors(self) -> Array:
        """The distances (samples, markers) in m from predicted to measured; NaN if hidden."""
        return np.asarray(np.linalg.norm(self.predicted - self.measured, axis=-1))

    def backbone(self, row: int) -> Array:
        """Return a sample's predicted backbone (points, 3) in m; no points without an arm."""
        if self.model.mechanics is None:
            return np.empty((0, 3))
        points = self.model.readout.positions(self.coordinates[row : row + 1])[0]
        return self.model.capture.to_capture_frame(points)


class Evaluation(NamedTuple):
    """The scores, and the runs that they come from."""

    summary: dict[str, Any]  # plain data, in m and s
    runs: list[ScoredRun]
    unscored: int  # episodes in which no marker was seen


def evaluate(
    model: BackboneModel, episodes: Sequence[Episode], settled: bool = False
) -> Evaluation:
    """Score the model beside two baselines: its frictionless rest, and the first markers held.

    Args:
        model: The model to score.
        episodes: Recordings with markers.
        settled: Take each row for a pose at rest under its own inputs. The summary's
            ``by_horizon`` is then empty, and its ``short_horizons`` are NaN.
    """
    given = list(episodes) if settled else [p for e in episodes for p in e.split_at_gaps()]
    numbers = [n for n, part in enumerate(given, start=1) if np.isfinite(part.markers).any()]
    parts = [given[number - 1] for number in numbers]
    if not parts:
        raise InputError("the recordings have no markers to compare with")
    errors: dict[str, list[Array]] = {name: [] for name in PREDICTORS}
    runs = []
    for number, part in zip(numbers, parts, strict=True):
        check_length_unit(part.markers, model.readout.length)
        fitted = model.for_markers(part.markers.shape[1])
        if settled:
            rows = pose_rows(part.times, part.marker_times)
            states, in_range = (values[rows] for values in fitted.settle(part.inputs))
            static = _at_rest(fitted, part.inputs[rows])
        else:
            at = part.marker_times - model.capture.lag
            states, in_range = fitted.run(part.times, part.inputs, at)
            static = _static(fitted, part, at)
        first = part.markers[
            np.isfinite(part.markers[..., 0]).argmax(axis=0), range(part.markers.shape[1])
        ]
        guesses = (fitted.markers(states), static, first)
        for name, guess in zip(errors, guesses, strict=True):
            errors[name].append(((guess - part.markers) ** 2).sum(axis=-1))
        times, shape = part.marker_times - part.times[0], states[:, : fitted.readout.size].copy()
        runs.append(
            ScoredRun(number, part.name, times, part.markers, guesses[0], in_range, fitted, shape)
        )
    if len({squares.shape[1] for squares in errors["model"]}) > 1:
        raise InputError("the recordings differ in their numbers of markers")
    along = {name: _rms(np.vstack(squares)) for name, squares in errors.items()}
    tips = np.vstack(errors["model"])[:, -1]
    summary = {
        "model_id": model.id,
        "seconds": sum(part.duration for part in parts),
        "episodes": len(parts),
        "settled": settled,
        "samples": int(np.isfinite(tips).sum()),
        "in_range_fraction": float(np.concatenate([run.in_range for run in runs]).mean()),
        "tip_rms": along["model"][-1],
        "tip_max": float(np.sqrt(np.fmax.reduce(tips))),
        "baselines": {name: along[name][-1] for name in ("static", "hold_last")},
        "along_arc": {"arc_lengths": fitted.capture.arc_lengths.tolist(), **along},
        **_by_horizon(fitted, [] if settled else parts),
    }
    return Evaluation(summary, runs, len(given) - len(parts))


def corrected_states(
    model: BackboneModel,
    episode: Episode,
    each: Callable[[CorrectedStream], object] = lambda stream: None,
) -> tuple[Array, Array, Array]:
    """Return the model's grid of times, each step's inputs, and the corrected states.

    ``each`` is called with the stream after every step.
    """
    steps = int(episode.duration / model.time_step + 1e-6)
    inputs = grid_inputs(
        *model.held_inputs(episode.times, episode.inputs), model.time_step, steps + 1
    )
    stream, period = CorrectedStream(model, 0, inputs[0]), round(model.time_step * 1e9)
    stamps = np.rint((episode.marker_times - episode.times[0]) * 1e6).astype(np.int64) * 1000
    seen = np.flatnonzero(np.isfinite(episode.markers[..., 0]).any(axis=1) & (stamps >= 0))
    ends = np.searchsorted(
        stamps[seen] - round(model.capture.lag * 1e9), period * np.arange(steps + 1), "right"
    )
    further: dict[int, list[tuple[str, int, Array]]] = {}  # by the step that they fall in
    for sensor in model.sensors:
        for time, values in zip(*episode.measurements.get(sensor.name, ((), ())), strict=True):
            stamp = round((time - episode.times[0]) * 1e6) * 1000
            index = -((round(sensor.latency * 1e9) - stamp) // period)
            further.setdefault(index, []).append((sensor.name, stamp, values))
    states = []
    for index, rows in enumerate(np.split(seen, ends)[:-1]):
        if len(rows):
            with contextlib.suppress(InputError):
                stream.observe(int(stamps[rows[-1]]), episode.markers[rows[-1]])
        for measurement in further.get(index, ()):
            stream.measure(*measurement)
        states.append(stream.advance(index * period, inputs[index]))
        each(stream)
    return episode.times[0] + model.time_step * np.arange(steps + 1), inputs, np.array(states)


def _static(model: BackboneModel, episode: Episode, times: Array) -> Array:
    held = episode.inputs[np.maximum(np.searchsorted(episode.times, times, side="right") - 1, 0)]
    return _at_rest(model, held)


def _at_rest(model: BackboneModel, inputs: Array) -> Array:
    chunks = np.array_split(inputs, len(inputs) // 2000 + 1)
    return np.concatenate([model.markers(model.system.rest(chunk)) for chunk in chunks])


def _by_horizon(model: BackboneModel, episodes: Sequence[Episode]) -> dict[str, Any]:
    """Start from the markers up to each start, with the inputs after it known."""
    step = model.time_step
    short = max(1, round(SHORT / step))
    reported = sorted({max(1, round(horizon / step)) for horizon in HORIZONS})
    total = sum(episode.duration for episode in episodes) / step
    most_short, most_long = (count // model.system.relative_cost for count in _MAX_STARTS)
    squares: dict[int, list[Array]] = {ahead: [] for ahead in {*range(1, short + 1), *reported}}
    for episode in episodes:
        times, inputs, states = corrected_states(model, episode)
        stamps = times + model.capture.lag
        truth = episode.markers_at(stamps, 0.51 * step)[:, -1]
        static = _static(model, episode, times)[:, -1]
        starts = np.flatnonzero(np.isfinite(truth[:, 0]))[:: int(total // most_short) + 1]
        states = states[starts]
        for ahead in range(1, reported[-1] + 1):
            kept = np.flatnonzero(starts + ahead < len(times))
            kept = kept[:: len(kept) // most_long + 1] if ahead == short + 1 else kept
            starts = starts[kept]
            if not len(starts):
                break
            states = model.system.step_many(states[kept], inputs[starts + ahead - 1])[0]
            if ahead in squares:
                guesses = [model.markers(states)[:, -1], truth[starts], static[starts + ahead]]
                squares[ahead].append(
                    ((np.array(guesses) - truth[starts + ahead]) ** 2).sum(axis=-1).T
                )
    names = ("model", "hold_last", "static")
    reported = [ahead for ahead in reported if squares[ahead]]
    table = np.array([_rms(np.vstack(squares[ahead])) for ahead in reported]).reshape(-1, 3)
    pooled = np.vstack(
        [np.empty((0, 3)), *(s for ahead in range(1, short + 1) for s in squares[ahead])]
    )
    return {
        "by_horizon": {
            "horizons": [round(ahead * step, 6) for ahead in reported],
            **dict(zip(names, table.T.tolist(), strict=True)),
        },
        "short_horizons": dict(zip(names, _rms(pooled), strict=True)),
    }


def _rms(squares: Array) -> list[float]:
    """Return the root of each column's mean, leaving NaN out; NaN for a column without values."""
    counts = np.isfinite(squares).sum(axis=0)
    return list(np.sqrt(np.nansum(squares, axis=0) / np.where(counts, counts, np.nan)).tolist())
