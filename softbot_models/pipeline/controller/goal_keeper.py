"""Which goal the tip follows: placing goals by TF, refusing, replacing and ending them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.control import TipController
from softbot_models.control.progress import DWELL
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.frames.base_frame import is_base, misnamed
from softbot_models.pipeline.frames.transforms import TransformBuffer, UnknownFrame
from softbot_models.pipeline.health import Tally
from softbot_models.values import number

_PATIENCE = 1.2  # s on the wall clock for a goal's transform, which may be sent once a second
_MAX_WAITING = 200
_GRACE = 1_000_000_000  # ns more for a goal whose tolerance is finer than the controller's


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
    positions: Array = field(init=False)  # (poses, 3) m in the states' frame, once it is followed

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


class GoalKeeper:
    """Hands goals to a controller. One that is refused leaves the last one in force."""

    def __init__(
        self, model: BackboneModel, controller: TipController, settings: ControllerSettings
    ) -> None:
        self._model, self._controller, self.settings = model, controller, settings
        self.transforms = TransformBuffer()
        self.tally = Tally("targets", "refused")
        self.base: str | None = None  # the frame of the states, once one has come
        self.active: Goal | None = None  # stays after its outcome, since the tip is kept there
        self.measured = False  # whether the controller's progress is that of the active goal
        self._waiting: list[Goal] = []  # for a transform
        self._finished_at: int | None = None
        self._near_since: int | None = None  # from when the tip has kept the goal's tolerance

    def add(self, goal: Goal, now: int) -> None:
        """Follow a goal as soon as its frame is known, or refuse it. ``now`` is in ns."""
        try:
            goal.check()
        except InputError as error:
            self.refuse(goal, error)
            return
        goal.stamp = goal.stamp or now
        self._waiting.append(goal)
        self._try(goal)
        if len(self._waiting) > _MAX_WAITING:
            self._try(self._waiting[0], patient=False)

    def retry(self) -> None:
        """Look again for the transforms that goals wait for."""
        for goal in list(self._waiting):
            self._try(goal, time.monotonic() - goal.arrived < _PATIENCE)

    def refuse(self, goal: Goal, why: object) -> None:
        """Count a goal that is not followed, and tell its sender."""
        self.tally.refuse(why)
        self._end(goal, f"refused, because {why}")

    def cancel(self, goal: Goal) -> None:
        """End a goal, and brake if the tip was following it."""
        self._end(goal, "cancelled")
        if goal is self.active:
            self._controller.stop()
            self.active, self.measured = None, False

    def drop(self, why: str) -> None:
        """End every goal, for a controller that is reset or will not go on."""
        for goal in filter(None, [self.active, *self._waiting]):
            self._end(goal, why)
        self.active, self.measured = None, False

    def after_command(self, stamp: int) -> None:
        """End the active goal if the command for the state of this stamp (ns) has finished it."""
        goal = self.active
        self.measured = goal is not None
        if not (goal and goal.on_end):
            return
        progress, tolerance = self._controller.progress, goal.tolerance or self.settings.tolerance
        near = bool(max(progress.distance, progress.out_of_reach) <= tolerance)
        since = stamp if self._near_since is None else self._near_since
        self._near_since = since if near else None
        if not progress.finished:
            return
        self._finished_at = stamp if self._finished_at is None else self._finished_at
        finer = tolerance < self.settings.tolerance and not progress.out_of_reach
        if finer:  # the controller has judged the settling by its own tolerance only
            near = near and stamp - since >= 1e9 * DWELL
        if not near and finer and 0 <= stamp - self._finished_at < _GRACE:
            return
        text = f"the tip ended {1e3 * progress.distance:.2f} mm from the last pose"
        if not near:
            how = "beyond" if progress.distance > tolerance else "but has not settled within"
            text += f", {how} the tolerance of {1e3 * tolerance:g} mm"
        if progress.out_of_reach:
            text += f"; {out_of_reach(progress.out_of_reach)}"
        self._end(goal, text, near)

    def _try(self, goal: Goal, patient: bool = True) -> None:
        try:
            positions, directions = goal.placed(self._to_base(goal))
            if directions is None and self.settings.hold_direction:
                raise InputError("a quaternion is zero, and hold_direction needs a direction")
            before = self._numbers(self.active)
            if len(positions) > 1:
                self._controller.follow(np.array(goal.times), positions, directions)
            else:
                self._controller.go_to(positions[0], None if directions is None else directions[0])
        except (UnknownFrame, InputError) as error:
            if isinstance(error, InputError) or not patient:
                self.refuse(goal, error)
            return
        self.tally.accepted += 1
        goal.positions = positions
        text = f"replaced by a new {'goal' if goal.on_end else 'target'}"
        for older in self._waiting[: self._waiting.index(goal)]:
            self._end(older, text)
        self._waiting.remove(goal)
        if self.active:
            self._tell(self.active, Outcome(False, text, *before))
        self.active, self.measured = goal, False
        self._finished_at = self._near_since = None

    def _to_base(self, goal: Goal) -> Array:
        if goal.frame_id and self.base is None:
            raise UnknownFrame("no backbone_state has arrived, so the arm's frame is not known")
        if self.base is None or is_base(goal.frame_id, self.base):
            return np.eye(4)
        if doubt := misnamed(self._model, self.base, self.settings.capture_frame):
            raise InputError(f"it is in '{goal.frame_id[:80]}', and {doubt}")
        return self.transforms.lookup(self.base, goal.frame_id, goal.stamp)

    def _numbers(self, goal: Goal | None) -> tuple[float, ...]:
        if not (self.measured and goal is self.active):
            return (math.nan,) * 3
        progress = self._controller.progress
        return float(progress.distance), float(progress.rms_error), float(progress.max_error)

    def _end(self, goal: Goal, message: str, success: bool = False) -> None:
        if goal in self._waiting:
            self._waiting.remove(goal)
        self._tell(goal, Outcome(success, message, *self._numbers(goal)))

    def _tell(self, goal: Goal, outcome: Outcome) -> None:
        on_end, goal.on_end = goal.on_end, None
        if on_end:
            on_end(outcome)


def out_of_reach(distance: float) -> str:
    """Return the words for a target that lies this far (m) beyond the arm's reach."""
    return f"the target is out of reach by {1e3 * distance:.1f} mm"
