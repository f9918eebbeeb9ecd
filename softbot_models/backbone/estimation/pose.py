"""Correcting a pose at rest from the markers that were seen at it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_ITERATIONS = 3
_PROBE = 0.05  # standard deviations of an error
_GATE = 6.0  # standard deviations of a marker


class CorrectedPose(NamedTuple):
    """The result of ``corrected_pose``."""

    state: Array
    tip_covariance: Array  # (3, 3) m^2
    glitches: int  # markers that were left out


def uncertain_poses(
    model: BackboneModel, state: Array, inputs: Array
) -> tuple[int, Callable[[Array], Array]]:
    """Return the number of a pose's independent errors, and what maps rows of them to states.

    The errors are in standard deviations. They are the model's unknown forces, under which the
    pose settles anew; a model without any has the states of its error model.
    """
    errors, layout = model.errors, model.readout.layout
    assert errors is not None
    to_forces = errors.inject[layout.forces]
    inject = to_forces if len(to_forces) else errors.inject
    variances, axes = np.linalg.eigh(inject @ errors.start_covariance @ inject.T)
    root = (axes * np.sqrt(np.abs(variances)))[:, variances > 1e-12 * variances[-1]].T

    def shifted(rows: Array) -> Array:
        poses = state + rows @ root
        poses[:, layout.rates] = 0.0
        return poses

    def loaded(rows: Array) -> Array:
        starts = np.tile(state, (len(rows), 1))
        starts[:, layout.forces] = rows @ root
        return np.array([model.system.settle(start, inputs[None])[0] for start in starts])

    return len(root), loaded if len(to_forces) else shifted


def corrected_pose(
    model: BackboneModel, state: Array, inputs: Array, markers: Array, noise: float
) -> CorrectedPose | None:
    """Return the pose whose errors d, in standard deviations, explain the markers y best.

    Gauss-Newton steps minimise |y - markers(d)|^2 / noise^2 + |d|^2.

    Args:
        model: A model with an error model.
        state: Its pose from inputs alone.
        inputs: (inputs,) that hold that pose.
        markers: (3 x markers,) in m in the capture frame; NaN where hidden.
        noise: Of the markers, in m on each axis.

    Returns:
        None if too few markers fit any pose of the model.
    """
    errors = model.errors
    assert errors is not None
    count, poses_at = uncertain_poses(model, state, inputs)
    used = np.isfinite(markers)
    seen = int(used.sum())
    probes = _PROBE * np.eye(count + 1, count, -1)
    while count and 2 * used.sum() > seen:
        estimate = np.zeros(count)
        for _ in range(_ITERATIONS):
            poses = poses_at(estimate + probes)
            predicted = model.markers(poses).reshape(count + 1, -1)[:, used] / noise
            jacobian = (predicted[1:] - predicted[0]).T / _PROBE
            posterior = np.linalg.inv(np.eye(count) + jacobian.T @ jacobian)
            innovation = markers[used] / noise - predicted[0] + jacobian @ estimate
            estimate = posterior @ jacobian.T @ innovation
        pose = poses_at(estimate[None])
        misses = np.where(used, markers - model.markers(pose).ravel(), 0.0).reshape(-1, 3)
        misses = np.linalg.norm(misses, axis=1)
        fits = misses.max() <= max(_GATE * noise, errors.glitch)
        if fits and model.system.in_range(pose, inputs[None])[0]:
            tips = model.readout.tip(poses)
            to_tip = (tips[1:] - tips[0]).T / _PROBE
            covariance = to_tip @ posterior @ to_tip.T + errors.tip_floor**2 * np.eye(3)
            return CorrectedPose(pose[0], covariance, (seen - int(used.sum())) // 3)
        used &= np.repeat(misses < misses.max(), 3)
    return None
