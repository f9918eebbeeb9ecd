"""What the read-outs of a whole backbone share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Readout
from softbot_models.backbone.dynamics.layout import StateLayout
from softbot_models.common import Array
from softbot_models.rod import Arm

POINTS = 21


class ArmReadout(Readout):
    """For a model that knows its arm. It gives evenly spaced points in the base frame."""

    linear = False

    def __init__(self, arm: Arm, layout: StateLayout) -> None:
        self.arm, self.layout, self.length = arm, layout, arm.length
        self.arc_lengths = np.linspace(0.0, arm.length, POINTS)

    @property
    def point_count(self) -> int:
        return POINTS

    @abstractmethod
    def positions(self, states: Array, arc_lengths: Array | None = None) -> Array:
        """Return the backbone's points (..., points, 3) in m, or those at other arc lengths."""

    @abstractmethod
    def frames(self, states: Array, arc_lengths: Array) -> Array:
        """Return the sections' rotation matrices (..., points, 3, 3) at these arc lengths (m)."""

    def markers(self, states: Array, capture: Capture) -> Array:
        frames = self.frames(states, capture.arc_lengths) if capture.has_offsets else None
        return capture.to_capture_frame(self.positions(states, capture.arc_lengths), frames)

    def between(
        self, before: Array, after: Array, fraction: float | Array, step: float | Array
    ) -> Array:
        """Interpolate the coordinates by their Hermite cubic, and the rest linearly."""
        coordinates, rates = self.layout.coordinates, self.layout.rates
        change = after - before
        state = before + fraction * change
        lead = step * before[..., rates] - change[..., coordinates]
        trail = step * after[..., rates] - change[..., coordinates]
        state[..., coordinates] += fraction * (1 - fraction) * (lead - fraction * (lead + trail))
        return state

    def can_show(self, count: int) -> bool:
        return count > 0

    def even_markers(self, capture: Capture, count: int) -> Capture:
        places = self.arm.even_arc_lengths(count)
        return replace(capture, arc_lengths=places, offsets=np.zeros((count, 3)))

    def can_reach(self, markers: Array, capture: Capture) -> bool:
        seen = np.isfinite(markers[:, 0])
        path = np.vstack([capture.capture_from_base[:3, 3], markers[seen]])
        lengths = np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))
        offsets = np.cumsum(np.linalg.norm(capture.offsets[seen], axis=1))
        spare = 0.02 * self.arm.length + 2 * offsets
        return bool(np.all(lengths <= capture.arc_lengths[seen] + spare))
