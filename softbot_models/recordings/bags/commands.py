"""The topic of a bag that holds what the drive was told, beside what it measured."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from softbot_models.recordings.bags.bag import Bag, Topic
from softbot_models.recordings.episode import COMMANDS
from softbot_models.recordings.messages.fields import TENSION_FIELDS
from softbot_models.recordings.messages.tension_reader import JOINT_STATE
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import RECORDED_COMMANDS
from softbot_models.recordings.selection.topic_choice import choose, name_of, namespace_of

OWN_TYPE = "softbot_models/msg/TendonTensions"
_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"


def command_topic(bag: Bag, tensions: Sequence[Topic], options: ReadOptions) -> Topic | None:
    """Return the topic that the flag names, or else our own one, if it is surely this arm's."""
    if options.recorded_commands == "none" or not tensions:
        return None
    if given := options.recorded_commands:
        kinds = {*TENSION_FIELDS, _TRAJECTORY, tensions[0].type}
        return choose(bag, COMMANDS, "--recorded-commands", given, kinds.__contains__)
    names = ("tension_commands", RECORDED_COMMANDS)
    ours = [t for t in bag.topics if name_of(t) in names and t.type == OWN_TYPE]
    beside = [t for t in ours if namespace_of(t) == namespace_of(tensions[0])]
    arms = {namespace_of(t) for t in bag.topics if name_of(t) == "tendon_tensions"}
    found = beside or ([] if arms else ours)
    return found[0] if len(found) == 1 and found[0].messages and found[0] not in tensions else None


def command_values(
    message: Any, kind: str, input_kind: str, options: ReadOptions
) -> Sequence[float]:
    """Return a message's commands in the inputs' order and unit.

    Our own type has those already. Any other is the drive's, and is mapped as its readings are.
    """
    mapping = options.tensions
    if kind == OWN_TYPE:
        return list(message.tensions)
    usual = "position" if kind == JOINT_STATE and options.motor_driven else ""
    if kind == input_kind:
        return replace(mapping, field=mapping.field or usual).extract(message, kind)
    if kind == _TRAJECTORY:
        aim = message.points[-1].positions.tolist() if len(message.points) else []
        return aim and mapping.apply(aim, message.joint_names)
    named = hasattr(message, "name") or all(isinstance(entry, int) for entry in mapping.order)
    mapping = replace(mapping, field=usual, order=mapping.order if named else ())
    return mapping.extract(message, kind)
