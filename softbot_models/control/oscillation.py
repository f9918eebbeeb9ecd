"""Noticing that the closed loop oscillates."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from softbot_models.common import Array

_AGE = 5  # periods, the age of the plan that a command is compared with
_WINDOW = 0.25  # s
_WINDOWS = 3
_LEAST = 0.01  # of the arm's size
_FADING = 0.7  # of the window before


class OscillationWatch:
    """A stable loop mostly sends what it had planned. One that oscillates keeps changing its mind.

    The surprise is a command less the one that was planned for it a few periods before, in metres
    of the tip's response. The loop oscillates if that keeps reversing, is large, and does not fade.

    Args:
        period: In s.
        size: Of the arm, in m.
    """

    def __init__(self, period: float, size: float) -> None:
        self._length, self._least = max(math.ceil(_WINDOW / period), 6), _LEAST * size
        self._planned: deque[Array] = deque(maxlen=_AGE)
        self._surprises: list[Array] = []
        self.sizes: deque[float] = deque(maxlen=_WINDOWS)

    def expect_change(self) -> None:
        """Forget the plans, which a new target or a pause has made void."""
        self._planned.clear()

    def oscillates(self, plan: Array, gain: Array) -> bool:
        """Take the plan (horizon, inputs) of one period, and the tip's gain (inputs,) in m."""
        if len(self._planned) == _AGE:
            self._surprises.append(gain * (plan[0] - self._planned[0]))
        self._planned.append(plan[min(_AGE, len(plan) - 1)])
        if len(self._surprises) < self._length:
            return False
        surprises, self._surprises = np.array(self._surprises), []
        surprises -= surprises.mean(axis=0)
        self.sizes.append(math.sqrt((surprises**2).sum(axis=1).mean()))
        sizes = np.array(self.sizes)
        lasting = len(sizes) == _WINDOWS and sizes[-1] > _FADING * sizes[:-1].max()
        return bool(lasting and sizes.min() > self._least)
