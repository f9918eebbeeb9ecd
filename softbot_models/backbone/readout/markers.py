"""The read-out of a model from data alone, whose state starts with its markers."""

from __future__ import annotations

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.readout.base import Readout, Shape
from softbot_models.common import Array, InputError
from softbot_models.layout import moving


class MarkerReadout(Readout):
    """For a state that starts with the markers' positions and velocities."""

    linear, length = True, None

    def __init__(self, markers: int, arc_lengths: Array) -> None:
        self.layout, self.arc_lengths = moving(3 * markers), arc_lengths

    @property
    def point_count(self) -> int:
        return self.size // 3

    def shape(self, states: Array) -> Shape:
        """Return the markers in the recording's frame. They have no orientation."""
        positions = self.positions(states)
        velocities = states[..., self.layout.rates].reshape(positions.shape)
        return Shape(positions, np.empty((*states.shape[:-1], 0, 4)), velocities)

    def positions(self, states: Array, arc_lengths: Array | None = None) -> Array:
        """Return the markers' positions."""
        if arc_lengths is not None:
            raise InputError("a model fitted from data alone knows only its markers")
        return states[..., self.layout.coordinates].reshape(*states.shape[:-1], self.point_count, 3)

    def tip(self, states: Array) -> Array:
        """Return the last marker's position (..., 3)."""
        return states[..., self.size - 3 : self.size]

    def between(
        self, before: Array, after: Array, fraction: float | Array, step: float | Array
    ) -> Array:
        """Interpolate linearly within a model step."""
        return before + fraction * (after - before)

    def markers(self, states: Array, capture: Capture) -> Array:
        return self.positions(states)

    def slipped_markers(self, states: Array, capture: Capture, slips: Array) -> Array:
        return self.positions(states) + slips

    def can_show(self, count: int) -> bool:
        return count == self.point_count

    def even_markers(self, capture: Capture, count: int) -> Capture:
        if not self.can_show(count):
            raise InputError(
                f"a model fitted from data alone knows only its own {self.point_count} markers, "
                f"not {count}"
            )
        return capture

    def can_reach(self, markers: Array, capture: Capture) -> bool:
        return True
