"""The extended Kalman filter's equations, which know nothing of arms or sensors.

Matrix products are left to BLAS, and the loops between them are compiled.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array
from softbot_models.compiling import compiled


class Innovation(NamedTuple):
    """A measurement beside what the filter expects of it."""

    residual: Array  # (m,), r = y - h(mean); NaN where a value is missing
    covariance: Array  # (m, m), S = H P H' + R
    cross: Array  # (m, n), H P
    variance: float  # R = variance I

    def blurred(self, shift: Array) -> Innovation:
        """Return it with the noise of one error that all rows share, by ``shift`` (m,) RMS."""
        return Innovation(self[0], self.covariance + shift[:, None] * shift, *self[2:])


class WeightedInnovation(NamedTuple):
    """A residual weighted by the inverse of its covariance. Rows that are not used hold zeros."""

    used: Array  # (m,) of bool
    rows: int  # the number of those that are used
    inverse: Array  # (m, m), S^-1
    weighted: Array  # (m,), S^-1 r
    nis: float  # r' S^-1 r, the normalised innovation squared
    log_det: float  # log det S
    trace: float  # of S^-1


class Ekf(NamedTuple):
    """A normal distribution of the state. Methods return a new one, so the filter can be rewound.

    The caller evaluates the model f and the measurement h, and their Jacobians A and H. It divides
    each row of a measurement by its noise's standard deviation, which makes R a multiple of I.
    """

    mean: Array  # (n,)
    covariance: Array  # (n, n), P

    def project(self, jacobian: Array, variance: float = 0.0) -> Array:
        """Return J P J' + variance I, the covariance of what has the Jacobian J (m, n)."""
        result = jacobian.dot(self.covariance).dot(jacobian.T)
        _add_variance(result, variance, 0.0)
        return result

    def predict(self, mean: Array, transition: Array, noise: Array, scale: float = 1.0) -> Ekf:
        """Return the distribution after a step, with P = A P A' + scale Q.

        Args:
            mean: (n,), f of the present mean.
            transition: (n, n), A.
            noise: (n, n), Q.
            scale: Its factor.
        """
        covariance = self.project(transition)
        covariance += noise if scale == 1 else scale * noise
        return Ekf(mean, covariance)

    def innovation(
        self, residual: Array, jacobian: Array, variance: float = 1.0, underweighting: float = 0.0
    ) -> Innovation:
        """Return a residual with its covariance S = H P H' + R.

        Args:
            residual: (m,), y - h(mean); NaN where a value is missing.
            jacobian: (m, n), H.
            variance: Of the noise on each row.
            underweighting: The share of the mean diagonal of H P H' that is added to the variance,
                for the error of linearising h.
        """
        cross = jacobian.dot(self.covariance)
        total = cross.dot(jacobian.T)
        variance = _add_variance(total, variance, underweighting)
        return Innovation(residual, total, cross, variance)

    def update(self, innovation: Innovation, weights: WeightedInnovation | None = None) -> Ekf:
        """Return the distribution given a measurement: mean + K r and P - K H P, K = P H' S^-1.

        Args:
            innovation: Of the measurement.
            weights: Those of the rows that a gate has let pass; by default, of all that are there.
        """
        weights = weights or weigh(innovation.residual, innovation.covariance)
        if weights is None:
            return self
        cross = innovation.cross
        covariance = self.covariance - cross.T.dot(weights.inverse.dot(cross))
        return Ekf(self.mean + weights.weighted.dot(cross), covariance)


def weigh(
    residual: Array, covariance: Array, used: Array | None = None
) -> WeightedInnovation | None:
    """Return r weighted by S^-1; None if no row is used, or S is not positive definite.

    Args:
        residual: (m,), r.
        covariance: (m, m), S.
        used: (m,) of bool, the rows that count; by default the finite ones.
    """
    used = np.isfinite(residual) if used is None else used
    inverse, weighted = np.empty(covariance.shape), np.empty(len(residual))
    rows, nis, log_det, trace = _weigh(residual, covariance, used, inverse, weighted)
    return WeightedInnovation(used, rows, inverse, weighted, nis, log_det, trace) if rows else None


@compiled
def _add_variance(out: Array, variance: float, share: float) -> float:
    """Make a matrix symmetric, add v = variance + share mean(diagonal) to it, and return v."""
    size = len(out)
    for i in range(size):
        variance += share * out[i, i] / size
        for j in range(i):
            out[i, j] = out[j, i] = 0.5 * (out[i, j] + out[j, i])
    for i in range(size):
        out[i, i] += variance
    return variance


@compiled
def _weigh(
    residual: Array, covariance: Array, used: Array, inverse: Array, weighted: Array
) -> tuple[int, float, float, float]:
    """Invert the used rows and columns by Gauss-Jordan elimination, which needs no pivoting."""
    size, rows, nis, log_det, trace = len(residual), 0, 0.0, 0.0, 0.0
    for i in range(size):
        for j in range(size):
            inverse[i, j] = covariance[i, j] if used[i] and used[j] else 0.0
    for k in range(size):
        if used[k]:
            row, pivot = inverse[k], inverse[k, k]
            if not pivot > 0:
                return 0, 0.0, 0.0, 0.0
            rows, log_det, row[k] = rows + 1, log_det + math.log(pivot), 1.0
            for j in range(size):
                row[j] /= pivot
            for i in range(size):
                if i != k:
                    other, factor = inverse[i], inverse[i, k]
                    other[k] = 0.0
                    for j in range(size):
                        other[j] -= factor * row[j]
    for i in range(size):
        total = 0.0
        for j in range(size):
            if used[j]:
                total += inverse[i, j] * residual[j]
        weighted[i] = total
        if used[i]:
            nis, trace = nis + total * residual[i], trace + inverse[i, i]
    return rows, nis, log_det, trace
