"""Sends the tip to a target or along a path, once it is enabled."""

from __future__ import annotations

import math
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionServer, CancelResponse
from rclpy.task import Future
from std_srvs.srv import SetBool

from softbot_models.action import FollowTipPath
from softbot_models.backbone import load_model
from softbot_models.backbone.estimation.load import NO_MARKERS
from softbot_models.common import Array
from softbot_models.contact.alarm import Level
from softbot_models.contact.forces import Forces
from softbot_models.msg import BackboneState, ContactStatus, ExternalLoad
from softbot_models.nodes import conversions
from softbot_models.nodes.support.command_outlet import CommandOutlet
from softbot_models.nodes.support.shell import Shell
from softbot_models.nodes.support.tf import TransformListener
from softbot_models.pipeline.controller.goal_keeper import Goal
from softbot_models.pipeline.controller.interlock import STATES, STATUSES
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.controller.supervisor import Supervisor
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.load_stream import LOADS
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.messages.fields import header_stamp, pose_values

_REASONS = {reason.value: reason for reason in Reason}


class TipControllerNode(Shell[ControllerSettings]):
    """Publishes a command from each state's callback, and held inputs when there is no state."""

    def __init__(self) -> None:
        super().__init__("tip_controller", ControllerSettings())
        self._supervisor = Supervisor(load_model(self.settings.model), self.settings)
        self._commands = CommandOutlet(self, self.settings, self.guarded(self._supervisor.overhear))
        self._load_stamp, self._load = 0, NO_MARKERS
        self.follow(ExternalLoad, LOADS, self._on_load, depth=1)
        # Only the newest of each counts. Of two that wait, the older subscription's comes first.
        self._inputs = {
            STATUSES: self.follow(ContactStatus, STATUSES, self._on_status, depth=1),
            STATES: self.follow(BackboneState, STATES, self._on_state, depth=1),
        }
        self._targets = self.follow(PoseStamped, "tip_target", self._on_target)
        self._listener = TransformListener(self, self._supervisor.goals.transforms)
        self._paths = PathServer(self, self._supervisor)
        self.serve(SetBool, "~/enable", self._on_enable)

    def configure(self, settings: ControllerSettings) -> None:
        self._supervisor.configure(settings)

    def health(self) -> Health:
        why_silent = {topic: follower.why_silent for topic, follower in self._inputs.items()}
        health = self._supervisor.health(self.now(), why_silent)
        if self._targets.wrong_type:
            text = f"{health.message}; {self._targets.why_silent}"
            return health._replace(level=max(health.level, Level.WARN), message=text)
        return health

    def tick(self) -> None:
        self._listener.tick()
        self._send(self._supervisor.on_tick(self.now()))
        self._paths.send_feedback()

    def winding_down(self) -> bool:
        self._supervisor.goals.drop("the controller was shut down")
        self._supervisor.enable(False)
        return self._paths.busy

    def _on_load(self, message: ExternalLoad) -> None:
        self._load_stamp, self._load = header_stamp(message), conversions.read_load(message)

    def _on_state(self, message: BackboneState) -> None:
        state = conversions.read_state(message)
        if abs(state.stamp - self._load_stamp) <= self.settings.timeout * 1e9:
            state = state._replace(load=self._load)
        self._send(self._supervisor.on_state(state, self.now()))
        self._paths.after_state()

    def _on_status(self, message: ContactStatus) -> None:
        """A level or a reason that this release lacks becomes one that means hold."""
        self._supervisor.on_status(
            Status(
                header_stamp(message),
                message.header.frame_id,
                Level(min(message.level, Level.STALE)),
                _REASONS.get(message.reason, Reason.UNEXPLAINED),
                message.message,
                Forces(*(getattr(message, name) for name in Forces._fields)),
            )
        )

    def _on_target(self, message: PoseStamped) -> None:
        for each in (message, *self._targets.backlog()):
            goal = Goal([pose_values(each.pose)], each.header.frame_id, header_stamp(each))
            self._supervisor.add_goal(goal, self.now())

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> None:
        self._targets.catch_up()  # those that were sent before this call
        self._supervisor.enable(request.data)
        response.message = self.health().message
        self.report()

    def _send(self, inputs: Array | None) -> None:
        if inputs is not None:
            self._commands.send(inputs, self._supervisor.controller.period)


class PathServer:
    """Accepts every goal, and aborts a bad one, since a rejection could not say why."""

    def __init__(self, node: Shell[Any], supervisor: Supervisor) -> None:
        self._node, self._supervisor = node, supervisor
        self._open: dict[bytes, tuple[Any, Goal, Future]] = {}  # by the goal's id
        self._progress = supervisor.controller.progress
        self._solved = False  # whether that progress is of the latest state
        self._owed = False  # whether feedback waits for the next solve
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

    def after_state(self) -> None:
        """Note that the supervisor has taken a state, and send the feedback that waits for one."""
        before, self._progress = self._progress, self._supervisor.controller.progress
        self._solved = self._progress is not before
        if self._owed:
            self.send_feedback()

    def send_feedback(self) -> None:
        """Tell the sender of each open goal how far it has come.

        Between two solves it waits for the next, so that its stamp and its reference agree.
        """
        supervisor, goals = self._supervisor, self._supervisor.goals
        holding = bool(self._open) and supervisor.hold(self._node.now()) is not None
        self._owed = goals.measured and not (self._solved or holding)
        if self._owed:
            return
        for handle, goal, outcome in self._open.values():
            if outcome.done():
                continue
            feedback = FollowTipPath.Feedback(
                error=math.nan,
                distance=math.nan,
                reference=conversions.point([math.nan] * 3),
                holding=holding,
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
