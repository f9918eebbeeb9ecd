"""The moves that come from a drive which is quicker or slower than at the fit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models import differences
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.force_port import RodSigns
from softbot_models.backbone.estimation.touch.leniency import Agitation
from softbot_models.backbone.estimation.touch.moves import Sensitivity, norm
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


class Timing(NamedTuple):
    """What has been learnt of the drive's timing."""

    rates: Array  # (3, tendons): those of the tendons' inputs, over each of three times
    leads: Array  # (3,) in s, by which the real drive is ahead in each
    covariance: Array  # (3, 3) of those
    doubt: float = 0.0  # m, by which the moves that they give may be wrong


def drive_lag(model: BackboneModel) -> float:
    """Return about the time (s) in which the model's own drive follows; 0 for measured inputs."""
    system = model.system
    return system.drive.settling_time / 3 if isinstance(system, ActuatedDynamics) else 0.0


@dataclass(eq=False)
class DriveTiming:
    """Where commands are the only inputs, nothing measures when the drive follows them.

    An error of its lag or dead time moves the markers by m = G sum(a_k r_k). G holds their moves
    for each tendon's input, and r_k are the inputs' rates, smoothed over three times. A Kalman
    filter learns the leads a_k. An obstacle also holds the arm back, but it does so suddenly,
    where the drive does in every move.

    Args:
        model: A model with a rod, behind an actuator that lags.
        physics: Of that rod.
        usual: In m, the moves that the model's other errors commonly give.
        alike: In s, for which those stay alike.
        dead_time: In s, by which the drive's may be off. Its lag may be off by its own size.
        inexact: The share of the moves m that slack and friction may add to them or take away.
        deviations: Of the moves m, that count as doubt.
        memory: The travel of the inputs, in ranges, after which the leads are as unknown as at
            the start unless markers confirm them.
    """

    model: BackboneModel
    physics: RodSigns
    usual: float
    alike: float = 0.15
    dead_time: float = 0.03
    inexact: float = 0.4
    deviations: float = 2.0
    memory: float = 1000.0

    def __post_init__(self) -> None:
        rod, lag = self.physics.rod, drive_lag(self.model)
        self._times = np.array([[0.0], [0.5 * lag], [2 * lag]])
        self._prior = np.eye(3) * ((lag + self.dead_time) / 2) ** 2
        levers = differences.jacobian(rod.extensions, np.zeros(self.physics.of_force.shape[1]))
        gains = rod.arm.tendon_stiffnesses[:, None] if rod.arm.motor_driven else 1.0
        self._signs = -(gains * levers).dot(self.physics.of_force.T)  # (tendons, signs)

    def update(
        self,
        before: Timing | None,
        agitation: Agitation,
        sensitivity: Sensitivity,
        moves: Array,
        elapsed: float,
        learns: bool,
    ) -> tuple[Timing, Array]:
        """Return the timing after a sample of the moves, and the moves that it leaves."""
        rates, leads, covariance, _ = before or Timing(0 * self._times, np.zeros(3), self._prior)
        rates = rates + elapsed / (self._times + elapsed) * (agitation.rates - rates)
        of_leads = rates.dot(self._signs).dot(sensitivity.of_signs.T)  # (3, moves)
        expected, normal = leads.dot(of_leads), of_leads.dot(of_leads.T)
        left, inexact = moves - expected, self.inexact * norm(expected)
        doubt = inexact + self.deviations * math.sqrt(abs(np.vdot(covariance, normal)))
        if learns:
            variance = (self.usual**2 + inexact**2 + left.dot(left)) * self.alike / elapsed
            covariance = covariance + agitation.speed * elapsed / self.memory * self._prior
            covariance = np.linalg.inv(np.linalg.inv(covariance) + normal / variance)
            leads = leads + covariance.dot(of_leads.dot(left)) / variance
        return Timing(rates, leads, covariance, doubt), left
