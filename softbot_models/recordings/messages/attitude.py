"""The orientation of an IMU on an arm, from its rates and its acceleration.

The rates are integrated, which gives a frame that hardly turns. In that frame the acceleration is
gravity plus the arm's own, and the arm's own averages out, since it cannot go anywhere. A Kalman
filter does this averaging, so that it is as short as the uncertainty allows. Its states are the
horizontal position p and velocity v, the errors e of the tilt, and the gyro's bias b:

    p' = v        v' = (R a + e x R a)_xy        e' = -(R b)_xy

Here R is the orientation and a the acceleration. It measures p = 0 to within the arm's reach. At
rest it also measures v = 0, and takes the rate about the vertical for bias.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from softbot_models.common import Array

GRAVITY = 9.81  # m/s^2
_BLOCK = 0.1  # s between corrections
_MAX_GAP = 0.25  # s without rates, after which the tilt is found anew
_REACH, _SWING = 0.15, 2.0  # m by which an IMU strays from its mean position, and s for how long
_SPEED = 0.5  # m/s that it may have at the start
_FIRST_TILT, _KNOWN_TILT = 0.5, math.radians(1.0)  # rad; at the start, and before any is given
_BIAS, _BIAS_WALK = 0.02, 5e-5  # rad/s at the start, and its growth in one second
_RATE_NOISE, _RATE_ERROR = 2e-4, 2e-3  # rad in one second, and more for each rad/s
_ACCELERATION_NOISE = 0.01  # m/s in one second
_REST_BLOCKS = 5
_REST_RATES, _REST_ACCELERATION = 0.01, 0.08  # rad/s and m/s^2 within which blocks agree at rest
_REST_SPEED, _REST_RATE = 0.005, 0.003  # m/s and rad/s that may be left then
_P, _V, _E, _B = slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 9)

_Turn = tuple[float, float, float, float]


class AttitudeFilter:
    """Follows one IMU. Its heading starts anywhere, and drifts.

    Attributes:
        why_unknown: Why no orientation is given, for as long as none is.
    """

    def __init__(self) -> None:
        self.why_unknown = ""
        self._turn: _Turn = (0.0, 0.0, 0.0, 1.0)
        self._bias = [0.0, 0.0, 0.0]
        self._rates: Sequence[float] = ()
        self._stamp: int | None = None
        self._covariance = np.diag([0.0] * 6 + [_BIAS**2] * 3)

    def add(self, stamp: int, rates: Sequence[float], acceleration: Sequence[float]) -> list[float]:
        """Return x, y, z, w of the IMU in a world with z up; nothing until up is known to 1 degree.

        Args:
            stamp: Of the sample, in ns.
            rates: (3,) in rad/s, in the IMU's frame.
            acceleration: (3,) in m/s^2, in the IMU's frame; +g along up at rest.
        """
        step = math.inf if self._stamp is None else (stamp - self._stamp) / 1e9
        if abs(step) > _MAX_GAP:
            self._start(acceleration)
        elif step <= 0:
            return []
        else:
            mean = [(a + b) / 2 for a, b in zip(rates, self._rates, strict=True)]
            angles = [(rate - bias) * step for rate, bias in zip(mean, self._bias, strict=True)]
            self._turn = _product(self._turn, _from_angles(*angles))
            upright = _rotated(self._turn, acceleration)
            self._block.append((step, *mean, *acceleration, *upright))
            self._elapsed += step
            if self._elapsed > _BLOCK - step / 2:
                self._correct()
        self._stamp, self._rates = stamp, rates
        return [] if self.why_unknown else list(self._turn)

    def _start(self, acceleration: Sequence[float]) -> None:
        """Take the acceleration for up, and keep the heading and the bias."""
        x, y, z = _rotated(self._turn, acceleration)
        angle, around = math.atan2(math.hypot(x, y), z), math.atan2(-x, y)
        level = _from_angles(angle * math.cos(around), angle * math.sin(around), 0.0)
        self._turn = _product(level, self._turn)
        bias = self._covariance[_B, _B]
        self._covariance = np.diag(np.repeat([_REACH, _SPEED, _FIRST_TILT, 0], [2, 2, 2, 3]) ** 2)
        self._covariance[_B, _B] = bias
        self._motion = np.zeros(4)
        self._block: list[tuple[float, ...]] = []
        self._means: deque[Array] = deque(maxlen=_REST_BLOCKS)
        self._elapsed, self._gravity = 0.0, math.hypot(x, y, z)
        self.why_unknown = "it has not found up yet, which takes 0.6 s at rest and 15 s in motion"

    def _correct(self) -> None:
        block, time = np.array(self._block), self._elapsed
        self._block, self._elapsed = [], 0.0
        mean = block[:, 0] @ block[:, 1:] / time
        rates, upright = mean[:3] - self._bias, mean[6:]
        self._means.append(mean[:6])
        self._gravity += 0.05 * (math.hypot(*upright) - self._gravity)
        axes = np.array([_rotated(self._turn, axis) for axis in np.eye(3).tolist()]).T
        covariance = self._predicted(time, axes, upright, math.hypot(*rates))
        state = np.concatenate([self._motion, np.zeros(5)])
        state[_P] += time * (state[_V] + time / 2 * upright[:2])
        state[_V] += time * upright[:2]
        rows, measured = np.eye(5, 9), np.array([0, 0, 0, 0, axes[2] @ rates])
        rows[4] = [*[0] * 6, *axes[2]]
        noise = np.array([_REACH**2 * _SWING / time] * 2 + [_REST_SPEED**2] * 2 + [_REST_RATE**2])
        used = slice(5 if self._at_rest(rates, covariance) else 2)
        rows, cross = rows[used], rows[used] @ covariance
        gain = np.linalg.solve(cross @ rows.T + np.diag(noise[used]), cross).T
        state += gain @ (measured[used] - rows @ state)
        covariance -= gain @ cross
        self._covariance, self._motion = (covariance + covariance.T) / 2, state[:4]
        self._bias = (self._bias + state[_B]).tolist()
        x, y, z, w = _product(_from_angles(float(state[4]), float(state[5]), 0.0), self._turn)
        length = math.hypot(x, y, z, w)
        self._turn = x / length, y / length, z / length, w / length
        if not 0.5 < self._gravity / GRAVITY < 2:
            self.why_unknown = "its acceleration does not average to g, so it is not in m/s^2"
        elif covariance[_E, _E].diagonal().max() < _KNOWN_TILT**2:
            self.why_unknown = ""

    def _predicted(self, time: float, axes: Array, upright: Array, rate: float) -> Array:
        """Return the covariance after a block."""
        change = np.zeros((9, 9))
        change[_P, _V] = time * np.eye(2)
        change[2, 5], change[3, 4] = time * upright[2], -time * upright[2]
        change[_E, _B] = -time * axes[:2]
        step = np.eye(9) + change + change @ change / 2
        noise = [0.0, _ACCELERATION_NOISE, _RATE_NOISE + _RATE_ERROR * rate, _BIAS_WALK]
        added = np.diag(time * np.repeat(noise, [2, 2, 2, 3]) ** 2)
        return np.asarray(step @ self._covariance @ step.T + added)

    def _at_rest(self, rates: Array, covariance: Array) -> bool:
        """Whether the readings are steady, and the rates no more than the bias may be."""
        if len(self._means) < _REST_BLOCKS:
            return False
        spread = np.ptp(self._means, axis=0)
        allowed = _REST_RATES + 3 * np.sqrt(covariance[_B, _B].diagonal())
        steady = spread[:3].max() < _REST_RATES and spread[3:].max() < _REST_ACCELERATION
        return bool(steady and (np.abs(rates) < allowed).all())


def _from_angles(x: float, y: float, z: float) -> _Turn:
    angle = math.hypot(x, y, z)
    factor = math.sin(angle / 2) / angle if angle else 0.5
    return x * factor, y * factor, z * factor, math.cos(angle / 2)


def _product(first: _Turn, second: _Turn) -> _Turn:
    (a, b, c, d), (x, y, z, w) = first, second
    return (
        d * x + a * w + b * z - c * y,
        d * y + b * w + c * x - a * z,
        d * z + c * w + a * y - b * x,
        d * w - a * x - b * y - c * z,
    )


def _rotated(turn: _Turn, vector: Sequence[float]) -> tuple[float, float, float]:
    (a, b, c, d), (x, y, z) = turn, vector
    u, v, w = 2 * (b * z - c * y), 2 * (c * x - a * z), 2 * (a * y - b * x)
    return x + d * u + b * w - c * v, y + d * v + c * u - a * w, z + d * w + a * v - b * u
