"""What the models that know their rod share: its state, its statics and its read-out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics, StoredArray
from softbot_models.backbone.dynamics.rod_energy import RodEnergy
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.common import Array, InputError
from softbot_models.layout import Block, StateLayout
from softbot_models.rod import Arm, Rod
from softbot_models.rod.elements import Hysteresis
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.kinematics import Stations
from softbot_models.values import instance, integer, number

_MAX_SETTLING = 60.0  # s, for a rod with next to no damping
_MAX_COORDINATES = 300
_MAX_LOAD_POINTS = 20
_NUMBERS = ("shapes", "substeps", "force_fade", "load_points")
_Kind = TypeVar("_Kind", bound="RodStates")


@dataclass(frozen=True, eq=False)
class RodStates(Dynamics, Mechanics):
    """Dynamics of a rod's strains, less the step itself. One thread at a time may use them.

    The state starts with the rod's own and the unknown forces d, and ends in a count of invalid
    steps. The forces act through the force port, and d[k+1] = force_fade d[k]. Where a step fails,
    the state goes to its rest, and is out of range for the settling time.

    Args:
        arm: The calibrated description.
        time_step: In s.
        shapes: Bending shapes in each plane and element of the rod.
        substeps: Into which a step is divided.
        learnt: (n, 2 n + tendons + 1), a generalised force linear in [q; rates; inputs; 1].
        unknown_forces: (n, forces), the generalised force of each unit of d.
        force_fade: The share of d that is left after a step.
        load_points: The number of evenly spaced points, up to the tip, at which d goes on with a
            force in N in the base frame.
        payload: In kg, the part of the arm's payload that ``with_payload`` added. States note it.
    """

    arm: Arm
    time_step: float
    shapes: int
    substeps: int = 1
    learnt: Array | None = None
    unknown_forces: Array | None = None
    force_fade: float = 0.0
    load_points: int = 0
    payload: float = 0.0

    def __post_init__(self) -> None:
        instance("a rod model's arm", self.arm, Arm)
        checked = {
            "time_step": number("time_step", self.time_step, least=1e-5, most=10),
            "shapes": integer("shapes", self.shapes, least=2, most=40),
            "substeps": integer("substeps", self.substeps, least=1, most=1000),
            "load_points": integer("load_points", self.load_points, most=_MAX_LOAD_POINTS),
            "force_fade": number("force_fade", self.force_fade, least=0, most=1),
        }
        vars(self).update(checked)
        integer("the number of tendons", len(self.arm.tendons), least=1)
        size = integer("the number of the rod's coordinates", self.rod.size, most=_MAX_COORDINATES)
        if self._basis.ndim != 2 or len(self._basis) != size or self._basis.shape[1] > size:
            raise InputError(f"unknown_forces must have {size} rows, and no more columns")
        vars(self).update(
            learnt=self.rod.learnt, state_size=self.layout.size, input_size=self.rod.tendon_count
        )

    @cached_property
    def rod(self) -> Rod:
        """The rod, with the learnt force."""
        return Rod(self.arm, shapes=self.shapes, learnt=self.learnt)

    @cached_property
    def layout(self) -> StateLayout:
        return self.rod.layout.appended(
            Block("forces", self._basis.shape[1] + 3 * self.load_points, estimated=True),
            Block("payload", 1),
            *self._stepper_blocks,
            Block("invalid_steps", 1),
        )

    @property
    def mechanics(self) -> Mechanics:
        return self

    @cached_property
    def frictionless(self: _Kind) -> _Kind:
        """The same dynamics without friction and hysteresis, so that they forget their start."""
        if not self.arm.hysteretic:
            return self
        elements = tuple(
            replace(each, share=0.0) if isinstance(each, Hysteresis) else each
            for each in self.arm.elements
        )
        return replace(self, arm=replace(self.arm, friction=0.0, elements=elements))

    @cached_property
    def settling_steps(self) -> float:
        """Of the slowest mode without friction, at the least and at the middle inputs."""
        smooth, motion, most = self.frictionless, self.layout.motion, _MAX_SETTLING / self.time_step
        radius = 1e-9
        for inputs in (self.arm.input_range[0], self.arm.input_range.mean(axis=0)):
            try:
                integrator = smooth._loaded(np.zeros(smooth.state_size))
                state = integrator.rest(inputs)
                jacobian = integrator.jacobian(state, inputs, self.time_step)
                radius = max(radius, np.abs(np.linalg.eigvals(jacobian[motion, motion])).max())
            except (InputError, np.linalg.LinAlgError):
                return most
        return 3 / max(-math.log(radius), 3 / most)

    def in_range(self, states: Array, inputs: Array) -> Array:
        return ~self.failed(states)

    def rest(self, inputs: Array) -> Array:
        distinct, rows = np.unique(inputs, axis=0, return_inverse=True)
        states = np.zeros((len(distinct), self.state_size))
        states[:, self.layout.payload] = self.payload
        for state, held in zip(states, distinct, strict=True):
            try:
                state[self._own] = self._loaded(state).rest(held)
            except InputError:
                state[self._own] = self.rod.layout.still(self.rod.rest_shape, 0 * held)
                state[self.layout.invalid_steps] = math.ceil(self.settling_steps)
        return states[rows.ravel()]

    def rest_near(self, state: Array, inputs: Array) -> Array:
        """Return the frictionless rest that a state would creep to, under its unknown forces."""
        start = state[self.layout.coordinates]
        return self._still(state, inputs, lambda integrator: integrator.rest(inputs, start))

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        def rests(rows: Array) -> Array:
            return np.array([self.rest_near(state, held) for held in rows])

        # A rest is iterated less finely than a step is rounded, so it needs a wider difference.
        return differences.jacobian(rests, inputs, 10 * np.ptp(self.arm.input_range, axis=0))

    @property
    def has_friction(self) -> bool:
        return self.arm.hysteretic

    def with_slip_of(self, state: Array, other: Array) -> Array:
        if not self.arm.friction:
            return state.copy()
        now, then = (self.rod.strand_tensions(self._stretched_shape(x)) for x in (state, other))
        stuck, tensions = state.copy(), self.layout.tensions
        stuck[tensions] = other[tensions] + now - then
        return stuck

    def strains(self, states: Array) -> Array:
        return states[..., self.layout.coordinates]

    def described_rod(self, state: Array, rest: Callable[[], Array]) -> tuple[Rod, Array]:
        return Rod(self.arm, shapes=self.shapes, learnt=self.learnt), state[self._own].copy()

    def settle(self, state: Array, inputs: Array) -> Array:
        states = np.empty((len(inputs), self.state_size))
        for row, held in enumerate(inputs):
            states[row] = state = self._settled(state, held)
        return states

    def unknown_force(self, states: Array) -> Array:
        """Return the generalised force (rows, n) of the unknown forces d in states (rows, size)."""
        forces, count = states[:, self.layout.forces], self._basis.shape[1]
        total = forces[:, :count].dot(self._basis.T)
        if self.load_points:
            levers = self._load_stations.jacobians(states[:, self.layout.coordinates])[0]
            total += (forces[:, None, count:] @ levers.reshape(len(states), -1, self.rod.size))[
                :, 0
            ]
        return total

    @property
    def load_arc_lengths(self) -> Array:
        """Where the outside forces act, in m."""
        return np.linspace(0, self.arm.length, self.load_points + 1)[1:]

    def unknown_loads(self, count: int) -> tuple[Array, Array, Array]:
        return np.eye(self.rod.size) / np.sqrt(self.rod.length), self._basis, self.load_arc_lengths

    def with_unknown_forces(self, basis: Array, fade: float, load_points: int = 0) -> Dynamics:
        return replace(self, unknown_forces=basis, force_fade=fade, load_points=load_points)

    def error_transition(self, state: Array, inputs: Array) -> Array:
        """Of the motion and the forces, without friction: a stuck tendon may slip at any time."""
        smooth = self.frictionless
        rows, scales = smooth._estimated
        here = np.delete(state[: self.state_size], self.layout.tensions)

        def stepped(points: Array) -> Array:
            starts = np.tile(here, (len(points), 1))
            starts[:, rows] = points
            return np.nan_to_num(smooth._nearby_steps(starts, inputs))[:, rows]

        return differences.jacobian(stepped, here[rows], scales)

    def with_payload(self: _Kind, mass: float) -> _Kind:
        arm = replace(self.arm, payload=self.arm.payload - self.payload + mass)
        return replace(self, arm=arm, payload=mass)

    def for_model(self: _Kind, arm: Arm | None, time_step: float, markers: int) -> _Kind:
        if (arm, time_step) == (self.arm, self.time_step):
            return self
        return replace(self, arm=instance("a rod model's arm", arm, Arm), time_step=time_step)

    def readout(self, capture: Capture) -> StrainReadout:
        return StrainReadout(self.rod, self.layout)

    def energy(self) -> RodEnergy:
        return RodEnergy(self.rod, self.layout, self.unknown_force)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header = {name: getattr(self, name) for name in _NUMBERS}
        arrays = {"unknown_forces": self._basis}
        if self.learnt is not None:
            arrays["learnt_force"] = self.learnt
        return {**header, "learnt": self.learnt is not None}, arrays

    @staticmethod
    def _stored(
        header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> dict[str, Any]:
        """Return this class's arguments, from a model file."""
        learnt = instance("learnt", header["learnt"], bool)
        return {
            "arm": arm,
            "time_step": time_step,
            "learnt": array("learnt_force", None, None) if learnt else None,
            "unknown_forces": array("unknown_forces", None, None),
            **{name: header[name] for name in _NUMBERS},
        }

    @property
    def _stepper_blocks(self) -> list[Block]:
        """What a step remembers, beyond the rod's own state."""
        return []

    @cached_property
    def _basis(self) -> Array:
        given = self.unknown_forces
        return np.zeros((self.rod.size, 0)) if given is None else np.array(given, float, order="C")

    def _stretched_shape(self, state: Array) -> Array:
        """Return the coordinates at which a state's tensions were found."""
        return state[self.layout.coordinates]

    def _nearby_steps(self, states: Array, inputs: Array) -> Array:
        """Return the step of states that are close together, smoothly enough to be differenced."""
        return self.step_many(states, np.tile(inputs, (len(states), 1)))[0]

    @cached_property
    def _estimated(self) -> tuple[Array, Array]:
        """The state's rows that the filter corrects, and their typical sizes."""
        return self.layout.estimated, self.layout.scales[self.layout.estimated]

    @cached_property
    def _load_stations(self) -> Stations:
        return self.rod.stations(self.load_arc_lengths)

    @cached_property
    def _load_rows(self) -> Array:
        mesh = self.rod.mesh
        return mesh.at_points(mesh.integral(self.load_arc_lengths))

    @cached_property
    def _own(self) -> slice:
        """The part of the state that is the rod's own."""
        return slice(0, self.rod.layout.size)

    @cached_property
    def _integrator(self) -> Integrator:
        return Integrator(self.rod, self.time_step / self.substeps, stages=2)

    def _loaded(self, state: Array) -> Integrator:
        """Return the integrator, with a state's unknown forces at its port."""
        forces, count = state[self.layout.forces], self._basis.shape[1]
        self._integrator.force[:] = self._basis.dot(forces[:count])
        self._integrator.dead_forces[:] = self._load_rows.T.dot(forces[count:].reshape(-1, 3))
        return self._integrator

    def _settled(self, state: Array, inputs: Array) -> Array:
        start = state[self._own]
        return self._still(state, inputs, lambda solver: solver.settle(start, inputs[None])[0])

    def _still(self, state: Array, inputs: Array, solve: Callable[[Integrator], Array]) -> Array:
        """Return the state at a rest under its unknown forces, which is in range again."""
        still = np.zeros(self.state_size)
        kept = slice(self.layout.forces.start, self.layout.payload.stop)
        still[kept] = state[kept]
        try:
            still[self._own] = solve(self._loaded(state))
        except InputError:
            return self._lost(inputs)
        return still

    def _lost(self, inputs: Array) -> Array:
        state = self.rest(inputs[None])[0]
        state[self.layout.invalid_steps] = math.ceil(self.settling_steps)
        return state
