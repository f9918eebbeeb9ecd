"""`softbot play --commands` on a drive that the test plays, over real DDS."""

import signal

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from ros_support import PATIENCE
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from softbot_models.files import shipped
from softbot_models.msg import ContactStatus, TendonTensions
from softbot_models.nodes.conversions import tensions_message

pytestmark = pytest.mark.slow

SERVOS = """
backbone_predictor:
  ros__parameters:
    tension_topics: [joint_states]
    tension_field: position
    tendon_order: [b, a]
    tension_scale: 0.01
    tension_offset: -0.03
tip_controller:
  ros__parameters:
    command_topic: servos/commands
    command_order: [1, 0]
    command_scale: 100
"""


class Drive:
    """Keeps the last command, and reports it as its reading while it has power."""

    def __init__(self, graph, inputs):
        self.inputs, self.powered, self.commands, self.stamps = inputs, True, [], []
        readings = graph.node.create_publisher(TendonTensions, "tendon_tensions", 10)
        graph.node.create_subscription(TendonTensions, "tension_commands", self.take, 2000)
        graph.node.create_timer(0.01, lambda: readings.publish(tensions_message(0, self.inputs)))

    def take(self, message):
        self.commands.append(list(message.tensions))
        self.stamps.append(message.header.stamp.sec + message.header.stamp.nanosec / 1e9)
        self.inputs = self.commands[-1] if self.powered else self.inputs


def play(graph, *flags, top=20):
    """Play a script that rises to ``top`` in 4 s, and stays there."""
    times = np.append(np.arange(401) / 100, 600)
    rows = np.column_stack([times, np.outer(np.minimum(times / 4, 1), [top, top / 2])])
    np.savetxt(graph.folder / "script.csv", rows, "%g", ",", header="t,u1,u2", comments="")
    return graph.softbot("play", "script.csv", "--commands", *flags)


def ended(graph, player, status):
    graph.until(lambda: player.poll() is not None)
    assert player.returncode == status, player.log.read_text()
    graph.spin(0.1)
    return player.log.read_text()


def test_it_ramps_from_a_bent_arm_resumes_after_a_stall_and_stops_on_an_error(graph):
    drive = Drive(graph, [25.0, 0.0])
    statuses = graph.node.create_publisher(ContactStatus, "contact_status", 10)
    player = play(graph)
    graph.until(lambda: drive.commands and drive.commands[-1][1] > 1)
    player.send_signal(signal.SIGSTOP)
    graph.spin(1)
    player.send_signal(signal.SIGCONT)
    graph.until(lambda: drive.commands[-1][1] > 4)
    statuses.publish(ContactStatus(level=ContactStatus.ERROR, message="a touch"))
    assert "the monitor says ERROR: a touch" in ended(graph, player, 1)
    assert drive.commands[0][0] > 24.9 and drive.commands[-1][1] > 4
    assert np.abs(np.diff(drive.commands, axis=0)).max() < 0.5
    stamps = np.array(drive.stamps)
    assert np.diff(stamps).max() > 0.9 and (stamps[10:] - stamps[:-10]).min() > 0.05


def test_it_stops_when_the_drive_does_and_takes_its_command_back(graph):
    drive = Drive(graph, [0.0, 0.0])
    player = play(graph)
    graph.until(lambda: drive.inputs[0] > 3)
    drive.powered = False
    assert "following error: input 1" in ended(graph, player, 1)
    assert drive.commands[-1] == pytest.approx(drive.inputs)


def test_it_sends_nothing_beside_another_publisher(graph):
    drive = Drive(graph, [3.0, 3.0])
    other = graph.node.create_publisher(TendonTensions, "tension_commands", 10)
    graph.node.create_timer(0.01, graph.feed(other, [3.0, 3.0]))
    assert "another publisher" in ended(graph, play(graph), 2)
    assert np.all(np.array(drive.commands) == 3)


def test_servos_get_their_own_units_and_ctrl_c_ramps_down_to_their_offset(graph):
    angles = Float64MultiArray(data=[3.0, 3.5])
    commands = graph.listen(Float64MultiArray, "servos/commands")
    states = graph.node.create_publisher(JointState, "joint_states", 10)

    def report():
        position = (commands[-1] if commands else angles).data
        states.publish(JointState(name=["a", "b"], position=position, effort=[np.nan] * 2))

    graph.node.create_timer(0.01, report)
    (graph.folder / "servos.yaml").write_text(SERVOS)
    flags = ["--command-type", "Float64MultiArray", "--command-offset", "3"]
    unread = play(graph, *flags, "--command-topic", "servos/commands", top=0.02)
    assert "joint_states may hold the present inputs" in ended(graph, unread, 2) and not commands

    player = play(graph, "--params", "servos.yaml", *flags, top=0.02)
    graph.until(lambda: commands and commands[-1].data[0] > 3.2)
    player.send_signal(signal.SIGINT)
    ended(graph, player, 0)
    sent = np.array([each.data for each in commands])
    assert sent[0] == pytest.approx([3, 3.5], abs=1e-3) and sent[-1].tolist() == [3, 3]
    assert sent[:, 1].max() > 3.4 and np.abs(np.diff(sent, axis=0)).max() < 0.03


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--arm", "ARM"], "the script takes input 1 to 40, outside its limits of 0 to 35"),
        (["--command-type", "JointTrajectory"], "command_joints"),
        (["--command-order", "0", "1"], "needs 3 entries"),
    ],
)
def test_a_script_or_a_mapping_that_does_not_suit_the_drive_is_refused(graph, flags, words):
    (graph.folder / "script.csv").write_text("t,u1,u2,u3\n0,0,0,0\n1,40,0,0\n")
    flags = [shipped("config/reference_arm.yaml") if each == "ARM" else each for each in flags]
    player = graph.softbot("play", "script.csv", "--commands", *flags)
    assert player.wait(PATIENCE) == 2 and words in player.log.read_text()
