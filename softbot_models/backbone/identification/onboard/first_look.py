"""Where a calibration without cameras starts, and why a recording gives it no start."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.calibration.arm_parameters import starting_arm
from softbot_models.backbone.identification.calibration.shooting import time_step_for
from softbot_models.backbone.identification.first_guess.static_arm import adjusted
from softbot_models.backbone.identification.known_payload import payload_of
from softbot_models.backbone.identification.preparation import MIN_SAMPLES, RECORD_INSTEAD
from softbot_models.backbone.sensor_run import SensorRun, error_and_motion
from softbot_models.backbone.sensors import Imu, Sensor
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, plain_arm, with_motors

_STEPS = 2000  # of a run
_SHAPES = 3
_LAGS = (0.0, 0.03, 0.07, 0.12, 0.18, 0.25, 0.35, 0.5)  # s
_STIFFNESSES = (0.25, 0.5, 0.7, 1.4, 2.0, 4.0)  # times the drawing's
_BETTER = 0.85  # of the misfit, which a departure from the drawing must beat
_PLACES = 10  # along the arm, at which an IMU is tried
_ELSEWHERE = 0.6  # of an IMU's misfit, below which another place is named


class Look(NamedTuple):
    """The free run of an arm, and the sensors as that run shows them."""

    arm: Arm
    runs: list[SensorRun]
    sensors: list[Sensor]  # aligned with the runs
    lag: float  # s, by which they trail the runs
    misfit: float  # the mean of ``misfit`` over the sensors


def first_look(
    drawing: Arm, sensors: Sequence[Sensor], episodes: Sequence[Episode], adjust: bool
) -> Look:
    """Return the drawing's run, or that of a stiffer, softer or reversed arm if it fits better.

    Args:
        drawing: The arm as it was described.
        sensors: As they were described.
        episodes: Prepared recordings, with the arm's own inputs.
        adjust: Whether the description may change.
    """
    stated = _look(drawing, sensors, episodes, _LAGS)
    others = (_look(arm, sensors, episodes, [stated.lag]) for arm in _rivals(drawing) if adjust)
    best = min(others, key=lambda look: look.misfit, default=stated)
    if best.misfit < _BETTER * stated.misfit:
        return _look(best.arm, sensors, episodes, _LAGS)
    if not stated.runs:
        raise InputError("the described arm finds no rest under these inputs; check their unit")
    return stated


def misfit(runs: Sequence[SensorRun], sensor: Sensor) -> float:
    """Return a sensor's RMS residual over its own RMS motion."""
    error, motion = error_and_motion(runs, sensor)
    return error / max(motion, 1e-12)


def misplaced(look: Look) -> list[str]:
    """Return a sentence for each IMU that moves far more like another place on the arm."""
    found = []
    for imu in (sensor for sensor in look.sensors if isinstance(sensor, Imu)):
        scores = {
            place: _aligned(look.runs, replace(imu, arc_length=place), look.lag)[1]
            for place in [imu.arc_length, *look.arm.even_arc_lengths(_PLACES).tolist()]
        }
        best = min(scores, key=scores.__getitem__)
        if scores[best] < _ELSEWHERE * scores[imu.arc_length]:
            found.append(
                f"{imu.name} is taken to sit at {imu.arc_length:.3g} m, and moves as if it sat near"
                f" {best:.2g} m"
            )
    return found


def _rivals(drawing: Arm) -> Iterator[Arm]:
    """Motors set the shape whatever the stiffness is, but they may turn the other way."""
    if not drawing.motor_driven:
        if not any(
            drawing.is_fixed(f"sections[{i}].youngs_modulus") for i in range(len(drawing.sections))
        ):
            yield from (adjusted(drawing, each, np.array(drawing.gravity)) for each in _STIFFNESSES)
    elif drawing.input_count == len(drawing.tendons) and not any(
        drawing.is_fixed(f"tendons[{i}].pull_scale") for i in range(len(drawing.tendons))
    ):
        base = drawing if drawing.plain else with_motors(drawing)
        yield replace(
            base, tendons=tuple(replace(t, pull_scale=-t.pull_scale) for t in base.tendons)
        )


def _look(
    arm: Arm, sensors: Sequence[Sensor], episodes: Sequence[Episode], lags: Sequence[float]
) -> Look:
    lossy, step = starting_arm(arm), time_step_for(plain_arm(arm))
    capture = Capture.ideal(arm.even_arc_lengths(1))
    model = rod_model(lossy, capture, arm.input_range, np.eye(3), {}, step, _SHAPES)
    parts = _busiest(episodes, sensors, _STEPS * step)
    try:
        runs = [SensorRun.of(model.with_payload(payload_of(part)), part) for part in parts]
    except InputError:
        return Look(arm, [], [], 0.0, np.inf)

    def at(lag: float) -> Look:
        aligned, misfits = zip(*(_aligned(runs, sensor, lag) for sensor in sensors), strict=True)
        return Look(
            arm, runs, list(aligned), lag, float(np.nan_to_num(np.mean(misfits), nan=np.inf))
        )

    return min(map(at, lags), key=lambda look: look.misfit)


def _busiest(
    episodes: Sequence[Episode], sensors: Sequence[Sensor], duration: float
) -> list[Episode]:
    """Return for each sensor the part, of about a duration (s), in which it sees most motion."""
    parts = [
        episode.during(times[0], times[-1])
        for episode in episodes
        for times in np.array_split(
            episode.times, np.clip(round(episode.duration / duration), 1, len(episode.times))
        )
    ]

    def seen(index: int, sensor: Sensor) -> float:
        part = parts[index]
        values = part.measurements.get(sensor.name, (None, np.empty((0, 0))))[1]
        return float(np.isfinite(values).sum() * (part.inputs.std(axis=0).sum() + 1e-12))

    rows = {max(range(len(parts)), key=lambda index: seen(index, each)) for each in sensors}
    return [parts[index] for index in sorted(rows)]


def _aligned(runs: Sequence[SensorRun], sensor: Sensor, lag: float) -> tuple[Sensor, float]:
    """Return a sensor's first calibration if it trails the runs by a lag (s), and its misfit."""
    late = replace(sensor, latency=sensor.latency + lag)
    _, states, values = map(np.concatenate, zip(*(run.samples(late) for run in runs), strict=True))
    if len(values) < MIN_SAMPLES / 5:
        raise InputError(f"'{sensor.name}' has too few samples for a fit. {RECORD_INSTEAD}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a run that hardly turns, or a cell that is silent
        late = late.aligned(runs[0].readout, states, values)
    return replace(late, latency=sensor.latency), misfit(runs, late)
