"""A motor's own loop: a dead time, and then a lag with a limit on its rate."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from softbot_models.actuators.base import amounts
from softbot_models.actuators.compiled import CompiledActuator
from softbot_models.actuators.lag import HEADROOM
from softbot_models.common import Array
from softbot_models.compiling import inner
from softbot_models.parameters import Parameter
from softbot_models.values import number


@inner
def _approach(gap: float, lag: float, rate: float, time: float) -> tuple[float, float]:
    """Return the gap to a held command after a time, and the gap's integral over that time."""
    area = 0.0
    if rate > 0 and abs(gap) > rate * lag:
        limited = min((abs(gap) - rate * lag) / rate, time)
        closed = math.copysign(rate * limited, gap)
        area, gap, time = (gap - closed / 2) * limited, gap - closed, time - limited
    if time <= 0:
        return gap, area
    left = gap * math.exp(-time / lag) if lag > 0 else 0.0
    return left, area + lag * (gap - left)


@dataclass(frozen=True)
class Servo(CompiledActuator):
    """dp/dt = clip((u(t - delay) - p) / lag, -max_rate, max_rate), for each motor's position p.

    It is solved exactly for held inputs, and the output is the mean of p over the step. So that is
    continuous in every value, and feels a delay or a lag far below a step. The state is p at the
    step's start, which an encoder reads, and then the past inputs, the newest first.

    Args:
        delay: The dead time in s, one for each motor.
        lag: The time constant in s, one for each motor.
        max_rate: In the inputs' unit per s, one for each motor; 0 for no limit. A fit can change
            only a limit that there is, and that the recorded moves reach.
        longest: The delay in s that the state has room for, so that a copy with other delays has
            a state of the same size. If None or too short, it is set a little above the delays.
    """

    delay: tuple[float, ...]
    lag: tuple[float, ...]
    max_rate: tuple[float, ...]
    longest: float | None = None

    def __post_init__(self) -> None:
        delay = amounts("delay", self.delay)
        lag, rate = (amounts(name, getattr(self, name), len(delay)) for name in ("lag", "max_rate"))
        room = -1.0 if self.longest is None else number("longest", self.longest, least=0)
        vars(self).update(
            delay=delay,
            lag=lag,
            max_rate=rate,
            longest=room if room >= max(delay) else max(delay) + HEADROOM,
            _values=np.array(delay + lag + rate),
        )

    @staticmethod
    def advance(
        values: Array, time_step: float, state: Array, inputs: Array, after: Array, outputs: Array
    ) -> bool:
        count = len(inputs)
        depth = len(state) // count - 1
        for i in range(count):
            age, lag = min(values[i] / time_step, depth), values[count + i]
            whole, rate = int(age), values[2 * count + i]
            position, area = state[i], 0.0
            for back, share in ((whole + 1, age - whole), (whole, 1 - (age - whole))):
                if share > 0:
                    command = state[back * count + i] if back else inputs[i]
                    time = share * time_step
                    gap, missed = _approach(command - position, lag, rate, time)
                    position, area = command - gap, area + command * time - missed
            after[i], outputs[i] = position, area / time_step
            for back in range(depth):
                after[(back + 1) * count + i] = state[back * count + i] if back else inputs[i]
        return True

    @property
    def input_size(self) -> int:
        return len(self.delay)

    @property
    def settling_time(self) -> float:
        return max(self.delay) + 3 * max(self.lag)

    def state_size(self, time_step: float) -> int:
        return (1 + math.ceil((self.longest or 0.0) / time_step - 1e-9)) * len(self.delay)

    def parameters(self) -> tuple[Parameter, ...]:
        times = (
            Parameter(f"{name}[{index}]", spread, least=0.0, optional=name, unit="s")
            for name, spread in (("delay", 0.02), ("lag", 0.05))
            for index in range(self.input_size)
        )
        rates = (
            Parameter(f"max_rate[{index}]", 0.5, logarithmic=True, optional="max_rate", unit="/s")
            for index, rate in enumerate(self.max_rate)
            if rate
        )
        return (*times, *rates)

    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        return np.tile(inputs, self.state_size(time_step) // self.input_size), inputs
