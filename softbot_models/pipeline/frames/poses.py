"""Single poses. A pose is x, y, z in m and a quaternion x, y, z, w; a matrix is 4 x 4."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from transforms3d.quaternions import mat2quat, quat2mat

from softbot_models.common import Array, InputError


def checked_pose(values: Sequence[float]) -> tuple[float, ...]:
    """Return a pose whose quaternion has the norm 1, or raise an InputError."""
    if len(values) != 7 or not all(abs(value) < 1e9 for value in values):
        raise InputError("it is not seven finite numbers")
    size = math.hypot(*values[3:])
    if not 0.9 < size < 1.1:
        raise InputError(f"its quaternion has the norm {size:g}, not 1")
    return (*values[:3], *(value / size for value in values[3:]))


def matrix_of(pose: Sequence[float]) -> Array:
    """Return the matrix that takes points from a pose's own frame to the one it is given in."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = quat2mat([pose[6], *pose[3:6]]), pose[:3]
    return matrix


def pose_of(matrix: Array) -> list[float]:
    """Return the pose of a matrix."""
    w, x, y, z = mat2quat(matrix[:3, :3]).tolist()
    return [*matrix[:3, 3].tolist(), x, y, z, w]


def inverse(matrix: Array) -> Array:
    """Return the inverse [R' | -R' p] of a matrix [R | p]."""
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = matrix[:3, :3].T, -matrix[:3, 3] @ matrix[:3, :3]
    return result


def interpolated(start: Sequence[float], end: Sequence[float], fraction: float) -> list[float]:
    """Return the pose a fraction of the way: along a line, and turning evenly the shorter way."""
    cosine = sum(a * b for a, b in zip(start[3:], end[3:], strict=True))
    angle = max(math.acos(min(abs(cosine), 1.0)), 1e-9)
    first = math.sin((1 - fraction) * angle) / math.sin(angle)
    second = math.copysign(math.sin(fraction * angle) / math.sin(angle), cosine)
    pairs = list(zip(start, end, strict=True))
    position = [a + fraction * (b - a) for a, b in pairs[:3]]
    return position + [first * a + second * b for a, b in pairs[3:]]
