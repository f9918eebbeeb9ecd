"""What every node has: checked parameters, guarded callbacks, and diagnostics."""

from __future__ import annotations

import gc
import math
import time
from array import array
from collections.abc import Callable
from dataclasses import fields
from typing import Any, Generic

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile

from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.nodes.support.follower import QUEUE_DEPTH, Follower, quiet_events
from softbot_models.nodes.support.leaving import leave
from softbot_models.pipeline.health import Health, Tally
from softbot_models.pipeline.parameters.node_parameters import check_names
from softbot_models.pipeline.parameters.settings import S

TICK = 0.05  # s on the wall clock, which runs on when /clock stops
_TICKS_PER_LOOK = 2  # at the graph
_DELIVERY = 0.3  # s for an answer to get out, which DDS drops once its server has gone


class Shell(Node, Generic[S]):
    """The base of our nodes. No message or request can end one."""

    def __init__(self, name: str, defaults: S) -> None:
        super().__init__(name)
        check_names(self._parameter_overrides, name)
        values = {}
        for entry in fields(defaults):
            # Dynamic typing lets `50` and `1e5` through, to be coerced and then checked.
            descriptor = ParameterDescriptor(
                description=entry.metadata["doc"],
                read_only=entry.metadata["fixed"],
                dynamic_typing=True,
            )
            default = None if entry.default == () else entry.default
            values[entry.name] = _plain(
                self.declare_parameter(entry.name, default, descriptor).value
            )
        self.settings: S = defaults.changed(values)
        self.add_on_set_parameters_callback(self._on_parameters)
        self.requests = Tally("requests", "refused")
        self._faults = Tally("callbacks", "failed in")
        self._followers: list[Follower] = []
        self._diagnostics = self.publisher(DiagnosticArray, "/diagnostics", 20)
        self._reported: tuple[Level, str] | None = None
        self._reported_at = self._answered_at = -math.inf
        self._ticks = 0
        self.wall_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(TICK, self.guarded(self._on_tick), clock=self.wall_clock)

    def health(self) -> Health:
        """Return the node's diagnostics. This is that of a node that only serves requests."""
        complaint = self.requests.complaint()
        level = Level.WARN if complaint else Level.OK
        return Health(level, "", complaint or "serving", self.requests.values())

    def configure(self, settings: S) -> None:
        """Pass on settings that changed at run time, or raise an InputError to refuse them."""

    def tick(self) -> None:
        """Do what has to be done when nothing arrives."""

    def winding_down(self) -> bool:
        """Return whether a node that was told to stop needs another turn of the executor."""
        return False

    def answering(self) -> None:
        """Note that an answer is about to be sent, so that a node which stops waits for that."""
        self._answered_at = time.monotonic()

    def run(self, stop: object) -> None:
        """Spin until ``stop`` is true, then destroy the node."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        gc.freeze()  # a full collection would else walk all the imports, for tens of milliseconds
        self.get_logger().info("ready")
        try:
            while not stop or self.winding_down() or self._delivering():
                try:
                    executor.spin_once()
                except Exception as error:  # a message that rclpy itself cannot convert
                    self._fault(error)
        finally:
            executor.shutdown()
            leave(self)

    @property
    def simulated_time(self) -> bool:
        """Whether the node follows /clock."""
        return bool(self.get_parameter("use_sim_time").value)

    def now(self) -> int:
        """Return the node's time in ns."""
        return int(self.get_clock().now().nanoseconds)

    def publisher(self, message_type: type, topic: str, depth: int = QUEUE_DEPTH) -> Any:
        """Return a reliable publisher."""
        return self.create_publisher(message_type, topic, depth, event_callbacks=quiet_events(True))

    def follow(
        self, message_type: type | None, topic: str, callback: Callable[[Any], None], **options: Any
    ) -> Follower:
        """Subscribe in whatever way the publishers need."""
        reliability = getattr(self.settings, "reliability", "auto")
        follower = Follower(
            self, message_type, topic, self.guarded(callback), reliability, **options
        )
        self._followers.append(follower)
        return follower

    def serve(self, service_type: Any, name: str, handler: Callable[[Any, Any], None]) -> None:
        """Offer a service. The handler fills the response, or raises to refuse the request."""

        def answer(request: Any, response: Any) -> Any:
            try:
                response.success = True
                handler(request, response)
                self.requests.accepted += 1
                return response
            except Exception as error:
                return self._refusal(service_type, error)

        self.create_service(service_type, name, answer, qos_profile=QoSProfile(depth=200))

    def guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        """Return a callback whose errors are reported, and do not end the node."""

        def call(message: Any = None) -> None:
            try:
                callback() if message is None else callback(message)
            except Exception as error:
                self._fault(error)

        return call

    def report(self) -> None:
        """Publish diagnostics if they have changed, or if a second has passed."""
        health = self.health()
        if (fault := self._faults.complaint()) and health.level < Level.ERROR:
            health = health._replace(level=Level.ERROR, message=f"{fault}; {health.message}")
        wall, summary = time.monotonic(), (health.level, health.cause)
        if summary == self._reported and wall - self._reported_at < 1 - TICK / 2:
            return
        self._reported, self._reported_at = summary, wall
        status = DiagnosticStatus(
            level=bytes([health.level]),
            name=self.get_fully_qualified_name().lstrip("/"),
            message=health.message,
            hardware_id=self.get_namespace(),
            values=[KeyValue(key=key, value=_text(value)) for key, value in health.values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)

    def _delivering(self) -> bool:
        return time.monotonic() < self._answered_at + _DELIVERY

    def _on_tick(self) -> None:
        if self._ticks % _TICKS_PER_LOOK == 0:
            for follower in self._followers:
                follower.check()
        self._ticks += 1
        self.tick()
        self.report()

    def _on_parameters(self, parameters: list[Any]) -> SetParametersResult:
        values = {parameter.name: _plain(parameter.value) for parameter in parameters}
        try:
            unset = [name for name in self.settings.names() if values.get(name, "") is None]
            if unset:
                raise InputError(f"{unset[0]} cannot be unset; an empty string empties a list")
            self.configure(settings := self.settings.changed(values))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _refusal(self, service_type: Any, error: Exception) -> Any:
        if not isinstance(error, InputError):
            self._fault(error)
        self.requests.refuse(error)
        return service_type.Response(success=False, message=str(error) or repr(error))

    def _fault(self, error: Exception) -> None:
        self._faults.refuse(repr(error))
        self.get_logger().error(f"a callback failed: {error!r}", throttle_duration_sec=1.0)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, array) else value


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
