"""Actuators whose step is a compiled function, and the loop that runs them in series."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from softbot_models.actuators.base import Actuator, Chain
from softbot_models.common import Array, InputError
from softbot_models.compiling import address, bound, call, compiled

_FUNCTION, _VALUES, _STATE, _OUTPUTS = range(4)  # a stage's address, and then its sizes


class CompiledActuator(Actuator):
    """A kind that gives its values as one row, and its step as a function that numba can compile.

    A ``Chain`` of such kinds takes a model's step in one compiled call.
    """

    _values: Array  # (values,) floats

    @staticmethod
    def advance(
        values: Array, time_step: float, state: Array, inputs: Array, after: Array, outputs: Array
    ) -> bool:
        """Fill in the next state ``after`` and this step's ``outputs``, and return True."""
        raise NotImplementedError

    def step(self, state: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        if inputs.shape != (self.input_size,) or state.shape != (self.state_size(time_step),):
            return super().step(state, inputs, time_step)
        after, outputs = np.empty((1, len(state))), np.empty((1, self.output_size))
        given = np.array(state, float, ndmin=2), np.array(inputs, float, ndmin=2)
        self._fill(time_step, *given, after, outputs)
        return after[0], outputs[0]

    def rollout(self, start: Array, inputs: Array, time_step: float) -> tuple[Array, Array]:
        size, batch = self.state_size(time_step), inputs.shape[1:-1]
        if (start.shape[-1], inputs.shape[-1]) != (size, self.input_size):
            raise InputError(
                f"a {type(self).__name__} takes {size} states and {self.input_size} inputs, got"
                f" {start.shape[-1]} and {inputs.shape[-1]}"
            )
        states, members = np.empty((len(inputs) + 1, *batch, size)), math.prod(batch)
        states[0], outputs = start, np.empty((*inputs.shape[:-1], self.output_size))
        rows = states.reshape(len(states) * members, size)
        held = np.array(inputs, float, order="C").reshape(-1, self.input_size)
        self._fill(time_step, rows, held, rows[members:], outputs.reshape(-1, self.output_size))
        return states, outputs

    def _fill(
        self, time_step: float, states: Array, inputs: Array, after: Array, outputs: Array
    ) -> None:
        entry = self._entry(states.shape[1])
        _steps(entry, self._values, float(time_step), states, inputs, after, outputs)

    def _entry(self, state_size: int) -> Array:
        """Return its row (1, 4) for ``_steps``. An address holds only in this process."""
        sizes = len(self._values), state_size, self.output_size
        return np.array([[_address(self.advance), *sizes]], dtype=np.int64)


def stepper(
    actuator: Actuator, time_step: float, state: Array, inputs: Array, after: Array, outputs: Array
) -> Callable[[], None]:
    """Return what takes any actuator's step between the same four arrays, each time it is called.

    Args:
        actuator: If all its stages are compiled, the step is one compiled call.
        time_step: In s.
        state: (state,) that is read. Like the others, it is floats without gaps.
        inputs: (inputs,) that are read.
        after: (state,) that receives the next state.
        outputs: (outputs,) that receive the step's outputs.
    """

    def in_python() -> None:
        after[:], outputs[:] = actuator.step(state, inputs, time_step)

    stages: Any = actuator.stages if isinstance(actuator, Chain) else (actuator,)
    if not all(isinstance(stage, CompiledActuator) for stage in stages):
        return in_python
    entries = np.vstack([stage._entry(stage.state_size(time_step)) for stage in stages])
    values = np.concatenate([*(s._values for s in stages), np.zeros(entries[:, _OUTPUTS].sum())])
    rows = tuple(each[None] for each in (state, inputs, after, outputs))
    return bound(_steps, (entries, values, float(time_step), *rows), ())


@cache
def _address(advance: Callable[..., bool]) -> int:
    """Compile a kind by itself, so that a new one costs the others no compilation."""
    row = np.empty(0)
    return address(advance, (row, 0.0, row, row, row, row))


@compiled
def _steps(
    entries: Array,
    values: Array,
    time_step: float,
    states: Array,
    inputs: Array,
    after: Array,
    outputs: Array,
) -> None:
    """Step the rows in turn. A row may start from a state that an earlier one filled in.

    ``values`` holds those of the stages, and then room for what each hands to the next.
    """
    for row in range(len(inputs)):
        given, first, start, room = inputs[row], 0, 0, len(values)
        for stage in range(len(entries)):
            entry = entries[stage]
            last, stop = first + entry[_VALUES], start + entry[_STATE]
            handed = outputs[row]
            if stage + 1 < len(entries):
                handed = values[room - entry[_OUTPUTS] : room]
            own, state, ahead = values[first:last], states[row][start:stop], after[row][start:stop]
            call(entry[_FUNCTION], (own, time_step, state, given, ahead, handed))
            given, first, start, room = handed, last, stop, room - entry[_OUTPUTS]
