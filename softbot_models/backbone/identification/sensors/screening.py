"""What a sensor's own readings show before there is a model: their noise, and whether they live."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.sensors import LoadCells, Orientations, Sensor
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.recordings.episode import Series

LEAST_READINGS = 10  # that differ from the one before
_LEAST_ANGLE = 1e-3  # rad. A sensor that smooths its own output looks better than it is
_LEAST_SHARE = 1e-3  # of a load cell's standard deviation, likewise


def screened(
    sensors: Sequence[Sensor], episodes: Sequence[Episode]
) -> tuple[list[Sensor], list[Episode], list[str]]:
    """Return the sensors that live, the episodes with only new readings, and notes on the rest.

    A reading that repeats the one before becomes NaN, since the sensor was frozen then, or is
    slower than its table. Each sensor gets the noise that its readings have.

    Args:
        sensors: From ``described_sensors``.
        episodes: Recordings with their ``measurements``.
    """
    alive, notes, episodes = [], [], list(episodes)
    for sensor in sensors:
        count = group_count(sensor)
        size = count * (1 if isinstance(sensor, LoadCells) else 4)
        given = _readings(episodes, sensor.name)
        if wrong := {values.shape[1] for values in given} - {size}:
            notes.append(
                f"{sensor.name} is left out: it has {min(wrong)} values, and this arm needs {size}"
            )
            continue
        episodes = [_without_repeats(episode, sensor.name, count) for episode in episodes]
        values = np.vstack(_readings(episodes, sensor.name))
        recorded, fresh = (
            np.isfinite(each).reshape(-1, count, size // count).all(axis=2).sum(axis=0)
            for each in (np.vstack(given), values)
        )
        dead = np.flatnonzero(fresh < LEAST_READINGS).tolist()
        for group in dead:
            why = "never changes" if recorded[group] >= LEAST_READINGS else "has too few readings"
            if recorded[group] or not isinstance(sensor, Orientations):  # a plain marker has none
                notes.append(f"{group_name(sensor, group)} is left out: it {why}")
        if len(dead) < count:
            sensor = without(sensor, dead)
            alive.append(replace(sensor, noise_std=_noise(sensor, sensor.masked(values))))
    return alive, episodes, notes


def group_count(sensor: Sensor) -> int:
    """Return the number of cells or bodies that a sensor stands for; 1 for an IMU."""
    if isinstance(sensor, LoadCells):
        return len(sensor.gains)
    return len(sensor.mountings) if isinstance(sensor, Orientations) else 1


def group_name(sensor: Sensor, group: int) -> str:
    """Return what a user calls one of those, which is counted from 0."""
    if isinstance(sensor, LoadCells):
        return f"load cell {group + 1}"
    if isinstance(sensor, Orientations):
        return f"the orientation of marker {group + 1}"
    return sensor.name


def without(sensor: Sensor, groups: Iterable[int]) -> Sensor:
    """Return a sensor that leaves these cells or bodies unused too."""
    return replace(sensor, unused=tuple(sorted({*sensor.unused, *map(int, groups)})))


def _readings(episodes: Sequence[Episode], name: str) -> list[Array]:
    return [each.measurements[name].values for each in episodes if name in each.measurements]


def _without_repeats(episode: Episode, name: str, groups: int) -> Episode:
    if name not in episode.measurements:
        return episode
    times, values = episode.measurements[name]
    fresh = values.copy()
    for own in np.split(fresh, groups, axis=1):
        rows = np.flatnonzero(np.isfinite(own).all(axis=1))
        own[rows[1:][(np.diff(own[rows], axis=0) == 0).all(axis=1)]] = np.nan
    return replace(episode, measurements={**episode.measurements, name: Series(times, fresh)})


def _noise(sensor: Sensor, values: Array) -> float | Array:
    """Return the noise of readings (samples, values), from differences that remove the motion."""
    count = group_count(sensor)
    noises, spreads = np.full((2, count), np.nan)
    for group, own in enumerate(np.split(values, count, axis=1)):
        if len(rows := values[np.isfinite(own).all(axis=1)]):
            steps = np.split(sensor.residual(rows[1:], rows[:-1]), count, axis=1)[group]
            noises[group] = 1.4826 * np.median(np.abs(np.diff(steps, 3, axis=0))) / np.sqrt(70)
            spreads[group] = np.nanstd(own)
    if isinstance(sensor, LoadCells):
        noises = np.maximum(noises, _LEAST_SHARE * spreads)
        return np.nan_to_num(noises, nan=np.nanmax(noises))
    return max(float(np.nanmax(noises)), _LEAST_ANGLE)
