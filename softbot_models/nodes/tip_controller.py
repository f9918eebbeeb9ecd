"""Sends the tip to a target or along a path, once it is enabled."""

from __future__ import annotations

from geometry_msgs.msg import PoseStamped
from std_srvs.srv import SetBool

from softbot_models.backbone import load_model
from softbot_models.backbone.estimation.load import NO_MARKERS
from softbot_models.common import Array
from softbot_models.contact.alarm import Level
from softbot_models.contact.forces import Forces
from softbot_models.msg import BackboneState, ContactStatus, ExternalLoad
from softbot_models.nodes import conversions
from softbot_models.nodes.support.command_outlet import CommandOutlet
from softbot_models.nodes.support.path_server import PathServer
from softbot_models.nodes.support.shell import Shell
from softbot_models.nodes.support.transform_listener import TransformListener
from softbot_models.pipeline.controller.interlock import STATES, STATUSES
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.controller.supervisor import Supervisor
from softbot_models.pipeline.controller.tip_goal import Goal
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.load_stream import LOADS
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.messages.fields import header_stamp, pose_values

_REASONS = {reason.value: reason for reason in Reason}


class TipController(Shell[ControllerSettings]):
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
