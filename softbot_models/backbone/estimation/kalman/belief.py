"""What the filter is given in a step, and what it carries to the next."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from softbot_models.backbone.estimation.kalman.adaptive_noise import SensorNoise
from softbot_models.backbone.estimation.kalman.ekf import Ekf
from softbot_models.backbone.estimation.kalman.sudden_force import Onset
from softbot_models.common import Array


class Measurement(NamedTuple):
    """What a sensor read within one step."""

    fraction: float  # of the step, at which it was taken
    name: str  # the sensor's
    values: Array  # NaN where missing
    aside: Array | None = None  # of bool, the values that other sensors have shown to be wrong
    fault: str = ""  # what is wrong with those
    jitter: float = 0.0  # s RMS, of its stamp. It counts as noise along the arm's motion


class Jacobians(NamedTuple):
    """Jacobians by the error e at the end of a step."""

    step: int  # at which they were taken
    lifetime: int  # the steps for which they hold, at the present speed
    transition: Array  # A in e[k+1] = A e[k]
    #: H over the noise, how it changes in the step, and the same by the coordinates alone.
    sensors: Mapping[str, tuple[Array, Array, Array]]
    tip: Array


class UpdateResult(NamedTuple):
    """What became of a measurement."""

    step: int
    used: Array | None = None  # which rows; None if it was refused
    outliers: tuple[int, ...] = ()  # groups
    fault: str = ""  # what was wrong with it
    miss: float = 0.0  # RMS of its groups' residuals, if it was refused or put down to a force
    own_fault: bool = False  # whether the sensor's own check has found the fault


class Track(NamedTuple):
    """What the filter remembers of one sensor."""

    outcome: UpdateResult  # of its last measurement
    started: int  # the step of the first one, or of the first that was used after a long time
    accepted: int | None = None  # the step of the last one that was used
    noise: SensorNoise = SensorNoise()
    onset: Onset = Onset()
    faults: Any = None  # the memory of its fault check
    jumps: int = 0  # large innovations in a row
    faulty: int | None = None  # the step since which each measurement had a fault or an outlier


class Belief(NamedTuple):
    """What the filter carries from step to step. It is never changed, so it can be rewound."""

    ekf: Ekf  # of the error: the true state is the model's plus ``inject`` times that
    process_scale: float  # of the process noise
    jacobians: Jacobians | None
    tracks: Mapping[str, Track]  # of each sensor that has measured


class Transition(NamedTuple):
    """One step of the model."""

    step: int
    inputs: Array
    before: Array  # the states
    after: Array
