"""An actuator whose step is a compiled function."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from softbot_models.actuators.base import Actuator
from softbot_models.common import Array, InputError


class CompiledActuator(Actuator):
    """One output for each input. A kind gives its values as a table, and two compiled functions.

    Both take (table, time_step, state, inputs, next state, outputs). ``_one`` fills in one step,
    and ``_many`` rows of them in turn; there a row may start from one that an earlier row filled.
    """

    _table: Array  # (values, inputs)
    _one: ClassVar[Callable[..., None]]
    _many: ClassVar[Callable[..., None]]

    @property
    def input_size(self) -> int:
        return int(self._table.shape[1])

    def step(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        if inputs.shape != self._table.shape[1:] or state.shape != (self.state_size(time_step),):
            return super().step(state, inputs, time_step)
        after, outputs = np.empty(len(state)), np.empty(len(inputs))
        type(self)._one(self._table, time_step, state, inputs, after, outputs)
        return after, outputs

    def rollout(self, start: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        size, batch = self.state_size(time_step), inputs.shape[1:-1]
        if (start.shape[-1], inputs.shape[-1]) != (size, self.input_size):
            raise InputError(
                f"a {type(self).__name__} takes {size} states and {self.input_size} inputs, got"
                f" {start.shape[-1]} and {inputs.shape[-1]}"
            )
        states = np.empty((len(inputs) + 1, *batch, size))
        states[0], outputs = start, np.empty(inputs.shape)
        rows, held = states.reshape(-1, size), np.array(inputs, float, order="C")
        held, acting = held.reshape(-1, self.input_size), outputs.reshape(-1, self.input_size)
        type(self)._many(self._table, time_step, rows, held, rows[math.prod(batch) :], acting)
        return states, outputs
