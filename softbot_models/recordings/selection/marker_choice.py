"""Finding the topics that hold an arm's markers, in a bag or in a live graph."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from softbot_models.common import InputError
from softbot_models.recordings.bags.bag import Bag, Topic
from softbot_models.recordings.markers import hide_unseen
from softbot_models.recordings.messages.bodies import (
    BODY_TYPES,
    CLOUD_TYPES,
    HIDDEN,
    POSE_ARRAY,
    TF_MESSAGE,
    holds_bodies,
    read_bodies,
    short_type,
)
from softbot_models.recordings.messages.fields import header_frame
from softbot_models.recordings.messages.marker_tracks import is_chain, starts_at_base
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import MARKERS, PLATE, RECORDED_COMMANDS, TF
from softbot_models.recordings.selection.labels import (
    base_to_tip,
    body_of,
    find_label,
    listing,
    place_of,
)
from softbot_models.recordings.selection.topic_choice import (
    choose,
    is_own_type,
    name_of,
    named,
    refusal,
)
from softbot_models.recordings.streams import ORIENTATIONS

#: Topics that our own nodes publish or take for something else.
NO_INPUTS = (
    "tension_commands",
    "tip_pose",
    "backbone_markers",
    "target",
    "tip_target",
    ORIENTATIONS,
    RECORDED_COMMANDS,
)
UNLABELLED = (
    "is a cloud of unlabelled points, whose order changes when one is hidden. Label the markers or"
    " define rigid bodies in the capture program"
)
_CAPTURE = re.compile("vrpn|vicon|mocap|optitrack|qualisys|natnet|marker", re.IGNORECASE)
_LISTS = ("RigidBodies", "Markers")
_MAX_POINTS = 200  # a larger cloud is a depth camera's or a scanner's
_FLAG = "--marker-topic"
_SNAPSHOTS = 200
_MAX_NAMES = 1000


class MarkerChoice(NamedTuple):
    """The topics to read, and what the user is to be told about them."""

    topics: Sequence[Topic] = ()
    names: Sequence[str] = ()  # of the bodies, from base to tip, if they go by name
    note: str = ""  # what was assumed
    doubts: Sequence[tuple[Topic, str]] = ()  # topics that seem to hold markers, and what they lack


def marker_topics(
    bag: Bag, usable: Sequence[Topic], options: ReadOptions, namespace: str | None
) -> MarkerChoice:
    """Return the topics that the flags name, or else those that leave no doubt.

    Args:
        bag: Whose messages are looked into, if it gives any.
        usable: Its topics that have no other role and are no other arm's.
        options: The flags.
        namespace: That of the tensions.
    """
    names, field = options.marker_names, options.marker_field
    if options.marker_topics:
        for topic in bag.topics:
            if short_type(topic.type) in CLOUD_TYPES and topic.name in options.marker_topics:
                raise refusal(bag, f"{topic.name} {UNLABELLED}")
        topics = named(
            bag, MARKERS, _FLAG, options.marker_topics, lambda k: bool(field) or holds_bodies(k)
        )
        if names or len(topics) > 1 or topics[0].type == POSE_ARRAY:
            return MarkerChoice(topics, names)
        choice = _by_own_names(topics, survey_bodies(bag, topics, field))
        if choice.doubts:
            raise InputError(f"{topics[0].name}: {choice.doubts[0][1]}")
        return choice
    rest, doubts = Bag.of_topics(bag.path, usable), []
    if field and any(is_own_type(topic.type) for topic in usable):
        groups = [_with_field(bag, usable, field, names)]
    else:
        groups = list(candidates(usable, names))
        arrays = any(topic.type == POSE_ARRAY for topic in usable)
        if arrays and not any(names and _has(bag, group, names) for group in groups):
            array = choose(rest, MARKERS, _FLAG, "", POSE_ARRAY.__eq__, namespace)
            return MarkerChoice([array] if array else [], names)
    for group in groups:
        if names and _has(bag, group, names, field):
            return MarkerChoice(group, names)
        try:
            bodies = survey_bodies(bag, group, field)
        except InputError as error:  # the bag lacks this type's definition
            doubts.append((group[0], str(error)))
            continue
        if names:
            if not bodies.names and not bodies.parents and bodies.valid:
                return MarkerChoice(group, names)
            doubts.append((group[0], f"it has {listing(bodies.names)}, and not --marker-names"))
        elif group[0].type != TF_MESSAGE or _is_capture(bag, bodies):
            if (choice := _by_own_names(group, bodies)).topics:
                return choice
            doubts += choice.doubts
        elif bodies.names and not _has_our_outputs(bag):
            text = f"if markers are among {listing(bodies.names)}, give --marker-names"
            doubts.append((group[0], text))
    if names:
        found = "".join(f". {topic.name}: {why}" for topic, why in doubts)
        raise refusal(bag, f"no topic has all of --marker-names {' '.join(names)}{found}")
    _refuse_clouds(bag, usable)
    return MarkerChoice(doubts=doubts)


def candidates(topics: Sequence[Topic], names: Sequence[str] = ()) -> Iterator[list[Topic]]:
    """Yield the sets of topics that may hold named bodies, the likeliest first."""
    for kind in _LISTS:
        if len(found := [t for t in topics if short_type(t.type) == kind]) == 1:
            yield found
    singles = [t for t in topics if short_type(t.type) in BODY_TYPES and name_of(t) != PLATE]
    for kind in BODY_TYPES:
        found = [t for t in singles if short_type(t.type) == kind]
        found = found if names else [t for t in found if name_of(t) not in NO_INPUTS]
        captured = [t for t in found if _CAPTURE.search(t.name)]
        if series := _series(captured or found, names) or _series(found, names) * bool(names):
            yield series
    yield from ([t] for t in topics if t.name == TF and t.type == TF_MESSAGE)


def seems_markers(topic: Topic) -> bool:
    """Return whether a topic's type and name suggest a capture system."""
    kind = short_type(topic.type)
    if name_of(topic) in (*NO_INPUTS, PLATE) or topic.type.startswith("visualization_"):
        return False
    may_hold = holds_bodies(topic.type) or kind in CLOUD_TYPES or is_own_type(topic.type)
    return (
        kind in _LISTS
        or topic.type == POSE_ARRAY
        or name_of(topic) == MARKERS
        or (may_hold and bool(_CAPTURE.search(topic.name) or re.search("Marker|Rigid", kind)))
    )


