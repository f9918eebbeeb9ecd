"""Which of a bag's topics are an arm's inputs, and which look like inputs but are left out."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from softbot_models.recordings.bags.bag import Bag, Topic, open_bag
from softbot_models.recordings.messages.bodies import (
    CLOUD_TYPES,
    POSE_ARRAY,
    TF_MESSAGE,
    short_type,
)
from softbot_models.recordings.messages.fields import CELL_FIELDS, TENSION_FIELDS
from softbot_models.recordings.messages.tension_reader import JOINT_STATE, TensionReader
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import MARKERS, PLATE, TENSIONS, TF, TF_STATIC, TWIST
from softbot_models.recordings.selection.marker_choice import (
    NO_INPUTS,
    MarkerChoice,
    marker_topics,
    remedy,
    seems_markers,
)
from softbot_models.recordings.selection.sensor_topics import orientation_topic, sensor_topics
from softbot_models.recordings.selection.topic_choice import (
    choose,
    load_cells,
    name_of,
    namespace_of,
    refusal,
    tension_topics,
)
from softbot_models.recordings.streams import LOAD_CELLS

FLAGS = {
    TENSIONS: "--tension-topic",
    MARKERS: "--marker-topic",
    TWIST: "--twist-topic",
    PLATE: "--plate-topic",
}
_TYPES = {TWIST: "geometry_msgs/msg/TwistStamped", PLATE: "geometry_msgs/msg/PoseStamped"}
_SIMILAR_TYPES = {
    **dict.fromkeys(("PointStamped", "MarkerArray"), MARKERS),
    **dict.fromkeys(("TwistStamped", "Twist", "TwistWithCovarianceStamped", "Odometry"), TWIST),
    **dict.fromkeys(("PoseStamped", "Pose"), PLATE),
}
_COMMANDS = "tension_commands"
_FIRST_JOINTS = 300  # messages in which a JointState topic's publishers are looked for


class LeftOut(NamedTuple):
    """A topic that looks like one of the inputs, and is not read."""

    topic: Topic
    reason: str
    lost_markers: bool  # whether it holds the arm's only markers, and no flag left them out
    maybe_markers: bool = False  # whether it may hold markers, and no flag left it out


class ArmTopics(NamedTuple):
    """The topics that are read for each role, in order."""

    roles: dict[str, Sequence[Topic]]
    markers: MarkerChoice
    notes: Sequence[str] = ()  # on the load cells and IMUs
    orientations: Topic | None = None  # if they come without their markers


def arm_topics(bag: Bag, options: ReadOptions) -> ArmTopics:
    """Return the topics that the flags name, or that leave no doubt."""
    tensions = tension_topics(bag, options)
    roles: dict[str, Sequence[Topic]] = {TENSIONS: tensions}
    namespace = namespace_of(tensions[0]) if tensions else None
    others = {namespace_of(t) for t in bag.topics if name_of(t) == TENSIONS} - {namespace}
    markers = MarkerChoice()
    for role, given in ((TWIST, options.twist_topic), (PLATE, options.plate_topic)):
        # Twists and poses are common, so only our own name marks one for this role.
        present = given or any(name_of(t) == role and t.messages for t in bag.topics)
        if options.markers and present and given != "none":
            topic = choose(bag, role, FLAGS[role], given, _TYPES[role].__eq__, namespace)
            roles[role] = [topic] if topic and (given or namespace_of(topic) not in others) else []
    turns = orientation_topic(bag.topics, tensions)
    taken = [turns, *(topic for topics in roles.values() for topic in topics)]
    usable = [
        t for t in bag.topics if t.messages and t not in taken and namespace_of(t) not in others
    ]
    if options.with_markers:
        markers = marker_topics(bag, usable, options, namespace)
        roles[MARKERS] = markers.topics
    notes: list[str] = []
    if options.markers and tensions:
        sensors, notes = sensor_topics(bag, usable, tensions, options)
        roles |= sensors
    turns = turns if options.with_markers and not options.no_orientations else None
    return ArmTopics({role: each for role, each in roles.items() if each}, markers, notes, turns)


def tension_reader(bag: Bag, topics: Sequence[Topic], options: ReadOptions) -> TensionReader:
    """Return a reader that already knows the joints of a JointState topic's publishers."""
    names = [topic.name for topic in topics]
    reader = TensionReader(options.tensions, names, motor_driven=options.motor_driven)
    if len(topics) == 1 and topics[0].type == JOINT_STATE:
        for _, _, message in islice(bag.messages(topics), _FIRST_JOINTS):
            reader.learn(message)
    return reader


