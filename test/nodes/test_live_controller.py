"""tip_controller on the simulator, over real DDS. The test steps the clock."""

import math
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseArray, PoseStamped, TransformStamped, Vector3
from ros_support import PATIENCE, PathClient, clock_message, start_the_controller
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool
from support import SECOND, STEP
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory

from softbot_models.msg import BackboneState, ContactStatus, Push, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.control_demo import ControlDemo
from softbot_models.nodes.support.tf import LATCHED
from softbot_models.recordings.messages.fields import header_stamp, marker_values

pytestmark = pytest.mark.slow

LEFT, RIGHT = np.array([-0.031, 0.08, 0.4902]), np.array([-0.031, -0.08, 0.4902])
RATE = 40.0  # N/s
PARAMETERS = {"use_sim_time": True, "merge_window": 0, "watchdog": 3600, "max_input_rate": RATE}


class Loop:
    """Each step of the clock waits for the nodes, however slow they are."""

    def __init__(self, graph, **parameters):
        self.graph, self.now = graph, SECOND
        self.markers = graph.listen(PoseArray, "markers")
        self.states = graph.listen(BackboneState, "backbone_state")
        self.statuses = graph.listen(ContactStatus, "contact_status")
        self.commands = graph.listen(TendonTensions, "tension_commands")
        self.clock = graph.node.create_publisher(Clock, "/clock", 10)
        self.awaited = []
        self.processes = start_the_controller(graph, self.step, **PARAMETERS, **parameters)
        self.client = PathClient(graph)
        self.awaited = [self.markers, self.states, self.statuses]

    def step(self):
        self.now += STEP
        deadline = time.monotonic() + PATIENCE
        self.clock.publish(clock_message(self.now))
        while not all(heard and header_stamp(heard[-1]) >= self.now for heard in self.awaited):
            assert time.monotonic() < deadline, self.graph.health("tip_controller")
            self.graph.executor.spin_once(0.05)
        self.graph.spin(0.001)

    def until(self, condition):
        """Step until the condition holds, for at most a minute of simulated time."""
        end = self.now + 60 * SECOND
        while not condition():
            assert self.now < end, self.graph.health("tip_controller")
            self.step()

    def run(self, steps):
        """Return the commands of these steps."""
        first = len(self.commands)
        for _ in range(steps):
            self.step()
        return np.array([each.tensions for each in self.commands[first:]])

    def says(self, words):
        return lambda: words in self.graph.health("tip_controller")[1]

    def enable(self):
        assert self.client.enable().success
        self.awaited.append(self.commands)
        self.step()

    def kill(self, name, *streams):
        self.processes[name].kill()
        self.processes[name].wait()
        self.awaited = [each for each in self.awaited if not any(each is s for s in streams)]

    def revive(self, name, *streams):
        self.processes[name] = self.graph.start(name, **PARAMETERS)
        self.graph.until(lambda: "ready" in self.processes[name].log.read_text())
        since = self.now
        self.graph.until(lambda: all(header_stamp(s[-1]) > since for s in streams), self.step)
        # A STALE status has a stamp of its own, and does not show that the monitor hears states.
        self.graph.until(lambda: self.statuses[-1].level != ContactStatus.STALE, self.step)
        self.graph.until(lambda: header_stamp(self.statuses[-1]) > since + SECOND // 2, self.step)
        self.awaited += streams

    @property
    def tip(self):
        return np.array(marker_values(self.markers[-1])[-3:])


def target(position, frame_id=""):
    return conversions.stamped(PoseStamped(pose=conversions.pose(list(position))), 0, frame_id)


def test_it_starts_safely_and_holds_through_a_push_and_the_death_of_other_nodes(graph):
    loop = Loop(graph)
    targets = graph.publisher(PoseStamped, "tip_target")
    pushes = graph.publisher(Push, "push")
    by_hand = graph.publisher(TendonTensions, "tension_commands")
    by_hand.publish(conversions.tensions_message(0, [3.0, 3.0, 3.0]))
    loop.until(lambda: loop.commands and loop.states[-1].inputs[0] == 3)
    targets.publish(target(RIGHT))
    graph.until(loop.says("not enabled"))
    assert not len(loop.run(5))
    loop.enable()
    assert (loop.run(10) == 3).all()

    def holds(words):
        loop.until(loop.says(words))
        loop.run(2)
        held = loop.run(5)
        assert len(held) >= 4 and not np.ptp(held, axis=0).any() and held.min() > 0.999

    def arrives(position):
        loop.until(lambda: np.linalg.norm(loop.tip - position) < 1e-3)

    targets.publish(target(LEFT))
    loop.until(lambda: loop.tip[1] > 0.01)
    targets.publish(target([math.nan, 0.0, 0.5]))
    graph.until(loop.says("not finite"))
    loop.kill("contact_monitor", loop.statuses)
    holds("holding the inputs: the latest contact_status")
    targets.publish(target(RIGHT))
    loop.revive("contact_monitor", loop.statuses)
    arrives(RIGHT)

    pushes.publish(Push(force=Vector3(x=0.1), arc_length=0.4, duration=0.6))
    loop.until(lambda: loop.statuses[-1].reason == ContactStatus.REASON_TOUCH)
    holds("holding the inputs: the monitor says")
    targets.publish(target(LEFT))
    loop.until(lambda: loop.tip[1] > -0.04 and not loop.says("holding")())

    loop.kill("backbone_predictor", loop.states, loop.statuses, loop.commands)
    loop.until(loop.says("holding the inputs: the latest backbone_state"))
    count = len(loop.commands)
    graph.until(lambda: len(loop.commands) > count + 2)  # from the timer
    assert loop.commands[-1].tensions == loop.commands[-2].tensions
    loop.revive("backbone_predictor", loop.states, loop.statuses)
    loop.awaited.append(loop.commands)
    arrives(LEFT)

    targets.publish(target([-0.031, 0.08, 0.51]))
    loop.until(loop.says("out of reach by 19."))
    sent = np.array([each.tensions for each in loop.commands])
    assert np.abs(np.diff(sent, axis=0)).max() <= RATE / 100 + 1e-9 and sent.min() >= 1 - 1e-9
    assert loop.client.enable(False).success
    loop.awaited.pop()
    loop.run(2)
    assert not len(loop.run(5)) and loop.states[-1].inputs == loop.commands[-1].tensions


def test_the_action_gives_feedback_and_a_result_and_can_be_cancelled_or_replaced(graph):
    loop = Loop(graph)
    client = loop.client

    def outcome(ended, status):
        loop.until(ended.done)
        assert ended.result().status == status
        return ended.result().result

    assert "not enabled" in outcome(client.send(LEFT), GoalStatus.STATUS_ABORTED).message
    loop.enable()
    assert not graph.set("tip_controller", "max_inputs", [9.0, 9.0]).successful

    table = conversions.fill_transform(
        TransformStamped(), 0, "base_link", "table", [0, 0, 0.5, 1, 0, 0, 0]
    )
    graph.publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[table]))
    times = np.linspace(0, 1, 21)
    y = 0.02 * (1 - np.cos(np.pi * times))
    path = np.column_stack([0 * y - 0.032, y, 0.4988 - y**2 / 0.75])
    ended = client.send((path - [0, 0, 0.5]) * [1, -1, -1], times, "table")
    result = outcome(ended, GoalStatus.STATUS_SUCCEEDED)
    assert result.success and result.distance < 1e-3 and result.rms_error <= result.max_error < 5e-3
    assert np.linalg.norm(loop.tip - path[-1]) < 1.5e-3
    halfway = next(each for each in client.feedback if 0.2 < each.path_time < 1)
    assert halfway.reference.y == pytest.approx(np.interp(halfway.path_time, times, y), abs=2e-3)
    assert halfway.header.frame_id == "base_link" and not halfway.holding

    ended = client.send(RIGHT)
    loop.until(lambda: loop.tip[1] < 0.02)
    bad = outcome(client.send([0, math.nan, 0.5]), GoalStatus.STATUS_ABORTED)
    assert "not finite" in bad.message and not ended.done()
    second = client.send(LEFT)
    assert "replaced by a new goal" in outcome(ended, GoalStatus.STATUS_ABORTED).message
    loop.run(5)
    graph.until(client.handle.cancel_goal_async().done)
    assert 0.03 < outcome(second, GoalStatus.STATUS_CANCELED).distance < 0.16
    loop.run(80)
    stopped = loop.tip
    loop.run(10)
    assert np.linalg.norm(loop.tip - stopped) < 1e-3 and np.linalg.norm(stopped - LEFT) > 0.03

    ended = client.send(RIGHT)
    graph.publisher(PoseStamped, "tip_target").publish(target(LEFT))
    assert "replaced by a new target" in outcome(ended, GoalStatus.STATUS_ABORTED).message

    ended = client.send(RIGHT)
    loop.processes["tip_controller"].send_signal(signal.SIGINT)
    graph.until(ended.done)
    assert "shut down" in ended.result().result.message


