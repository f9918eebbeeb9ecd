"""Finding the topics of a bag that hold an arm's load cells and IMUs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from softbot_models.recordings.bags.bag import Bag, Topic
from softbot_models.recordings.csv.column_names import natural
from softbot_models.recordings.messages.bodies import POSE_ARRAY
from softbot_models.recordings.messages.fields import CELL_FIELDS
from softbot_models.recordings.messages.imu_reader import IMU
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.selection.labels import listing
from softbot_models.recordings.selection.topic_choice import (
    load_cells,
    name_of,
    named,
    namespace_of,
    readable,
)
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_name, imu_number

_OTHER_DEVICE = re.compile("camera|realsense|zed|oak|lidar|ouster|livox|mavros", re.IGNORECASE)
_RAW = re.compile(r"(/data)?([_/]raw)?$")
_WHICH_IMUS = "--imu-topic names the arm's from base to tip, or none"
_WHICH_CELLS = "--load-cell-topic names the tendons' in order, or none"


def sensor_topics(
    bag: Bag, usable: Sequence[Topic], tensions: Sequence[Topic], options: ReadOptions
) -> tuple[dict[str, Sequence[Topic]], list[str]]:
    """Return the topics of each stream, and notes on what was assumed or left in doubt.

    Only a flag that names no fitting topic is an error, since a recording can do without these.

    Args:
        bag: Whose topics a flag may name.
        usable: Those with messages that have no other role and are no other arm's.
        tensions: The inputs' topics. Load cells that come in their messages are not returned.
        options: The flags.
    """
    notes: list[str] = []
    home = namespace_of(tensions[0]) if tensions else ""
    cells = _cells(bag, usable, home, options, notes) if options.load_cell_topic != "none" else []
    roles: dict[str, Sequence[Topic]] = {LOAD_CELLS: cells} if cells != list(tensions) else {}
    if options.imu_topic != "none":
        roles |= {name: [t] for name, t in _imus(bag, usable, home, options, notes).items()}
    return roles, notes


def orientation_topic(topics: Sequence[Topic], tensions: Sequence[Topic]) -> Topic | None:
    """Return the topic on which a bag of ours has orientations that come without their markers."""
    own = f"{namespace_of(tensions[0]) if tensions else ''}/{ORIENTATIONS}"
    return next((t for t in topics if (t.name, t.type) == (own, POSE_ARRAY) and t.messages), None)


def _cells(
    bag: Bag, usable: Sequence[Topic], home: str, options: ReadOptions, notes: list[str]
) -> list[Topic]:
    field = options.load_cells.field
    if given := options.load_cell_topics:
        return named(bag, LOAD_CELLS, "--load-cell-topic", given, lambda k: readable(k, field))
    ours = [topic for topic in usable if name_of(topic) == LOAD_CELLS]
    ours = [topic for topic in ours if namespace_of(topic) == home] or ours
    if len(ours) == 1 and readable(ours[0].type, field):
        return ours
    if len(ours) == 1:
        notes.append(f"left out {ours[0].name}: it is a {ours[0].type}; give --load-cell-field")
        return []
    like = ours or [t for t in usable if t.type in CELL_FIELDS and "cell" in t.name.casefold()]
    if not ours and options.reads_positions and (series := load_cells(like)):
        notes.append(f"took {_names(series)} for the load cells; {_WHICH_CELLS}")
        return series
    if ours or (like and options.reads_positions):
        notes.append(f"left out {_names(like)}, which may be load cells; {_WHICH_CELLS}")
    return []


def _imus(
    bag: Bag, usable: Sequence[Topic], home: str, options: ReadOptions, notes: list[str]
) -> dict[str, Topic]:
    if given := options.imu_topics:
        topics = named(bag, "an IMU", "--imu-topic", given, IMU.__eq__)
        return {imu_name(number): topic for number, topic in enumerate(topics, start=1)}
    every = sorted((t for t in usable if t.type == IMU), key=lambda topic: natural(topic.name))
    ours = [t for t in every if namespace_of(t) == home and imu_number(name_of(t))]
    if ours and not any(name_of(topic) == "imu0" for topic in every):
        chosen = {name_of(topic): topic for topic in ours}
    else:
        devices: dict[str, Topic] = {}  # a driver's filtered topic stands for its raw one too
        for topic in sorted(every, key=lambda topic: topic.name.endswith("raw")):
            if not _OTHER_DEVICE.search(topic.name):
                devices.setdefault(_RAW.sub("", topic.name), topic)
        topics = [topic for topic in every if topic in devices.values()]
        chosen = {imu_name(number): topic for number, topic in enumerate(topics, start=1)}
        if topics:
            notes.append(f"took {_names(topics)} for {', '.join(chosen)}; {_WHICH_IMUS}")
    if others := [topic for topic in every if topic not in chosen.values()]:
        notes.append(f"left out the IMUs {_names(others)}; {_WHICH_IMUS}")
    return chosen


def _names(topics: Sequence[Topic]) -> str:
    return listing([topic.name for topic in topics])
