"""A run from inputs alone beside the filter, which shows how good the model still is."""

from __future__ import annotations

import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.estimation.ageing.drift import ZeroEstimator, in_words
from softbot_models.backbone.estimation.ageing.drive_lag import LagEstimator
from softbot_models.backbone.estimation.kalman.belief import Measurement, Transition
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

REFRESH = "record a short run, and refresh the model with `softbot fit RUN --from MODEL`"

_INTERVAL = 0.25  # s between samples
_QUIET = 1.0  # s without a load or a fault, after which a free run starts
_HELD_BACK = 2  # samples, which are dropped if a load or a fault shows meanwhile
_JUDGED = 9  # samples, whose median is held against a limit
_FAR = 2.5  # times the held-out error, or the miss that is never far, for a free run
_RECOVERED = 0.6  # of that limit, within which a free run that was far must come back
_NEAR = 0.01  # of the arm's length: a miss that is never far
_NOISY = 5.0  # standard deviations of the markers' noise, likewise
_MEMORY = 80  # samples, over which the free run's errors are averaged


class _Sample(NamedTuple):
    state: Array  # of the free run
    residuals: Array  # (lags, markers, 3) m, the measured markers less the run's with each lag
    corrected: Array  # (markers, 3) m, the same for the corrected state
    costs: Array | None  # (lags,), for the estimate of the lag


