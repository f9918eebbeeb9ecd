"""A timed path of the tip."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array

_CORNER = 0.6  # of the speed: a greater change of velocity at a point is meant as a corner


class TimedPath:
    """Cubic where the points lie on a smooth motion, and straight up to a corner or a stop.

    Args:
        times: (points,) in s, rising.
        points: (points, outputs).
    """

    def __init__(self, times: Array, points: Array) -> None:
        from scipy.interpolate import PPoly  # brings scipy.optimize, as the controller's QP does

        if len(times) == 1:
            times, points = times + np.array([0, 1e-6]), np.tile(points, (2, 1))
        self.start, self.end = float(times[0]), float(times[-1])
        steps = np.diff(times)[:, None]
        chords = np.diff(points, axis=0) / steps
        before, after = chords[:-1], chords[1:]
        speeds = np.minimum(*(np.linalg.norm(each, axis=1) for each in (before, after)))
        smooth = (np.linalg.norm(after - before, axis=1) <= _CORNER * speeds)[:, None]
        tangents = (before * steps[1:] + after * steps[:-1]) / (steps[1:] + steps[:-1])
        leaving = np.vstack([chords[:1], np.where(smooth, tangents, after)])
        arriving = np.vstack([np.where(smooth, tangents, before), chords[-1:]])
        cubic = (leaving + arriving - 2 * chords) / steps**2
        square = (chords - leaving) / steps - cubic * steps
        self._curve = PPoly(np.array([cubic, square, leaving, points[:-1]]), times)

    def at(self, times: Array | float) -> Array:
        """Return the points (..., outputs) at times in s. The path rests before and after."""
        return self._curve(np.minimum(np.maximum(times, self.start), self.end))
