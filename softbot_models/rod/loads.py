"""Forces that an arm's description does not have, for trying a fit against them."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array
from softbot_models.rod.description import Arm
from softbot_models.rod.kinematics import Configuration
from softbot_models.rod.mechanics import Load, Rod


def spring_at(rod: Rod, arc_length: float, stiffness: Array, stretch: float) -> Load:
    """Return a spring along the vector ``stiffness`` (N/m), stretched (m) at a straight rod."""
    station, size = rod.stations([arc_length]), float(np.linalg.norm(stiffness))
    direction = stiffness / size

    def load(q: Array, configuration: Configuration, rates: Array, tensions: Array) -> Array:
        moved = (
            (station.integral @ configuration.tangents)[..., 0, :] - (0, 0, arc_length)
        ) @ direction
        lever = direction @ station.linear_jacobian(configuration)[..., 0, :, :]
        return size * (stretch - moved)[..., None] * lever

    return load


def tendon_friction(rod: Rod, arm: Arm, coefficient: float, slip_speed: float = 2e-3) -> Load:
    """Return capstan friction, which weakens a tendon pulled in and tightens one let out.

    The sign of the sliding is smoothed over ``slip_speed`` (m/s).
    """
    shapes, mesh = rod.kinematics.shapes, rod.mesh
    stretch = (
        arm.holes[:, 1, None, None] * shapes[:, 0] - arm.holes[:, 0, None, None] * shapes[:, 1]
    )
    beyond = mesh.weights - rod.kinematics.integral

    def load(q: Array, configuration: Configuration, rates: Array, tensions: Array) -> Array:
        curvature = np.linalg.norm(np.einsum("sin,...n->...si", shapes[:, :2], q), axis=-1)
        sliding = np.einsum("rs,tsn,...n->...tr", beyond, stretch, rates)
        wrap = (np.tanh(sliding / slip_speed) * curvature[..., None, :]) @ rod.kinematics.integral.T
        extra = tensions[..., None] * np.expm1(coefficient * wrap)
        return -np.einsum("...ts,s,tsn->...n", extra, mesh.weights, stretch)

    return load
