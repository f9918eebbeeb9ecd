"""The arm at an input's own stamp, for a model whose inputs and markers are on different clocks.

Markers that trail the inputs were old when they were stamped, so the arm is where the inputs have
taken the model. Markers that lead them show that the inputs are stamped late.
"""

from __future__ import annotations

import math
from collections import deque
from statistics import median

import numpy as np

from softbot_models.backbone.estimation.kalman.ekf import Ekf
from softbot_models.backbone.estimation.kalman.gate import OutlierGate
from softbot_models.backbone.estimation.stream import MAX_DELAY, CorrectedStream
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


def stream_at_stamp(
    model: BackboneModel, stamp: int, inputs: Array, marker_noise: float
) -> CorrectedStream:
    """Return a stream whose ``push`` gives the best estimate of the arm at the stamp (ns)."""
    lag, lead = model.capture.lag, _sensors_lead(model)
    kind: type[CorrectedStream] = SampledStream if runs_ahead(model) or lead else CorrectedStream
    if _is_far_behind(model):
        kind = ExtrapolatedStream
    elif not (model.settled or _markers_are_old(model) or lead) and lag:
        kind = DelayedStream
    return kind(model, stamp, inputs, marker_noise)


def marker_latency(model: BackboneModel, interval: float) -> float:
    """Return how much older (s) markers are than the published state of the same stamp.

    Args:
        model: The predictor's.
        interval: In s, between two samples of the inputs.
    """
    lag, lead = model.capture.lag, _sensors_lead(model)
    if _is_far_behind(model):
        return max(lag + lead, 0.0)
    return bool(_markers_are_old(model) or lead) * lag + _run_on(model, interval)


def runs_ahead(model: BackboneModel) -> bool:
    """Return whether the model's inputs are known to be samples, which are held too long."""
    return _markers_are_old(model) and model.servo is not None


def _sensors_lead(model: BackboneModel) -> float:
    """Return by how much (s) the model trails the arm: no sensor is early, though one seems so."""
    leads = [-each.latency for each in model.sensors if each.latency < 0]
    return median(leads) if leads and not model.settled else 0.0


def _is_far_behind(model: BackboneModel) -> bool:
    """Return whether the model trails the arm by more than a step with held inputs makes up for."""
    earliest = min([0.0, *(each.latency for each in model.sensors)])
    return not model.settled and (model.capture.lag < earliest or earliest < -1.5 * model.time_step)


def _run_on(model: BackboneModel, interval: float) -> float:
    return max(runs_ahead(model) * min(interval, model.time_step) / 2, _sensors_lead(model))


def _markers_are_old(model: BackboneModel) -> bool:
    return not model.settled and model.capture.lag > 0 and model.capture.lag_is_latency


class SampledStream(CorrectedStream):
    """For inputs that are measured: holding each sample delays the model by half their interval.

    So it runs on for that time, and at most for half a step; or for as long as a sensor leads it.
    """

    _interval = 0  # ns

    def advance(self, stamp: int, inputs: Array) -> Array:
        self._interval = min(stamp - self.stamp, self._period) or self._interval
        state, model = super().advance(stamp, inputs), self.model
        after = self._corrector.model_step(state, inputs)[0]
        time = _run_on(model, self._interval / 1e9)
        return model.readout.between(state, after, time / model.time_step, model.time_step)


class DelayedStream(CorrectedStream):
    """For an arm that is taken to trail its inputs: each one waits for the lag before it acts."""

    def __init__(
        self, model: BackboneModel, stamp: int, inputs: Array, marker_noise: float = 0.0
    ) -> None:
        super().__init__(model, stamp, inputs, marker_noise)
        self._lag = round(model.capture.lag * 1e9)
        self._waiting: deque[tuple[int, Array]] = deque()

    def advance(self, stamp: int, inputs: Array) -> Array:
        self._waiting.append((stamp, inputs))
        due = max(stamp - self._lag, self.start)
        while self._waiting and self._waiting[0][0] <= due:
            super().advance(*self._waiting.popleft())
        if self.stamp < due or self._timeline.redo_from is not None:
            super().advance(due, self._inputs_at(due, *self._waiting[0]))
        return self.state


