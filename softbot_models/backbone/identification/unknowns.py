"""What calibration may change, as numbers that are each about 1 for a plausible error."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.alignment import Alignment
from softbot_models.common import Array
from softbot_models.rod import Arm, Rod

# One unit of each: a factor's logarithm, or as the comment says.
_STIFFNESS, _TWIST, _MASS, _DAMPING, _DRAG, _HOLE_OFFSET = 0.3, 0.2, 0.1, 0.8, 0.7, 0.08
_PAYLOAD = 0.15  # of the arm's mass and payload
_HOLE_ANGLE = 5.0  # degrees
_MARKER_OFFSET = 0.02  # of the length
_FRAME = 10.0  # rad, and lengths: the frame may be any
_LAG = 1.0  # s


class Unknowns:
    """All zeros is the description, seen by an ideal capture system in the base frame."""

    def __init__(self, drawing: Arm, arc_lengths: Array) -> None:
        self.drawing, self._arc_lengths = drawing, arc_lengths
        sizes = [6 + 2 * len(drawing.tendons), 6, 1, 3 * len(arc_lengths)]
        edges = np.cumsum([0, *sizes]).tolist()
        self.physical, self.frame, self.lag, self.offsets = map(slice, edges, edges[1:])
        self.size = edges[-1]
        # No real arm is undamped, and a logarithm cannot leave zero.
        rate = Rod(drawing, shapes=3).modes()[0][0]
        self._damping = drawing.damping or 0.04 * drawing.bending_stiffness / rate
        self._drag = drawing.drag or 0.02 * drawing.mass / drawing.length**2

    def start(self, alignment: Alignment) -> Array:
        """Return the values of a first guess."""
        values, transform = np.zeros(self.size), alignment.capture_from_base
        values[0] = np.log(alignment.stiffness) / _STIFFNESS
        turn = Rotation.from_matrix(transform[:3, :3]).as_rotvec()
        values[self.frame] = np.append(turn, transform[:3, 3] / self.drawing.length) / _FRAME
        values[self.lag] = alignment.lag / _LAG
        return values

    def arm(self, values: Array) -> Arm:
        """Return the arm. A payload below zero is taken as a lighter backbone."""
        drawing = self.drawing
        stiffness, twist, mass, payload, damping, drag, *holes = np.clip(
            values[self.physical], -30, 30
        )
        payload = drawing.payload + payload * _PAYLOAD * (drawing.mass + drawing.payload)
        lighter = np.exp(4 * min(payload, 0.0) / drawing.mass)
        tendons = [
            replace(
                tendon,
                offset=tendon.offset * np.exp(offset * _HOLE_OFFSET),
                angle_deg=tendon.angle_deg + angle * _HOLE_ANGLE,
            )
            for tendon, offset, angle in zip(drawing.tendons, holes[::2], holes[1::2], strict=True)
        ]
        return replace(
            drawing,
            youngs_modulus=drawing.youngs_modulus * np.exp(stiffness * _STIFFNESS),
            shear_modulus=drawing.shear_modulus * np.exp(stiffness * _STIFFNESS + twist * _TWIST),
            mass=drawing.mass * np.exp(mass * _MASS) * lighter,
            payload=max(payload, 0.0),
            damping=self._damping * np.exp(damping * _DAMPING),
            drag=self._drag * np.exp(drag * _DRAG),
            tendons=tuple(tendons),
        )

    def capture(self, values: Array) -> Capture:
        """Return the capture system."""
        length, frame, transform = self.drawing.length, values[self.frame] * _FRAME, np.eye(4)
        transform[:3, :3] = Rotation.from_rotvec(frame[:3]).as_matrix()
        transform[:3, 3] = frame[3:] * length
        offsets = values[self.offsets].reshape(-1, 3) * _MARKER_OFFSET * length
        return Capture(self._arc_lengths, offsets, transform, float(values[self.lag][0] * _LAG))
