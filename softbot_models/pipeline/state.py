"""What passes from the predictor to the monitor and the planner."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from softbot_models.backbone.estimation.load import NO_MARKERS, Load
from softbot_models.common import Array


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
