"""How the markers keep up with the state, as one node tells the next.

Neither ExternalLoad nor ContactStatus has a field for it, so it is a fixed clause of their message.
"""

from __future__ import annotations

from enum import Enum

#: The least time (ns) without new markers after which they are overdue.
LEAST_PAUSE = 50_000_000


class Sight(Enum):
    """Each value is the clause."""

    USUAL = ""  # they come as they have done, or have never corrected the state
    OVERDUE = "new markers are overdue"
    LOST = (
        "the markers are lost, so a touch would not be seen (check whether they are hidden, late"
        " or stopped, or set the predictor's use_markers to false)"
    )
    OFF = "the markers are turned off, so a touch would not be seen"

    @staticmethod
    def of(message: str) -> Sight:
        """Return what a load's or a status's message says."""
        for clause, sight in _SIGHTS.items():
            if clause in message:
                return sight
        return Sight.USUAL

    def added_to(self, message: str) -> str:
        """Return a message with this clause, in place of any other."""
        others = [part for part in message.split("; ") if part not in _SIGHTS]
        return "; ".join(filter(None, (*others, self.value)))


_SIGHTS = {sight.value: sight for sight in Sight if sight.value}
