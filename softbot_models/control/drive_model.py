"""What a model knows of its drive. Each part lies either ahead of its inputs, or behind them.

    commands -> ahead -> the model's inputs -> behind -> the arm

Where the inputs are measured, the servo lies ahead. Where they are commands, it lies behind.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from softbot_models.actuators import Actuator, Backlash, Chain, Servo
from softbot_models.backbone import BackboneModel
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.common import Array


class DrivePart(NamedTuple):
    """A dead time, a lag with a limit on its rate, and then backlash. Each is (inputs,)."""

    delay: Array  # s
    lag: Array  # s
    max_rate: Array  # in the inputs' unit per s; infinite for no limit
    backlash: Array  # the move that a reversal loses, in the inputs' unit

    @classmethod
    def of(cls, stages: Sequence[Actuator], count: int) -> DrivePart:
        """Return the sum of the servos and the backlash among some stages with ``count`` inputs."""
        delay, lag, backlash = np.zeros((3, count))
        max_rate = np.full(count, np.inf)
        for stage in stages:
            if isinstance(stage, Servo):
                delay, lag = delay + stage.delay, lag + stage.lag
                max_rate = np.minimum(max_rate, [rate or np.inf for rate in stage.max_rate])
            elif isinstance(stage, Backlash):
                backlash = backlash + stage.width
        return cls(delay, lag, max_rate, backlash)


def part_behind(system: Dynamics) -> DrivePart:
    """Return the part of the drive that the dynamics run themselves."""
    return DrivePart.of(_leading(system), system.input_size)


def part_ahead(model: BackboneModel, lag: float, delay: float) -> DrivePart:
    """Return the way from the commands to the inputs, with the delay beyond one control period.

    Args:
        model: Whose ``servo`` gives it. Without one, the inputs follow at once.
        lag: In s. Unless it is 0 it replaces the model's, here or in ``with_stated_servo``.
        delay: In s, likewise.
    """
    part = DrivePart.of(model.servo.stages if model.servo else (), model.input_count)
    # A servo's output is the mean over a step, where a reading is the value at the step's start.
    sampling = -model.time_step / np.expm1(-model.time_step / (part.lag + 1e-12)) - part.lag
    part = part._replace(delay=np.maximum(part.delay - sampling, 0.0))
    if _inputs_are_commands(model):
        return part
    return part._replace(lag=np.where(lag, lag, part.lag), delay=np.where(delay, delay, part.delay))


def with_stated_servo(model: BackboneModel, lag: float, delay: float) -> Dynamics:
    """Return the model's dynamics, in which a lag and a delay (s) replace its servo's unless 0.

    The states keep their size, so the delay can grow only to the model's next whole step. A model
    from data alone stays as it is, since its servo also stands for the arm's own lag.
    """

    def stated(stage: Actuator) -> Actuator:
        if not isinstance(stage, Servo):
            return stage
        count, step = stage.input_size, model.time_step
        room = step * (stage.state_size(step) // count - 1)
        return replace(
            stage,
            lag=(lag,) * count if lag else stage.lag,
            delay=(min(delay, room),) * count if delay else stage.delay,
            longest=max(room, *stage.delay),
        )

    if (lag or delay) and model.mechanics and _inputs_are_commands(model):
        return _changed(model.system, stated)
    return model.system


def without_part_behind(system: Dynamics) -> Dynamics:
    """Return dynamics of the same states whose inputs reach the arm at once, and without play."""
    leading = _leading(system)

    def ideal(stage: Actuator) -> Actuator:
        zeros = (0.0,) * stage.input_size
        if isinstance(stage, Servo) and stage in leading:
            return replace(stage, delay=zeros, lag=zeros, max_rate=zeros)
        return replace(stage, width=zeros) if isinstance(stage, Backlash) else stage

    return _changed(system, ideal)


def through_part_behind(system: Dynamics, state: Array, inputs: Array, time_step: float) -> Array:
    """Return what it hands on (inputs,), in the step from a state (n,) under inputs (inputs,)."""
    own = state[system.layout["actuator"]]
    for stage in _leading(system):
        size = stage.state_size(time_step)
        inputs, own = stage.step(own[:size], inputs, time_step)[1], own[size:]
    return inputs


def _inputs_are_commands(model: BackboneModel) -> bool:
    return model.servo is None and any(isinstance(s, Servo) for s in _leading(model.system))


def _stages(system: Dynamics) -> tuple[Actuator, ...]:
    actuator = system.actuator if isinstance(system, ActuatedDynamics) else None
    return actuator.stages if isinstance(actuator, Chain) else (actuator,) if actuator else ()


def _leading(system: Dynamics) -> tuple[Actuator, ...]:
    return tuple(takewhile(lambda stage: isinstance(stage, Servo | Backlash), _stages(system)))


def _changed(system: Dynamics, change: Callable[[Actuator], Actuator]) -> Dynamics:
    if not (isinstance(system, ActuatedDynamics) and (stages := _stages(system))):
        return system
    return replace(system, actuator=Chain(tuple(map(change, stages))))
