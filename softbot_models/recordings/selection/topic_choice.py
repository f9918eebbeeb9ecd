"""Finding the topics of a bag that have a role, and those of the tensions in particular."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from softbot_models.common import InputError
from softbot_models.recordings.bags.bag import Bag, Topic
from softbot_models.recordings.messages.bodies import holds_bodies
from softbot_models.recordings.messages.fields import CELL_FIELDS, TENSION_FIELDS
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import TENSIONS
from softbot_models.recordings.selection.labels import in_series, stem
from softbot_models.recordings.streams import LOAD_CELLS

_MAX_LISTED = 60
_LIKE_CELLS = re.compile(r"(cell|tendon|cable|tension|motor)_?\d", re.IGNORECASE)
_STANDARD = (
    "std_",
    "sensor_",
    "geometry_",
    "rcl_",
    "rosgraph_",
    "rosbag2_",
    "diagnostic_",
    "tf2_",
    "visualization_",
    "softbot_models",
)


def choose(
    bag: Bag,
    role: str,
    flag: str,
    given: str,
    fits: Callable[[str], bool],
    namespace: str | None = None,
) -> Topic | None:
    """Return the topic that a flag names, or else the only one that can have this role.

    Our own name for the role settles a doubt, if it is in the arm's namespace or there is one arm.
    """
    usable = [topic for topic in bag.topics if topic.messages and fits(topic.type)]
    if given:
        named = [topic for topic in usable if topic.name.strip("/") == given.strip("/")]
        if not named:
            raise refusal(bag, f"{flag} {given} is not a topic with messages of a type for {role}")
        return named[0]
    ours = [topic for topic in usable if topic.name.rpartition("/")[2] == role]
    beside = [topic for topic in ours if topic.name.rpartition("/")[0] == namespace]
    candidates = beside or ours or usable
    if len(candidates) > 1:
        names = ", ".join(topic.name for topic in candidates)
        raise refusal(bag, f"any of {names} could be the {role}; choose with {flag}")
    return candidates[0] if candidates else None


def refusal(bag: Bag, reason: str) -> InputError:
    """Return an error that goes on to list the bag's topics."""
    lines = [f"  {t.name}  {t.type}  {t.messages} messages" for t in bag.topics[:_MAX_LISTED]]
    total = sum(topic.messages for topic in bag.topics)
    head = f"{reason}. The bag has {total} messages on {len(bag.topics)} topics"
    return InputError("\n".join([head + ":" * bool(lines), *lines]))


def named(
    bag: Bag, role: str, flag: str, names: Sequence[str], fits: Callable[[str], bool]
) -> list[Topic]:
    """Return the topics that a repeated flag names, in order."""
    topics = [topic for name in names if (topic := choose(bag, role, flag, name, fits))]
    if len(set(topics)) < len(topics):
        raise InputError(f"{flag} names a topic twice")
    return topics


def tension_topics(bag: Bag, options: ReadOptions) -> list[Topic]:
    """Return the topic of the tensions, or one for each load cell in order."""
    field, flag = options.tensions.field, "--tension-topic"
    if options.tension_topics:
        return named(bag, TENSIONS, flag, options.tension_topics, lambda k: readable(k, field))
    marked = {name.strip("/") for name in options.marker_topics}
    usable = [t for t in bag.topics if t.messages and t.name.strip("/") not in marked]
    cells = {name.strip("/") for name in options.load_cell_topics}
    rest = [t for t in usable if t.name.strip("/") not in cells]
    rest = [t for t in rest if name_of(t) != LOAD_CELLS or not options.reads_positions]
    if any(t.type in TENSION_FIELDS or (field and is_own_type(t.type)) for t in rest):
        usable = rest  # else the load cells are the inputs, or share their topic
    own = [t for t in usable if is_own_type(t.type) and not holds_bodies(t.type)]
    whole = [t for t in usable if t.type in TENSION_FIELDS]
    if field in ("position", "velocity", "effort") and whole:
        own = []
    candidates = (own if field else []) or whole
    if any(name_of(topic) == TENSIONS for topic in candidates):
        series = []
    else:
        series = load_cells(candidates or [t for t in usable if t.type in CELL_FIELDS])
    # A topic that can hold all the tendons may be one of several arms'.
    if series and (not candidates or _LIKE_CELLS.search(series[0].name)):
        return series
    kinds = {topic.type for topic in candidates}
    if topic := choose(bag, TENSIONS, flag, "", kinds.__contains__):
        return [topic]
    if options.need_tensions:
        raise refusal(
            bag,
            "no topic holds tensions. Name one with --tension-topic, or one for each load cell, and"
            " give --tension-field unless the type is a TendonTensions, a JointState, a wrench, a"
            " number or an array of them",
        )
    return []


def load_cells(topics: Sequence[Topic]) -> list[Topic]:
    """Return topics of one type that differ only in a number, if they are the only such series."""
    families: dict[tuple[str, str], dict[str, Topic]] = {}
    for topic in topics:
        families.setdefault((stem(topic.name), topic.type), {})[topic.name] = topic
    series = [family for family in families.values() if len(family) > 1]
    return [series[0][name] for name in in_series(series[0])] if len(series) == 1 else []


def readable(kind: str, field: str) -> bool:
    """Return whether tensions can be read from a type, given the field that was named."""
    return bool(field) or kind in TENSION_FIELDS or kind in CELL_FIELDS


def is_own_type(kind: str) -> bool:
    """Return whether a type is neither one of ROS's common ones nor ours."""
    return not kind.startswith(_STANDARD)


def name_of(topic: Topic) -> str:
    """Return the last part of a topic's name."""
    return topic.name.rpartition("/")[2]


def namespace_of(topic: Topic) -> str:
    """Return all but the last part of a topic's name."""
    return topic.name.rpartition("/")[0]
