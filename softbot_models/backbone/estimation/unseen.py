"""The error of the backbone's tip that no marker can show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.sensors import Imu, LoadCells, Orientations, Sensor
from softbot_models.common import Array

_LAG = 0.7  # of a positive lag, which may be the cameras' as well as the arm's
_LATENCY = 0.015  # s, the least for real cameras: a fit may take their latency for the drive's
_TIMED = 0.004  # s, by which sensors on the arm may themselves be late
_TURNS = np.array([0.0025, 0.0025, 0.01])  # rad. Tendons' angles hide a turn about the arm's axis
_OFFSET = 0.2  # of the markers' RMS offset from the backbone
_ORIENTED_TURNS, _ORIENTED_OFFSET = _TURNS * [1, 1, 0.75], _OFFSET / 2


class UnseenError:
    """A model can match its markers, and yet put the backbone beside the true one.

    The tip p, with the velocity v, is then off by t v + w x p + o: for a latency t of the cameras,
    a turn w of the base, and an error o of the markers' offsets. A fit cannot find these, so their
    sizes are those of a usual rig. Markers without offsets are a simulation's or are themselves
    the model's points, and only their lag counts.

    Args:
        capture: The model's, as it was fitted.
        sensors: The model's. IMUs and load cells are quick, so a fit with them finds the latency.
            Orientations tell it more of the turn about the arm's axis, and of the offsets.
    """

    def __init__(self, capture: Capture, sensors: Sequence[Sensor] = ()) -> None:
        self._real = capture.has_offsets
        self._latency = max(_LAG * capture.lag, _LATENCY * (self._real and capture.lag != 0))
        if any(isinstance(each, Imu | LoadCells) for each in sensors):
            self._latency = min(self._latency, _TIMED)
        oriented = any(isinstance(each, Orientations) for each in sensors)
        share, turns = (_ORIENTED_OFFSET, _ORIENTED_TURNS) if oriented else (_OFFSET, _TURNS)
        self._offset = share**2 * np.square(capture.offsets).sum(axis=1).mean() * np.eye(3)
        self._turns = np.cross(np.diag(turns), np.eye(3)[:, None]).reshape(3, 9)

    def covariance(self, positions: Array, velocities: Array) -> Array | float:
        """Return the covariance (..., 3, 3) in m^2, or 0 if there is no such error.

        Args:
            positions: (..., points, 3) in m in the base frame, base to tip.
            velocities: (..., points, 3) in m/s.
        """
        if not (self._real or self._latency):
            return 0.0
        late = self._latency * velocities[..., -1:, :]
        total = late.swapaxes(-1, -2) * late
        if not self._real:
            return total
        moves = positions[..., -1, :].dot(self._turns).reshape(total.shape)
        return total + moves.swapaxes(-1, -2) @ moves + self._offset
