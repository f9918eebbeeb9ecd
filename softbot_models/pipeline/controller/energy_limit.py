"""The energy at which the monitor's bound reaches its limit, learnt from its statuses."""

from __future__ import annotations

import math

from softbot_models.contact import spring
from softbot_models.contact.forces import Forces
from softbot_models.pipeline.monitor.settings import MonitorSettings

_AT_REST = 1e-9  # J, below which a bound shows only the drive force
_ROUNDING = 1e-6  # relative


class EnergyLimit:
    """Finds the plate's stiffness k and the drive force D in  F^2 - 2 F D = 2 k E.

    F is a status's bound, and E its kinetic and free energy. Two statuses give both unknowns. The
    bound is 0 while the plate is out of reach, and the last estimate then stays.
    """

    def __init__(self) -> None:
        scene = MonitorSettings().scene
        self.stiffness, self.drive_force, self._limit = scene.stiffness, 0.0, scene.limit
        self._last = (0.0, 0.0)

    @property
    def joules(self) -> float:
        """The energy E at which F is the monitor's ``force_limit``."""
        return spring.allowed_coasting(self._limit, self.drive_force) ** 2 / (2 * self.stiffness)

    def update(self, forces: Forces) -> None:
        """Take the numbers of a status. Those that are not known change nothing."""
        if 0 < forces.force_limit < 1e30:
            self._limit = forces.force_limit
        bound, energy = forces.bound_force, forces.kinetic_energy + forces.free_energy
        if not (0 < bound < 1e30 and 0 <= energy < 1e30):
            return
        expected = spring.peak(math.sqrt(2 * self.stiffness * energy), self.drive_force)
        if not math.isclose(bound, expected, rel_tol=_ROUNDING):
            estimate = self._from_two(bound, energy) or self._from_one(bound, energy)
            self.stiffness, self.drive_force = estimate
        self._last = bound, energy

    def _from_two(self, bound: float, energy: float) -> tuple[float, float] | None:
        """Return k and D, unless the two statuses are alike or of different plates."""
        last_bound, last_energy = self._last
        determinant = energy * last_bound - last_energy * bound
        if energy < _AT_REST or abs(determinant) <= _ROUNDING * energy * last_bound:
            return None
        stiffness = bound * last_bound * (bound - last_bound) / (2 * determinant)
        drive = bound / 2 - stiffness * energy / bound
        return (
            (stiffness, max(drive, 0.0)) if stiffness > 0 and drive > -_ROUNDING * bound else None
        )

    def _from_one(self, bound: float, energy: float) -> tuple[float, float]:
        if energy < _AT_REST:
            return self.stiffness, max(bound / 2 - self.stiffness * energy / bound, 0.0)
        drive = self.drive_force if bound > 2 * self.drive_force else 0.0
        return max(bound * (bound - 2 * drive) / (2 * energy), _ROUNDING), drive
