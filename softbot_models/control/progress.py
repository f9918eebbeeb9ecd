"""How near the tip has come."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array
from softbot_models.control.reference import Reference

DWELL = 0.2  # s for which the tip must stay within the tolerance, and over which noise is averaged
_WELL_WITHIN = 0.5  # of the tolerance
_STALL = 0.6  # s without coming nearer, after which it has come as near as it can
# A small miss gives small corrections, which take longer to get through backlash and friction.
_SMALL, _SMALL_STALL = 5.0, 2.0  # tolerances, and s
_STILL = 2.0, 0.25  # tolerances, or the share of its miss, that a tip at rest keeps within
_PATIENCE = 5.0  # s after the reference has arrived


class Progress(NamedTuple):
    """Of the tip as the last state had it. Lengths are in m, and NaN without a target."""

    reference: Array  # (3,), where the tip was to be
    error: float  # from the tip to there
    distance: float  # from the tip to the target, or to the path's end
    path_time: float  # s on the path's clock, which slows down with the arm
    finished: bool  # whether the tip has settled, has come as near as it can, or is given up
    out_of_reach: float  # the distance at which it then rests, if over the tolerance; or else 0
    rms_error: float  # along the path
    max_error: float
    slowdown: float  # from 0 to 1, the share of the full speed that is in use


IDLE = Progress(np.full(3, np.nan), math.nan, math.nan, 0.0, False, 0.0, math.nan, math.nan, 1.0)


class Scorer:
    """Sums up the errors of one target or path, and says when the tip has settled.

    It has settled once it has stayed within the tolerance for DWELL, if its mean miss and its drift
    in that time add up to half the tolerance at most; or else once it has stayed there much longer.
    Only a tip that rests outside the tolerance says that the target is out of reach.

    Args:
        goal: (3,) in m, the target or the path's end.
    """

    def __init__(self, goal: Array) -> None:
        self._goal, self._time = goal, 0.0
        self._squares = self._seconds = self._worst = 0.0
        self._waited = self._within = self._stalled = 0.0
        self._nearest = math.inf
        self._resting, self._rested = np.full(3, np.inf), 0.0  # a miss, and the s spent near it
        self._misses: deque[Array] = deque()  # of the last DWELL

    def update(
        self, reference: Reference, tip: Array, seconds: float, tolerance: float
    ) -> Progress:
        """Take the tip (3,) in m, some seconds after the last."""
        self._time = max(self._time, min(reference.clock, reference.path.end))
        error = math.dist(tip, reference.now[:3])
        distance = math.dist(tip, self._goal)
        if reference.on_path and not reference.arrived:
            self._squares += seconds * error**2
            self._seconds, self._worst = self._seconds + seconds, max(self._worst, error)
        finished, left = False, 0.0
        if reference.arrived:
            finished, left = self._settle(tip - self._goal, seconds, tolerance)
        along = (
            (math.sqrt(self._squares / self._seconds), self._worst)
            if self._seconds
            else (distance,) * 2
        )
        return Progress(
            reference.now[:3].copy(),
            error,
            distance,
            self._time,
            finished,
            left,
            *along,
            reference.pace,
        )

    def _settle(self, miss: Array, seconds: float, tolerance: float) -> tuple[bool, float]:
        """Take a miss (3,) in m, and return ``finished`` and ``out_of_reach``."""
        self._misses.append(miss)
        while len(self._misses) > max(round(DWELL / seconds), 1):
            self._misses.popleft()
        misses, near = np.array(self._misses), math.hypot(*miss) <= tolerance
        rms = math.sqrt((misses * misses).sum() / len(misses))
        self._waited += seconds
        self._within = (self._within + seconds) * near
        self._stalled += seconds
        if rms < self._nearest - 0.1 * tolerance:
            self._nearest, self._stalled = rms, 0.0
        self._rested += seconds
        if math.dist(miss, self._resting) > max(_STILL[0] * tolerance, _STILL[1] * rms):
            self._resting, self._rested = miss, 0.0
        if self._within >= DWELL:
            half = math.ceil(len(misses) / 2)
            early, late = misses[:half].mean(axis=0), misses[-half:].mean(axis=0)
            if math.hypot(*late) + math.dist(early, late) <= _WELL_WITHIN * tolerance:
                return True, 0.0
        if self._within >= _STALL:
            return True, 0.0
        stall = _SMALL_STALL if rms < _SMALL * tolerance else _STALL
        if min(self._stalled, self._rested) <= stall and self._waited <= _PATIENCE:
            return False, 0.0
        if rms > tolerance and self._rested > _STALL:
            return True, rms
        return near == (rms <= tolerance), 0.0  # at a time when the distance is typical
