"""The recent poses of one frame in its parent. Stamps are in ns."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from softbot_models.common import Array
from softbot_models.pipeline.frames.poses import interpolated, matrix_of
from softbot_models.recordings.samples import MAX_LATE

TOLERANCE = 50_000_000  # ns for which a pose holds beyond its stamp, where none follows
_LONGEST_GAP = 1_500_000_000  # ns between two poses that are interpolated
_HISTORY = 30_000_000_000  # ns
_KEPT = 4000
_OVERLAP = 1_000_000_000  # ns after a jump back, for which the pass before may still be asked for


class _Pass:
    """Poses in the order of their stamps."""

    def __init__(self) -> None:
        self.stamps: list[int] = []
        self._poses: list[Sequence[float]] = []

    def add(self, stamp: int, pose: Sequence[float]) -> None:
        index = bisect_left(self.stamps, stamp)
        end = index + (self.stamps[index : index + 1] == [stamp])
        self.stamps[index:end], self._poses[index:end] = [stamp], [pose]
        old = max(bisect_left(self.stamps, stamp - _HISTORY), len(self.stamps) - _KEPT)
        del self.stamps[:old], self._poses[:old]

    def at(self, stamp: int) -> Sequence[float] | None:
        index = bisect_left(self.stamps, stamp)
        if 0 < index < len(self.stamps):
            before, after = self.stamps[index - 1 : index + 1]
            if after - before <= _LONGEST_GAP:
                start, end = self._poses[index - 1 : index + 1]
                return interpolated(start, end, (stamp - before) / (after - before))
        for near in (index, index - 1):
            if 0 <= near < len(self.stamps) and abs(self.stamps[near] - stamp) <= TOLERANCE:
                return self._poses[near]
        return None


class StaticLink:
    """A pose that holds at every stamp."""

    def __init__(self, parent: str, pose: Sequence[float]) -> None:
        self.parent, self._matrix = parent, matrix_of(pose)

    def at(self, stamp: int) -> Array | None:
        """Return the matrix from the frame to its parent."""
        return self._matrix


class TimedLink:
    """Stamped poses. A stamp far before the newest starts a new pass, as after a loop."""

    def __init__(self, parent: str) -> None:
        self.parent, self._present, self._earlier = parent, _Pass(), _Pass()
        self.newest = 0

    def add(self, stamp: int, pose: Sequence[float]) -> None:
        """Take a pose."""
        if stamp < self.newest - MAX_LATE:
            self._present, self._earlier = _Pass(), self._present
        self._present.add(stamp, pose)
        self.newest = self._present.stamps[-1]
        if self._earlier.stamps and self.newest - self._present.stamps[0] > _OVERLAP:
            self._earlier = _Pass()

    def at(self, stamp: int) -> Array | None:
        """Return the matrix from the frame to its parent, or None if no pose is near the stamp."""
        pose = self._present.at(stamp) or self._earlier.at(stamp)
        return None if pose is None else matrix_of(pose)
