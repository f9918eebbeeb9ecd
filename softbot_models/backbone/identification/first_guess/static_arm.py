"""The described arm at rest, without friction, set beside measured poses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess.poses import Poses
from softbot_models.backbone.identification.registration import best_frame, moved, typical_distance
from softbot_models.common import Array, InputError
from softbot_models.rod import Arm, Rod, plain_arm
from softbot_models.rod.integrator import Integrator

_MAX_FAILED = 0.15  # of the poses without a rest, at which a trial is given up
_MAX_INPUT = 10.0  # times the drive's range. Beyond it, seeking a rest takes long and fails.
# Standard deviations of a built arm from its drawing.
_BEND = 0.03  # rad of rest curvature, over the whole length
_HOLE_ANGLE = 4.0  # degrees
_HOLE_OFFSET = 0.07  # of the offset
_SLACK = 0.1  # of the offset: a motor's zero is off by the pull that bends this many rad


class Trial(NamedTuple):
    """A stiffness, a gravity and a frame, and how near they bring the arm to the poses."""

    stiffness: float  # times the drawing's
    gravity: Array  # (3,) m/s^2 in the base frame
    frame: Array  # (4, 4), capture_from_base
    error: float  # m; infinite if the rod finds no rest
    cost: float = 0.0  # chi^2, with the prices of another frame and gravity, if it was ranked


class StaticArm:
    """Predicts the markers of a drawing at rest.

    Args:
        drawing: The arm as described.
        capture: Gives the markers' arc lengths and offsets.
    """

    def __init__(self, drawing: Arm, capture: Capture) -> None:
        self.drawing = replace(drawing, friction=0.0)
        self.gravity = np.array(drawing.gravity)
        #: In the drive's unit: no rest is sought under an input of a greater size.
        self.max_input = _MAX_INPUT * np.abs(drawing.input_range).max(initial=0.0)
        self._rod = Rod(plain_arm(self.drawing), shapes=3)
        self._stations, self._offsets = self._rod.stations(capture.arc_lengths), capture.offsets

    def markers(self, inputs: Array, stiffness: float, gravity: Array) -> Array:
        """Return (poses, markers, 3) in m in the base frame, NaN where the rod finds no rest.

        Args:
            inputs: (poses, inputs), in the drive's unit.
            stiffness: A factor on the drawing's moduli.
            gravity: (3,) in m/s^2 in the base frame.
        """
        return self._markers(adjusted(self.drawing, stiffness, gravity), inputs)

    def trial(self, poses: Poses, stiffness: float, gravity: Array) -> Trial:
        """Return the trial of a stiffness and a gravity, as for ``markers``, in its best frame."""
        predicted = self.markers(poses.inputs, stiffness, gravity)
        frame = best_frame(predicted, poses.markers)
        error = typical_distance(moved(frame, predicted), poses.markers)
        return Trial(stiffness, gravity, frame, error)

    def tolerances(self, inputs: Array, trial: Trial) -> Array:
        """Return how far each usual fault of a built arm moves a trial's markers.

        The result is (poses, markers, 3, faults), in m in the base frame per standard deviation.
        """
        arm = adjusted(self.drawing, trial.stiffness, trial.gravity)
        nominal = self._markers(arm, inputs)
        moves = [self._markers(other, inputs) - nominal for other in _faulty(arm)]
        return np.nan_to_num(np.stack(moves, axis=-1))

    def _markers(self, arm: Arm, inputs: Array) -> Array:
        rod = self._rod.varied(plain_arm(arm))
        integrator = Integrator(rod, max_step=1.0, stages=1)
        shapes, failed = np.full((len(inputs), rod.size), np.nan), 0
        for index, row in enumerate(inputs):
            if np.abs(row).max(initial=0.0) <= self.max_input:
                with suppress(InputError):
                    pulls = row if arm.plain else arm.pulled(row)
                    shapes[index] = integrator.rest(pulls)[rod.layout.coordinates]
                    continue
            if (failed := failed + 1) > _MAX_FAILED * len(inputs):
                break
        return self._stations.carried(shapes, self._offsets)


def adjusted(drawing: Arm, stiffness: float, gravity: Array) -> Arm:
    """Return the drawing with E and G times a factor, under another gravity (3,) in m/s^2."""
    sections = tuple(
        replace(
            s,
            youngs_modulus=stiffness * s.youngs_modulus,
            shear_modulus=stiffness * s.shear_modulus,
        )
        for s in drawing.sections
    )
    return replace(drawing, sections=sections, gravity=tuple(gravity.tolist()))


def _faulty(arm: Arm) -> Iterator[Arm]:
    """Yield the arm with one fault at a time: a bent backbone, a hole or a motor's zero."""
    for bend in np.eye(2) * _BEND / arm.length:
        bent = [replace(s, rest_curvature=tuple(s.rest_curvature + bend)) for s in arm.sections]
        yield replace(arm, sections=tuple(bent))
    for index, tendon in enumerate(arm.tendons):
        faults = [
            replace(tendon, angle_deg=tendon.angle_deg % 360 + _HOLE_ANGLE),
            replace(tendon, offset=tendon.offset * (1 - _HOLE_OFFSET)),
        ]
        if arm.motor_driven:
            faults.append(replace(tendon, pull_offset=tendon.pull_offset - _SLACK * tendon.offset))
        for fault in faults:
            yield replace(arm, tendons=(*arm.tendons[:index], fault, *arm.tendons[index + 1 :]))
