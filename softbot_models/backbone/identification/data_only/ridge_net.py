"""Learning two layers of ridge functions of x = [rows; 1].

h = tanh(x first), g = tanh(x inner + h across), and y = x linear + h direct + g outer.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize

from softbot_models.common import Array

_FIRST, _SECOND = 32, 24  # ridges in each layer
_ITERATIONS = 400
_ROBUST = 0.1  # of the targets' spread; larger errors count linearly
_MARK = 0.15  # the input that tells a sample from its mirror image


class RidgeNet(NamedTuple):
    """The three matrices on the inputs have a last row for the constant."""

    linear: Array  # (inputs + 1, outputs)
    first: Array  # (inputs + 1, h)
    inner: Array  # (inputs + 1, g)
    across: Array  # (h, g)
    direct: Array  # (h, outputs)
    outer: Array  # (g, outputs)

    def __call__(self, rows: Array) -> Array:
        return self.layers(np.column_stack([rows, np.ones(len(rows))]))[-1]

    def layers(self, x: Array) -> tuple[Array, Array, Array]:
        """Return h, g and y for rows x (samples, inputs + 1)."""
        h = np.tanh(x @ self.first)
        g = np.tanh(x @ self.inner + h @ self.across)
        return h, g, x @ self.linear + h @ self.direct + g @ self.outer

    def after(self, matrix: Array) -> RidgeNet:
        """Return the net of other rows z, for which x = z matrix."""
        linear, first, inner = (matrix @ weights for weights in self[:3])
        return self._replace(linear=linear, first=first, inner=inner)

    def scaled(self, size: float | Array, middle: Array) -> RidgeNet:
        """Return the net whose output is size y + middle."""
        linear = self.linear * size
        linear[-1] += middle
        return self._replace(linear=linear, direct=self.direct * size, outer=self.outer * size)


def average(nets: Sequence[RidgeNet]) -> RidgeNet:
    """Return one net whose output is the mean of several."""
    return RidgeNet(
        np.mean([net.linear for net in nets], axis=0),
        np.hstack([net.first for net in nets]),
        np.hstack([net.inner for net in nets]),
        scipy.linalg.block_diag(*[net.across for net in nets]),
        np.vstack([net.direct for net in nets]) / len(nets),
        np.vstack([net.outer for net in nets]) / len(nets),
    )


def partly_whitening(features: Array) -> Array:
    """Return the matrix to a net's rows, from features (samples, columns) of about unit size.

    Weak directions are lifted, but still cost more to use than strong ones.
    """
    variances, axes = np.linalg.eigh(np.cov(features.T))
    spreads = np.sqrt(np.maximum(variances, 0))
    return axes / (spreads + 0.02) ** 0.3 / spreads[-1] ** 0.7


def train(
    rows: Array, targets: Array, decay: float, rng: np.random.Generator, effort: float = 1.0
) -> RidgeNet:
    """Fit a net from random weights. The other arguments are those of ``train_from``."""
    width, outputs = rows.shape[1] + 1, targets.shape[1]
    shapes = [(width, outputs), (width, _FIRST), (width, _SECOND)]
    shapes += [(_FIRST, _SECOND), (_FIRST, outputs), (_SECOND, outputs)]
    start = RidgeNet(*(rng.uniform(-1, 1, shape) * 0.15 for shape in shapes))
    return train_from(start, rows, targets, decay, effort)


def train_from(
    start: RidgeNet, rows: Array, targets: Array, decay: float, effort: float
) -> RidgeNet:
    """Fit a net by L-BFGS, with weight decay.

    Args:
        start: The first weights.
        rows: (samples, inputs) of about unit size.
        targets: (samples, outputs) of about unit size. NaN is left out.
        decay: The penalty on a weight's square, beside the mean squared error.
        effort: The share of a whole training's iterations that is spent.
    """
    x = np.column_stack([rows, np.ones(len(rows))]).astype(np.float32)
    seen = np.isfinite(targets).astype(np.float32)
    y = np.nan_to_num(targets).astype(np.float32)
    shapes = [weights.shape for weights in start]
    cuts = np.cumsum([0, *(weights.size for weights in start)]).tolist()

    def unpack(flat: Array) -> RidgeNet:
        parts = (flat[a:b] for a, b in pairwise(cuts))
        return RidgeNet(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)))

    penalty = np.full(cuts[-1], decay)
    penalties = unpack(penalty)
    penalties.linear[:] *= 0.1
    penalties.inner[:] *= 3  # the ways round one layer cost more than the way through both
    penalties.direct[:] *= 3
    penalties.linear[-1] = penalties.first[-1] = penalties.inner[-1] = 0.0

    def loss(flat: Array) -> tuple[float, Array]:
        net = unpack(flat.round(9).astype(np.float32))  # subnormal products are very slow
        h, g, predicted = net.layers(x)
        error = (predicted - y) * seen
        root = np.sqrt(1 + (error / _ROBUST) ** 2)
        slope = error / root * np.float32(2 / len(x))
        into_g = (slope @ net.outer.T) * (1 - g * g)
        into_h = (slope @ net.direct.T + into_g @ net.across.T) * (1 - h * h)
        parts = (x.T @ slope, x.T @ into_h, x.T @ into_g, h.T @ into_g, h.T @ slope, g.T @ slope)
        value = 2 * (error * error / (root + 1)).sum(dtype=float) / len(x) + penalty @ flat**2
        return value, np.concatenate([part.ravel() for part in parts]) + 2 * penalty * flat

    first = np.concatenate([weights.ravel() for weights in start])
    options = {"maxiter": round(effort * _ITERATIONS), "maxcor": 10, "ftol": 0, "gtol": 0}
    return unpack(
        scipy.optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options=options).x
    )


def train_mirrored(
    guide: RidgeNet, rows: Array, targets: Array, decay: float, effort: float
) -> RidgeNet:
    """Do as ``train_from`` a trained net, and also learn from the mirror image of each sample.

    Where tendons oppose each other, opposite centred rows give nearly the mirrored shape, so each
    sample tells of two places. The mirror is the affine map from the guide's y(x) to its y(-x).
    One more input marks the images, so the net can still learn how the two sides differ.
    """
    shapes = np.column_stack([guide(rows), np.ones(len(rows))])
    normal = shapes.T @ shapes + 1e-4 * len(rows) * np.eye(shapes.shape[1])
    mirror = np.linalg.solve(normal, shapes.T @ guide(-rows))
    images = np.where(np.isfinite(targets), targets, shapes[:, :-1]) @ mirror[:-1] + mirror[-1]
    images[np.isnan(targets)] = np.nan
    marked = np.column_stack([rows, np.full(len(rows), _MARK)])
    identity = np.eye(marked.shape[1])
    start = guide.after(np.insert(identity, -1, 0.0, axis=0))
    net = train_from(
        start, np.vstack([marked, -marked]), np.vstack([targets, images]), decay, effort
    )
    return net.after(np.insert(identity, -1, _MARK * identity[-1], axis=1))
