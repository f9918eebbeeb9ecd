"""Where each part of a model's state lies."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import NamedTuple


class StateLayout(NamedTuple):
    """Slices of the state, in this order. A part that a model lacks is an empty slice.

    Whatever follows the last part is private to the dynamics.
    """

    coordinates: slice  # they alone give the shape
    rates: slice  # of the coordinates, per s
    inputs: slice  # those of the last step
    tensions: slice  # N, of the tendons' spans: the memory of friction
    forces: slice  # unknown forces, which markers estimate; zero in a free run
    payload: slice  # kg that the tip is known to carry, beyond the arm file's

    @classmethod
    def of(
        cls, coordinates: int, inputs: int = 0, tensions: int = 0, forces: int = 0, payload: int = 0
    ) -> StateLayout:
        """Return the layout whose parts have these sizes."""
        edges = accumulate((0, coordinates, coordinates, inputs, tensions, forces, payload))
        return cls(*(slice(start, stop) for start, stop in pairwise(edges)))

    @property
    def motion(self) -> slice:
        """The coordinates and their rates."""
        return slice(self.coordinates.start, self.rates.stop)
