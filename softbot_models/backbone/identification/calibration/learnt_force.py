"""A force for what the rod lacks: linear in the low modes, their rates and the inputs."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from softbot_models.backbone.identification.least_squares import Fit
from softbot_models.common import Array
from softbot_models.rod import Rod

_BEND = 0.1  # rad by which a weight of 1 bends the arm, when its feature is 1
_MOST_PAIRS = 4
_SPREADS = (1e-6, 0.01, 0.03, 0.1, 0.3, 1.0)  # of the weights' prior; the first stands for no force


class LearntForce:
    """f = K Phi W [a; a' / omega; u; 1], with Phi the lowest modes and a their amplitudes in rad.

    The inputs u are scaled to their range. The weights W start from zero.

    Args:
        rod: Gives the modes, the stiffness K and the first natural rate omega.
        moving: Whether the data shows rates.
    """

    def __init__(self, rod: Rod, moving: bool) -> None:
        count = 2 * min(len(rod.mesh.breaks), _MOST_PAIRS)
        modes = rod.modes()[1][:, :count] / np.sqrt(rod.length)
        by_mode = 1 / (1 + np.arange(count) // 2)
        self._forces = _BEND * rod.elastic_stiffness @ modes * by_mode
        loads = rod.elastic_stiffness @ modes
        amplitudes = np.linalg.solve(modes.T @ loads, loads.T)
        rates = amplitudes[: 2 * moving] / rod.lowest_rate
        least, most = rod.arm.input_range
        inputs = (
            np.column_stack([np.eye(len(least)), -(least + most) / 2]) / (most - least)[:, None]
        )
        self._features = scipy.linalg.block_diag(
            amplitudes, rates, np.vstack([inputs, np.eye(len(least) + 1)[-1]])
        )
        self.size = count * len(self._features)

    def matrix(self, weights: Array) -> Array | None:
        """Return the force per [q; rates; inputs; 1] for weights (size,), or None if all are 0."""
        if not weights.any():
            return None
        return self._forces @ weights.reshape(self._forces.shape[1], -1) @ self._features


def cross_validate(fit: Fit, weights: Array) -> tuple[float, float]:
    """Return the narrowest prior of the weights that predicts left-out samples about best.

    Args:
        fit: Of any simulation with the force, in which the weights are free.
        weights: Which of the fit's values (size,) they are.

    Returns:
        The prior's standard deviation, and the least error as a share of that without the force.
    """
    priors = [np.where(weights, spread, fit.spreads) for spread in _SPREADS]
    scores = np.array([fit.weighed(errors).std() for errors in fit.left_out(priors)])
    return _SPREADS[np.argmax(scores <= 1.02 * scores.min())], float(scores.min() / scores[0])
