"""Whether a sensor corrects the model, and if not, why."""

from __future__ import annotations

import math
from enum import Enum
from typing import NamedTuple

from softbot_models.backbone.estimation.kalman.belief import Track

_PATIENCE = 0.1  # s, for which a fault must last to be more than a glitch


class Use(Enum):
    """What the filter does with a sensor."""

    IN_USE = "in use"
    SILENT = "silent"
    SET_ASIDE = "set aside"


class SensorStatus(NamedTuple):
    """One sensor, as the filter sees it now."""

    use: Use = Use.SILENT
    age: float = math.inf  # s since it last corrected the model
    #: What is wrong, with the sensor's name; empty if nothing is, or if it has never measured. One
    #: that is in use has a reason while a part of it is set aside.
    reason: str = ""


def status_of(name: str, track: Track, step: int, time_step: float, silence: float) -> SensorStatus:
    """Return the status of a sensor that has measured.

    Args:
        name: The sensor's.
        track: What the filter remembers of it.
        step: The present one.
        time_step: In s.
        silence: In s without a value, after which it is silent.
    """
    outcome = track.outcome
    age = math.inf if track.accepted is None else (step - track.accepted) * time_step
    lasting = track.faulty is not None and (outcome.step - track.faulty) * time_step >= _PATIENCE
    fault = outcome.fault if lasting or (outcome.used is None and age > silence) else ""
    if (step - outcome.step) * time_step > silence or (age > silence and not fault):
        return SensorStatus(Use.SILENT, age, f"nothing comes from {name}")
    if lasting and not fault:
        parts = " and ".join(str(index + 1) for index in sorted(outcome.outliers))
        fault = f"part {parts} of {name} disagrees with the rest, and is set aside; check it"
    return SensorStatus(Use.SET_ASIDE if fault and outcome.used is None else Use.IN_USE, age, fault)
