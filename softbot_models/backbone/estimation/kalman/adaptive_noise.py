"""Raising the filter's noise when the arm or a sensor does worse than it did in the fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from softbot_models.backbone.estimation.kalman.ekf import WeightedInnovation
from softbot_models.common import Array


class SensorNoise(NamedTuple):
    """What has been learnt of one sensor, in units of its stated noise."""

    scale: float = 1.0  # of its variance
    misfit: float = 0.0  # the variance on each row of an error that no correction removes
    left: Array | None = None  # what the last correction left of the residual


@dataclass(frozen=True)
class AdaptiveNoise:
    """Covariance matching: Q follows the part of an innovation that the state explains, R the rest.

    With a part's ratio to its expected size, its scale is multiplied by rate^(ratio - neutral).
    A neutral ratio above 1 lets a scale sink back to 1, the fit's value, and never below.

    Args:
        process_rate: That rate for the scale of Q.
        process_neutral: Its neutral ratio.
        most_process: Its upper bound.
        sensor_rate: That rate for the scale of R.
        sensor_neutral: Its neutral ratio.
        most_sensor: Its upper bound.
        most_ratio: At which a ratio is cut off, so that one measurement cannot do much.
        memory: The weight of the latest measurement in the misfit.
        lasting: The share of a sudden force's variance by which forces then change in each step.
        inflated: The scale of Q above which sudden forces count as expected.
        agile: The least scale of Q while a force is known to act.
    """

    process_rate: float = 1.25
    process_neutral: float = 1.25
    most_process: float = 1e9
    sensor_rate: float = 1.1
    sensor_neutral: float = 1.2
    most_sensor: float = 2500.0
    most_ratio: float = 10.0
    memory: float = 0.05
    lasting: float = 0.3
    inflated: float = 1000.0
    agile: float = 10.0

    def update(
        self, process: float, noise: SensorNoise, weights: WeightedInnovation, variance: float
    ) -> tuple[float, SensorNoise]:
        """Return the scale of Q and the sensor's noise, after an innovation with R = variance I."""
        weighted, misfit = weights.weighted, noise.misfit
        square = float(weighted.dot(weighted))
        expected = max(weights.rows - variance * weights.trace, 1e-9)
        explained = min(max((weights.nis - variance * square) / expected, 0.0), self.most_ratio)
        process *= self.process_rate ** (explained - self.process_neutral)
        unexplained = min(square / weights.trace, self.most_ratio)
        scale = noise.scale * self.sensor_rate ** (unexplained - self.sensor_neutral)
        # Noise is new each time, so what two residuals in a row share is the model's.
        left = variance * weighted
        if noise.left is not None:
            misfit += self.memory * (float(left.dot(noise.left)) / weights.rows - misfit)
        scale = min(max(scale, 1.0), self.most_sensor)
        return min(max(process, 1.0), self.most_process), SensorNoise(scale, misfit, left)

    def after_force(self, process: float, size: float) -> float:
        """Return the scale of Q after a sudden force whose variance is ``size`` times Q."""
        return min(max(process, self.lasting * size), self.most_process)

    def after_misfit(self, noise: SensorNoise) -> SensorNoise:
        """Return twice the noise, for a sensor that keeps missing every state of the model."""
        return noise._replace(scale=min(4 * noise.scale, self.most_sensor))
