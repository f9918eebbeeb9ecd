"""What the monitor knows of the carrier and the plate at a given stamp."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.contact.forces import PlateFace
from softbot_models.pipeline.frames.base_frame import StandingPose, is_base, twist_in_base
from softbot_models.pipeline.frames.transforms import PATIENCE, TransformBuffer, UnknownFrame
from softbot_models.pipeline.health import Tally
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.recordings.samples import MAX_LATE, PLATE, TWIST

_KEPT = 5000


class _Message(NamedTuple):
    stamp: int
    values: Array | None  # None if they were not valid
    frame_id: str


class _StampedValues:
    """The recent messages of one stream."""

    def __init__(self) -> None:
        self._samples: deque[_Message] = deque(maxlen=_KEPT)

    def add(self, stamp: int, values: Array | None, frame_id: str) -> None:
        if self._samples and stamp < self._samples[-1].stamp:
            if self._samples[-1].stamp - stamp <= MAX_LATE:
                return
            self._samples.clear()
        self._samples.append(_Message(stamp, values, frame_id))

    def at(self, stamp: int) -> _Message | None:
        """Return the last sample up to ``stamp``; failing that, the first after it."""
        samples = self._samples
        while len(samples) > 1 and samples[1].stamp <= stamp:
            samples.popleft()
        return samples[0] if samples else None

    def latest(self, stamp: int) -> _Message | None:
        """Return the same as ``at``, and keep the samples before it."""
        found = None
        for sample in self._samples:
            if found and sample.stamp > stamp:
                break
            found = sample
        return found


class Surroundings:
    """Holds ``carrier_twist`` and ``plate_pose`` until a state with a matching stamp asks."""

    def __init__(self) -> None:
        self.twists, self.poses = Tally("carrier twists"), Tally("plate poses")
        self._twists, self._poses = _StampedValues(), _StampedValues()
        self._moved_at: int | None = None
        self.transforms = TransformBuffer()
        self.base_in_doubt = ""  # why TF cannot place the states' frame, if it cannot
        self._standing: tuple[_Message, StandingPose] | None = None

    def add(self, topic: str, stamp: int, values: Sequence[float], frame_id: str = "") -> None:
        """Take the carrier's linear and angular velocity, or the plate's pose, in a frame."""
        (self._add_twist if topic == TWIST else self._add_pose)(stamp, values, frame_id)

    def _add_twist(self, stamp: int, values: Sequence[float], frame_id: str) -> None:
        if all(abs(value) < 1e6 for value in values):
            self.twists.accepted += 1
            self._twists.add(stamp, np.array(values), frame_id)
        else:
            self.twists.refuse(f"{list(values)} is not a finite velocity")
            self._twists.add(stamp, None, frame_id)

    def _add_pose(self, stamp: int, values: Sequence[float], frame_id: str) -> None:
        try:
            PlateFace.from_pose(values, np.zeros(3))
        except InputError as error:
            self.poses.refuse(error)
            self._poses.add(stamp, None, frame_id)
        else:
            self.poses.accepted += 1
            self._poses.add(stamp, np.array(values), frame_id)

    def twist(self, stamp: int, timeout: float, base: str) -> Array | None:
        """Return the twist at a stamp in the frame ``base``, or None without a fresh, valid one.

        Raises ``UnknownFrame`` if it cannot be brought into that frame.
        """
        sample = self._twists.at(stamp)
        if sample is None or sample.values is None or abs(stamp - sample.stamp) > timeout * 1e9:
            return None
        if sample.values.any():
            self._moved_at = stamp
        if is_base(sample.frame_id, base):
            return sample.values
        try:
            self._check_base()
            return twist_in_base(
                self.transforms, sample.values, sample.frame_id, sample.stamp, base
            )
        except UnknownFrame as problem:
            raise self._misplaced(TWIST, sample, base, problem) from None

    def plate(
        self, stamp: int, settings: MonitorSettings, free_point: Array, base: str
    ) -> PlateFace | None:
        """Return the plate in the frame ``base``, or None if it may be anywhere.

        A pose holds for as long as the base stays put. Once the carrier has moved, only a fresh
        message counts, or one in a frame in which timed transforms follow the base; the parameter
        does not. Raises ``UnknownFrame`` if the pose cannot be brought into the base frame.
        """
        sample = self._poses.at(stamp)
        if sample is None:
            known = settings.plate_pose and self._moved_at is None
            return PlateFace.from_pose(settings.plate_pose, free_point) if known else None
        since, pose, frame_id = sample
        timeout = settings.timeout * 1e9
        outdated = self._moved_at is not None and self._moved_at - since > timeout
        if pose is None or since - stamp > timeout:
            return None
        values, followed = pose.tolist(), False
        if not is_base(frame_id, base):
            try:
                self._check_base()
                values, followed = self._standing_pose(sample).in_base(base, stamp)
            except UnknownFrame as problem:
                raise self._misplaced(PLATE, sample, base, problem) from None
        if (outdated and not followed) or max(map(abs, values)) >= 1e9:
            return None
        return PlateFace.from_pose(values, free_point)

    def awaits(self, stamp: int, base: str, slack: int) -> bool:
        """Return whether a transform for the twist or the plate at a stamp is on its way.

        One that has come within ``slack`` (ns) of the stamp that it is needed at will do.
        """
        twist, pose = self._twists.latest(stamp), self._poses.latest(stamp)
        return bool(
            twist
            and not is_base(twist.frame_id, base)
            and self.transforms.awaits(base, twist.frame_id, twist.stamp, slack)
            and stamp - twist.stamp < PATIENCE
        ) or bool(
            pose
            and pose.values is not None
            and not is_base(pose.frame_id, base)
            and self._standing_pose(pose).awaits(base, stamp, slack)
        )

    def plate_placed(self) -> None:
        """Trust the ``plate_pose`` parameter again: it has just been set."""
        self._poses, self._moved_at = _StampedValues(), None

    def _check_base(self) -> None:
        if self.base_in_doubt:
            raise UnknownFrame(f"no transform is used, because {self.base_in_doubt}")

    def _standing_pose(self, sample: _Message) -> StandingPose:
        if self._standing is None or self._standing[0] is not sample:
            assert sample.values is not None
            pose = sample.values.tolist()
            standing = StandingPose(self.transforms, pose, sample.frame_id, sample.stamp)
            self._standing = sample, standing
        return self._standing[1]

    def _misplaced(self, topic: str, sample: _Message, base: str, why: Exception) -> UnknownFrame:
        tally = self.transforms.tally
        return UnknownFrame(
            f"{topic} is in the frame '{sample.frame_id[:80]}', not in the arm's frame"
            f" '{base[:80]}', and {why}" + f"; {tally.sentence()}" * bool(tally.refused)
        )