class ExtrapolatedStream(CorrectedStream):
    """For inputs that are stamped late: the model runs on for the lag T, with inputs not yet known.

    It takes u(s) = u + r c (1 - exp(-s / c)) + a s for 0 < s < T. The inputs' latest rate r fades
    in the time c. The rate error a has zero mean, and the variance that earlier extrapolations
    showed. The newest markers, which are ahead of the inputs, narrow a down by a Kalman update.
    """

    rate_window = 0.03  # s over which r is measured
    trend_time = 0.15  # s, c
    memory = 2.0  # s over which the variance of a is averaged
    least_rate_error = 0.1  # input ranges per second: a still arm may be about to move
    curvature = 0.05  # of the variance of a, for errors of the inputs that are not linear in time

    def __init__(
        self, model: BackboneModel, stamp: int, inputs: Array, marker_noise: float = 0.0
    ) -> None:
        super().__init__(model, stamp, inputs, marker_noise)
        self._lead = max(-model.capture.lag, _sensors_lead(model))
        self._spans = np.ptp(model.input_limits(), axis=0)
        self._rate_variance = 1.0  # of a, in input ranges per second
        self._recent: deque[tuple[int, Array]] = deque([(stamp, self._held)])
        self._forecasts: deque[tuple[int, Array]] = deque()
        self._newest_markers: tuple[int, Array] | None = None
        self._added_covariance = np.zeros((3, 3))

    def observe(self, stamp: int, markers: Array) -> None:
        super().observe(stamp, markers)
        self._newest_markers = stamp, np.ravel(markers).astype(float)

    def see_with(self, model: BackboneModel) -> None:
        super().see_with(model)
        self._newest_markers = None

    def covariance(self, corrected: bool) -> Array:
        free = self.model.tip_covariance  # what the model's error can grow to within the lag
        grown = corrected * min(self._lead / 0.1, 1.0) * free
        return super().covariance(corrected) + grown + self._added_covariance

    def advance(self, stamp: int, inputs: Array) -> Array:
        state = super().advance(stamp, inputs)
        model, rate = self.model, self._track_inputs(stamp, inputs)
        spread = self._spans * math.sqrt(self._rate_variance + self.least_rate_error**2)
        # The first run has a = 0. Each other one has one input's a at its standard deviation.
        errors = np.vstack([0 * spread, np.diag(spread)])
        times = model.time_step * np.arange(self._lead // model.time_step + 1)[:, None, None]
        runs = model.system.rollout(state, self._trend(inputs, rate, times) + times * errors)[0]
        states = self._within(runs, self._lead)
        shift, posterior = self._update(runs, stamp)
        tips, spread = (
            model.readout.tip(states),
            posterior + self.curvature * np.eye(len(posterior)),
        )
        self._added_covariance = (tips[1:] - tips[0]).T @ spread @ (tips[1:] - tips[0])
        return states[0] + shift @ (states[1:] - states[0])

    def _trend(self, inputs: Array, rate: Array, times: Array | float) -> Array:
        expected = inputs - rate * self.trend_time * np.expm1(-times / self.trend_time)
        least, most = self.model.input_range
        return np.clip(expected, np.minimum(least, inputs), np.maximum(most, inputs))

    def _track_inputs(self, stamp: int, inputs: Array) -> Array:
        """Return the inputs' rate (per s), and learn from the forecasts that have come due."""
        recent, forecasts = self._recent, self._forecasts
        weight = min((stamp - recent[-1][0]) / 1e9 / self.memory, 1.0)
        recent.append((stamp, inputs))
        while stamp - recent[1][0] >= self.rate_window * 1e9:
            recent.popleft()
        rate = (inputs - recent[0][1]) / max((stamp - recent[0][0]) / 1e9, self.rate_window)
        due = None
        while forecasts and stamp - forecasts[0][0] >= self._lead * 1e9:
            due = forecasts.popleft()
        if due is not None:
            error = (inputs - due[1]) / self._spans / ((stamp - due[0]) / 1e9)
            self._rate_variance += weight * (float(np.mean(error**2)) - self._rate_variance)
        forecasts.append((stamp, self._trend(inputs, rate, self._lead)))
        return rate

    def _within(self, runs: Array, time: float) -> Array:
        """Return the states of the runs at a time (s) after their start."""
        step = self.model.time_step
        index = min(int(time / step), len(runs) - 2)
        return self.model.readout.between(runs[index], runs[index + 1], time / step - index, step)

    def _update(self, runs: Array, stamp: int) -> Ekf:
        """Return the distribution of a, in standard deviations, given the newest markers."""
        count = runs.shape[1] - 1
        prior = Ekf(np.zeros(count), np.eye(count))
        if self._newest_markers is None or self.marker_age > MAX_DELAY:
            return prior
        time = (self._newest_markers[0] - stamp) / 1e9 - self.model.capture.lag
        if not 0 < time <= self._lead + self.model.time_step:
            return prior
        predicted = self.model.markers(self._within(runs, time)).reshape(count + 1, -1)
        noise = math.sqrt(self._noise**2 + np.trace(self.model.tip_covariance))
        jacobian = (predicted[1:] - predicted[0]).T / noise
        residual = (self._newest_markers[1] - predicted[0]) / noise
        posterior = prior.update(prior.innovation(residual, jacobian))
        left = (residual - jacobian @ posterior.mean)[np.isfinite(residual)]
        return posterior if np.all(np.abs(left) <= OutlierGate.threshold) else prior
