"""The parts of the recordings that a fit simulates, each from a start of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.known_payload import payload_of
from softbot_models.backbone.identification.preparation import spread_over_motion
from softbot_models.backbone.readout.base import Readout
from softbot_models.backbone.sampling import grid_inputs, pose_rows
from softbot_models.backbone.sensors import Markers, Sensor
from softbot_models.common import Array, InputError
from softbot_models.recordings.episode import Episode, Series

_MAX_MARKERS = 12_000  # seen markers in all the stretches
_ADDED_SAMPLES = 500  # of each sensor that joins the markers, in all stretches


class Stretch(NamedTuple):
    """Some steps of an episode, and what was measured meanwhile."""

    #: (steps, inputs) of the whole episode, each held for a step; or those of its settled poses.
    #: An actuator's state at the stretch's start depends on all before it.
    history: Array
    rows: slice  # of the history
    measured: list[Series]  # by each sensor. Times are s from the start, or rows of settled poses
    payload: float = 0.0  # kg that are known to be at the tip, beyond the arm file's
    age: float = 0.0  # s of recording, from the history's start to the end of the last episode

    @property
    def inputs(self) -> Array:
        """Its own rows of inputs."""
        return self.history[self.rows]


def of_motion(
    episodes: Sequence[Episode],
    sensors: Sequence[Sensor],
    step: float,
    steps: int,
    count: int,
    lead: int = 0,
) -> list[Stretch]:
    """Return up to ``count`` stretches that do not overlap, where the arm moves most.

    Args:
        episodes: Recordings of motion.
        sensors: The markers, and then any others.
        step: In s.
        steps: The length of a stretch.
        count: The greatest number of stretches.
        lead: Steps before each stretch, in which high modes and friction forget the start.
    """
    steps = max(3, min(steps, int(np.ceil(max(e.duration for e in episodes) / step))))
    length, stretches = steps * step, []
    groups = episodes[0].markers.shape[1] or len(sensors)
    interval = step * -(-steps * count * groups // _MAX_MARKERS)
    everything = sum(np.ceil(e.duration / length - 0.05) for e in episodes) <= count
    moments = spread_over_motion(episodes, count)
    for episode, rows, age in zip(episodes, moments, ages(episodes), strict=True):
        times, covered = episode.times - episode.times[0], 0.0
        history = grid_inputs(episode.times, episode.inputs, step, int(times[-1] / step) + 3)
        streams = [_series(episode, sensor) for sensor in sensors]
        tiles = np.floor(times[rows] / length)
        if everything:
            tiles = np.arange(np.ceil(episode.duration / length - 0.05))
        for tile in np.unique(tiles):
            first = max(min(tile * length, times[-1] - length), covered)
            covered = min(first + length, times[-1])
            start, measured = max(int(first / step + 1e-6) - lead, 0), []
            for sensor, (stamps, values) in zip(sensors, streams, strict=True):
                since = stamps - episode.times[0] - sensor.latency
                inside = np.flatnonzero((since >= first) & (since < covered))
                inside = inside[np.isfinite(values[inside]).any(axis=1)]
                slots = np.floor((since[inside] - first) / interval + 1e-6)
                inside = inside[np.unique(slots, return_index=True)[1]]
                origin = episode.times[0] + start * step
                measured.append(Series(stamps[inside] - origin, values[inside]))
            if any(len(series.times) >= 3 for series in measured):
                end = int(np.ceil(covered / step - 1e-6)) + 1
                own = slice(start, end)
                stretches.append(Stretch(history, own, measured, payload_of(episode), age))
    if not stretches:
        which = "markers" if episodes[0].markers.size else "sensors' samples"
        raise InputError(
            f"the {which} are too sparse to follow the arm's swing; record them faster"
        )
    return stretches


def ages(episodes: Sequence[Episode]) -> list[float]:
    """Return the seconds of recording from each episode's start to the end of the last."""
    return np.cumsum([episode.duration for episode in episodes][::-1])[::-1].tolist()


