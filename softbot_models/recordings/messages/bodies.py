"""The tracked bodies or markers in one message, of a capture driver's type or a lab's own."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

from softbot_models.common import InputError
from softbot_models.recordings.messages.fields import child, field_names, is_array, numbers, paths
from softbot_models.recordings.quaternions import NO_TURN

POSE_ARRAY, TF_MESSAGE = "geometry_msgs/msg/PoseArray", "tf2_msgs/msg/TFMessage"
#: The types, of any package, that list several bodies, and the field in which they do.
LIST_FIELDS = {
    "PoseArray": "poses",
    "RigidBodies": "rigidbodies",
    "Markers": "markers",
    "TFMessage": "transforms",
}
#: The types that hold one body.
BODY_TYPES = (
    "PoseStamped",
    "PointStamped",
    "TransformStamped",
    "PoseWithCovarianceStamped",
    "Odometry",
    "Pose",
    "Point",
)
CLOUD_TYPES = ("PointCloud2", "PointCloud")
HIDDEN = (math.nan,) * 3
_WRAPPERS = ("pose", "position", "point", "translation", "transform")
_LABELS = ("marker_name", "rigid_body_name", "child_frame_id", "name", "label", "segment_name")
_NUMBERS = ("marker_index", "id")
_NAME_LISTS = re.compile(r"(^|_)(name|label|id)s?$")
_SEEN_FLAGS = ("tracking_valid", "valid", "tracked", "is_tracked", "visible")


class TrackedBody(NamedTuple):
    """One marker or rigid body."""

    name: str  # empty if it has none
    position: Sequence[float]  # x, y, z in the message's unit and frame; NaN if flagged as unseen
    source: Any = None  # the part of the message that it came from, which may have its own header
    numbered: bool = False  # whether its name is an index, which may be only its place in the list
    turn: Sequence[float] = NO_TURN  # x, y, z, w as in the message


def short_type(kind: str) -> str:
    """Return ``PoseArray`` for ``geometry_msgs/msg/PoseArray``."""
    return kind.rpartition("/")[2]


def holds_bodies(kind: str) -> bool:
    """Return whether a type needs no field named."""
    return short_type(kind) in LIST_FIELDS or short_type(kind) in BODY_TYPES


def read_bodies(message: Any, kind: str, field: str = "") -> list[TrackedBody]:
    """Return the bodies in a message from rclpy or rosbags.

    Args:
        message: Of the type ``kind``.
        kind: Such as ``mocap4r2_msgs/msg/Markers``.
        field: A path to points, poses or a flat array of x, y, z; several such paths; or three
            paths to x, y and z. Empty for a type that ``holds_bodies``.
    """
    field = field or LIST_FIELDS.get(short_type(kind), "")
    ends = [list(_walk(message, path, None)) for path in (paths(field) if field else [[]])]
    found: list[tuple[Sequence[float], Any]]
    turns: list[Sequence[float]] = []
    if len(ends) == 3 and all(isinstance(end, Real) for each in ends for end, _ in each):
        if len({len(each) for each in ends}) > 1:
            raise InputError("the marker field's x, y and z differ in length")
        found = [([x, y, z], owner) for (x, owner), (y, _), (z, _) in zip(*ends, strict=True)]
    else:
        found = [point for each in ends for point in _points(each)]
        turns = [_turn(end, owner) for each in ends for end, owner in each]
    turns = turns if len(turns) == len(found) else [NO_TURN] * len(found)  # flat arrays have none
    bodies = [_body(*point, turn) for point, turn in zip(found, turns, strict=True)]
    if not any(body.name for body in bodies):
        if names := _names_beside(message, paths(field)[0], len(bodies)):
            return [body._replace(name=n) for body, n in zip(bodies, names, strict=True)]
        if len(bodies) == 1 and bodies[0].source is None:
            return [_body(bodies[0].position, message, bodies[0].turn)._replace(source=None)]
    return bodies


def _names_beside(holder: Any, path: Sequence[str], count: int) -> list[str]:
    """Return the names in a list such as ``rigid_body_names``, beside the positions or above."""
    if len(path) > 1 and (inner := _names_beside(getattr(holder, path[0], None), path[1:], count)):
        return inner
    lists = {
        name: values
        for name in filter(_NAME_LISTS.search, field_names(holder))
        if is_array(values := getattr(holder, name)) and 0 < count == len(values)
    }
    best = max(
        lists,
        key=lambda name: (isinstance(lists[name][0], str), name.split("_")[0] in path[0]),
        default="",
    )
    return [str(name) for name in lists.get(best, ())]


def _walk(value: Any, path: Sequence[str], owner: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each value at the end of a path, with the innermost array's item that holds it."""
    if is_array(value):
        for item in value:
            yield from _walk(item, path, owner if isinstance(item, Real) else item)
    elif path:
        yield from _walk(child(value, path[0], "marker"), path[1:], owner)
    else:
        yield value, owner


def _points(ends: list[tuple[Any, Any]]) -> list[tuple[Sequence[float], Any]]:
    if not ends or not isinstance(ends[0][0], Real):
        return [(_position(end), owner) for end, owner in ends]
    if len(ends) % 3:
        raise InputError(f"the marker field holds {len(ends)} numbers, which are not x, y, z each")
    return [([end for end, _ in ends[i : i + 3]], ends[i][1]) for i in range(0, len(ends), 3)]


def _position(value: Any) -> Sequence[float]:
    if hasattr(value, "z"):
        return value.x, value.y, value.z
    if is_array(value) and len(value) == 3:
        return numbers(value, (), "marker")
    for name in _WRAPPERS:
        if hasattr(value, name):
            return _position(getattr(value, name))
    raise InputError(
        f"the marker field holds no position, but {', '.join(field_names(value)) or 'text'};"
        " --marker-field takes a path to points or poses, or three paths to x, y and z"
    )


def _turn(value: Any, owner: Any = None) -> Sequence[float]:
    """Return the quaternion of a pose, or that in the list's item if the path led to its point."""
    for name in ("orientation", "rotation"):
        turn: Any = getattr(value, name, None)
        if hasattr(turn, "w"):
            return turn.x, turn.y, turn.z, turn.w
    for name in ("pose", "transform"):
        if hasattr(value, name):
            return _turn(getattr(value, name))
    return NO_TURN if owner is None or owner is value else _turn(owner)


def _body(position: Sequence[float], owner: Any, turn: Sequence[float]) -> TrackedBody:
    if owner is None:
        return TrackedBody("", tuple(map(float, position)), turn=turn)
    name = next((text for label in _LABELS if (text := getattr(owner, label, ""))), "")
    if numbered := not name or not isinstance(name, str):
        name = next((str(getattr(owner, n)) for n in _NUMBERS if hasattr(owner, n)), "")
    if subject := getattr(owner, "subject_name", ""):
        name = f"{subject}:{name}"
    unseen = getattr(owner, "occluded", False) or not all(
        getattr(owner, flag, True) for flag in _SEEN_FLAGS
    )
    return TrackedBody(
        name, HIDDEN if unseen else tuple(map(float, position)), owner, numbered, turn
    )
