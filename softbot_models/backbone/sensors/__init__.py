"""What measures the arm. A new kind is one subclass of ``Sensor``."""

from softbot_models.backbone.sensors.markers import Markers
from softbot_models.backbone.sensors.sensor import Sensor

__all__ = ["Markers", "Sensor"]
