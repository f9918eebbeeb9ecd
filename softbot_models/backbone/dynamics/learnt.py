"""A rod's dynamics, with a learnt term that corrects the shape that they give."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics, StoredArray
from softbot_models.backbone.dynamics.rod import RodDynamics
from softbot_models.backbone.dynamics.rod_energy import RodEnergy
from softbot_models.backbone.dynamics.rod_states import RodStates
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.backbone.readout.stretched import StretchedReadout
from softbot_models.common import Array, InputError
from softbot_models.koopman.learnt_term import LearntTerm
from softbot_models.layout import Block, StateLayout
from softbot_models.rod import Arm, Rod


@dataclass(frozen=True, eq=False)
class LearntDynamics(Dynamics, Mechanics):
    """x[k+1] = f(x[k], u[k]) of the known dynamics, and the shape q + c, with c from the term.

    The state is x with c and its rate added to the coordinates and the rates, so whatever reads a
    shape gets the corrected one. The blocks ``correction`` (c and its rate), ``stretch`` (see
    ``StretchedReadout``) and ``observables`` follow. Forces, tensions and energies are those of x.
    One thread at a time may use them.

    Args:
        known: The calibrated rod, or its split.
        term: Its signals are of the rod's coordinates, rates and inputs. It keeps the stretch.
        payload: In kg, the part of the arm's payload that ``with_payload`` added.
    """

    known: RodStates
    term: LearntTerm
    payload: float = 0.0

    kind = "learnt"

    def __post_init__(self) -> None:
        if self.known.payload != self.payload:
            vars(self)["known"] = replace(self.known, payload=self.payload)
        known, term = self.known, self.term
        if (len(term.basis), term.signals.shape[1]) != (self.rod.size, self.layout.inputs.stop + 1):
            raise InputError("the learnt term does not fit the rod")
        vars(self).update(
            arm=known.arm,
            input_size=known.input_size,
            state_size=self.layout.size,
            relative_cost=known.relative_cost,
        )

    @cached_property
    def layout(self) -> StateLayout:
        return self.known.layout.appended(
            Block("correction", 2 * self.rod.size),
            Block("stretch", 2 * len(self.term.kept)),
            Block("observables", self.term.memory_size),
        )

    @property
    def mechanics(self) -> Mechanics:
        return self

    @property
    def settling_steps(self) -> float:
        """The known dynamics'. The term's slow filters only shift the shape, as creep does."""
        return self.known.settling_steps

    @property
    def has_friction(self) -> bool:
        return self.known.has_friction or bool(self.term.plays.any())

    def uncorrected(self, states: Array) -> Array:
        """Return the states x (..., known.state_size) of the known dynamics."""
        own = states[..., : self.known.state_size].copy()
        own[..., self.layout.motion] -= states[..., self._correction]
        return own

    def observables(self, known: Array) -> Array:
        """Return the observables (steps, F) along a run of the known dynamics from rest."""
        states = self._completed(self._moving, self._at_rest(known[:1])[0], known[1:])
        return states[:, self.layout["observables"]]

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        both, before, after, start, end, motion, correction = self._single
        before[:] = state
        motion -= correction  # the term reads only its own blocks of this row
        end[:], in_range = self.known.step(start, inputs)
        self._moving(both)
        return after.copy(), in_range

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        known, in_range = self.known.rollout(self.uncorrected(start), inputs)
        return self._completed(self._moving, start, known[1:]), in_range

    def jacobians(self, states: Array, inputs: Array) -> Array:
        size, own = self.state_size, self.known.state_size
        known = self.uncorrected(states)
        to_known, result = self.uncorrected(np.eye(size)).T, []
        ahead, jacobians = (
            self.known.step_many(known, inputs)[0],
            self.known.jacobians(known, inputs),
        )

        def completed(points: Array) -> Array:
            return self._completed(self._moving, points[:, own:], points[None, :, :own])[1]

        for state, after, jacobian in zip(states, ahead, jacobians, strict=True):
            both = differences.jacobian(completed, np.append(after, state), central=True)
            by_state, by_inputs = np.hsplit(both[:, :own] @ jacobian, [own])
            result.append(np.hstack([by_state @ to_known + both[:, own:], by_inputs]))
        return np.reshape(result, (len(states), size, size + self.input_size))

    def in_range(self, states: Array, inputs: Array) -> Array:
        return self.known.in_range(self.uncorrected(states), inputs)

    def rest(self, inputs: Array) -> Array:
        return self._at_rest(self.known.rest(inputs))

    def settle(self, state: Array, inputs: Array) -> Array:
        known = self.known.settle(self.uncorrected(state), inputs)
        return self._completed(self._settling, state, known)[1:]

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        known = self.uncorrected(state)
        moves, spans = self.known.rest_jacobian(known, inputs), np.ptp(self.arm.input_range, axis=0)
        return differences.jacobian(
            lambda changes: self._at_rest(known + changes @ moves.T), 0 * inputs, spans, True
        )

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> LearntDynamics:
        if time_step != self.known.time_step:
            raise InputError("a learnt term holds only at the time step that it was fitted at")
        return self._around(self.known.for_model(arm, time_step, markers))

    def readout(self, capture: Capture) -> StrainReadout:
        return _Readout(self.known.readout(capture).rod, self)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = self.known.contents()
        own = {f"term_{each.name}": getattr(self.term, each.name) for each in fields(LearntTerm)}
        return {**header, "known": self.known.kind}, {**arrays, **own}

    @classmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> LearntDynamics:
        kinds: dict[str, Any] = {kind.kind: kind for kind in (RodDynamics, SplitDynamics)}
        term = LearntTerm(*(array(f"term_{each.name}", None, None) for each in fields(LearntTerm)))
        dynamics = cls(kinds[header["known"]].from_contents(header, array, arm, time_step), term)
        dynamics._moving  # noqa: B018 - loads the compiled code
        return dynamics

    # The mechanics are the known dynamics'.

    @property
    def rod(self) -> Rod:
        return self.known.rod

    @cached_property
    def frictionless(self) -> LearntDynamics:
        return replace(self, known=self.known.frictionless, term=self.term.relaxed)

    def strains(self, states: Array) -> Array:
        return self.known.strains(self.uncorrected(states))

    def energy(self) -> RodEnergy:
        return _Energy(self)

    def described_rod(self, state: Array, rest: Callable[[], Array]) -> tuple[Rod, Array]:
        return self.known.described_rod(self.uncorrected(state), lambda: self.uncorrected(rest()))

    def unknown_loads(self, count: int) -> tuple[Array, Array, Array]:
        return self.known.unknown_loads(count)

    def for_prediction(self, steps: int) -> tuple[Dynamics, int] | None:
        """The step keeps its length, for which the term's filters hold."""
        quick: Any = self.known.for_prediction(1)
        return quick and (self._around(quick[0]), steps)

    def with_payload(self, mass: float) -> LearntDynamics:
        return self._around(self.known.with_payload(mass))

    def with_unknown_forces(self, basis: Array, fade: float, load_points: int = 0) -> Dynamics:
        return self._around(self.known.with_unknown_forces(basis, fade, load_points))

    def error_transition(self, state: Array, inputs: Array) -> Array:
        return self.known.error_transition(self.uncorrected(state), inputs)

    def displaced(self, state: Array, change: Array) -> Array:
        return self.known.displaced(state, change)

    def with_slip_of(self, state: Array, other: Array) -> Array:
        stuck, tensions = state.copy(), self.layout.tensions
        stuck[tensions] = self.known.with_slip_of(*map(self.uncorrected, (state, other)))[tensions]
        return stuck

    def _around(self, known: Any) -> LearntDynamics:
        return self if known is self.known else replace(self, known=known, payload=known.payload)

    def _at_rest(self, known: Array) -> Array:
        return self._completed(self._resting, np.zeros(self.state_size), known[None])[1]

    def _completed(self, run: Callable[[Array], None], start: Array, known: Array) -> Array:
        """Return the states (steps + 1, ..., n) from a start, for the x after each step."""
        batch = known.shape[1:-1]
        runs = np.empty((math.prod(batch), len(known) + 1, self.state_size))
        states = np.moveaxis(runs.reshape(*batch, *runs.shape[1:]), -2, 0)
        states[0], states[1:, ..., : known.shape[-1]] = start, known
        run(runs)
        return states

    @cached_property
    def _correction(self) -> slice:
        return self.layout["correction"]

    @cached_property
    def _moving(self) -> Callable[[Array], None]:
        return self.term.runner(self.known.time_step)

    @cached_property
    def _settling(self) -> Callable[[Array], None]:
        return self.term.settled.runner(math.inf)

    @cached_property
    def _resting(self) -> Callable[[Array], None]:
        return self.term.relaxed.settled.runner(math.inf)

    @cached_property
    def _single(self) -> tuple[Array, ...]:
        """A run of one step, and views: its states, their x, and two blocks of the first."""
        both = np.zeros((1, 2, self.state_size))
        blocks = both[0, 0, self.layout.motion], both[0, 0, self._correction]
        return both, *both[0], *both[0, :, : self.known.state_size], *blocks


class _Readout(StretchedReadout):
    def __init__(self, rod: Rod, system: LearntDynamics) -> None:
        super().__init__(rod, system.layout)
        self._uncorrected = system.uncorrected

    def tensions(self, states: Array) -> Array:
        return super().tensions(self._uncorrected(states))


class _Energy(RodEnergy):
    def __init__(self, system: LearntDynamics) -> None:
        self._uncorrected = system.uncorrected
        super().__init__(system.rod, system.layout, system.known.unknown_force)

    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        return super().free_energy(self._uncorrected(states), inputs, untouched)
