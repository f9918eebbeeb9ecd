"""A cheap IMU at the tip of an arm that bends as a circular arc."""

import numpy as np
from scipy.spatial.transform import Rotation

LENGTH = 0.4


def swinging(seed, seconds=30.0, rest=2.0, rate=100, size=0.8):
    """Return the times, the true orientations, and the rates and accelerations as measured.

    The arm bends by ``size`` rad RMS, at 0.05 to 2 Hz, after ``rest`` seconds. The gyro has 0.5
    degrees/s of bias, 0.5 % of error in scale, and 0.01 degrees/s/sqrt(Hz) of noise.
    """
    rng = np.random.default_rng(seed)
    times, mount = np.arange(round(seconds * rate)) / rate, Rotation.random(random_state=seed)
    hertz = np.geomspace(0.05, 2, 8)[:, None] * rng.uniform(0.8, 1.2, (8, 2))
    phases, sizes = rng.uniform(0, 7, (8, 2)), 1 / np.hypot(1, hertz / 0.5)
    sizes *= size / np.sqrt(np.sum(sizes**2) / 2)

    def pose(at):
        start = np.clip((at - rest) / 2, 0, 1)[:, None] if rest else 1.0
        waves = np.sum(sizes * np.sin(2 * np.pi * hertz * at[:, None, None] + phases), axis=1)
        bend = np.c_[0.1 + waves * start**3 * (10 - 15 * start + 6 * start**2), 0 * at]
        angle = np.linalg.norm(bend, axis=1, keepdims=True)
        aside = np.cross(bend, [0, 0, 1]) * (1 - np.cos(angle)) / angle**2
        tip = LENGTH * (aside + [0, 0, 1] * np.sin(angle) / angle)
        return tip, Rotation.from_rotvec(bend) * mount

    (before, first), (tip, turn), (after, last) = (pose(times + h) for h in (-1e-3, 0, 1e-3))
    rates = (first.inv() * last).as_rotvec() / 2e-3 * rng.normal(1, 0.005, 3)
    rates += rng.normal(0, np.radians(0.5), 3) + rng.normal(0, 1.75e-4 * rate**0.5, rates.shape)
    force = turn.inv().apply((before - 2 * tip + after) / 1e-6 + [0, 0, 9.81])
    return times, turn, rates, force + rng.normal(0, 2e-3 * rate**0.5, force.shape)


def tilt_errors(true, found):
    """Return the angles in degrees between up as it is and as it was found, in the IMU's frame."""
    ups = [each.inv().apply([0, 0, 1]) for each in (true, found)]
    return np.degrees(2 * np.arcsin(np.linalg.norm(ups[0] - ups[1], axis=1) / 2))
