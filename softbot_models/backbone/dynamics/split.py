"""The split Koopman model of an arm, as a model's dynamics."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics import split_kernel
from softbot_models.backbone.dynamics.base import StoredArray
from softbot_models.backbone.dynamics.passive_operator import PassiveOperator
from softbot_models.backbone.dynamics.rod import RodDynamics
from softbot_models.backbone.dynamics.rod_states import RodStates
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.common import Array, InputError
from softbot_models.compiling import bound, on_all_cores
from softbot_models.layout import Block
from softbot_models.rod import Arm, Rod
from softbot_models.rod.mechanics import SPARE_NODES
from softbot_models.values import instance, integer, number

_TOLERANCE = 2e-5  # rad, to which the tendons are balanced
_PASSES = 3
_UNLIMITED = 1e6


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitDynamics(RodStates):
    """Theta[k+1] = Kf Kh Kf Theta[k]. Kf is the passive backbone, and Kh applies the forces.

    Its state is a rod's, followed by delay coordinates, and it rests exactly where that rod does.

    Args:
        passive: Gives Kf.
        spare_nodes: Of the mesh on which the forces are found. The read-out keeps the rod's own.
        implicit: Whether the tendons' stiffness is solved for. Motors and friction need that.
        max_bend: In rad, the RMS strain times the length up to which the model is in range.
        max_speed: In rad/s, the same for the strain's rate.
    """

    passive: PassiveOperator
    spare_nodes: int = SPARE_NODES
    implicit: bool = True
    max_bend: float = _UNLIMITED
    max_speed: float = _UNLIMITED

    kind = "split"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("max_bend", "max_speed"):
            number(name, getattr(self, name), above=0, most=_UNLIMITED)

    @cached_property
    def rod(self) -> Rod:
        spare = integer("spare_nodes", self.spare_nodes, most=SPARE_NODES)
        return Rod(self.arm, shapes=self.shapes, learnt=self.learnt, spare_nodes=spare)

    def readout(self, capture: Capture) -> StrainReadout:
        return StrainReadout(Rod(self.arm, shapes=self.shapes), self.layout)

    def with_payload(self, mass: float) -> SplitDynamics:
        loaded = super().with_payload(mass)
        masses = [each.rod.terms(each.rod.taut()).mass for each in (loaded, self)]
        return replace(loaded, passive=self.passive.with_inertia(loaded.rod, masses[0] - masses[1]))

    def as_rod(self) -> RodDynamics:
        """Return the rod that this model stands for, with the steps that a fit would give it."""
        shared = {entry.name: getattr(self, entry.name) for entry in fields(RodStates)}
        return RodDynamics(**{**shared, "substeps": 1 + self.has_friction})

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        advance, held, before, after = self._single
        held[:], before[:] = inputs, state
        if not advance():
            return self._lost(inputs), False
        return after.copy(), after.item(self.layout.invalid_steps.start) <= 0

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        batch, steps = inputs.shape[1:-1], len(inputs)
        held = np.array(np.moveaxis(inputs, 0, -2), dtype=float, order="C")
        held = held.reshape(math.prod(batch), steps, self.input_size)
        runs = np.empty((len(held), steps + 1, self.state_size))
        states = np.moveaxis(runs.reshape(*batch, steps + 1, self.state_size), -2, 0)
        states[0] = start

        def run(thread: int, rows: slice) -> bool:
            return self._kernel(_PASSES, thread)(held[rows], runs[rows])

        if not all(on_all_cores(run, len(held), steps * self.substeps)):
            for member, rows in zip(runs, held, strict=True):
                self._resume(member, rows)
        return states, states[1:, ..., self.layout.invalid_steps.start] <= 0

    def jacobians(self, states: Array, inputs: Array) -> Array:
        """With friction they hold while the same guides stick and slip as in this step."""
        size = self.state_size

        def stepped(points: Array) -> Array:
            return self.step_many(points[:, :size], points[:, size:])[0]

        result = np.empty((len(states), size, size + self.input_size))
        for row, point in enumerate(np.hstack([states, inputs])):
            result[row] = differences.jacobian(stepped, point, 1 + np.abs(point), central=True)
        result[:, self.layout.invalid_steps.start] = 0.0
        return result

    def displaced(self, state: Array, change: Array) -> Array:
        """A motor holds its tendon, so a correction stretches that. Any other slides with it.

        Stuck, it would throw the rod back within one step. The filter's Jacobian has no friction
        and does not expect that, so its corrections would grow from step to step.
        """
        moved = state + change
        if self.arm.friction and self.arm.motor_driven:
            moved[self.layout["tension_shape"]] -= change[self.layout.coordinates]
        return moved

    def in_range(self, states: Array, inputs: Array) -> Array:
        bends = np.linalg.norm(states[..., self.layout.coordinates], axis=-1)
        return ~self.failed(states) & (bends * math.sqrt(self.arm.length) <= self.max_bend)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = super().contents()
        own = ("spare_nodes", "implicit", "max_bend", "max_speed")
        header.update({name: getattr(self, name) for name in own})
        arrays.update(modes=self.passive.modes, generator=self.passive.generator)
        return {**header, "varying_modes": self.passive.varying}, arrays

    @classmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> SplitDynamics:
        varying = integer("varying_modes", header["varying_modes"])
        dynamics = cls(
            **cls._stored(header, array, arm, time_step),
            passive=PassiveOperator(
                array("modes", None, None), array("generator", None, None), varying
            ),
            implicit=instance("implicit", header["implicit"], bool),
            **{name: header[name] for name in ("spare_nodes", "max_bend", "max_speed")},
        )
        dynamics._single  # noqa: B018 - checks the operator, and loads the compiled code
        return dynamics

    @property
    def _stepper_blocks(self) -> list[Block]:
        names = "expected_rates", "mean_rates", "tension_shape"
        return [Block(name, self.rod.size) for name in names]

    def _stretched_shape(self, state: Array) -> Array:
        return state[self.layout.coordinates] + state[self.layout["tension_shape"]]

    def _nearby_steps(self, states: Array, inputs: Array) -> Array:
        """One pass: whether a step takes a further one is a jump, which spoils differences."""
        both = np.empty((len(states), 2, self.state_size))
        both[:, 0] = states
        self._kernel(1)(np.tile(inputs, (len(states), 1, 1)).astype(float), both)
        return both[:, 1]

    def _kernel(self, passes: int, thread: int = 0) -> Callable[[Array, Array], bool]:
        """Return a thread's kernel, which takes inputs and states only as floats in C order."""
        kernels = vars(self).setdefault("_kernels", {})
        if (passes, thread) not in kernels:
            rod, n, m = self.rod, self.rod.size, self.passive.varying
            pose, pull, newton = rod.workspace(1)
            sizes = (7, n), (2 * n + m,), (2, n, n), (2, len(rod.masses), 3 * m), (m, m), (m, n + 1)
            work = split_kernel.SplitWorkspace(pose, pull, newton.trials[0], *map(np.zeros, sizes))
            tables = rod.tables(force=np.zeros(n), dead=np.zeros_like(rod.body.dead))
            fixed = tables, self._port._replace(passes=passes), work
            kernels[passes, thread] = bound(split_kernel.run, fixed, (np.empty((0, 0, 0)),) * 2)
        return kernels[passes, thread]

    @cached_property
    def _port(self) -> split_kernel.Port:
        rod, step = self.rod, self.time_step / self.substeps
        try:
            with np.errstate(all="raise", under="ignore"):
                matrices = self.passive.matrices(rod, step)
        except (np.linalg.LinAlgError, FloatingPointError):
            raise InputError("the known operator is singular or not stable") from None
        radian = rod.length**-0.5
        arrays: dict[str, Any] = {**matrices, "unknown": self._basis.T, "loads": self._load_rows}
        arrays = {name: np.ascontiguousarray(value) for name, value in arrays.items()}
        invalid = math.ceil(self.settling_steps / 3) if self.max_bend < _UNLIMITED else 1
        return split_kernel.Port(
            **arrays,
            step=step,
            substeps=self.substeps,
            passes=_PASSES,
            implicit=self.implicit,
            radian=radian,
            tolerance=_TOLERANCE * radian,
            max_bend=self.max_bend * radian,
            max_move=self.max_speed * self.time_step * radian,
            invalid_steps=float(invalid),
            fade=float(self.force_fade),
            blocks=split_kernel.SplitBlocks(*self.layout.spans(*split_kernel.SplitBlocks._fields)),
        )

    @cached_property
    def _single(self) -> tuple[Callable[[], bool], Array, Array, Array]:
        """What takes one step, and the inputs, the state and the next state that it works on."""
        run, held, states = (
            self._kernel(_PASSES),
            np.zeros(self.input_size),
            np.zeros((2, self.state_size)),
        )
        batch = held[None, None], states[None]
        return lambda: run(*batch), held, states[0], states[1]

    def _resume(self, states: Array, inputs: Array) -> None:
        """Go on with a run from its rest, wherever it has diverged."""
        row, invalid = 0, states[:, self.layout.invalid_steps.start]
        while len(lost := np.flatnonzero(invalid[row + 1 :] == split_kernel.DIVERGED)):
            row += 1 + lost[0]
            states[row] = self._lost(inputs[row - 1])
            self._kernel(_PASSES)(inputs[None, row:], states[None, row:])
