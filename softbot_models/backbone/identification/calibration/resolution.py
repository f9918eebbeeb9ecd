"""How finely an arm must be simulated."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod import Arm, Rod
from softbot_models.rod.integrator import Integrator

_TIME_STEPS = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002)
_STEP_ANGLE = 0.32  # rad of the first mode in one step
_SHAPES = (3, 4, 5, 6, 8)
_CLOSE = 5e-4  # of the length


class Resolution(NamedTuple):
    """Of the rod's simulation."""

    shapes: int
    step: float  # s
    substeps: int = 1


def time_step_for(arm: Arm) -> float:
    """Return a round step (s) of about a 25th of the first mode's period."""
    rate = Rod(arm, shapes=4).lowest_rate
    for step in _TIME_STEPS:
        if rate * step <= _STEP_ANGLE:
            return step
    raise InputError(f"the arm's first mode, {rate / 2 / np.pi:.0f} Hz, is too fast for a soft arm")


def shapes_for(arm: Arm, inputs: Array) -> int:
    """Return the fewest shapes that give the tip at rest under rows of inputs, nearly as 8 do."""

    def tips(shapes: int) -> Array:
        rod = Rod(arm, shapes=shapes)
        integrator, tip = Integrator(rod), rod.stations([arm.length])
        rests = np.array([integrator.rest(row) for row in inputs[:: len(inputs) // 12 + 1]])
        return tip.positions(rests[:, rod.layout.coordinates])[:, 0]

    exact = tips(_SHAPES[-1])
    for shapes in _SHAPES[len(Rod(arm, shapes=3).mesh.breaks) == 2 : -2]:
        if np.median(np.linalg.norm(tips(shapes) - exact, axis=1)) < _CLOSE * arm.length:
            return shapes
    return _SHAPES[-2]
