"""The predictor, the deflection server and the contact monitor, and the planner beside them."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction

from softbot_models.nodes import launching


def nodes(context: LaunchContext) -> list:
    names = ["backbone_predictor", "deflection_server", "contact_monitor"]
    names += ["backbone_planner"] * launching.is_true(context, "planner")
    names += ["tip_controller"] * launching.is_true(context, "tip_controller")
    given = context.launch_configurations["use_sim_time"]
    simulated_time = launching.is_true(context, "use_sim_time") if given else None
    return [launching.node(context, name, simulated_time) for name in names]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.common_arguments(),
            launching.argument(
                "use_sim_time", "", "Follow /clock; empty for the file's, or false."
            ),
            launching.argument("planner", "true", "Also run the services for controllers."),
            launching.argument("tip_controller", "false", "Also run it; it waits for ~/enable."),
            OpaqueFunction(function=nodes),
        ]
    )
