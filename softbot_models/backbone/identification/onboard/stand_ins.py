"""Stand-ins for markers: the points of the shapes that fit the sensors best."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensor_run import SensorRun
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.recordings.episode import Series

_BEND = 0.02  # rad, by which a free run is first taken to be off in its lowest modes
_PROBE = 1e-4  # rad
_ROUNDS = 12
_GLITCH = 5  # samples, of which the median is taken
_SMOOTHING = 2.0  # steps, over which the sensors' noise averages out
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
    run, rod, layout = SensorRun.of(model, episode), model.mechanics.rod, model.readout.layout
    modes = rod.modes()[1][:, : 2 + 2 * len(rod.arm.sections)].T / np.sqrt(rod.length)
    q, inputs = run.states[:, layout.coordinates], run.states[:, layout.inputs]
    here, *probed = (rod.without_friction(q + move, inputs) for move in (0.0, *_PROBE * modes))
    parts = []
    for sensor in (each for each in sensors if len(run.samples(each)[0])):
        usual = sensor.predict(run.readout, here)
        slopes = [sensor.residual(sensor.predict(run.readout, each), usual) for each in probed]
        residuals = _at(run.times, run.residuals(sensor))
        seen = np.isfinite(residuals)
        slopes_seen = np.stack(slopes, axis=-1) / _PROBE * seen[..., None]
        parts.append((np.nan_to_num(residuals), slopes_seen, seen))
    watched = np.any([np.zeros(len(q), bool), *(seen.any(axis=1) for *_, seen in parts)], axis=0)
    states = run.states.copy()
    if watched.any():
        amplitudes = gaussian_filter1d(_amplitudes(parts), _SMOOTHING, axis=0)
        states[:, layout.coordinates] += amplitudes @ modes
    markers = np.where(watched[:, None, None], model.markers(states), np.nan)
    return Series(run.times[:-1], markers[:-1])


def _at(times: Array, series: Series) -> Array:
    """Return a series at other times (s), without glitches; NaN where it is silent."""
    result = np.full((len(times), series.values.shape[1]), np.nan)
    for index, column in enumerate(series.values.T):
        if (seen := np.isfinite(column)).any():
            stamps = series.times[seen]
            nearest = np.rint(np.interp(times, stamps, range(len(stamps)))).astype(int)
            near = np.abs(stamps[nearest] - times) <= _SILENT
            result[near, index] = np.interp(
                times[near], stamps, median_filter(column[seen], _GLITCH)
            )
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
