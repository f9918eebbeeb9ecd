"""The read-out of a rod whose backbone also grows and shrinks."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import legendre

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.readout.base import Shape
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.common import Array
from softbot_models.layout import StateLayout
from softbot_models.rod import Rod
from softbot_models.rod.kinematics import Stations

_INSTANT = 1e-5  # s, over which the stretch's velocity is differenced


class StretchedReadout(StrainReadout):
    """p' = (1 + e(s)) R e_z, where e(s) is a Legendre series along the arm.

    Args:
        rod: Whose coordinates the state holds.
        layout: Its block ``stretch`` holds the series' weights, and then their rates. With an empty
            block, or for coordinates alone, nothing stretches.
    """

    def __init__(self, rod: Rod, layout: StateLayout) -> None:
        super().__init__(rod, layout)
        block = layout["stretch"]
        self._count = (block.stop - block.start) // 2
        self._weights = slice(block.start, block.start + self._count)
        places = 2 * rod.mesh.nodes / rod.length - 1
        self._series = legendre.legvander(places, self._count)[:, : self._count].T

    @property
    def size(self) -> int:
        return int(self._weights.stop) if self._count else super().size

    def shape(self, states: Array) -> Shape:
        shape = super().shape(states)
        if not self._count:
            return shape
        q, weights = states[..., self.layout.coordinates], states[..., self._weights]
        rates = states[..., self._weights.stop :][..., : self._count]
        now, later = self._shift(
            self._points,
            np.array([q, q + _INSTANT * states[..., self.layout.rates]]),
            np.array([weights, weights + _INSTANT * rates]),
        )
        # With compression the positions came through ``_carried``, and are stretched already.
        positions = shape.positions if self.rod.compression else shape.positions + now
        return Shape(positions, shape.orientations, shape.velocities + (later - now) / _INSTANT)

    def markers(self, states: Array, capture: Capture) -> Array:
        if self._count and states.ndim == 1:  # the quick way for one state knows no stretch
            return super().markers(states[None], capture)[0]
        return super().markers(states, capture)

    def _carried(self, stations: Stations, states: Array, offsets: Array) -> Array:
        weights = states[..., self._weights]
        points = super()._carried(stations, states, offsets)
        q = states[..., self.layout.coordinates]
        return points + self._shift(stations, q, weights) if weights.shape[-1] else points

    def _shift(self, stations: Stations, q: Array, weights: Array) -> Array:
        tangents = self._points.tangents_at_nodes(q)
        return stations.integral @ ((weights @ self._series)[..., None] * tangents)
