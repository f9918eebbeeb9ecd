"""Batched unit quaternions (..., 4) as x, y, z, w. Unlike scipy's, they may hold NaN."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.common import Array
from softbot_models.compiling import compiled, inner

_Parts = tuple[float, float, float, float]


def product(a: Array, b: Array) -> Array:
    """Return the rotation b and then a. The two broadcast."""
    a, b = _alike(a, b)
    result = np.empty(a.shape)
    _products(a.ravel(), b.ravel(), result.ravel())
    return result


def turn_between(a: Array, b: Array, tilt_first: bool = False) -> Array:
    """Return the rotation vector (..., 3) in rad of a b^-1, the shorter way round.

    Args:
        a: (..., 4); its length does not matter, and zeros give NaN.
        b: (..., 4), which broadcasts with it.
        tilt_first: Split the rotation into a tilt about a level axis and then a turn about z. The
            result is the tilt's x and y, and that turn.
    """
    a, b = _alike(a, b)
    result = np.empty((*a.shape[:-1], 3))
    _turns(a.ravel(), b.ravel(), tilt_first, result.ravel())
    return result


def _alike(a: Array, b: Array) -> tuple[Array, Array]:
    if a.shape == b.shape:
        return a, b
    return a + np.zeros(b.shape), b + np.zeros(a.shape)


@inner
def _times(a: _Parts, b: _Parts) -> _Parts:
    return (
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
        a[3] * b[1] + a[1] * b[3] + a[2] * b[0] - a[0] * b[2],
        a[3] * b[2] + a[2] * b[3] + a[0] * b[1] - a[1] * b[0],
        a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2],
    )


@inner
def _at(values: Array, i: int) -> _Parts:
    return values[i], values[i + 1], values[i + 2], values[i + 3]


@inner
def _angle_over_sine(sine: float, w: float) -> float:
    if sine == 0:
        return 0.0 if w != 0 else math.nan
    return math.copysign(2 * math.atan2(sine, abs(w)) / sine, w)


@compiled
def _products(a: Array, b: Array, out: Array) -> None:
    for i in range(0, len(out), 4):
        out[i], out[i + 1], out[i + 2], out[i + 3] = _times(_at(a, i), _at(b, i))


@compiled
def _turns(a: Array, b: Array, tilt_first: bool, out: Array) -> None:
    for row in range(len(out) // 3):
        x, y, z, w = _at(b, 4 * row)
        x, y, z, w = _times(_at(a, 4 * row), (-x, -y, -z, w))
        about_z = 0.0
        if tilt_first and (z != 0 or w != 0):
            about_z = z * _angle_over_sine(abs(z), w)
            x, y, z, w = _times((0.0, 0.0, -z, w), (x, y, z, w))
        scale = _angle_over_sine(math.sqrt(x * x + y * y + z * z), w)
        out[3 * row], out[3 * row + 1], out[3 * row + 2] = scale * x, scale * y, scale * z + about_z
