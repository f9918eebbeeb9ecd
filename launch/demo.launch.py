"""The three nodes on a simulated arm that follows a tension script, over and over."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

from softbot_models.files import shipped
from softbot_models.nodes import launching


def nodes(context: LaunchContext) -> list:
    names = ["arm_simulator", "backbone_predictor", "deflection_server", "contact_monitor"]
    actions = [launching.node(context, name) for name in names]
    script = launching.existing(context, "script")
    actions.append(launching.player(context, [script, "--commands", "--loop"]))
    if launching.is_true(context, "rviz"):
        view = ["-d", str(shipped("config/demo.rviz"))]
        namespace = context.launch_configurations["namespace"]
        actions.append(
            Node(package="rviz2", executable="rviz2", namespace=namespace, arguments=view)
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.common_arguments(shipped("config/demo.yaml")),
            launching.argument("script", str(shipped("config/demo_tensions.csv")), "The tensions."),
            launching.argument("rviz", "false", "Show the arm in RViz."),
            OpaqueFunction(function=nodes),
        ]
    )
