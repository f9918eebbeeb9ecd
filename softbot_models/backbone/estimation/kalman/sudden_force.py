"""Is a large innovation an outlier, or has something begun to act on the arm?"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.estimation.kalman.gate import Gated, OutlierGate
from softbot_models.common import Array


class Onset(NamedTuple):
    """What one sensor's earlier innovations say of when a force may have begun."""

    explained: int | None = None  # the last step that the model or a force explained
    pending: Array | None = None  # the last residual, if it was not consistent with the model


@dataclass(frozen=True)
class SuddenForceTest:
    """A generalised likelihood-ratio test between "outliers only" and "a force of unknown size".

    A force adds size * F to the covariance P. Its size is searched in decades, and each hypothesis
    is gated on its own, so rows that move together count as evidence of a force.

    Args:
        trigger: The normalised innovation squared, for each row, from which the test is made.
        threshold: In -2 log likelihood, by which a force must be the better explanation.
        coincidence_cost: -2 log of the probability that several outliers move on together.
        alike: The cosine between two residuals, from which the second continues the first.
        longest_onset: The most steps before its detection in which a force may have begun.
    """

    trigger: float = 12.0
    threshold: float = 12.0
    coincidence_cost: float = 200.0
    alike: float = 0.6
    longest_onset: int = 12

    def is_due(self, onset: Onset, step: int, gated: Gated | None, expected: bool) -> bool:
        """Return whether to make the test, given what passed the gate without a force.

        A lone large innovation is taken for an outlier, unless sudden forces are ``expected``, or
        measurements come too slowly to await another.
        """
        confirmed = expected or onset.pending is not None
        if gated is None:
            return confirmed or onset.explained != step - 1
        large = bool(gated.outliers) or gated.weights.nis > self.trigger * gated.weights.rows
        return confirmed and large

    def covariance(self, steps: int, transition: Array, noise: Array) -> Array:
        """Return F (n, n): the process noise Q, summed over the steps since all was explained."""
        total = noise
        for _ in range(min(max(steps, 2), self.longest_onset)):
            total = transition.dot(total).dot(transition.T) + noise
        return total

    def likeliest(
        self,
        onset: Onset,
        gate: OutlierGate,
        residual: Array,
        covariance: Array,
        added: Array,
        expected: bool = False,
    ) -> tuple[Gated | None, float]:
        """Return what passes the gate under the likeliest size of a force, and that size, or 0.

        Args:
            onset: Of the sensor.
            gate: The sensor's.
            residual: (m,); NaN where a value is missing.
            covariance: (m, m), S without a force.
            added: (m, m), H F H'.
            expected: Whether sudden forces have acted lately.
        """
        best, best_size = gate(residual, covariance), 0.0
        least = best.cost if best else math.inf
        if best and len(best.outliers) > 1 and (expected or self._continues(onset, residual)):
            least += self.coincidence_cost
        sizes = 10.0 ** np.arange(0.5, 11)
        most = 10 * np.nansum(residual**2) / max(added.trace(), 1e-300)
        for size in sizes[: np.searchsorted(sizes, most) + 1][-5:]:
            gated = gate(residual, covariance + size * added)
            if gated and gated.cost + self.threshold < least:
                best, best_size, least = gated, float(size), gated.cost + self.threshold
        return best, best_size

    def _continues(self, onset: Onset, residual: Array) -> bool:
        if onset.pending is None:
            return False
        now, before = np.nan_to_num(residual), np.nan_to_num(onset.pending)
        return bool(now.dot(before) > self.alike * np.linalg.norm(now) * np.linalg.norm(before))
