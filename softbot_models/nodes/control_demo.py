"""The node of `softbot demo --control`: it enables tip_controller, and sends it a path."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from rclpy.action import ActionClient
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_srvs.srv import SetBool

from softbot_models.action import FollowTipPath
from softbot_models.common import Array
from softbot_models.contact.alarm import Level
from softbot_models.msg import TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.demo import Watcher
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.recordings.samples import MARKERS

_STEP = 10_000_000  # ns
_STEP_PATIENCE = 0.5  # s on the wall clock, for a message that may have been lost
_ASK_AGAIN = 0.2  # s after a refusal


class ControlDemo(Watcher):
    """Keeps the controller's commands and feedback beside the frames.

    It publishes the nodes' time on ``clock``, no faster than real time. Each step waits for the
    nodes, so a busy machine slows the demo down, and does not delay the loop.

    Args:
        namespace: Of the nodes.
        cancelled: Returns whether to stop waiting.
        period: In s, of the controller, which sends no command in between.
        truth: The topic of the simulator's markers.
    """

    def __init__(
        self, namespace: str, cancelled: Callable[[], bool], period: float, truth: str = MARKERS
    ) -> None:
        super().__init__(namespace, cancelled, truth)
        self._between = max(round(period * 1e9) - _STEP, 0)
        self.commands: list[TendonTensions] = []
        self.feedback: list[FollowTipPath.Feedback] = []
        self.create_subscription(TendonTensions, "tension_commands", self.commands.append, 200)
        self._paths = ActionClient(self, FollowTipPath, "follow_tip_path")
        self._enable = self.create_client(SetBool, "tip_controller/enable")
        self._clocks = self.create_publisher(Clock, "clock", 10)
        self._now, self._stepped_at = 10**9, 0.0
        self.create_timer(_STEP / 4e9, self._step)

    def ready(self) -> bool:
        """Return whether every node has been heard from."""
        heard = self.frames and self.frames[-1].status.level != Level.STALE
        return bool(heard and self._enable.service_is_ready() and self._paths.server_is_ready())

    def enable(self, patience: float) -> str:
        """Enable the controller. Return its last refusal if it takes more than ``patience`` s.

        That this node hears all the others does not mean that the controller does, and it refuses
        until it has their states and verdicts.
        """
        deadline, refusal = time.monotonic() + patience, "the controller does not answer"
        while time.monotonic() < deadline and not self._cancelled():
            if reply := self._ask(self._enable, SetBool.Request(data=True)):
                if reply.success:
                    return ""
                refusal = reply.message
            self.wait(_ASK_AGAIN)
        return refusal

    def follow(
        self, times: Array, positions: Array, patience: float, show: Callable[[Any], None]
    ) -> FollowTipPath.Result | None:
        """Return the controller's result for a path, or None if none comes.

        Args:
            times: (points,) in s.
            positions: (points, 3) in m in the base frame.
            patience: Seconds to wait for the result.
            show: Called with each feedback.
        """

        def on_feedback(message: Any) -> None:
            self.feedback.append(message.feedback)
            show(message.feedback)

        del self.frames[:-1]
        poses = [conversions.pose(row) for row in positions.tolist()]
        goal = FollowTipPath.Goal(times=conversions.doubles(times), poses=poses)
        accepted = self._paths.send_goal_async(goal, on_feedback)
        if not self.wait(patience, accepted.done):
            return None
        ended = accepted.result().get_result_async()
        return ended.result().result if self.wait(patience, ended.done) else None

    def _step(self) -> None:
        stamps = [self.frames[-1].stamp if self.frames else 0]
        stamps += [header_stamp(last) + self._between for last in self.commands[-1:]]
        waited = time.monotonic() - self._stepped_at
        if waited >= (_STEP / 1e9 if min(stamps) >= self._now else _STEP_PATIENCE):
            self._now, self._stepped_at = self._now + _STEP, time.monotonic()
            self._clocks.publish(Clock(clock=Time(nanoseconds=self._now).to_msg()))

    def destroy_node(self) -> None:
        self._paths.destroy()
        super().destroy_node()
