"""The frames that the predictor broadcasts. Each is a child of the base frame."""

from __future__ import annotations

import re

import numpy as np
from transforms3d.axangles import axangle2aff

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.readout.base import Readout
from softbot_models.common import Array
from softbot_models.pipeline.frames.poses import inverse, pose_of
from softbot_models.pipeline.state import State

TIP, CAPTURE, UPRIGHT = "backbone_tip", "backbone_capture", "backbone_upright"
_SECTION = "backbone_section_"
_OWN = re.compile(rf"({TIP}|{CAPTURE}|{UPRIGHT}|{_SECTION}\d+)$")


def is_own_frame(frame_id: str) -> bool:
    """Return whether some predictor broadcasts a frame, going by its name."""
    return bool(_OWN.search(frame_id))


def frame_prefix(given: str, namespace: str) -> str:
    """Return what the frames' names start with: ``given``, or else a node's namespace."""
    return (given or f"{namespace.rstrip('/')}/").lstrip("/")


class OwnFrames:
    """The poses of a model's frames. One fitted from data alone has only the tip."""

    def __init__(self, model: BackboneModel) -> None:
        self.names = [TIP]  # without their prefix
        self._fixed: list[list[float]] = []
        self._readout: Readout | None = None
        if model.mechanics:
            arm = model.mechanics.arm
            sections = [f"{_SECTION}{count}" for count in range(1, len(arm.sections) + 1)]
            self.names = [*sections, TIP, CAPTURE, UPRIGHT]
            self._fixed = [
                pose_of(inverse(model.capture.capture_from_base)),
                pose_of(_upright(np.array(arm.gravity))),
            ]
            self._joints = arm.section_ends[:-1]
            if len(self._joints):
                self._readout = model.readout

    def poses(self, state: State) -> list[list[float]]:
        """Return x, y, z (m) and a quaternion x, y, z, w in the state's frame, for each name."""
        turn = state.orientations[-1].tolist() if len(state.orientations) else [0.0, 0.0, 0.0, 1.0]
        tip = [*state.positions[-1].tolist(), *turn]
        if not self._fixed:
            return [tip]
        joints = []
        if self._readout:
            rotations = self._readout.frames(state.state, self._joints)
            positions = self._readout.positions(state.state, self._joints)
            joints = [pose_of(each) for each in np.dstack([rotations, positions])]
        return [*joints, tip, tip, *self._fixed]


def _upright(gravity: Array) -> Array:
    """Return the least rotation (4, 4) that turns z against gravity."""
    x, y, z = -gravity
    angle = np.arctan2(np.hypot(x, y), z) if gravity.any() else 0.0
    return axangle2aff([-y, x, 0] if x or y else [1, 0, 0], angle)
