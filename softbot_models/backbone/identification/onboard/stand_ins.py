"""Stand-ins for markers: the points of the shapes that fit the sensors best."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from softbot_models.backbone.identification.free_run import FreeRun
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.recordings.episode import Series

_BEND = 0.02  # rad, by which a free run is first taken to be off in its lowest modes
_PROBE = 1e-4  # rad
_ROUNDS = 12
_GLITCH = 5  # samples, of which the median is taken
_SMOOTHING = 2.0  # steps, over which the sensors' noise averages out
_SHORT = 5.0  # s, in which an IMU's heading hardly drifts
_SILENT = 0.25  # s from its nearest sample, where a sensor says nothing


def stand_ins(model: BackboneModel, sensors: Sequence[Sensor], episode: Episode) -> Series:
    """Return times (s) and the model's markers (steps, markers, 3) in m; NaN where none measures.

    The free run's shape moves along the rod's lowest modes by a = (P^-1 + H' R^-1 H)^-1 H' R^-1 r,
    for the sensors' residuals r and their derivatives H. The variances P of the modes and R of the
    sensors are the likeliest, by expectation-maximisation.

    Args:
        model: Of a calibrated rod alone.
        sensors: Calibrated with it.
        episode: With the tendons' inputs.
    """
    assert model.mechanics is not None
    run, rod, readout = FreeRun(model, [episode]), model.mechanics.rod, model.readout
    times = episode.times[0] + np.arange(0, episode.duration, model.time_step)
    states, layout = run.sampled(0.0, [times])[0], readout.layout
    modes = rod.modes()[1][:, : 2 + 2 * len(rod.arm.sections)].T / np.sqrt(rod.length)
    q, inputs = states[:, layout.coordinates], states[:, layout.inputs]
    here, *probed = (rod.without_friction(q + move, inputs) for move in (0.0, *_PROBE * modes))
    parts, watched = [], np.zeros(len(times), bool)
    for sensor in sensors:
        stamps, values = episode.measurements.get(sensor.name, (np.empty(0), np.empty((0, 0))))
        if (read := np.isfinite(values).any(axis=1)).any():
            predicted = sensor.predict(readout, run.sampled(sensor.latency, [stamps[read]])[0])
            residuals = sensor.residual(sensor.masked(values[read]), predicted)
            residuals = _at(times, stamps[read] - sensor.latency, residuals, sensor)
            usual, seen = sensor.predict(readout, here), np.isfinite(residuals)
            moves = [sensor.residual(sensor.predict(readout, each), usual) for each in probed]
            slopes = np.stack(moves, axis=-1) / _PROBE * seen[..., None]
            parts.append((np.nan_to_num(residuals), slopes, seen))
            watched |= seen.any(axis=1)
    if parts:
        amplitudes = gaussian_filter1d(_amplitudes(parts), _SMOOTHING, axis=0)
        states[:, layout.coordinates] += amplitudes @ modes
    return Series(times, np.where(watched[:, None, None], model.markers(states), np.nan))


def _at(times: Array, stamps: Array, residuals: Array, sensor: Sensor) -> Array:
    """Return residuals at other times (s), centred and without glitches; NaN in a silence."""
    pieces = np.split(residuals, np.flatnonzero(np.diff((stamps - stamps[0]) // _SHORT)) + 1)
    result = np.full((len(times), residuals.shape[1]), np.nan)
    for index, column in enumerate(np.vstack([*map(sensor.centred, pieces)]).T):
        if len(own := stamps[np.isfinite(column)]):
            nearest = np.rint(np.interp(times, own, range(len(own)))).astype(int)
            near = np.abs(own[nearest] - times) <= _SILENT
            cleaned = median_filter(column[np.isfinite(column)], _GLITCH)
            result[near, index] = np.interp(times[near], own, cleaned)
    return result


def _amplitudes(parts: Sequence[tuple[Array, Array, Array]]) -> Array:
    """Return a (steps, modes), given each sensor's r (steps, rows), H, and which rows are seen."""
    grams = [slopes.swapaxes(1, 2) @ slopes for _, slopes, _ in parts]
    moments = [(slopes * r[..., None]).sum(axis=1) for r, slopes, _ in parts]
    counts = np.array([max(seen.sum(), 1) for *_, seen in parts])
    noises = 0.1 * np.array([np.square(r).sum() for r, *_ in parts]) / counts + 1e-12
    prior = np.full(moments[0].shape[1], _BEND**2)
    for _ in range(_ROUNDS):
        covariances = np.linalg.inv(np.diag(1 / prior) + np.tensordot(1 / noises, grams, 1))
        found = (covariances @ np.tensordot(1 / noises, moments, 1)[..., None])[..., 0]
        prior = (found**2 + covariances.diagonal(axis1=1, axis2=2)).mean(axis=0)
        left = [
            np.square(r - (slopes @ found[..., None])[..., 0]).sum() + (gram * covariances).sum()
            for (r, slopes, _), gram in zip(parts, grams, strict=True)
        ]
        noises = left / counts + 1e-12
    return np.asarray(found)
