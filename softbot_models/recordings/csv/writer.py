"""Writing a CSV recording, with inputs and markers of different times in one table."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.files import PathLike, atomic_write
from softbot_models.recordings.episode import COMMANDS, Episode
from softbot_models.values import listed

_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?$)[=+\-@\t\r]")
SAME_TIME = 0.999e-3  # s; just under 1 ms, so that samples at 1 kHz stay apart


def write_csv(episodes: Sequence[Episode], path: PathLike) -> None:
    """Write episodes whose markers, if they have any, share the inputs' times.

    A row gets the commands that held at its time, if the episode has any.
    """
    episodes = listed("episodes", episodes, Episode)
    if not episodes:
        raise InputError("there are no episodes to write")
    if len({(e.inputs.shape[1], e.markers.shape[1]) for e in episodes}) != 1:
        raise InputError("a CSV file needs episodes with the same numbers of inputs and markers")
    inputs, markers = episodes[0].inputs.shape[1], episodes[0].markers.shape[1]
    if markers and not all(np.array_equal(e.times, e.marker_times) for e in episodes):
        raise InputError("a CSV file needs markers at the inputs' times")
    named = len(episodes) > 1 or bool(episodes[0].name)
    header = ["t", *(f"u{i + 1}" for i in range(inputs))]
    header += [f"{axis}{i + 1}" for i in range(markers) for axis in "xyz"]
    commanded = any(COMMANDS in episode.measurements for episode in episodes)
    header += [f"command{i + 1}" for i in range(inputs)] * commanded
    told = [_held_commands(e) if commanded else e.inputs[:, :0] for e in episodes]
    with atomic_write(path) as scratch, open(scratch, "w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header + ["episode"] * named)
        name = ""
        for number, episode in enumerate(episodes, start=1):
            previous, name = name, episode.name or str(number)
            if name == previous:  # the two would read back as one
                name = f"{name} ({number})"
            # A spreadsheet would run a name that looks like a formula.
            label = ["'" + name if _FORMULA.match(name) else name] * named
            for row, time in enumerate(episode.times):
                seen = episode.markers[row].ravel().tolist() if markers else []
                cells = ["" if np.isnan(value) else f"{value:.9g}" for value in seen]
                cells += ["" if np.isnan(v) else repr(v) for v in told[number - 1][row].tolist()]
                stamp = _seconds(episode.origin + round(time * 1e9))
                writer.writerow([stamp, *episode.inputs[row].tolist(), *cells, *label])


def _held_commands(episode: Episode) -> Array:
    """Return the commands (rows, inputs) at the inputs' times; NaN before the first."""
    unknown = np.full((1, episode.inputs.shape[1]), np.nan)
    times, values = episode.measurements.get(COMMANDS, (episode.times[:0], unknown[:0]))
    if values.shape[1] != unknown.shape[1]:
        raise InputError("a CSV file needs one command for each input")
    return np.vstack([unknown, values])[np.searchsorted(times, episode.times, side="right")]


def _seconds(stamp: int) -> str:
    seconds, fraction = divmod(abs(stamp), 10**9)
    return f"{'-' * (stamp < 0)}{seconds}.{f'{fraction:09d}'.rstrip('0') or '0'}"


def on_common_rows(episode: Episode) -> tuple[Episode, Counter[str]]:
    """Return the episode with a row for each time that was sampled, and what that left out.

    Times within 1 ms of a row's first are one row, which takes its first input's time and the
    latest values. Inputs are held, and a marker that was not seen at a row's time is NaN.
    Markers are left out where no input is known: before the first, and from one usual interval
    after the last, or after the start of a gap. So a gap in the inputs stays a gap.

    Args:
        episode: Inputs and markers, each with their own times.

    Returns:
        The episode, and the number of samples that were left out for each reason.
    """
    known, left_out = _with_known_inputs(episode)
    marker_times, markers = episode.marker_times[known], episode.markers[known]
    times = _row_starts(np.union1d(episode.times, marker_times))
    input_rows, marker_rows = (
        np.searchsorted(times, each, side="right") - 1 for each in (episode.times, marker_times)
    )
    rows, first = np.unique(input_rows, return_index=True)
    times[rows] = episode.times[first]
    held = np.maximum(np.searchsorted(input_rows, np.arange(len(times)), side="right") - 1, 0)
    points = np.full((len(times), *markers.shape[1:]), np.nan)
    replaced = np.zeros(len(markers), dtype=bool)
    for index, path in enumerate(markers.swapaxes(0, 1)):
        seen = np.flatnonzero(np.isfinite(path[:, 0]))
        latest = np.diff(marker_rows[seen], append=len(times)) > 0
        points[marker_rows[seen[latest]], index] = path[seen[latest]]
        replaced[seen[~latest]] = True
    left_out["samples of inputs that another followed within 1 ms"] = len(input_rows) - len(rows)
    left_out["samples of markers that another followed within 1 ms"] = int(replaced.sum())
    inputs = episode.inputs[held]
    merged = replace(episode, times=times, inputs=inputs, marker_times=times, markers=points)
    return merged, +left_out


def _with_known_inputs(episode: Episode) -> tuple[Array, Counter[str]]:
    """Return which samples of markers have an input to hold, and why the others have none."""
    spans = np.array([part.times[[0, -1]] for part in episode.split_at_gaps()])
    usual = np.median(np.diff(episode.times)) if len(episode.times) > 1 else 0.0
    part = np.searchsorted(spans[:, 0] - SAME_TIME, episode.marker_times, side="left") - 1
    known = (part >= 0) & (episode.marker_times < spans[part, 1] + usual + SAME_TIME)
    lost = part[~known & np.isfinite(episode.markers).any(axis=(1, 2))]
    early, late = int((lost < 0).sum()), int((lost == len(spans) - 1).sum())
    return known, Counter(
        {
            "samples of markers before the first input": early,
            "samples of markers in a gap of the inputs": len(lost) - early - late,
            "samples of markers after the last input": late,
        }
    )


def _row_starts(times: Array) -> Array:
    starts = [times[0]]
    for time in times.tolist():
        if time - starts[-1] >= SAME_TIME:
            starts.append(time)
    return np.array(starts)
