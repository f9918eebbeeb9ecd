"""Finding a payload that is too small, or came too slowly, to show as a touch."""

from __future__ import annotations

import math
from typing import NamedTuple

from softbot_models.common import Array

_MEMORY = 5.0  # s


class Weighing(NamedTuple):
    """A running regression of the markers' moves m = mass g + constant, with g those of 1 kg.

    On a hanging arm a weight pulls along the rod, and shows only as the arm bends. The constant
    takes up drift and the friction of a resting arm, so only what follows the pose counts.
    """

    age: float = 0.0  # s of samples so far
    unit: Array | float = 0.0  # m/kg, the mean of g
    moves: Array | float = 0.0  # m, the mean of m
    covariance: float = 0.0  # of g and m
    variance: float = 0.0  # of g

    def after(self, unit: Array, moves: Array, elapsed: float) -> Weighing:
        """Return the sums with one more sample of g and m, ``elapsed`` s after the last."""
        age, of_unit, of_moves = self.age + elapsed, unit - self.unit, moves - self.moves
        share, kept = elapsed / min(age, _MEMORY), 1 - elapsed / _MEMORY
        weight = (1 - share) * (1 - kept)
        return Weighing(
            age,
            self.unit + share * of_unit,
            self.moves + share * of_moves,
            kept * self.covariance + weight * float(of_unit.dot(of_moves)),
            kept * self.variance + weight * float(of_unit.dot(of_unit)),
        )

    @property
    def mass(self) -> float:
        """In kg."""
        return self.covariance / (self.variance + 1e-300)

    @property
    def size(self) -> float:
        """In m RMS, the moves that this mass explains; negative for a negative one."""
        return self.mass * math.sqrt(self.variance)
