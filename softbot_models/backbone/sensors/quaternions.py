"""Batched unit quaternions (..., 4) as x, y, z, w. Unlike scipy's, they may hold NaN."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array

_CONJUGATE = np.array([-1.0, -1.0, -1.0, 1.0])
_PRODUCT = np.zeros((4, 4, 4))  # the part k of a_i b_j
_PRODUCT[:3, :3, :3] = np.cross(np.eye(3)[:, None], np.eye(3))
_PRODUCT[:3, :3, 3], _PRODUCT[3], _PRODUCT[:, 3] = -np.eye(3), np.eye(4), np.eye(4)


def product(a: Array, b: Array) -> Array:
    """Return the rotation b and then a. The two broadcast."""
    outer = a[..., :, None] * b[..., None, :]
    return outer.reshape(-1, 16).dot(_PRODUCT.reshape(16, 4)).reshape(outer.shape[:-1])


def difference(a: Array, b: Array) -> Array:
    """Return a b^-1, which turns b into a."""
    return product(a, b * _CONJUGATE)


def rotation_vector(quaternions: Array) -> Array:
    """Return (..., 3) in rad, the shorter way round. The quaternions' length does not matter."""
    vector, w = quaternions[..., :3], quaternions[..., 3:]
    sine = np.sqrt((vector * vector).sum(axis=-1, keepdims=True) + 1e-300)
    return vector * np.copysign(2 * np.arctan2(sine, np.abs(w)) / sine, w)
