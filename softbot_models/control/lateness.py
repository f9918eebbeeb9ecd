"""Learning how many of the commands reach the drive late."""

from __future__ import annotations

from itertools import product

import numpy as np

from softbot_models.common import Array

MOST_PERIODS = 2  # by which a command may be late
_MEMORY = 100  # periods
_SIGNIFICANT = 12.0  # variances of the noise, by which other shares must fit better
_PARTS = 10
_CANDIDATES = np.array(
    [each for each in product(range(_PARTS + 1), repeat=MOST_PERIODS + 1) if sum(each) == _PARTS]
) / float(_PARTS)


class Lateness:
    """Least squares for the shares p in dy[k] = sum_j p[j] dc[k - j], with p >= 0 and sum p = 1.

    y is the command that the drive has followed, c the one that was due, and d the change over a
    period. Changes are compared, so that an offset of the drive does not pass for a delay.

    Args:
        spans: (inputs,), the inputs' ranges.
    """

    def __init__(self, spans: Array) -> None:
        #: (MOST_PERIODS + 1,), of the commands that are on time, a period late, and so on.
        self.shares = _CANDIDATES[-1]
        self.spans, self._count = spans, 0.0
        self._products = np.zeros((MOST_PERIODS + 1, MOST_PERIODS + 1))
        self._misses: Array | None = None

    @property
    def mean(self) -> float:
        """In periods."""
        return float(self.shares.dot(np.arange(MOST_PERIODS + 1)))

    def skip(self) -> None:
        """Note that a period went unobserved."""
        self._misses = None

    def observe(self, misses: Array) -> bool:
        """Take y[k] - c[k - j] (MOST_PERIODS + 1, inputs). Return whether the shares changed."""
        before, self._misses = self._misses, misses
        if before is None:
            return False
        changes, kept = (misses - before) / self.spans, 1 - 1 / _MEMORY
        self._products = kept * self._products + changes.dot(changes.T)
        self._count = kept * self._count + len(self.spans)
        costs = (_CANDIDATES.dot(self._products) * _CANDIDATES).sum(axis=1)
        best, present = costs.argmin(), self.shares.dot(self._products).dot(self.shares)
        if present <= costs[best] * (1 + _SIGNIFICANT / self._count) + 1e-12:
            return False
        self.shares = _CANDIDATES[best]
        return True
