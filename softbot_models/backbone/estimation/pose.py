"""Correcting a pose at rest from what was measured at it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from softbot_models import differences
from softbot_models.backbone.estimation.kalman.channel import SensorChannel
from softbot_models.backbone.estimation.kalman.ekf import Ekf
from softbot_models.backbone.model import POSE_WINDOW, BackboneModel
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array


class CorrectedPose(NamedTuple):
    """The result of ``corrected_pose``."""

    state: Array
    tip_covariance: Array  # (3, 3) m^2
    outliers: int  # groups that were left out
    sensors: tuple[str, ...]  # the names of those that measured it


class Poses:
    """The poses of a settled model's stream. Each is corrected by its own measurements alone."""

    def __init__(self) -> None:
        self.corrected: CorrectedPose | None = None  # the stream's state, until its next step
        self._free = np.empty(0)  # that pose from inputs alone
        self._newest: dict[str, tuple[int, SensorChannel, Array]] = {}

    def note(self, channel: SensorChannel, stamp: int, values: Array) -> None:
        """Keep a sensor's newest values, with their stamp in ns."""
        self._newest[channel.sensor.name] = stamp, channel, values

    def forget(self) -> None:
        """Drop all values that were noted."""
        self._newest.clear()

    def uncorrected(self, model: BackboneModel, state: Array) -> Array:
        """Return the state from which the next pose settles, given the stream's."""
        start = (self._free if self.corrected else state).copy()
        start[model.readout.layout.forces] = 0.0
        return start

    def correct(self, model: BackboneModel, stamp: int, state: Array, inputs: Array) -> None:
        """Set ``corrected`` for a pose at a stamp (ns); the rest is as for ``corrected_pose``."""
        measurements = [
            (channel, values)
            for taken, channel, values in self._newest.values()
            if abs(taken - stamp) <= POSE_WINDOW * 1e9
        ]
        self._free = state
        self.corrected = (
            corrected_pose(model, state, inputs, measurements) if measurements else None
        )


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
    model: BackboneModel,
    state: Array,
    inputs: Array,
    measurements: Sequence[tuple[SensorChannel, Array]],
    iterations: int = 3,
    probe: float = 0.05,
) -> CorrectedPose | None:
    """Return the pose whose errors d ~ N(0, I) explain the measurements best, by an iterated EKF.

    The group that misses most is left out, and the search repeated, until all the others fit.

    Args:
        model: A model with an error model.
        state: Its pose from inputs alone.
        inputs: (inputs,) that hold that pose.
        measurements: Each sensor's channel with its values; NaN where missing.
        iterations: Of each search.
        probe: The step of the finite differences in d, well above the tolerance of a settled pose.

    Returns:
        None if no more than half of what was measured fits a pose of the model.
    """
    assert model.errors is not None
    count, poses_at = uncertain_poses(model, state, inputs)
    readout, prior = model.readout, Ekf(np.zeros(count), np.eye(count))

    def residuals(poses: Array) -> list[Array]:
        return [
            _residuals(each.sensor, values, each.sensor.predict(readout, poses))
            for each, values in measurements
        ]

    def tips_and_readings(errors: Array) -> Array:
        poses = poses_at(errors)
        return np.hstack([readout.tip(poses), -np.hstack(residuals(poses))])

    parts = residuals(state)
    gates = [
        channel.gate
        for (channel, _), part in zip(measurements, parts, strict=True)
        for _ in range(len(part) // channel.gate.group_size)
    ]
    groups = np.repeat(np.arange(len(gates)), [gate.group_size for gate in gates])
    limits = np.array([max(gate.threshold, gate.least_miss) for gate in gates])
    used = np.isfinite(np.hstack(parts))
    present, outliers = used.sum(), 0
    while count and 2 * used.sum() > present:
        ekf, residual = prior, np.hstack(residuals(poses_at(prior.mean[None])))[0]
        for _ in range(iterations):
            both = differences.jacobian(tips_and_readings, ekf.mean, probe / differences.STEP)
            to_tip, jacobian = both[:3], np.nan_to_num(both[3:])
            residual = np.where(used, residual + jacobian @ ekf.mean, np.nan)
            ekf = prior.update(prior.innovation(residual, jacobian))
            pose = poses_at(ekf.mean[None])
            residual = np.hstack(residuals(pose))[0]
        misses = np.sqrt(np.bincount(groups, np.where(used, residual, 0.0) ** 2)) / limits
        if misses.max() <= 1 and model.system.in_range(pose, inputs[None])[0]:
            covariance = to_tip @ ekf.covariance @ to_tip.T + model.errors.tip_floor**2 * np.eye(3)
            names = tuple(channel.sensor.name for channel, _ in measurements)
            return CorrectedPose(pose[0], covariance, outliers, names)
        used &= misses[groups] < misses.max()
        outliers += 1
    return None


def _residuals(sensor: Sensor, measured: Array, predicted: Array) -> Array:
    """Return residuals (..., rows) over the noise, less what one pose cannot show: a heading."""
    residuals = sensor.residual(measured, predicted)
    each = [sensor.centred(row[None]) for row in np.atleast_2d(residuals)]
    return np.reshape(each, residuals.shape) / sensor.noise_std
