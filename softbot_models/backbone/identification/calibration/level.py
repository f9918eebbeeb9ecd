"""The prior that a capture frame is level: one of its axes is vertical.

Markers hardly tell a tilt of the base from a shift, a bent backbone and their own offsets, so a
small error of the rod tilts the fitted base, and the backbone's tip moves by millimetres. Gravity
shows that tilt, if its direction in the capture frame is known.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models import differences
from softbot_models.backbone.identification.calibration.unknowns import Setup, Unknowns
from softbot_models.backbone.identification.least_squares import Noise, Problem
from softbot_models.common import Array

#: Of the slope, in rad. A spirit level is that good; the loss lets go of a frame that had none.
SLOPE = Noise(scale=0.012, deviation=0.003)
_MEANT = 0.1  # rad. An axis that is nearer to the vertical was meant to be vertical


def is_level(setup: Setup) -> bool:
    """Return whether an axis of the capture frame is nearly along gravity."""
    return any(setup.arm.gravity) and bool(np.linalg.norm(_slope(setup)) < _MEANT)


def with_slope(problem: Problem, unknowns: Unknowns) -> Problem:
    """Return the problem with the capture frame's slope (1, 1, 2) in rad as its last errors.

    Args:
        problem: Its values begin with the unknowns.
        unknowns: Give gravity and the capture frame.
    """
    own = np.flatnonzero(unknowns.among("gravity", "capture.turn"))

    def slope(own_values: Array) -> Array:
        values = np.zeros(unknowns.size)
        values[own] = own_values
        return _slope(unknowns.setup(values))

    def errors(values: Array) -> list[Array]:
        return [*problem.errors(values), slope(values[own])[None, None]]

    def jacobians(values: Array, free: Array) -> list[Array]:
        whole = np.zeros((1, 1, 2, len(values)))
        whole[..., own] = differences.jacobian(
            lambda points: np.array([slope(point) for point in points]), values[own]
        )
        return [*problem.jacobians(values, free), whole[..., free]]

    return Problem(errors, jacobians)


def _slope(setup: Setup) -> Array:
    """Return the direction of gravity (2,) across the capture frame's most vertical axis."""
    down = Rotation.from_rotvec(setup.capture.turn).apply(setup.arm.gravity)
    return np.delete(down, np.abs(down).argmax()) / np.linalg.norm(down)
