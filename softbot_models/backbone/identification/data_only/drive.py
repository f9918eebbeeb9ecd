"""The drive of a model from data alone: a dead time, a lag, a limit on the rate, and backlash.

All inputs share each value, as motors of one type do. What differs between them is left to the
filters and the nets behind the drive.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.optimize

from softbot_models.actuators import Actuator, Backlash, Chain, Servo
from softbot_models.common import Array

_DELAYS = (0.015, 0.035, 0.07, 0.15)  # s
_LAGS = (0.0, 0.05, 0.12, 0.3)  # s
_RATES = (0.25, 0.5, 0.8)  # of the speed that the lagged inputs rarely exceed
_WIDTHS = (0.005, 0.015, 0.04, 0.1)  # of the inputs' span
_WORTH = 0.99  # of the error without a value, which that value must get below
_WORTH_A_DRIVE = 0.95  # the same for all values together


class _Drive(NamedTuple):
    """Values of a ``Servo`` and a ``Backlash``; 0 for each that the drive lacks."""

    delay: float = 0.0
    lag: float = 0.0
    max_rate: float = 0.0
    width: float = 0.0

    def chain(self, spans: Array) -> Chain | None:
        delay, lag, max_rate, width = ((value,) * len(spans) for value in self)
        stages: list[Actuator] = [Servo(delay, lag, max_rate, self.delay)] if any(self[:3]) else []
        if self.width:
            stages.append(Backlash(width, tuple(spans)))
        return Chain(tuple(stages)) if stages else None


def choose_drive(
    inputs: Array, step: float, measured: bool, error: Callable[[Chain | None], float]
) -> Chain | None:
    """Return the drive of least error, with only the values that lower it; None if none does.

    Args:
        inputs: (steps, inputs) in their own unit, each row held for a step.
        step: In s.
        measured: Whether the inputs are measured behind the servo, so that only backlash is left.
        error: Gives the error on held-out data of a model behind a drive.
    """
    spans = np.ptp(inputs, axis=0)

    @cache
    def cost(drive: _Drive) -> float:
        return error(drive.chain(spans))

    best = _Drive()
    if not measured:
        # A limit on the rate acts inside the lag's loop, so the two are tried together.
        servos = []
        for lag in _LAGS:
            none = (0.0,) * len(spans)
            lagged = Servo(none, (lag,) * len(spans), none)
            speeds = np.abs(np.diff(lagged.response(inputs, step), axis=0)) / step
            fast = float(np.percentile(speeds.max(axis=1), 95))
            servos += [_Drive(lag=lag, max_rate=share * fast) for share in (0.0, *_RATES)]
        best = min(servos, key=cost)
        best = _refined(best, cost)
        # A lag stands in for a dead time, so it gives up what that takes.
        shared = (best._replace(delay=each, lag=max(best.lag - each, 0.0)) for each in _DELAYS)
        best = min(best, *shared, key=cost)
    widths = np.median(spans[spans > 0]) * np.array(_WIDTHS)
    best = min(best, *(best._replace(width=width) for width in widths), key=cost)
    best = _refined(best, cost)
    for name in ("width", "max_rate", "delay", "lag"):
        simpler = best._replace(**{name: 0.0})
        if name == "delay":
            simpler = min(simpler, simpler._replace(lag=best.lag + best.delay), key=cost)
        best = best if cost(best) < _WORTH * cost(simpler) else simpler
    return best.chain(spans) if cost(best) < _WORTH_A_DRIVE * cost(_Drive()) else None


def _refined(start: _Drive, cost: Callable[[_Drive], float]) -> _Drive:
    """Return a better drive within a factor of 3 of each value that the start has."""
    if not len(free := np.flatnonzero(start)):
        return start

    def scaled(logs: Array) -> _Drive:
        values = np.array(start)
        values[free] *= np.exp(logs).clip(1 / 3, 3)
        return _Drive(*values.tolist())

    simplex = 0.3 * np.eye(len(free) + 1, len(free), -1)
    options = {"maxfev": 8 * len(free), "initial_simplex": simplex}
    found = scipy.optimize.minimize(
        lambda logs: cost(scaled(logs)), simplex[0], method="Nelder-Mead", options=options
    )
    return scaled(found.x)