@pytest.mark.parametrize("kind", [Float64MultiArray, JointTrajectory], ids=lambda k: k.__name__)
def test_it_reaches_a_target_through_a_drives_own_message_and_yields_to_others(graph, kind):
    """The test is the drive: it takes the message as ros2_control's controllers would."""
    mapping = {"command_order": ["c", "a", "b"], "command_scale": [2, -2, 4], "command_offset": 9}
    names = {"command_topic": "drive/commands", "command_joints": ["a", "b", "c"]}
    loop = Loop(graph, command_type=kind.__name__, **names, **mapping)
    to_arm, heard = graph.publisher(TendonTensions, "tension_commands"), []

    def drive(message):
        heard.append(message)
        if kind is JointTrajectory:
            (point,) = message.points
            assert message.joint_names == ["a", "b", "c"] and not header_stamp(message)
            assert point.time_from_start.nanosec == 2 * STEP and not point.velocities
        a, b, c = np.array(point.positions if kind is JointTrajectory else message.data) - 9
        to_arm.publish(conversions.tensions_message(loop.now, [c / 2, -a / 2, b / 4]))

    graph.node.create_subscription(kind, "drive/commands", drive, 10)
    other = graph.publisher(kind, "drive/commands")
    loop.enable()
    ended = loop.client.send(LEFT)
    loop.until(ended.done)
    assert ended.result().result.success and np.linalg.norm(loop.tip - LEFT) < 2e-3
    loop.awaited.pop()
    graph.until(loop.says("another publisher"), lambda: other.publish(heard[0]))
    graph.spin(0.1)
    count = len(heard)
    loop.run(10)
    assert len(heard) == count


@pytest.mark.parametrize("arm", [(), ("--arm", "two_sections")], ids=["reference", "motors"])
def test_the_demo_follows_a_path_and_draws_it(ros_context, tmp_path, arm):
    command = [sys.executable, "-m", "softbot_models.cli.main", "demo", "--control", *arm]
    done = subprocess.run(
        [*command, "--duration", "1.5"], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert float(re.search(r"Path error: ([\d.]+) mm", done.stdout)[1]) < 3
    assert (tmp_path / "softbot_demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_asks_again_until_the_controller_has_heard_the_others(graph):
    refusals = ["not enabled, because no contact_status has come"] * 2

    def serve(_, response):
        response.success, response.message = not refusals, refusals.pop() if refusals else ""
        return response

    demo = ControlDemo(graph.namespace, lambda: False, 0.01)
    demo.create_service(SetBool, "tip_controller/enable", serve)
    try:
        assert demo.enable(PATIENCE) == "" and not refusals
        refusals += ["not enabled, because input 1 reads 61"] * 100
        assert demo.enable(0.1) == refusals[0]
    finally:
        demo.destroy_node()
