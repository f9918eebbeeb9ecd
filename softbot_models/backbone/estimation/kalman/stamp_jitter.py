"""How far a sensor's stamps may be from the times at which it measured."""

from __future__ import annotations

import math
from dataclasses import dataclass

from softbot_models.backbone.error_model import ErrorModel


@dataclass
class StampJitter:
    """A sensor samples evenly, so stamps with an error of variance v give its intervals 2 v.

    Each interval is compared with the nearest multiple of the usual one, so that lost samples do
    not count.

    Args:
        most: In s. Intervals that are more uneven than this explains are taken to be true.
        memory: The number of intervals that are averaged.
    """

    most: float = ErrorModel.most_jitter
    memory: int = 50

    def __post_init__(self) -> None:
        self._last: int | None = None
        self._count, self._interval, self._variance = 0, 0.0, 0.0

    def after(self, stamp: int) -> float:
        """Take the next stamp (ns), and return the stamps' RMS error in s."""
        if not self.most:
            return 0.0
        interval, self._last = (stamp - (self._last or stamp)) / 1e9, stamp
        if interval > 0:
            if self._count == 1 and interval < 0.25 * self._interval:
                self._count = 0  # the first interval was a gap
            self._count += 1
            share = 1 / min(self._count, self.memory)
            periods = max(int(interval / self._interval + 0.3), 1) if self._count > 1 else 1
            error = interval - periods * self._interval
            self._interval += share * error / periods
            square = min(error**2 / 2, 4 * self.most**2) * (self._count > 1)
            self._variance += share * (square - self._variance)
        return min(math.sqrt(self._variance), self.most)
