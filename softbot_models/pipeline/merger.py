"""Merging topics by stamp, so that a replay does not depend on the order of their delivery."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

from softbot_models.recordings.samples import MAX_LATE, PLATE, TWIST

_KEPT = 20_000
_RESYNC = 1_000_000_000  # ns for which the topics may be in different passes of a loop


class _Queue:
    """One topic's waiting items, each with its place: the pass of a loop, and the stamp.

    Each also has ``elapsed`` as of its arrival, and the count of items that all topics had then.
    """

    def __init__(self) -> None:
        self.items: deque[tuple[tuple[int, int], int, int, Any]] = deque(maxlen=_KEPT)
        self.newest = (0, -1)
        self.elapsed = 0  # ns of stamps, summed over the passes

    def place_of(self, stamp: int) -> tuple[int, int]:
        turn, last = self.newest
        return turn + (stamp < last - MAX_LATE), stamp

    def add(self, stamp: int, arrival: int, item: Any) -> None:
        place = self.place_of(stamp)
        self.elapsed += max(stamp - self.newest[1], 0)
        self.newest = max(self.newest, place)
        self.items.append((place, self.elapsed, arrival, item))


class Merger:
    """Releases each item of the lead topic after the other topics' items up to its stamp.

    It waits until every awaited topic has reached that stamp, or until the lead topic has gone
    ``window`` seconds further. A sensor's items whose stamps are far ahead keep the order of their
    arrival, as they do in real time, so that the predictor sees a clock that is ahead.
    """

    def __init__(self, lead: str, others: Collection[str], window: float) -> None:
        self._lead, self._window = _Queue(), window * 1e9
        self._others = {topic: _Queue() for topic in others}
        self._queues = {lead: self._lead, **self._others}
        self._in_step = dict.fromkeys(others, 0)
        self._arrivals = 0

    @property
    def holding(self) -> bool:
        """Whether an item of the lead topic is waiting."""
        return bool(self._lead.items)

    def is_early(self, topic: str, stamp: int) -> bool:
        """Return whether an item of this topic would be far ahead of the lead topic."""
        turn, last = self._lead.newest
        return self._queues[topic].place_of(stamp) > (turn, last + MAX_LATE)

    def add(self, topic: str, stamp: int, item: Any) -> None:
        """Take an item."""
        self._arrivals += 1
        self._queues[topic].add(stamp, self._arrivals, item)

    def release(self, awaited: Collection[str], patience: float = 1.0) -> Iterator[Any]:
        """Yield the items that are due. ``patience`` scales the window."""
        lead = self._lead
        while lead.items:
            place, elapsed, arrival, item = lead.items[0]
            if awaited and lead.elapsed - elapsed < self._window * patience:
                for topic in awaited:
                    if self._others[topic].newest < place:
                        return
            lead.items.popleft()
            for topic, other in self._others.items():
                sensor = topic not in (TWIST, PLATE)
                while other.items:
                    (turn, stamp), _, arrived, _ = other.items[0]
                    early = sensor and turn == place[0] and stamp > place[1] + MAX_LATE
                    if (turn, stamp) > place and not (early and arrived < arrival):
                        break
                    yield other.items.popleft()[3]
                if other.newest[0] == lead.newest[0]:
                    self._in_step[topic] = lead.elapsed
                elif other.newest[1] < 0 or lead.elapsed - self._in_step[topic] > _RESYNC:
                    # One topic alone jumped back, so that was a stray stamp and not a loop.
                    other.items.clear()
                    other.newest = (lead.newest[0], -1)
            yield item
