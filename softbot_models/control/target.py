"""What the tip is asked to do: a point, or a timed path."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.values import array

MAX_POINTS = 1_000_000
_FARTHEST = 1e4  # m
_LATEST = 1e6  # s
_WINDOW = 0.01  # s, over which a speed is taken, so that close poses may jitter
_CORNER = 0.6  # of the speed: a greater change of velocity at a point is meant as a corner


class Target(NamedTuple):
    """A timed path, or one point."""

    times: Array  # (points,) s
    positions: Array  # (points, 3) m
    directions: Array  # (points, 3), of length 1; (points, 0) if none are given

    @classmethod
    def of(cls, outputs: Array) -> Target:
        """Return the target at some tracked outputs (3,) or (6,)."""
        direction = outputs[3:] / (np.linalg.norm(outputs[3:]) + 1e-300)
        return cls(np.zeros(1), outputs[None, :3], direction[None])

    def last(self) -> Target:
        """Return the last point as a target of its own."""
        return Target(np.zeros(1), self.positions[-1:], self.directions[-1:])

    @property
    def has_directions(self) -> bool:
        """Whether directions are given."""
        return bool(self.directions.size)

    def travel(self) -> Array:
        """Return the way (points,) in m from the first point to each, along straight lines."""
        return np.append(0.0, np.linalg.norm(np.diff(self.positions, axis=0), axis=1).cumsum())

    def check_speed(self, limit: float) -> None:
        """Raise an InputError if the path is anywhere faster than a limit in m/s."""
        times, travel = self.times, self.travel()
        speeds = (np.interp(times + _WINDOW, times, travel) - travel) / _WINDOW
        if speeds[worst := int(speeds.argmax())] > limit:
            raise InputError(
                f"the path is too fast: {speeds[worst]:.3g} m/s after pose {worst + 1}, where"
                f" {limit:g} m/s is allowed. Are its times in seconds? A greater max_speed allows"
                " more"
            )

    def path(self, lever: float) -> TimedPath:
        """Return the path of the positions, and of the directions times a lever (m) unless 0."""
        parts = (self.positions, lever * self.directions) if lever else (self.positions,)
        return TimedPath(self.times, np.hstack(parts))


def checked_target(times: Array, positions: Array, directions: Array | None) -> Target:
    """Return a copy of a caller's path, or say what is wrong with it."""
    times = array("times", times, (None,))
    if not 0 < len(times) <= MAX_POINTS:
        raise InputError(f"a path needs from 1 to {MAX_POINTS:,} points, got {len(times):,}")
    if times[0] < 0 or times[-1] > _LATEST or np.any(np.diff(times) < 1e-6):
        raise InputError("a path's times must rise, in seconds from its start")
    positions = array("positions", positions, (len(times), 3))
    if np.abs(positions).max() > _FARTHEST:
        raise InputError(f"the target is {np.abs(positions).max():g} away, so it is not in metres")
    if directions is None:
        return Target(times, positions, np.empty((len(times), 0)))
    directions = array("directions", directions, (len(times), 3))
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    if not np.all((lengths > 1e-9) & (lengths < 1e9)):
        raise InputError("a direction is zero, or far too long")
    return Target(times, positions, directions / lengths)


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
