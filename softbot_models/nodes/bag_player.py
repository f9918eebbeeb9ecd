"""The command line with which `ros2 bag play` feeds the predictor and the monitor."""

from __future__ import annotations

import re
from pathlib import Path

from softbot_models.common import InputError
from softbot_models.nodes.tethered import tethered
from softbot_models.recordings.bag import is_bag, list_topics
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.topics import inputs_to_play

_DELAY = 3.0  # s for the nodes to start and to find the player


def rosbag2_command(
    bag: Path, options: ReadOptions, namespace: str, rate: float, loop: bool
) -> list[str]:
    """Return a command that plays only the nodes' inputs, into ``namespace``, with one clock.

    ``options`` choose the topics, and ``rate`` is in times real time. A recorded /clock is no
    input, so the only clock is the player's own.
    """
    if not is_bag(bag):
        raise InputError(f"{bag} is not a bag; player:=softbot plays a CSV file")
    bag = bag.parent if bag.name == "metadata.yaml" else bag
    listing = list_topics(bag)
    try:
        names = inputs_to_play(listing, options, namespace)
    except InputError as error:
        text = re.sub(r"--(\w+)-topic ?", r"\1_topic:=", str(error))
        text = text.replace("--tension-field", "the parameter tension_field")
        raise InputError(f"{bag}: {text}") from None
    command = ["ros2", "bag", "play", str(bag), "--rate", str(rate), "--clock", "--topics", *names]
    if rules := [f"{then}:={now}" for then, now in names.items() if then != now]:
        command += ["--remap", *rules]
    if loop:  # rosbag2 would repeat its own delay before each pass
        return tethered([*command, "--loop"], _DELAY)
    return tethered([*command, "--delay", str(_DELAY)])
