"""What the filter must know of a sensor, so that it knows none by name."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from softbot_models.backbone.estimation.kalman.gate import OutlierGate
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array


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
        filtered: Whether the filter takes it. If not, it is watched beside the filter, and corrects
            no pose at rest.
    """

    sensor: Sensor
    least_miss: float = 0.0
    faults: FaultCheck | None = None
    jumps: bool = False
    advice: str = ""
    outer: int = 0
    of_shape: bool = False
    thinned: bool = False
    filtered: bool = True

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
