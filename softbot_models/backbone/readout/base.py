"""What every read-out offers, and what those of a whole backbone share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.common import Array, InputError
from softbot_models.layout import StateLayout
from softbot_models.rod import Arm

POINTS = 21


class Shape(NamedTuple):
    """The backbone's points, base to tip."""

    positions: Array  # (..., points, 3), m
    orientations: Array  # (..., points, 4) as x, y, z, w; no points if the model has none
    velocities: Array  # (..., points, 3), m/s


class Readout(ABC):
    """From states (..., state) to shapes. For positions, the first ``size`` values are enough."""

    layout: StateLayout
    arc_lengths: Array  # m, of the points; empty if they are not known
    length: float | None  # m, of the backbone, if it is known
    linear: bool  # whether the positions are linear in the state

    @property
    def size(self) -> int:
        """The number of leading values of a state that give its positions."""
        return int(self.layout.coordinates.stop)

    @property
    @abstractmethod
    def point_count(self) -> int:
        """The number of points in a shape."""

    @abstractmethod
    def shape(self, states: Array) -> Shape:
        """Return the points with their orientations and velocities."""

    @abstractmethod
    def positions(self, states: Array, arc_lengths: Array | None = None) -> Array:
        """Return the points (..., points, 3) in m; with a rod, also at other arc lengths (m)."""

    @abstractmethod
    def tip(self, states: Array) -> Array:
        """Return the last point (..., 3) in m."""

    def frames(self, states: Array, arc_lengths: Array) -> Array:
        """Return the rotations (..., points, 3, 3) in the base frame at these arc lengths (m)."""
        raise InputError("a model fitted from data alone knows no orientations; fit one with --arm")

    def orientations(self, states: Array, arc_lengths: Array) -> Array:
        """Return the same rotations as x, y, z, w (..., points, 4)."""
        frames = self.frames(states, arc_lengths)
        return (
            Rotation.from_matrix(frames.reshape(-1, 3, 3)).as_quat().reshape(*frames.shape[:-2], 4)
        )

    def base_tensions(self, states: Array) -> Array:
        """Return each tendon's tension at the base (..., tendons) in N; 0 if it is slack."""
        return np.maximum(self.tensions(states), 0.0)

    def tensions(self, states: Array) -> Array:
        """Return each tendon's mean tension (..., tendons) in N; negative if it is slack."""
        raise InputError("a model fitted from data alone knows no tensions; fit one with --arm")

    @abstractmethod
    def markers(self, states: Array, capture: Capture) -> Array:
        """Return the markers (..., markers, 3) in m in the capture frame."""

    @abstractmethod
    def slipped_markers(self, states: Array, capture: Capture, slips: Array) -> Array:
        """Return ``markers`` after each has moved on the arm, by slips (markers, 3) in m.

        With an arm, a slip is in its section's frame. Without, it is in the capture frame.
        """

    @abstractmethod
    def between(
        self, before: Array, after: Array, fraction: float | Array, step: float | Array
    ) -> Array:
        """Return the state at a fraction of the ``step`` (s) between two states."""

    @abstractmethod
    def can_show(self, count: int) -> bool:
        """Return whether it can give this many markers."""

    @abstractmethod
    def even_markers(self, capture: Capture, count: int) -> Capture:
        """Return the capture with ``count`` evenly spaced markers, or raise an InputError."""

    @abstractmethod
    def can_reach(self, markers: Array, capture: Capture) -> bool:
        """Return whether the arm may be long enough for these markers (markers, 3)."""


class ArmReadout(Readout):
    """For a model that knows its arm. It gives evenly spaced points in the base frame."""

    linear = False

    def __init__(self, arm: Arm, layout: StateLayout) -> None:
        self.arm, self.layout, self.length = arm, layout, arm.length
        self.arc_lengths = np.linspace(0.0, arm.length, POINTS)

    @property
    def point_count(self) -> int:
        return POINTS

    def tensions(self, states: Array) -> Array:
        return states[..., self.layout.inputs]

    def markers(self, states: Array, capture: Capture) -> Array:
        frames = self.frames(states, capture.arc_lengths) if capture.has_offsets else None
        return capture.to_capture_frame(self.positions(states, capture.arc_lengths), frames)

    def slipped_markers(self, states: Array, capture: Capture, slips: Array) -> Array:
        return self.markers(states, replace(capture, offsets=capture.offsets + slips))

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
