"""Writing a CSV recording, with inputs and sensors of different times in one table."""

from __future__ import annotations

import csv
import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.files import PathLike, atomic_write
from softbot_models.recordings.csv.sensor_columns import column_names
from softbot_models.recordings.episode import COMMANDS, Episode, Series, last_seen, stream_sizes
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.streams import sensor_streams
from softbot_models.values import listed

_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?$)[=+\-@\t\r]")
SAME_TIME = 0.999e-3  # s; just under 1 ms, so that samples at 1 kHz stay apart


def write_csv(episodes: Sequence[Episode], path: PathLike) -> None:
    """Write episodes whose markers, if they have any, share the inputs' times.

    A row gets the commands that held at its time, if the episode has any. Load cells,
    orientations and IMUs may have times of their own, and get rows as by ``on_common_rows``.
    """
    episodes = listed("episodes", episodes, Episode)
    if not episodes:
        raise InputError("there are no episodes to write")
    if len({(e.inputs.shape[1], e.markers.shape[1]) for e in episodes}) != 1:
        raise InputError("a CSV file needs episodes with the same numbers of inputs and markers")
    inputs, markers = episodes[0].inputs.shape[1], episodes[0].markers.shape[1]
    if markers and not all(np.array_equal(e.times, e.marker_times) for e in episodes):
        raise InputError("a CSV file needs markers at the inputs' times")
    sizes = stream_sizes(episodes)
    episodes = [e if _has_rows_for_sensors(e) else _with_more_rows(e) for e in episodes]
    named = len(episodes) > 1 or bool(episodes[0].name)
    header = ["t", *(f"u{i + 1}" for i in range(inputs))]
    header += [f"{axis}{i + 1}" for i in range(markers) for axis in "xyz"]
    commanded = any(COMMANDS in episode.measurements for episode in episodes)
    header += [f"command{i + 1}" for i in range(inputs)] * commanded
    header += [column for name, size in sizes.items() for column in column_names(name, size)]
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
            sensed = _sensor_table(episode, sizes)
            for row, time in enumerate(episode.times):
                seen = episode.markers[row].ravel().tolist() if markers else []
                cells = ["" if np.isnan(value) else f"{value:.9g}" for value in seen]
                cells += ["" if np.isnan(v) else repr(v) for v in told[number - 1][row].tolist()]
                cells += ["" if math.isnan(v) else f"{v:.9g}" for v in sensed[row].tolist()]
                stamp = _seconds(episode.origin + round(time * 1e9))
                writer.writerow([stamp, *episode.inputs[row].tolist(), *cells, *label])


def _has_rows_for_sensors(episode: Episode) -> bool:
    streams = sensor_streams(episode.measurements)
    return all(np.isin(episode.measurements[name].times, episode.times).all() for name in streams)


def _with_more_rows(episode: Episode) -> Episode:
    episode, left_out = on_common_rows(episode)
    for what, count in left_out.items():
        warnings.warn(f"left out {count} {what}", stacklevel=4)
    return episode


def _sensor_table(episode: Episode, sizes: dict[str, int]) -> Array:
    """Return the streams side by side, for each row of the inputs; NaN where one has no sample."""
    count = len(episode.times)
    parts = [np.empty((count, 0))]
    for name, size in sizes.items():
        times, values = episode.measurements.get(name, (np.empty(0), np.empty((0, size))))
        if not np.array_equal(times, episode.times):
            rows = np.searchsorted(episode.times, times, side="right") - 1
            values = last_seen(rows, values[..., None], count)[0][..., 0]
        parts.append(values)
    return np.hstack(parts)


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
    latest values. Inputs are held, and a sensor that has no value at a row's time is NaN.
    Sensors are left out where no input is known: before the first, and from one usual interval
    after the last, or after the start of a gap. So a gap in the inputs stays a gap.

    Args:
        episode: Inputs, markers and other sensors, each with their own times.

    Returns:
        The episode, and the number of samples that were left out for each reason.
    """
    streams = {MARKERS: Series(episode.marker_times, episode.markers)}
    for name in sensor_streams(episode.measurements):
        stamps, values = episode.measurements[name]
        streams[name] = Series(stamps, values[..., None])
    left_out = Counter[str]()
    streams = {n: _with_known_inputs(episode, n, each, left_out) for n, each in streams.items()}
    sampled = np.concatenate([episode.times, *(each.times for each in streams.values())])
    starts = _row_starts(np.unique(sampled))
    input_rows, times = np.searchsorted(starts, episode.times, side="right") - 1, starts.copy()
    rows, first = np.unique(input_rows, return_index=True)
    times[rows] = episode.times[first]
    held = np.maximum(np.searchsorted(input_rows, np.arange(len(times)), side="right") - 1, 0)
    left_out["samples of inputs that another followed within 1 ms"] = len(input_rows) - len(rows)
    tables = {}
    for name, (stamps, values) in streams.items():
        rows = np.searchsorted(starts, stamps, side="right") - 1
        tables[name], replaced = last_seen(rows, values, len(times))
        left_out[f"samples of {name} that another followed within 1 ms"] = replaced
    merged = replace(
        episode,
        times=times,
        inputs=episode.inputs[held],
        marker_times=times,
        markers=tables.pop(MARKERS),
        measurements={
            **episode.measurements,
            **{name: Series(times, table[..., 0]) for name, table in tables.items()},
        },
    )
    return merged, +left_out


def _with_known_inputs(
    episode: Episode, name: str, series: Series, left_out: Counter[str]
) -> Series:
    """Return the samples of a sensor that have an input to hold, and count the others."""
    spans = np.array([part.times[[0, -1]] for part in episode.split_at_gaps()])
    usual = np.median(np.diff(episode.times)) if len(episode.times) > 1 else 0.0
    part = np.searchsorted(spans[:, 0] - SAME_TIME, series.times, side="left") - 1
    known = (part >= 0) & (series.times < spans[part, 1] + usual + SAME_TIME)
    lost = part[~known & np.isfinite(series.values).any(axis=(1, 2))]
    early, late = int((lost < 0).sum()), int((lost == len(spans) - 1).sum())
    left_out[f"samples of {name} before the first input"] = early
    left_out[f"samples of {name} in a gap of the inputs"] = len(lost) - early - late
    left_out[f"samples of {name} after the last input"] = late
    return Series(series.times[known], series.values[known])


def _row_starts(times: Array) -> Array:
    starts = [times[0]]
    for time in times.tolist():
        if time - starts[-1] >= SAME_TIME:
            starts.append(time)
    return np.array(starts)
