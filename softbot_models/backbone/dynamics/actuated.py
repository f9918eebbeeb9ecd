"""Any dynamics behind an actuator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models import differences
from softbot_models.actuators import Actuator, Chain
from softbot_models.actuators.compiled import stepper
from softbot_models.actuators.zeros import Zeros
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics, StoredArray
from softbot_models.backbone.dynamics.energy import ArmEnergy
from softbot_models.backbone.readout.base import Readout
from softbot_models.common import Array, InputError
from softbot_models.layout import Block, StateLayout
from softbot_models.rod import Arm, plain_arm
from softbot_models.values import number


@dataclass(frozen=True, eq=False)
class ActuatedDynamics(Dynamics):
    """(z[k+1], y[k]) = g(z[k], u[k]) and x[k+1] = f(x[k], y[k]), for an actuator g and a core f.

    The state is the core's x, the block ``actuator`` with z, and the block ``actuator_inputs`` with
    the last u. All methods take the actuator's inputs u, and so do those of ``mechanics``.
    If they drift, z ends in the block ``drift``, which is added to y.
    One thread at a time may call ``step``.

    Args:
        core: The arm's dynamics. Its block ``inputs`` holds the last y.
        actuator: With one output for each input of the core. It may be None if they drift.
        time_step: In s, the core's.
        drifts: Whether the zero of each input of the core is a state.
    """

    core: Dynamics
    actuator: Actuator | None
    time_step: float
    drifts: bool = False

    kind = "actuated"

    def __post_init__(self) -> None:
        if isinstance(self.core, ActuatedDynamics):
            raise InputError("these dynamics already have an actuator; join the two in a Chain")
        if (outputs := self.drive.output_size) != self.core.input_size:
            raise InputError(
                f"the actuator has {outputs} outputs, and the arm takes {self.core.input_size}"
            )
        own = self.drive.state_size(number("time_step", self.time_step, above=0))
        vars(self).update(
            input_size=self.drive.input_size,
            state_size=self.core.state_size + own + self.drive.input_size,
            relative_cost=self.core.relative_cost,
        )

    @cached_property
    def drive(self) -> Actuator:
        """All of g: the actuator, and then the zeros that drift."""
        given = self.actuator
        if given and not self.drifts:
            return given
        stages = given.stages if isinstance(given, Chain) else (given,) if given else ()
        return Chain((*stages, *[Zeros(self.core.input_size)] * self.drifts))

    @cached_property
    def layout(self) -> StateLayout:
        zeros = self.drifts * self.core.input_size
        return self.core.layout.appended(
            Block("actuator", self._z.stop - self._z.start - zeros),
            Block("drift", zeros),
            Block("actuator_inputs", self.input_size),
        )

    @cached_property
    def mechanics(self) -> Mechanics | None:
        proxy: Any = self.core.mechanics and _ActuatedMechanics(self, self.core.mechanics)
        return proxy

    @property
    def settling_steps(self) -> float:
        return self.core.settling_steps + self.drive.settling_time / self.time_step

    @property
    def has_friction(self) -> bool:
        return self.core.has_friction or self.drive.hysteretic

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        advance, before, held, outputs, appended = self._single
        before[:], held[:] = state[self._z], inputs
        advance()
        after, in_range = self.core.step(state[self._x], outputs)
        return np.concatenate((after, appended)), in_range

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        states = np.empty((len(inputs) + 1, *inputs.shape[1:-1], self.state_size))
        states[0], states[1:, ..., self._z.stop :] = start, inputs
        own, outputs = self.drive.rollout(states[0, ..., self._z], inputs, self.time_step)
        states[..., self._z] = own
        states[..., self._x], in_range = self.core.rollout(start[..., self._x], outputs)
        return states, in_range

    def jacobians(self, states: Array, inputs: Array) -> Array:
        x, z, size = self._x, self._z, self.state_size
        core = self.core.jacobians(states[:, x], self._outputs(states, inputs))
        result = np.zeros((len(states), size, size + self.input_size))
        result[:, x, x], result[:, z.stop :, size:] = core[..., x], np.eye(self.input_size)
        columns = np.r_[z, size : size + self.input_size]
        for whole, by_outputs, state, held in zip(
            result, core[..., x.stop :], states, inputs, strict=True
        ):
            own = self.drive.jacobians(state[z], held, self.time_step)
            whole[z, columns], outputs = np.vsplit(own, [z.stop - z.start])
            whole[x, columns] = by_outputs @ outputs
        return result

    def in_range(self, states: Array, inputs: Array) -> Array:
        return self.core.in_range(states[..., self._x], self._outputs(states, inputs))

    def rest(self, inputs: Array) -> Array:
        own, outputs = self.drive.rest(inputs, self.time_step)
        return np.hstack([self.core.rest(outputs), own, inputs])

    def rough_rest(self, inputs: Array) -> Array:
        own, outputs = self.drive.rest(inputs, self.time_step)
        return np.hstack([self.core.rough_rest(outputs), own, inputs])

    def settle(self, state: Array, inputs: Array) -> Array:
        own, outputs = self.drive.settle(state[self._z], inputs, self.time_step)
        return np.hstack([self.core.settle(state[self._x], outputs), own, inputs])

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        both = differences.jacobian(
            lambda rows: np.hstack(self.drive.rest(rows, self.time_step)), inputs, central=True
        )
        own, outputs = np.vsplit(both, [self._z.stop - self._z.start])
        core = self.core.rest_jacobian(state[self._x], self.drive.steady_outputs(inputs))
        return np.vstack([core @ outputs, own, np.eye(self.input_size)])

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> ActuatedDynamics:
        core = self.core.for_model(arm and plain_arm(arm), time_step, markers)
        return replace(self, core=core, time_step=time_step)

    def with_core(self, core: Dynamics) -> ActuatedDynamics:
        return self if core is self.core else replace(self, core=core)

    def transformed(self, matrix: Array, shift: Array) -> ActuatedDynamics:
        return self.with_core(self.core.transformed(matrix[self._x, self._x], shift[self._x]))

    def extended(self, transition: Array, effect: Array) -> ActuatedDynamics:
        return self.with_core(self.core.extended(transition, effect[self._x]))

    def readout(self, capture: Capture) -> Readout:
        return self.core.readout(capture)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = self.core.contents()
        return {**header, "core": self.core.kind, "drifts": self.drifts}, arrays

    @classmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> Dynamics:
        """The model file builds the core and the actuator, since only it knows their kinds."""
        raise NotImplementedError

    @cached_property
    def _x(self) -> slice:
        return slice(0, self.core.state_size)

    @cached_property
    def _z(self) -> slice:
        return slice(self.core.state_size, self.state_size - self.input_size)

    @cached_property
    def _single(self) -> tuple[Callable[[], None], Array, Array, Array, Array]:
        """What takes the actuator's step, and the z, u, y and [next z; u] that it works on."""
        size = self._z.stop - self._z.start
        before, appended = np.zeros(size), np.zeros(size + self.input_size)
        after, held, outputs = appended[:size], appended[size:], np.zeros(self.core.input_size)
        advance = stepper(self.drive, self.time_step, before, held, after, outputs)
        return advance, before, held, outputs, appended

    def _outputs(self, states: Array, inputs: Array) -> Array:
        """Return y for the step that starts at these states."""
        return self.drive.step(states[..., self._z], inputs, self.time_step)[1]


