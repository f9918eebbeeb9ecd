"""Simulated time as the monitor sees it. /clock is one more topic, and can be ahead or behind."""

from __future__ import annotations

import math
from collections import deque

from softbot_models.recordings.samples import MAX_LATE

_INTERVAL = 0.1  # s on the wall clock, over which the rate is measured
_MAX_RATE = 20.0  # a faster clock has jumped
_AFTER_JUMP = 1.0  # s on the wall clock for which states of the pass before may still arrive


class ReplayClock:
    """Keeps a fast replay or a loop from looking like old or future input. Times are in ns."""

    def __init__(self) -> None:
        self._now = self._before_jump = 0
        self._wall = self._jumped_at = -math.inf
        self._jump_unclaimed = False
        self._mark = (0, -math.inf)
        self._rates: deque[float] = deque([1.0], maxlen=5)

    def update(self, now: int, wall: float) -> None:
        """Take the node's time and the wall clock's (s)."""
        if now < self._now - MAX_LATE:
            self._before_jump, self._jumped_at = self._now, wall
            self._jump_unclaimed = True
        self._now, self._wall = now, wall
        rate = (now - self._mark[0]) / 1e9 / max(wall - self._mark[1], _INTERVAL)
        if rate < _MAX_RATE:
            self._rates[-1] = max(self._rates[-1], rate)
        if wall - self._mark[1] >= _INTERVAL:
            self._mark = (now, wall)
            self._rates.append(1.0)

    def claim_jump(self) -> bool:
        """Return whether the clock has jumped back, to explain a stamp that did so."""
        unclaimed, self._jump_unclaimed = self._jump_unclaimed, False
        return unclaimed or self._wall - self._jumped_at < _AFTER_JUMP

    def allowance(self, timeout: float) -> int:
        """Return the time to add to a timeout (s), so that it lasts as long on the wall clock."""
        return round((max(self._rates) - 1) * timeout * 1e9)

    def time_for(self, stamp: int, timeout: float) -> int | None:
        """Return a time at which this stamp is fresh, if the clock supports one."""
        recent = self._wall - self._jumped_at < _AFTER_JUMP
        for now in (self._now, *[self._before_jump] * recent):
            if now and -timeout * 1e9 <= now - stamp <= timeout * 1e9 + self.allowance(timeout):
                return stamp
        return None
