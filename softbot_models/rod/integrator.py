"""The rod's one implicit integrator, on whole states. It trusts its arguments.

Material damping makes the high modes stiff, twist carries no inertia of its own, and a tendon that
sticks is stiffer still. Radau IIA collocation is L-stable and handles all three.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from softbot_models import differences
from softbot_models.common import Array, InputError
from softbot_models.compiling import on_all_cores
from softbot_models.rod.kernels import stepping
from softbot_models.rod.kernels.tables import Tape
from softbot_models.rod.loads import Wrench, linearized_load
from softbot_models.rod.mechanics import Rod

_REST_TOLERANCE = 1e-9  # rad
_RAMP = 0.25  # of the inputs' range: settling takes a greater change in several steps
_FINER = 0.1  # than the usual finite difference, since a stuck tendon is very stiff
_LOAD_ITERATIONS = 50
_RELATIVE_COST = 10  # of a step, in those of a split model
MAX_STEPS = 10**9


@cache
def _tableau(stages: int) -> Array:
    times = (legendre.legroots([0] * (stages - 1) + [-1, 1]) + 1) / 2
    powers = np.arange(1, stages + 1)
    basis = times[:, None] ** (powers - 1)
    weights = (basis * times[:, None] / powers) @ np.linalg.inv(basis)
    return np.vstack([weights, weights @ weights, times])


class Recording(NamedTuple):
    """A run, with what ``Integrator.replay`` needs to follow runs near it."""

    states: Array  # (rows + 1, state), from the start on
    scheme: stepping.Scheme
    rows: Array
    tape: Tape


class Integrator:
    """Moves the states of one arm's rod. One thread at a time may use it.

    Args:
        rod: The rod.
        max_step: In s. By default a 25th of the first mode's period; with friction, half that.
        stages: Of the Radau step, whose order is 2 stages - 1.
        tolerance: In rad. A step is iterated to it, and halved if that fails.
    """

    def __init__(
        self, rod: Rod, max_step: float | None = None, stages: int = 3, tolerance: float = 1e-6
    ) -> None:
        self.rod, self._stages = rod, stages
        self.max_step = max_step or (0.125 if rod.arm.friction else 0.25) / rod.lowest_rate
        #: The force port: a generalised force (n,) that acts on every run until it is changed.
        self.force = np.zeros(rod.size)
        linear, dead = rod.body.linear.copy(), rod.body.dead.copy()
        self._tables = rod.tables(force=self.force, linear=linear, dead=dead)
        self._body = self._tables.body
        #: (points, 3): forces in N in the base frame, times the rows that integrate up to them.
        self.dead_forces = dead[0]
        self._work = {count: rod.workspace(count) for count in {1, stages}}
        self._no_tape = {count: self._tape(0, count) for count in self._work}
        radian = rod.length**-0.5
        self._moving = stepping.Scheme(_tableau(stages), True, False, tolerance * radian, radian, 0)
        resting = min(tolerance, _REST_TOLERANCE) * radian
        self._settling = stepping.Scheme(_tableau(1), False, False, resting, radian, 0)

    def push(self, wrenches: Sequence[Wrench]) -> None:
        """Let these wrenches act from now on, beside the rod's own."""
        self._body.dead[...] = self.rod.body.dead + self.rod.dead_loads(wrenches)

    def rest(self, inputs: Array, start: Array | None = None) -> Array:
        """Return the state at rest under inputs (tendons,), as it would be without friction.

        Newton steps, shortened and kept downhill, relax the rod from the coordinates ``start``, or
        from its unloaded shape. Of several equilibria, this is the one that a damped rod creeps to.
        """
        return self.record_rest(inputs, start).states[-1]

    def run(self, state: Array, inputs: Array, durations: Array | float) -> Array:
        """Return the states (..., rows, state) after each row of inputs (..., rows, tendons).

        Args:
            state: The start, (..., state).
            inputs: Each row is held.
            durations: Of the rows, in s.
        """
        rows = self._timed(inputs.shape[-2], durations)
        return self._solve(self._moving, state, inputs, rows)[..., 1:, :]

    def settle(self, state: Array, inputs: Array) -> Array:
        """Return the states (rows, state) at rest as the inputs creep from each row to the next."""
        return self._solve(self._settling, state, inputs, self._ramped(state, inputs))[1:]

    def record(self, state: Array, inputs: Array, durations: Array | float | None) -> Recording:
        """Do as ``run`` for one state, or without durations as ``settle``, and keep the tape."""
        if durations is None:
            return self._record(self._settling, state, inputs, self._ramped(state, inputs))
        return self._record(self._moving, state, inputs, self._timed(len(inputs), durations))

    def record_rest(self, inputs: Array, start: Array | None = None) -> Recording:
        """Do as ``rest``, and keep the tape."""
        state = self.rod.layout.still(self.rod.rest_shape if start is None else start, 0 * inputs)
        return self._record(
            self._settling._replace(relaxed=True), state, inputs[None], np.ones((1, 2))
        )

    def replay(
        self, recording: Recording, state: Array, inputs: Array, iterations: int = 2
    ) -> Array:
        """Return states (..., rows + 1, state) of runs near a recorded one, also of another rod.

        Each step starts from the recorded solution, and takes Newton iterations with the recorded
        matrix and the recorded sticking and slipping. So the result is a smooth function of the
        start, the inputs and the rod's values, and their finite differences are its derivatives.
        """
        if self.rod.load:  # its linearisation is on no tape, so the runs are solved anew
            return self._solve_with_load(recording.scheme, state, inputs, recording.rows)
        scheme = recording.scheme._replace(corrections=iterations)
        return self._call(scheme, recording.tape, state, inputs, recording.rows)[0]

    def jacobian(self, state: Array, inputs: Array, duration: float) -> Array:
        """Return [A B] (state, state + tendons) of holding inputs (tendons,) for a duration (s)."""
        recording, size = self.record(state, inputs[None], duration), len(state)

        def stepped(points: Array) -> Array:
            return self.replay(recording, points[:, :size], points[:, None, size:], 4)[:, 1]

        here = np.append(state, inputs)
        return differences.jacobian(stepped, here, _FINER * (1 + np.abs(here)))

    def _timed(self, count: int, durations: Array | float) -> Array:
        rows = np.empty((count, 2))
        rows[:, 0] = durations
        rows[:, 1] = np.maximum(np.ceil(rows[:, 0] / self.max_step - 1e-6), rows[:, 0] > 0)
        if rows[:, 1].sum() > MAX_STEPS:
            raise InputError(f"{rows[:, 0].sum():g} s take over {MAX_STEPS:,} steps; is time in s?")
        return rows

    def _ramped(self, state: Array, inputs: Array) -> Array:
        rows = np.ones((len(inputs), 2))
        if self.rod.arm.hysteretic:
            changes = np.diff(inputs, axis=0, prepend=state[None, self.rod.layout.inputs])
            shares = np.abs(changes) / np.maximum(np.ptp(self.rod.arm.input_range, axis=0), 1e-9)
            rows[:, 1] = np.clip(np.ceil(shares.max(axis=1, initial=0) / _RAMP), 1, 20)
        return rows

    def _tape(self, steps: int, stages: int) -> Tape:
        unknowns, strands = stages * self.rod.size, len(self.rod.tendons.strands)
        return Tape(
            np.empty(steps),
            np.empty((steps, unknowns)),
            np.empty((steps, stages, strands), dtype=np.int8),
            np.empty((steps, unknowns, unknowns)),
        )

    def _record(
        self, scheme: stepping.Scheme, state: Array, inputs: Array, rows: Array
    ) -> Recording:
        steps, stages = int(1.1 * rows[:, 1].sum()) + 4, scheme.tableau.shape[1]
        if self.rod.load:
            states = self._solve(scheme, state, inputs, rows)
            return Recording(states, scheme, rows, self._no_tape[stages])
        while True:
            tape = self._tape(steps, stages)
            states, done = self._call(scheme, tape, state, inputs, rows)
            if done != stepping.TAPE_FULL:
                return Recording(self._checked(scheme, inputs, states, done), scheme, rows, tape)
            steps *= 2

    def _solve(self, scheme: stepping.Scheme, state: Array, inputs: Array, rows: Array) -> Array:
        if self.rod.load:
            return self._solve_with_load(scheme, state, inputs, rows)
        tape = self._no_tape[scheme.tableau.shape[1]]
        return self._checked(scheme, inputs, *self._call(scheme, tape, state, inputs, rows))

    def _solve_with_load(
        self, scheme: stepping.Scheme, state: Array, inputs: Array, rows: Array
    ) -> Array:
        """Linearise the Python load halfway through each step; at rest, until nothing moves."""
        if state.ndim > 1:
            pairs = zip(
                state, np.broadcast_to(inputs, (len(state), *inputs.shape[-2:])), strict=True
            )
            return np.array([self._solve_with_load(scheme, *pair, rows) for pair in pairs])
        rod, layout, states = self.rod, self.rod.layout, [state]
        nodes, tape = rod.stations(rod.mesh.nodes), self._no_tape[scheme.tableau.shape[1]]
        assert rod.load is not None
        for held, (duration, steps) in zip(inputs, rows, strict=True):
            step = np.array([[duration / max(steps, 1), 1.0]])
            for _ in range(int(steps) if scheme.moving else _LOAD_ITERATIONS):
                before, rates = state, state[layout.rates] * scheme.moving
                halfway = state[layout.coordinates] + step[0, 0] / 2 * rates
                self._body.linear[...] = rod.body.linear
                self._body.linear[...] += linearized_load(rod.load, nodes, halfway, rates, held)
                result = self._call(scheme, tape, state, held[None], step)
                state = self._checked(scheme, held[None], *result)[-1]
                if not scheme.moving and np.abs(state - before)[layout.coordinates].max() < 1e-8:
                    break
            states.append(state)
        return np.array(states)

    def _call(
        self, scheme: stepping.Scheme, tape: Tape, state: Array, inputs: Array, rows: Array
    ) -> tuple[Array, int]:
        rod, batch = self.rod, state.shape[:-1]
        states = np.empty((state.size // rod.layout.size, len(rows) + 1, rod.layout.size))
        states[:, 0] = state.reshape(len(states), rod.layout.size)
        held = np.empty((*batch, len(rows), rod.tendon_count))
        held[...] = inputs
        held = held.reshape(len(states), *held.shape[-2:])
        stages = scheme.tableau.shape[1]

        def run(thread: int, part: slice) -> int:
            work = rod.workspace(stages) if thread else self._work[stages]
            done = stepping.run(self._tables, work, scheme, tape, held[part], rows, states[part])
            finished = done == len(rows) * (part.stop - part.start)
            return len(states) * len(rows) if finished else part.start * len(rows) + done

        done = min(on_all_cores(run, len(states), _RELATIVE_COST * len(rows)))
        return states.reshape(*batch, *states.shape[1:]), done

    def _checked(self, scheme: stepping.Scheme, inputs: Array, states: Array, done: int) -> Array:
        rows = states.shape[-2] - 1
        if done == states.size // states.shape[-1] // (rows + 1) * rows:
            return states
        what, unit = ("pulls", "m") if self.rod.arm.motor_driven else ("tensions", "N")
        problem = "the simulation does not converge" if scheme.moving else "the arm finds no rest"
        greatest = np.abs(inputs[..., done % rows, :]).max(initial=0)
        raise InputError(
            f"{problem} under {what} of up to {greatest:g} {unit}; check the units of the {what}"
            " and of the arm's description"
        )