def remedy(topic: Topic) -> str:
    """Return what would make markers of a topic that is not read."""
    if short_type(topic.type) in CLOUD_TYPES:
        return f"it {UNLABELLED}"
    if not holds_bodies(topic.type):
        return f"it is a {topic.type}; {_FLAG} and --marker-field would take it"
    if short_type(topic.type) in BODY_TYPES:
        return f"{_FLAG} for each body, or --marker-names, would take it"
    return f"{_FLAG} would take it"


def _with_field(bag: Bag, usable: Sequence[Topic], field: str, names: Sequence[str]) -> list[Topic]:
    errors = {}
    for topic in (each for each in usable if is_own_type(each.type)):
        try:
            errors[topic] = survey_bodies(bag, [topic], field, 1).error
        except InputError as error:  # the bag lacks this type's definition
            errors[topic] = str(error)
    if not (own := [topic for topic, error in errors.items() if not error]):
        found = "".join(f". {topic.name}: {error}" for topic, error in errors.items())
        raise refusal(bag, f"no topic has markers at --marker-field {field}{found}")
    if not (topics := own if len(own) == 1 else _series(own, names)):
        raise refusal(bag, f"several topics have --marker-field {field}; choose with {_FLAG}")
    return topics


def _series(topics: Sequence[Topic], names: Sequence[str]) -> list[Topic]:
    """Return one topic for each body from base to tip, or nothing if that is in doubt."""
    by_name = {topic.name: topic for topic in topics}
    if names:
        found = [by_name.get(find_label(name, by_name) or "") for name in names]
        return [topic for topic in found if topic] if all(found) else []
    bodies = {body_of(topic.name): topic for topic in topics}
    if len(topics) == 1 and name_of(topics[0]) != MARKERS and place_of(*bodies) < place_of("tip"):
        return []
    return [bodies[name] for name in base_to_tip(bodies)] if len(bodies) == len(topics) else []


def _has(bag: Bag, group: Sequence[Topic], names: Sequence[str], field: str = "") -> bool:
    if len(group) > 1 or short_type(group[0].type) in BODY_TYPES:
        return True
    bodies = survey_bodies(bag, group, field, wanted=names)
    return not bodies.messages or all(find_label(name, bodies.names) for name in names)