def of_poses(
    episodes: Sequence[Episode], sensors: Sequence[Sensor], most: int, piece: int
) -> list[Stretch]:
    """Return stretches of settled poses: all of them, or ``most`` rows in even pieces."""
    total = sum(len(episode.times) for episode in episodes)
    spans = [(e, 0, len(e.times)) for e in episodes]
    if total > most:
        spans = [(e, a, min(a + piece, b)) for e, _, b in spans for a in range(0, b, piece)]
        count = max(1, round(len(spans) * most / total))
        spans = [spans[int((index + 0.5) * len(spans) / count)] for index in range(count)]
    stretches = []
    for episode, first, end in spans:
        start, measured = max(0, first - 3), []  # friction forgets its start within a few poses
        for stamps, values in (_series(episode, sensor) for sensor in sensors):
            rows = pose_rows(episode.times, stamps)
            inside = (rows >= first) & (rows < end) & np.isfinite(values).any(axis=1)
            measured.append(Series(rows[inside] - start, values[inside]))
        if any(len(series.times) for series in measured):
            stretches.append(
                Stretch(episode.inputs, slice(start, end), measured, payload_of(episode))
            )
    return stretches


def thinned(chosen: Sequence[Stretch], sensors: Sequence[Sensor], first: int) -> list[Stretch]:
    """Return the stretches with fewer samples of the sensors from ``first`` on, and only used ones.

    Their errors are alike for long, so all samples would cost much and tell no more.
    """
    fewer = [stretch._replace(measured=list(stretch.measured)) for stretch in chosen]
    for index, sensor in enumerate(sensors[first:], start=first):
        count = sum(len(stretch.measured[index].times) for stretch in chosen)
        for stretch in fewer:
            times, values = stretch.measured[index]
            kept = np.random.default_rng(0).random(len(times)) * count < _ADDED_SAMPLES
            if len(times):
                stretch.measured[index] = Series(times[kept], sensor.masked(values[kept]))
    return fewer


def sensor_errors(
    sensors: Sequence[Sensor],
    readout: Readout,
    stretches: Sequence[Stretch],
    runs: Sequence[Array],
    step: float | None,
) -> list[Array]:
    """Return each sensor's residuals over its noise: (samples, groups, group size).

    Args:
        sensors: As the stretches were made for.
        readout: Of the runs' states.
        stretches: What was measured.
        runs: The states (rows + 1, state) of each stretch.
        step: In s; None for settled poses.
    """

    def sampled(states: Array, times: Array, latency: float) -> Array:
        if step is None:
            return states[times + 1]
        places = np.clip((times - latency) / step, -1.0, len(states))
        rows = np.clip(places.astype(int), 0, len(states) - 2)
        return readout.between(states[rows], states[rows + 1], (places - rows)[:, None], step)

    def errors(index: int, sensor: Sensor) -> Array:
        times, values = zip(*(stretch.measured[index] for stretch in stretches), strict=True)
        if not any(map(len, times)):
            return np.empty((0, 1, 1))
        states = np.vstack(
            [sampled(*each, sensor.latency) for each in zip(runs, times, strict=True)]
        )
        measured, predicted = (
            np.vstack([v for v in values if len(v)]),
            sensor.predict(readout, states),
        )
        if measured.shape != predicted.shape:
            raise InputError(
                f"the sensor '{sensor.name}' gives {predicted.shape[-1]} values, and its"
                f" measurements have {measured.shape[-1]}"
            )
        each = np.split(sensor.residual(measured, predicted), np.cumsum([*map(len, times)])[:-1])
        residuals = np.vstack([sensor.centred(run) for run in each]) / sensor.noise_std
        return residuals.reshape(len(states), -1, sensor.group_size)

    return [errors(index, sensor) for index, sensor in enumerate(sensors)]


def _series(episode: Episode, sensor: Sensor) -> Series:
    if isinstance(sensor, Markers):
        samples, markers, _ = episode.markers.shape
        return Series(episode.marker_times, episode.markers.reshape(samples, 3 * markers))
    return episode.measurements.get(sensor.name, Series(np.empty(0), np.empty((0, 0))))
