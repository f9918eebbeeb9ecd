"""A subscription that takes its reliability, and perhaps its type, from the publishers."""

from __future__ import annotations

import importlib
import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

#: Messages kept for a reader that is busy: two seconds at a kilohertz.
QUEUE_DEPTH = 2000
_ARRIVING = 0.3  # s on the wall clock, for which the last message shows that a topic is alive
_BURST = 16  # messages taken in one go, before the executor serves the node's other topics
_REST = 7  # messages before the next look, after one that found no backlog


def type_name(message_type: type) -> str:
    """Return a name such as ``std_msgs/msg/String``."""
    return f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"


class Follower:
    """A reliable reader hears no best-effort writer, and a best-effort one may lose messages.

    So it starts reliable, and ``check`` changes it when the graph asks for that. ``accepts`` says
    which other types the callback can read. Without a type of its own it subscribes only once it
    knows the publishers', since a reader of another type would stop `ros2 bag record` on the topic.
    """

    def __init__(
        self,
        node: Node,
        message_type: type | None,
        topic: str,
        callback: Callable[[Any], None],
        reliability: str,
        accepts: Callable[[str], bool] = lambda _: False,
        depth: int = QUEUE_DEPTH,
    ) -> None:
        self._node, self._callback, self._accepts = node, callback, accepts
        self._topic, self._depth = node.resolve_topic_name(topic), depth
        self._relative, self._choice = topic, reliability
        self._type = self._own_type = message_type
        self.type_name = type_name(message_type) if message_type else ""
        self.has_publisher = self.wrong_type = self._closed = False
        self._resting = 0
        self._heard_at = -math.inf
        self.why_silent = f"nobody publishes {self._topic}"
        self._form = (message_type, reliability != "best_effort", False)
        self._subscription: Any = self._subscribe() if message_type else None

    def close(self) -> None:
        """End the subscription for good."""
        self._unsubscribe()
        self.has_publisher, self._closed = False, True

    def check(self) -> None:
        """Look at the publishers, and subscribe anew if they need that."""
        writers = [] if self._closed else self._node.get_publishers_info_by_topic(self._topic)
        self.has_publisher = self.wrong_type = False
        if not writers:
            self.why_silent = f"nobody publishes {self._topic}"
            return
        offered = sorted({writer.topic_type for writer in writers})
        message_type = self._choose(offered)
        if message_type is None:
            return
        name = type_name(message_type)
        profiles = [writer.qos_profile for writer in writers if writer.topic_type == name]
        all_reliable = all(p.reliability == ReliabilityPolicy.RELIABLE for p in profiles)
        reliable = all_reliable if self._choice == "auto" else self._choice == "reliable"
        # A pose that is published once is kept for late readers, if they ask for it.
        latched = self._depth < QUEUE_DEPTH and all(
            p.durability == DurabilityPolicy.TRANSIENT_LOCAL for p in profiles
        )
        self.has_publisher = all_reliable or not reliable
        self.why_silent = f"{self._topic} has a publisher, but it sends nothing"
        if time.monotonic() - self._heard_at < _ARRIVING:
            self.why_silent = (
                f"messages arrive on {self._topic}, but their stamps do not keep up with this"
                " node's clock; check use_sim_time, or set the predictor's receive_time"
            )
        if not self.has_publisher:
            self.why_silent = f"{self._topic} is best-effort, and the parameter reliability is not"
        if self._form != (message_type, reliable, latched):
            self._unsubscribe()
            self._form = (message_type, reliable, latched)
            self._type, self.type_name = message_type, name
            self._subscription = self._subscribe()

    def backlog(self) -> list[Any]:
        """Take messages that wait behind the present one.

        A turn of rclpy's executor costs as much as our own work on a message, so this is how a
        node that has fallen behind catches up. Under simulated time it takes none: there the
        topics must keep in step, to be merged by stamp.
        """
        if self._resting:
            self._resting -= 1
            return []
        messages = self._take()
        self._resting = 0 if messages else _REST
        return messages

    def catch_up(self) -> None:
        """Pass the messages that wait to the callback."""
        for message in self._take():
            self._callback(message)

    def pass_one(self) -> bool:
        """Pass one waiting message to the callback, and return whether there was one."""
        if not self._subscription:
            return False
        with (handle := self._subscription.handle):
            taken = handle.take_message(self._type, False)
        if taken:
            self._on_message(taken[0])
        return bool(taken)

    def _on_message(self, message: Any) -> None:
        self._heard_at = time.monotonic()
        self._callback(message)

    def _take(self) -> list[Any]:
        messages: list[Any] = []
        if self.has_publisher and not self._node.get_clock().ros_time_is_active:
            with (handle := self._subscription.handle):
                while len(messages) < _BURST and (taken := handle.take_message(self._type, False)):
                    messages.append(taken[0])
        return messages

    def _choose(self, offered: list[str]) -> type | None:
        if self.type_name in offered:
            return self._type
        own = type_name(self._own_type) if self._own_type else "one that needs no field named"
        usable = [name for name in offered if name == own or self._accepts(name)]
        self.why_silent = f"{self._topic} has the type {', '.join(offered)}, and not {own}"
        self.wrong_type = not usable
        if usable:
            package, _, kind = usable[0].rpartition("/")
            try:
                message_type = getattr(importlib.import_module(package.replace("/", ".")), kind)
                message_type.__import_type_support__()
                return message_type
            except Exception as error:  # rosidl has a class of its own for missing type support
                self.why_silent = f"{self._topic} has the type {usable[0]}, not installed: {error}"
        return None

    def _unsubscribe(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _subscribe(self) -> Any:
        message_type, reliable, latched = self._form
        profile = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        return self._node.create_subscription(
            message_type, self._relative, self._on_message, profile, event_callbacks=quiet_events()
        )


def quiet_events(publisher: bool = False) -> Any:
    """Return no QoS event handlers. Each would lengthen every wait of the executor."""
    try:
        events = importlib.import_module("rclpy.event_handler")
    except ImportError:  # Humble
        events = importlib.import_module("rclpy.qos_event")
    kind = events.PublisherEventCallbacks if publisher else events.SubscriptionEventCallbacks
    return kind(use_default_callbacks=False)
