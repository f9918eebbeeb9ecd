"""Motion-capture markers as a sensor."""

from __future__ import annotations

from dataclasses import dataclass, field

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Readout
from softbot_models.backbone.sensors.sensor import Sensor
from softbot_models.common import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Markers(Sensor):
    """Measures x, y, z of each marker from base to tip, in m in the capture frame.

    Args:
        capture: Where the markers sit. Its lag is the sensor's latency.
    """

    capture: Capture
    name: str = "markers"
    latency: float = field(init=False)

    group_size = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "latency", self.capture.lag)

    def predict(self, readout: Readout, states: Array) -> Array:
        points = readout.markers(states, self.capture)
        return points.reshape(*states.shape[:-1], self.capture.offsets.size)

    def jacobian(self, readout: Readout, state: Array) -> Array:
        return self.shape_jacobian(readout, state)
