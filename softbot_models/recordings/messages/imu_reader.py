"""From an IMU's messages to its orientation, live or in a bag."""

from __future__ import annotations

import math
from typing import Any

from softbot_models.recordings.messages.attitude import GRAVITY, AttitudeFilter
from softbot_models.recordings.quaternions import unit_turns

IMU = "sensor_msgs/msg/Imu"
_MAX_RATE = 70.0  # rad/s; twice the widest range of common gyros
_MAX_ACCELERATION = 50 * GRAVITY


class ImuReader:
    """Takes one IMU's own orientation, or else works it out from its acceleration and rates.

    Attributes:
        note: Why the last message gave no orientation; empty if it gave one.
    """

    def __init__(self) -> None:
        self.note = ""
        self._filter: AttitudeFilter | None = AttitudeFilter()  # None once it has sent its own

    def add(self, message: Any, stamp: int) -> list[float]:
        """Return x, y, z, w of the IMU in a world of its own with z up, or nothing.

        Args:
            message: A ``sensor_msgs/Imu`` from rclpy or rosbags.
            stamp: When it was measured, in ns.
        """
        turn = message.orientation
        if message.orientation_covariance[0] != -1 and (
            values := unit_turns([turn.x, turn.y, turn.z, turn.w])
        ):
            self._filter, self.note = None, ""
            return values
        if self._filter is None:  # its heading would be another
            self.note = "it has stopped sending its orientation"
            return []
        rates, force = (
            (each.x, each.y, each.z)
            for each in (message.angular_velocity, message.linear_acceleration)
        )
        absent = message.angular_velocity_covariance[0], message.linear_acceleration_covariance[0]
        if -1 in absent or not any(force):
            self.note = "it has neither an orientation, nor both acceleration and rates"
        elif not (math.hypot(*rates) < _MAX_RATE and math.hypot(*force) < _MAX_ACCELERATION):
            self.note = "its rates or its acceleration are not finite, or not in rad/s and m/s^2"
        else:
            values = self._filter.add(stamp, rates, force)
            self.note = "" if values else self._filter.why_unknown
            return values
        return []
