"""The model as the filter sees it: the state for an error, and the Jacobians by that error."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from softbot_models import differences
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.estimation.kalman.belief import Jacobians, Transition
from softbot_models.backbone.estimation.kalman.channel import SensorChannel
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


@dataclass(eq=False)
class Linearizer:
    """Linearises the model and its sensors in the error e, for the true state x + ``inject`` e.

    Args:
        model: Gives the read-out and the Jacobian of a step.
        errors: Its error model.
        channels: By their sensors' names.
        most_bend: In rad. After so much motion the Jacobians may push the wrong way.
        lifetimes: The least and the most steps for which Jacobians are kept.
    """

    model: BackboneModel
    errors: ErrorModel
    channels: Mapping[str, SensorChannel]
    most_bend: float = 0.3
    lifetimes: tuple[int, int] = (4, 12)

    def __post_init__(self) -> None:
        #: The mean of e before a step's first update.
        self.no_error = np.zeros(len(self.errors.transition))
        self._last: tuple[object, Jacobians] | None = None

    def jacobians(self, move: Transition, state: Array, names: Iterable[str]) -> Jacobians:
        """Return the Jacobians at the end of a step. A step that is redone finds them kept.

        Args:
            move: The step.
            state: (n,) at which to take them.
            names: Of the sensors that need one.
        """
        names = sorted(names)
        key = move.step, names, state.tobytes(), move.inputs.tobytes()
        if self._last is None or self._last[0] != key:
            self._last = key, self._linearize(move, state, names)
        return self._last[1]

    def state_at(self, move: Transition, fraction: float, error: Array) -> Array:
        """Return the state at a fraction of a step, for an error (errors,) at its end."""
        if fraction == 1:
            return move.after if error is self.no_error else self.corrected(move, error)
        readout, time_step = self.model.readout, self.model.time_step
        state = readout.between(move.before, move.after, fraction, time_step)
        if error is not self.no_error:
            change, layout = self.corrected(move, error) - move.after, readout.layout
            change[layout.coordinates] -= (1 - fraction) * time_step * change[layout.rates]
            state += change
        return state

    def corrected(self, move: Transition, error: Array) -> Array:
        """Return the state at the end of a step, for an error (errors,) there."""
        if error is self.no_error:
            return move.after
        change, mechanics = self.errors.inject.dot(error), self.model.mechanics
        return mechanics.displaced(move.after, change) if mechanics else move.after + change

    def _linearize(self, move: Transition, state: Array, names: Iterable[str]) -> Jacobians:
        model, readout, inject = self.model, self.model.readout, self.errors.inject
        layout, mechanics, sensors = readout.layout, model.mechanics, {}
        for name in names:
            sensor = self.channels[name].sensor
            jacobian = (sensor.jacobian(readout, state).T / sensor.noise_std).T
            of_shape = jacobian[:, layout.coordinates].copy()
            change = model.time_step * of_shape.dot(inject[layout.rates])
            sensors[name] = jacobian.dot(inject), change, of_shape
        tip = differences.jacobian(readout.tip, state[: readout.size]).dot(inject[: readout.size])
        transition = mechanics.error_transition(state, move.inputs) if mechanics else None
        transition = self.errors.transition if transition is None else transition
        bend = math.hypot(*state[layout.rates]) * (readout.length or 0.0) ** 0.5 * model.time_step
        least, most = self.lifetimes
        lifetime = max(int(self.most_bend / bend), least) if bend * most > self.most_bend else most
        return Jacobians(move.step, lifetime, transition, sensors, tip)
