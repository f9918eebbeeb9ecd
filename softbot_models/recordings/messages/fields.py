"""Taking numbers out of the messages that a lab publishes, live or in a bag."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from softbot_models.common import InputError, unknown
from softbot_models.values import instance, listed, vector

#: The types that need no field named, and where they keep their values.
TENSION_FIELDS = {
    "softbot_models/msg/TendonTensions": "tensions",
    "sensor_msgs/msg/JointState": "effort",
    "std_msgs/msg/Float64MultiArray": "data",
    "std_msgs/msg/Float32MultiArray": "data",
}
#: The same for the types of one load cell. Of a force, the reader takes the axis that is in use.
CELL_FIELDS = {
    "geometry_msgs/msg/WrenchStamped": "wrench.force",
    "geometry_msgs/msg/Wrench": "force",
    "geometry_msgs/msg/Vector3Stamped": "vector",
    **{
        f"{package}/msg/{kind}": "data"
        for package in ("std_msgs", "example_interfaces")
        for kind in ("Float64", "Float32", "Int64", "Int32", "Int16", "UInt32", "UInt16")
    },
}


@dataclass(frozen=True)
class TensionMap:
    """tension[i] = scale[i] * value[order[i]] + offset[i].

    ``field`` is a dotted path, which may pass through an array (``motors.force``), or several
    paths with commas between. ``order`` holds indices from 0, or a JointState's names. ``scale``
    and ``offset`` hold one value for each tendon, or one for all.
    """

    field: str = ""
    order: Sequence[int | str] = ()
    scale: Sequence[float] = ()
    offset: Sequence[float] = ()

    def __post_init__(self) -> None:
        instance("tension_field", self.field, str)
        entries = listed("tendon_order", self.order, object)
        order = tuple(int(e) if e.lstrip("-").isdecimal() else e for e in map(str, entries))
        if len(set(order)) < len(order) or any(isinstance(e, int) and e < 0 for e in order):
            raise InputError(f"tendon_order has a repeated or negative entry: {list(order)}")
        object.__setattr__(self, "order", order)
        for name in ("scale", "offset"):
            object.__setattr__(self, name, vector(f"tension_{name}", getattr(self, name)))

    def extract(self, message: Any, type_name: str) -> Sequence[float]:
        """Return the tensions of a message from rclpy or rosbags."""
        values = self.values(message, type_name)
        return self.apply(values, getattr(message, "name", ()) if self.order else ())

    def values(self, message: Any, type_name: str) -> list[float]:
        """Return the numbers in a message's field, as they stand."""
        if not self.field:
            return getattr(message, TENSION_FIELDS[type_name]).tolist()
        return [value for path in paths(self.field) for value in numbers(message, path)]

    def apply(self, values: Sequence[float], names: Sequence[str] = ()) -> Sequence[float]:
        """Return the values in the arm's order and in N."""
        if self.order:
            values = [values[_place(entry, names, len(values))] for entry in self.order]
        if self.scale or self.offset:
            scale = _each("tension_scale", self.scale or (1.0,), len(values))
            offset = _each("tension_offset", self.offset or (0.0,), len(values))
            values = [a * value + b for value, a, b in zip(values, scale, offset, strict=True)]
        return values


_OF_TENSIONS = re.compile(r"(--)?(?:tension|tendon)([-_](?:field|order|scale|offset|topic))")


def of_load_cells(text: str) -> str:
    """Return a message about the tensions' flags or parameters, with the load cells' in place."""
    return _OF_TENSIONS.sub(lambda m: ("--load-cell" if m[1] else "load_cell") + m[2], text)


def load_cell_map(
    field: str, order: Sequence[int | str], scale: Sequence[float], offset: Sequence[float]
) -> TensionMap:
    """Return a ``TensionMap`` of load cells, or an error in the words of their parameters."""
    try:
        return TensionMap(field, order, scale, offset)
    except InputError as error:
        raise InputError(of_load_cells(str(error))) from None


