"""A free run of a model, beside what the arm's sensors measured meanwhile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.readout.base import Readout
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.recordings.episode import Series

_SHORT = 5.0  # s, in which an IMU's heading hardly drifts
_KEPT = 97  # percent of the residuals. The rest may be glitches, and a misfit clips them


class SensorRun(NamedTuple):
    """A model's states throughout an episode, from the inputs alone."""

    episode: Episode
    readout: Readout
    times: Array  # (steps,) in s, one for each step of the model
    states: Array  # (steps, state)

    @classmethod
    def of(cls, model: BackboneModel, episode: Episode) -> SensorRun:
        """Run a model from rest through an episode without gaps."""
        steps = int(episode.duration / model.time_step) + 2
        times = episode.times[0] + model.time_step * np.arange(steps)
        return cls(
            episode, model.readout, times, model.run(episode.times, episode.inputs, times)[0]
        )

    def samples(self, sensor: Sensor) -> tuple[Array, Array, Array]:
        """Return when (s) each of a sensor's samples held, the states then, and its values."""
        nothing = sensor.predict(self.readout, self.states[:1])[:0]
        stamps, values = self.episode.measurements.get(sensor.name, (np.empty(0), nothing))
        if values.shape[1] != nothing.shape[1]:
            raise InputError(
                f"the sensor '{sensor.name}' gives {nothing.shape[1]} values, and its"
                f" measurements have {values.shape[1]}"
            )
        times = stamps - sensor.latency
        kept = (times >= self.times[0]) & (times < self.times[-1]) & np.isfinite(values).any(axis=1)
        rows, shares = np.divmod(np.interp(times[kept], self.times, range(len(self.times))), 1)
        rows = rows.astype(int)
        before, after = self.states[rows], self.states[np.minimum(rows + 1, len(self.times) - 1)]
        return times[kept], before + shares[:, None] * (after - before), values[kept]

    def residuals(self, sensor: Sensor, still: bool = False) -> Series:
        """Return a sensor's residuals (samples, rows), centred in pieces of a few seconds.

        Args:
            sensor: A calibrated one, which has samples in this run.
            still: Whether to compare with an arm that stays in the run's mean state.
        """
        times, states, values = self.samples(sensor)
        states = self.states.mean(axis=0)[None] if still else states
        residuals = sensor.residual(values, sensor.predict(self.readout, states))
        cuts = np.flatnonzero(np.diff((times - self.times[0]) // _SHORT)) + 1
        return Series(times, np.vstack([*map(sensor.centred, np.split(residuals, cuts))]))


def error_and_motion(runs: Sequence[SensorRun], sensor: Sensor) -> tuple[float, float]:
    """Return the RMS of a sensor's residuals, and of its own motion, in the residual's unit.

    Both are of one group of values, such as one load cell or an IMU's whole turn, and both leave
    out glitches. They are NaN if the sensor measured nothing.
    """
    runs = [run for run in runs if len(run.samples(sensor)[0])]
    if not runs:
        return np.nan, np.nan
    errors, moves = (
        np.vstack([run.residuals(sensor, still).values for run in runs]) for still in (False, True)
    )

    def size(residuals: Array) -> float:
        squares = np.square(residuals).reshape(-1, sensor.group_size).sum(axis=1)
        squares = squares[np.isfinite(squares)]
        return float(np.sqrt(np.minimum(squares, np.percentile(squares, _KEPT)).mean()))

    return size(errors), size(
        moves - np.nansum(moves, 0) / np.maximum(np.isfinite(moves).sum(0), 1)
    )
