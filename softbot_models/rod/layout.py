"""The names of the parts of a rod's state."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array


class Layout:
    """Slices of a state: [q; rates; inputs; tensions].

    ``inputs`` are those that acted last. ``tensions`` (N) are those of every tendon over each of
    its spans, tendon by tendon. They are the memory of friction, and are absent without it.

    Args:
        coordinates: The number of coordinates q.
        inputs: The number of tendons.
        strands: The number of tensions.
    """

    def __init__(self, coordinates: int, inputs: int, strands: int) -> None:
        edges = np.cumsum([0, coordinates, coordinates, inputs, strands]).tolist()
        self.q, self.rates, self.inputs, self.tensions = map(slice, edges, edges[1:])
        self.size: int = edges[-1]

    def still(self, q: Array, inputs: Array) -> Array:
        """Return states (..., size) with these coordinates and inputs, and all else zero."""
        states = np.zeros((*np.broadcast_shapes(q.shape[:-1], inputs.shape[:-1]), self.size))
        states[..., self.q], states[..., self.inputs] = q, inputs
        return states
