"""The mass, stored energy and compliance of a model that runs a rod."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from softbot_models.backbone.arm_readout import POINTS
from softbot_models.backbone.energy import FREE_ENERGY_MARGIN, ArmEnergy
from softbot_models.common import Array

if TYPE_CHECKING:
    from softbot_models.backbone.rod_states import RodStates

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
        inputs = arm.input_range[:1]
        self.free_energy(dynamics.rest(inputs), inputs)  # loads the compiled code

    def free_energy(self, states: Array, inputs: Array) -> Array:
        """Return the energy (J) that the arm can release, with a margin; NaN if it finds no rest.

        E0 is the energy above the frictionless rest, and E1 that above the rest at which the
        tendons would stick. With friction it is min(E0, LOOSENING (E1 + kinetic energy)), so an arm
        that friction holds still has none.
        """
        dynamics = self._dynamics
        now = np.array(states, ndmin=2)
        now[:, dynamics.layout.forces] = 0.0  # whatever pushes the arm may let go
        rows = inputs.reshape(len(now), -1)
        rests = [[dynamics.rest_near(*pair) for pair in zip(now, rows, strict=True)]]
        if dynamics.arm.friction:
            rests.append([dynamics.settle(x, u[None])[0] for x, u in zip(now, rows, strict=True)])
        now[:, dynamics.layout.inputs] = rows
        above = self._above(now, np.array(rests))
        free = above[0]
        if dynamics.arm.friction:
            free = np.minimum(free, LOOSENING * (above[1] + dynamics.rod.kinetic_energy(now)))
        return FREE_ENERGY_MARGIN * free.reshape(inputs.shape[:-1])

    def _above(self, states: Array, rests: Array) -> Array:
        """Return the work (kinds, rows) of all forces but friction, from states to their rests."""
        dynamics, coordinates = self._dynamics, self._dynamics.layout.coordinates
        both = np.concatenate([states[None], rests])
        energies, forces = dynamics.rod.potential_energy(both), dynamics.learnt_force(both)
        travel = (rests - states)[..., coordinates]
        work = energies[0] - energies[1:] + 0.5 * ((forces[0] + forces[1:]) * travel).sum(axis=-1)
        return np.where(dynamics.failed(rests), np.nan, np.maximum(work, 0.0))
