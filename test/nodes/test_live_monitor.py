"""Restarts and frames, with live nodes over real DDS."""

import itertools
import math

import bag_support as bags
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import PoseStamped, TwistStamped
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger
from support import SECOND, STEP

from softbot_models.contact.alarm import Level
from softbot_models.msg import ContactStatus, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.pipeline.status import Reason
from softbot_models.recordings.messages.fields import header_stamp

pytestmark = [pytest.mark.ros, pytest.mark.slow]
PULL = [5, 0, 0]


class Pair:
    """A predictor and a monitor that have reached OK, with timeouts that suit a busy machine."""

    def __init__(self, graph):
        self.graph = graph
        self.predictor = graph.start("backbone_predictor", max_gap=20)
        self.monitor = graph.start("contact_monitor", timeout=30, watchdog=30)
        self.statuses = graph.listen(ContactStatus, "contact_status")
        self.tensions = graph.publisher(TendonTensions, "tendon_tensions")
        self.feed = graph.feed(self.tensions, PULL)
        self.becomes(Reason.NONE)

    def becomes(self, reason, meanwhile=None):
        statuses = self.statuses
        statuses.clear()
        self.graph.until(lambda: statuses and statuses[-1].reason == reason, meanwhile or self.feed)
        return statuses[-1]

    def send(self, stamp):
        """Return the status for tensions with this stamp."""

        def answers():
            return [status for status in self.statuses if header_stamp(status) == stamp]

        message = conversions.tensions_message(stamp, PULL)
        self.graph.until(answers, lambda: self.tensions.publish(message))
        return answers()[0]


def test_a_gap_and_a_new_process_warn_and_two_clocks_are_stale(graph):
    pair = Pair(graph)
    start = graph.now()
    for step in range(2):  # a gap is told by the rate of the states
        pair.send(start + step * STEP)
    pair.predictor.kill()
    graph.start("backbone_predictor")
    graph.until(lambda: graph.now() - header_stamp(pair.statuses[-1]) > SECOND)
    pair.becomes(Reason.RESTARTED)
    after_restart = pair.statuses[0]
    pair.becomes(Reason.NONE)
    for status in (after_restart, pair.send(graph.now() + SECOND)):
        assert (status.level, status.reason) == (Level.WARN, Reason.RESTARTED)
        assert status.speed_scale == 0
    pair.becomes(Reason.NONE)

    def two_clocks():
        for behind in (0, 30 * STEP):
            pair.tensions.publish(conversions.tensions_message(graph.now() - behind, PULL))

    assert pair.becomes(Reason.RESTARTING, two_clocks).level == Level.STALE
    graph.until(lambda: "clocks" in graph.health("contact_monitor")[1], two_clocks)


def test_a_reset_is_a_rest_also_for_a_monitor_that_starts_after_it(graph):
    pair = Pair(graph)
    stamp = graph.now() + 25 * SECOND
    assert pair.send(stamp).reason == Reason.RESTARTED
    assert graph.call(Trigger, "backbone_predictor/reset").success
    assert pair.send(stamp + SECOND).level == Level.OK
    pair.monitor.kill()
    graph.start("contact_monitor", timeout=60, watchdog=60)
    # The predictor may send its first states before it has found the new monitor.
    held = (
        conversions.tensions_message(t, PULL) for t in itertools.count(stamp + SECOND + 1, 10**6)
    )
    pair.becomes(Reason.NO_INPUT, lambda: None)
    pair.becomes(Reason.NONE, lambda: pair.tensions.publish(next(held)))


def test_a_plate_or_a_twist_in_another_frame_is_not_taken_for_the_bases(graph):
    pair = Pair(graph)
    poses = graph.publisher(PoseStamped, "plate_pose")
    twists = graph.publisher(TwistStamped, "carrier_twist")
    plate = PoseStamped(pose=conversions.pose([0.0, 0.0, 2.0]))

    def sending(publisher, message, frame):
        return lambda: (
            publisher.publish(conversions.stamped(message, graph.now(), frame)),
            pair.feed(),
        )

    status = pair.becomes(Reason.PLATE_FRAME, sending(poses, plate, "world"))
    assert math.isnan(status.distance) and "'world'" in status.message
    assert pair.becomes(Reason.NONE, sending(poses, plate, "base_link")).distance > 1
    status = pair.becomes(Reason.CARRIER_FRAME, sending(twists, TwistStamped(), "odom"))
    assert status.level == Level.STALE and "'odom'" in status.message
    pair.becomes(Reason.NONE, sending(twists, TwistStamped(), ""))


def test_the_player_waits_for_the_clocks_reader_and_a_late_one_and_keeps_each_frame(
    graph, tmp_path
):
    messages = [
        ("/tendon_tensions", SECOND, bags.tensions(SECOND, PULL)),
        ("/plate_pose", SECOND, bags.plate(SECOND, 2, "world")),
        *[
            ("/carrier_twist", stamp, bags.twist(stamp, 0.1, frame))
            for stamp, frame in [(SECOND, "odom"), (2 * SECOND, "")]
        ],
    ]
    poses = graph.listen(PoseStamped, "plate_pose")
    graph.softbot("play", bags.record(tmp_path / "bag", messages))
    graph.until(lambda: graph.node.count_publishers(f"{graph.namespace}/plate_pose"))
    graph.spin(4.0)  # longer than the player's pause for discovery
    assert not poses
    ticks = graph.listen(Clock, "/clock")
    graph.spin(1.5)  # DDS may find one node well after another
    twists = graph.listen(TwistStamped, "carrier_twist")
    graph.until(lambda: poses and ticks and len(twists) == 2)
    assert (ticks[0].clock.sec, ticks[0].clock.nanosec) == (1, 0)
    assert [each.header.frame_id for each in poses + twists] == ["world", "odom", ""]
