"""What the filter knows after a step."""

from __future__ import annotations

from typing import NamedTuple

from softbot_models.backbone.estimation.linearization import Linearization
from softbot_models.backbone.estimation.tuning import Tuning
from softbot_models.common import Array


class Gain(NamedTuple):
    """How the markers of one step were weighed."""

    fraction: float
    inverse: Array  # of the innovation's covariance
    matrix: Array
    jump_square: float  # m^2, of an innovation that is half taken for a jump of the recording


class Belief(NamedTuple):
    """All that the filter carries from step to step. It is never changed, so it can be rewound."""

    covariance: Array
    linear: Linearization | None  # None if it must be taken anew
    tuning: Tuning
    started: int  # the step of the first markers
    offered: int  # of the last ones
    accepted: int | None = None  # of the last ones that were used
    explained: int | None = None  # of the last ones that the model or a force explained
    surprise: Array | None = None  # the last ones' innovation, if it was out of the ordinary
    streak: int = 0  # ordinary steps in a row with all markers
    gain: Gain | None = None  # the last one that was computed
    jumps: int = 0  # large innovations in a row, for a recording that jumps
    dropped: tuple[int, ...] = ()  # the last markers' glitches
    fault: str = ""  # what was wrong with the last markers
    miss: float = 0.0  # m RMS, by which they missed the model, if set aside or put down to a force
    barred: int = 0  # the step until which markers are set aside
    suspect: Array | None = None  # (2, markers, 3), predicted and measured, as that began
    swinging: int = 0  # the step until which a miss is known to be motion, and no moved frame
