"""The exact large deflection of a cantilever under dead loads across the unloaded beam.

With s the arc length over L, the slope obeys theta'' = -(tip + uniform (1 - s)) cos(theta), with
theta(0) = theta'(1) = 0. It is solved by Newton's method on Chebyshev points.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from softbot_models.common import Array, InputError
from softbot_models.deflection.curves import Curves

#: Up to here the branch that starts from no load has no fold, whatever the two loads' ratio.
MAX_LOAD = 100.0
_TOLERANCE = 1e-10  # of the last Newton step and of the last Chebyshev terms, relative
_GROWTH = 1.6  # of the load from one stage to the next
_CHUNK = 256


class Collocation:
    """Chebyshev points from the wall to the tip."""

    def __init__(self, count: int) -> None:
        self.points = (1 - np.cos(np.pi * np.arange(count) / (count - 1))) / 2
        self.to_series = np.linalg.inv(chebyshev.chebvander(2 * self.points - 1, count - 1))
        self._antiderivative = chebyshev.chebint(self.to_series, lbnd=-1) / 2
        inner = self.integral(self.points)
        self.weights = inner[-1]
        #: From the shear across the beam to the slope.
        self.green = inner @ (self.weights - inner)

    def integral(self, stations: Array) -> Array:
        """Return the matrix that integrates values at the points from the wall to each station."""
        angles = np.arccos(np.clip(2 * stations - 1, -1, 1))
        rows = np.cos(angles[:, None] * np.arange(len(self.points) + 1)) @ self._antiderivative
        return rows * (stations > 0)[:, None]


@cache
def grid(count: int) -> Collocation:
    """Return the grid of ``count`` points."""
    return Collocation(count)


def from_slopes(slopes: Array, compliance: Array, stations: Array, integral: Array) -> Curves:
    """Integrate rows of slopes to curves. ``integral`` is that of their grid for the stations."""
    half = np.tan(0.5 * slopes)
    sine = 2 * half / (1 + half * half)
    return Curves(
        stations - (sine * half) @ integral.T, sine @ integral.T, slopes[:, -1], compliance
    )


def curves(tip: Array, uniform: Array, stations: Array) -> Curves:
    """Return the exact curves for rows of load parameters, each up to ``MAX_LOAD``."""
    greatest = float(np.abs([tip, uniform]).max())
    if not greatest <= MAX_LOAD * (1 + 1e-12):
        raise InputError(f"a load parameter of {greatest:g} is over the limit of {MAX_LOAD:g}")
    points = grid(33 if greatest <= 12 else 49 if greatest <= 40 else 65)
    parts = [
        solve(tip[first : first + _CHUNK], uniform[first : first + _CHUNK], points)
        for first in range(0, len(tip), _CHUNK)
    ]
    slopes, compliance = (np.concatenate(column) for column in zip(*parts, strict=True))
    return from_slopes(slopes, compliance, stations, points.integral(stations))


def solve(tip: Array, uniform: Array, points: Collocation) -> tuple[Array, Array]:
    """Return the slopes at the points, and the tip's compliance.

    The loads grow together from zero in stages, which keeps to the branch of no load.
    """
    green, identity = points.green, np.eye(len(points.points))
    shear = tip[:, None] + uniform[:, None] * (1 - points.points)
    stages = math.ceil(math.log(max(np.abs(shear).max() / 2, 1.0), _GROWTH))
    slopes = np.zeros_like(shear)
    for stage in range(stages, -1, -1):
        load = shear / _GROWTH**stage
        for _ in range(20):
            cosine = np.cos(slopes)
            jacobian = identity + green * (load * np.sin(slopes))[:, None, :]
            sides = np.stack([(load * cosine) @ green.T - slopes, cosine @ green.T], axis=-1)
            step, per_tip_load = np.moveaxis(np.linalg.solve(jacobian, sides), -1, 0)
            slopes = slopes + step
            size = np.abs(slopes).max(axis=1) + 1e-300
            error = np.abs(step).max(axis=1) / size
            if error.max() < (0.02 if stage else _TOLERANCE):
                break
    error = np.maximum(error, np.abs(slopes @ points.to_series[-2:].T).max(axis=1) / size)
    if not error.max() < _TOLERANCE:
        worst = int(np.nan_to_num(error, nan=np.inf).argmax())
        raise InputError(
            f"the exact solver did not converge for the load parameters {tip[worst]:g} at the tip "
            f"and {uniform[worst]:g} along the beam"
        )
    return slopes, (np.cos(slopes) * per_tip_load) @ points.weights
