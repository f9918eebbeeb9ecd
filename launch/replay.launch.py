"""The predictor and the monitor under simulated time, fed from a recording."""

from launch import LaunchContext, LaunchDescription
from launch.actions import ExecuteProcess, OpaqueFunction

from softbot_models.files import shipped
from softbot_models.nodes import launching

# A bag of an incident holds what the nodes said then, which must not mix with what they say now.
OUTPUTS = ("backbone_state", "tip_pose", "backbone_markers", "contact_status")


def nodes(context: LaunchContext) -> list:
    settings = context.launch_configurations
    actions = [
        launching.node(context, name, True) for name in ("backbone_predictor", "contact_monitor")
    ]
    arguments = [launching.existing(context, "bag"), "--rate", settings["rate"]]
    arguments += ["--loop"] * launching.is_true(context, "loop")
    if settings["player"] == "softbot":
        return [*actions, launching.player(context, arguments)]
    prefix = ("/" + settings["namespace"].strip("/")).rstrip("/")
    recorded = [*(f"{prefix}/{topic}" for topic in OUTPUTS), "/diagnostics"]
    arguments += ["--clock", "--delay", "3", "--remap", *(f"{t}:=/recorded{t}" for t in recorded)]
    return [*actions, ExecuteProcess(cmd=["ros2", "bag", "play", *arguments], output="screen")]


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
            OpaqueFunction(function=nodes),
        ]
    )