def _by_own_names(topics: Sequence[Topic], bodies: Bodies) -> MarkerChoice:
    """Return the order that the bodies' names give, if their places bear it out."""
    several = len(topics) > 1
    if bodies.messages and not bodies.valid:
        return MarkerChoice(doubts=[(topics[0], bodies.error or "its messages are empty")])
    if not bodies.names:
        return MarkerChoice(topics)
    order = [topic.name for topic in topics] if several else base_to_tip(bodies.names)
    if not order or not bodies.lie_in_order(order):
        text = f"the bodies are {listing(bodies.names)}; name the arm's with --marker-names"
        return MarkerChoice(doubts=[(topic, f"{text}, from base to tip") for topic in topics])
    where = "" if several else f" on {topics[0].name}"
    note = (
        f"took {listing(order)}{where} for the markers, from base to tip; --marker-names says which"
        " they are"
    )
    return MarkerChoice(topics, () if several else order, note)


def _is_capture(bag: Bag, bodies: Bodies) -> bool:
    """Return whether /tf is a capture system's: several bodies, all in one frame."""
    alone = len(bodies.parents) == 1 and not _has_our_outputs(bag)
    return alone and len(bodies.names) > 1 and "base_link" not in {*bodies.parents, *bodies.names}


def _has_our_outputs(bag: Bag) -> bool:
    return any(name_of(topic) == "backbone_state" for topic in bag.topics)


def _refuse_clouds(bag: Bag, usable: Sequence[Topic]) -> None:
    for topic in (each for each in usable if short_type(each.type) in CLOUD_TYPES):
        for _, _, cloud in islice(bag.messages([topic]), 1):
            with suppress(AttributeError):
                size = len(cloud.points) if hasattr(cloud, "points") else cloud.width * cloud.height
                if size <= _MAX_POINTS:
                    reason = f"{topic.name} {UNLABELLED}; or give {_FLAG} none"
                    raise refusal(bag, reason)


@dataclass
class Bodies:
    """What some topics hold."""

    messages: int = 0
    valid: bool = False  # whether any message had a body
    error: str = ""  # why the last one that could not be read was not
    names: dict[str, Sequence[float]] = field(default_factory=dict)  # with the last position
    parents: set[str] = field(default_factory=set)  # the frames of transforms
    snapshots: list[dict[str, Sequence[float]]] = field(default_factory=list)

    def lie_in_order(self, order: Sequence[str]) -> bool:
        """Return whether these bodies form a line that starts at the end that moves least."""
        rows = [
            [each.get(name, HIDDEN) for name in order] for each in (*self.snapshots, self.names)
        ]
        markers = hide_unseen(np.array(rows))
        return is_chain(markers) and starts_at_base(markers)


def survey_bodies(
    bag: Bag,
    topics: Sequence[Topic],
    path: str = "",
    most: int | None = None,
    wanted: Sequence[str] = (),
) -> Bodies:
    """Return the bodies on some topics. Of several, each is one body with the topic's name.

    Args:
        bag: The open bag.
        topics: Those to look through.
        path: Of the markers in a lab's own type.
        most: Messages to look at; by default all, since a body may be hidden for long.
        wanted: Names at whose sight the search may end.
    """
    found, kinds = Bodies(), {topic.name: topic.type for topic in topics}
    stride = sum(topic.messages for topic in topics) // _SNAPSHOTS + 1
    for topic, _, message in islice(bag.messages(topics), most):
        found.messages += 1
        try:
            bodies = read_bodies(message, kinds[topic], path)
        except InputError as error:
            found.error = str(error)
            continue
        known, found.valid = len(found.names), found.valid or bool(bodies)
        for body in bodies:
            if name := topic if len(topics) > 1 else body.name:
                found.names[name] = body.position
            if kinds[topic] == TF_MESSAGE:
                found.parents.add(header_frame(body.source).strip("/"))
        if found.messages % stride == 0:
            found.snapshots.append(dict(found.names))
        if len(found.names) > _MAX_NAMES or (found.valid and not found.names):
            break
        if len(found.names) > known and wanted and all(find_label(n, found.names) for n in wanted):
            break
    return found
