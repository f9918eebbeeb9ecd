"""Taking numbers out of the messages that a lab publishes, live or in a bag."""

from __future__ import annotations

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
        if self.field:
            paths = self.field.replace("[]", "").split(",")
            values = [v for path in paths for v in _numbers(message, path.strip().split("."))]
        else:
            values = getattr(message, TENSION_FIELDS[type_name]).tolist()
        return self.apply(values, getattr(message, "name", ()) if self.order else ())

    def apply(self, values: Sequence[float], names: Sequence[str] = ()) -> Sequence[float]:
        """Return the values in the arm's order and in N."""
        if self.order:
            values = [values[_place(entry, names, len(values))] for entry in self.order]
        if self.scale or self.offset:
            scale = _each("tension_scale", self.scale or (1.0,), len(values))
            offset = _each("tension_offset", self.offset or (0.0,), len(values))
            values = [a * value + b for value, a, b in zip(values, scale, offset, strict=True)]
        return values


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


def _numbers(value: Any, path: Sequence[str]) -> list[float]:
    if hasattr(value, "__len__") and not isinstance(value, (str, bytes)):
        return [number for item in value for number in _numbers(item, path)]
    if not path:
        if not isinstance(value, Real):
            raise InputError(f"the tension field holds {type(value).__name__}, not numbers")
        return [float(value)]
    listed = getattr(value, "get_fields_and_field_types", None)
    fields = listed() if listed else getattr(value, "__dataclass_fields__", ())
    if path[0] not in fields:
        raise unknown("tension field", path[0], [name for name in fields if name[0] != "_"])
    return _numbers(getattr(value, path[0]), path[1:])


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
