"""The mass, stored energy and compliance of a model that runs a rod."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from softbot_models.backbone.dynamics.energy import FREE_ENERGY_MARGIN, ArmEnergy
from softbot_models.backbone.readout.base import POINTS
from softbot_models.common import Array
from softbot_models.compiling import bound
from softbot_models.layout import StateLayout
from softbot_models.rod import Rod
from softbot_models.rod.kernels import stepping
from softbot_models.rod.kernels.tables import Tape

#: A swing may shake loose this many times its own energy of what friction holds back.
LOOSENING = 4.0
_CELLS = 10 * (POINTS - 1)
_TOLERANCE = 1e-6  # rad. The energy's error is of second order in it.
_RAMP = 0.25  # of the inputs' range: friction follows a greater change in several steps
_MAX_STEPS = 20


class RodEnergy(ArmEnergy):
    """Sections, taper, a motor drive, friction and force elements all count.

    Args:
        rod: With the learnt force.
        layout: Of the model's states.
        unknown_force: Gives the generalised force (rows, n) of the unknown forces in states.
    """

    def __init__(
        self, rod: Rod, layout: StateLayout, unknown_force: Callable[[Array], Array]
    ) -> None:
        self._rod, self._layout, self._unknown_force, arm = rod, layout, unknown_force, rod.arm
        width = arm.length / _CELLS
        middles = width * (np.arange(_CELLS) + 0.5)
        profile = arm.profile(middles)
        cell_masses = profile.mass_per_length * arm.mass / profile.mass_per_length.sum()
        # Each cell is shared between the two points beside it.
        distances = np.abs(middles / arm.length * (POINTS - 1) - np.arange(POINTS)[:, None])
        shares = np.maximum(1 - distances, 0.0)
        super().__init__(
            arm.length,
            shares @ cell_masses + np.eye(POINTS)[-1] * arm.payload,
            shares @ (width / profile.bending_stiffness),
            shares @ (width / profile.twist_stiffness),
        )
        # Gravity takes the most from the stiffness when the arm stands straight up. The weight
        # beyond a cell then works on the square of its angle, which sums the curvatures before it.
        beyond = math.hypot(*arm.gravity) * (arm.payload + np.cumsum(cell_masses[::-1])[::-1])
        angles = np.tri(_CELLS) * np.sqrt(width / profile.bending_stiffness)
        spare = 1 - np.linalg.eigvalsh(angles.T * (width * beyond) @ angles)[-1]
        weakest = np.minimum(profile.bending_stiffness, profile.twist_stiffness)
        tip = float((width * (arm.length - middles) ** 2 / weakest).sum())
        self.softest = tip / spare if spare > 0.05 else math.inf
        self._sliding = _Rests(rod, True)
        self._sticking = _Rests(rod, False) if arm.hysteretic else None
        inputs = arm.input_range[0]
        self.free_energy(np.zeros(layout.size), inputs)  # loads the compiled code

    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        """Return the energy (J) that the arm can release, with a margin; NaN if it finds no rest.

        E0 is the energy above the frictionless rest, and E1 that above the rest at which the
        tendons would stick. With friction it is min(E0, LOOSENING (E1 + kinetic energy)), so an arm
        that friction holds still has none. Both rests are without the state's outside forces,
        since whatever pushes the arm may let go. But those of an untouched arm are the error of the
        model's friction and the markers' noise, so its E1 is the lesser of that with and without.
        """
        rod = self._rod
        rows = inputs.reshape(-1, rod.tendon_count)
        states = states.reshape(len(rows), -1)
        now = states[:, : rod.layout.size]
        free = self._above(self._sliding, now, rows)
        if self._sticking:
            kinetic = rod.kinetic_energy(now)
            slow = LOOSENING * kinetic < free  # elsewhere E0 is the lesser, whatever E1 is
            if slow.any():
                stuck = self._above(self._sticking, now[slow], rows[slow])
                # Where no sticking rest is found, E0 is still a bound.
                free[slow] = np.fmin(free[slow], LOOSENING * (stuck + kinetic[slow]))
            slow &= untouched & states[:, self._layout.forces].any(axis=1)
            if slow.any():
                forces = self._unknown_force(states[slow])
                stuck = self._above(self._sticking, now[slow], rows[slow], forces)
                free[slow] = np.fmin(free[slow], LOOSENING * (stuck + kinetic[slow]))
        return FREE_ENERGY_MARGIN * free.reshape(inputs.shape[:-1])

    def _above(
        self, rests: _Rests, states: Array, inputs: Array, forces: Array | None = None
    ) -> Array:
        """Return the work (rows,) of all forces but friction, from states to their rests."""
        rod, layout = self._rod, self._layout
        both = np.array([states, rests(states, inputs, forces)])
        both[0, :, layout.inputs] = inputs
        before, after = rod.potential_energy(both)
        work, move = before - after, both[1, :, layout.coordinates] - both[0, :, layout.coordinates]
        if rod.learnt is not None:
            middle = layout.still(both[..., layout.coordinates].mean(axis=0), inputs)
            learnt = middle[:, : layout.inputs.stop] @ rod.learnt[:, :-1].T + rod.learnt[:, -1]
            work += (learnt * move).sum(axis=-1)
        if forces is not None:
            work += (forces * move).sum(axis=-1)
        return np.maximum(work, 0.0)


class _Rests:
    """The rests of many states, in one compiled call. No result depends on the other rows.

    Args:
        rod: The rod. Its weight, its tendons and its learnt force act.
        relaxed: Whether the tendons slide freely, and the force elements lose their state.
    """

    def __init__(self, rod: Rod, relaxed: bool) -> None:
        self._layout, self._relaxed, radian = rod.layout, relaxed, rod.length**-0.5
        self._ramp = _RAMP * np.maximum(np.ptp(rod.arm.input_range, axis=0), 1e-9)
        self._steps = np.ones((1, 2))
        scheme = stepping.Scheme(np.ones((3, 1)), False, relaxed, _TOLERANCE * radian, radian, 0)
        rows = np.empty((0, 0, 0))
        no_tape = Tape(np.empty(0), np.empty((0, 0)), rows.astype(np.int8), rows)
        self._force = np.zeros(rod.size)
        tables = rod.tables(force=self._force), rod.workspace(1), scheme, no_tape
        self._run = bound(stepping.run, tables, (rows, self._steps, rows))

    def __call__(self, states: Array, inputs: Array, forces: Array | None = None) -> Array:
        """Return the rod's states (rows, layout.size) at rest; NaN where it finds none.

        Args:
            states: (rows, at least layout.size), from which the rod creeps to rest.
            inputs: (rows, tendons) in the drive's unit, which the states' own go over to.
            forces: (rows, n), generalised forces that act as well.
        """
        if forces is None:
            self._force[:] = 0.0
            return self._rests(states, inputs)
        rests = np.empty((len(states), self._layout.size))
        for row, force in enumerate(forces):
            self._force[:] = force
            rests[row] = self._rests(states[row, None], inputs[row, None])[0]
        return rests

    def _rests(self, states: Array, inputs: Array) -> Array:
        layout = self._layout
        runs = np.zeros((len(states), 2, layout.size))
        held = np.array(inputs[:, None], dtype=float, order="C")
        if self._relaxed:
            runs[:, 0, layout.coordinates] = states[:, layout.coordinates]
            return self._solve(runs, held, 1.0)
        runs[:, 0] = states[:, : layout.size]
        changes = np.abs(inputs - states[:, layout.inputs]) / self._ramp
        steps = np.ceil(np.fmin(np.fmax(changes.max(axis=1), 1.0), _MAX_STEPS))
        for count in set(steps.tolist()):
            rows = steps == count
            runs[rows, 1] = self._solve(runs[rows], held[rows], count)
        return runs[:, 1]

    def _solve(self, runs: Array, held: Array, steps: float) -> Array:
        self._steps[0, 1], row = steps, 0
        while (row := row + self._run(held[row:], self._steps, runs[row:])) < len(runs):
            runs[row, 1] = np.nan
            row += 1
        return runs[:, 1]
