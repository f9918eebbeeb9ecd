"""What passes from the predictor to the monitor and the planner."""

from __future__ import annotations

from enum import Enum, IntEnum
from typing import NamedTuple

from softbot_models.backbone.estimation.load import NO_MARKERS, Load
from softbot_models.common import Array

#: The least time (ns) without new markers after which they are overdue.
LEAST_PAUSE = 50_000_000


class Mode(IntEnum):
    """The modes of BackboneState."""

    SETTLING = 0
    FREE_RUNNING = 1
    CORRECTED = 2


class State(NamedTuple):
    """A BackboneState, with its stamp in ns and one row for each point."""

    stamp: int
    frame_id: str
    model_id: str
    reset_count: int
    mode: int
    in_range: bool
    positions: Array
    orientations: Array
    velocities: Array
    inputs: Array
    state: Array
    tip_covariance: Array
    load: Load = NO_MARKERS  # travels as a message of its own


class Sight(Enum):
    """How the markers keep up with the state, as one node tells the next.

    Neither ExternalLoad nor ContactStatus has a field for it, so each value is a fixed clause of
    their message.
    """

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
