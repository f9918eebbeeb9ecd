"""What the launch files share."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launch.actions import DeclareLaunchArgument
from launch_ros.actions import Node
from launch_ros.utilities import prefix_namespace

from softbot_models.common import InputError
from softbot_models.nodes.runner import PARENT_VARIABLE
from softbot_models.pipeline.parameters.node_parameters import read_parameters

if TYPE_CHECKING:
    from softbot_models.pipeline.simulator.demo_scene import DemoScene

_USE_MODEL = ("backbone_predictor", "contact_monitor", "backbone_planner", "tip_controller")
#: Commands for the simulator take a topic of their own, so that no real drive hears them.
TO_SIMULATOR = [("tension_commands", "arm_simulator/commands")]


def common_arguments(params_file: Path | str = "") -> list[DeclareLaunchArgument]:
    """Return the arguments that every launch file has."""
    return [
        argument("namespace", "", "Namespace of the nodes and their topics."),
        argument("model", "", "Model file; empty for the parameter file's, or the reference arm."),
        argument("params_file", str(params_file), "Parameter file for all the nodes."),
    ]


def argument(name: str, default: str | None, text: str, **options: Any) -> DeclareLaunchArgument:
    """Declare a launch argument; without a default it is required."""
    return DeclareLaunchArgument(name, default_value=default, description=text, **options)


def is_true(context: Any, name: str) -> bool:
    """Return the value of a launch argument that is true or false."""
    value = context.launch_configurations[name].lower()
    if value not in ("true", "false", "1", "0"):
        raise InputError(f"{name} must be true or false, got '{value}'")
    return value in ("true", "1")


def existing(context: Any, name: str) -> str:
    """Return the absolute path that a launch argument names, or nothing if it is empty.

    launch_ros only warns of a missing parameter file, and the default limits would then apply.
    """
    value = context.launch_configurations[name]
    if value and not Path(value).expanduser().exists():
        raise InputError(f"{name}:={value} does not exist")
    return value and str(Path(value).expanduser().absolute())


def simulated_scene(context: Any, script: str = "") -> DemoScene:
    """Return the files for the launch argument ``arm``, and set ``model`` to the one for it."""
    from softbot_models.pipeline.simulator.demo_scene import demo_scene  # it imports the whole fit

    folder = Path(tempfile.mkdtemp(prefix="softbot_demo_"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    arm, model = context.launch_configurations["arm"], existing(context, "model")
    scene = demo_scene(arm, folder, model, script)
    context.launch_configurations["model"] = scene.model
    return scene


def node(
    context: Any,
    name: str,
    simulated_time: bool | None = None,
    remappings: Sequence[tuple[str, str]] = (),
    **given: object,
) -> Node:
    """Return one of our nodes, with the launch arguments applied over the parameter file.

    A file that the node would refuse stops the whole launch here, before anything has started.
    With ``simulated_time`` None, ``use_sim_time`` is left to the file. So is a parameter in
    ``given`` that is empty.
    """
    settings = context.launch_configurations
    if file := existing(context, "params_file"):
        namespace = prefix_namespace(settings.get("ros_namespace"), settings["namespace"])
        read_parameters(file, name, namespace or "")
    overrides: dict[str, object] = {key: value for key, value in given.items() if value}
    if simulated_time is not None:
        overrides["use_sim_time"] = simulated_time
    if name in _USE_MODEL and (model := existing(context, "model")):
        overrides["model"] = model
    parameters = [each for each in (file, overrides) if each]
    return process(context, name, name=name, parameters=parameters, remappings=list(remappings))


def player(context: Any, arguments: Sequence[str], **options: Any) -> Node:
    """Return `softbot play` with these arguments."""
    return process(context, "softbot", arguments=["play", *arguments], **options)


def process(context: Any, executable: str, **options: Any) -> Node:
    """Return an executable of this package, which ends when the launch does."""
    return Node(
        package="softbot_models",
        executable=executable,
        namespace=context.launch_configurations["namespace"],
        output="screen",
        additional_env={PARENT_VARIABLE: str(os.getpid())},
        **options,
    )
