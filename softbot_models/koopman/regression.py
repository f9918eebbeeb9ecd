"""Penalised fits of K in targets = K features, where samples are columns.

Both scale each feature to unit RMS and take the mean over samples, so that one penalty means the
same for any units and any amount of data. A penalty is one number, or one for each feature.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg

from softbot_models.common import Array

_LASSO_ITERATIONS = 2000


def _rms(rows: Array) -> Array:
    size = np.sqrt((rows * rows).mean(axis=1, keepdims=True))
    return np.where(size > 0, size, 1.0)


def ridge(features: Array, targets: Array, penalty: float | Array) -> Array:
    """Minimise the mean squared error plus the penalty times each coefficient squared."""
    scale = _rms(features)
    roots = np.sqrt(penalty * np.ones(len(features)) * features.shape[1])
    rows = np.vstack([(features / scale).T, np.diag(roots)])
    sides = np.pad(targets.T, ((0, len(features)), (0, 0)))
    return (scipy.linalg.lstsq(rows, sides, cond=1e-13, lapack_driver="gelsy")[0] / scale).T


def lasso(features: Array, targets: Array, penalty: float | Array) -> Array:
    """Minimise half the mean squared error plus the penalty times each coefficient's size.

    The targets are scaled to unit RMS too. It is solved by ADMM, which copes with the nearly
    dependent features of a short trajectory.
    """
    if not np.any(penalty):
        return ridge(features, targets, 0.0)
    scale, size = _rms(features), _rms(targets)
    x, y = features / scale, targets / size
    weight = min(10 * float(np.max(penalty)), 1.0)
    inverse = np.linalg.pinv(x @ x.T / x.shape[1] + weight * np.eye(len(x)), hermitian=True)
    base = y @ x.T / x.shape[1] @ inverse
    sparse = dual = np.zeros_like(base)
    for _ in range(_LASSO_ITERATIONS):
        pulled = base + weight * (sparse - dual) @ inverse + dual
        before = sparse + dual
        sparse = np.sign(pulled) * np.maximum(np.abs(pulled) - penalty / weight, 0.0)
        dual = pulled - sparse
        if np.abs(pulled - before).max() < 1e-10:
            break
    return sparse * size / scale.T
