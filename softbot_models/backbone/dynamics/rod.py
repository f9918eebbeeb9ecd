"""The calibrated rod as a model's dynamics."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.base import StoredArray
from softbot_models.backbone.dynamics.rod_states import RodStates
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.rod import Arm, arm_actuator, plain_arm
from softbot_models.rod.integrator import Integrator
from softbot_models.values import integer, number

_ROUGH = 1e-4  # rad


@dataclass(frozen=True, eq=False, kw_only=True)
class RodDynamics(RodStates):
    """Steps of the rod's implicit integrator.

    Args:
        stages: Of the integrator's Radau step.
        tolerance: In rad, to which a step is iterated.
    """

    stages: int = 2
    tolerance: float = 1e-6

    kind = "rod"
    relative_cost = 10

    def __post_init__(self) -> None:
        vars(self).update(
            stages=integer("stages", self.stages, least=1, most=5),
            tolerance=number("tolerance", self.tolerance, least=1e-12, most=1e-2),
        )
        super().__post_init__()

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        after = state.copy()
        try:
            after[self._own] = self._loaded(state).run(
                state[self._own], inputs[None], self.time_step
            )[0]
        except InputError:
            return self._lost(inputs), False
        after[self.layout.forces] *= self.force_fade
        invalid = self.layout.invalid_steps.start
        after[invalid] = max(state[invalid] - 1, 0.0)
        return after, bool(state[invalid] <= 0)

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

    def for_prediction(self, steps: int) -> tuple[RodDynamics, int]:
        """Steps of twice the length, a looser tolerance and forces that stay, for speed."""
        factor = 2 - steps % 2
        step = factor * self.time_step
        quick = replace(self, time_step=step, substeps=1, tolerance=_ROUGH, force_fade=1.0)
        return quick, steps // factor

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = super().contents()
        return {**header, "stages": self.stages, "tolerance": self.tolerance}, arrays

    @classmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> RodDynamics:
        own = {name: header[name] for name in ("stages", "tolerance")}
        return cls(**cls._stored(header, array, arm, time_step), **own)

    @cached_property
    def _integrator(self) -> Integrator:
        return Integrator(self.rod, self.time_step / self.substeps, self.stages, self.tolerance)

    def _run_at_once(self, states: Array, inputs: Array) -> bool:
        """Fill in a rollout in one call, if its forces stay and no state is invalid."""
        constant = self.force_fade == 1 and states.ndim == 2
        fading = not constant and states[0, ..., self.layout.forces].any()
        if fading or states[0, ..., self.layout.invalid_steps].any():
            return False
        try:
            after = self._loaded(states[0] if constant else np.zeros(self.state_size)).run(
                states[0, ..., self._own], np.moveaxis(inputs, 0, -2), self.time_step
            )
        except InputError:
            return False
        states[1:] = states[0]
        states[1:, ..., self._own] = np.moveaxis(after, -2, 0)
        return True

    def _force_jacobian(self, state: Array, inputs: Array) -> Array:
        start, forces = state[self._own], self.layout.forces
        recording = self._loaded(state).record(start, inputs[None], self.time_step)

        def stepped(points: Array) -> Array:
            varied = np.tile(state, (len(points), 1))
            varied[:, forces] = points
            return np.array(
                [self._loaded(x).replay(recording, start, inputs[None], 4)[1] for x in varied]
            )

        return differences.jacobian(stepped, state[forces])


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
        arm: The calibrated description. Its motors, if it has any, are a part of the model.
        capture: Where the markers sit, and their frame.
        input_range: (2, inputs), the least and the greatest inputs, in the drive's unit.
        tip_covariance: (3, 3) in m^2, of the tip's held-out error.
        report: How the fit went, as plain data.
        time_step: In s.
        shapes: Bending shapes in each plane and element of the rod.
        stages: Of the integrator's Radau step.
        substeps: Steps of the integrator in one of the model.
        learnt: (n, 2 n + tendons + 1), a generalised force linear in [q; rates; inputs; 1].
        settled: Whether it was fitted on poses at rest.
    """
    core = RodDynamics(plain_arm(arm), time_step, shapes, substeps, learnt, stages=stages)
    actuator = arm_actuator(arm)
    system = ActuatedDynamics(core, actuator, core.time_step) if actuator else core
    return BackboneModel(
        system, system.time_step, arm, capture, input_range, tip_covariance, report, None, settled
    )
