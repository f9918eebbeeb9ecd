"""Joining streams that each carry one part of a sample, such as one load cell or one body."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from softbot_models.recordings.samples import MAX_LATE

PATIENCE = 100_000_000  # ns for which a sample waits for a missing part
SAME_STAMP = 1_000_000  # ns between the stamps of one sample's parts
SAME_RECEIPT = 4_000_000  # the same for parts that are stamped as they arrive somewhere
_KEPT = 2000  # parts of one stream that may wait


class Part(NamedTuple):
    """One message of one stream. Times are in ns."""

    stamp: int
    clock: int  # when it was received
    window: float  # within which the other streams' stamps count as the same
    interval: int  # since the stream's last; 0 for its first
    value: Any


class Join:
    """Groups parts by their stamps, whatever the order in which the streams deliver them.

    The oldest stamp is due once every stream has reached it, or one has gone ``patience`` (ns)
    past it.
    """

    def __init__(self, patience: int = PATIENCE) -> None:
        self._patience = patience
        self._queues: dict[str, deque[Part]] = {}
        self._last: dict[str, int] = {}
        self._newest = 0
        self._before_jump: list[dict[str, Part]] = []

    def add(self, stream: str, stamp: int, clock: int, value: Any, window: float) -> None:
        """Take a part. ``window`` (ns) is cut to under half of the stream's own interval."""
        interval = stamp - self._last.get(stream, stamp)
        if interval < -MAX_LATE:  # a new pass of a loop
            self._before_jump = list(self.release((), math.inf))
            self._last, self._newest = {}, 0
        if interval > 0:
            window = min(window, 0.45 * interval)
        self._last[stream], self._newest = stamp, max(self._newest, stamp)
        if stream not in self._queues:
            self._queues[stream] = deque(maxlen=_KEPT)
        self._queues[stream].append(Part(stamp, clock, window, max(interval, 0), value))

    def release(self, awaited: Collection[str], before: float = 0) -> Iterator[dict[str, Part]]:
        """Yield the samples that are due, each with its earliest part first.

        Args:
            awaited: The streams that a sample waits for.
            before: What was received before this time waits no longer.
        """
        while self._before_jump:
            yield self._before_jump.pop(0)
        while heads := {stream: queue[0] for stream, queue in self._queues.items() if queue}:
            lead = min(heads, key=lambda stream: heads[stream].stamp)
            first = heads[lead]
            waiting = first.clock >= before and self._newest - first.stamp <= self._patience
            if waiting and not all(stream in heads for stream in awaited):
                return
            yield {lead: first} | {
                stream: self._queues[stream].popleft()
                for stream, part in heads.items()
                if part.stamp - first.stamp <= first.window
            }
