"""The launch files under `ros2 launch`."""

import shutil
import signal
from pathlib import Path

import pytest

pytest.importorskip("launch_ros", reason="launch_ros is not installed")
if not shutil.which("ros2"):
    pytest.skip("the ros2 command is not installed", allow_module_level=True)

from geometry_msgs.msg import PointStamped

from softbot_models.backbone import save_model
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions


def launch(graph, name, *arguments):
    return graph.spawn(
        "ros2", "launch", "softbot_models", name, f"namespace:={graph.namespace}", *arguments
    )


def end(graph, process, number):
    """Signal the launcher alone, and see that its nodes end too."""
    children = [
        Path("/proc", pid, "stat")
        for task in Path(f"/proc/{process.pid}/task").iterdir()
        for pid in (task / "children").read_text().split()
    ]
    assert children
    process.send_signal(number)
    process.wait(20)

    def runs(stat):
        try:
            return ") Z" not in stat.read_text()
        except OSError:
            return False

    graph.until(lambda: not any(map(runs, children)), timeout=10)
    assert "process has died" not in process.log.read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_main_launch_takes_a_model_and_parameters(graph, data_model, tmp_path, number):
    save_model(data_model, tmp_path / "own.npz")
    (tmp_path / "own.yaml").write_text(
        "/**:\n  ros__parameters:\n    force_limit: 50\n    arm_mass: 0.1\n"
    )
    process = launch(graph, "softbot.launch.py", "model:=own.npz", "params_file:=own.yaml")
    states, statuses = (
        graph.listen(BackboneState, "backbone_state"),
        graph.listen(ContactStatus, "contact_status"),
    )
    feed = graph.feed(graph.publisher(TendonTensions, "tendon_tensions"), [9] * 4)
    graph.until(lambda: states and statuses and statuses[-1].level == ContactStatus.OK, feed)
    graph.until(
        lambda: graph.health("deflection_server")[1] and graph.health("backbone_planner")[1]
    )
    assert (states[0].model_id, statuses[-1].force_limit) == (data_model.id, 50)
    end(graph, process, number)


@pytest.mark.parametrize(
    ("name", "arguments", "number"),
    [
        ("demo.launch.py", [], signal.SIGINT),
        ("demo.launch.py", [], signal.SIGTERM),
        ("replay.launch.py", ["player:=softbot", "rate:=2", "loop:=true"], signal.SIGINT),
    ],
)
def test_the_demo_and_the_replay_raise_and_clear_an_alarm(graph, name, arguments, number):
    statuses = graph.listen(ContactStatus, "contact_status")
    process = launch(graph, name, *arguments)
    for level in (ContactStatus.ERROR, ContactStatus.OK):
        graph.until(lambda wanted=level: statuses and statuses[-1].level == wanted)
    end(graph, process, number)


def test_the_controller_launch_moves_the_arm(graph):
    targets = graph.listen(PointStamped, "target")
    process = launch(graph, "controller.launch.py")
    graph.until(lambda: targets and targets[-1].point.y > 0.03)
    end(graph, process, signal.SIGINT)


def test_a_missing_parameter_file_stops_the_launch(graph):
    process = launch(graph, "softbot.launch.py", "params_file:=missing.yaml")
    assert process.wait(30) != 0 and "missing.yaml does not exist" in process.log.read_text()
