"""softbot play"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from softbot_models.cli import arguments
from softbot_models.nodes.runner import Stop, ros
from softbot_models.recordings import read_recording
from softbot_models.recordings.reading import read_samples
from softbot_models.values import number


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rate", type=float, default=1.0, metavar="R", help="times real time")
    parser.add_argument("--loop", action="store_true", help="start again at the end")
    parser.add_argument(
        "--commands",
        action="store_true",
        help="send the inputs on tension_commands, with no /clock; Ctrl-C ramps them down",
    )
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    stop = Stop()
    rate = number("--rate", options.rate, above=0, most=1000)
    reading = arguments.read_options(options, markers=not options.commands)
    # An arm must not be left under tension by an error further down the file.
    episodes = read_recording(options.recording, reading) if options.commands else []
    with ros(options.ros_arguments):
        from softbot_models.nodes.leaving import leave
        from softbot_models.nodes.player import Player

        player = Player(stop, rate, options.loop)
        if options.commands:
            player.command(episodes)
        else:
            player.play(lambda: read_samples(options.recording, replace(reading, transforms=True)))
        leave(player)
