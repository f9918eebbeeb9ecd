"""A rod's dynamics, with a learnt term that corrects the shape that they give."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics, StoredArray
from softbot_models.backbone.dynamics.learnt_kernel import known_state
from softbot_models.backbone.dynamics.rod import RodDynamics
from softbot_models.backbone.dynamics.rod_energy import RodEnergy
from softbot_models.backbone.dynamics.rod_states import RodStates
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.backbone.readout.stretched import StretchedReadout
from softbot_models.common import Array, InputError
from softbot_models.compiling import bound
from softbot_models.koopman.learnt_term import LearntTerm
from softbot_models.layout import Block, StateLayout, moving
from softbot_models.rod import Arm, Rod

_MEASURED = 1.5  # s after a filter's last correction, by which all of c is back
_WINDOW = 20.0  # rad of the arm's first mode, over which the correction is averaged
_SAME = 1e-11  # two states that are this near differ only by rounding


@dataclass(frozen=True, eq=False)
class LearntDynamics(Dynamics, Mechanics):
    """x[k+1] = f(x[k], u[k]) of the known dynamics, and the shape q + c, with c from the term.

    The term's signals come from a second copy of x, which always runs free: no filter corrects it,
    and no outside force acts on it. So the term sees what it was fitted on, and closes no loop with
    the markers. While the two copies are the same, one step serves both.

    While a filter corrects the state, only the running mean of c is added, and a controller's
    prediction holds that mean. Where a term shifts the arm's resonance, it gives the model zeros
    beside it, which may be unstable, and a loop around those would make the arm swing. The filter's
    unknown forces take the quick part instead.

    The state is x with c and its rate added to the coordinates and the rates, so whatever reads a
    shape gets the corrected one. Forces, tensions and energies are those of x. The term's blocks
    follow ``inputs``, so that they have the same place without friction: ``stretch``, for a
    ``StretchedReadout``; ``correction``, with c and its rate; ``mean_correction``;
    ``measured_timer``; ``observables``; and ``free_run``. One thread at a time may use them.

    Args:
        known: The calibrated rod, or its split.
        term: Its signals are of the rod's coordinates, rates and inputs. It keeps the stretch.
        payload: In kg, the part of the arm's payload that ``with_payload`` added.
        free: The dynamics of the free run, if they are not the known ones.
    """

    known: RodStates
    term: LearntTerm
    payload: float = 0.0
    free: RodStates | None = None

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
        blocks, head = self.known.layout.blocks, len(moving(0).blocks)
        return StateLayout(
            *blocks[:head],
            Block("stretch", 2 * len(self.term.kept)),
            Block("correction", 2 * self.rod.size),
            Block("mean_correction", self.rod.size),
            Block("measured_timer", 1),
            Block("observables", self.term.memory_size),
            Block("free_run", self._free.state_size),
            *blocks[head:],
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
        own = states.take(self._x, axis=-1)
        own[..., self.layout.motion] -= states[..., self._correction]
        return own

    def observables(self, known: Array) -> Array:
        """Return the observables (steps, F) along a run of the known dynamics from rest."""
        start = self._at_rest(known[:1], known[:1])[0]
        states = self._completed(self._moving, start, known[1:], known[1:])
        return states[:, self.layout["observables"]]

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        separate, both, before, after, known, free, free_after, head, tail = self._single
        before[:] = state
        apart = not separate() < _SAME**2 or self.free
        stepped, in_range = self._free.step(free, inputs)
        free_after[:] = stepped
        if apart:
            stepped, in_range = self.known.step(known, inputs)
        head[:], tail[:] = stepped[: len(head)], stepped[len(head) :]
        self._moving(both)
        return after.copy(), in_range

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        known, free = self.uncorrected(start), start[..., self._free_run]
        run = free_run = self._free.rollout(free, inputs)
        if self._differ(known, free):
            run = self.known.rollout(known, inputs)
        return self._completed(self._moving, start, run[0][1:], free_run[0][1:]), run[1]

    def jacobians(self, states: Array, inputs: Array) -> Array:
        size, cuts = self.state_size, np.cumsum([self.known.state_size, self._free.state_size])
        result, identity = np.empty((len(states), size, size + self.input_size)), np.eye(size)
        copies = (
            (self.known, self.uncorrected(identity)),
            (self._free, identity[:, self._free_run]),
        )

        def completed(points: Array) -> Array:
            known, free, start = np.hsplit(points, cuts)
            return self._completed(self._moving, start, known[None], free[None])[1]

        for whole, state, held in zip(result, states, inputs, strict=True):
            ahead, chain = [], []
            for system, taken in copies:
                x = state @ taken
                a, b = np.hsplit(system.jacobians(x[None], held[None])[0], [len(x)])
                ahead.append(system.step(x, held)[0])
                chain.append(np.hstack([a @ taken.T, b]))
            by_steps = differences.jacobian(completed, np.hstack([*ahead, state]), central=True)
            whole[:] = by_steps @ np.vstack([*chain, np.eye(*whole.shape)])
        return result

    def in_range(self, states: Array, inputs: Array) -> Array:
        return self.known.in_range(self.uncorrected(states), inputs)

    def rest(self, inputs: Array) -> Array:
        known = self.known.rest(inputs)
        return self._at_rest(known, self.free.rest(inputs) if self.free else known)

    def settle(self, state: Array, inputs: Array) -> Array:
        known, free = self.uncorrected(state), state[self._free_run]
        rests = free_rests = self._free.settle(free, inputs)
        if self._differ(known, free):
            rests = self.known.settle(known, inputs)
        return self._completed(self._settling, state, rests, free_rests)[1:]

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        known, free = self.uncorrected(state), state[self._free_run]
        moves = free_moves = self._free.rest_jacobian(free, inputs)
        if self._differ(known, free):
            moves = self.known.rest_jacobian(known, inputs)

        def rests(changes: Array) -> Array:
            return self._at_rest(known + changes @ moves.T, free + changes @ free_moves.T)

        return differences.jacobian(rests, 0 * inputs, np.ptp(self.arm.input_range, axis=0), True)

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> LearntDynamics:
        if time_step != self.known.time_step:
            raise InputError("a learnt term holds only at the time step that it was fitted at")
        return self._around(self.known.for_model(arm, time_step, markers))

    def readout(self, capture: Capture) -> StrainReadout:
        return _Readout(self.known.readout(capture).rod, self.layout)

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
        dynamics._moving, dynamics._single  # noqa: B018 - loads the compiled code
        return dynamics

    # The mechanics are the known dynamics'.

    @property
    def rod(self) -> Rod:
        return self.known.rod

    @cached_property
    def frictionless(self) -> LearntDynamics:
        return replace(self, known=self.known.frictionless, term=self.term.relaxed, free=self._free)

    def strains(self, states: Array) -> Array:
        return (
            states[..., self.layout.coordinates]
            - states[..., self._correction][..., : self.rod.size]
        )

    def energy(self) -> RodEnergy:
        return _Energy(self)

    def described_rod(self, state: Array, rest: Callable[[], Array]) -> tuple[Rod, Array]:
        return self.known.described_rod(self.uncorrected(state), lambda: self.uncorrected(rest()))

    def unknown_loads(self, count: int) -> tuple[Array, Array, Array]:
        return self.known.unknown_loads(count)

    def for_prediction(self, steps: int) -> tuple[Dynamics, int] | None:
        quick: Any = self.known.for_prediction(steps) or (self.known, steps)
        return _HeldCorrection(quick[0], self.term, self.payload, self._free), quick[1]

    def with_payload(self, mass: float) -> LearntDynamics:
        return self._around(self.known.with_payload(mass))

    def with_unknown_forces(self, basis: Array, fade: float, load_points: int = 0) -> Dynamics:
        return self._around(self.known.with_unknown_forces(basis, fade, load_points))

    def error_transition(self, state: Array, inputs: Array) -> Array:
        return self.known.error_transition(self.uncorrected(state), inputs)

    def displaced(self, state: Array, change: Array) -> Array:
        moved, known = state + change, state[self._x]
        moved[self._x] = self.known.displaced(known, change[self._x])
        timer = self.layout["measured_timer"].start
        if state[timer] < 1:  # the rod takes over the quick part of c, so that the shape stays
            mean = state[self.layout["mean_correction"]]
            moved[self._correction] = np.append(mean, 0 * mean)
        moved[timer] = _MEASURED
        return moved

    def with_slip_of(self, state: Array, other: Array) -> Array:
        stuck, known = state.copy(), self.known.with_slip_of(*map(self.uncorrected, (state, other)))
        stuck[self.layout.tensions] = known[self.known.layout.tensions]
        return stuck

    def _around(self, known: Any) -> LearntDynamics:
        return self if known is self.known else replace(self, known=known, payload=known.payload)

    def _differ(self, known: Array, free: Array) -> bool:
        if self.free:
            return True
        gap = (known - free).ravel()
        return not gap.dot(gap) < _SAME**2

    def _at_rest(self, known: Array, free: Array) -> Array:
        return self._completed(self._resting, np.zeros(self.state_size), known[None], free[None])[1]

    def _completed(
        self, run: Callable[[Array], None], start: Array, known: Array, free: Array
    ) -> Array:
        """Return the states (steps + 1, ..., n) from a start, for both copies after each step."""
        batch, head = known.shape[1:-1], self.layout.inputs.stop
        runs = np.empty((math.prod(batch), len(known) + 1, self.state_size))
        states = np.moveaxis(runs.reshape(*batch, *runs.shape[1:]), -2, 0)
        states[0], states[1:, ..., self._free_run] = start, free
        states[1:, ..., :head] = known[..., :head]
        states[1:, ..., self._free_run.stop :] = known[..., head:]
        run(runs)
        return states

    @cached_property
    def _free(self) -> RodStates:
        return self.free or self.known

    @cached_property
    def _free_run(self) -> slice:
        return self.layout["free_run"]

    @cached_property
    def _x(self) -> Array:
        """The places of the known dynamics' values."""
        return np.r_[: self.layout.inputs.stop, self._free_run.stop : self.layout.size]

    @cached_property
    def _correction(self) -> slice:
        return self.layout["correction"]

    @cached_property
    def _moving(self) -> Callable[[Array], None]:
        return self.term.runner(self.known.time_step, _WINDOW / self.rod.lowest_rate)

    @cached_property
    def _settling(self) -> Callable[[Array], None]:
        return self.term.settled.runner(math.inf, 1.0)

    @cached_property
    def _resting(self) -> Callable[[Array], None]:
        return self.term.relaxed.settled.runner(math.inf, 1.0)

    @cached_property
    def _single(self) -> _OneStep:
        both, known = np.zeros((1, 2, self.state_size)), np.zeros(self.known.state_size)
        before, after = both[0]
        head, free, tail = self.layout.inputs.stop, self._free_run, self._free_run.stop
        places = self._correction.start, self._correction.stop, free.start, tail
        separate = bound(known_state, (before, known, *map(int, places)), ())
        parts = before[free], after[free], after[:head], after[tail:]
        return _OneStep(separate, both, before, after, known, *parts)


