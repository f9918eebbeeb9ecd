"""Whether sensors measure the arm that a model describes, and how each is mounted and scaled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softbot_models.backbone.identification.sensors.readings import Readings, last_runs, typical
from softbot_models.backbone.identification.sensors.screening import (
    LEAST_READINGS,
    group_count,
    group_name,
    without,
)
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, LoadCells, Orientations, Sensor
from softbot_models.common import Array
from softbot_models.recordings import Episode

_LATENCIES = np.arange(-0.04, 0.41, 0.02)  # s
_PLACES = 24  # along the arm, at which an IMU is tried
_CLEARLY = 0.5  # of the error, below which another place or tendon is the right one
_TURN_LEFT = 0.5  # of a body's motion: an orientation with a greater error is not that body's
_LEAST_TURN = 0.05  # rad, by which any model may miss an orientation
_TENSION_LEFT = 0.8  # of a cell's standard deviation, likewise
_IDLE = 3.0  # times its noise: a cell that varies less has nothing to show its gain
_KNOCK = 4.0  # times the scatter, by which a knock moves the mean error
_LEAST = 1e-3  # N or rad, of noise
_PARTS = 4  # of a run, between whose mean errors a knock shows


def matched(
    model: BackboneModel, sensors: Sequence[Sensor], episodes: Sequence[Episode]
) -> tuple[list[Sensor], list[str]]:
    """Return the sensors that follow a model's free run, calibrated on it, and notes on the rest.

    A sensor may be mounted any way round, and load cells may read in any unit.

    Args:
        model: With an arm. It need only be about right.
        sensors: From ``screened``.
        episodes: From ``screened``, as the model takes them.
    """
    kept, notes = [], list[str]()
    places = [sensor.arc_length for sensor in sensors if isinstance(sensor, Imu)]
    for sensor, run in zip(
        _placed(model, sensors), last_runs(model, sensors, episodes), strict=True
    ):
        count = group_count(sensor)
        reasons = {
            group: "it is hardly read while the inputs last"
            for group, own in enumerate(np.split(run.values, count, axis=1))
            if np.isfinite(own).all(axis=1).sum() < LEAST_READINGS and group not in sensor.unused
        }
        if len((sensor := without(sensor, reasons)).unused) < count:
            if isinstance(sensor, LoadCells):
                sensor = _cells(run, sensor, reasons)
            else:
                sensor = _imu(run, sensor, places, notes) if isinstance(sensor, Imu) else sensor
                sensor = _bodies(run, sensor, reasons)
        notes += [f"{group_name(sensor, g)} is left out: {why}" for g, why in reasons.items()]
        if len((sensor := without(sensor, reasons)).unused) < count:
            # Readings that are far apart in time have shown their motion as noise.
            most = run.misses(sensor := run.refined(sensor)) / np.sqrt(sensor.group_size)
            if isinstance(sensor, LoadCells):
                noise = np.minimum(sensor.noise_std, np.maximum(most, _LEAST * abs(sensor.gains)))
            else:
                noise = float(min(sensor.noise_std, max(most[np.isfinite(most)].max(), _LEAST)))
            kept.append(replace(sensor, noise_std=noise))
    return kept, notes


def suited(
    model: BackboneModel, sensors: Sequence[Sensor], episodes: Sequence[Episode]
) -> tuple[list[Sensor], dict[str, list[float]]]:
    """Return sensors that are nearly right as a finished model needs them, and their RMS errors.

    The errors are those of a free run, by each sensor's name: one for each cell in N, or for each
    body in rad. A load cell's ``noise_std`` becomes its error, since friction leaves far more of
    that than the cell has noise.

    Args:
        model: With an arm.
        sensors: From ``matched``, or from a calibration that started there.
        episodes: From ``screened``, as the model takes them.
    """
    final, errors = [], {}
    for sensor, run in zip(
        _placed(model, sensors), last_runs(model, sensors, episodes), strict=True
    ):
        misses = run.misses(sensor := run.refined(sensor))
        used = np.isfinite(misses)
        if isinstance(sensor, LoadCells):
            noise = np.where(
                used, np.maximum(misses, _LEAST * abs(sensor.gains)), misses[used].max()
            )
            sensor, misses = replace(sensor, noise_std=noise), misses / np.abs(sensor.gains)
        final.append(sensor)
        errors[sensor.name] = np.where(used, misses, 0.0).tolist()
    return final, errors


def _placed(model: BackboneModel, sensors: Sequence[Sensor]) -> list[Sensor]:
    assert model.mechanics is not None
    return [sensor.placed(model.mechanics.arm, model.capture) for sensor in sensors]


def _cells(run: Readings, cells: LoadCells, reasons: dict[int, str]) -> LoadCells:
    """Return cells with a first gain and zero. Those that miss their tendon get a reason."""
    tensions = run.model.readout.base_tensions(run.states(cells.latency))
    gains, zeros = np.ones(len(cells.gains)), np.zeros(len(cells.gains))
    noises, shown = np.broadcast_to(cells.noise_std, gains.shape), np.zeros(len(gains), bool)
    for cell in sorted({*range(len(gains))} - {*cells.unused}):
        seen = np.isfinite(run.values[:, cell])
        read, pulls = run.values[seen, cell], tensions[seen]
        read = np.clip(read, *np.percentile(read, (1, 99))) if len(read) > 100 else read
        spreads = pulls.std(axis=0) + 1e-9
        alike = (read - read.mean()) @ pulls / (len(read) * spreads * (read.std() + 1e-300))
        left, other = np.sqrt(np.maximum(1 - alike**2, 0.0)), int(alike.argmax())
        if left[other] < min(_CLEARLY * left[cell], _TENSION_LEFT):
            reasons[cell] = f"it reads the tension of tendon {other + 1}; set --load-cell-order"
        elif left[cell] < _TENSION_LEFT:
            gains[cell] = np.sign(alike[cell]) * read.std() / spreads[cell]
            shown[cell] = True
        elif read.std() > _IDLE * noises[cell] or spreads[cell] > 0.1 * tensions.std(axis=0).max():
            reasons[cell] = f"no gain and zero make it follow the tension of tendon {cell + 1}"
        zeros[cell] = read.mean() - gains[cell] * pulls[:, cell].mean() * shown[cell]
    gains[~shown] = np.median(gains[shown]) if shown.any() else 1.0
    return replace(cells, gains=gains, zeros=zeros)


def _imu(run: Readings, imu: Imu, places: list[float], notes: list[str]) -> Sensor:
    """Return an IMU with its latency, and at another place if its readings clearly ask for that."""

    def best(start: Any, field: str, choices: Any) -> tuple[Any, float]:
        tried = [run.aligned(replace(start, **{field: float(each)})) for each in choices]
        misses = [float(run.misses(each)[0]) for each in tried]
        return tried[int(np.argmin(misses))], min(misses)

    latencies = [0.0] if run.model.settled else _LATENCIES
    stated, miss = best(imu, "latency", latencies)
    length = run.model.readout.length or 0.0
    moved, least = best(stated, "arc_length", np.linspace(0, length, _PLACES + 1)[1:])
    if least < _CLEARLY * miss and least < _TURN_LEFT * _motion(run, moved)[0]:
        near = [each for each in places if abs(each - moved.arc_length) < 1.5 * length / _PLACES]
        moved = best(best(moved, "arc_length", near)[0] if near else moved, "latency", latencies)[0]
        notes.append(
            f"{imu.name} turns with the backbone at {moved.arc_length:.3g} m, and not at"
            f" {imu.arc_length:.3g} m, so the model has it there; check imus in the arm file"
        )
        return run.aligned(moved)
    return run.aligned(stated)


def _bodies(run: Readings, sensor: Sensor, reasons: dict[int, str]) -> Sensor:
    """Return orientations or an IMU as mounted. Those that are not their body's get a reason."""
    errors, motion = run.errors(sensor := run.aligned(sensor)), _motion(run, sensor)
    misses, rivals = typical(errors), np.full((1, len(motion)), np.inf)
    if isinstance(sensor, Orientations):
        moved = (replace(sensor, arc_lengths=0 * motion + each) for each in sensor.arc_lengths)
        rivals = np.array([run.misses(run.aligned(each)) for each in moved])
    for group in sorted({*range(len(misses))} - {*sensor.unused}):
        miss, own = misses[group], errors[np.isfinite(errors[:, group, 0]), group]
        parts = np.array_split(own, _PARTS)
        jump = np.linalg.norm(np.ptp([np.median(part, axis=0) for part in parts], axis=0))
        scatter = np.median([np.linalg.norm(part.std(axis=0)) for part in parts])
        if jump > max(_KNOCK * scatter, _LEAST_TURN):
            reasons[group] = f"it turned by {np.degrees(jump):.0f} deg on the arm during the run"
        elif miss > _LEAST_TURN and rivals[:, group].min() < _CLEARLY * miss:
            reasons[group] = f"it turns with marker {rivals[:, group].argmin() + 1}"
        elif miss > max(_TURN_LEFT * motion[group], _LEAST_TURN):
            reasons[group] = (
                f"however it is mounted, it is {np.degrees(miss):.0f} deg RMS from the arm's; check"
                " its frame, its clock and the order x, y, z, w"
            )
    return sensor


def _motion(run: Readings, sensor: Sensor) -> Array:
    """Return the RMS angle (groups,) in rad by which the model turns each body."""
    predicted = run.predicted(sensor)
    turns = sensor.residual(predicted, predicted[0]).reshape(len(predicted), -1, 3)
    return typical(turns - turns.mean(axis=0))
