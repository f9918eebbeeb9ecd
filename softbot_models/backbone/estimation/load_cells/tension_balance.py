"""What the difference between measured and predicted tensions says of the forces on a rod."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from softbot_models import differences
from softbot_models.backbone.dynamics.force_port import RodSigns
from softbot_models.common import Array


class Balance(NamedTuple):
    """The rod's statics near one shape. F holds x, y, z of a force at each load point, in N."""

    of_tensions: Array  # (tendons, tendons) in m/N, B
    of_forces: Array  # (tendons, F) in m/N, A
    of_signs: Array  # (tendons, signs) in m/rad, the same for the sign of any load
    signs: Array  # (signs, F) in rad/N
    tip_moves: Array  # (3, F) in m/N, while the taut tendons hold


class Misfit(NamedTuple):
    """How much more each tendon is stretched than the model and the other tensions explain."""

    lengths: Array  # (tendons,) in m, y
    covariance: Array  # (tendons, tendons) in m^2, of y on an arm that nothing touches
    taut: Array  # (tendons,) of bool: where y is an equation, and not only a bound


@dataclass(eq=False)
class TensionBalance:
    """Compares load cells with a run from inputs alone, as lengths of tendon.

    Tensions that differ from the run's by dT, and outside forces F, bend the rod by
    dq = C (J' F - L' dT). C is its compliance without tendons, J the Jacobian of the forces' points
    and L that of the tendons' paths. A taut tendon of stiffness k, which has the slack g in the run
    and is shorter than there by z, then has

        y = B dT + g = A F + z,    B = 1 / k + L C L',    A = L C J'.

    For a slack one, A F + z <= y. Co-contraction gives a y that no F gives, so it is no touch.

    Args:
        physics: Of the rod, whose tendons are driven by position.
        arc_lengths: (points,) in m, at which the forces act. The last is the tip.
        noise: In N RMS, by which the cells missed the model in the fit.
        timing: In s, by which the motors may be ahead of the model or behind it.
        differential: The share of the noise that is an error of single tensions. The rest is an
            error of length, such as backlash and an encoder's steps give.
        friction: The share of each tension that the model may have wrong.
        softest: The least share of its elastic stiffness that its weight leaves the rod.
    """

    physics: RodSigns
    arc_lengths: Array
    noise: float
    timing: float
    differential: float = 0.3
    friction: float = 0.02
    softest: float = 0.3

    def __post_init__(self) -> None:
        rod = self.physics.rod
        self._stations, self._stiffnesses = (
            rod.stations(self.arc_lengths),
            rod.arm.tendon_stiffnesses,
        )
        self._of_signs = np.linalg.inv(self.physics.of_force)

    def near(self, q: Array, inputs: Array) -> Balance:
        """Return the statics at the rod's coordinates q (n,), under the tendons' inputs."""
        rod, stiffnesses = self.physics.rod, self._stiffnesses
        paths = differences.jacobian(rod.extensions, q)
        held = paths.T * (stiffnesses * (rod.tensions(q, inputs) > 0)) @ paths
        own = rod.terms(rod.layout.still(q, inputs)).stiffness - held
        gains, axes = scipy.linalg.eigh(0.5 * (own + own.T), rod.elastic_stiffness)
        gains = np.maximum(gains, self.softest)
        of_loads = paths @ axes / gains @ axes.T
        points = self._stations.jacobians(q)[0].reshape(-1, len(q))
        bends = axes @ np.linalg.solve(np.diag(gains) + axes.T @ held @ axes, axes.T @ points.T)
        return Balance(
            np.diag(1 / stiffnesses) + of_loads @ paths.T,
            of_loads @ points.T,
            of_loads @ self._of_signs,
            self.physics.of_force @ points.T,
            points[-3:] @ bends,
        )

    def misfit(
        self, balance: Balance, measured: Array, predicted: Array, slack: Array, speeds: Array
    ) -> Misfit:
        """Return y for one sample. Each argument after the first has a value for each tendon.

        Args:
            balance: Near the run's shape.
            measured: In N; exactly 0 for a slack tendon, and NaN where it is not known.
            predicted: In N, the run's.
            slack: In m, the run's.
            speeds: In m/s, of the motors.
        """
        unknown, of_tensions = np.isnan(measured), balance.of_tensions
        measured = np.where(unknown, predicted, measured)
        lengths, taut = of_tensions.dot(measured - predicted) + slack, measured > 0
        of_each = (self.differential * self.noise) ** 2 + (self.friction * measured) ** 2
        of_each[unknown] = (100 * self.noise) ** 2
        own = (self.noise / self._stiffnesses) ** 2 + (self.timing * speeds) ** 2
        own += np.where(taut, 0.0, np.maximum(lengths, 0.0)) ** 2
        return Misfit(lengths, (of_tensions * of_each).dot(of_tensions.T) + np.diag(own), taut)
