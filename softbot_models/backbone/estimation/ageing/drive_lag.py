"""The lag of a drive that is quicker or slower than at the fit."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from softbot_models.actuators import Actuator, Chain, Servo
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_WIDEST = 2.5  # factor by which a drive's lag may have grown or shrunk since the fit
_MOVED = 0.01  # of its range, by which a command must move for a sample to tell of the lag
_POWERS = np.array(sorted(range(-20, 21), key=abs)) / 20  # of that factor, from the fit's outwards


class LagEstimator:
    """Finds the factor f of a drive's lag from free runs, where commands are the only inputs.

    Three runs take the fitted lag, and the least and the greatest that is allowed. A parabola in
    log f through their residuals gives those of the factors between. The factor with the least sum
    of the residuals' lengths is chosen, unless it lies at a bound: the error then has another
    cause, or is too great. Samples under still commands tell nothing, and displace none. A model
    without such a drive has one run, and the factor 1.

    Args:
        model: Whose drive it is.
        memory: The number of samples that are remembered.
        clearly: The share of the fitted lag's sum, below which another lag is believed.
    """

    def __init__(self, model: BackboneModel, memory: int = 12, clearly: float = 0.6) -> None:
        lags = [each.lag for each in _stages(model.system) if isinstance(each, Servo)]
        self._lag = 0.0 if model.servo else float(np.sum([np.mean(each) for each in lags]))
        x = _POWERS
        parabola = np.column_stack([1 - x * x, x * (x - 1) / 2, x * (x + 1) / 2])
        self._weights = parabola if self._lag else np.ones((1, 1))  # (factors, runs)
        self._costs: deque[Array] = deque(maxlen=memory)
        self._least_moves, self._clearly = _MOVED * np.ptp(model.input_range, axis=0), clearly
        #: The row of ``residuals`` for the lag as it is now. Row 0 is for the fitted one.
        self.chosen = 0

    @property
    def factor(self) -> float:
        """The drive's lag over the fitted one."""
        return float(_WIDEST ** _POWERS[self.chosen])

    def in_words(self) -> str:
        """Return what a mechanic would say of the lag; empty while it is the fitted one."""
        if not self.chosen:
            return ""
        now, then = 1e3 * self.factor * self._lag, 1e3 * self._lag
        return f"the drive lags its commands by {now:.0f} ms, and at the fit it was {then:.0f} ms"

    def systems(self, system: Dynamics) -> list[Dynamics]:
        """Return the dynamics of each run, from those of the first. They have the same states."""
        if not (self._lag and isinstance(system, ActuatedDynamics)):
            return [system]

        def scaled(stage: Actuator, factor: float) -> Actuator:
            if not isinstance(stage, Servo):
                return stage
            return replace(stage, lag=tuple(factor * lag for lag in stage.lag))

        chains = (tuple(scaled(s, f) for s in _stages(system)) for f in (1 / _WIDEST, _WIDEST))
        return [system, *(replace(system, actuator=Chain(stages)) for stages in chains)]

    def residuals(self, of_runs: Array) -> Array:
        """Return the residuals (factors, markers, 3) in m, given the runs' (runs, markers, 3)."""
        return np.tensordot(self._weights, of_runs, 1)

    def costs(self, residuals: Array, commands: Array) -> Array | None:
        """Return the lengths (factors,) of a sample's ``residuals``, or None if they tell nothing.

        Args:
            residuals: (factors, markers, 3) in m; NaN where hidden.
            commands: (steps, inputs), since the sample before.
        """
        if not (self._lag and np.any(np.ptp(commands, axis=0) > self._least_moves)):
            return None
        return np.linalg.norm(np.nan_to_num(residuals), axis=(1, 2))

    def learn(self, costs: Array | None, pending: Iterable[Array | None]) -> None:
        """Take a sample's ``costs``. Those of later samples count too, but are not kept."""
        if costs is not None:
            self._costs.append(costs)
        if known := [each for each in (*self._costs, *pending) if each is not None]:
            sums = np.sum(known, axis=0)
            best = int(sums.argmin())
            believed = abs(_POWERS[best]) < 1 and sums[best] < self._clearly * sums[0]
            self.chosen = best if believed else 0


def _stages(system: Dynamics) -> tuple[Actuator, ...]:
    actuator = system.actuator if isinstance(system, ActuatedDynamics) else None
    return actuator.stages if isinstance(actuator, Chain) else (actuator,) if actuator else ()
