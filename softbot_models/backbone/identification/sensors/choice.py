"""The sensors whose measurements recordings hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, LoadCells, Orientations, Sensor
from softbot_models.recordings import Episode
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_name, imu_number
from softbot_models.rod import Arm


def described_sensors(episodes: Sequence[Episode], arm: Arm, capture: Capture) -> list[Sensor]:
    """Return the recordings' sensors as the arm file places them, not yet calibrated.

    Args:
        episodes: Their ``measurements`` name the sensors.
        arm: Gives the tendons, gravity and the IMUs' places; without those they are evenly spaced.
        capture: Gives the markers' places.
    """
    names = {name for episode in episodes for name in episode.measurements}
    sensors: list[Sensor] = []
    if LOAD_CELLS in names and arm.motor_driven:
        count = len(arm.tendons)
        sensors.append(LoadCells(gains=np.ones(count), zeros=np.zeros(count)))
    if ORIENTATIONS in names:
        sensors.append(Orientations(arc_lengths=capture.arc_lengths, mountings=0 * capture.offsets))
    last = max(map(imu_number, names), default=0)
    places = [imu.arc_length for imu in arm.imus] or arm.even_arc_lengths(last).tolist()
    for number, place in enumerate(places, start=1):
        if imu_name(number) in names:
            sensors.append(Imu(name=imu_name(number), arc_length=place))
    return [sensor.placed(arm, capture) for sensor in sensors]


def with_placed_sensors(model: BackboneModel) -> BackboneModel:
    """Return the model after its capture has changed, with sensors that know of that."""
    if not (model.mechanics and model.sensors):
        return model
    placed = (sensor.placed(model.mechanics.arm, model.capture) for sensor in model.sensors)
    return replace(model, sensors=tuple(placed))
