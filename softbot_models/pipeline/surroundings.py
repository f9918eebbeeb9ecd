"""What the monitor knows of the carrier and the plate at a given stamp."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.contact.forces import Plate
from softbot_models.pipeline.health import Tally
from softbot_models.pipeline.monitor_settings import MonitorSettings
from softbot_models.recordings.samples import MAX_LATE, TWIST

_KEPT = 5000


class _Samples:
    """The recent messages of one stream. None stands for one that was not valid."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, Array | None]] = deque(maxlen=_KEPT)

    def add(self, stamp: int, values: Array | None) -> None:
        if self._samples and stamp < self._samples[-1][0]:
            if self._samples[-1][0] - stamp <= MAX_LATE:
                return
            self._samples.clear()
        self._samples.append((stamp, values))

    def at(self, stamp: int) -> tuple[int, Array | None] | None:
        """Return the last sample up to ``stamp``; failing that, the first after it."""
        samples = self._samples
        while len(samples) > 1 and samples[1][0] <= stamp:
            samples.popleft()
        return samples[0] if samples else None


class Surroundings:
    """Holds ``carrier_twist`` and ``plate_pose`` until a state with a matching stamp asks."""

    def __init__(self) -> None:
        self.twists, self.poses = Tally("carrier twists"), Tally("plate poses")
        self._twists, self._poses = _Samples(), _Samples()
        self._moved_at: int | None = None

    def add(self, topic: str, stamp: int, values: Sequence[float]) -> None:
        """Take the carrier's linear and angular velocity, or the plate's pose."""
        (self._add_twist if topic == TWIST else self._add_pose)(stamp, values)

    def _add_twist(self, stamp: int, values: Sequence[float]) -> None:
        if all(abs(value) < 1e6 for value in values):
            self.twists.accepted += 1
            self._twists.add(stamp, np.array(values))
        else:
            self.twists.refuse(f"{list(values)} is not a finite velocity")
            self._twists.add(stamp, None)

    def _add_pose(self, stamp: int, values: Sequence[float]) -> None:
        try:
            Plate.from_pose(values, np.zeros(3))
        except InputError as error:
            self.poses.refuse(error)
            self._poses.add(stamp, None)
        else:
            self.poses.accepted += 1
            self._poses.add(stamp, np.array(values))

    def twist(self, stamp: int, timeout: float) -> Array | None:
        """Return the twist at a stamp, or None if there is no fresh and valid one."""
        sample = self._twists.at(stamp)
        if sample is None or abs(stamp - sample[0]) > timeout * 1e9:
            return None
        if sample[1] is not None and sample[1].any():
            self._moved_at = stamp
        return sample[1]

    def plate(self, stamp: int, settings: MonitorSettings, free_point: Array) -> Plate | None:
        """Return the plate, or None if it may be anywhere.

        A pose holds for as long as the base stays put. Once the carrier has moved, only a fresh
        message counts, and the parameter does not.
        """
        sample = self._poses.at(stamp)
        if sample is None:
            known = settings.plate_pose and self._moved_at is None
            return Plate.from_pose(settings.plate_pose, free_point) if known else None
        since, pose = sample
        timeout = settings.timeout * 1e9
        outdated = self._moved_at is not None and self._moved_at - since > timeout
        if pose is None or outdated or since - stamp > timeout:
            return None
        return Plate.from_pose(pose.tolist(), free_point)

    def plate_placed(self) -> None:
        """Trust the ``plate_pose`` parameter again: it has just been set."""
        self._poses, self._moved_at = _Samples(), None