class FreeRunCheck:
    """Compares a free run with the markers, learns the drift from that, and judges the model.

    The filter's own forces would not do: they take up any error at once, and also stand in for
    friction. The run starts from a corrected state, and anew after each load or fault. It is
    judged with the drive's lag as it is now, since markers make up for a change of that.

    Args:
        model: The stream's model.
    """

    def __init__(self, model: BackboneModel) -> None:
        self._rows = model.system.layout["drift"]
        self._estimator = ZeroEstimator(model) if self._rows.stop > self._rows.start else None
        #: (tendons,), the zeros that the model should have; None until some were estimated.
        self.zeros: Array | None = None
        #: Why the model cannot be trusted, and what to do; empty if it can.
        self.complaint = ""
        #: What the runs have shown of the drive's lag.
        self.lag = LagEstimator(model)
        self._taken: deque[_Sample] = deque(maxlen=_JUDGED - _HELD_BACK)
        self._was_far = False
        self._sampled = 0  # the step of the last sample of other sensors than markers
        self._moment = model.tip_covariance
        #: (3, 3) in m^2, of the tip's error in a free run.
        self.tip_covariance = _widened(self._moment) if self._estimator else self._moment
        self.restart(model)

    def restart(self, model: BackboneModel) -> None:
        """Drop the run, and keep what it has shown. ``model`` may be another form of the first."""
        if model is not vars(self).get("_model"):
            self._model, self._systems = model, self.lag.systems(model.system)
        self._quiet = 0
        self._states: Array | None = None  # (runs, n)
        self._inputs: list[Array] = []
        self._waiting: deque[_Sample] = deque()

    def follow(self, move: Transition, markers: Measurement | None, noise: float) -> None:
        """Take a corrected step that is final, and in which nothing acted on the arm.

        Args:
            move: The step.
            markers: Those that it used, if any.
            noise: Of the markers, in m on each axis.
        """
        model, step = self._model, self._model.time_step
        if self._states is None:
            self._quiet += 1
            if self._quiet * step >= _QUIET and model.errors:
                self._states = np.tile(move.after, (len(self._systems), 1))
                self._states[:, ForcePort(model.system, model.readout, model.errors).rows] = 0.0
            return
        self._inputs.append(move.inputs)
        if len(self._inputs) * step < (1 if markers else 2) * _INTERVAL:
            return
        self._states[:, self._rows] = move.before[self._rows]
        inputs, self._inputs = np.array(self._inputs), []
        runs = [s.rollout(x, inputs) for s, x in zip(self._systems, self._states, strict=True)]
        before, self._states = (np.array([states[row] for states, _ in runs]) for row in (-2, -1))
        in_range = runs[0][1][-1]
        if markers and in_range:
            ends = np.vstack([before, move.before]), np.vstack([self._states, move.after])
            states = model.readout.between(*ends, markers.fraction, step)
            left = markers.values.reshape(-1, 3) - model.markers(states)
            free = self.lag.residuals(left[:-1])
            self._waiting.append(_Sample(states[0], free, left[-1], self.lag.costs(free, inputs)))
        if len(self._waiting) > _HELD_BACK:
            self._take(self._waiting.popleft(), noise)

    def wants_sample(self, step: int) -> bool:
        """Return whether ``learn_zeros`` is due at this step of the stream."""
        running = self._estimator is not None and self._states is not None
        return running and abs(step - self._sampled) * self._model.time_step >= _INTERVAL

    def learn_zeros(self, step: int, state: Array, residual: Array, jacobian: Array) -> None:
        """Learn the drift from other sensors of the shape than markers.

        Args:
            step: Of the stream.
            state: (n,) of a free run.
            residual: (rows,) of the sensors against it, as moves of the tip in m; NaN if missing.
            jacobian: (rows, coordinates) of what they read, in the same unit.
        """
        estimator, self._sampled = self._estimator, step
        assert estimator is not None
        estimator.learn(self._model, state, residual, jacobian)
        self.zeros = estimator.zeros.clip(-estimator.bounds, estimator.bounds)
        fault = self._past_bounds()
        self.complaint = fault and f"{fault}; if nothing touches the arm, {REFRESH}"

    def _take(self, sample: _Sample, noise: float) -> None:
        self._taken.append(sample)
        self.lag.learn(sample.costs, (each.costs for each in self._waiting))
        if estimator := self._estimator:
            estimator.learn(self._model, sample.state, sample.residuals[self.lag.chosen])
            self.zeros = estimator.zeros.clip(-estimator.bounds, estimator.bounds)
            # Without markers the stream runs with the fitted lag.
            tip = sample.residuals[0, -1].dot(self._model.capture.capture_from_base[:3, :3])
            if np.isfinite(tip).all():
                self._moment = self._moment + (np.outer(tip, tip) - self._moment) / _MEMORY
                self.tip_covariance = _widened(self._moment)
        fault = self._past_bounds() or self._far(sample.state, noise)
        if fault and self.lag.chosen:
            fault += f"; {self.lag.in_words()}"
        self.complaint = fault and f"{fault}; if nothing touches the arm, {REFRESH}"

    def _past_bounds(self) -> str:
        if not self._estimator:
            return ""
        shares = np.abs(self._estimator.zeros) / self._estimator.bounds
        if shares.max() <= 1:
            return ""
        worst = in_words(self._model, self._estimator.zeros)[shares.argmax()]
        return f"{worst}, which is more than the model adapts to"

    def _far(self, state: Array, noise: float) -> str:
        misses = [
            (_outermost(sample.residuals[self.lag.chosen]), _outermost(sample.corrected))
            for sample in (*self._taken, *self._waiting)
        ]
        model, (free, corrected) = self._model, map(median, zip(*misses, strict=True))
        length = model.readout.length or math.hypot(*np.ptp(model.markers(state), axis=0))
        near = max(_NEAR * length, _NOISY * noise)
        limit = _FAR * max(near, model.held_out_error)
        # A changed arm's error comes and goes with the pose, so one good second clears nothing.
        still_far = self._was_far and (free > _RECOVERED * limit or len(misses) < _JUDGED)
        self._was_far = free > limit or still_far
        if corrected > (near if model.readout.length else max(near, model.held_out_error / 2)):
            return f"the corrected tip stays {1e3 * corrected:.3g} mm from its marker"
        if self._was_far:
            return (
                f"from inputs alone the tip is {1e3 * free:.3g} mm from its marker, and at the fit"
                f" it was {1e3 * model.held_out_error:.2g} mm"
            )
        return ""


def _widened(moment: Array) -> Array:
    """Return a covariance for errors to come, which drift and new motions turn in any direction."""
    return 0.5 * moment + moment.trace() / 3 * np.eye(3)


def _outermost(residual: Array) -> float:
    """Return the length (m) of the last row of a residual (markers, 3) that is not hidden."""
    return math.hypot(*residual[np.isfinite(residual[:, 0])][-1])
