"""The calibrated rod as a model's dynamics."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.interfaces import Dynamics, Readout, StoredArray
from softbot_models.backbone.layout import StateLayout
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.pull_search import nearest_pulls
from softbot_models.backbone.rod_energy import RodEnergy
from softbot_models.backbone.strain_readout import StrainReadout
from softbot_models.common import Array, InputError
from softbot_models.rod import Arm, Rod
from softbot_models.rod.integrator import Integrator
from softbot_models.values import instance, integer, number

_MAX_SETTLING = 60.0  # s, for a rod with next to no damping
_MAX_COORDINATES = 300
_INPUT_PROBE = 1e-5  # of the inputs' range
_FORCE_PROBE = 1e-6
_DOUBT = -1  # the state's last value: the number of steps for which it is out of range


@dataclass(frozen=True, eq=False)
class RodDynamics(Dynamics):
    """Steps of the rod's implicit integrator. One thread at a time may use it.

    The state is the rod's own, then the unknown forces d, then a count of doubtful steps. The
    forces act through the rod's force port as ``unknown_forces`` d, and d[k+1] = force_fade d[k].
    Where the integrator fails, the state goes to its rest, and is in doubt for the settling time.

    Args:
        arm: The calibrated description.
        time_step: In s.
        shapes: Bending shapes in each plane and element of the rod.
        stages: Of the integrator's Radau step.
        substeps: Steps of the integrator in one of the model.
        learnt: (n, 2 n + tendons + 1), a generalised force linear in [q; rates; inputs; 1].
        unknown_forces: (n, forces), the generalised force of each unit of d.
        force_fade: The share of d that is left after a step.
        tolerance: In rad, to which a step is iterated.
    """

    arm: Arm
    time_step: float
    shapes: int
    stages: int = 2
    substeps: int = 1
    learnt: Array | None = None
    unknown_forces: Array | None = None
    force_fade: float = 0.0
    tolerance: float = 1e-6

    kind = "rod"
    relative_cost = 10

    def __post_init__(self) -> None:
        instance("a rod model's arm", self.arm, Arm)
        checked = {
            "time_step": number("time_step", self.time_step, least=1e-5, most=10),
            "shapes": integer("shapes", self.shapes, least=2, most=40),
            "stages": integer("stages", self.stages, least=1, most=5),
            "substeps": integer("substeps", self.substeps, least=1, most=1000),
            "force_fade": number("force_fade", self.force_fade, least=0, most=1),
            "tolerance": number("tolerance", self.tolerance, least=1e-12, most=1e-2),
        }
        vars(self).update(checked)
        integer("the number of tendons", len(self.arm.tendons), least=1)
        size = integer("the number of the rod's coordinates", self.rod.size, most=_MAX_COORDINATES)
        if self._basis.ndim != 2 or len(self._basis) != size or self._basis.shape[1] > size:
            raise InputError(f"unknown_forces must have {size} rows, and no more columns")
        vars(self).update(
            learnt=self.rod.learnt,
            state_size=self.layout.forces.stop + 1,
            input_size=self.rod.tendon_count,
        )

    @cached_property
    def rod(self) -> Rod:
        """The rod, with the learnt force."""
        return Rod(self.arm, shapes=self.shapes, learnt=self.learnt)

    @cached_property
    def layout(self) -> StateLayout:
        """The parts of the state."""
        rod = self.rod
        spans = rod.layout.tensions.stop - rod.layout.tensions.start
        return StateLayout.of(rod.size, rod.tendon_count, spans, self._basis.shape[1])

    @cached_property
    def frictionless(self) -> RodDynamics:
        """The same dynamics without friction. Unlike stuck tendons, they forget their start."""
        return replace(self, arm=replace(self.arm, friction=0.0)) if self.arm.friction else self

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

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        after = state.copy()
        try:
            after[self._own] = self._loaded(state).run(
                state[self._own], inputs[None], self.time_step
            )[0]
        except InputError:
            return self._lost(inputs), False
        after[self.layout.forces] *= self.force_fade
        after[_DOUBT] = max(state[_DOUBT] - 1, 0.0)
        return after, bool(state[_DOUBT] <= 0)

    def step_many(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        after, in_range = self.rollout(states, inputs[None])
        return after[1], in_range[0]

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        states = np.zeros((len(inputs) + 1, *inputs.shape[1:-1], self.state_size))
        in_range = np.ones(inputs.shape[:-1], dtype=bool)
        states[0] = start
        if in_range.size and not self._run_at_once(states, inputs):
            for step, *member in np.ndindex(in_range.shape):
                now = (step, *member)
                states[(step + 1, *member)], in_range[now] = self.step(states[now], inputs[now])
        return states, in_range

    def jacobians(self, states: Array, inputs: Array) -> Array:
        """With friction they hold while the same guides stick and slip as in this step."""
        size, forces = self.state_size, self.layout.forces
        result = np.zeros((len(states), size, size + self.input_size))
        columns = np.r_[self._own, size : size + self.input_size]
        for jacobian, state, held in zip(result, states, inputs, strict=True):
            own = self._loaded(state).jacobian(state[self._own], held, self.time_step)
            jacobian[self._own, columns] = own
            jacobian[self._own, forces] = self._force_jacobian(state, held)
            np.fill_diagonal(jacobian[forces, forces], self.force_fade)
        return result

    def in_range(self, states: Array, inputs: Array) -> Array:
        return ~self.failed(states)

    def failed(self, states: Array) -> Array:
        return states[..., _DOUBT] > 0

    def rest(self, inputs: Array) -> Array:
        distinct, rows = np.unique(inputs, axis=0, return_inverse=True)
        states = np.zeros((len(distinct), self.state_size))
        for state, held in zip(states, distinct, strict=True):
            try:
                state[self._own] = self._loaded(state).rest(held)
            except InputError:
                state[self._own] = self.rod.layout.still(self.rod.rest_shape, 0 * held)
                state[_DOUBT] = math.ceil(self.settling_steps)
        return states[rows.ravel()]

    def rest_near(self, state: Array, inputs: Array) -> Array:
        """Return the frictionless rest that a state would creep to, under its unknown forces."""
        start = state[self.layout.coordinates]
        return self._still(state, inputs, lambda integrator: integrator.rest(inputs, start))

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        probes = _INPUT_PROBE * np.ptp(self.arm.input_range, axis=0)
        varied = np.array([self.rest_near(state, inputs + probe) for probe in np.diag(probes)])
        return (varied - state).T / probes

    def inputs_for_tip(self, readout: Readout, goal: Array, low: Array, high: Array) -> Array:
        if self.arm.motor_driven:
            return nearest_pulls(self, readout, goal, low, high)
        return super().inputs_for_tip(readout, goal, low, high)

    @property
    def has_friction(self) -> bool:
        return self.arm.friction > 0

    def tendon_load(self, state: Array) -> float:
        arm = self.arm
        if not arm.motor_driven:
            return 0.0
        stretches = state[self.layout.inputs] + [tendon.pull_offset for tendon in arm.tendons]
        stretches += self.rod.extensions(state[self.layout.coordinates])
        return float((stretches * arm.tendon_stiffnesses / arm.max_tensions).max())

    def settle(self, state: Array, inputs: Array) -> Array:
        states = np.empty((len(inputs), self.state_size))
        for row, held in enumerate(inputs):
            states[row] = state = self._settled(state, held)
        return states

    def outside_force(self, states: Array) -> Array:
        """Return the learnt and the unknown generalised force (..., n) on states held still."""
        layout, force = self.layout, states[..., self.layout.forces] @ self._basis.T
        if self.learnt is not None:
            for part in (layout.coordinates, layout.inputs):
                force = force + states[..., part] @ self.learnt[:, part].T
            force = force + self.learnt[:, -1]
        return force

    def for_model(self, arm: Arm | None, time_step: float) -> RodDynamics:
        if (arm, time_step) == (self.arm, self.time_step):
            return self
        return replace(self, arm=instance("a rod model's arm", arm, Arm), time_step=time_step)

    def readout(self, arm: Arm | None, capture: Capture) -> StrainReadout:
        return StrainReadout(self.rod, self.layout)

    def energy(self, readout: Readout) -> RodEnergy:
        return RodEnergy(self)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        names = ("shapes", "stages", "substeps", "force_fade", "tolerance")
        header = {name: getattr(self, name) for name in names}
        arrays = {"unknown_forces": self._basis}
        if self.learnt is not None:
            arrays["learnt_force"] = self.learnt
        return {**header, "learnt": self.learnt is not None}, arrays

    @classmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> RodDynamics:
        learnt = instance("learnt", header["learnt"], bool)
        return cls(
            instance("a rod model's arm", arm, Arm),
            time_step,
            header["shapes"],
            header["stages"],
            header["substeps"],
            array("learnt_force", None, None) if learnt else None,
            array("unknown_forces", None, None),
            header["force_fade"],
            header["tolerance"],
        )

    @cached_property
    def _basis(self) -> Array:
        given = self.unknown_forces
        return np.zeros((self.rod.size, 0)) if given is None else np.array(given, dtype=float)

    @cached_property
    def _own(self) -> slice:
        """The part of the state that is the rod's own."""
        return slice(0, self.rod.layout.size)

    @cached_property
    def _integrator(self) -> Integrator:
        return Integrator(self.rod, self.time_step / self.substeps, self.stages, self.tolerance)

    def _loaded(self, state: Array) -> Integrator:
        """Return the integrator, with a state's unknown forces at its port."""
        self._integrator.force[:] = self._basis.dot(state[self.layout.forces])
        return self._integrator

    def _run_at_once(self, states: Array, inputs: Array) -> bool:
        """Fill in a rollout in one call, if it has no unknown force, no doubt and no failure."""
        if states[0, ..., self._own.stop :].any():
            return False
        try:
            after = self._loaded(np.zeros(self.state_size)).run(
                states[0, ..., self._own], np.moveaxis(inputs, 0, -2), self.time_step
            )
        except InputError:
            return False
        states[1:, ..., self._own] = np.moveaxis(after, -2, 0)
        return True

    def _force_jacobian(self, state: Array, inputs: Array) -> Array:
        start, count = state[self._own], self._basis.shape[1]
        integrator = self._loaded(state)
        recording = integrator.record(start, inputs[None], self.time_step)
        force, after = integrator.force.copy(), []
        for probe in _FORCE_PROBE * np.eye(count + 1, count, -1):
            integrator.force[:] = force + self._basis @ probe
            after.append(integrator.replay(recording, start, inputs[None], 4)[1])
        return (np.array(after) - after[0])[1:].T / _FORCE_PROBE

    def _settled(self, state: Array, inputs: Array) -> Array:
        start = state[self._own]
        return self._still(state, inputs, lambda solver: solver.settle(start, inputs[None])[0])

    def _still(self, state: Array, inputs: Array, solve: Callable[[Integrator], Array]) -> Array:
        """Return the state with the rod's part replaced by a rest, which ends any doubt."""
        still = state.copy()
        try:
            still[self._own], still[_DOUBT] = solve(self._loaded(state)), 0.0
        except InputError:
            return self._lost(inputs)
        return still

    def _lost(self, inputs: Array) -> Array:
        state = self.rest(inputs[None])[0]
        state[_DOUBT] = math.ceil(self.settling_steps)
        return state


def rod_model(
    arm: Arm,
    capture: Capture,
    input_range: Array,
    tip_covariance: Array,
    report: dict[str, Any],
    time_step: float,
    shapes: int,
    stages: int = 2,
    substeps: int = 1,
    learnt: Array | None = None,
    settled: bool = False,
) -> BackboneModel:
    """Return the model that runs a rod. ``with_disturbances`` lets markers correct it.

    Args:
        arm: The calibrated description.
        capture: Where the markers sit, and their frame.
        input_range: (2, tendons), the least and the greatest inputs, in the drive's unit.
        tip_covariance: (3, 3) in m^2, of the tip's held-out error.
        report: How the fit went, as plain data.
        time_step: In s.
        shapes: Bending shapes in each plane and element of the rod.
        stages: Of the integrator's Radau step.
        substeps: Steps of the integrator in one of the model.
        learnt: (n, 2 n + tendons + 1), a generalised force linear in [q; rates; inputs; 1].
        settled: Whether it was fitted on poses at rest.
    """
    system = RodDynamics(arm, time_step, shapes, stages, substeps, learnt)
    return BackboneModel(
        system, system.time_step, arm, capture, input_range, tip_covariance, report, None, settled
    )
