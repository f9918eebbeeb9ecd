"""softbot play"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial

import numpy as np

from softbot_models.cli import arguments
from softbot_models.common import InputError
from softbot_models.control import CommandGate, DriveLimits
from softbot_models.control.gate.script import ScriptRun
from softbot_models.control.options import drive_limits
from softbot_models.nodes.runner import Stop, ros
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.parameters.command_settings import CommandSettings
from softbot_models.pipeline.parameters.input_settings import InputSettings
from softbot_models.pipeline.parameters.node_parameters import read_parameters
from softbot_models.recordings import Episode, read_recording
from softbot_models.recordings.reading import read_samples
from softbot_models.rod import load_arm
from softbot_models.values import number

_FOR_COMMANDS = (*CommandSettings.names(), "params", "arm", "input_topic")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rate", type=float, default=1.0, metavar="R", help="times real time")
    parser.add_argument("--loop", action="store_true", help="start again at the end")
    parser.add_argument(
        "--commands",
        action="store_true",
        help="send the inputs to a drive, with no /clock; Ctrl-C ramps them down",
    )
    add = parser.add_argument_group("with --commands").add_argument
    add("--params", metavar="FILE", help="the nodes' parameters, for the drive's topics and limits")
    add("--arm", metavar="ARM.yaml", help="an arm file, whose limits the commands keep to")
    add("--input-topic", action="append", metavar="TOPIC", help="the drive's readings, or none")
    for entry in fields(CommandSettings):
        flag, several = f"--{entry.name.replace('_', '-')}", entry.default == ()
        add(flag, nargs="+" if several else None, metavar="X", help=entry.metadata["doc"])
    arguments.add_recording(parser)


def run(options: Namespace) -> int:
    stop = Stop()
    rate = number("--rate", options.rate, above=0, most=1000)
    motor_driven = bool(options.arm and load_arm(options.arm, strict=True).motor_driven)
    reading = arguments.read_options(options, not options.commands, motor_driven)
    if options.commands:
        # An arm must not be left under tension by an error further down the file.
        episodes = read_recording(options.recording, reading)
        return _command(options, episodes, rate, stop, motor_driven)
    if given := [name for name in _FOR_COMMANDS if getattr(options, name)]:
        raise InputError(f"--{given[0].replace('_', '-')} needs --commands")
    with ros(options.ros_arguments):
        from softbot_models.nodes.player import Player
        from softbot_models.nodes.support.leaving import leave

        player = Player(stop, rate, options.loop)
        player.play(lambda: read_samples(options.recording, replace(reading, transforms=True)))
        leave(player)
    return 0


def _command(
    options: Namespace, episodes: Sequence[Episode], rate: float, stop: Stop, motor_driven: bool
) -> int:
    with ros(options.ros_arguments):
        from softbot_models.nodes.commander import Commander
        from softbot_models.nodes.support.leaving import leave

        node = Commander(stop, motor_driven)
        try:
            settings, inputs = _settings(options, node.get_namespace())
            limits = _limits(options.arm, settings, episodes, rate)
            gate = CommandGate(limits, settings.command_map, may_release=True)
            script = partial(ScriptRun, gate, episodes=episodes, speed=rate, loop=options.loop)
            why = node.run(gate, settings, inputs, script)
        finally:
            leave(node)
    if why:
        print(
            f"softbot play: stopped, and the drive keeps its last command: {why}", file=sys.stderr
        )
    return int(bool(why))


def _settings(
    options: Namespace, namespace: str
) -> tuple[ControllerSettings, InputSettings | None]:
    """Return how the nodes would command and read the drive. A flag beats the parameter file."""
    of_controller, of_predictor = (
        read_parameters(options.params, node, namespace.rstrip("/")) if options.params else {}
        for node in ("tip_controller", "backbone_predictor")
    )
    flags = {name: value for name in CommandSettings.names() if (value := getattr(options, name))}
    settings = ControllerSettings().changed(of_controller | flags)
    if options.input_topic == ["none"]:
        return settings, None
    topics = {"tension_topics": options.input_topic} if options.input_topic else {}
    return settings, InputSettings().changed(of_predictor | topics)


def _limits(
    arm_file: str | None, settings: ControllerSettings, episodes: Sequence[Episode], rate: float
) -> DriveLimits:
    """Return the drive's limits, and refuse a script that leaves them."""
    rows = np.concatenate([episode.inputs for episode in episodes])
    least, most = rows.min(axis=0), rows.max(axis=0)
    if arm_file:
        arm = load_arm(arm_file)
        if (own := arm.input_range).shape[1] != len(least):
            raise InputError(f"the script has {len(least)} inputs, and the arm {own.shape[1]}")
        limits = drive_limits(own, settings.options, np.ptp(own, axis=0))
        # Readings may be the motors' encoders, which trail the commands as the file says.
        limits = replace(
            limits,
            lag=limits.lag or max((motor.lag for motor in arm.motors), default=0.0),
            delay=limits.delay or max((motor.delay for motor in arm.motors), default=0.0),
        )
    else:
        # Only the script gives a scale, and it may use a small part of the drive's range. So its
        # own rates pass, and a following error must be large beside it.
        span = np.full(len(least), (np.maximum(most, 0) - np.minimum(least, 0)).max() or 1.0)
        limits = drive_limits(np.outer([-1e12, 1e12], np.ones(len(least))), settings.options, span)
        limits = replace(
            limits,
            rate=settings.max_input_rate or 10 * span * max(rate, 1),
            following_error=settings.max_following_error or 0.2 * span,
        )
    for values in (least, most):
        limits.check("the script takes input {} to", values, 0.01 * limits.span)
    return limits
