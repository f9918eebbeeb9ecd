"""An actuator that the package does not know."""

from dataclasses import dataclass

import numpy as np

from softbot_models.actuators import Actuator
from softbot_models.parameters import Parameter

ANGLES = np.radians([0, 120, 240])


@dataclass(frozen=True)
class Swashplate(Actuator):
    """Two sluggish tilts in rad share a preload out among three tendons."""

    gain: float = 4.0  # N/rad
    lag: float = 0.04  # s
    preload: float = 6.0  # N

    input_size = 2

    def rest(self, inputs, time_step):
        return inputs, self.preload + self.gain * inputs @ [np.cos(ANGLES), np.sin(ANGLES)]

    def step(self, state, inputs, time_step):
        return self.rest(state + time_step / (self.lag + time_step) * (inputs - state), time_step)

    def input_range(self, low, high):
        return -np.ones(2), np.ones(2)

    def parameters(self):
        return (Parameter("gain", 0.3, logarithmic=True),)
