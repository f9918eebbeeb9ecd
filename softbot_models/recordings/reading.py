"""A whole recording, as episodes in memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.files import PathLike
from softbot_models.recordings.csv_reader import read_rows
from softbot_models.recordings.episode import Episode
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import Sample, csv_samples

MAX_VALUES = 100_000_000
MAX_CSV_BYTES = 2_000_000_000
MAX_DISTANCE = 1e5  # m; a capture system's mark for "not seen" can be a huge number


def read_recording(path: PathLike, options: ReadOptions | None = None) -> list[Episode]:
    """Return the episodes of a CSV file."""
    path, options = Path(path), options or ReadOptions()
    if path.is_file() and path.stat().st_size > MAX_CSV_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_CSV_BYTES:,} bytes; split it")
    runs: list[_Run] = []
    values = 0
    for row in read_rows(path, options):
        if row.first:
            runs.append(_Run(row.stamp, row.episode))
        runs[-1].add_inputs(row.stamp, row.inputs)
        runs[-1].add_markers(row.stamp, row.markers)
        values += 2 + len(row.inputs) + len(row.markers)
        if values > MAX_VALUES:
            raise InputError(f"{path} has over {MAX_VALUES:,} values, the limit; split it")
    return [run.episode() for run in runs]


def read_samples(path: PathLike, options: ReadOptions | None = None) -> Iterator[Sample]:
    """Yield a recording's messages in the order in which they were recorded."""
    return csv_samples(Path(path), options or ReadOptions())


def hide_unseen(markers: Array) -> Array:
    """Return markers (..., 3), with NaN for those that a capture system reported as not seen."""
    seen = np.all(np.abs(markers) < MAX_DISTANCE, axis=-1) & np.any(markers != 0, axis=-1)
    return np.where(seen[..., None], markers, np.nan)


def check_length_unit(markers: Array, length: float | None) -> None:
    """Refuse markers (samples, markers, 3) that no arm of this length (m), or of any, can give."""
    seen = np.isfinite(markers[..., 0])
    spans = [np.linalg.norm(markers[:, -1] - markers[:, 0], axis=-1)[seen[:, 0] & seen[:, -1]]]
    if seen[:, -1].any():
        tips = markers[seen[:, -1], -1]
        spans.append(np.linalg.norm(tips - np.median(tips, axis=0), axis=1))
    size = max((float(np.median(span)) for span in spans if len(span)), default=0.0)
    if size > 2.5 * (length or 8.0):
        arm = f"an arm of {length:g} m" if length else "an arm"
        raise InputError(
            f"the markers span {size:.4g} m, too much for {arm}; if they are in millimetres, "
            "set --length-unit mm"
        )


class _Run:
    """An episode that is still being read."""

    def __init__(self, origin: int, name: str) -> None:
        self._origin, self._name = origin, name
        self._times, self._inputs = array("d"), array("d")
        self._marker_times, self._markers = array("d"), array("d")

    def add_inputs(self, stamp: int, inputs: list[float]) -> None:
        self._times.append((stamp - self._origin) / 1e9)
        self._inputs.extend(inputs)

    def add_markers(self, stamp: int, markers: list[float]) -> None:
        self._marker_times.append((stamp - self._origin) / 1e9)
        self._markers.extend(markers)

    def episode(self) -> Episode:
        times, marker_times = np.array(self._times), np.array(self._marker_times)
        count = len(self._markers) // (3 * max(len(marker_times), 1))
        markers = hide_unseen(np.array(self._markers).reshape(len(marker_times), count, 3))
        inputs = np.array(self._inputs).reshape(len(times), -1)
        return Episode(times, inputs, marker_times, markers, self._name, self._origin)
