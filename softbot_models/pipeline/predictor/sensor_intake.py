"""The way of a load cell's, an IMU's or the orientations' messages to the estimator."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import CorrectedStream
from softbot_models.backbone.sensors import Imu, Orientations, Sensor
from softbot_models.common import Array, InputError
from softbot_models.pipeline.health import Tally
from softbot_models.pipeline.predictor.clocks import SensorClock
from softbot_models.values import array

_NORM_TOLERANCE = 0.1  # of a quaternion


class SensorIntake:
    """Hands one sensor's messages to a stream, without those that are malformed or wrongly stamped.

    Args:
        sensor: One of the model's. Stamps are in ns.
    """

    def __init__(self, sensor: Sensor) -> None:
        self.tally = Tally(f"{sensor.name} messages")
        self.blank = 0  # messages in which every value is missing
        self._sensor, self._size = sensor, 0
        self._fault_at = self._stamp = 0
        self.restart()

    def restart(self) -> None:
        """Forget all but the counts, as the stream starts anew."""
        self._clock, self._fault = SensorClock(self._sensor.latency), ""

    def add(self, stream: CorrectedStream, stamp: int, values: Sequence[float]) -> None:
        """Take a message, with the values that the sensor's ``predict`` gives; NaN if missing."""
        if not self._clock.holds(stamp, values):
            self._use(stream, stamp, values)

    def catch_up(self, stream: CorrectedStream, stamp: int) -> None:
        """Take the stamp that the stream is about to advance to."""
        self._stamp = stamp
        for message in self._clock.advance(stamp):
            if lead := self._clock.lead:
                self.refuse(
                    f"their stamp is {lead:.1f} s ahead of the tensions'; synchronise the clocks,"
                    " or set receive_time"
                )
            else:
                self._use(stream, *message)

    def refuse(self, why: object) -> None:
        """Count a message that cannot be used, and keep why until one can."""
        self._fault, self._fault_at = str(why), self._stamp
        self.tally.refuse(why)

    def fault(self, timeout: float) -> str:
        """Return why the last message was refused, if it was in the last ``timeout`` seconds."""
        recent = self._fault and self._stamp - self._fault_at <= timeout * 1e9
        return f"the messages of {self._sensor.name} are dropped: {self._fault}" if recent else ""

    def _use(self, stream: CorrectedStream, stamp: int, values: Sequence[float]) -> None:
        try:
            measured = self._checked(stream, values)
            if np.isfinite(measured).any():
                stream.measure(self._sensor.name, stamp, measured)
                self.tally.accepted += 1
                self._fault = ""
            else:
                self.blank += 1
        except InputError as error:
            self.refuse(error)

    def _checked(self, stream: CorrectedStream, values: Sequence[float]) -> Array:
        sensor = self._sensor
        self._size = self._size or sensor.predict(stream.model.readout, stream.state).size
        measured = array(sensor.name, values, (None,), finite=False)
        if len(measured) != self._size:
            raise InputError(
                f"it has {len(measured)} values, not {self._size}; send a missing one as NaN"
            )
        return _unit_quaternions(measured) if isinstance(sensor, Imu | Orientations) else measured


def _unit_quaternions(values: Array) -> Array:
    """Scale each x, y, z, w to the norm 1. Zeros, as in a field that was left empty, become NaN."""
    quaternions = values.reshape(-1, 4)
    norms = np.hypot.reduce(quaternions, axis=1)
    valid = np.abs(norms - 1) < _NORM_TOLERANCE
    if not valid.any() and (norms > 0).any():
        raise InputError(f"its quaternion has the norm {np.nanmax(norms):.3g}, not 1")
    return (quaternions / np.where(valid, norms, np.nan)[:, None]).ravel()
