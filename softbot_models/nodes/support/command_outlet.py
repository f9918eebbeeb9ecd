"""The drive's topic: it takes the gate's commands, and tells the gate what others send on it."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from softbot_models.common import Array
from softbot_models.msg import TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.support.follower import quiet_events
from softbot_models.pipeline.parameters.command_settings import CommandSettings

_TYPES = {kind.__name__: kind for kind in (TendonTensions, Float64MultiArray, JointTrajectory)}
_HEARS_ALL = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)


class CommandOutlet:
    """Publishes commands in the drive's type, and listens on the same topic.

    Args:
        node: Which publishes.
        settings: Topic, type and mapping.
        overhear: Gets the values of every message on the topic, ours too.
    """

    def __init__(
        self, node: Node, settings: CommandSettings, overhear: Callable[[list[float]], None]
    ) -> None:
        self._node, self._map = node, settings.command_map
        self._type = _TYPES[settings.command_type]
        self.publisher = node.create_publisher(
            self._type, settings.command_topic, 10, event_callbacks=quiet_events(True)
        )
        node.create_subscription(
            self._type,
            settings.command_topic,
            lambda message: overhear(self._values(message)),
            _HEARS_ALL,
            event_callbacks=quiet_events(),
        )

    @property
    def has_reader(self) -> bool:
        """Whether a node other than this one subscribes."""
        return bool(self.publisher.get_subscription_count() > 1)

    def send(self, inputs: Array, period: float) -> None:
        """Publish a command.

        Args:
            inputs: (inputs,) in the model's unit, from the gate.
            period: In s between commands. A trajectory's point is due two periods later.
        """
        values = array("d", self._map.to_message(inputs))
        if self._type is TendonTensions:
            message = conversions.tensions_message(self._node.get_clock().now().nanoseconds, values)
        elif self._type is Float64MultiArray:
            message = Float64MultiArray(data=values)
        else:  # a zero stamp means now, whatever the drive's clock says
            due = Duration(nanoseconds=round(2e9 * period)).to_msg()
            point = JointTrajectoryPoint(positions=values, time_from_start=due)
            message = JointTrajectory(joint_names=list(self._map.joints), points=[point])
        self.publisher.publish(message)

    def _values(self, message: Any) -> list[float]:
        if self._type is not JointTrajectory:
            return list(message.tensions if self._type is TendonTensions else message.data)
        positions = message.points[-1].positions if message.points else ()
        named = dict(zip(message.joint_names, positions, strict=False))
        return [named[joint] for joint in self._map.joints if joint in named]
