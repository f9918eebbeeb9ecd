"""Keeping the arm's kinetic and free energy under the monitor's limit."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from softbot_models.common import Array
from softbot_models.control.plant import Plant

_CRUISE = 0.36  # of the limit's energy, for which the pace is set; 60 % of its force
_CEILING = 0.5  # of it, beyond which no command may raise the energy; 71 % of its force
_RETREATS = (0.9, 0.3)  # of the share of a change that a linear arm could take, tried in turn
_LEAST_PACE = 0.02
_UNCHECKED = 3  # periods in a row, at most
_STICKING = 10.0  # factor by which friction may raise the root of the energy of a step


class EnergyGuard:
    """Under held inputs the energy can only fall, so a part of a command's change is always safe.

    It counts all the energy. The monitor may count only what a swing carries to the plate, which is
    never more.

    Args:
        plant: Whose model knows its energy.
        inputs: (inputs,), near which the arm works.
    """

    def __init__(self, plant: Plant, inputs: Array) -> None:
        self._plant = plant
        self.untouched = True  # whether the monitor knows of no outside load
        self._planned = 0.0  # J
        self._root = math.inf  # of the greatest energy that the arm can have by now
        self._unchecked = 0
        # With friction a step's energy depends on whether the arm sticks, so more are checked.
        self._margin = _STICKING if plant.model.system.has_friction else 1.0
        rest = plant.model.system.rest(inputs[None])[0]
        steps = self._energies(*((rest, inputs + probe) for probe in np.diag(plant.probes)))
        step = min(max(*steps, 1e-30), 1e30)
        # The root of a unit step's energy, with a margin for inputs that change together.
        self._of_changes = 2 * math.sqrt(step) / np.abs(plant.probes)

    def greatest_step(self, limit: float) -> Array:
        """Return the step (inputs,) of each input that could take up the whole limit (J)."""
        return math.sqrt(limit + 1e-12) / self._of_changes

    def pace(self, pace: float, limit: float) -> float:
        """Return the pace at which the last plan would stay under a limit (J)."""
        allowed = max(pace, 0.3) * math.sqrt(_CRUISE * limit / (self._planned + 1e-300))
        return max(min(allowed, 1.0), _LEAST_PACE)

    def share(
        self,
        change: Array,
        after: Callable[[float], tuple[Array, Array]],
        planned: tuple[Array, Array],
        limit: float,
    ) -> float:
        """Return the share of a command's change that may be sent.

        Args:
            change: (inputs,), of the command.
            after: Gives the state and the inputs once a share of it has come into effect.
            planned: A state and its inputs, later in the plan.
            limit: In J.
        """
        self._root += math.hypot(*(self._of_changes * change).tolist())
        ceiling = _CEILING * limit
        if (self._margin * self._root) ** 2 < ceiling and self._unchecked < _UNCHECKED:
            self._unchecked += 1
            return 1.0
        energy, later = self._energies(after(1.0), planned)
        self._planned, self._root, self._unchecked = max(energy, later), math.sqrt(energy), 0
        if energy <= ceiling or energy <= (held := self._energies(after(0.0))[0]):
            return 1.0
        if held >= ceiling:
            return 0.0
        # On a linear arm the energy's root is a norm, and so at most linear in the share.
        most = (math.sqrt(ceiling) - math.sqrt(held)) / (self._root - math.sqrt(held))
        shares = (most * retreat for retreat in _RETREATS)
        return next((s for s in shares if self._energies(after(s))[0] <= ceiling), 0.0)

    def _energies(self, *pairs: tuple[Array, Array]) -> list[float]:
        """Return the most energy in J that the monitor may find in each state under its inputs."""
        model, (states, inputs) = self._plant.model, map(np.array, zip(*pairs, strict=True))
        assert model.energy is not None
        speeds = (model.readout.shape(states).velocities ** 2).sum(axis=-1)
        free = model.energy.free_energy(states, inputs, self.untouched)
        total = 0.5 * speeds.dot(model.energy.masses) + free
        return np.where(np.isnan(total), np.inf, total).tolist()
