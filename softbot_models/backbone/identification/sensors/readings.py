"""A model's free run beside one sensor's readings, and the calibration that joins the two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from softbot_models.backbone.identification.free_run import FreeRun
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import LoadCells, Sensor
from softbot_models.common import Array
from softbot_models.parameters import value_at, with_values
from softbot_models.recordings import Episode

_MAX_STEPS = 6000
_MAX_POSES = 400
_MAX_SAMPLES = 600  # neighbouring samples say much the same
_RUN = 5.0  # s, in which an IMU's heading hardly drifts
_OUTLIER = 4.0  # median errors at which a weight is halved
_KEPT = 95  # percent of the errors. The rest may be glitches, and are clipped
_WIDE = 10.0  # times the priors, which are around a start that may be poor


def last_runs(
    model: BackboneModel, sensors: Sequence[Sensor], episodes: Sequence[Episode]
) -> list[Readings]:
    """Return for each sensor a run through the last of the time in which it was read.

    Args:
        model: With an arm.
        sensors: Whose names the episodes' measurements have.
        episodes: Prepared recordings, as the model takes them.
    """

    @cache
    def run(spans: tuple[tuple[int, float, float], ...]) -> tuple[FreeRun, list[Episode]]:
        parts = [episodes[index].during(start, end) for index, start, end in spans]
        return FreeRun(model, parts), parts

    return [Readings(*run(_spans(model, episodes, each.name)), each.name) for each in sensors]


def _spans(
    model: BackboneModel, episodes: Sequence[Episode], name: str
) -> tuple[tuple[int, float, float], ...]:
    """Return the index, the start and the end (s) of each episode's part that is worth running."""
    spans: list[tuple[int, float, float]] = []
    left: float = _MAX_POSES if model.settled else _MAX_STEPS * model.time_step
    for index, episode in reversed(list(enumerate(episodes))):
        stamps, values = episode.measurements.get(name, (np.empty(0), np.empty((0, 0))))
        read = stamps[np.isfinite(values).any(axis=1)]
        times = episode.times[episode.times <= read.max(initial=-np.inf) + _RUN]
        clock = np.arange(len(times)) if model.settled else times
        if len(times) > 1 and len(times := times[clock >= clock[-1] - left]) > 1:
            spans.insert(0, (index, times[0], times[-1]))
            left -= np.ptp(clock)
    return tuple(spans)


class Readings:
    """Some readings of a sensor, and the model's states at their stamps.

    Args:
        run: Of a model with an arm.
        episodes: Those of the run. Each has the sensor's measurements.
        name: The sensor's.

    Attributes:
        model: That of the run.
        values: (samples, values), the readings in the order of time.
    """

    def __init__(self, run: FreeRun, episodes: Sequence[Episode], name: str) -> None:
        self.model, self._run = run.model, run
        series = [episode.measurements[name] for episode in episodes]
        rows = [np.flatnonzero(np.isfinite(values).any(axis=1)) for _, values in series]
        # At random, since a stride may skip all the readings of a cell that takes turns.
        share, rng = _MAX_SAMPLES / max(sum(map(len, rows)), 1), np.random.default_rng(0)
        rows = [own[rng.random(len(own)) < share] for own in rows]
        self._stamps = [times[own] for (times, _), own in zip(series, rows, strict=True)]
        kept = [values[own] for (_, values), own in zip(series, rows, strict=True)]
        self.values = np.vstack(kept) if kept else np.empty((0, 0))
        span = np.inf if run.model.settled else _RUN
        firsts = [np.diff((times - times[:1]) // span, prepend=-1) > 0 for times in self._stamps]
        self._cuts = np.flatnonzero(np.concatenate([[], *firsts]))[1:]
        self._kept = np.nan, np.empty(0)

    def states(self, latency: float) -> Array:
        """Return the states (samples, state) a latency (s) before each reading."""
        if self._kept[0] != latency:
            self._kept = latency, self._run.sampled(latency, self._stamps)[0]
        return self._kept[1]

    def aligned(self, sensor: Sensor) -> Sensor:
        """Return the sensor with its calibration in closed form."""
        states, values = self.states(sensor.latency), sensor.masked(self.values)
        return sensor.aligned(self.model.readout, states, values)

    def predicted(self, sensor: Sensor) -> Array:
        """Return what the sensor would read (samples, values)."""
        return sensor.predict(self.model.readout, self.states(sensor.latency))

    def errors(self, sensor: Sensor) -> Array:
        """Return its residuals (samples, groups, group size) in its own unit; NaN where unread."""
        residuals = sensor.residual(sensor.masked(self.values), self.predicted(sensor))
        centred = np.vstack([sensor.centred(run) for run in np.split(residuals, self._cuts)])
        return centred.reshape(len(centred), -1, sensor.group_size)

    def misses(self, sensor: Sensor) -> Array:
        """Return each group's ``typical`` error (groups,)."""
        return typical(self.errors(sensor))

    def refined(self, sensor: Sensor) -> Sensor:
        """Return the sensor with the parameters that minimise a Cauchy loss of its errors."""
        own = [p for p in sensor.parameters() if not (self.model.settled and p.path == "latency")]
        if isinstance(sensor, LoadCells):  # whose readings may be in any unit
            scales = {f"zeros[{i}]": abs(gain) for i, gain in enumerate(sensor.gains)}
            own = [replace(p, spread=p.spread * scales.get(p.path, 1.0)) for p in own]
        noise = np.broadcast_to(sensor.noise_std, self.errors(sensor)[0].size)

        def moved(values: Array) -> Sensor:
            pairs = zip(own, values.tolist(), strict=True)
            return with_values(
                sensor, {p.path: p.moved(value_at(sensor, p.path), v) for p, v in pairs}
            )

        def errors(values: Array) -> Array:
            return self.errors(moved(values)) / noise.reshape(-1, sensor.group_size)

        start = np.zeros(len(own))
        noises = [Noise.of(errors(start), 1.0, _OUTLIER)]
        fit = Fit(Problem.differenced(errors, 10.0), start, start == 0, start + _WIDE, noises)
        return moved(fit.minimised(5).values)


def typical(errors: Array) -> Array:
    """Return each group's RMS size of errors (samples, groups, size); infinite if it has none."""
    sizes = np.full(errors.shape[1], np.inf)
    for group, own in enumerate(np.linalg.norm(errors, axis=-1).T):
        if len(own := own[np.isfinite(own)]):
            sizes[group] = np.sqrt(np.mean(np.minimum(own, np.percentile(own, _KEPT)) ** 2))
    return sizes
