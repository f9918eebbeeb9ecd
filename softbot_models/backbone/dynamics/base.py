"""The parts of a model: its dynamics, its read-out and its energy.

The dynamics know what their state means, so they choose the other two. Code that runs a model
uses these interfaces alone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.dynamics.layout import StateLayout
from softbot_models.backbone.dynamics.rest_search import nearest_inputs
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.common import Array, InputError
from softbot_models.rod import Arm

if TYPE_CHECKING:
    from softbot_models.backbone.dynamics.energy import ArmEnergy


class Shape(NamedTuple):
    """The backbone's points, base to tip."""

    positions: Array  # (..., points, 3), m
    orientations: Array  # (..., points, 4) as x, y, z, w; no points if the model has none
    velocities: Array  # (..., points, 3), m/s


class StoredArray(Protocol):
    """Returns a model file's finite array of this shape; None stands for any length."""

    def __call__(self, name: str, *shape: int | None) -> Array: ...


class Readout(ABC):
    """From states (..., state) to shapes. For positions, the first ``size`` values are enough."""

    layout: StateLayout
    arc_lengths: Array  # m, of the points; empty if they are not known
    length: float | None  # m, of the backbone, if it is known
    linear: bool  # whether the positions are linear in the state

    @property
    def size(self) -> int:
        """The number of leading values of a state that give its positions."""
        return int(self.layout.coordinates.stop)

    @property
    @abstractmethod
    def point_count(self) -> int:
        """The number of points in a shape."""

    @abstractmethod
    def shape(self, states: Array) -> Shape:
        """Return the points with their orientations and velocities."""

    @abstractmethod
    def positions(self, states: Array) -> Array:
        """Return the points (..., points, 3) in m."""

    @abstractmethod
    def tip(self, states: Array) -> Array:
        """Return the last point (..., 3) in m."""

    @abstractmethod
    def markers(self, states: Array, capture: Capture) -> Array:
        """Return the markers (..., markers, 3) in m in the capture frame."""

    @abstractmethod
    def between(
        self, before: Array, after: Array, fraction: float | Array, step: float | Array
    ) -> Array:
        """Return the state at a fraction of the ``step`` (s) between two states."""

    @abstractmethod
    def can_show(self, count: int) -> bool:
        """Return whether it can give this many markers."""

    @abstractmethod
    def even_markers(self, capture: Capture, count: int) -> Capture:
        """Return the capture with ``count`` evenly spaced markers, or raise an InputError."""

    @abstractmethod
    def can_reach(self, markers: Array, capture: Capture) -> bool:
        """Return whether the arm may be long enough for these markers (markers, 3)."""


