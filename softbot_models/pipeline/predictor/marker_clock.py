"""Telling a capture clock that runs ahead from tensions that are only held up."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from softbot_models.recordings.samples import MAX_LATE

_LASTING = 200_000_000  # ns of both topics' stamps, for which a lead must last
_KEPT = 5000  # messages


class MarkerClock:
    """Holds back markers whose stamps are far ahead of the tensions'. Stamps are in ns.

    Tensions that were held up, or that come slowly, catch up with such markers, which are then
    used. A clock that is ahead keeps its lead while both topics go on, and its markers are dropped.

    Args:
        lag: The model's fitted lag in s, which may itself be a lead of the capture clock.
    """

    def __init__(self, lag: float) -> None:
        self.waiting: deque[tuple[int, Sequence[float]]] = deque(maxlen=_KEPT)
        self.lead = 0.0  # s by which the clock was found to be ahead; 0 if it is not
        self._limit = MAX_LATE + round(max(lag, 0.0) * 1e9)
        self._tensions = 0  # the stamp of the last
        self._first: int | None = None  # of the first markers that were held back since then
        self._since: tuple[int, int] | None = None  # of tensions and markers, as the lead began

    def holds(self, stamp: int, values: Sequence[float]) -> bool:
        """Return whether a message of markers is too far ahead to use now, and if so keep it."""
        if stamp - self._tensions <= self._limit:
            self._since, self._first, self.lead = None, None, 0.0
            while self.waiting and self.waiting[-1][0] > stamp:  # the clock was put right
                self.waiting.pop()
            return False
        if self._first is None:
            self._first = stamp
        self.waiting.append((stamp, values))
        return True

    def advance(self, stamp: int) -> list[tuple[int, Sequence[float]]]:
        """Take the tensions' next stamp, and return the markers that need wait no longer.

        With a ``lead``, they are wrongly stamped and not to be used.
        """
        self._tensions, due = stamp, []
        if (first := self._first) is not None:
            self._first = None
            if first - stamp <= self._limit:
                self._since, self.lead = None, 0.0
            elif self._since is None:
                self._since = stamp, first
            elif min(stamp - self._since[0], first - self._since[1]) >= _LASTING:
                self.lead = (first - stamp) / 1e9
        while self.waiting and (self.lead or self.waiting[0][0] <= stamp + self._margin()):
            due.append(self.waiting.popleft())
        return due

    def _margin(self) -> int:
        """While a lead is under suspicion, markers wait until their own stamp."""
        return 0 if self._since else self._limit
