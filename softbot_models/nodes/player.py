"""Publishes a recording as it was, with /clock."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from geometry_msgs.msg import PoseArray, PoseStamped, TransformStamped, TwistStamped
from rclpy.duration import Duration
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from softbot_models.msg import TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.support.follower import QUEUE_DEPTH
from softbot_models.nodes.support.tf import LATCHED
from softbot_models.pipeline.frames.own_frames import is_own_frame
from softbot_models.recordings.samples import MARKERS, PLATE, TENSIONS, TF, TF_STATIC, TWIST, Sample
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_number

_TYPES = {
    TENSIONS: TendonTensions,
    LOAD_CELLS: TendonTensions,
    MARKERS: PoseArray,
    TWIST: TwistStamped,
    PLATE: PoseStamped,
    TF: TFMessage,
    TF_STATIC: TFMessage,
}
PATIENCE = 8.0  # s to wait for subscribers
# s more, for the others to find us and each other. Two nodes that miss each other's first
# announcements meet at the next, which Fast DDS sends after 3 s.
DISCOVERY = 3.5
_TICK = 0.01  # s on the wall clock, at most, between clock messages
_LOOK_AHEAD = 2000  # samples in which the topics are looked for before the start


class Player(Node):
    """Runs until the recording ends or ``stop`` is true."""

    def __init__(self, stop: object, rate: float, loop: bool) -> None:
        super().__init__("softbot_play")
        self._stop, self._rate, self._loop = stop, rate, loop
        self._outlets: dict[str, Any] = {}
        self._static: dict[str, TransformStamped] = {}  # by child

    def play(self, read: Callable[[], Iterator[Sample]]) -> None:
        """Publish the samples with their own stamps, and the recording's time on /clock."""
        samples = _by_message(read())
        first = list(islice(samples, _LOOK_AHEAD))
        clock = self.create_publisher(Clock, "/clock", 10)
        for sample, _ in first:
            self._outlet(sample.topic)
        self._wait_for_readers(clock)
        samples, now, due = chain(first, samples), None, time.monotonic()

        def show(stamp: int) -> None:
            message = Clock()
            message.clock.sec, message.clock.nanosec = divmod(stamp, 10**9)
            clock.publish(message)

        while not self._stop:
            for sample, orientations in samples:
                if now is not None:
                    due += max(sample.clock - now, 0) / 1e9 / self._rate
                while (left := due - time.monotonic()) > 1.5 * _TICK and not self._stop:
                    show(sample.clock - round(left * self._rate * 1e9))
                    time.sleep(_TICK)
                if not self._sleep_until(due):
                    break
                if sample.clock != now:
                    show(now := sample.clock)
                self._send(sample, orientations)
            if not self._loop:
                break
            samples, due = _by_message(read()), due + _TICK
        self._flush()

    def _send(self, sample: Sample, orientations: Sequence[float]) -> None:
        outlet = self._outlet(sample.topic)
        if sample.topic not in (TF, TF_STATIC):
            outlet.publish(_message(sample, orientations))
        elif not is_own_frame(child := sample.child_frame_id):  # the predictor sends those anew
            parts = sample.stamp, sample.frame_id, child, sample.values
            transforms = [conversions.fill_transform(TransformStamped(), *parts)]
            if sample.topic == TF_STATIC:  # a late reader may ask for the last message alone
                self._static[child] = transforms[0]
                transforms = list(self._static.values())
            outlet.publish(TFMessage(transforms=transforms))

    def _outlet(self, topic: str) -> Any:
        if topic not in self._outlets:
            message_type = Imu if imu_number(topic) else _TYPES[topic]
            profile = LATCHED if topic == TF_STATIC else QUEUE_DEPTH
            self._outlets[topic] = self.create_publisher(message_type, topic, profile)
        return self._outlets[topic]

    def _wait_for_readers(self, clock: Any) -> None:
        """Wait for a reader of any input, and for the readers of ``clock``."""
        deadline = time.monotonic() + PATIENCE
        outlets = [each for name, each in self._outlets.items() if name not in (TF, TF_STATIC)]
        if not self._wait(lambda: any(o.get_subscription_count() for o in outlets), deadline):
            self._warn_unheard(TENSIONS)
            return
        own = int(self.get_parameter("use_sim_time").value)  # then this node reads /clock too
        if not self._wait(lambda: clock.get_subscription_count() > own, deadline):
            self._warn_unheard("/clock", "; start the nodes with use_sim_time:=true")
        self._sleep_until(time.monotonic() + DISCOVERY)
        self._wait(  # a reader can be in the graph before it is connected
            lambda: clock.get_subscription_count() >= self.count_subscribers(clock.topic_name),
            deadline + DISCOVERY,
        )

    def _wait(self, condition: Callable[[], bool], deadline: float) -> bool:
        """Return whether the condition came true before the deadline or a stop."""
        while not condition():
            if time.monotonic() > deadline or not self._sleep_until(time.monotonic() + 0.05):
                return False
        return True

    def _warn_unheard(self, topic: str, hint: str = "") -> None:
        if not self._stop:
            name = self.resolve_topic_name(topic)
            warnings.warn(f"nobody subscribes to {name}{hint}", stacklevel=1)

    def _sleep_until(self, due: float) -> bool:
        """Return false if the wait was cut short."""
        while not self._stop and (left := due - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))
        return not self._stop

    def _flush(self) -> None:
        for outlet in self._outlets.values():
            outlet.wait_for_all_acked(Duration(seconds=0.5))


def _by_message(samples: Iterator[Sample]) -> Iterator[tuple[Sample, Sequence[float]]]:
    """Pair markers with the orientations that follow them. Those without get hidden markers."""
    held: Sample | None = None
    for sample in samples:
        markers = None
        if held and (sample.topic, sample.stamp) == (ORIENTATIONS, held.stamp):
            markers = held
        elif held:
            yield held, ()
        held = sample if sample.topic == MARKERS else None
        if sample.topic == ORIENTATIONS:
            hidden = [math.nan] * (len(sample.values) // 4 * 3)
            yield markers or sample._replace(topic=MARKERS, values=hidden), sample.values
        elif not held:
            yield sample, ()
    if held:
        yield held, ()


def _message(sample: Sample, orientations: Sequence[float]) -> Any:
    if sample.topic in (TENSIONS, LOAD_CELLS):
        message = conversions.tensions_message(sample.stamp, sample.values)
    elif sample.topic == MARKERS:
        message = conversions.markers_message(sample.stamp, sample.frame_id, sample.values)
        for index, pose in enumerate(message.poses[: len(orientations) // 4]):
            turn = pose.orientation
            turn.x, turn.y, turn.z, turn.w = orientations[4 * index : 4 * index + 4]
    elif imu_number(sample.topic):
        message = Imu()
        turn = message.orientation
        turn.x, turn.y, turn.z, turn.w = sample.values
        message.angular_velocity_covariance[0] = message.linear_acceleration_covariance[0] = -1.0
    elif sample.topic == PLATE:
        message = PoseStamped(pose=conversions.pose(sample.values))
    else:
        message = TwistStamped()
        linear, angular = message.twist.linear, message.twist.angular
        linear.x, linear.y, linear.z, angular.x, angular.y, angular.z = sample.values
    return conversions.stamped(message, sample.stamp, sample.frame_id)