def left_out(bag: Bag, chosen: ArmTopics, options: ReadOptions) -> list[LeftOut]:
    """Return the topics that are like an input, and why each is not read."""
    flags = (options.tension_topic, options.marker_topic, options.twist_topic, options.plate_topic)
    given, doubts, entries = dict(zip(FLAGS, flags, strict=True)), dict(chosen.markers.doubts), []
    read = [topic for topics in chosen.roles.values() for topic in topics]
    other_arms = {namespace_of(t) for t in bag.topics if name_of(t) == TENSIONS}
    other_arms -= {namespace_of(t) for t in read}
    cells = load_cells([t for t in bag.topics if t.type in CELL_FIELDS])
    poses = [t for t in bag.topics if short_type(t.type) in ("PoseStamped", "PointStamped")]
    poses = [t for t in poses if t not in read and name_of(t) not in (*NO_INPUTS, PLATE)]
    for topic in bag.topics:
        name, captured = name_of(topic), seems_markers(topic)
        role = _SIMILAR_TYPES.get(short_type(topic.type))
        role = TENSIONS if topic.type in TENSION_FIELDS or topic in cells else role
        like_markers = captured or topic in doubts or topic in poses
        if captured or topic in doubts or (topic in poses and len(poses) > 1):
            role = MARKERS
        role = name if name in FLAGS else role
        if not role or not topic.messages or name in NO_INPUTS or topic in read:
            continue
        lost = False
        if name == LOAD_CELLS and options.load_cell_topic == "none":
            reason = "--load-cell-topic is none"
        elif given[role] == "none":
            reason, like_markers = f"{FLAGS[role]} is none", False
        elif namespace_of(topic) in other_arms:
            reason, like_markers = "it belongs to another arm", False
        elif role in chosen.roles:
            reason = f"{chosen.roles[role][0].name} was read as {role}; {FLAGS[role]} chooses"
            like_markers = captured and not given[MARKERS] and not options.marker_names
        elif role == MARKERS:
            reason = doubts.get(topic) or remedy(topic)
            lost = captured and not topic.type.startswith("visualization_")
        elif role == TENSIONS or topic.type == _TYPES[role]:
            reason = f"it is not named {role}; {FLAGS[role]} would take it"
            like_markers &= MARKERS not in chosen.roles and not given[MARKERS]
            reason += ", or --marker-topic as a marker" * like_markers
        else:
            reason = f"it is a {topic.type}, and {role} must be a {short_type(_TYPES[role])}"
        entries.append(LeftOut(topic, reason, lost, like_markers))
    return entries


def survey(path: Path, options: ReadOptions) -> tuple[dict[str, Topic], list[LeftOut]]:
    """Return the topic that is read for each role, and the similar topics that are not.

    A role whose samples are joined from several messages is given no count of messages.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # reading the messages gives the same ones
        with open_bag(path, options.msg_path) as bag:
            chosen = arm_topics(bag, options)
            joined = {role for role, topics in chosen.roles.items() if len(topics) > 1}
            if tension_reader(bag, chosen.roles.get(TENSIONS, ()), options).joining:
                joined.add(TENSIONS)
            if any(topic.type != POSE_ARRAY for topic in chosen.markers.topics):
                joined.add(MARKERS)
            topics = {
                role: first._replace(messages=0) if role in joined else first
                for role, (first, *_) in chosen.roles.items()
            }
            return topics, left_out(bag, chosen, options)


def inputs_to_play(bag: Bag, options: ReadOptions, namespace: str) -> dict[str, dict[str, str]]:
    """Return, for each role, the recorded names of its topics and their names now.

    ``namespace`` is that of the nodes. Of several arms in the bag, it picks the one recorded there.
    A role's only topic gets our name. Several keep theirs below it, since those name the bodies.
    The result is never empty, because a player takes an empty list for every topic.
    """
    prefix = ("/" + namespace.strip("/")).rstrip("/")
    usable = Bag.of_topics(bag.path, [t for t in bag.topics if name_of(t) != _COMMANDS])
    own = f"{prefix}/{TENSIONS}"
    if not options.tension_topic and any(t.name == own and t.messages for t in bag.topics):
        options = replace(options, tension_topic=own)
    chosen = arm_topics(usable, options)
    if not chosen.roles:
        raise refusal(bag, "no topic is an input of the predictor or the monitor")
    for entry in left_out(usable, chosen, options):
        if entry.lost_markers:
            reason = f"the markers on {entry.topic.name} would be ignored: {entry.reason}"
            raise refusal(bag, f"{reason}. To play without them, give --marker-topic none")
        if entry.maybe_markers:
            warnings.warn(f"{entry.topic.name} is not read: {entry.reason}", stacklevel=2)
    for note in chosen.notes:
        warnings.warn(note, stacklevel=2)
    if MARKERS not in chosen.roles and options.marker_topic != "none":
        for topic in (t for t in usable.topics if short_type(t.type) in CLOUD_TYPES):
            warnings.warn(f"{topic.name} is not played: {remedy(topic)}", stacklevel=2)
    names = {
        role: {
            t.name: t.name if t.name == TF else f"{prefix}/{role}{t.name * (len(topics) > 1)}"
            for t in topics
        }
        for role, topics in chosen.roles.items()
    }
    if options.transforms:
        names[TF] = {t.name: t.name for t in transform_topics(bag)}
    return names


def transform_topics(bag: Bag) -> list[Topic]:
    """Return the bag's /tf and /tf_static."""
    return [t for t in bag.topics if t.name in (TF, TF_STATIC) and t.type == TF_MESSAGE]
