"""Aiming at the nearest point when a target is out of reach."""

from __future__ import annotations

import contextlib
import math

import numpy as np

from softbot_models.backbone import BackboneModel, planning
from softbot_models.common import Array, InputError
from softbot_models.control.options import Limits

_FAR = 0.02  # of the arm's size; the plan itself copes with a smaller miss
_LASTING = 0.4  # s; a tip that only lags has caught up by then
_INTERVAL = 1.0  # s between two searches, each of which takes several periods


class Reach:
    """Searches the statics once the tip stays far from its reference, and keeps the answer.

    Args:
        size: Of the arm, in m.
    """

    def __init__(self, size: float) -> None:
        self._far = _FAR * size
        self._goal, self._offset = np.full(3, np.inf), np.zeros(3)
        self._missed, self._since = 0.0, _INTERVAL

    def offset(self, goal: Array) -> Array:
        """Return the way (3,) in m from a goal (3,) to the point to aim at, as far as is known."""
        return self._offset * (math.dist(goal, self._goal) < self._far)

    def is_due(self, goal: Array, error: float, seconds: float) -> bool:
        """Take the tip's distance (m) from its reference, some seconds after the last."""
        self._missed = (self._missed + seconds) * (error > self._far)
        self._since += seconds
        known = math.dist(goal, self._goal) < self._far
        return self._missed >= _LASTING and self._since >= _INTERVAL and not known

    def search(self, model: BackboneModel, goal: Array, limits: Limits, inputs: Array) -> None:
        """Find the point at rest that is nearest to a goal (3,) in m, from the present inputs."""
        self._goal, self._offset, self._since = goal, np.zeros(3), 0.0
        with contextlib.suppress(InputError):  # the plan then goes on trying for the goal itself
            nearest = planning.solve_tensions(model, goal, limits.low, limits.high, present=inputs)
            self._offset = (nearest.tip - goal) * (nearest.distance > self._far / 2)
