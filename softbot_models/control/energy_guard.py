"""Keeping the arm's kinetic and free energy under the monitor's limit."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from softbot_models.common import Array
from softbot_models.control.plant import Plant

_CRUISE = 0.55  # of the limit's energy, for which the pace is set; 74 % of its force
_CEILING = 0.7  # of it, beyond which no command may raise the energy; 84 % of its force
_SHARES = (0.5, 0.2, 0.0)  # of a command's change, tried in turn
_LEAST_PACE = 0.02


def energies(plant: Plant, states: Array, inputs: Array) -> Array:
    """Return the energy (rows,) in J that the monitor would find in states under their inputs."""
    model = plant.model
    assert model.energy is not None
    speeds = (model.readout.shape(states).velocities ** 2).sum(axis=-1)
    total = 0.5 * speeds.dot(model.energy.masses) + model.energy.free_energy(states, inputs)
    return np.where(np.isnan(total), np.inf, total)


def allowed_pace(pace: float, planned: float, limit: float) -> float:
    """Return the pace at which a plan's energy (J) would be safe. It goes with the square."""
    return max(
        min(max(pace, 0.3) * math.sqrt(_CRUISE * limit / (planned + 1e-300)), 1.0), _LEAST_PACE
    )


def allowed_share(energy: float, limit: float, energy_at: Callable[[float], float]) -> float:
    """Return the share of a command's change that may be sent.

    Under held inputs the energy can only fall, so a share of 0 is always safe.

    Args:
        energy: In J, after the whole change.
        limit: In J.
        energy_at: Gives the energy after a share of the change.
    """
    if energy <= _CEILING * limit:
        return 1.0
    ceiling = max(_CEILING * limit, energy_at(0.0))
    if energy <= ceiling:
        return 1.0
    return next(share for share in _SHARES if not share or energy_at(share) <= ceiling)
