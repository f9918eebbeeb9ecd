"""Between arrays and ROS messages."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, TransformStamped

from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.common import Array
from softbot_models.msg import BackboneState, ExternalLoad, TendonTensions
from softbot_models.pipeline.state import State
from softbot_models.recordings.messages.fields import header_stamp

_LOAD_NUMBERS = ("arc_length", "arc_length_deviation", "least_force", "payload", "disagreement")
_CAUSES = {cause.value: cause for cause in Cause}


def doubles(values: Array) -> array[float]:
    """Return a ``float64[]`` in the form that rclpy takes without checking each value."""
    return array("d", values.tobytes())


def stamped(message: Any, stamp: int, frame_id: str) -> Any:
    """Fill a message's header, with the stamp in ns, and return the message."""
    header = message.header
    header.stamp.sec, header.stamp.nanosec = divmod(min(stamp, 2**31 * 10**9 - 1), 10**9)
    header.frame_id = frame_id
    return message


def point(values: Sequence[float]) -> Point:
    """Return x, y, z as a Point."""
    return Point(x=values[0], y=values[1], z=values[2])


def pose(values: Sequence[float]) -> Pose:
    """Return x, y, z, and the quaternion x, y, z, w if it follows, as a Pose."""
    x, y, z, w = values[3:] or (0.0, 0.0, 0.0, 1.0)
    return Pose(position=point(values), orientation=Quaternion(x=x, y=y, z=z, w=w))


def fill_pose(position: Any, turn: Quaternion, values: Sequence[float]) -> None:
    """Write x, y, z into a Point or a Vector3, and x, y, z, w into a Quaternion."""
    position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w = map(float, values)


def fill_transform(
    message: TransformStamped, stamp: int, parent: str, child: str, values: Sequence[float]
) -> TransformStamped:
    """Write the pose of the frame ``child`` in ``parent`` into a message."""
    message.child_frame_id = child
    fill_pose(message.transform.translation, message.transform.rotation, values)
    return stamped(message, stamp, parent)


def tensions_message(stamp: int, tensions: Sequence[float] | Array) -> TendonTensions:
    """Return tensions as a message."""
    return stamped(TendonTensions(tensions=array("d", tensions)), stamp, "")


def markers_message(stamp: int, frame_id: str, markers: Sequence[float] | Array) -> PoseArray:
    """Return the markers' coordinates as a message."""
    poses = [pose(row) for row in np.reshape(markers, (-1, 3)).tolist()]
    return stamped(PoseArray(poses=poses), stamp, frame_id)


def fill_state(message: BackboneState, state: State) -> BackboneState:
    """Write a state into a message that already holds the arc lengths."""
    message.model_id = state.model_id
    message.reset_count = state.reset_count
    message.mode = int(state.mode)
    message.in_range = state.in_range
    message.positions = doubles(state.positions)
    message.orientations = doubles(state.orientations)
    message.velocities = doubles(state.velocities)
    message.inputs = doubles(state.inputs)
    message.state = doubles(state.state)
    message.tip_covariance = doubles(state.tip_covariance)
    return stamped(message, state.stamp, state.frame_id)


def fill_load(message: ExternalLoad, state: State) -> ExternalLoad:
    """Write a state's load into a message."""
    load, force, place = state.load, message.force, message.point
    message.watched, message.touched = bool(load.watched), bool(load.touched)
    message.cause, message.tendon, message.message = int(load.cause), int(load.tendon), load.message
    force.x, force.y, force.z = load.force.tolist()
    place.x, place.y, place.z = load.point.tolist()
    message.force_covariance[:] = load.force_covariance.ravel()
    for name in _LOAD_NUMBERS:
        setattr(message, name, float(getattr(load, name)))
    return stamped(message, state.stamp, state.frame_id)


def read_load(message: ExternalLoad) -> Load:
    """Return a message as a load. A cause that this release lacks becomes the unknown one."""
    force, place = message.force, message.point
    return Load(
        message.watched,
        message.touched,
        _CAUSES.get(message.cause, Cause.UNKNOWN),
        message.tendon,
        np.array([force.x, force.y, force.z]),
        np.reshape(message.force_covariance, (3, 3)),
        point=np.array([place.x, place.y, place.z]),
        message=message.message,
        **{name: getattr(message, name) for name in _LOAD_NUMBERS},
    )


def read_state(message: BackboneState) -> State:
    """Return a message as a state. An array of the wrong size stays flat, to be refused later."""

    def rows(values: array[float], width: int) -> Array:
        flat = np.frombuffer(values)
        return flat if len(flat) % width else flat.reshape(-1, width)

    return State(
        header_stamp(message),
        message.header.frame_id,
        message.model_id,
        message.reset_count,
        message.mode,
        message.in_range,
        rows(message.positions, 3),
        rows(message.orientations, 4),
        rows(message.velocities, 3),
        np.frombuffer(message.inputs),
        np.frombuffer(message.state),
        rows(message.tip_covariance, 3),
    )
