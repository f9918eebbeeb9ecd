"""Where each part of a state lies."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from softbot_models.common import Array


@dataclass(frozen=True)
class Block:
    """Neighbouring values of a state that mean one thing.

    Args:
        name: Unique in its layout.
        size: The number of values; may be 0.
        scale: A value's typical size, in its own unit. Finite differences step by a share of it.
        estimated: Whether the filter corrects these values.
    """

    name: str
    size: int
    scale: float = 1.0
    estimated: bool = False


class StateLayout:
    """The blocks of a state, in order. ``layout[name]`` is a block's slice, empty if it is absent.

    A part that brings a state of its own appends its blocks, so the others keep their places, and
    code that reads blocks by name also takes the longer state.
    """

    def __init__(self, *blocks: Block) -> None:
        edges = list(accumulate((block.size for block in blocks), initial=0))
        self.blocks, self.size = blocks, edges[-1]
        self._slices = {b.name: slice(*edges[i : i + 2]) for i, b in enumerate(blocks)}
        if len(self._slices) < len(blocks):
            raise ValueError(f"two blocks share a name: {[block.name for block in blocks]}")
        self.coordinates = self["coordinates"]  # they give the shape
        self.rates = self["rates"]  # of the coordinates, per s
        self.motion = slice(self.coordinates.start, self.rates.stop)
        self.inputs = self["inputs"]  # of the tendons, in the last step
        self.tensions = self["tensions"]  # N, in each span of each tendon: the memory of friction
        self.forces = self["forces"]  # unknown ones, which the filter estimates; 0 in a free run
        self.payload = self["payload"]  # kg that the tip is known to carry, beyond the arm file's
        self.invalid_steps = self["invalid_steps"]  # for which the state stays out of range

    def __getitem__(self, name: str) -> slice:
        return self._slices.get(name, slice(self.size, self.size))

    def appended(self, *blocks: Block) -> StateLayout:
        """Return the layout with further blocks at its end."""
        return StateLayout(*self.blocks, *blocks)

    def spans(self, *names: str) -> list[tuple[int, int]]:
        """Return where these blocks start and stop, as a kernel takes them."""
        return [(self[name].start, self[name].stop) for name in names]

    @property
    def scales(self) -> Array:
        """(size,), the typical size of each value."""
        return np.repeat([block.scale for block in self.blocks], [b.size for b in self.blocks])

    @property
    def estimated(self) -> Array:
        """The indices of the values that the filter corrects."""
        flags = np.repeat([b.estimated for b in self.blocks], [b.size for b in self.blocks])
        return np.flatnonzero(flags)

    def still(self, q: Array, inputs: Array) -> Array:
        """Return states (..., size) with these coordinates and inputs, and all else zero."""
        states = np.zeros((*np.broadcast_shapes(q.shape[:-1], inputs.shape[:-1]), self.size))
        states[..., self.coordinates], states[..., self.inputs] = q, inputs
        return states


def moving(coordinates: int, inputs: int = 0) -> StateLayout:
    """Return the blocks with which every state starts: coordinates, rates and the last inputs."""
    return StateLayout(
        Block("coordinates", coordinates, estimated=True),
        Block("rates", coordinates, scale=100.0, estimated=True),
        Block("inputs", inputs),
    )
