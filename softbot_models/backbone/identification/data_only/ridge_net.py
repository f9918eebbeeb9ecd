"""Learning a dictionary of ridge functions: y = linear x + bias + outer tanh(inner x + shift)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize

from softbot_models.common import Array

_RIDGES = 32
_ITERATIONS = 500
_ROBUST = 0.3  # of the targets' spread; larger errors count linearly


class RidgeNet(NamedTuple):
    """Both matrices on the inputs have a last row for the constant."""

    linear: Array  # (inputs + 1, outputs)
    inner: Array  # (inputs + 1, ridges)
    outer: Array  # (ridges, outputs)

    def __call__(self, rows: Array) -> Array:
        rows = np.column_stack([rows, np.ones(len(rows))])
        return rows @ self.linear + np.tanh(rows @ self.inner) @ self.outer


def average(nets: Sequence[RidgeNet]) -> RidgeNet:
    """Return one net whose output is the mean of several."""
    return RidgeNet(
        np.mean([net.linear for net in nets], axis=0),
        np.hstack([net.inner for net in nets]),
        np.vstack([net.outer for net in nets]) / len(nets),
    )


def train(rows: Array, targets: Array, decay: float, rng: np.random.Generator) -> RidgeNet:
    """Fit a net by L-BFGS, with weight decay. Both sides are about unit size; NaN is left out."""
    x = np.column_stack([rows, np.ones(len(rows))]).astype(np.float32)
    seen = np.isfinite(targets).astype(np.float32)
    y = np.nan_to_num(targets).astype(np.float32)
    width, outputs = x.shape[1], y.shape[1]
    shapes = [(width, outputs), (width, _RIDGES), (_RIDGES, outputs)]
    cuts = np.cumsum([a * b for a, b in shapes])

    def unpack(flat: Array) -> RidgeNet:
        parts = np.split(flat, cuts[:-1])
        return RidgeNet(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)))

    penalty = np.full(cuts[-1], decay)
    penalties = unpack(penalty)
    penalties.linear[:] *= 0.1
    penalties.linear[-1] = penalties.inner[-1] = 0.0

    def loss(flat: Array) -> tuple[float, Array]:
        net = unpack(flat.astype(np.float32))
        hidden = np.tanh(x @ net.inner)
        error = (x @ net.linear + hidden @ net.outer - y) * seen
        root = np.sqrt(1 + (error / _ROBUST) ** 2)
        slope = error / root * np.float32(2 / len(x))
        inward = (slope @ net.outer.T) * (1 - hidden * hidden)
        parts = (x.T @ slope, x.T @ inward, hidden.T @ slope)
        value = 2 * (error * error / (root + 1)).sum(dtype=float) / len(x) + penalty @ flat**2
        return value, np.concatenate([part.ravel() for part in parts]) + 2 * penalty * flat

    start = rng.uniform(-1, 1, cuts[-1]) * 0.15
    options = {"maxiter": _ITERATIONS, "maxcor": 15, "ftol": 0, "gtol": 0}
    return unpack(
        scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    )
