"""The three nodes on a simulated arm that follows a script, over and over."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node
from launch_ros.utilities import prefix_namespace

from softbot_models.backbone import load_model
from softbot_models.files import shipped
from softbot_models.nodes import launching
from softbot_models.pipeline.frames.own_frames import UPRIGHT, frame_prefix
from softbot_models.pipeline.parameters.node_parameters import read_parameters
from softbot_models.pipeline.predictor.settings import PredictorSettings


def nodes(context: LaunchContext) -> list:
    scene = launching.simulated_scene(context, launching.existing(context, "script"))
    private = launching.TO_SIMULATOR
    # The script is there to raise an alarm, so its player does not hear the monitor.
    unwatched = [*private, ("contact_status", "softbot_play/contact_status")]
    script = [scene.script, "--commands", "--loop", "--input-topic", "none"]
    actions = [
        launching.node(context, "arm_simulator", remappings=private, arm=scene.arm),
        launching.node(context, "backbone_predictor"),
        launching.node(context, "deflection_server"),
        launching.node(context, "contact_monitor", start_at_rest=True),
        launching.player(context, script, remappings=unwatched),
    ]
    if launching.is_true(context, "rviz"):
        namespace = context.launch_configurations["namespace"]
        view = ["-d", str(shipped("config/demo.rviz")), "-f", fixed_frame(context)]
        actions.append(
            Node(package="rviz2", executable="rviz2", namespace=namespace, arguments=view)
        )
    return actions


def fixed_frame(context: LaunchContext) -> str:
    """Return the predictor's frame whose z is up, or its base frame if it broadcasts none."""
    given = context.launch_configurations
    namespace = prefix_namespace(given.get("ros_namespace"), given["namespace"]) or ""
    file = launching.existing(context, "params_file")
    values = read_parameters(file, "backbone_predictor", namespace) if file else {}
    settings = PredictorSettings().changed(values)
    if settings.publish_tf and load_model(given["model"] or settings.model).arm:
        return frame_prefix(settings.tf_prefix, namespace) + UPRIGHT
    return settings.frame_id


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.common_arguments(shipped("config/demo.yaml")),
            launching.argument("arm", "", "Arm file, or two_sections; empty for the reference."),
            launching.argument("script", "", "The inputs; empty for a script that suits the arm."),
            launching.argument("rviz", "false", "Show the arm in RViz."),
            OpaqueFunction(function=nodes),
        ]
    )
