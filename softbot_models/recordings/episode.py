"""One unbroken run of an arm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, sensor_streams
from softbot_models.values import array, instance, integer

MAX_GAP = 0.5  # s without inputs, after which the arm's state is no longer known
COMMANDS = "commands"  # among the measurements: what the drive was told, where inputs are measured


class Series(NamedTuple):
    """What one sensor measured, on the clock of its episode."""

    times: Array  # (samples,) in s
    values: Array  # (samples, size) in the sensor's unit; NaN where it saw nothing


def last_seen(rows: Array, values: Array, count: int) -> tuple[Array, int]:
    """Put samples into the rows of a table, where each part keeps the last value that was seen.

    Args:
        rows: (samples,), rising: the row of each sample; -1 for none.
        values: (samples, parts, size), such as markers; NaN where a part was not seen.
        count: Of the rows.

    Returns:
        The table (count, parts, size), and of how many samples a later one replaced a part.
    """
    table = np.full((count, *values.shape[1:]), np.nan)
    replaced = np.zeros(len(values), dtype=bool)
    for index, path in enumerate(values.swapaxes(0, 1)):
        seen = np.flatnonzero(np.isfinite(path[:, 0]) & (rows >= 0))
        latest = np.diff(rows[seen], append=count) > 0
        table[rows[seen[latest]], index] = path[seen[latest]]
        replaced[seen[~latest]] = True
    return table, int(replaced.sum())


@dataclass(frozen=True)
class Episode:
    """Inputs and markers, each with their own times in seconds after ``origin``.

    Row k of ``inputs`` acts from ``times[k]`` to ``times[k + 1]``. Markers run from base to tip,
    in metres, and a hidden one is NaN. ``measurements`` holds further sensors, by name, and
    under ``commands`` what the drive was told, in the inputs' order and unit. Those are held too.
    """

    times: Array  # (rows,)
    inputs: Array  # (rows, inputs)
    marker_times: Array  # (samples,)
    markers: Array  # (samples, markers, 3)
    name: str = ""
    origin: int = 0  # ns
    unrelated_clocks: bool = False  # whether the markers were only assumed to start with the inputs
    measurements: Mapping[str, Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("times", "inputs", "marker_times", "markers"):
            value = array(f"an episode's {name}", getattr(self, name), finite=False)
            if name == "markers" and value.shape == (0,):
                value = value.reshape(0, 0, 3)
            object.__setattr__(self, name, value)
        instance("an episode's name", self.name, str)
        if not isinstance(self.origin, Integral):  # a float cannot hold every stamp in ns
            integer("an episode's origin", self.origin, least=-(2**63))
        object.__setattr__(self, "origin", int(self.origin))
        if (
            self.inputs.ndim != 2
            or self.times.shape != self.inputs.shape[:1]
            or not len(self.times)
        ):
            raise InputError("an episode needs one row of inputs for each time, and at least one")
        if self.markers.shape[::2] != (*self.marker_times.shape, 3) or self.markers.ndim != 3:
            raise InputError("an episode needs markers (samples, markers, 3), one for each time")
        if not np.isfinite(self.inputs).all() or np.isinf(self.markers).any():
            raise InputError("an episode's inputs must be finite, and its markers finite or NaN")
        measured = {}
        for name, pair in instance("an episode's measurements", self.measurements, dict).items():
            times = array(f"the times of {name}", pair[0], (None,))
            measured[name] = Series(times, array(name, pair[1], (len(times), None), finite=False))
        object.__setattr__(self, "measurements", measured)
        for times in (self.times, self.marker_times, *(each.times for each in measured.values())):
            if not np.isfinite(times).all() or np.any(np.diff(times) < 0):
                raise InputError("an episode's times must be finite and must not go back")

    @classmethod
    def from_rows(cls, times: Array, inputs: Array, markers: Array | None = None) -> Episode:
        """Return an episode whose markers, if any, share the inputs' times."""
        times = array("an episode's times", times, (None,))
        seen = np.empty((len(times), 0, 3)) if markers is None else markers
        return cls(times, inputs, times, seen)

    @property
    def duration(self) -> float:
        """Seconds from the first input to the last."""
        return float(self.times[-1] - self.times[0])

    def with_markers(self, markers: Array) -> Episode:
        """Return the same inputs with other markers, one sample for each row."""
        return replace(self, marker_times=self.times, markers=markers)

    def as_poses(self) -> Episode:
        """Return the episode as settled poses: one sample of markers for each row of inputs.

        Equal numbers of rows and samples pair up in their order. Otherwise a row gets each marker
        as it was last seen while that row acted, or NaN. The same holds for load cells,
        orientations and IMUs.
        """
        measured = dict(self.measurements)
        for name in sensor_streams(measured):
            times, values = measured[name]
            measured[name] = Series(self.times, self._at_poses(times, values[..., None])[..., 0])
        markers = self._at_poses(self.marker_times, self.markers)
        return replace(self, marker_times=self.times, markers=markers, measurements=measured)

    def _at_poses(self, times: Array, values: Array) -> Array:
        if len(times) == len(self.times):
            return values
        starts = self.times
        if len(times) < len(starts) and np.all(times < starts[-1]):
            # None follows the last row, so each pose's markers were stamped just before its inputs.
            starts = starts - 0.1 * np.diff(starts, prepend=starts[0])
        return last_seen(np.searchsorted(starts, times, side="right") - 1, values, len(starts))[0]

    def markers_at(self, times: Array, within: float = 0.1) -> Array:
        """Return the markers interpolated to any times; NaN if none was seen ``within`` seconds."""
        times, within = array("times", times), float(array("within", within, (), finite=False))
        if not within >= 0:
            raise InputError(f"within must be at least 0, got {within:g}")
        result = np.full((*times.shape, *self.markers.shape[1:]), np.nan)
        for index, path in enumerate(self.markers.swapaxes(0, 1)):
            seen = np.isfinite(path[:, 0])
            if seen.any():
                stamps = self.marker_times[seen]
                nearest = np.rint(np.interp(times, stamps, np.arange(len(stamps)))).astype(int)
                values = np.stack(
                    [np.interp(times, stamps, axis) for axis in path[seen].T], axis=-1
                )
                close = np.abs(stamps[nearest] - times) <= within
                result[close, index] = values[close]
        return result

    def split_at_gaps(self) -> list[Episode]:
        """Return the parts between gaps: over ``MAX_GAP`` and ten usual intervals."""
        intervals = np.diff(self.times)
        if not len(intervals):
            return [self]
        cuts = np.flatnonzero(intervals > max(MAX_GAP, 10 * np.median(intervals))) + 1
        parts = np.split(self.times, cuts)
        return [replace(self.during(p[0], p[-1]), unrelated_clocks=False) for p in parts]

    def during(self, start: float, end: float) -> Episode:
        """Return all that lies from ``start`` to ``end`` (s), which must hold a row of inputs."""

        def cut(times: Array, values: Array) -> Series:
            kept = slice(np.searchsorted(times, start), np.searchsorted(times, end, side="right"))
            return Series(times[kept], values[kept])

        arrays = (*cut(self.times, self.inputs), *cut(self.marker_times, self.markers))
        measured = {name: cut(*series) for name, series in self.measurements.items()}
        return Episode(*arrays, self.name, self.origin, self.unrelated_clocks, measured)


def stream_sizes(episodes: Sequence[Episode]) -> dict[str, int]:
    """Return how many values each of the episodes' sensor streams has, if a file can hold them."""
    sizes: dict[str, int] = {}
    for episode in episodes:
        for name in sensor_streams(episode.measurements):
            size = episode.measurements[name].values.shape[1]
            bodies = episode.markers.shape[1] or max(size // 4, 1)
            wanted = {LOAD_CELLS: episode.inputs.shape[1], ORIENTATIONS: 4 * bodies}.get(name, 4)
            if size != wanted or size != sizes.setdefault(name, size):
                raise InputError(f"{name} has {size} values, and needs {sizes.get(name, wanted)}")
    return {name: sizes[name] for name in sensor_streams(sizes)}
