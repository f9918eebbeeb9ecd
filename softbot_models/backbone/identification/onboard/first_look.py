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
from softbot_models.backbone.identification.preparation import RECORD_INSTEAD
from softbot_models.backbone.identification.sensors.readings import Readings, last_runs, typical
from softbot_models.backbone.identification.sensors.screening import LEAST_READINGS
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, Sensor
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, plain_arm, with_motors

_STEPS = 3000  # of a run
_SHAPES = 3
_LAGS = (0.0, 0.03, 0.07, 0.12, 0.18, 0.25, 0.35, 0.5)  # s
_STIFFNESSES = (0.25, 0.5, 0.7, 1.4, 2.0, 4.0)  # times the drawing's
_BETTER = 0.85  # of the misfit, which a departure from the drawing must beat
_PLACES = 10  # along the arm, at which an IMU is tried


class Look(NamedTuple):
    """The free run of an arm, and the sensors as that run shows them."""

    arm: Arm
    runs: list[Readings]  # one for each sensor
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
        episodes: Prepared recordings, with the arm's own inputs and one payload.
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


def busiest_runs(
    model: BackboneModel, sensors: Sequence[Sensor], episodes: Sequence[Episode]
) -> list[Readings]:
    """Return for each sensor a run through the part in which it is read during most motion."""
    duration = _STEPS * model.time_step
    parts = [
        episode.during(times[0], times[-1])
        for episode in episodes
        for times in np.array_split(episode.times, max(round(episode.duration / duration), 1))
    ]

    def seen(index: int, sensor: Sensor) -> float:
        values = parts[index].measurements.get(sensor.name, (None, np.empty(0)))[1]
        return float(np.isfinite(values).sum() * (parts[index].inputs.std(axis=0).sum() + 1e-12))

    rows = {max(range(len(parts)), key=lambda index: seen(index, each)) for each in sensors}
    return last_runs(model, sensors, [parts[index] for index in sorted(rows)])


def misfit(run: Readings, sensor: Sensor) -> float:
    """Return the RMS by which a run misses a sensor, over the RMS of what it should measure."""
    predicted, misses = run.predicted(sensor), run.misses(sensor)
    middle = sensor.predict(run.model.readout, run.states(sensor.latency).mean(axis=0)[None])
    moves = sensor.residual(predicted, middle).reshape(len(predicted), -1, sensor.group_size)
    used = np.isfinite(misses)
    motion = np.linalg.norm(typical(moves - moves.mean(axis=0))[used])
    return float(np.linalg.norm(misses[used]) / motion) if motion else np.inf


def misplaced(look: Look, share: float = 0.6) -> list[str]:
    """Return a sentence for each IMU that has at most a share of its misfit at another place."""
    found = []
    for run, imu in zip(look.runs, look.sensors, strict=True):
        if isinstance(imu, Imu):
            scores = {
                place: _aligned(run, replace(imu, arc_length=place), look.lag)[1]
                for place in [imu.arc_length, *look.arm.even_arc_lengths(_PLACES).tolist()]
            }
            best = min(scores, key=scores.__getitem__)
            if scores[best] < share * min(scores[imu.arc_length], 1.0):
                found.append(
                    f"{imu.name} is taken to sit at {imu.arc_length:.3g} m, and moves as if it sat"
                    f" near {best:.2g} m"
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
    try:
        runs = busiest_runs(model.with_payload(payload_of(episodes[0])), sensors, episodes)
    except InputError:
        return Look(arm, [], [], 0.0, np.inf)

    def at(lag: float) -> Look:
        pairs = [_aligned(run, sensor, lag) for run, sensor in zip(runs, sensors, strict=True)]
        aligned, misfits = zip(*pairs, strict=True)
        return Look(arm, runs, list(aligned), lag, float(np.mean(misfits)))

    return min(map(at, lags), key=lambda look: look.misfit)


def _aligned(run: Readings, sensor: Sensor, lag: float) -> tuple[Sensor, float]:
    """Return a sensor's first calibration if it trails a run by a lag (s), and its misfit."""
    if len(run.values) < LEAST_READINGS:
        raise InputError(f"{sensor.name} is hardly read while the inputs last. {RECORD_INSTEAD}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a run that hardly turns, or a cell that is left out
        late = run.aligned(replace(sensor, latency=sensor.latency + lag))
    return replace(late, latency=sensor.latency), misfit(run, late)
