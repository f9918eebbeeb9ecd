"""The drive of the simulated arm: a dead time, and then a first-order lag."""

from __future__ import annotations

import math
from collections import deque

from softbot_models.common import Array

MAX_DELAY = 1.0  # s


class SimulatedDrive:
    """Turns commands into the inputs that act, in steps of ``period`` seconds from ``inputs``."""

    def __init__(self, inputs: Array, period: float) -> None:
        self._inputs, self._period = inputs, period
        kept = math.ceil(MAX_DELAY / period) + 2
        self._commands = deque([inputs] * kept, maxlen=kept)  # the newest first

    def step(self, command: Array, lag: float, delay: float) -> Array:
        """Return the inputs for the next step: u = c + exp(-period / lag) (u_last - c).

        Args:
            command: (inputs,) in N or m. c is the command of ``delay`` ago, or the mean over
                the step where the delay is no whole number of steps.
            lag: The time constant in s; 0 for none.
            delay: The dead time in s, up to ``MAX_DELAY``.
        """
        self._commands.appendleft(command)
        steps, fraction = divmod(round(delay / self._period, 9), 1)
        newer, older = self._commands[int(steps)], self._commands[int(steps) + 1]
        delayed = newer + fraction * (older - newer)
        left = math.exp(-self._period / lag) if lag else 0.0
        self._inputs = delayed + left * (self._inputs - delayed)
        return self._inputs
