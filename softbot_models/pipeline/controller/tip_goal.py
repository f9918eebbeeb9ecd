"""A target or a path for the tip, as it was asked for, and how it ended."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.values import number


class Outcome(NamedTuple):
    """The result of FollowTipPath, which gives the units."""

    success: bool
    message: str
    distance: float = math.nan
    rms_error: float = math.nan
    max_error: float = math.nan


@dataclass(eq=False)
class Goal:
    """One pose from ``tip_target``, or the poses of a FollowTipPath goal."""

    poses: (
        Sequence[Sequence[float]] | Array
    )  # (poses, 7): x, y, z in m, and a quaternion x, y, z, w
    frame_id: str = ""  # empty for the frame of the states
    stamp: int = 0  # ns, of the transform; 0 for the time of receipt
    times: Sequence[float] = ()  # s from the path's start; a single pose needs none
    tolerance: float = 0.0  # m; 0 for the parameter
    on_end: Callable[[Outcome], None] | None = None  # called once; a target has none, and no end
    arrived: float = field(default_factory=time.monotonic)

    def check(self) -> None:
        """Raise an InputError if the goal cannot be followed in any frame."""
        self.poses = poses = np.array(self.poses, dtype=float).reshape(-1, 7)
        if not len(poses):
            raise InputError("it has no pose")
        if len(self.times) != len(poses) and (len(poses) > 1 or len(self.times)):
            raise InputError(f"it has {len(poses)} poses and {len(self.times)} times")
        if len(bad := np.flatnonzero(~(np.abs(poses) < 1e9).all(axis=1))):
            name = f"pose {bad[0] + 1}" if len(poses) > 1 else "its pose"
            raise InputError(f"{name} is not finite, or absurdly large")
        if len(poses) == 1 and not (self.frame_id or self.stamp or poses[0, :3].any()):
            raise InputError("it is empty: it has no position, no frame and no stamp")
        number("its tolerance", self.tolerance, least=0)

    def placed(self, matrix: Array) -> tuple[Array, Array | None]:
        """Return the positions (poses, 3) in m, and the z axes unless a quaternion is zero.

        Args:
            matrix: (4, 4), from the goal's frame to that of the result.
        """
        poses, turn = np.asarray(self.poses), matrix[:3, :3].T
        positions = poses[:, :3] @ turn + matrix[:3, 3]
        x, y, z, w = poses[:, 3:].T
        norms = x * x + y * y + z * z + w * w
        if norms.min() < 1e-12:
            return positions, None
        axes = np.array([2 * (x * z + y * w), 2 * (y * z - x * w), norms - 2 * (x * x + y * y)])
        return positions, (axes / norms).T @ turn
