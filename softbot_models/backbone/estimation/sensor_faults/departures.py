"""How far a sensor of the arm's shape reads from a run that no sensor has corrected."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.estimation.sensor_faults.heading import Heading, HeadingTracker
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, Markers, Sensor
from softbot_models.common import Array


class Departure(NamedTuple):
    """A sensor's last measurement beside the free run. Its parts are its groups of three rows."""

    step: int
    measured: Array  # as it came
    predicted: Array  # by the free run
    now: Array  # (parts, 3), the residual in tolerances; NaN where it is missing
    mean: Array  # (parts, 3), the same, smoothed
    abrupt: Array  # (parts,) of bool: whether it has just jumped
    repeats: Array  # (parts,) of bool: whether it reads exactly what it read before
    frozen: Array  # (parts,) of bool: whether it does so although the arm has moved
    rested: Array | None  # what the model expected as each repeat began
    heading: Heading | None  # of an IMU


@dataclass(frozen=True, eq=False)
class DepartureGauge:
    """Follows one sensor's departure, its repeats and its heading.

    Args:
        model: One with an arm.
        sensor: Markers, orientations or an IMU.
        smoothing: In s.
        jump: Tolerances by which a part must move between two samples to have jumped.
        moved: Tolerances by which the arm must move before a part that repeats is frozen.
        gap: In s without a value, after which an IMU may have restarted with another heading.
    """

    model: BackboneModel
    sensor: Sensor
    smoothing: float = 0.5
    jump: float = 2.5
    moved: float = 1.5
    gap: float = 1.0

    @cached_property
    def lever(self) -> float:
        """By how much (m) a bend moves the tip for each unit of the sensor's residual."""
        return 1.0 if isinstance(self.sensor, Markers) else (self.model.readout.length or 0.0) / 2

    @cached_property
    def tolerance(self) -> float:
        """By which a row of a sound sensor misses a free run, in the residual's unit."""
        noise = float(np.mean(self.sensor.noise_std))
        return math.hypot(noise, self.model.usual_error / self.lever)

    def after(
        self, last: Departure | None, step: int, measured: Array, free: Array, sure: Array | None
    ) -> Departure:
        """Return the departure of a measurement.

        Args:
            last: That of the one before.
            step: In which it was taken.
            measured: (values,); NaN where missing, but not everywhere.
            free: The free run's state at that time.
            sure: The corrected state at that time, if markers vouch for it.
        """
        sensor, readout = self.sensor, self.model.readout
        elapsed = max(step - last.step, 0.5) * self.model.time_step if last else math.inf
        last = last if elapsed < self.gap else None
        predicted = sensor.predict(readout, free)
        now, heading = sensor.residual(measured, predicted).reshape(-1, 3), None
        repeats = frozen = np.zeros(len(now), dtype=bool)
        rested = None
        if last and (same := measured == last.measured).any():
            repeats = same.reshape(len(now), -1).all(axis=1)
        if last and repeats.any():
            expected = predicted if sure is None else sensor.predict(readout, sure)
            kept = np.repeat(repeats & last.repeats, len(measured) // len(now))
            rested = expected if last.rested is None else np.where(kept, last.rested, expected)
            moves = lengths(sensor.residual(expected, rested).reshape(-1, 3))
            frozen = repeats & (last.frozen | (moves > self.moved * self.tolerance))
        if isinstance(sensor, Imu):
            turn = now[0, 2]
            if sure is not None:
                turn = sensor.residual(measured, sensor.predict(readout, sure))[2]
            heading = last.heading if last and last.heading else Heading(float(turn))
            if last and not frozen[0]:
                heading = self._headings.after(heading, float(turn), elapsed)
            now[0, 2] = heading.taken_off(now[0, 2])
        now = now / self.tolerance
        if last:
            abrupt = lengths(now - last.now) > self.jump
            mean = last.mean - math.expm1(-elapsed / self.smoothing) * (now - last.mean)
            mean = np.where(mean == mean, mean, last.mean)
        else:
            abrupt, mean = lengths(now) > self.jump, np.zeros(now.shape)
        return Departure(
            step, measured, predicted, now, mean, abrupt, repeats, frozen, rested, heading
        )

    def realigned(self, departure: Departure) -> Departure:
        """Return an IMU's departure with its turn about gravity put down to a new heading."""
        assert departure.heading is not None
        heading = Heading(departure.heading.angle + departure.now[0, 2] * self.tolerance)
        level = np.array([1.0, 1.0, 0.0])
        return departure._replace(
            now=departure.now * level, mean=departure.now * level, heading=heading
        )

    @cached_property
    def _headings(self) -> HeadingTracker:
        return HeadingTracker(2 * self.tolerance)


def lengths(parts: Array) -> Array:
    """Return the lengths (parts,) of rows (parts, k)."""
    return np.sqrt((parts * parts).sum(axis=1))
