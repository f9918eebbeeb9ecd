"""Derivatives by finite differences."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from softbot_models.common import Array

#: Of a value's typical scale. A larger step straddles a tendon going slack, and a smaller one
#: amplifies the rounding of the solvers.
STEP = 1e-6


def jacobian(
    function: Callable[[Array], Array],
    point: Array,
    scale: Array | float = 1.0,
    central: bool = False,
) -> Array:
    """Return df/dx (..., n), as (f(x + h) - f(x)) / h with h = ``STEP`` times the scale.

    Args:
        function: Takes a batch of points (batch, n), and returns their values (batch, ...).
        point: (n,), x.
        scale: One for all or (n,), the typical size of each value of x, in its unit.
        central: Whether to take (f(x + h) - f(x - h)) / 2 h, at twice the cost.
    """
    steps = np.full(len(point), STEP) * scale
    ahead = np.diag(steps)
    values = function(point + np.vstack([ahead, -ahead if central else 0 * steps]))
    change = np.moveaxis(values[: len(point)] - values[len(point) :], 0, -1)
    return change / (2 * steps if central else steps)
