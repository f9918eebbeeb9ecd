"""How the model's inputs will follow a plan of commands, as learnt from the drive's readings."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import toeplitz

from softbot_models.actuators import Backlash, Servo
from softbot_models.common import Array
from softbot_models.control.drive_model import DrivePart

_BIAS_TIME = 0.3  # s
_MAX_BIAS = 0.1  # of an input's range
_LAGS = np.append(0.0, np.geomspace(0.005, 0.5, 14))  # s, tried beside the expected one
_LATER = 0.06  # s, or two periods if that is more, by which the delay may differ from the expected
_PARTS = 4  # of a period, between two delays that are tried
_MEMORY = 100  # periods of motion
_MOVING = 0.05  # of an input's range each second: slower commands may be lost in a dead band
_SIGNIFICANT = 12.0  # variances of the noise, by which another lag and delay must fit better
_BETTER = 1.1  # and the factor by which they must
_LEAST_PERIODS = 10  # of motion, before any is chosen
_UNEXPLAINED = 0.5  # of the readings' squared changes, at most: a dead band or a stall is no lag


class Drive:
    """a[k + 1] = DeadTime(Backlash(Lag(c)))[k] + bias, for commands c and measured inputs a.

    It runs the commands through a grid of lags and delays. It keeps the expected pair until another
    explains the readings' changes clearly better, in the sense of least squares. Changes are
    compared, so that the bias, which is the drive's offset at rest, does not pass for a delay.

    Args:
        expected: The part of the drive that lies ahead of the model's inputs.
        spans: (inputs,), the inputs' ranges.
        period: In s.
    """

    lag: float  # s, the mean over the inputs
    delay: float  # s beyond one period, likewise

    def __init__(self, expected: DrivePart, spans: Array, period: float) -> None:
        self.period, self._expected, self._spans = period, expected, spans
        self._lags = np.vstack([expected.lag, np.outer(_LAGS, np.ones(len(spans)))])
        self._poles = np.exp(-period / (self._lags + 1e-12))
        most = max(round(_PARTS * _LATER / period), 2 * _PARTS)
        least = min(math.ceil(_PARTS * expected.delay.max() / period), most)
        offsets = np.arange(-least, most + 1)[:, None] / _PARTS
        self._delays = np.maximum(expected.delay / period + offsets, 0.0)  # (delays, inputs)
        self._ages = np.arange(math.ceil(self._delays.max()) + 2)
        # (inputs, delays, ages): the share of each past output in the present reading.
        self._taps = np.maximum(1 - np.abs(self._ages - self._delays.T[..., None]), 0.0)
        self._costs, self._count = np.zeros((len(self._delays), len(self._lags))), 0.0
        self._motion = 0.0  # the cost of a pair that explains nothing
        self._play = Backlash(tuple(expected.backlash))
        self._choose(least, 0)
        self.restart(0 * spans)

    @property
    def unexpected_delay(self) -> float:
        """In s, by how much lag and delay together exceed the expected ones."""
        return (
            self.lag + self.delay - float(self._expected.lag.mean() + self._expected.delay.mean())
        )

    def restart(self, held: Array) -> None:
        """Start from rest under a command (inputs,). The lag and the delay stay."""
        self._sent = np.tile(held, (len(self._ages), 1))  # the newest first
        self._positions = np.tile(held, (len(self._lags), 1))
        self._outputs = np.tile(held, (len(self._ages), len(self._lags), 1))  # without the delay
        self._bias, self._miss, self._measured = 0 * held, 0 * held, held
        self._misses: Array | None = None

    def send(self, command: Array) -> None:
        """Note a command (inputs,)."""
        self._sent = np.vstack([command, self._sent[:-1]])
        self._positions = positions = command + self._poles * (self._positions - command)
        half = self._expected.backlash / 2
        outputs = np.minimum(np.maximum(self._outputs[0], positions - half), positions + half)
        self._outputs = np.concatenate([outputs[None], self._outputs[:-1]])

    def read(self, measured: Array, periods: int) -> None:
        """Take the present inputs (inputs,), some periods after the last command."""
        for _ in range(min(periods - 1, len(self._sent))):
            self.send(self._sent[0])
        misses = measured[:, None, None] - self._taps @ self._outputs.transpose(2, 0, 1)
        before, self._misses = self._misses, misses
        if periods == 1 and before is not None:
            self._learn(measured - self._measured, misses - before)
            chosen, pole = np.s_[:, self._chosen[0], self._chosen[1]], self._poles[self._chosen[1]]
            offset = (misses[chosen] - pole * before[chosen]) / (1 - pole)
            bias = self._bias + min(self.period / _BIAS_TIME, 0.5) * (offset - self._bias)
            most = _MAX_BIAS * self._spans
            self._bias = np.minimum(np.maximum(bias, -most), most)
        self._miss, self._measured = misses[:, self._chosen[0], self._chosen[1]], measured

    def readings(self, plan: Array) -> Array:
        """Return the inputs (periods + 1, inputs) from now on, under commands (periods, inputs)."""
        delay, lag = self._chosen
        past, periods = self._outputs[::-1, lag], np.arange(len(plan) + 1)[:, None]
        coming = self._servo.rollout(self._positions[lag], plan, self.period)[0][1:]
        if self._play.hysteretic:
            coming = self._play.rollout(past[-1], coming, self.period)[1]
        outputs, columns = np.vstack([past, coming]), np.arange(plan.shape[1])
        share, whole = np.modf(self._delays[delay])
        rows = periods + (len(past) - 1 - whole.astype(int))
        delayed = (1 - share) * outputs[rows, columns] + share * outputs[rows - 1, columns]
        return delayed + self._bias + self._poles[lag] ** periods * (self._miss - self._bias)

    def matrix(self, periods: int) -> Array:
        """Return d(``readings``)/d(plan) (periods + 1, periods) of the mean input, without play."""
        ages, pole = np.arange(periods + 1), math.exp(-self.period / (self.lag + 1e-12))
        impulse = np.append(0.0, (1 - pole) * pole ** ages[:-1])
        return toeplitz(np.interp(ages - self.delay / self.period, ages, impulse), 0 * ages[1:])

    def _learn(self, change: Array, left: Array) -> None:
        """Take the readings' change (inputs,), and what each pair leaves (inputs, delays, lags)."""
        speeds = np.ptp(self._sent, axis=0) / (len(self._sent) * self.period)
        if not np.any(speeds > _MOVING * self._spans):
            return
        kept, weights = 1 - 1 / _MEMORY, self._spans**-2.0
        self._costs = kept * self._costs + np.einsum("i,ijk->jk", weights, left**2)
        self._motion = kept * self._motion + weights.dot(change**2)
        self._count, best = kept * self._count + 1, self._costs.min()
        if self._count < _LEAST_PERIODS or best > _UNEXPLAINED * self._motion:
            return
        margin = _BETTER + _SIGNIFICANT / (self._count * len(weights))
        if self._costs[self._chosen] > margin * best + 1e-12:
            self._choose(*divmod(int(self._costs.argmin()), len(self._lags)))

    def _choose(self, delay: int, lag: int) -> None:
        self._chosen, zeros = (delay, lag), (0.0,) * len(self._spans)
        self._servo = Servo(zeros, tuple(self._lags[lag]), zeros, 0.0)
        self.lag = float(self._lags[lag].mean())
        self.delay = self.period * float(self._delays[delay].mean())
