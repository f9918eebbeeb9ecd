"""How each kind of sensor is treated."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.estimation.kalman.channel import SensorChannel
from softbot_models.backbone.estimation.sensor_faults.marker_faults import (
    MarkerFaults,
    marker_places,
)
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, Markers, Orientations, Sensor
from softbot_models.common import Array
from softbot_models.recordings.streams import LOAD_CELLS

_NO_SHAPE = "the markers fit no shape of the arm; check their frame, unit, order and clock"


def channels_of(model: BackboneModel, marker_noise: float) -> dict[str, SensorChannel]:
    """Return those of the markers and of the model's sensors, by name.

    Args:
        model: One with an error model.
        marker_noise: In m on each axis.
    """
    assert model.errors is not None
    places = marker_places(model)
    markers = SensorChannel(
        Markers(capture=model.capture, noise_std=marker_noise),
        model.errors.glitch,
        MarkerFaults(model, math.sqrt(3 * marker_noise**2 + model.held_out_error**2)),
        model.errors.jump_size > 0,
        _NO_SHAPE,
        _outer_half(places, places[-1]),
        of_shape=True,
    )
    return {Markers.name: markers, **{each.name: _channel(each, model) for each in model.sensors}}


def _channel(sensor: Sensor, model: BackboneModel) -> SensorChannel:
    if isinstance(sensor, Imu | Orientations):
        outer = _outer_half(sensor.arc_lengths, model.readout.length or 0.0)
        return SensorChannel(sensor, outer=outer, of_shape=True, thinned=True)
    return SensorChannel(sensor, filtered=sensor.name != LOAD_CELLS)


def _outer_half(places: Array, length: float) -> int:
    """Return the first row, at three for each place, that is at least half way along a length."""
    return 3 * int(np.sum(2 * places < (1 - 1e-9) * length))
