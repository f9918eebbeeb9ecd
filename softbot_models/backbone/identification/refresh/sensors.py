"""What a refresh does to the load cells, orientations and IMUs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.identification.sensors.choice import (
    described_sensors,
    with_placed_sensors,
)
from softbot_models.backbone.identification.sensors.matching import matched, suited
from softbot_models.backbone.identification.sensors.readings import last_runs
from softbot_models.backbone.identification.sensors.screening import group_name, screened
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu
from softbot_models.recordings import Episode

_CHANGED = 1.5  # times the error with a new calibration, from which the old one no longer holds


def with_renewed_sensors(
    model: BackboneModel, episodes: Sequence[Episode]
) -> tuple[BackboneModel, list[str]]:
    """Return the model with the recordings' sensors calibrated on it, and what changed, in words.

    A sensor that the model lacks is added. One that the recordings lack, or in which it is wholly
    at fault, keeps its old calibration.

    Args:
        model: That is right for the recordings' markers.
        episodes: Prepared recordings.
    """
    if model.mechanics is None:
        return model, []
    described = described_sensors(episodes, model.mechanics.arm, model.capture)
    sensors = {sensor.name: sensor for sensor in with_placed_sensors(model).sensors}
    for index, sensor in enumerate(described):
        if isinstance(old := sensors.get(sensor.name), Imu):
            described[index] = old
    found, fresh, notes = screened(described, episodes)
    found, further = matched(model, found, fresh)
    found, errors = suited(model, found, fresh)
    for note in (*notes, *further):
        warnings.warn(f"in this run, {note}", stacklevel=3)
    changes = []
    for new, run in zip(found, last_runs(model, found, fresh), strict=True):
        if (old := sensors.get(new.name)) is None:
            changes.append(f"{new.name} is new to the model")
        else:
            misses = run.misses(new)
            off = np.flatnonzero(run.misses(old) > _CHANGED * misses).tolist()
            changes += [f"{group_name(new, g)} has a new calibration" for g in off]
        sensors[new.name] = new
    report = {**model.report, **({"sensor_errors": errors} if errors else {})}
    return replace(model, sensors=tuple(sensors.values()), report=report), changes
