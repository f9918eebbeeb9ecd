"""The mass, stored energy and compliance of a model that runs a rod."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from softbot_models.backbone.dynamics.energy import FREE_ENERGY_MARGIN, ArmEnergy
from softbot_models.backbone.dynamics.rest_batch import RestBatch
from softbot_models.backbone.readout.base import POINTS
from softbot_models.common import Array

if TYPE_CHECKING:
    from softbot_models.backbone.dynamics.rod_states import RodStates

#: A swing may shake loose this many times its own energy of what friction holds back.
LOOSENING = 4.0
_CELLS = 10 * (POINTS - 1)


class RodEnergy(ArmEnergy):
    """Sections, taper, a motor drive and friction all count."""

    def __init__(self, dynamics: RodStates) -> None:
        self._dynamics = dynamics
        arm = dynamics.arm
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
        self._sliding = RestBatch(dynamics.rod, 0.0)
        self._sticking = RestBatch(dynamics.rod, arm.friction) if arm.friction else None
        inputs = arm.input_range[0]
        self.free_energy(np.zeros(dynamics.state_size), inputs)  # loads the compiled code

    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        """Return the energy (J) that the arm can release, with a margin; NaN if it finds no rest.

        E0 is the energy above the frictionless rest, and E1 that above the rest at which the
        tendons would stick. With friction it is min(E0, LOOSENING (E1 + kinetic energy)), so an arm
        that friction holds still has none. Both rests are without the state's outside forces,
        since whatever pushes the arm may let go. But those of an untouched arm are the error of the
        model's friction and the markers' noise, so its E1 is the lesser of that with and without.
        """
        rod = self._dynamics.rod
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
            slow &= untouched & states[:, self._dynamics.layout.forces].any(axis=1)
            if slow.any():
                forces = self._dynamics.unknown_force(states[slow])
                stuck = self._above(self._sticking, now[slow], rows[slow], forces)
                free[slow] = np.fmin(free[slow], LOOSENING * (stuck + kinetic[slow]))
        return FREE_ENERGY_MARGIN * free.reshape(inputs.shape[:-1])

    def _above(
        self, rests: RestBatch, states: Array, inputs: Array, forces: Array | None = None
    ) -> Array:
        """Return the work (rows,) of all forces but friction, from states to their rests."""
        dynamics, layout = self._dynamics, self._dynamics.rod.layout
        both = np.array([states, rests(states, inputs, forces)])
        both[0, :, layout.inputs] = inputs
        before, after = dynamics.rod.potential_energy(both)
        work, move = before - after, both[1, :, layout.coordinates] - both[0, :, layout.coordinates]
        if dynamics.learnt is not None:
            work += (dynamics.learnt_force(both).mean(axis=0) * move).sum(axis=-1)
        if forces is not None:
            work += (forces * move).sum(axis=-1)
        return np.maximum(work, 0.0)
