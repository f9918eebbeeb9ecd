"""The prior that a sensor whose axes nearly lie along its cross-section's was meant to sit so."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.sensors import Imu, Orientations, Sensor
from softbot_models.common import Array

_SQUARE = 0.12  # rad about each axis


def to_square(mounting: Rotation) -> Array | None:
    """Return the turn (3,) in rad, in a sensor's own frame, that would mount it squarely.

    That is any of the 24 ways in which its axes lie along the cross-section's. The result is None
    if none is near.
    """
    misses = (mounting.inv() * Rotation.create_group("O")).as_rotvec()
    miss = min(misses, key=np.linalg.norm)
    return miss if np.abs(miss).max() < _SQUARE else None


def twists_to_square(sensors: Sequence[Sensor]) -> Array:
    """Return that turn's angle about the backbone, in rad, for each body and IMU that has one."""
    vectors = [sensor.mounting for sensor in sensors if isinstance(sensor, Imu)]
    for sensor in sensors:
        if isinstance(sensor, Orientations):
            vectors.extend(np.delete(sensor.mountings, sensor.unused, axis=0))
    turns = ((each, to_square(each)) for each in map(Rotation.from_rotvec, vectors))
    return np.array([mounting.apply(miss)[2] for mounting, miss in turns if miss is not None])