def steady_tendon_inputs(system: Dynamics, inputs: Array, state: Array | None = None) -> Array:
    """Return what the tendons get at rest (..., tendons), in N or m, under inputs (..., inputs).

    With a ``state`` (n,), the inputs are one row, and backlash counts from that state.
    """
    if not isinstance(system, ActuatedDynamics):
        return inputs
    if state is None:
        return system.drive.steady_outputs(inputs)
    return system.drive.settle(state[system._z], inputs[None], system.time_step)[1][0]


def steady_gain(system: Dynamics, inputs: Array) -> Array:
    """Return d(``steady_tendon_inputs``)/du (tendons, inputs), at inputs (inputs,)."""
    if not isinstance(system, ActuatedDynamics):
        return np.eye(len(inputs))
    return differences.jacobian(system.drive.steady_outputs, inputs, central=True)


def last_inputs(system: Dynamics, state: Array) -> Array:
    """Return the inputs (inputs,) of a state's last step; empty if the state does not hold them."""
    own = state[system.layout["actuator_inputs"]]
    return own if len(own) else state[system.layout.inputs]


class _Proxy:
    """Answers as a part of the core does, except where a subclass converts the inputs."""

    def __init__(self, system: ActuatedDynamics, part: Mechanics | ArmEnergy) -> None:
        self._system = system
        self._core: Any = part

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_core"), name)


class _ActuatedMechanics(_Proxy):
    def energy(self) -> _ActuatedEnergy:
        return _ActuatedEnergy(self._system, self._core.energy())

    def error_transition(self, state: Array, inputs: Array) -> Array | None:
        system = self._system
        return self._core.error_transition(state[system._x], system._outputs(state, inputs))

    def for_prediction(self, steps: int) -> tuple[Dynamics, int] | None:
        """The step keeps its length, on which the size of the actuator's state may depend."""
        quick = self._core.for_prediction(1)
        return quick and (quick[0], steps)


class _ActuatedEnergy(_Proxy):
    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        """Return the greater of those under what acts now, and what will once the actuator rests.

        So a command counts as soon as it is given, while a dead time or a lag still holds it back.
        """
        system, core = self._system, states[..., self._system._x]
        now, later = system._outputs(states, inputs), system.drive.steady_outputs(inputs)
        if system.drive.hysteretic:  # backlash stays where the state has it
            later = np.empty_like(now)
            for row in np.ndindex(inputs.shape[:-1]):
                later[row] = steady_tendon_inputs(system, inputs[row], states[row])
        elif system.drifts:
            later = later + states[..., system.layout["drift"]]
        free = self._core.free_energy(core, now, untouched)
        if np.array_equal(now, later):
            return free
        return np.maximum(free, self._core.free_energy(core, later, untouched))
