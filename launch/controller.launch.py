"""The example controller, steering the simulated arm around a circle."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction

from softbot_models.nodes import launching


def nodes(context: LaunchContext) -> list:
    names = ["arm_simulator", "backbone_predictor", "backbone_planner", "contact_monitor"]
    speed = {"speed": float(context.launch_configurations["speed"])}
    controller = launching.process(context, "follow_path.py", parameters=[speed])
    return [*(launching.node(context, name) for name in names), controller]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.common_arguments(),
            launching.argument("speed", "0.1", "Of the tip along the path, in m/s."),
            OpaqueFunction(function=nodes),
        ]
    )
