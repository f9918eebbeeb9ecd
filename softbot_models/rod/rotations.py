"""Batched rotations in numpy. Every function takes any leading dimensions."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array

_EYE = np.eye(3)
_CROSS = np.cross(_EYE[:, None], _EYE[None]).reshape(9, 3)
_SKEW = np.ascontiguousarray(-_CROSS.T)


def cross(a: Array, b: Array) -> Array:
    """Return a x b, several times quicker than ``numpy.cross`` on small arrays."""
    outer = a[..., :, None] * b[..., None, :]
    return (outer.reshape(-1, 9) @ _CROSS).reshape(outer.shape[:-1])


def skew(vectors: Array) -> Array:
    """Return the matrices [v]x."""
    return (vectors.reshape(-1, 3) @ _SKEW).reshape(*vectors.shape, 3)


def rotation(vectors: Array) -> Array:
    """Return the rotation matrices exp([v]x)."""
    half = 0.5 * np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-60)[..., None]
    sine = skew(vectors * (np.sin(half) / half))
    return _EYE + sine @ (np.cos(half)[..., None] * _EYE + 0.5 * sine)
