"""The zeros of an arm's inputs, which drift after a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from softbot_models.actuators.compiled import CompiledActuator
from softbot_models.common import Array


@dataclass(frozen=True)
class Zeros(CompiledActuator):
    """y[k] = u[k] + z[k] and z[k+1] = z[k]. Only an estimator moves z.

    Args:
        count: The number of inputs.
        at_rest: The z of ``rest``, in the inputs' unit; one for all, or one for each.
    """

    count: int
    at_rest: tuple[float, ...] = (0.0,)

    _values = np.zeros(0)

    @staticmethod
    def advance(
        values: Array, time_step: float, state: Array, inputs: Array, after: Array, outputs: Array
    ) -> bool:
        for i in range(len(inputs)):
            after[i], outputs[i] = state[i], inputs[i] + state[i]
        return True

    @property
    def input_size(self) -> int:
        return self.count

    def state_size(self, time_step: float) -> int:
        return self.count

    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        return np.zeros(inputs.shape) + self.at_rest, inputs + self.at_rest

    def settle(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        return np.tile(state, (len(inputs), 1)), inputs + state
