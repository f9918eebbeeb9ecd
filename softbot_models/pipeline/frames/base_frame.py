"""Bringing the carrier's twist and the plate's pose into the arm's base frame. Stamps are in ns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array
from softbot_models.pipeline.frames.own_frames import CAPTURE
from softbot_models.pipeline.frames.poses import matrix_of, pose_of
from softbot_models.pipeline.frames.transforms import TransformBuffer, frame_name

_WORLD_FRAMES = ("earth", "map", "odom", "world")
_BODY_FRAMES = ("base_link", "base_footprint")


def is_base(frame_id: str, base: str) -> bool:
    """Return whether a message's frame is the base frame. An empty name is."""
    return not frame_id or frame_id == base or frame_name(frame_id) == frame_name(base)


def shapes_frame(model: BackboneModel, frame_id: str, capture_frame: str, prefix: str) -> str:
    """Return the name of the frame that a model's positions are in.

    With an arm that is the base frame. A model from data alone has none, and stays in the capture
    frame of its fit. Unless a parameter names that, it gets a name that no other frame has.

    Args:
        model: Any fitted model.
        frame_id: The parameter. The name of a base, as its default is, names no capture frame.
        capture_frame: The parameter; may be empty.
        prefix: Of the predictor's own frames.
    """
    if model.mechanics:
        return frame_id
    return capture_frame or (prefix + CAPTURE if "base" in frame_id.lower() else frame_id)


def misnamed(model: BackboneModel, frame_id: str, capture_frame: str) -> str:
    """Return why TF cannot be trusted to place the states of a model from data alone, or "".

    Args:
        model: Any fitted model.
        frame_id: The states' frame.
        capture_frame: The parameter of the node that asks; may be empty.
    """
    if model.mechanics:
        return ""
    if frame_id.endswith(CAPTURE):
        return (
            "the model was fitted from data alone, so its positions are in the capture frame, whose"
            " name is not known; give it as the predictor's capture_frame"
        )
    if not is_base(capture_frame, frame_id):
        return (
            f"the model was fitted from data alone, and its states are in '{frame_id[:80]}', but"
            f" this node's capture_frame is '{capture_frame[:80]}'"
        )
    return ""


def twist_in_base(
    transforms: TransformBuffer, twist: Array, frame_id: str, stamp: int, base: str
) -> Array:
    """Return the twist of the base in its own frame, or raise ``UnknownFrame``.

    With the frame's pose (R, p) in the base, w' = R w and v' = R v + p x w'. In a frame that is
    fixed in the world, v already is the velocity of the base's origin, and v' = R v.

    Args:
        transforms: The tree that connects the two frames.
        twist: (6,) v in m/s and w in rad/s, along the axes of ``frame_id``.
        frame_id: A frame on the carrier, or one that is fixed in the world.
        stamp: The twist's.
        base: The name of the base frame.
    """
    matrix = transforms.lookup(base, frame_id, stamp)
    linear, angular = twist.reshape(2, 3) @ matrix[:3, :3].T
    if not _fixed_in_world(transforms, frame_id, base):
        linear = linear + np.cross(matrix[:3, 3], angular)
    return np.concatenate([linear, angular])


def _fixed_in_world(transforms: TransformBuffer, frame_id: str, base: str) -> bool:
    """It is if its name says so, or if it is the root of a tree in which the base moves."""
    name = frame_id.rpartition("/")[2]
    if name in _WORLD_FRAMES + _BODY_FRAMES:
        return name in _WORLD_FRAMES
    route = transforms.route(base, frame_id)
    return bool(route and route.moving and transforms.is_root(frame_id))


class StandingPose:
    """The pose of something that stands still, such as the plate, in a frame that may move.

    From its own stamp on, it is fixed in the nearest common ancestor of its frame and the base.

    Args:
        transforms: The tree that connects the frames.
        pose: x, y, z in m, and the quaternion x, y, z, w.
        frame_id: The frame that it is given in.
        stamp: When it was measured.
    """

    def __init__(
        self, transforms: TransformBuffer, pose: Sequence[float], frame_id: str, stamp: int
    ) -> None:
        self._transforms, self._matrix = transforms, matrix_of(pose)
        self._frame, self._stamp = frame_id, stamp
        self._anchored: tuple[str, Array] | None = None  # outlasts the buffer's history

    def in_base(self, base: str, stamp: int) -> tuple[list[float], bool]:
        """Return the pose in ``base`` at a stamp, and whether transforms follow the base's motion.

        Raises ``UnknownFrame`` if a transform is missing.
        """
        transforms, anchor = self._transforms, self._anchor(base)
        if self._anchored and self._anchored[0] == anchor:
            placed = self._anchored[1]
        else:
            placed = transforms.lookup(anchor, self._frame, self._stamp) @ self._matrix
            self._anchored = (anchor, placed) if self._moves(anchor, self._frame) else None
        return pose_of(transforms.lookup(base, anchor, stamp) @ placed), self._moves(base, anchor)

    def awaits(self, base: str, stamp: int, slack: int) -> bool:
        """Return whether a transform that ``in_base`` needs is on its way, as the buffer does."""
        transforms = self._transforms
        if (route := transforms.route(base, self._frame)) is None:
            return transforms.awaits(base, self._frame, stamp)
        return transforms.awaits(base, route.ancestor, stamp, slack) or (
            self._anchored is None
            and transforms.awaits(route.ancestor, self._frame, self._stamp, slack)
        )

    def _anchor(self, base: str) -> str:
        route = self._transforms.route(base, self._frame)
        return route.ancestor if route else base

    def _moves(self, target: str, source: str) -> bool:
        route = self._transforms.route(target, source)
        return bool(route and route.moving)
