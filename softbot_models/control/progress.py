"""How near the tip has come."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array
from softbot_models.control.reference import Reference

_DWELL = 0.15  # s for which the tip must stay within the tolerance
_STALL = 0.6  # s without coming nearer, after which it has come as near as it can
_PATIENCE = 5.0  # s after the reference has arrived


class Progress(NamedTuple):
    """Of the tip as the last state had it. Lengths are in m, and NaN without a target."""

    reference: Array  # (3,), where the tip was to be
    error: float  # from the tip to there
    distance: float  # from the tip to the target, or to the path's end
    path_time: float  # s on the path's clock, which slows down with the arm
    finished: bool  # whether the tip has arrived, or has come as near as it can
    out_of_reach: float  # the distance that is then left, if over the tolerance; or else 0
    rms_error: float  # along the path
    max_error: float
    slowdown: float  # from 0 to 1, the share of the full speed that is in use


IDLE = Progress(np.full(3, np.nan), math.nan, math.nan, 0.0, False, 0.0, math.nan, math.nan, 1.0)


class Scorer:
    """Sums up the errors of one target or path.

    Args:
        goal: (3,) in m, the target or the path's end.
    """

    def __init__(self, goal: Array) -> None:
        self._goal, self._time = goal, 0.0
        self._squares = self._seconds = self._worst = 0.0
        self._waited = self._within = self._stalled = 0.0
        self._nearest = math.inf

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
        if reference.arrived:
            self._waited += seconds
            self._within = (self._within + seconds) * (distance <= tolerance)
            self._stalled += seconds
            if distance < self._nearest - 0.1 * tolerance:
                self._nearest, self._stalled = distance, 0.0
        stuck = reference.arrived and (self._stalled > _STALL or self._waited > _PATIENCE)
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
            stuck or self._within >= _DWELL,
            distance if stuck and distance > tolerance else 0.0,
            *along,
            reference.pace,
        )
