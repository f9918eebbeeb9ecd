"""What a node tells people about itself."""

from __future__ import annotations

import time
from typing import NamedTuple

from softbot_models.contact.alarm import Level

RECENT = 3.0  # s on the wall clock for which a dropped message shows in the level


class Health(NamedTuple):
    """One diagnostic status. A change of level or of ``cause`` is published at once."""

    level: Level
    cause: str
    message: str
    values: dict[str, object]


class Tally:
    """Counts the messages or requests of one kind, and keeps why the last was refused."""

    def __init__(self, name: str, refusal: str = "dropped") -> None:
        self._name, self._refusal = name, refusal
        self.accepted = self.refused = 0
        self.reason = ""
        self._refused_at = -float("inf")

    def refuse(self, reason: object) -> None:
        """Count one that could not be used."""
        self.refused += 1
        self.reason = str(reason)
        self._refused_at = time.monotonic()

    def complaint(self) -> str:
        """Return a sentence about a recent refusal, or nothing."""
        return self.sentence() if time.monotonic() - self._refused_at <= RECENT else ""

    def sentence(self) -> str:
        """Return how many were refused, and why the last was."""
        return f"{self._refusal} {self.refused} {self._name}, the last because {self.reason}"

    def values(self) -> dict[str, object]:
        """Return the counts for diagnostics."""
        return {
            f"{self._name} accepted": self.accepted,
            f"{self._name} {self._refusal}": self.refused,
            f"{self._name} last {self._refusal} because": self.reason,
        }
