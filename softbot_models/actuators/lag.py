"""How a drive trails its commands: a dead time, and a first-order lag."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_banded

from softbot_models.actuators.base import Actuator, amounts
from softbot_models.common import Array
from softbot_models.parameters import Parameter
from softbot_models.values import number

HEADROOM = 0.03  # s by which a dead time can grow, by default, in a state of the same size


@dataclass(frozen=True)
class DeadTime(Actuator):
    """y[k] = (1 - f) u[k - n] + f u[k - n - 1], where delay / time_step = n + f and 0 <= f < 1.

    That is the mean of the delayed input over the step, so it is continuous in the delay. The
    state is the past inputs, the newest first.

    Args:
        delay: In s, one for each input.
        longest: The delay in s that the state has room for, so that a copy with other delays has
            a state of the same size. If it is 0 or too short, it is set a little above the delays.
    """

    delay: tuple[float, ...]
    longest: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delay", amounts("delay", self.delay))
        if not number("longest", self.longest, least=0) or max(self.delay) > self.longest:
            object.__setattr__(self, "longest", max(self.delay) + HEADROOM)

    @property
    def input_size(self) -> int:
        return len(self.delay)

    @property
    def settling_time(self) -> float:
        return max(self.delay)

    def parameters(self) -> tuple[Parameter, ...]:
        return _parameters("delay", self.input_size, spread=0.02)

    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        return np.tile(inputs, _depth(self.longest, time_step)), inputs

    def step(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        history = np.concatenate([inputs, state], axis=-1)
        taps = _taps(self.delay, self.longest, time_step)
        return history[..., : state.shape[-1]], history.dot(taps)

    def rollout(self, start: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        size, steps = start.shape[-1], len(inputs)
        flat = np.moveaxis(inputs[::-1], 0, -2).reshape(*start.shape[:-1], steps * self.input_size)
        windows = sliding_window_view(np.concatenate([flat, start], axis=-1), size, axis=-1)
        states = np.moveaxis(windows[..., :: -self.input_size, :], -2, 0).copy()
        taps = _taps(self.delay, self.longest, time_step)
        return states, inputs @ taps[: self.input_size] + states[:-1] @ taps[self.input_size :]


@dataclass(frozen=True)
class Lag(Actuator):
    """y[k] = u[k] + exp(-time_step / lag) (y[k - 1] - u[k]). The state is y[k - 1].

    Args:
        lag: The time constant in s, one for each input; 0 for none. Far below a step it has no
            effect, so a fit must start from about a step or more.
    """

    lag: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "lag", amounts("lag", self.lag))

    @property
    def input_size(self) -> int:
        return len(self.lag)

    @property
    def settling_time(self) -> float:
        return 3 * max(self.lag)

    def parameters(self) -> tuple[Parameter, ...]:
        return _parameters("lag", self.input_size, spread=0.05)

    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        return inputs, inputs

    def step(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        outputs = inputs + _poles(self.lag, time_step) * (state - inputs)
        return outputs, outputs

    def rollout(self, start: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        """Solve y[k] - pole y[k - 1] = (1 - pole) u[k] for all steps, as a bidiagonal system."""
        poles = _poles(self.lag, time_step)
        states = np.concatenate([start[None], (1 - poles) * inputs])
        for index, pole in enumerate(poles):
            bands = np.repeat([[1.0], [-pole]], len(states), axis=1)
            known = states[..., index]
            solved = solve_banded((1, 0), bands, known.reshape(len(known), -1), check_finite=False)
            known[:] = solved.reshape(known.shape)
        return states, states[1:]


def _parameters(name: str, count: int, spread: float) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(f"{name}[{index}]", spread, least=0.0, optional=name, unit="s")
        for index in range(count)
    )


def _depth(longest: float, time_step: float) -> int:
    """Return the number of past steps that a dead time keeps."""
    return max(math.ceil(round(longest / time_step, 9)), 1)


@lru_cache(maxsize=32)
def _taps(delay: tuple[float, ...], longest: float, time_step: float) -> Array:
    """Return the matrix from the present and past inputs to the delayed ones."""
    ages = np.arange(_depth(longest, time_step) + 1)[:, None]
    weights = np.maximum(1 - np.abs(ages - np.round(np.array(delay) / time_step, 12)), 0)
    return (weights[:, :, None] * np.eye(len(delay))).reshape(-1, len(delay))


@lru_cache(maxsize=32)
def _poles(lag: tuple[float, ...], time_step: float) -> Array:
    return np.array([math.exp(-time_step / time) if time else 0.0 for time in lag])
