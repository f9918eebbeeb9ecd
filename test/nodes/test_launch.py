"""The launch files under `ros2 launch`."""

import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest
import yaml

pytest.importorskip("launch_ros", reason="launch_ros is not installed")
if not shutil.which("ros2"):
    pytest.skip("the ros2 command is not installed", allow_module_level=True)

from geometry_msgs.msg import PointStamped
from std_msgs.msg import Float64MultiArray

from softbot_models.backbone import save_model
from softbot_models.files import shipped
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions

pytestmark = [pytest.mark.ros, pytest.mark.slow]


def launch(graph, name, *arguments):
    graph.until = partial(graph.until, timeout=180)  # up to six processes start at once
    return graph.spawn(
        "ros2", "launch", "softbot_models", name, f"namespace:={graph.namespace}", *arguments
    )


def limit_file(graph, key="contact_monitor", more=""):
    """Return the argument for a file whose force limit is 90 N."""
    (graph.folder / "limit.yaml").write_text(
        f"{key}: {{ros__parameters: {{force_limit: 90}}}}\n{more}"
    )
    return "params_file:=limit.yaml"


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
        ("demo.launch.py", ["arm:=two_sections"], signal.SIGINT),
        ("replay.launch.py", ["player:=softbot", "rate:=2", "loop:=true"], signal.SIGINT),
    ],
)
def test_the_demo_and_the_replay_raise_and_clear_an_alarm(graph, name, arguments, number):
    statuses = graph.listen(ContactStatus, "contact_status")
    real_drive = graph.listen(TendonTensions, "tension_commands")
    process = launch(graph, name, limit_file(graph), *arguments)
    for level in (ContactStatus.ERROR, ContactStatus.OK):
        graph.until(lambda wanted=level: statuses and statuses[-1].level == wanted)
    assert statuses[-1].force_limit == 90 and not real_drive
    end(graph, process, number)


def test_the_controller_launch_moves_the_arm(graph):
    targets = graph.listen(PointStamped, "target")
    statuses = graph.listen(ContactStatus, "contact_status")
    real_drive = graph.listen(TendonTensions, "tension_commands")
    process = launch(graph, "controller.launch.py", limit_file(graph))
    graph.until(lambda: statuses and targets and targets[-1].point.y > 0.03)
    assert statuses[-1].force_limit == 90 and not real_drive
    end(graph, process, signal.SIGINT)


@pytest.mark.parametrize(
    ("name", "arguments", "enabled"),
    [
        ("controller.launch.py", ["tip_controller:=true"], False),
        ("controller.launch.py", ["arm:=two_sections", "enable:=true"], True),
        ("softbot.launch.py", ["tip_controller:=true"], False),
    ],
)
def test_a_launch_enables_the_tip_controller_only_on_request(graph, name, arguments, enabled):
    commands = graph.listen(TendonTensions, "arm_simulator/commands")
    real_drive = graph.listen(Float64MultiArray, "drive")
    drive = "command_topic: drive, command_type: Float64MultiArray, command_offset: [1.0]"
    patient = f"tip_controller: {{ros__parameters: {{timeout: 3600, {drive}}}}}"  # a busy machine
    process = launch(graph, name, limit_file(graph, more=patient), *arguments)
    graph.until(lambda: graph.health("tip_controller")[1] and (commands or not enabled))
    assert graph.health("tip_controller")[1].startswith("disabled") != enabled
    assert {len(each.tensions) for each in commands} == ({6} if enabled else set())
    assert not real_drive and all(max(each.tensions) < 0.1 for each in commands)
    end(graph, process, signal.SIGINT)


def test_a_missing_parameter_file_stops_the_launch(graph):
    process = launch(graph, "softbot.launch.py", "params_file:=missing.yaml")
    assert process.wait(180) != 0 and "missing.yaml does not exist" in process.log.read_text()


def test_a_misspelt_node_stops_the_launch_before_anything_starts(graph):
    process = launch(graph, "softbot.launch.py", limit_file(graph, "/**/contact_moniter"))
    assert process.wait(180) != 0
    log = process.log.read_text()
    assert "Did you mean 'contact_monitor'" in log and "process started" not in log


def dump(graph, node):
    graph.until(lambda: graph.health(node)[1])
    command = [
        "ros2",
        "param",
        "dump",
        "--no-daemon",
        "--timeout",
        "30",
        f"{graph.namespace}/{node}",
    ]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout


def test_a_dump_starts_the_nodes_and_launch_arguments_beat_it(graph):
    nodes = ("backbone_predictor", "contact_monitor")
    file = limit_file(graph, more="/**: {ros__parameters: {use_sim_time: true}}")
    process = launch(graph, "softbot.launch.py", file, "planner:=false")
    dumped = "".join(dump(graph, node) for node in nodes)
    end(graph, process, signal.SIGINT)
    assert "plate_pose: null" in dumped and dumped.count("use_sim_time: true") == 2

    (graph.folder / "dump.yaml").write_text(dumped.replace("model: ''", "model: gone.npz"))
    graph.diagnostics.clear()
    model = str(shipped("resource/reference_arm.npz"))
    arguments = [
        "params_file:=dump.yaml",
        "planner:=false",
        "use_sim_time:=false",
        f"model:={model}",
    ]
    launch(graph, "softbot.launch.py", *arguments)
    for node in nodes:
        (section,) = yaml.safe_load(dump(graph, node)).values()
        values = section["ros__parameters"]
        assert (values["model"], values["use_sim_time"]) == (model, False)
    assert values["force_limit"] == 90
