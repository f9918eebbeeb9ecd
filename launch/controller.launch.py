"""A controller on the simulated arm: the example on its circle, or tip_controller on any arm."""

from dataclasses import asdict

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction

from softbot_models.common import InputError
from softbot_models.nodes import launching
from softbot_models.pipeline.parameters.command_settings import CommandSettings

# These beat a parameter file that names a real drive. "null" is an empty list.
SIMULATED_DRIVE = {name: value or "null" for name, value in asdict(CommandSettings()).items()}


def nodes(context: LaunchContext) -> list:
    given, enable = context.launch_configurations, launching.is_true(context, "enable")
    given["tip_controller"] = given["tip_controller"] or str(bool(given["arm"] or enable))
    arm, private = "", launching.TO_SIMULATOR
    if launching.is_true(context, "tip_controller"):
        arm = launching.simulated_scene(context).arm
        controller = launching.node(
            context, "tip_controller", remappings=private, enable_at_start=enable, **SIMULATED_DRIVE
        )
    elif given["arm"]:
        raise InputError("the example knows only the reference arm; use tip_controller:=true")
    else:
        speed = {"speed": float(given["speed"])}
        controller = launching.process(
            context, "follow_path.py", parameters=[speed], remappings=private
        )
    return [
        launching.node(context, "arm_simulator", remappings=private, arm=arm),
        launching.node(context, "backbone_predictor"),
        launching.node(context, "backbone_planner"),
        launching.node(context, "contact_monitor", start_at_rest=True),
        controller,
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.common_arguments(),
            launching.argument("speed", "0.1", "Of the tip along the example's path, in m/s."),
            launching.argument(
                "tip_controller", "", "Run it instead of the example; arm or enable implies it."
            ),
            launching.argument("arm", "", "Arm file, or two_sections; empty for the reference."),
            launching.argument("enable", "false", "Enable tip_controller from the start."),
            OpaqueFunction(function=nodes),
        ]
    )
