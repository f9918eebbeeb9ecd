"""The action follow_tip_path. It runs in the node's one thread, and blocks nothing."""

from __future__ import annotations

import math
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.task import Future

from softbot_models.action import FollowTipPath
from softbot_models.nodes import conversions
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.controller.supervisor import Supervisor
from softbot_models.pipeline.controller.tip_goal import Goal
from softbot_models.recordings.messages.fields import header_stamp, pose_values


class PathServer:
    """Accepts every goal, and aborts a bad one, since a rejection could not say why."""

    def __init__(self, node: Shell[Any], supervisor: Supervisor) -> None:
        self._node, self._supervisor = node, supervisor
        self._open: dict[bytes, tuple[Any, Goal, Future]] = {}  # by the goal's id
        self._server = ActionServer(
            node,
            FollowTipPath,
            "follow_tip_path",
            self._execute,
            handle_accepted_callback=self._on_goal,
            cancel_callback=self._on_cancel,
        )

    @property
    def busy(self) -> bool:
        """Whether a goal has no result yet."""
        return bool(self._open)

    def send_feedback(self) -> None:
        """Tell the sender of each open goal how far it has come."""
        supervisor, goals = self._supervisor, self._supervisor.goals
        for handle, goal, outcome in self._open.values():
            if outcome.done():
                continue
            feedback = FollowTipPath.Feedback(
                error=math.nan,
                distance=math.nan,
                reference=conversions.point([math.nan] * 3),
                holding=supervisor.hold(self._node.now()) is not None,
                message="waiting for the transform from the goal's frame",
            )
            if state := supervisor.interlock.state:
                conversions.stamped(feedback, state.stamp, state.frame_id)
            if goal is goals.active:
                feedback.message = self._node.health().message
            if goal is goals.active and goals.measured:
                progress = supervisor.controller.progress
                feedback.reference = conversions.point(progress.reference.tolist())
                for name in ("path_time", "error", "distance"):
                    setattr(feedback, name, float(getattr(progress, name)))
            handle.publish_feedback(feedback)

    def _on_goal(self, handle: Any) -> None:
        request, outcome = handle.request, Future(executor=self._node.executor)
        goal = Goal(
            [pose_values(pose) for pose in request.poses],
            request.header.frame_id,
            header_stamp(request),
            request.times,
            request.tolerance,
            outcome.set_result,
        )
        self._open[_key(handle)] = handle, goal, outcome
        handle.execute()
        self._supervisor.add_goal(goal, self._node.now())

    def _on_cancel(self, handle: Any) -> CancelResponse:
        _, goal, outcome = self._open.get(_key(handle), (None, None, None))
        if goal is None or outcome is None or outcome.done():
            return CancelResponse.REJECT
        self._supervisor.goals.cancel(goal)
        return CancelResponse.ACCEPT

    async def _execute(self, handle: Any) -> FollowTipPath.Result:
        outcome = await self._open[_key(handle)][2]
        del self._open[_key(handle)]
        if handle.is_cancel_requested:
            handle.canceled()
        elif outcome.success:
            handle.succeed()
        else:
            handle.abort()
        self._node.answering()
        return FollowTipPath.Result(**outcome._asdict())


def _key(handle: Any) -> bytes:
    return bytes(handle.goal_id.uuid)