class _OneStep(NamedTuple):
    """The arrays on which ``step`` works. Slicing them anew would cost as much as the term."""

    separate: Callable[[], float]
    both: Array  # a run of one step
    before: Array
    after: Array
    known: Array  # x before the step
    free: Array
    free_after: Array
    head: Array  # of x after the step, up to its inputs
    tail: Array


class _HeldCorrection(LearntDynamics):
    """The known dynamics with the mean of c, which stays as it is at the start."""

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        states, in_range = self.rollout(state, inputs[None])
        return states[1], bool(in_range[0])

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        held, size = start.copy(), self.rod.size
        mean = start[..., self.layout["mean_correction"]]
        held[..., self._correction] = np.concatenate([mean, 0 * mean], axis=-1)
        run, in_range = self.known.rollout(self.uncorrected(start), inputs)
        states = np.empty((*run.shape[:-1], self.state_size))
        states[:] = held
        states[..., self._x] = run
        states[..., :size] += mean
        return states, in_range


class _Readout(StretchedReadout):
    def tensions(self, states: Array) -> Array:
        q = states[..., self.layout.coordinates]
        bend = states[..., self.layout["correction"]][..., : self.rod.size]
        return self.rod.tensions(q - bend, states[..., self.layout.inputs])


class _Energy(RodEnergy):
    def __init__(self, system: LearntDynamics) -> None:
        self._uncorrected: Callable[[Array], Array] = np.asarray  # while the base class warms up
        super().__init__(system.rod, system.known.layout, system.known.unknown_force)
        self._uncorrected = system.uncorrected

    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        return super().free_energy(self._uncorrected(states), inputs, untouched)
