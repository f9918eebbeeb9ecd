"""The rigid motion that takes predicted markers to measured ones, in spite of outliers."""

from __future__ import annotations

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.common import Array

_KEPT = 0.85  # of each marker's distances; the rest may be outliers


def moved(transform: Array, points: Array) -> Array:
    """Return points (..., 3) after a rigid motion (4, 4)."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def typical_distance(predicted: Array, measured: Array) -> float:
    """Return the mean distance (m) of markers (poses, markers, 3), without each one's greatest.

    A hidden marker does not count. One that is seen but not predicted (NaN) counts as the greatest,
    so the result is infinite if many are not.
    """
    distances = np.linalg.norm(predicted - measured, axis=-1)
    kept = np.ceil(_KEPT * np.isfinite(measured[..., 0]).sum(axis=0))
    least = np.sort(distances, axis=0)[np.arange(len(distances))[:, None] < kept]
    return float(least.mean()) if len(least) and np.isfinite(least).all() else np.inf


def best_frame(predicted: Array, measured: Array, rounds: int = 3) -> Array:
    """Return the motion (4, 4) that takes predicted markers (..., 3) nearest to the measured.

    It is found by so many rounds of reweighted least squares.
    """
    both = np.isfinite(predicted[..., 0] + measured[..., 0])
    points, targets, transform = predicted[both], measured[both], np.eye(4)
    if len(points) < 3:
        return transform
    # Before any frame is known, an outlier is a point far from all the others.
    distances = np.linalg.norm(targets - np.median(targets, axis=0), axis=1)
    for _ in range(rounds):
        weights = 1 / (1 + (distances / (3 * np.median(distances) + 1e-12)) ** 2) ** 2
        centre, goal = weights @ points / weights.sum(), weights @ targets / weights.sum()
        with warnings.catch_warnings():  # about points on one line, where any best turn will do
            warnings.simplefilter("ignore", UserWarning)
            turn = Rotation.align_vectors(targets - goal, points - centre, weights)[0].as_matrix()
        transform[:3, :3], transform[:3, 3] = turn, goal - turn @ centre
        distances = np.linalg.norm(moved(transform, points) - targets, axis=1)
    return transform