def header_stamp(message: Any) -> int:
    """Return a message's stamp in ns, or 0 if it has none."""
    try:
        stamp = getattr(message, "header", message).stamp
        return int(stamp.sec * 1_000_000_000 + stamp.nanosec)
    except AttributeError:
        return 0


def header_frame(message: Any) -> str:
    """Return a message's ``frame_id``, or nothing if it has none."""
    return str(getattr(getattr(message, "header", None), "frame_id", ""))


def pose_values(pose: Any) -> list[float]:
    """Return a Pose as x, y, z, qx, qy, qz, qw."""
    point, turn = pose.position, pose.orientation
    return [point.x, point.y, point.z, turn.x, turn.y, turn.z, turn.w]


def transform_values(stamped: Any) -> list[float]:
    """Return a TransformStamped as x, y, z, qx, qy, qz, qw."""
    point, turn = stamped.transform.translation, stamped.transform.rotation
    return [point.x, point.y, point.z, turn.x, turn.y, turn.z, turn.w]


def twist_values(twist: Any) -> list[float]:
    """Return a Twist as linear x, y, z and angular x, y, z."""
    return [getattr(part, axis) for part in (twist.linear, twist.angular) for axis in "xyz"]


def marker_values(message: Any, scale: float = 1.0) -> list[float]:
    """Return a PoseArray as x1, y1, z1, x2, ..., each times ``scale``."""
    values: list[float] = []
    for pose in message.poses:
        point = pose.position
        values += point.x * scale, point.y * scale, point.z * scale
    return values


def pose_turns(message: Any) -> list[float]:
    """Return the quaternions of a PoseArray as x, y, z, w of each; nothing if none was filled."""
    for pose in message.poses:
        turn = pose.orientation
        if turn.z or turn.y or turn.x:
            turns = (each.orientation for each in message.poses)
            return [part for turn in turns for part in (turn.x, turn.y, turn.z, turn.w)]
    return []


def paths(field: str) -> list[list[str]]:
    """Return the steps of each path in ``motors.force`` or ``left.force, right.force``."""
    return [path.strip().split(".") for path in field.replace("[]", "").split(",")]


def is_array(value: Any) -> bool:
    """Return whether a field's value is an array."""
    return hasattr(value, "__len__") and not isinstance(value, (str, bytes))


def field_names(message: Any) -> list[str]:
    """Return the fields of a message from rclpy or rosbags."""
    listed = getattr(message, "get_fields_and_field_types", None)
    fields = listed() if listed else getattr(message, "__dataclass_fields__", ())
    return [name for name in fields if name[0] != "_"]


def child(message: Any, name: str, what: str) -> Any:
    """Return a field of a message, or of what a stamped message wraps."""
    if name in (fields := field_names(message)):
        return getattr(message, name)
    inner = getattr(message, fields[1]) if len(fields) == 2 and fields[0] == "header" else None
    if name in field_names(inner):
        return getattr(inner, name)
    raise unknown(f"{what} field", name, fields)


def numbers(value: Any, path: Sequence[str], what: str = "tension") -> list[float]:
    """Return all the numbers at the end of a path, which may pass through arrays."""
    if is_array(value):
        return [number for item in value for number in numbers(item, path, what)]
    if path:
        return numbers(child(value, path[0], what), path[1:], what)
    if not isinstance(value, Real):
        raise InputError(f"the {what} field holds {type(value).__name__}, not numbers")
    return [float(value)]


def _place(entry: int | str, names: Sequence[str], count: int) -> int:
    if isinstance(entry, str):
        if entry not in names:
            raise InputError(f"tendon_order names '{entry}', and the message has {list(names)}")
        entry = list(names).index(entry)
    if entry >= count:
        raise InputError(f"tendon_order needs index {entry} (from 0) of only {count} values")
    return entry


def _each(name: str, values: Sequence[float], count: int) -> Sequence[float]:
    if len(values) not in (1, count):
        raise InputError(f"{name} has {len(values)} values for {count} tensions")
    return values if len(values) == count else [values[0]] * count
