"""An IMU's orientation as a sensor."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.readout.base import Readout
from softbot_models.backbone.sensors.quaternions import product, turn_between
from softbot_models.backbone.sensors.sensor import MOUNTING, Sensor
from softbot_models.common import Array
from softbot_models.parameters import Parameter, components
from softbot_models.rod import Arm

_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False, kw_only=True)
class Imu(Sensor):
    """Measures Rz(heading) U R(s) M as x, y, z, w, for a heading that is unknown and drifts.

    U turns the base frame upright, R(s) is the cross-section that carries the IMU, and M the IMU in
    that cross-section. The residual, in rad, is the tilt about the upright base's x and y, which
    no heading changes, and then the heading.

    Args:
        arc_length: In m.
        mounting: The rotation vector of M, in rad.
        gravity: In m/s^2 in the base frame.
    """

    arc_length: float
    mounting: tuple[float, ...] = (0.0, 0.0, 0.0)
    gravity: tuple[float, ...] = (0.0, 0.0, -9.81)
    noise_std: float | Array = 0.005

    group_size = 3

    @cached_property
    def arc_lengths(self) -> Array:
        """(1,) in m, where it sits."""
        return np.array([self.arc_length])

    def predict(self, readout: Readout, states: Array) -> Array:
        section = readout.orientations(states, self.arc_lengths)[..., 0, :]
        return product(self._upright, product(section, self._mounting))

    def residual(self, measured: Array, predicted: Array) -> Array:
        return turn_between(measured, predicted, tilt_first=True)

    @staticmethod
    def turned(values: Array, angle: float) -> Array:
        """Return readings (..., 4) after a turn of the IMU's world about up, in rad."""
        return product(np.array([0.0, 0.0, math.sin(angle / 2), math.cos(angle / 2)]), values)

    def jacobian(self, readout: Readout, state: Array) -> Array:
        return self.shape_jacobian(readout, state)

    def centred(self, residuals: Array) -> Array:
        turns, result = np.exp(1j * residuals[:, 2]), residuals.copy()
        result[:, 2] = np.angle(turns * np.nansum(turns).conjugate())
        return result

    def parameters(self) -> tuple[Parameter, ...]:
        return *components("mounting", 3, MOUNTING, "rad"), Parameter("latency", 0.02, unit="s")

    def placed(self, arm: Arm, capture: Capture) -> Imu:
        return replace(self, gravity=tuple(arm.gravity))

    def remounted(self, turn: Rotation) -> Imu:
        mounting = (turn * Rotation.from_rotvec(self.mounting)).as_rotvec()
        return replace(self, mounting=tuple(mounting.tolist()))

    def aligned(self, readout: Readout, states: Array, measured: Array) -> Imu:
        """M turns up as the IMU sees it, y^-1 z, into up as the cross-section does."""
        seen = np.isfinite(measured).all(axis=1)
        sections = replace(self, mounting=(0.0, 0.0, 0.0)).predict(readout, states[seen])
        ups = (Rotation.from_quat(each).inv().apply(_UP) for each in (sections, measured[seen]))
        return replace(self, mounting=tuple(Rotation.align_vectors(*ups)[0].as_rotvec().tolist()))

    @cached_property
    def _mounting(self) -> Array:
        return np.asarray(Rotation.from_rotvec(self.mounting).as_quat())

    @cached_property
    def _upright(self) -> Array:
        """U: the shortest turn, after half a turn about x if the base's z points down."""
        x, y, z = self.gravity
        flip = np.eye(4)[0 if z > 0 else 3]
        turn = np.array([y if z > 0 else -y, x, 0.0, np.linalg.norm(self.gravity) + abs(z) + 1e-12])
        return product(turn / np.linalg.norm(turn), flip)
