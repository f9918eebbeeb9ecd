"""How the predictor tells the monitor that a restart was asked for, which no state shows."""

from __future__ import annotations

from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import UInt32

from softbot_models.nodes.support.follower import quiet_events
from softbot_models.pipeline.monitor.restarts import REQUESTED_RESET

# The last one is kept for a monitor that starts later.
_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class ResetAnnouncer:
    """The predictor's end."""

    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(
            UInt32, REQUESTED_RESET, _LATCHED, event_callbacks=quiet_events(True)
        )

    def announce(self, reset_count: int) -> None:
        """Say that the states with this ``reset_count`` start from a rest that the user knows."""
        self._publisher.publish(UInt32(data=reset_count))


class ResetListener:
    """The monitor's end. Calls ``on_reset(reset_count)`` for each announcement."""

    def __init__(self, node: Node, on_reset: Callable[[int], None]) -> None:
        self._on_reset = on_reset
        self._subscription = node.create_subscription(
            UInt32,
            REQUESTED_RESET,
            lambda message: on_reset(message.data),
            _LATCHED,
            event_callbacks=quiet_events(),
        )

    def catch_up(self) -> None:
        """Take an announcement that waits, ahead of its turn in the executor."""
        with (handle := self._subscription.handle):
            taken = handle.take_message(UInt32, False)
        if taken:
            self._on_reset(taken[0].data)
