"""Finding an arm's topics in a bag, and reading them as samples."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from softbot_models.common import InputError
from softbot_models.recordings.bag import Bag, Topic, open_bag
from softbot_models.recordings.messages import (
    TENSION_FIELDS,
    header_frame,
    header_stamp,
    marker_values,
    pose_values,
    transform_values,
    twist_values,
)
from softbot_models.recordings.options import METRES, ReadOptions
from softbot_models.recordings.samples import MARKERS, PLATE, TENSIONS, TF, TF_STATIC, TWIST, Sample

_OTHER_CLOCK = 3600 * 10**9  # ns between a stamp and its receipt, which no delay explains
_MAX_LISTED = 60


def bag_samples(path: Path, options: ReadOptions) -> Iterator[Sample]:
    """Yield the arm's messages in the order of their receipt. A zero stamp becomes that time."""
    with open_bag(path, options.msg_path) as bag:
        topics = arm_topics(bag, options)
        roles = {topic.name: role for role, topic in topics.items()}
        scale = METRES[options.length_unit or "m"]
        readers: dict[str, Callable[[Any], Sequence[float]]] = {
            TENSIONS: lambda message: options.tensions.extract(message, topics[TENSIONS].type),
            MARKERS: lambda message: marker_values(message, scale),
            TWIST: lambda message: twist_values(message.twist),
            PLATE: lambda message: pose_values(message.pose),
        }
        shift, failure, understood = None, None, TENSIONS not in topics
        trees = [t for t in bag.topics if options.transforms and t.name in (TF, TF_STATIC)]
        for name, clock, message in bag.messages([*topics.values(), *trees]):
            if name not in roles:
                clock = max(clock + (shift or 0), 0)
                for each in getattr(message, "transforms", ()):
                    stamp = 0 if options.receive_time else header_stamp(each)
                    frames = header_frame(each), each.child_frame_id
                    yield Sample(name, stamp or clock, clock, transform_values(each), *frames)
                continue
            role, stamp = roles[name], 0 if options.receive_time else header_stamp(message)
            if shift is None:
                shift = stamp - clock if stamp > 0 and abs(stamp - clock) > _OTHER_CLOCK else 0
                if shift:
                    text = (
                        "its stamps and its receive times are on different clocks; using the"
                        " stamps'"
                    )
                    warnings.warn(f"{path}: {text}", stacklevel=2)
            try:
                values = readers[role](message)
                understood = understood or role == TENSIONS
            except InputError as error:
                values, failure = [], error
            except AttributeError as error:
                raise InputError(f"the type of {name} is not the standard one: {error}") from None
            clock = max(clock + shift, 0)
            yield Sample(role, stamp or clock, clock, values, header_frame(message))
        if not understood:
            raise InputError(f"{topics[TENSIONS].name}: {failure or 'no message can be read'}")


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


def arm_topics(bag: Bag, options: ReadOptions) -> dict[str, Topic]:
    def holds_tensions(kind: str) -> bool:
        return kind in TENSION_FIELDS

    def is_own_type(kind: str) -> bool:
        return not kind.partition("/")[0].startswith(_STANDARD)

    fits: Callable[[str], bool] = holds_tensions
    if options.tensions.field and options.tension_topic:
        fits = bool
    elif options.tensions.field and any(is_own_type(topic.type) for topic in bag.topics):
        fits = is_own_type
    tensions = choose(bag, TENSIONS, "--tension-topic", options.tension_topic, fits)
    if tensions is None and options.need_tensions:
        raise refusal(
            bag,
            "no topic holds tensions. Name one with --tension-topic, and with --tension-field "
            "unless it is a TendonTensions, a JointState or a float array",
        )
    namespace = tensions.name.rpartition("/")[0] if tensions else None
    arms = {t.name.rpartition("/")[0] for t in bag.topics if t.name.endswith(f"/{TENSIONS}")}
    found = {TENSIONS: tensions}
    for role, flag, given, kind in (
        (MARKERS, "--marker-topic", options.marker_topic, "geometry_msgs/msg/PoseArray"),
        (TWIST, "--twist-topic", options.twist_topic, "geometry_msgs/msg/TwistStamped"),
        (PLATE, "--plate-topic", options.plate_topic, "geometry_msgs/msg/PoseStamped"),
    ):
        # Twists and poses are common, so only our own name marks one for this role.
        present = (
            role == MARKERS
            or given
            or any(t.name.endswith(f"/{role}") and t.messages for t in bag.topics)
        )
        if options.markers and present and given != "none":
            topic = choose(bag, role, flag, given, kind.__eq__, namespace)
            of_another_arm = topic and topic.name.rpartition("/")[0] in arms - {namespace}
            found[role] = None if of_another_arm and not given else topic
    return {role: topic for role, topic in found.items() if topic}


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
