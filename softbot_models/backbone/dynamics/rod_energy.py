"""The mass, stored energy and compliance of a model that runs a rod."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dgesv

from softbot_models.backbone.dynamics.energy import FREE_ENERGY_MARGIN, ArmEnergy
from softbot_models.backbone.readout.base import POINTS
from softbot_models.common import Array
from softbot_models.compiling import bound
from softbot_models.layout import StateLayout
from softbot_models.rod import Rod
from softbot_models.rod.elements.material import Hysteresis
from softbot_models.rod.kernels import stepping
from softbot_models.rod.kernels.tables import Tape

#: A swing may shake loose this share of its own energy, since it varies the grip of friction.
#: Hysteresis adds its share of the stiffness, since each small cycle lets go of some of its moment.
LOOSENING = 0.1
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
        # Euler's load if all of the arm were like its stiffest part, and clamped at both ends.
        self.buckling_load = float(profile.bending_stiffness.max()) * (math.tau / arm.length) ** 2
        self.half_period = math.pi / rod.lowest_rate
        self._sliding = _Rests(rod, True)
        self._release = _Release(rod, self.half_period / 2) if arm.hysteretic else None
        self._loosening = LOOSENING + sum(
            e.share for e in arm.elements if isinstance(e, Hysteresis)
        )
        inputs = arm.input_range[0]
        self.free_energy(np.zeros(layout.size), inputs)  # loads the compiled code

    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        """Return the energy (J) that the arm can release, with a margin; NaN if it finds no rest.

        Without friction it is E0, the energy above the frictionless rest. Friction uses up part of
        that, and leaves the net work W on the way to the rest at which the arm would stick. It is
        then min(E0, W + LOOSENING (W + kinetic energy)), so an arm that friction holds has none.

        Both rests are without the state's outside forces, since whatever pushes the arm may let go.
        But those of an untouched arm are the error of the model's friction and the markers' noise,
        so its W is the lesser of that with and without them.
        """
        rod, layout = self._rod, self._layout
        rows = inputs.reshape(-1, rod.tendon_count)
        states = states.reshape(len(rows), -1)
        now = states[:, : rod.layout.size]
        free = self._above_frictionless_rest(now, rows)
        if self._release:
            loosened = self._loosening * rod.kinetic_energy(now)
            starts, lead = now.copy(), states[:, layout["tension_shape"]]
            starts[:, : lead.shape[1]] += lead
            explained = np.logical_and(untouched, states[:, layout.forces].any(axis=1))
            forces = self._unknown_force(states) if explained.any() else np.empty(0)
            for row in np.flatnonzero(loosened < free):  # elsewhere E0 is the lesser, whatever W is
                given = starts[row], now[row, layout.coordinates], rows[row]
                work = self._release(*given, forces[row] if explained[row] else None)
                # Where no sticking rest is found, E0 is still a bound.
                free[row] = np.fmin(free[row], (1 + self._loosening) * work + loosened[row])
        return FREE_ENERGY_MARGIN * free.reshape(inputs.shape[:-1])

    def _above_frictionless_rest(self, states: Array, inputs: Array) -> Array:
        """Return E0 (rows,): the work of all forces but friction, from states to that rest."""
        rod, layout = self._rod, self._layout
        both = np.array([states, self._sliding(states, inputs)])
        both[0, :, layout.inputs] = inputs
        before, after = rod.potential_energy(both)
        work, move = before - after, both[1, :, layout.coordinates] - both[0, :, layout.coordinates]
        if rod.learnt is not None:
            middle = layout.still(both[..., layout.coordinates].mean(axis=0), inputs)
            learnt = middle[:, : layout.inputs.stop] @ rod.learnt[:, :-1].T + rod.learnt[:, -1]
            work += (learnt * move).sum(axis=-1)
        return np.maximum(work, 0.0)


class _Release:
    """The work W of all forces, friction's too, on the way to the rest at which a rod sticks.

    A guide that slips back and forth uses up more than one that slips straight there, so no other
    way, and no blow, leaves more for an impact while friction keeps its grip. With the net force f
    and the move d, W is the integral of p(s) = f(q + s d) . d from 0 to 1, where p(1) = 0. That is
    at most p(0) / 2 if p is convex, and p(1/2) if it is concave, so the greater is taken.

    Creep gives way only as far as it can in a quarter of the rod's period. The rest of it comes too
    slowly to become motion, and acts as a constant force.

    Args:
        rod: With the learnt force.
        swing: That quarter of the period, in s.
    """

    def __init__(self, rod: Rod, swing: float) -> None:
        self._layout, self._rests, self._swing = rod.layout, _Rests(rod, False), swing
        self._creeps = not all(element.hysteretic for element in rod.elements.values())
        self._start, self._still = np.zeros((2, rod.layout.size))
        work = rod.workspace(1)
        self._result = work.newton.stages[stepping.UPDATE, 0]
        self._stiffness = work.newton.matrices[stepping.OWN]
        scheme = stepping.Scheme(np.ones((3, 1)), True, False, 0.0, 1.0, 0)
        given = rod.tables(), work, scheme, self._start, self._still
        self._evaluate = bound(stepping.evaluate, given, (math.inf,))

    def __call__(self, start: Array, q: Array, inputs: Array, force: Array | None) -> float:
        """Return W in J, the lesser of that with and without a force; NaN if no rest is found.

        A rest is costly, so only the case with the lesser f' K^-1 f is solved, for the tangent
        stiffness K. Where that misleads, the result is too great and never too small.

        Args:
            start: (layout.size,), the rod's state with the coordinates at which its tensions hold.
            q: (n,), its present coordinates.
            inputs: (tendons,) in the drive's unit, which are held.
            force: (n,), a generalised force that may act as well; or None.
        """
        self._start[:], self._still[self._layout.inputs] = start, inputs
        first = self._net_force(q, self._swing)
        slow = first - self._net_force(q, math.inf) if self._creeps else 0 * first
        if force is not None:
            nets = np.array([first, first + force])
            without, within = np.abs((nets * dgesv(self._stiffness, nets.T)[2].T).sum(axis=1))
            if within < without:
                first, slow = nets[1], slow + force
        move = self._rests(start[None], inputs[None], slow)[0, self._layout.coordinates] - q
        if math.isnan(convex := float(first.dot(move)) / 2):
            return math.nan
        concave = float((self._net_force(q + move / 2, math.inf) + slow).dot(move))
        return max(concave, convex, 0.0)  # NaN if the first is

    def _net_force(self, q: Array, elapsed: float) -> Array:
        """Return the generalised force (n,) on the rod, still at q, so many s after the start."""
        self._still[self._layout.coordinates] = q
        self._evaluate(elapsed)
        return self._result.copy()


class _Rests:
    """The rests of many states. No result depends on the other rows.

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

    def __call__(self, states: Array, inputs: Array, force: Array | float = 0.0) -> Array:
        """Return the rod's states (rows, layout.size) at rest; NaN where it finds none.

        Args:
            states: (rows, at least layout.size), from which the rod creeps to rest.
            inputs: (rows, tendons) in the drive's unit, which the states' own go over to.
            force: (n,), a generalised force that acts as well.
        """
        layout, self._force[:] = self._layout, force
        runs = np.zeros((len(states), 2, layout.size))
        held = np.array(inputs[:, None], dtype=float, order="C")
        if self._relaxed:
            runs[:, 0, layout.coordinates] = states[:, layout.coordinates]
            return self._solve(runs, held, 1.0)
        runs[:, 0] = states[:, : layout.size]
        changes = (np.abs(inputs - states[:, layout.inputs]) / self._ramp).max(axis=1)
        for row, change in enumerate(changes.tolist()):
            steps = math.ceil(min(change, _MAX_STEPS)) if change > 1 else 1
            self._solve(runs[row : row + 1], held[row : row + 1], steps)
        return runs[:, 1]

    def _solve(self, runs: Array, held: Array, steps: float) -> Array:
        self._steps[0, 1], row = steps, 0
        while (row := row + self._run(held[row:], self._steps, runs[row:])) < len(runs):
            runs[row, 1] = np.nan
            row += 1
        return runs[:, 1]
