"""What passes from the predictor to the monitor and the planner."""

from __future__ import annotations

from enum import Enum, IntEnum
from typing import NamedTuple

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.estimation.load import NO_MARKERS, Load
from softbot_models.common import Array

#: The least time (ns) without new measurements after which they are overdue.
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
    """How the sensors that can show a touch keep up with the state, as one node tells the next.

    Neither ExternalLoad nor ContactStatus has a field for it, so it is a fixed clause of their
    message. The values are the clauses of a model that has no sensor but markers.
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

    def clause(self, model: BackboneModel) -> str:
        """Return the words for it that suit a model's sensors."""
        return _OF_ANY_SENSORS.get(self, "") if model.sensors else self.value

    def added_to(self, message: str, model: BackboneModel) -> str:
        """Return a message with this clause, in place of any other."""
        others = [part for part in message.split("; ") if part not in _SIGHTS]
        return "; ".join(filter(None, (*others, self.clause(model))))


_OF_ANY_SENSORS = {
    Sight.OVERDUE: "new measurements are overdue",
    Sight.LOST: (
        "the sensors that watched the arm are lost, so a touch would not be seen (check whether"
        " they are hidden, late or stopped, or list them in the predictor's sensors_off)"
    ),
    Sight.OFF: "the sensors are turned off, so a touch would not be seen",
}
_SIGHTS = {words: sight for sight, any_ in _OF_ANY_SENSORS.items() for words in (sight.value, any_)}