class Dynamics(ABC):
    """x[k+1] = f(x[k], u[k]), for inputs u that are held for one time step.

    Where a solver fails, a method returns a finite state that has ``failed`` and is not in range.
    Only ``jacobians`` raises an InputError then.
    """

    kind: ClassVar[str]  # its name in a model file
    relative_cost: ClassVar[int] = 1  # scores and requests get this many times fewer steps
    state_size: int
    input_size: int
    payload: float = 0.0  # kg that ``with_payload`` added

    @abstractmethod
    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        """Return the next state, and whether the step was in range."""

    @abstractmethod
    def step_many(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """The same for rows of states and inputs."""

    @abstractmethod
    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        """Return states (steps + 1, ..., n) and range flags (steps, ...) for (steps, ..., m)."""

    def walk(self, state: Array, inputs: Array) -> Iterator[tuple[Array, Array | bool]]:
        """Yield each step of ``rollout``. Later steps may overwrite the states."""
        states, in_range = self.rollout(state, inputs)
        yield from zip(states[1:], in_range, strict=True)

    @abstractmethod
    def jacobians(self, states: Array, inputs: Array) -> Array:
        """Return [A B] = df/d[x; u] at rows of states and inputs: (samples, n, n + m)."""

    @abstractmethod
    def in_range(self, states: Array, inputs: Array) -> Array:
        """Return which rows of states and inputs the dynamics can be trusted at."""

    def displaced(self, state: Array, change: Array) -> Array:
        """Return a state plus a change, such as a filter makes. No tendon slips by it."""
        return state + change

    def error_transition(self, state: Array, inputs: Array) -> Array | None:
        """Return A of the model's error near a state, or None if the error model's own holds."""
        return None

    def force_port(self, readout: Readout, errors: ErrorModel) -> ForcePort:
        """Return where the state holds outside loads. By default it ends in the markers' errors."""
        moves = errors.inject[readout.layout.coordinates] / np.sqrt(readout.point_count)
        return ForcePort(slice(-moves.shape[1], None), moves)

    def with_payload(self, mass: float) -> Dynamics:
        """Return the dynamics with a further mass (kg) at the tip, or raise an InputError."""
        raise InputError("this model cannot take a payload; fit one with --arm, in this release")

    def failed(self, states: Array) -> Array:
        """Return which states (..., n) stand in for ones that a solver did not find."""
        return np.zeros(states.shape[:-1], dtype=bool)

    @abstractmethod
    def rest(self, inputs: Array) -> Array:
        """Return the states (samples, n) at rest under rows of inputs, without friction."""

    def rough_rest(self, inputs: Array) -> Array:
        """Return ``rest`` as quickly as is good enough to start a search."""
        return self.rest(inputs)

    @abstractmethod
    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        """Return d(rest)/du (n, m), where ``state`` is the rest under ``inputs``."""

    def inputs_for_tip(
        self, readout: Readout, goal: Array, low: Array, high: Array, near: Array | None = None
    ) -> Array:
        """Return the inputs within limits (m,) whose ``rest`` has its tip nearest a goal (3,).

        Of several, they are those nearest to ``near`` (m,): by default ``low``, or a motor's zero.
        """
        return nearest_inputs(self, readout, goal, low, high, near)

    @property
    def motor_driven(self) -> bool:
        """Whether the inputs are known to be the positions of motors."""
        return False

    @property
    def has_friction(self) -> bool:
        """Whether the rest under given inputs depends on the way there."""
        return False

    def with_slip_of(self, state: Array, other: Array) -> Array:
        """Return a state (n,) as it would be if no tendon had slipped since another one."""
        return state.copy()

    def for_prediction(self, steps: int) -> tuple[Dynamics, int]:
        """Return dynamics that will do for a short horizon, and their steps for these steps."""
        return self, steps

    def without_friction(self, state: Array) -> tuple[Dynamics, Array]:
        """Return these dynamics without friction, and a state (n,) in their layout."""
        return self, state

    def tensions(self, states: Array) -> Array:
        """Return each tendon's mean tension (..., tendons) in N; negative if it is slack."""
        raise InputError("this model does not know its tendons' stretch")

    def tendon_load(self, state: Array) -> float:
        """Return the greatest tension over its ``max_tension``; 0 if the input limits bound it."""
        return 0.0

    def settle(self, state: Array, inputs: Array) -> Array:
        """Return the states (rows, n) at rest as rows of inputs are slowly applied in turn.

        For dynamics without memory, each is the ``rest`` of its own row.
        """
        chunks = np.array_split(inputs, len(inputs) // 2000 + 1)
        return np.concatenate([self.rest(chunk) for chunk in chunks])

    @property
    @abstractmethod
    def settling_steps(self) -> float:
        """The number of steps in which a wrong start fades to 5 %."""

    def for_model(self, arm: Arm | None, time_step: float) -> Dynamics:
        """Return the dynamics for a model with this arm and step (s), if they depend on those."""
        return self

    @abstractmethod
    def readout(self, arm: Arm | None, capture: Capture) -> Readout:
        """Return the read-out of these dynamics' states."""

    def energy(self, readout: Readout) -> ArmEnergy | None:
        """Return the arm's mass and energy, or None if they are not known."""
        return None

    @abstractmethod
    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the header's keys and the arrays that hold these dynamics in a model file."""

    @classmethod
    @abstractmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> Dynamics:
        """Build the dynamics from a model file, or raise an InputError."""
