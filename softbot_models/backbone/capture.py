"""How a motion-capture system sees the backbone."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from softbot_models.common import Array


@dataclass(frozen=True)
class Capture:
    """Where the markers sit, and the frame and the clock in which they are recorded."""

    arc_lengths: Array  # (markers,) m; empty if a fit from data alone was not told them
    offsets: Array  # (markers, 3) m from the backbone, in each section's frame
    capture_from_base: Array = field(default_factory=lambda: np.eye(4))
    lag: float = 0.0  # s by which the markers' stamps trail the inputs'
    #: Whether the inputs are samples of a smooth signal. They are then interpolated, not held.
    sampled_inputs: bool = False
    #: Whether a positive lag is the cameras' latency. If not, the arm itself trails its inputs.
    lag_is_latency: bool = True

    @classmethod
    def ideal(cls, arc_lengths: Array) -> Capture:
        """Return markers on the backbone itself, seen in the base frame without lag."""
        return cls(np.asarray(arc_lengths, dtype=float), np.zeros((len(arc_lengths), 3)))

    @cached_property
    def has_offsets(self) -> bool:
        """Whether any marker is off the backbone."""
        return bool(self.offsets.any())

    @cached_property
    def _placement(self) -> tuple[Array, Array] | None:
        matrix = self.capture_from_base
        return None if np.array_equal(matrix, np.eye(4)) else (matrix[:3, :3].T, matrix[:3, 3])

    def to_capture_frame(self, positions: Array, frames: Array | None = None) -> Array:
        """Return the markers for backbone points (..., markers, 3) and their sections' frames."""
        if frames is not None:
            positions = positions + (frames @ self.offsets[..., None])[..., 0]
        if self._placement is None:
            return positions
        return positions @ self._placement[0] + self._placement[1]
