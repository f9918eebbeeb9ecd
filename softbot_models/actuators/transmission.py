"""The pulleys by which motors wind tendons."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from softbot_models.actuators.compiled import CompiledActuator
from softbot_models.common import Array, InputError
from softbot_models.parameters import Parameter
from softbot_models.values import integer, number, vector


@dataclass(frozen=True)
class Transmission(CompiledActuator):
    """y[j] = pull_scale[j] u[motor[j]] + pull_offset[j], for each tendon j. It has no state.

    Args:
        motor: The input that winds each tendon, from 0. Each input winds at least one.
        pull_scale: For each tendon, in m for a unit of its input; negative if that lets it out.
        pull_offset: For each tendon, its pull in m at an input of 0.
        offset_spread: How far an offset may be from the stated one, in m. With 0 a fit changes
            neither offsets nor scales, as where the outputs are tensions.
    """

    motor: tuple[int, ...]
    pull_scale: tuple[float, ...]
    pull_offset: tuple[float, ...]
    offset_spread: float = 0.002

    def __post_init__(self) -> None:
        motor = tuple(integer("motor", each, most=999) for each in vector("motor", self.motor))
        if not motor or len(set(motor)) <= max(motor):
            raise InputError(f"each input must wind a tendon, got the motors {list(motor)}")
        scale = vector("pull_scale", self.pull_scale, len(motor))
        offset = vector("pull_offset", self.pull_offset, len(motor))
        vars(self).update(
            motor=motor,
            pull_scale=scale,
            pull_offset=offset,
            offset_spread=number("offset_spread", self.offset_spread, least=0),
            _gains=np.eye(max(motor) + 1)[:, motor] * scale,
            _offsets=np.array(offset),
            _values=np.array([motor, scale, offset], dtype=float).T.ravel(),
        )

    @staticmethod
    def advance(
        values: Array, time_step: float, state: Array, inputs: Array, after: Array, outputs: Array
    ) -> bool:
        for j in range(len(outputs)):
            outputs[j] = values[3 * j + 1] * inputs[int(values[3 * j])] + values[3 * j + 2]
        return True

    @property
    def input_size(self) -> int:
        return max(self.motor) + 1

    def state_size(self, time_step: float) -> int:
        return 0

    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            parameter
            for j in range(len(self.motor) if self.offset_spread else 0)
            for parameter in (
                Parameter(f"pull_offset[{j}]", self.offset_spread, unit="m"),
                Parameter(f"pull_scale[{j}]", 0.2, logarithmic=True, optional="pull_scale"),
            )
        )

    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        own = vars(self)
        return inputs[..., :0], inputs.dot(own["_gains"]) + own["_offsets"]
