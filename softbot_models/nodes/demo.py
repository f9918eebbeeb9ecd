"""The demo's own node: it sends the script of inputs, and watches what the others make of it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import PoseArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter

from softbot_models.backbone.estimation.load import Load
from softbot_models.common import Array
from softbot_models.contact.alarm import Level
from softbot_models.msg import BackboneState, ContactStatus, ExternalLoad, Push, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.recordings import Episode
from softbot_models.recordings.messages.fields import header_stamp, marker_values
from softbot_models.rod import Wrench
from softbot_models.srv import PredictDeflection

_PUSH_TIME = 1.0  # s
_CALMING_TIME = 6.0  # s at most, for the script's swing to die away
_WATCH_TIME = 1.0  # s of measurements before the push, and twice that after it


class Frame(NamedTuple):
    """What the three streams say about one stamp."""

    stamp: int
    predicted: Array
    true: Array
    status: ContactStatus

    @property
    def tip_error(self) -> float:
        """The distance (m) between the predicted and the true tip."""
        return float(np.linalg.norm(self.predicted[-1] - self.true[-1]))


class Touch(NamedTuple):
    """A push, and what the nodes made of it. Stamps are in ns."""

    push: Wrench
    stamp: int  # at which it was sent
    end: int
    loads: list[tuple[int, Load]]
    frames: list[Frame]


class Watcher(Node):
    """Joins the states, markers and statuses of each stamp.

    Args:
        namespace: Of the nodes.
        cancelled: Ends any wait.
        truth: The topic of the simulator's markers.
    """

    def __init__(self, namespace: str, cancelled: Callable[[], bool], truth: str) -> None:
        super().__init__("softbot_demo", namespace=namespace)
        self.frames: list[Frame] = []
        self._cancelled = cancelled
        self._parts: dict[int, dict[str, object]] = {}
        self._gather(
            BackboneState, "backbone_state", "predicted", lambda m: np.reshape(m.positions, (-1, 3))
        )
        self._gather(PoseArray, truth, "true", lambda m: np.reshape(marker_values(m), (-1, 3)))
        self._gather(ContactStatus, "contact_status", "status", lambda m: m)
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)

    def wait(self, seconds: float, done: Callable[[], object] = lambda: False) -> bool:
        """Spin for some time or until ``done``, and return whether it is."""
        deadline = time.monotonic() + seconds
        while not done() and not self._cancelled() and (left := deadline - time.monotonic()) > 0:
            self._spinner.spin_once(min(left, 0.05))
        return bool(done())

    def _ask(self, client: Any, request: Any) -> Any:
        for _ in range(3):  # a reply is lost if the server has not yet discovered our client
            future = client.call_async(request)
            if self.wait(2.0, future.done):
                return future.result()
        return None

    def _gather(
        self, message_type: type, topic: str, part: str, convert: Callable[..., object]
    ) -> None:
        def collect(message: object) -> None:
            stamp = header_stamp(message)
            parts = self._parts.setdefault(stamp, {})
            parts[part] = convert(message)
            if len(parts) == 3:
                self.frames.append(Frame(stamp, **self._parts.pop(stamp)))  # type: ignore[arg-type]

        self.create_subscription(message_type, topic, collect, 200)


class Demo(Watcher):
    """Commands the simulator itself."""

    def __init__(self, namespace: str, cancelled: Callable[[], bool], truth: str) -> None:
        super().__init__(namespace, cancelled, truth)
        self._commands = self.create_publisher(TendonTensions, "tension_commands", 10)
        self._pushes = self.create_publisher(Push, "push", 10)
        self._parameters = self.create_client(SetParameters, "backbone_predictor/set_parameters")
        self._loads: list[ExternalLoad] = []
        self.create_subscription(ExternalLoad, "external_load", self._loads.append, 200)
        self._deflection = self.create_client(PredictDeflection, "predict_deflection")

    def ready(self) -> bool:
        """Return whether every node has been heard from."""
        heard = self.frames and self.frames[-1].status.level != Level.STALE
        return bool(
            heard
            and self._commands.get_subscription_count()
            and self._pushes.get_subscription_count()
            and self._deflection.service_is_ready()
            and self._parameters.service_is_ready()
        )

    def deflect(
        self, length: float, rigidity: float, load: float
    ) -> PredictDeflection.Response | None:
        """Ask how a uniform load (N/m) bends a beam."""
        request = PredictDeflection.Request(
            length=[length], rigidity=[rigidity], uniform_load=[load]
        )
        return self._ask(self._deflection, request)

    def perform(
        self, script: Episode, duration: float, show: Callable[[float, Frame], None]
    ) -> None:
        """Send the script, over and over, and call ``show`` as time passes."""
        start = time.monotonic()
        del self.frames[:-1]
        while (elapsed := time.monotonic() - start) < duration and not self._cancelled():
            place = elapsed % script.duration
            tensions = [np.interp(place, script.times, column) for column in script.inputs.T]
            self._commands.publish(
                conversions.tensions_message(self.get_clock().now().nanoseconds, tensions)
            )
            self.wait(0.01)
            show(elapsed, self.frames[-1])

    def touch(self, push: Wrench) -> Touch | None:
        """Let the predictor use any markers, and push the arm. Return None if it will not."""
        request = SetParameters.Request()
        request.parameters = [Parameter("use_markers", value=True).to_parameter_msg()]
        if self._ask(self._parameters, request) is None:
            return None
        self.wait(_CALMING_TIME, lambda: self.frames[-1].status.level == Level.OK)
        self._loads.clear()
        first = len(self.frames)
        self.wait(_WATCH_TIME)
        message = Push(arc_length=push.arc_length, duration=_PUSH_TIME)
        message.force.x, message.force.y, message.force.z = push.force
        stamp = self.get_clock().now().nanoseconds
        self._pushes.publish(message)
        self.wait(_PUSH_TIME + 2 * _WATCH_TIME)
        loads = [(header_stamp(each), conversions.read_load(each)) for each in self._loads]
        return Touch(push, stamp, stamp + round(_PUSH_TIME * 1e9), loads, self.frames[first:])
