"""Three-vectors and quaternions as tuples, which stay in the processor's registers."""

from __future__ import annotations

import math

from softbot_models.common import Array
from softbot_models.compiling import inner

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


@inner
def get(rows: Array, index: int) -> Vector:
    """Return a row."""
    return rows[index, 0], rows[index, 1], rows[index, 2]


@inner
def put(rows: Array, index: int, value: Vector) -> None:
    """Set a row."""
    rows[index, 0], rows[index, 1], rows[index, 2] = value


@inner
def add(a: Vector, b: Vector, factor: float) -> Vector:
    """Return a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inner
def dot(a: Vector, b: Vector) -> float:
    """Return a . b."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def cross(a: Vector, b: Vector) -> Vector:
    """Return a x b."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def column(frames: Array, index: int, axis: int) -> Vector:
    """Return an axis of the frame ``frames[index]``."""
    return frames[index, 0, axis], frames[index, 1, axis], frames[index, 2, axis]


@inner
def rotated(frames: Array, index: int, v: Vector) -> Vector:
    """Return ``frames[index] @ v``."""
    result = add((0.0, 0.0, 0.0), column(frames, index, 0), v[0])
    return add(add(result, column(frames, index, 1), v[1]), column(frames, index, 2), v[2])


@inner
def turned(start: Quaternion, turn: Vector) -> Quaternion:
    """Return the quaternion (x, y, z, w) of R(start) exp([turn]x)."""
    s = 0.25 * dot(turn, turn)
    if s < 0.1:  # series that are right to 3e-13
        sine = 0.5 + s * (-1 / 12 + s * (1 / 240 + s * (-1 / 10080 + s * (1 / 725760))))
        w = 1 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320 - s * (1 / 3628800)))))
    else:
        half = math.sqrt(s)
        sine, w = 0.5 * math.sin(half) / half, math.cos(half)
    x, y, z = sine * turn[0], sine * turn[1], sine * turn[2]
    a, b, c, d = start
    return (
        d * x + a * w + b * z - c * y,
        d * y + b * w + c * x - a * z,
        d * z + c * w + a * y - b * x,
        d * w - a * x - b * y - c * z,
    )
