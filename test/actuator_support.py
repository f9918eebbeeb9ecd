"""Actuators and a sensor that the package does not know."""

from dataclasses import dataclass, replace

import numpy as np

from softbot_models.actuators import Actuator
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.sensors import Sensor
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


@dataclass(frozen=True)
class Pulleys(Actuator):
    """Each motor's angle in rad winds its tendons: pulls = radii @ angles + offset."""

    radii: tuple  # (tendons, motors), m
    offset: float = 0.0  # m

    @property
    def input_size(self):
        return len(self.radii[0])

    def rest(self, inputs, time_step):
        return inputs[..., :0], inputs @ np.transpose(self.radii) + self.offset

    def step(self, state, inputs, time_step):
        return self.rest(inputs, time_step)


@dataclass(frozen=True, eq=False, kw_only=True)
class Inclinometer(Sensor):
    """Measures x and y of the backbone's tangent at an arc length."""

    arc_length: float

    def predict(self, readout, states):
        return readout.frames(states, np.array([self.arc_length]))[..., 0, :2, 2]


def behind(actuator, model):
    """Return a model with an actuator in front of its inputs."""
    system, errors = ActuatedDynamics(model.system, actuator, model.time_step), model.errors
    added = (0, system.state_size - model.system.state_size), (0, 0)
    return replace(
        model,
        system=system,
        input_range=np.array(actuator.input_range(*model.input_range)),
        errors=errors and replace(errors, inject=np.pad(errors.inject, added)),
    )
