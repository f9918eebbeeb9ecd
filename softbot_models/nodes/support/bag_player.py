"""The command line with which `ros2 bag play` feeds the predictor and the monitor."""

from __future__ import annotations

import re
from pathlib import Path

from softbot_models.common import InputError
from softbot_models.nodes.support.tethered import tethered
from softbot_models.recordings.bags.bag import is_bag, is_ros1_bag, list_topics
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import MARKERS, TENSIONS, TF
from softbot_models.recordings.selection.topics import inputs_to_play
from softbot_models.recordings.streams import LOAD_CELLS

_DELAY = 6.0  # s for the nodes to start and to find the player, each of which can take 3 s


def rosbag2_command(
    bag: Path, options: ReadOptions, namespace: str, rate: float, loop: bool
) -> list[str]:
    """Return a command that plays only the nodes' inputs, into ``namespace``, with one clock.

    ``options`` choose the topics, and ``rate`` is in times real time. A recorded /clock is no
    input, so the only clock is the player's own.
    """
    roles = _inputs(bag, options, namespace).values()
    names = {then: now for role in roles for then, now in role.items()}
    bag = _folder(bag)
    command = ["ros2", "bag", "play", str(bag), "--rate", str(rate), "--clock", "--topics", *names]
    if rules := [f"{then}:={now}" for then, now in names.items() if then != now]:
        command += ["--remap", *rules]
    if loop:  # rosbag2 would repeat its own delay before each pass
        return tethered([*command, "--loop"], _DELAY)
    return tethered([*command, "--delay", str(_DELAY)])


def rosbag2_parameters(bag: Path, options: ReadOptions, namespace: str) -> dict[str, str]:
    """Return the predictor's parameters that make it read what ``rosbag2_command`` plays."""
    roles = _inputs(bag, options, namespace)
    parameters = {}
    named = {"tension_topics": TENSIONS, "marker_topics": MARKERS, "load_cell_topics": LOAD_CELLS}
    for name, role in named.items():
        topics = list(roles.get(role, {}).values())
        parameters[name] = ",".join(topics) if len(topics) > 1 or TF in topics else "[]"
    names = options.marker_names if MARKERS in roles else ()
    if options.load_cell_topic == "none":  # efforts come with the inputs all the same
        parameters["load_cell_topics"] = "none"
    return parameters | {"marker_names": f"[{','.join(names)}]", "imu_topics": "[]"}


def softbot_playback(options: ReadOptions) -> tuple[list[str], dict[str, str]]:
    """Return the flags for `softbot play`, and the predictor's parameters for what it sends.

    It sends our own types and topics, so names and fields are its job. Scales stay the predictor's.
    """
    tensions, cells = options.tensions, options.load_cells
    single = {
        "tension-topic": options.tension_topics,
        "marker-topic": options.marker_topics,
        "load-cell-topic": options.load_cell_topics,
        "imu-topic": options.imu_topics,
        "twist-topic": [options.twist_topic],
        "plate-topic": [options.plate_topic],
        "tension-field": [tensions.field],
        "marker-field": [options.marker_field],
        "load-cell-field": [cells.field],
    }
    flags = [f"--{flag}={value}" for flag, values in single.items() for value in values if value]
    several = {
        "marker-names": options.marker_names,
        "tendon-order": tensions.order,
        "load-cell-order": cells.order,
    }
    for flag, words in several.items():
        flags += [f"--{flag}", *map(str, words)] * bool(words)
    topics = "tension_topics", "marker_topics", "load_cell_topics", "imu_topics"
    parameters = dict.fromkeys((*topics, "marker_names", "tendon_order", "load_cell_order"), "[]")
    parameters["tension_field"] = "tensions" * bool(tensions.field)
    parameters["load_cell_field"] = "tensions" * bool(cells.field)
    return flags, parameters


def _inputs(bag: Path, options: ReadOptions, namespace: str) -> dict[str, dict[str, str]]:
    if not is_bag(bag):
        raise InputError(f"{bag} is not a bag; player:=softbot plays a CSV file")
    if is_ros1_bag(bag):
        raise InputError(f"{bag} is a ROS 1 bag; player:=softbot plays it")
    listing = list_topics(_folder(bag))
    try:
        return inputs_to_play(listing, options, namespace)
    except InputError as error:
        text = str(error).replace("--load-cell-", "--load_cell-")
        text = re.sub(r"--(\w+)-(topic|names) ?", r"\1_\2:=", text)
        text = re.sub(r"--(\w+)-field", r"the parameter \1_field", text)
        raise InputError(f"{_folder(bag)}: {text}") from None


def _folder(bag: Path) -> Path:
    return bag.parent if bag.name == "metadata.yaml" else bag
