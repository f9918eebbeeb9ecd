"""The predictor and the monitor under simulated time, fed from a recording."""

import os
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import ExecuteProcess, OpaqueFunction
from launch_ros.utilities import prefix_namespace

from softbot_models.files import shipped
from softbot_models.nodes import launching
from softbot_models.nodes.bag_player import rosbag2_command
from softbot_models.nodes.runner import PARENT_VARIABLE
from softbot_models.pipeline.parameters import read_parameters
from softbot_models.recordings import ReadOptions, TensionMap
from softbot_models.values import number

NODES = ("backbone_predictor", "contact_monitor")
TOPICS = {
    "tension_topic": "the tensions",
    "marker_topic": "the markers, or none",
    "twist_topic": "the carrier's twist, or none",
    "plate_topic": "the plate's pose, or none",
}


def nodes(context: LaunchContext) -> list:
    settings = context.launch_configurations
    actions = [launching.node(context, name, True) for name in NODES]
    bag, loop = launching.existing(context, "bag"), launching.is_true(context, "loop")
    rate = number("rate", settings["rate"], above=0)
    topics = {name: settings[name] for name in TOPICS if settings.get(name)}
    if settings["player"] == "softbot":
        arguments = [bag, "--rate", str(rate), *["--loop"] * loop]
        arguments += [f"--{name.replace('_', '-')}={topic}" for name, topic in topics.items()]
        return [*actions, launching.player(context, arguments)]
    file = launching.existing(context, "params_file")
    # An including launch file may have pushed a namespace, which reaches nodes but no process.
    namespace = prefix_namespace(settings.get("ros_namespace"), settings["namespace"]) or ""
    predictor, monitor = (read_parameters(file, name, namespace) if file else {} for name in NODES)
    options = ReadOptions(
        tensions=TensionMap(predictor.get("tension_field", "")),
        need_tensions=monitor.get("include_arm", True),
        **topics,
    )
    player = ExecuteProcess(
        cmd=rosbag2_command(Path(bag), options, namespace, rate, loop),
        name="rosbag2_player",
        output="screen",
        additional_env={PARENT_VARIABLE: str(os.getpid())},
    )
    return [*actions, player]


def generate_launch_description() -> LaunchDescription:
    players = ["rosbag2", "softbot"]
    return LaunchDescription(
        [
            *launching.common_arguments(),
            launching.argument("bag", str(shipped("resource/example_bag")), "The recording."),
            launching.argument(
                "player", players[0], "`ros2 bag play` or `softbot play`.", choices=players
            ),
            launching.argument("rate", "1.0", "Times real time."),
            launching.argument("loop", "false", "Start again at the end."),
            *(
                launching.argument(name, "", f"The bag's topic of {what}; empty to find it.")
                for name, what in TOPICS.items()
            ),
            OpaqueFunction(function=nodes),
        ]
    )
