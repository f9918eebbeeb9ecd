"""The interface of an actuator, and several in series."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from softbot_models import differences
from softbot_models.common import Array, InputError
from softbot_models.parameters import Parameter
from softbot_models.values import number, vector


def amounts(name: str, values: object, count: int | None = None) -> tuple[float, ...]:
    """Return one checked value of at least 0 for each of an actuator's ``count`` inputs."""
    given = vector(name, values, count)
    number(f"the number of values of {name}", len(given), least=1)
    return tuple(number(f"{name}[{index}]", value, least=0) for index, value in enumerate(given))


class Actuator(ABC):
    """(z[k+1], y[k]) = g(z[k], u[k]), with inputs u, a state z of its own and outputs y.

    The outputs act during step k, as the tendons' tensions in N or pulls in m, or as the inputs of
    the next actuator. Their number may differ from that of the inputs, which have any unit.

    A kind is a frozen dataclass of physical values, and serves any ``time_step`` (s). It defines
    ``input_size``, ``rest``, and ``step`` or ``rollout``. Leading axes (...) are a batch, and are
    the same for states and inputs. No method changes its arguments, and results may be views of
    them.
    """

    def __init_subclass__(cls) -> None:
        if cls.step is Actuator.step and cls.rollout is Actuator.rollout:
            raise TypeError(f"{cls.__name__} must define step or rollout")

    @property
    @abstractmethod
    def input_size(self) -> int:
        """The number of inputs."""

    @cached_property
    def output_size(self) -> int:
        """The number of outputs."""
        return len(self.steady_outputs(np.zeros(self.input_size)))

    @property
    def settling_time(self) -> float:
        """Seconds in which a wrong start of its state fades to 5 %."""
        return 0.0

    @property
    def hysteretic(self) -> bool:
        """Whether its rest depends on the way there. Such a kind defines ``settle``."""
        return False

    def state_size(self, time_step: float) -> int:
        """Return the number of values in its state, which may be 0."""
        return len(self.rest(np.zeros(self.input_size), time_step)[0])

    def parameters(self) -> tuple[Parameter, ...]:
        """Return what a fit may change."""
        return ()

    @abstractmethod
    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        """Return the state (..., state) and outputs (..., outputs) under constant inputs."""

    def step(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        """Return the next state (..., state) and this step's outputs, for inputs (..., inputs)."""
        states, outputs = self.rollout(state, inputs[None], time_step)
        return states[1], outputs[0]

    def rollout(self, start: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        """Return states (steps + 1, ..., state) and outputs (steps, ..., outputs).

        Args:
            start: (..., state), the first of the states.
            inputs: (steps, ..., inputs).
            time_step: In s.
        """
        states = np.empty((len(inputs) + 1, *start.shape))
        outputs = np.empty((*inputs.shape[:-1], self.output_size))
        states[0] = start
        for k, row in enumerate(inputs):
            states[k + 1], outputs[k] = self.step(states[k], row, time_step)
        return states, outputs

    def settle(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        """Return states (rows, state) and outputs (rows, outputs) at rest after each row of inputs.

        The rows (rows, inputs) are applied slowly and in turn, from ``state`` (state,).
        """
        return self.rest(inputs, time_step)

    def jacobians(self, state: Array, inputs: Array, time_step: float) -> Array:
        """Return [[A B], [C D]] = dg/d[z; u] at one state (state,) and inputs (inputs,)."""

        def stepped(points: Array) -> Array:
            return np.hstack(self.step(points[:, : len(state)], points[:, len(state) :], time_step))

        return differences.jacobian(stepped, np.concatenate([state, inputs]), central=True)

    def response(self, inputs: Array, time_step: float) -> Array:
        """Return the outputs for inputs (steps, ..., inputs), from rest under the first ones."""
        return self.rollout(self.rest(inputs[0], time_step)[0], inputs, time_step)[1]

    def steady_outputs(self, inputs: Array) -> Array:
        """Return the outputs (..., outputs) at rest under inputs (..., inputs)."""
        return self.rest(inputs, 1.0)[1]

    def input_range(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the least and greatest inputs (inputs,), given those of the outputs (outputs,).

        Each input may go as far as keeps the outputs that it moves in range. That is exact where
        each steady output is linear in one input; any other kind states its own range.
        """
        offsets = self.steady_outputs(np.zeros(self.input_size))
        gains = self.steady_outputs(np.eye(self.input_size)) - offsets
        ends = np.array([low - offsets, high - offsets])[:, None] / np.where(gains, gains, 1.0)
        return (
            np.where(gains, ends.min(axis=0), -np.inf).max(axis=1),
            np.where(gains, ends.max(axis=0), np.inf).min(axis=1),
        )


@dataclass(frozen=True)
class Chain(Actuator):
    """Actuators in series. Its state is theirs, one after the other.

    Args:
        stages: From the inputs to the tendons. The outputs of each are the inputs of the next.
    """

    stages: tuple[Actuator, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(self.stages))
        if not self.stages:
            raise InputError("a chain needs at least one actuator")
        for first, second in pairwise(self.stages):
            if first.output_size != second.input_size:
                raise InputError(
                    f"{type(first).__name__} has {first.output_size} outputs, but "
                    f"{type(second).__name__} takes {second.input_size} inputs"
                )

    @property
    def input_size(self) -> int:
        return self.stages[0].input_size

    @property
    def settling_time(self) -> float:
        return sum(stage.settling_time for stage in self.stages)

    @property
    def hysteretic(self) -> bool:
        return any(stage.hysteretic for stage in self.stages)

    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            parameter.below(f"stages[{index}]")
            for index, stage in enumerate(self.stages)
            for parameter in stage.parameters()
        )

    def rest(self, inputs: Array, time_step: float) -> tuple[Array, Array]:
        states = []
        for stage in self.stages:
            state, inputs = stage.rest(inputs, time_step)
            states.append(state)
        return np.concatenate(states, axis=-1), inputs

    def step(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        after = np.empty(state.shape)
        for stage, block in self._blocks(time_step):
            after[..., block], inputs = stage.step(state[..., block], inputs, time_step)
        return after, inputs

    def settle(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        states = np.empty((len(inputs), len(state)))
        for stage, block in self._blocks(time_step):
            states[:, block], inputs = stage.settle(state[block], inputs, time_step)
        return states, inputs

    def rollout(self, start: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        states = np.empty((len(inputs) + 1, *start.shape))
        for stage, block in self._blocks(time_step):
            states[..., block], inputs = stage.rollout(start[..., block], inputs, time_step)
        return states, inputs

    def response(self, inputs: Array, time_step: float) -> Array:
        for stage in self.stages:
            inputs = stage.response(inputs, time_step)
        return inputs

    def input_range(self, low: Array, high: Array) -> tuple[Array, Array]:
        for stage in reversed(self.stages):
            low, high = stage.input_range(low, high)
        return low, high

    @cached_property
    def _known_blocks(self) -> dict[float, list[tuple[Actuator, slice]]]:
        return {}

    def _blocks(self, time_step: float) -> list[tuple[Actuator, slice]]:
        """Return each stage with its part of the state."""
        if time_step not in self._known_blocks:
            self._known_blocks.clear()  # steps of ever new lengths must not fill the memory
            edges = accumulate((stage.state_size(time_step) for stage in self.stages), initial=0)
            blocks = (slice(*ends) for ends in pairwise(edges))
            self._known_blocks[time_step] = list(zip(self.stages, blocks, strict=True))
        return self._known_blocks[time_step]
