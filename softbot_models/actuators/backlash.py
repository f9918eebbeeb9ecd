"""The free play between a motor and what it drives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from softbot_models.actuators.base import amounts
from softbot_models.actuators.compiled import CompiledActuator
from softbot_models.common import Array
from softbot_models.parameters import Parameter

_SPREAD = 0.02  # of an input's span: how far a width may be from the stated one


@dataclass(frozen=True)
class Backlash(CompiledActuator):
    """y[k] = clip(y[k - 1], u[k] - width / 2, u[k] + width / 2): a play operator.

    The state is y[k - 1]. ``rest`` is in the middle of the play, and ``settle`` follows the way.

    Args:
        width: The move that a reversal loses, in the inputs' unit, one for each input.
        span: How far each input usually moves, which sets the prior of its width. By default, 1.
    """

    width: tuple[float, ...]
    span: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        width = amounts("width", self.width)
        span = amounts("span", self.span if len(self.span) else [1.0] * len(width), len(width))
        vars(self).update(width=width, span=span, _values=np.array(width))

    @staticmethod
    def advance(
        values: Array, time_step: float, state: Array, inputs: Array, after: Array, outputs: Array
    ) -> bool:
        for i in range(len(inputs)):
            half = values[i] / 2
            after[i] = outputs[i] = min(max(state[i], inputs[i] - half), inputs[i] + half)
        return True

    @property
    def input_size(self) -> int:
        return len(self.width)

    @property
    def hysteretic(self) -> bool:
        return any(self.width)

    def state_size(self, time_step: float) -> int:
        return len(self.width)

    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(f"width[{index}]", _SPREAD * span, least=0.0, optional="backlash")
            for index, span in enumerate(self.span)
            if span
        )

    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        return inputs, inputs

    def settle(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        states, outputs = self.rollout(state, inputs, time_step)
        return states[1:], outputs
