"""Reading /tf and /tf_static into a transform buffer, and broadcasting the predictor's frames."""

from __future__ import annotations

import math
import time
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from softbot_models.nodes.support.follower import quiet_events
from softbot_models.pipeline.frames.transforms import TransformBuffer
from softbot_models.recordings.messages.fields import header_stamp, transform_values
from softbot_models.recordings.samples import MAX_LATE, TF, TF_STATIC

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_DEPTH = 200  # messages of /tf that wait until a transform is needed
_AFTER_JUMP = 1.0  # s on the wall clock, in which the transforms follow a jump back of time


class _NeverRun(ReentrantCallbackGroup):
    """Keeps its subscriptions out of the executor, whose every turn they would lengthen."""

    def can_execute(self, entity: Any) -> bool:
        return False


class TransformListener:
    """Reads /tf only when the buffer is asked, so a node that needs no transform pays nothing.

    Args:
        node: Which subscribes, and calls ``tick`` some times a second.
        buffer: Gets the transforms.
        broadcasts: Whether the node has a publisher on /tf, which alone is not worth reading.
    """

    def __init__(self, node: Node, buffer: TransformBuffer, broadcasts: bool = False) -> None:
        self._node, self._buffer, self._own = node, buffer, int(broadcasts)
        options = {"callback_group": _NeverRun(), "event_callbacks": quiet_events()}
        self._timed, self._static = (
            node.create_subscription(TFMessage, topic, lambda _: None, profile, **options)
            for topic, profile in ((TF, _DEPTH), (TF_STATIC, LATCHED))
        )
        self._topics = self._timed.topic_name, self._static.topic_name  # as they are remapped
        self._now, self._jumped_at = 0, math.inf
        self._others_publish = False
        buffer.refresh = self._refresh

    @property
    def has_publisher(self) -> bool:
        """Whether another node publishes transforms."""
        return sum(map(self._node.count_publishers, self._topics)) > self._own

    def tick(self) -> None:
        """Take the static transforms, and forget the timed ones that a jump back left behind."""
        self._take(self._static)
        now, wall = self._node.get_clock().now().nanoseconds, time.monotonic()
        if now < self._now - MAX_LATE:
            self._jumped_at = wall
        elif wall - self._jumped_at > _AFTER_JUMP:
            self._jumped_at = math.inf
            self._refresh()
            self._buffer.forget_after(now + round(_AFTER_JUMP * 1e9))
        self._now = now

    def _refresh(self) -> None:
        self._take(self._static)
        # The last messages of a publisher that has just gone are still to be read.
        before = self._others_publish
        self._others_publish = self._node.count_publishers(self._topics[0]) > self._own
        if self._others_publish or before:
            self._take(self._timed)

    def _take(self, subscription: Any) -> None:
        with (handle := subscription.handle):
            for _ in range(_DEPTH):
                if not (taken := handle.take_message(TFMessage, False)):
                    return
                for each in taken[0].transforms:
                    self._buffer.add(
                        each.header.frame_id,
                        each.child_frame_id,
                        header_stamp(each) or self._node.get_clock().now().nanoseconds,
                        transform_values(each),
                        subscription is self._static,
                    )
