"""Fitting stiffness, gravity and the capture frame to poses, from any start."""

from __future__ import annotations

from functools import cache
from itertools import product

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.transform import Rotation

from softbot_models.backbone.identification.first_guess.poses import Poses
from softbot_models.backbone.identification.first_guess.static_arm import StaticArm, Trial
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.registration import moved, typical_distance
from softbot_models.common import Array

_STIFFNESSES = (1.0, 0.7, 1.4, 0.5, 2.0, 0.3, 3.3)
_MAX_FACTOR = 5.0  # of the stiffness, either way
_LEAST_NOISE = 1e-3  # of the length; the coarse rod is no better
_MAX_INDEPENDENT = 80  # errors. Those of a model are alike from pose to pose.
_OUTLIER = 3.0  # typical distances, the scale of the Cauchy loss
_EVALUATIONS = 8
_SCALE = 100.0  # of the finite differences
# The unknowns: log stiffness, a turn of gravity, a turn and a shift of the frame, and the faults.
_GRAVITY, _TURN, _SHIFT, _FAULTS = slice(1, 3), slice(3, 6), slice(6, 9), slice(9, None)


def scan_stiffness(arm: StaticArm, poses: Poses, gravity: Array) -> Trial:
    """Return the best of a few stiffnesses under a gravity (3,) in m/s^2, each in its own frame."""
    # The shape of a motor-driven arm hardly depends on its stiffness.
    factors = _STIFFNESSES[:1] if arm.drawing.motor_driven else _STIFFNESSES
    return min((arm.trial(poses, k, gravity) for k in factors), key=lambda trial: trial.error)


def scan_gravity(arm: StaticArm, poses: Poses, start: Trial) -> Trial:
    """Return the best trial with gravity along any axis of the base, or as in ``start``."""
    size = np.linalg.norm(arm.gravity)
    if not size or not np.isfinite(start.error):
        return start
    axes = size * np.vstack([np.eye(3), -np.eye(3)]) + 0.0
    trials = [arm.trial(poses, k, g) for k, g in product({1.0, start.stiffness}, axes)]
    best = min(trials, key=lambda trial: trial.error)
    return min(start, best, scan_stiffness(arm, poses, best.gravity), key=lambda trial: trial.error)


class StaticFit:
    """Robust least squares on poses, which allows for the usual faults of a built arm.

    The cost is chi^2 = w sum(cauchy(|e| / s)) + |a|^2 + (log k / s_k)^2, where e is a marker's
    error after the faults a, which act linearly, s is the typical error of the best fit, w
    discounts errors that are not independent, and k is the stiffness. Without the faults, a turn of
    the frame or of gravity would stand in for a misplaced hole or a bent backbone.

    Args:
        arm: The drawing.
        poses: What is fitted.
        start: A trial near the best, with a finite error.
    """

    def __init__(self, arm: StaticArm, poses: Poses, start: Trial) -> None:
        self._arm, self._poses = arm, poses
        self._seen = np.isfinite(poses.markers[..., 0])
        self._faults = arm.tolerances(poses.inputs, start)[self._seen]
        independent = min(2 * self._seen.any(axis=1).sum(), _MAX_INDEPENDENT)
        self._weight = np.sqrt(independent / self._seen.sum())
        self._least_noise = _LEAST_NOISE * arm.drawing.length
        #: In m, the typical error of the freest fit, after the faults.
        self.noise = max(start.error, self._least_noise)
        #: The fit with gravity and frame both free.
        self.freest = start
        for _ in range(2):
            self.freest, _, noise = self._solve(self.freest, True, True)
            self.noise = max(noise, self._least_noise)

    def refine(self, start: Trial, free_frame: bool) -> tuple[Trial, float]:
        """Return the best trial under the gravity of ``start``, and its chi^2."""
        return self._solve(start, False, free_frame)[:2]

    def refine_gravity(self, start: Trial, free_frame: bool) -> tuple[Trial, float]:
        """Return the best trial near ``start`` with gravity in any direction, and its chi^2."""
        return self._solve(start, True, free_frame)[:2]

    def _solve(
        self, start: Trial, free_gravity: bool, free_frame: bool
    ) -> tuple[Trial, float, float]:
        """Return the trial, its chi^2, and the mean error (m) that the faults leave."""
        arm, measured = self._arm, self._poses.markers[self._seen]
        length, limit = arm.drawing.length, np.log(_MAX_FACTOR)
        across = null_space(start.gravity[None])[:, :2]
        values = np.zeros(_FAULTS.start + self._faults.shape[-1])
        free, spreads = np.ones(len(values), dtype=bool), np.full(len(values), np.inf)
        values[0], spreads[0] = np.log(start.stiffness), 0.2 if arm.drawing.motor_driven else 0.7
        free[_GRAVITY] = free_gravity and start.gravity.any()
        free[_TURN] = free[_SHIFT] = free_frame
        spreads[_FAULTS] = 1.0

        @cache
        def shapes(log_stiffness: float, *turn: float) -> tuple[float, Array, Array]:
            stiffness = float(np.exp(np.clip(log_stiffness, -limit, limit)))
            gravity = Rotation.from_rotvec(across @ turn).as_matrix() @ start.gravity
            return stiffness, gravity, arm.markers(self._poses.inputs, stiffness, gravity)

        def frame(values: Array) -> Array:
            motion = np.eye(4)
            motion[:3, :3] = Rotation.from_rotvec(values[_TURN]).as_matrix()
            motion[:3, 3] = length * values[_SHIFT]
            return start.frame @ motion

        def errors(values: Array) -> Array:
            nominal = shapes(*values[: _GRAVITY.stop])[2][self._seen]
            markers = moved(frame(values), nominal + self._faults @ values[_FAULTS])
            return np.nan_to_num(markers - measured, nan=length)[:, None]

        noise = Noise(_OUTLIER * self.noise, self.noise / self._weight)
        fit = Fit(Problem.differenced(errors, _SCALE), values, free, spreads, [noise])
        fit = fit.minimised(_EVALUATIONS)
        stiffness, gravity, nominal = shapes(*fit.values[: _GRAVITY.stop])
        error = typical_distance(moved(frame(fit.values), nominal), self._poses.markers)
        distances = np.linalg.norm(fit.errors[0], axis=-1)
        left = float(np.minimum(distances, np.percentile(distances, 85)).mean())
        return Trial(stiffness, gravity, frame(fit.values), error), fit.chi_square, left
