"""Which of a bag's topics are an arm's inputs, and which look like inputs but are left out."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from softbot_models.recordings.bag import Bag, Topic, open_bag
from softbot_models.recordings.bag_samples import arm_topics, refusal
from softbot_models.recordings.messages import TENSION_FIELDS
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import MARKERS, PLATE, TENSIONS, TWIST

FLAGS = {
    TENSIONS: "--tension-topic",
    MARKERS: "--marker-topic",
    TWIST: "--twist-topic",
    PLATE: "--plate-topic",
}
_TYPES = {MARKERS: "PoseArray", TWIST: "TwistStamped", PLATE: "PoseStamped"}
_CAPTURE_TYPES = ("Markers", "RigidBodies")  # as motion-capture drivers name their own
_SIMILAR_TYPES = {
    **dict.fromkeys(("PoseArray", "PointStamped", "MarkerArray", *_CAPTURE_TYPES), MARKERS),
    **dict.fromkeys(("TwistStamped", "Twist", "TwistWithCovarianceStamped", "Odometry"), TWIST),
    **dict.fromkeys(("PoseStamped", "Pose"), PLATE),
}
_COMMANDS = "tension_commands"
_NO_INPUTS = (_COMMANDS, "tip_pose", "backbone_markers", "target", "tip_target")


class LeftOut(NamedTuple):
    """A topic that looks like one of the inputs, and is not read."""

    topic: Topic
    reason: str
    lost_markers: bool  # whether it holds the arm's only markers, and no flag left them out


def survey(path: Path, options: ReadOptions) -> tuple[dict[str, Topic], list[LeftOut]]:
    """Return the topic that is read for each role, and the similar topics that are not."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # reading the messages gives the same ones
        with open_bag(path) as bag:
            chosen, topics = arm_topics(bag, options), bag.topics
    flags = (options.tension_topic, options.marker_topic, options.twist_topic, options.plate_topic)
    given, left_out = dict(zip(FLAGS, flags, strict=True)), []
    other_arms = {_namespace(t) for t in topics if _name(t) == TENSIONS} - {
        _namespace(t) for t in chosen.values()
    }
    for topic in topics:
        name, kind = _name(topic), topic.type.rpartition("/")[2]
        role = TENSIONS if topic.type in TENSION_FIELDS else _SIMILAR_TYPES.get(kind)
        role = name if name in FLAGS else role
        if not role or not topic.messages or name in _NO_INPUTS or topic in chosen.values():
            continue
        lost = False
        if given[role] == "none":
            reason = f"{FLAGS[role]} is none"
        elif _namespace(topic) in other_arms:
            reason = "it belongs to another arm"
        elif role in chosen:
            reason = f"{chosen[role].name} was read as {role}; {FLAGS[role]} chooses"
        elif role == TENSIONS or kind == _TYPES[role]:
            reason = f"it is not named {role}; {FLAGS[role]} would take it"
        else:
            reason = f"it is a {topic.type}, and {role} must be a {_TYPES[role]}"
            lost = kind in _CAPTURE_TYPES or (name == MARKERS and kind != "MarkerArray")
        left_out.append(LeftOut(topic, reason, lost))
    return chosen, left_out


def inputs_to_play(bag: Bag, options: ReadOptions, namespace: str) -> dict[str, str]:
    """Return, for each of the nodes' inputs in a bag, its recorded name and its name now.

    ``namespace`` is that of the nodes. Of several arms in the bag, it picks the one recorded there.
    The result is never empty, because a player takes an empty list for every topic.
    """
    prefix = ("/" + namespace.strip("/")).rstrip("/")
    usable = Bag.of_topics(bag.path, [t for t in bag.topics if _name(t) != _COMMANDS])
    own = f"{prefix}/{TENSIONS}"
    if not options.tension_topic and any(t.name == own and t.messages for t in bag.topics):
        options = replace(options, tension_topic=own)
    chosen = arm_topics(usable, options)
    if not chosen:
        raise refusal(bag, "no topic is an input of the predictor or the monitor")
    return {topic.name: f"{prefix}/{role}" for role, topic in chosen.items()}


def _name(topic: Topic) -> str:
    return topic.name.rpartition("/")[2]


def _namespace(topic: Topic) -> str:
    return topic.name.rpartition("/")[0]
