"""What measures the arm. A new kind is one subclass of ``Sensor``."""

from softbot_models.backbone.sensors.imu import Imu
from softbot_models.backbone.sensors.load_cells import LoadCells
from softbot_models.backbone.sensors.markers import Markers
from softbot_models.backbone.sensors.orientations import Orientations
from softbot_models.backbone.sensors.sensor import Sensor

__all__ = ["Imu", "LoadCells", "Markers", "Orientations", "Sensor"]
