"""Which parts of a measurement to believe."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.estimation.kalman.ekf import WeightedInnovation, weigh
from softbot_models.common import Array
from softbot_models.compiling import compiled


class Gated(NamedTuple):
    """What has passed the gate."""

    weights: WeightedInnovation
    outliers: tuple[int, ...]  # the groups that were left out, from 0
    cost: float  # -2 log likelihood, up to a constant

    @property
    def consistent(self) -> bool:
        """Whether there is no outlier, and the rest passes a lenient chi-square test."""
        rows = self.weights.rows
        return not self.outliers and self.weights.nis < rows + 5 * math.sqrt(2 * rows) + 5


@dataclass(frozen=True)
class OutlierGate:
    """Leaves out, one by one, the groups that are far from where the model and the others put them.

    Given all other rows, row i misses by (S^-1 r)_i / (S^-1)_ii, with the variance 1 / (S^-1)_ii.
    So an error that the rows share, as when the arm is bent, makes no outlier of any.

    Args:
        group_size: The consecutive rows that are left out together.
        least_miss: In the residual's unit. A row that misses by less is never an outlier.
        threshold: Standard deviations from which it is one.
        most_nis: For each row. Beyond it, the measurement as a whole is refused.
        outlier_cost: -2 log of an outlier's probability.
    """

    group_size: int = 1
    least_miss: float = 0.0
    threshold: float = 6.0
    most_nis: float = 400.0
    outlier_cost: float = 20.0

    def __call__(self, residual: Array, covariance: Array) -> Gated | None:
        """Return what passes, or None if that is under half of what is there.

        Args:
            residual: (m,), r; NaN where a value is missing.
            covariance: (m, m), S.
        """
        weights, cost, size = weigh(residual, covariance), 0.0, self.group_size
        present = weights.rows if weights else 0
        outliers: tuple[int, ...] = ()
        while weights and 2 * weights.rows >= present:
            worst = _worst_row(weights.weighted, weights.inverse, self.threshold, self.least_miss)
            if worst < 0:
                fits = weights.nis < self.most_nis * weights.rows
                return (
                    Gated(weights, outliers, cost + weights.nis + weights.log_det) if fits else None
                )
            outliers += (worst // size,)
            group, used = slice(outliers[-1] * size, (outliers[-1] + 1) * size), weights.used.copy()
            square = np.nansum(residual[group] ** 2) + self.least_miss**2
            cost += self.outlier_cost + used[group].sum() * math.log(square + 1e-300)
            used[group] = False
            weights = weigh(residual, covariance, used)
        return None


@compiled
def _worst_row(weighted: Array, inverse: Array, threshold: float, least_miss: float) -> int:
    """Return the row that misses by the most standard deviations, or -1 if none is an outlier."""
    worst, most, found = -1, 0.0, False
    for i in range(len(weighted)):
        if inverse[i, i] > 0:
            square = weighted[i] * weighted[i] / inverse[i, i]
            if square > threshold * threshold and abs(weighted[i]) > least_miss * inverse[i, i]:
                found = True
            if square > most:
                worst, most = i, square
    return worst if found else -1
