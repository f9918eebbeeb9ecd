"""What every model's dynamics offer, and what only those of a known arm add to that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.energy import ArmEnergy
from softbot_models.backbone.readout.base import Readout
from softbot_models.common import Array, InputError
from softbot_models.layout import StateLayout
from softbot_models.rod import Arm, Rod

NO_PAYLOAD = "this model cannot take a payload; fit one with --arm, in this release"


class StoredArray(Protocol):
    """Returns a model file's finite array of this shape; None stands for any length."""

    def __call__(self, name: str, *shape: int | None) -> Array: ...


class Dynamics(ABC):
    """x[k+1] = f(x[k], u[k]), for inputs u that are held for one time step.

    Where a solver fails, a method returns a finite state that has ``failed`` and is not in range.
    Only ``jacobians`` raises an InputError then.

    Dynamics may wrap others, their core: they append their blocks to its layout, pass on its
    ``mechanics`` and its ``readout``, and define ``with_core``.
    """

    kind: ClassVar[str]  # its name in a model file
    relative_cost: ClassVar[int] = 1  # scores and requests get this many times fewer steps
    state_size: int
    input_size: int

    @property
    @abstractmethod
    def layout(self) -> StateLayout:
        """The blocks of the state."""

    @property
    def mechanics(self) -> Mechanics | None:
        """What needs a rod; None for dynamics that were fitted from data alone."""
        return None

    @abstractmethod
    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        """Return the next state (n,), and whether the step was in range."""

    @abstractmethod
    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        """Return states (steps + 1, ..., n) and range flags (steps, ...) for (steps, ..., m)."""

    @abstractmethod
    def jacobians(self, states: Array, inputs: Array) -> Array:
        """Return [A B] = df/d[x; u] at rows of states and inputs: (samples, n, n + m)."""

    @abstractmethod
    def rest(self, inputs: Array) -> Array:
        """Return the states (samples, n) at rest under rows of inputs, without friction."""

    @abstractmethod
    def in_range(self, states: Array, inputs: Array) -> Array:
        """Return which rows of states and inputs the dynamics can be trusted at."""

    @property
    @abstractmethod
    def settling_steps(self) -> float:
        """The number of steps in which a wrong start fades to 5 %."""

    @property
    def has_friction(self) -> bool:
        """Whether the rest under given inputs depends on the way there."""
        return False

    def settle(self, state: Array, inputs: Array) -> Array:
        """Return the states (rows, n) at rest as rows of inputs are slowly applied in turn.

        For dynamics without memory, each is the ``rest`` of its own row.
        """
        chunks = np.array_split(inputs, len(inputs) // 2000 + 1)
        return np.concatenate([self.rest(chunk) for chunk in chunks])

    # These follow from the above. Dynamics override them only to be quicker.

    def step_many(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """Do as ``step`` for rows of states and inputs."""
        after, in_range = self.rollout(states, inputs[None])
        return after[1], in_range[0]

    def walk(self, state: Array, inputs: Array) -> Iterator[tuple[Array, Array | bool]]:
        """Yield each step of ``rollout``. Later steps may overwrite the states."""
        states, in_range = self.rollout(state, inputs)
        yield from zip(states[1:], in_range, strict=True)

    def rough_rest(self, inputs: Array) -> Array:
        """Return ``rest`` as quickly as is good enough to start a search."""
        return self.rest(inputs)

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        """Return d(rest)/du = (I - A)^-1 B (n, m), where ``state`` is the rest under ``inputs``."""
        a, b = np.hsplit(self.jacobians(state[None], inputs[None])[0], [self.state_size])
        return np.linalg.solve(np.eye(self.state_size) - a, b)

    def failed(self, states: Array) -> Array:
        """Return which states (..., n) stand in for ones that a solver did not find."""
        return states[..., self.layout.invalid_steps].sum(axis=-1) > 0

    # How a model is built, changed and stored.

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> Dynamics:
        """Return the dynamics for a model with this arm, step (s) and number of markers."""
        return self

    def with_core(self, core: Dynamics) -> Dynamics:
        """Return these dynamics around a variant of their core, such as ``mechanics`` gives."""
        return core

    def transformed(self, matrix: Array, shift: Array) -> Dynamics:
        """Return dynamics from data alone in the states z = matrix x + shift, a rigid move."""
        raise NotImplementedError

    def extended(self, transition: Array, effect: Array) -> Dynamics:
        """Return dynamics from data alone with states d' = transition d; x' gains effect d."""
        raise NotImplementedError

    @abstractmethod
    def readout(self, capture: Capture) -> Readout:
        """Return the read-out of these dynamics' states."""

    @abstractmethod
    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the header's keys and the arrays that hold these dynamics in a model file."""

    @classmethod
    @abstractmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> Dynamics:
        """Build the dynamics from a model file, or raise an InputError."""


class Mechanics(ABC):
    """What dynamics can tell because they know their arm.

    Inputs are those of the tendons, in the drive's unit. States may have further blocks appended.
    The dynamics that a method returns are a core, for ``Dynamics.with_core``. The defaults are for
    an operator that only imitates its rod.
    """

    arm: Arm
    payload: float = 0.0  # kg that ``with_payload`` added

    @property
    @abstractmethod
    def rod(self) -> Rod:
        """The rod whose coordinates ``strains`` gives."""

    @abstractmethod
    def strains(self, states: Array) -> Array:
        """Return the rod's coordinates q (..., rod.size)."""

    @abstractmethod
    def energy(self) -> ArmEnergy:
        """Return the arm's mass, stored energy and compliance."""

    @abstractmethod
    def described_rod(self, state: Array, rest: Callable[[], Array]) -> tuple[Rod, Array]:
        """Return the calibrated rod with the learnt force, and a state (n,) in the rod's layout.

        ``rest`` gives the dynamics' rest under the inputs that are to be held. The unknown forces
        that the filter estimates are left out.
        """

    @abstractmethod
    def unknown_loads(self, count: int) -> tuple[Array, Array | None, Array]:
        """Return how the state's last ``count`` estimated values load the rod; see ``ForcePort``.

        Returns:
            The coordinates (n, signs) of a unit of each sign; the generalised force (n, values) of
            the first values, or None if the values are the signs; and the arc lengths (m) at which
            the others are forces in N.
        """

    @property
    @abstractmethod
    def frictionless(self) -> Dynamics:
        """The dynamics without friction, whose states lack the block ``tensions``."""

    def for_prediction(self, steps: int) -> tuple[Dynamics, int] | None:
        """Return quicker dynamics for a short horizon, if any, and their steps for these steps."""
        return None

    def with_payload(self, mass: float) -> Dynamics:
        """Return the dynamics with a further mass (kg) at the tip, or raise an InputError."""
        raise InputError(NO_PAYLOAD)

    def with_unknown_forces(self, basis: Array, fade: float, load_points: int = 0) -> Dynamics:
        """Return the dynamics with the block ``forces``, as ``RodStates`` describes it."""
        raise NotImplementedError

    def error_transition(self, state: Array, inputs: Array) -> Array | None:
        """Return A of the estimated values near a state, or None if the error model's holds."""
        return None

    def displaced(self, state: Array, change: Array) -> Array:
        """Return a state plus a change, such as a filter makes. No tendon slips by it."""
        return state + change

    def with_slip_of(self, state: Array, other: Array) -> Array:
        """Return a state (n,) as it would be if no tendon had slipped since another one."""
        return state.copy()
