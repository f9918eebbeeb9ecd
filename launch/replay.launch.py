"""The predictor and the monitor under simulated time, fed from a recording."""

import os
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import ExecuteProcess, OpaqueFunction
from launch_ros.utilities import prefix_namespace

from softbot_models.files import shipped
from softbot_models.nodes import launching
from softbot_models.nodes.runner import PARENT_VARIABLE
from softbot_models.nodes.support.bag_player import (
    rosbag2_command,
    rosbag2_parameters,
    softbot_playback,
)
from softbot_models.pipeline.parameters.input_settings import InputSettings
from softbot_models.pipeline.parameters.node_parameters import read_parameters
from softbot_models.recordings import ReadOptions
from softbot_models.recordings.bags.bag import is_bag
from softbot_models.values import number

NODES = ("backbone_predictor", "contact_monitor")
TOPICS = {
    "tension_topic": "the tensions, or one for each load cell",
    "marker_topic": "the markers, one for each body, or none",
    "load_cell_topic": "the load cells of a motor drive, one for each cell, or none",
    "imu_topic": "each IMU from base to tip, or none",
    "twist_topic": "the carrier's twist, or none",
    "plate_topic": "the plate's pose, or none",
}
# These have commas between their entries.
LISTS = ("tension_topic", "marker_topic", "load_cell_topic", "imu_topic", "marker_names")


def nodes(context: LaunchContext) -> list:
    settings = context.launch_configurations
    bag, loop = launching.existing(context, "bag"), launching.is_true(context, "loop")
    rate = number("rate", settings["rate"], above=0)
    file = launching.existing(context, "params_file")
    # An including launch file may have pushed a namespace, which reaches nodes but no process.
    namespace = prefix_namespace(settings.get("ros_namespace"), settings["namespace"]) or ""
    predictor, monitor = (read_parameters(file, name, namespace) if file else {} for name in NODES)
    given = {name: settings[name] for name in (*TOPICS, "marker_names") if settings.get(name)}
    given |= {name: given[name].replace(",", " ").split() for name in LISTS if name in given}
    flags = ReadOptions(need_tensions=monitor.get("include_arm", True), transforms=True, **given)
    options = InputSettings().changed(predictor).reading(flags, is_bag(Path(bag)), namespace)
    if settings["player"] == "softbot":
        words, parameters = softbot_playback(options)
        player = launching.player(context, [bag, "--rate", str(rate), *["--loop"] * loop, *words])
    else:
        parameters = rosbag2_parameters(Path(bag), options, namespace)
        player = ExecuteProcess(
            cmd=rosbag2_command(Path(bag), options, namespace, rate, loop),
            name="rosbag2_player",
            output="screen",
            additional_env={PARENT_VARIABLE: str(os.getpid())},
        )
    parameters = {k: v for k, v in parameters.items() if v != "[]" or predictor.get(k)}
    return [
        launching.node(context, NODES[0], True, **parameters),
        launching.node(context, NODES[1], True, start_at_rest=monitor.get("start_at_rest", True)),
        player,
    ]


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
            launching.argument("marker_names", "", "The markers, from base to tip."),
            OpaqueFunction(function=nodes),
        ]
    )
