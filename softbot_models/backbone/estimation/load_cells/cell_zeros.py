"""The zeros of load cells and of their tendons, which drift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from softbot_models.backbone.estimation.ageing.drift import BOUND
from softbot_models.backbone.estimation.kalman.ekf import Ekf
from softbot_models.backbone.estimation.load_cells.tension_balance import Balance, Misfit
from softbot_models.common import Array
from softbot_models.rod import Arm


@dataclass(eq=False)
class CellZeros:
    """A Kalman filter of x = [z; b]: a tendon is shorter by z (m), and its cell reads b (N) more.

    A taut tendon gives y = z + B b, in the terms of ``TensionBalance``, and a slack one's cell
    reads b. What the tendons of a section share shows at once, as co-contraction. Their differences
    bend the arm, hardly change a tension, and are found only as far as the cells' zeros are.

    Args:
        arm: Driven by position.
        noise: In N RMS, by which the cells missed the model in the fit.
        shared: The prior's deviation of what all z share, as a share of a motor's range; and of
            what those of one section share beside that.
        single: The same, of each z on its own.
        cells: The same, of b, as a share of the noise.
        drift_time: In s, in which x may move by those deviations.
        alike: In s, for which the model's own errors stay alike.
    """

    arm: Arm
    noise: float
    shared: float = 0.005
    single: float = 0.0015
    cells: float = 1.0
    drift_time: float = 300.0
    alike: float = 1.0

    def __post_init__(self) -> None:
        spans = np.abs(np.subtract(*self.arm.pulled(self.arm.input_range)))
        self._count, self._bounds, span = len(spans), BOUND * spans, spans.mean()
        self._eye = np.eye(self._count)
        sections = np.equal.outer(self.arm.tendon_ends, self.arm.tendon_ends)
        together, self._means = 1.0 + sections, sections / sections.sum(axis=1, keepdims=True)
        tendons = (self.shared * span) ** 2 * together + (self.single * span) ** 2 * self._eye
        self._prior = scipy.linalg.block_diag(tendons, (self.cells * self.noise) ** 2 * self._eye)

    def start(self, tendons: Array) -> Ekf:
        """Return the prior, around these z (tendons,) in m."""
        return Ekf(np.append(tendons, np.zeros(self._count)), self._prior)

    def shared_part(self, zeros: Ekf) -> Array:
        """Return each tendon's section's mean of z in m. The rest holds the model's own error."""
        return self._means.dot(zeros.mean[: self._count])

    def doubt(self, zeros: Ekf, balance: Balance, taut: Array) -> Array:
        """Return the covariance (tendons, tendons) in m^2 that the zeros add to y."""
        return zeros.project(self._jacobian(balance, taut))

    def after(
        self, zeros: Ekf, balance: Balance, misfit: Misfit, idle: Array, elapsed: float
    ) -> Ekf:
        """Return the zeros after a sample of an arm that nothing touches.

        Args:
            zeros: So far.
            balance: Of the sample.
            misfit: Its y, with those zeros taken off.
            idle: (tendons,) in N, what the cells of tendons that are surely slack read beyond b;
                NaN for the others.
            elapsed: In s since the last sample.
        """
        count, repeats = self._count, max(self.alike / elapsed, 1.0)
        jacobian = np.vstack(
            [self._jacobian(balance, misfit.taut), np.eye(count, 2 * count, count)]
        )
        noise = scipy.linalg.block_diag(misfit.covariance, (0.1 * self.noise) ** 2 * self._eye)
        residual = np.append(np.where(misfit.taut, misfit.lengths, np.nan), idle)
        room = np.maximum(1 - zeros.covariance.diagonal() / self._prior.diagonal(), 0.0) ** 0.5
        growth = elapsed / self.drift_time * self._prior * room * room[:, None]
        zeros = Ekf(zeros.mean, zeros.covariance + growth)
        innovation = zeros.innovation(residual, jacobian, 0.0)
        zeros = zeros.update(
            innovation._replace(covariance=innovation.covariance + repeats * noise)
        )
        tendons = zeros.mean[:count].clip(-self._bounds, self._bounds)
        return Ekf(np.append(tendons, zeros.mean[count:]), zeros.covariance)

    def _jacobian(self, balance: Balance, taut: Array) -> Array:
        return np.concatenate([self._eye, balance.of_tensions * taut], axis=1)
