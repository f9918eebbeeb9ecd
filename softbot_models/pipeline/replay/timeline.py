"""The timeline of alarms that a replay reports."""

from __future__ import annotations

from typing import Any

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.status import Status

MAX_ENTRIES = 10_000


class Timeline:
    """Each change of level or reason, up to ``MAX_ENTRIES`` of them."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.changes = 0
        self.counts = dict.fromkeys(Level, 0)
        self.peak = 0.0
        self._verdict: tuple[int, int] | None = None
        self.origin = 0  # ns, the first stamp

    def add(self, status: Status) -> None:
        """Take the next status."""
        self.counts[status.level] += 1
        bound = status.forces.bound_force
        self.peak = bound if bound > self.peak else self.peak
        if self._verdict != (status.level, status.reason):
            self.origin = self.origin if self.changes else status.stamp
            self._verdict = (status.level, status.reason)
            self.changes += 1
            if self.changes <= MAX_ENTRIES:
                self.entries.append(
                    {
                        "time": (status.stamp - self.origin) / 1e9,
                        "stamp": status.stamp,
                        "level": status.level.name,
                        "reason": status.reason.name,
                        "bound_force": bound,
                        "message": status.message,
                    }
                )
