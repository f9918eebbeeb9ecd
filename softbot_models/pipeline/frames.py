"""Bringing the carrier's twist and the plate's pose into the arm's base frame."""

from __future__ import annotations

from softbot_models.common import Array


class UnknownFrame(Exception):
    """A message is in a frame whose place relative to the base is not known."""


def to_base_frame(topic: str, values: Array, frame_id: str, base: str) -> Array:
    """Return a message's values in the base frame, or raise ``UnknownFrame``.

    ``values`` is the twist (6,) or the pose (7,) from ``topic``, in the frame ``frame_id``. An
    empty name is that of ``base``, and a leading slash does not count. No transform is looked up,
    so any other frame is unknown. Every twist and pose passes through here before it is used.
    """
    if frame_id and frame_id.lstrip("/") != base.lstrip("/"):
        raise UnknownFrame(
            f"{topic} is in the frame '{frame_id[:80]}', not in the base frame '{base[:80]}', "
            "and no transform is looked up"
        )
    return values
