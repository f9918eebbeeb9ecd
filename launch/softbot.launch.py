"""The predictor, the deflection server and the contact monitor, for a real arm."""

from launch.actions import OpaqueFunction

from launch import LaunchContext, LaunchDescription
from softbot_models.nodes import launching


def nodes(context: LaunchContext) -> list:
    names = ["backbone_predictor", "deflection_server", "contact_monitor"]
    simulated_time = launching.is_true(context, "use_sim_time")
    return [launching.node(context, name, simulated_time) for name in names]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.common_arguments(),
            launching.argument("use_sim_time", "false", "Follow /clock."),
            OpaqueFunction(function=nodes),
        ]
    )
