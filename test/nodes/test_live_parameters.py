"""Parameter files beside rcl's own reading of them, and in running nodes."""

import sys

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python

from softbot_models.nodes.support.arguments import expand_parameter_files
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.parameters.node_parameters import read_parameters

pytestmark = pytest.mark.ros


def section(key, values):
    return f"'{key}': {{ros__parameters: {{{values}}}}}\n"


def by_rcl(arguments):
    """Return the settings that rcl makes of a command line."""
    node = Node(
        "contact_monitor",
        cli_args=arguments,
        start_parameter_services=False,
        automatically_declare_parameters_from_overrides=True,
    )
    values = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
    node.destroy_node()
    return MonitorSettings().changed(values)


EXACT, ALL = section("/arm1/contact_monitor", "force_limit: 50"), section("/**", "force_limit: 70")


@pytest.mark.parametrize(
    "text",
    [
        EXACT + ALL,
        ALL + EXACT,
        section("/**", "timeout: 2") + EXACT + ALL,
        EXACT + section("/arm2/contact_monitor", "force_limit: 60"),
        EXACT + section("contact_monitor", "force_limit: 60"),
        ALL + section("/*/contact_monitor", "force_limit: 60") + section("/*", "force_limit: 9"),
        section("/arm1/*", "force_limit: 60") + section("/arm2/**", "force_limit: 9"),
        "arm1:\n  " + section("contact_monitor", "force_limit: 60"),
        "/**:\n  " + section("contact_monitor", "force_limit: 60"),
        section("/**", "force_limit: '50', latch_stiffness: 1e5, arm_mass: .5, timeout: 0x10"),
        section("/**", "hold_error: y, include_arm: Off, quasi_static: 'false'"),
        section("/**", "model: 'a: \"é\" #1', plate_pose: null, body_region: '', arm_mass: 1e-7"),
        section("/**", "plate_pose: [0, 0, 1, 0, 0, 0, 1], qos_overrides: {/clock: {depth: 1}}"),
    ],
)
def test_a_file_means_what_it_does_to_rcl_live_and_offline(ros_context, tmp_path, text):
    file = tmp_path / "p.yaml"
    file.write_text(text)
    arguments = ["--ros-args", "-r", "__ns:=/arm1", "--params-file", str(file)]
    offline = MonitorSettings().changed(read_parameters(file, "contact_monitor", "arm1"))
    live = by_rcl(expand_parameter_files(arguments, "contact_monitor"))
    assert by_rcl(arguments) == live == offline != MonitorSettings()


def test_a_renamed_node_takes_its_own_section_and_a_later_argument_wins(ros_context, tmp_path):
    file = tmp_path / "p.yaml"
    file.write_text(
        section("left", "force_limit: 50, timeout: 2") + section("right", "arm_mass: 1")
    )
    arguments = ["--ros-args", "-p", "arm_mass:=3", "--params-file", str(file)]
    arguments += ["-p", "timeout:=4", "-r", "contact_monitor:__node:=left"]
    settings = by_rcl(expand_parameter_files(arguments, "contact_monitor"))
    assert (settings.force_limit, settings.timeout, settings.arm_mass) == (50, 4, 3)


def start(graph, text):
    (graph.folder / "p.yaml").write_text(text)
    ros = ["--ros-args", "--params-file", "p.yaml", "-r", f"__ns:={graph.namespace}"]
    return graph.spawn(sys.executable, "-m", "softbot_models.nodes.runner", "contact_monitor", *ros)


@pytest.mark.slow
def test_a_node_in_a_namespace_takes_a_plain_key_and_a_mixed_list(graph):
    start(graph, section("contact_monitor", "force_limit: 50, plate_pose: [0, 0, 0.5, 0, 0, 0, 1]"))
    names = ["force_limit", "plate_pose"]
    answer = graph.call(GetParameters, "contact_monitor/get_parameters", names=names)
    limit, pose = map(parameter_value_to_python, answer.values)
    offline = read_parameters(graph.folder / "p.yaml", "contact_monitor")
    assert {"force_limit": limit, "plate_pose": tuple(pose)} == offline
    assert offline == {"force_limit": 50, "plate_pose": (0, 0, 0.5, 0, 0, 0, 1)}


@pytest.mark.slow
@pytest.mark.parametrize("key", ["/**/contact_moniter", "/other/contact_monitor"])
def test_a_node_does_not_start_with_a_section_that_misses_it(graph, key):
    process = start(graph, section(key, "force_limit: 50"))
    assert process.wait(60) == 2 and f"'{key}' does not apply" in process.log.read_text()


def test_a_plain_key_holds_beside_the_file_of_launch_arguments(ros_context, tmp_path):
    arguments = ["--ros-args", "-r", "__ns:=/arm1"]
    texts = [section("contact_monitor", "timeout: 2, force_limit: 9"), EXACT]
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.yaml").write_text(text)
        arguments += ["--params-file", str(tmp_path / f"{index}.yaml")]
    settings = by_rcl(expand_parameter_files(arguments, "contact_monitor"))
    assert (settings.timeout, settings.force_limit) == (2, 50)
