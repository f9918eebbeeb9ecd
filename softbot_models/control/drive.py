"""How the inputs that act follow the commands, and by how much later than stated."""

from __future__ import annotations

import math
from itertools import product

import numpy as np
from scipy.linalg import toeplitz

from softbot_models.actuators import Actuator, DeadTime, Lag
from softbot_models.common import Array

_BIAS_TIME = 0.3  # s
_MAX_BIAS = 0.1  # of an input's range
MOST_PERIODS = 2  # by which a command may be late
_MEMORY = 100  # periods
_SIGNIFICANT = 12.0  # variances of the noise, by which other shares must fit better
_PARTS = 10
_CANDIDATES = np.array(
    [each for each in product(range(_PARTS + 1), repeat=MOST_PERIODS + 1) if sum(each) == _PARTS]
) / float(_PARTS)


class Drive:
    """a[k+1] = Lag(DeadTime(c)[k] + bias), as matrices over a plan of commands c.

    The bias takes up a drive whose measured inputs a differ from its commands c at rest. The
    delay is the stated one, and what ``DelayEstimator`` finds beyond it.

    Args:
        held: (inputs,), the command that it has followed so far.
        period: In s.
        lag: In s.
        delay: In s.
        horizon: The number of periods in a plan.
        lateness: What has been learnt of it so far, at this period.
        early: The share of a period for which a command acts before the next period.
    """

    matrix: Array  # (horizon, horizon): from a plan's commands to the inputs that act
    response: int  # periods after which most of a command has come into effect

    def __init__(
        self,
        held: Array,
        period: float,
        lag: float,
        delay: float,
        horizon: int,
        lateness: DelayEstimator,
        early: float = 0.0,
    ) -> None:
        past = int(round(delay / period, 6)) + MOST_PERIODS + 2
        self._sent, self._bias = np.tile(held, (past, 1)), 0 * held
        self._measured: Array | None = None
        self._lateness = lateness
        self._gain, self._max_bias = min(period / _BIAS_TIME, 0.5), _MAX_BIAS * lateness.spans
        self._settling = (delay + 2 * lag) / period
        # (lateness, period from the last one on, command): those that are due.
        delays = DeadTime(tuple(delay + period * np.arange(MOST_PERIODS + 1)))
        due = _convolutions(delays, past + horizon, period)[:, past - 1 :]
        self._were_due = due[:, 0, :past]
        lagging = Lag((lag,))
        filtered = np.eye(horizon, k=-1) @ _convolutions(lagging, horizon, period)[0]
        decay = lagging.rollout(np.ones(1), np.zeros((horizon - 1, 1)), period)[0][:, 0]
        self._kept = decay[1]
        blend = (1 - early) * np.eye(horizon) + early * np.eye(horizon, k=1)
        blend[-1, -1] = 1.0
        self._acting, self._decay = blend @ filtered @ due[:, 1:], (blend @ decay)[:, None]
        self._take_lateness()

    def free_response(self, measured: Array, periods: int) -> Array:
        """Return the inputs (horizon, inputs) that would act under a plan of zeros.

        Args:
            measured: (inputs,), those that act now.
            periods: Since the last command, which the drive has kept meanwhile.
        """
        if periods == 1 and self._measured is not None:
            followed = (measured - self._kept * self._measured) / (1 - self._kept)
            misses = followed - self._were_due.dot(self._sent)
            if self._lateness.observe(misses):
                self._take_lateness()
            bias = self._bias + self._gain * (self._lateness.shares.dot(misses) - self._bias)
            self._bias = np.minimum(np.maximum(bias, -self._max_bias), self._max_bias)
        else:
            self._lateness.skip()
        self._measured = measured
        for _ in range(min(periods - 1, len(self._sent))):
            self.send(self._sent[-1])
        return self._bias + self._decay * (measured - self._bias) + self._of_sent.dot(self._sent)

    def send(self, command: Array) -> None:
        """Note a command."""
        self._sent = np.vstack([self._sent[1:], command])

    def _take_lateness(self) -> None:
        both, past = np.tensordot(self._lateness.shares, self._acting, 1), len(self._sent)
        self._of_sent, self.matrix = both[:, :past], both[:, past:]
        self.response = min(1 + math.ceil(self._settling + self._lateness.mean), len(both) - 1)


def _convolutions(actuator: Actuator, steps: int, period: float) -> Array:
    """Return (channels, steps, steps): a linear actuator's outputs from its inputs, from rest."""
    impulse = np.zeros((steps + 1, actuator.input_size))
    impulse[1] = 1.0
    return np.array([toeplitz(each, 0 * each) for each in actuator.response(impulse, period)[1:].T])


class DelayEstimator:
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
