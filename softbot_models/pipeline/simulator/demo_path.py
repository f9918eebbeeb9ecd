"""A path that any arm's tip can follow, for `softbot demo --control`."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import CubicSpline

from softbot_models.backbone import BackboneModel, planning
from softbot_models.common import Array

_RADIUS = 0.15  # of the arm's length
_KNOTS = 16
_LAP_TIME = 4.0  # s
_RAMP = 0.5  # s, the time constant of speeding up and slowing down
_STEP = 0.02  # s
_PRETENSION = 0.05  # of a tension's range, which leaves the controller room on both sides


def demo_path(model: BackboneModel, duration: float) -> tuple[Array, Array]:
    """Return times (points,) in s and positions (points, 3) in m, from rest to rest.

    It goes round the reachable points that are nearest to a circle about the tip at rest.
    """
    assert model.mechanics is not None
    low, high = model.input_range
    least = None if model.mechanics.arm.motor_driven else low + _PRETENSION * (high - low)
    rest = planning.rest_state(model, np.clip(0.0, low, high))
    positions = model.readout.shape(rest)[0]
    tangent = positions[-1] - positions[-2]
    across = np.linalg.svd(tangent[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, _KNOTS + 1)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])[:-1] @ across
    # An arm that bends cannot keep its length along the tangent: on an arc it loses 2 r^2 / 3 L.
    centre = (
        positions[-1]
        - tangent / np.linalg.norm(tangent) * model.mechanics.arm.length * _RADIUS**2 / 1.5
    )
    targets = centre + _RADIUS * model.mechanics.arm.length * circle
    tips = [planning.solve_tensions(model, target, least).tip for target in targets]
    loop = CubicSpline(angles, [*tips, tips[0]], bc_type="periodic")
    times = np.arange(0, duration + _STEP / 2, _STEP)
    pace = (np.tanh(times / _RAMP) * np.tanh((times[-1] - times) / _RAMP)) ** 2
    return times, loop(2 * np.pi * np.cumsum(pace) * _STEP / _LAP_TIME)
