"""Levenberg-Marquardt for problems whose cost and normal equations come from one evaluation."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from softbot_models.common import Array


class Quadratic(NamedTuple):
    """A cost near a point: cost + 2 gradient . step + step . curvature . step."""

    cost: float
    gradient: Array
    curvature: Array

    def with_prior(self, values: Array, weights: Array) -> Quadratic:
        """Add the weighted squares of the values."""
        return Quadratic(
            self.cost + float(weights @ values**2),
            self.gradient + weights * values,
            self.curvature + np.diag(weights),
        )

    def step(self, free: Array, damping: float | Array = 0.0) -> Array:
        """Return the best step of the free values."""
        curvature = (self.curvature + np.diag(damping * np.ones(len(free))))[np.ix_(free, free)]
        scale = 1 / np.sqrt(np.diag(curvature))
        scaled = curvature * np.outer(scale, scale) + 1e-13 * np.eye(len(scale))
        step = np.zeros(len(free))
        step[free] = -scale * scipy.linalg.lu_solve(
            scipy.linalg.lu_factor(scaled), scale * self.gradient[free]
        )
        return step


def descend(
    evaluate: Callable[[Array], Quadratic | None],
    values: Array,
    here: Quadratic,
    prior: Array,
    free: Array,
    evaluations: int,
    tolerance: float,
) -> tuple[Array, Quadratic]:
    """Return better values and their quadratic, which like ``here`` is without the prior.

    ``evaluate`` returns None where the model fails. The descent ends when a full step promises
    less than ``tolerance`` of the cost.
    """
    damping = 0.0
    for _ in range(evaluations):
        total = here.with_prior(values, prior)
        if -total.gradient @ total.step(free) < tolerance * total.cost:
            break
        step = total.step(free, damping * prior)
        there = evaluate(values + step)
        if there is not None and there.cost + prior @ (values + step) ** 2 < total.cost:
            values, here, damping = values + step, there, damping / 10
            continue
        # Damp in the prior's own metric, until the step is a third as long as the one that failed.
        length = prior @ step**2
        while damping < 1e15 and prior @ total.step(free, damping * prior) ** 2 > length / 9:
            damping = max(10 * damping, 1.0)
    return values, here
