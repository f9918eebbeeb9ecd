"""How the filter treats each kind of sensor. The filter itself knows none by name."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from softbot_models.backbone.estimation.gate import OutlierGate
from softbot_models.backbone.estimation.marker_faults import MarkerFaults, marker_places
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, Markers, Orientations, Sensor
from softbot_models.common import Array

_NO_SHAPE = "the markers fit no shape of the arm; check their frame, unit, order and clock"


class FaultCheck(Protocol):
    """Knows the ways in which one kind of sensor goes wrong as a whole."""

    def screen(
        self, memory: Any, step: int, predicted: Array, measured: Array, pushed: bool
    ) -> tuple[Any, Array | None, str]:
        """Return the next memory, the values to use or None, and what is wrong with them, or "".

        The memory starts as None, and may hold a bias that the values to use are rid of.
        ``pushed`` says that sudden forces have acted lately.
        """

    def is_possible(self, predicted: Array, measured: Array) -> bool:
        """Return whether any force could make the sensor read this."""


@dataclass(frozen=True, eq=False)
class SensorChannel:
    """A sensor, and how the filter treats it.

    Args:
        sensor: Gives the measurement's model.
        least_miss: In the residual's unit. A value that misses by less is never an outlier.
        faults: Screens each measurement.
        jumps: Whether the error model's jumps are those of this sensor's recordings.
        advice: The message for a measurement that fits no state of the model, if it has its own.
        outer: The first row of the residual that a touch at the tip would move enough to show.
        of_shape: Whether it sees the shape alone, in groups of three rows. Such sensors are held
            against each other, and follow the markers while those are in use.
        thinned: Whether only the latest measurement of a step counts. Quicker ones share an error.
    """

    sensor: Sensor
    least_miss: float = 0.0
    faults: FaultCheck | None = None
    jumps: bool = False
    advice: str = ""
    outer: int = 0
    of_shape: bool = False
    thinned: bool = False

    @cached_property
    def gate(self) -> OutlierGate:
        """For residuals that were divided by the noise."""
        least = self.least_miss / float(np.max(self.sensor.noise_std))
        return OutlierGate(self.sensor.group_size, least)

    @cached_property
    def refusal(self) -> str:
        """The message for a measurement that fits no state of the model."""
        name = self.sensor.name
        return self.advice or f"{name} fits no state of the arm; check its mounting, unit and clock"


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
    return SensorChannel(sensor)


def _outer_half(places: Array, length: float) -> int:
    """Return the first row, at three for each place, that is at least half way along a length."""
    return 3 * int(np.sum(2 * places < (1 - 1e-9) * length))
