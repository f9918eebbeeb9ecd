"""What the sensors say of forces from outside."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array


class Cause(IntEnum):
    """The likeliest reason why the sensors depart from the model."""

    NONE = 0  # they do not, or there are none
    UNKNOWN = 1  # it cannot tell
    TOUCH = 2
    PAYLOAD = 3
    TENDON = 4
    MARKERS = 5  # they or another sensor are wrong or lost, or fit no shape of the arm


class Load(NamedTuple):
    """An ExternalLoad. NaN stands for what is not known. Vectors are in the shapes' frame."""

    watched: bool = False  # whether there are recent measurements, from which a touch would be seen
    touched: bool = False  # whether something acts on the arm that the model lacks
    cause: Cause = Cause.NONE
    tendon: int = -1  # from 0, if that is the cause
    force: Array = np.full(3, np.nan)  # N
    force_covariance: Array = np.full((3, 3), np.nan)  # N^2
    arc_length: float = math.nan  # m
    arc_length_deviation: float = math.nan  # m
    point: Array = np.full(3, np.nan)  # m
    least_force: float = math.nan  # N across the rod at its tip, that would be seen now
    payload: float = math.nan  # kg beyond the known payload, if that is the cause
    disagreement: float = math.nan  # m RMS, of the markers from where the model would put them
    message: str = "there are no markers, so a touch would not be seen"

    @property
    def all_clear(self) -> bool:
        """Whether sensors watch the arm, and show nothing that the model lacks."""
        return self.watched and not (self.touched or self.cause)


NO_MARKERS = Load()
