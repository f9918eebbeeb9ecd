"""How the inputs that act follow the commands."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import toeplitz

from softbot_models.common import Array

_BIAS_TIME = 0.3  # s
_MAX_BIAS = 0.1  # of an input's range


class Drive:
    """a[k+1] = a[k] + (1 - exp(-period / lag)) (c[k - delay / period] + bias - a[k]).

    The bias takes up a drive whose measured inputs a differ from its commands c at rest.

    Args:
        held: (inputs,), the command that it has followed so far.
        period: In s.
        lag: In s.
        delay: In s.
        horizon: The number of periods in a plan.
        spans: (inputs,), the inputs' ranges.
        early: The share of a period for which a command acts before the next period.
    """

    def __init__(
        self,
        held: Array,
        period: float,
        lag: float,
        delay: float,
        horizon: int,
        spans: Array,
        early: float = 0.0,
    ) -> None:
        kept = math.exp(-period / lag) if lag else 0.0
        whole, part = divmod(round(delay / period, 6), 1)
        past = int(whole) + 1
        self._sent, self._bias = np.tile(held, (past, 1)), 0 * held
        self._expected: Array | None = None
        self._gain = min(period / _BIAS_TIME, 0.5) / (1 - kept)
        self._max_bias = _MAX_BIAS * spans
        self._decay = (kept ** np.arange(horizon))[:, None]
        filtered = toeplitz(np.append(0, (1 - kept) * self._decay[:-1]), np.zeros(horizon))
        shape = horizon, past + horizon
        both = filtered @ ((1 - part) * np.eye(*shape, 1) + part * np.eye(*shape))
        blend = (1 - early) * np.eye(horizon) + early * np.eye(horizon, k=1)
        blend[-1, -1] = 1.0
        both, self._decay = blend @ both, blend @ self._decay
        self._of_sent = both[:, :past]
        #: (horizon, horizon): from a plan's commands to the inputs that act in each period.
        self.matrix = both[:, past:]
        #: The number of periods after which most of a command has come into effect.
        self.response = min(1 + math.ceil((delay + 2 * lag) / period), horizon - 1)

    def free_response(self, measured: Array, periods: int) -> Array:
        """Return the inputs (horizon, inputs) that would act under a plan of zeros.

        Args:
            measured: (inputs,), those that act now.
            periods: Since the last command, which the drive has kept meanwhile.
        """
        if periods == 1 and self._expected is not None:
            bias = self._bias + self._gain * (measured - self._expected)
            self._bias = np.minimum(np.maximum(bias, -self._max_bias), self._max_bias)
        for _ in range(min(periods - 1, len(self._sent))):
            self.send(self._sent[-1], None)
        return self._bias + self._decay * (measured - self._bias) + self._of_sent.dot(self._sent)

    def send(self, command: Array, expected: Array | None) -> None:
        """Note a command, and the inputs that are then expected to act in the next period."""
        self._sent, self._expected = np.vstack([self._sent[1:], command]), expected
