"""Noticing that the closed loop oscillates."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from softbot_models.common import Array

_AGE = 5  # periods, the age of the plan that a command is compared with
_LEAST_WINDOW = 0.25  # s
_WINDOWS = 3
_LEAST = 0.009  # of the arm's size, for the geometric mean of plan revision and ripple
_SWING = 0.2  # of the mean error; a tip that is far off and only trembles is at its limits
_FADING = 0.75  # of the windows before


class OscillationWatch:
    """A stable loop mostly sends what it had planned. One that oscillates keeps changing its mind.

    The plan revision is a command less the one that was planned for it a few periods before, in
    metres of the tip's response. The ripple is the tip's error less its trend. The loop oscillates
    if their product stays large for some windows of time, and does not fade.

    Args:
        rise_time: In s, of the arm's response.
        size: Of the arm, in m.
    """

    def __init__(self, rise_time: float, size: float) -> None:
        self._window, self._least = max(_LEAST_WINDOW, 2 * rise_time), _LEAST * size
        self._planned: deque[Array] = deque(maxlen=_AGE)
        self._rows: list[Array] = []
        self.sizes: deque[Array] = deque(maxlen=_WINDOWS)
        self._paused = self._was_paused = False  # in this window, and in the one before

    def pause(self) -> None:
        """Forget the plans. What was seen still counts, since an oscillation may cause pauses."""
        self._planned.clear()
        self._paused = True

    def give_time(self) -> None:
        """Count the windows anew, unless the oscillation is so strong that it causes pauses."""
        if not self._was_paused:
            self.sizes.clear()

    def oscillates(self, plan: Array, gain: Array, error: Array, period: float) -> bool:
        """Take one period.

        Args:
            plan: (horizon, inputs), whose first command is sent.
            gain: (inputs,), the tip's response in m to a unit of each input.
            error: (3,) in m, the tip less its reference.
            period: In s.
        """
        if len(self._planned) == _AGE:
            self._rows.append(np.concatenate([gain * (plan[0] - self._planned[0]), error]))
        self._planned.append(plan[min(_AGE, len(plan) - 1)])
        if len(self._rows) < max(math.ceil(self._window / period), 8):
            return False
        rows, self._rows = np.array(self._rows), []
        self._was_paused, self._paused = self._paused, False
        trend = np.linalg.qr(np.vander(np.linspace(-1, 1, len(rows)), 2))[0]
        squares = ((rows - trend.dot(trend.T.dot(rows))) ** 2).mean(axis=0)
        self.sizes.append(np.sqrt([squares[:-3].sum(), squares[-3:].sum()]))
        sizes = np.array(self.sizes)
        lasting = len(sizes) == _WINDOWS and sizes[-1, 1] > _FADING * sizes[:-1, 1].mean()
        swings = sizes[-1, 1] > _SWING * np.linalg.norm(rows[:, -3:].mean(axis=0))
        return bool(lasting and swings and sizes.prod(axis=1).min() > self._least**2)
