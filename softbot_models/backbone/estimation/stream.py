"""A stream that markers correct, at any rate and delay."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.estimation.belief import Belief
from softbot_models.backbone.estimation.delay_buffer import DelayBuffer, Sighting, Step
from softbot_models.backbone.estimation.kalman import KalmanFilter
from softbot_models.backbone.estimation.load import NO_MARKERS, Cause, Load
from softbot_models.backbone.estimation.outside_load import LoadWatcher, Watch
from softbot_models.backbone.estimation.pose import CorrectedPose, corrected_pose
from softbot_models.backbone.estimation.stiction import Stiction
from softbot_models.backbone.model import POSE_WINDOW, BackboneModel
from softbot_models.backbone.stream import Stream, checked_stamp
from softbot_models.common import Array, InputError
from softbot_models.values import number

MAX_DELAY = 0.5  # s by which markers may trail the inputs
_BLIND = 1.0  # s without markers, after which nothing is known of outside forces
_FORGET = 5.0  # s without markers, after which the filter starts anew
_MISFIT_AT_TIP = 1.5  # the tip is the farthest from a shape that fits on average
_DOUBTFUL = (Cause.UNKNOWN, Cause.MARKERS)
_AT_POSE = Load(message="poses at rest are corrected, but not searched for a touch")
_EYE = np.eye(3)


class Estimate(NamedTuple):
    """What the markers so far have shown."""

    belief: Belief
    watch: Watch
    anchor: Array | None = None  # the state near which an arm with friction has stayed since
    outer: int | None = None  # the last step that used a marker on the arm's outer half


class CorrectedStream(Stream):
    """Without markers it gives exactly the states of a ``Stream``.

    Args:
        model: The model to run.
        stamp: Time of the first inputs, in ns.
        inputs: (inputs,) in N, or in the unit that the model was fitted on.
        marker_noise: In m on each axis; 0 takes that of the model's recordings.
    """

    def __init__(
        self, model: BackboneModel, stamp: int, inputs: Array, marker_noise: float = 0.0
    ) -> None:
        super().__init__(model, stamp, inputs)
        self.glitches = 0
        self.estimate: Estimate | None = None
        self._buffer = self._new_buffer()
        self._counted = 0  # the last step whose glitches were counted
        self._pose_markers: tuple[int, Array] | None = None  # the newest, for a settled model
        self._pose: CorrectedPose | None = None  # until the next step
        self._free_pose = self.state  # that pose from inputs alone
        self._lag = round(model.capture.lag * 1e9)
        self._tip_covariance: tuple[Array | None, Array] = None, _EYE
        noise = number("marker_noise", marker_noise, least=0)
        self._noise = noise or (model.errors.marker_noise if model.errors else 0.0)
        self._parts: tuple[KalmanFilter, LoadWatcher] | None = None
        self._stiction = Stiction(model, self._noise) if model.system.has_friction else None

    def observe(self, stamp: int, markers: Array) -> None:
        """Take markers for the next ``push`` to use.

        Args:
            stamp: When they were seen, in ns on the capture system's clock.
            markers: (markers, 3) in m in the capture frame, base to tip; NaN where hidden.
        """
        stamp, markers = checked_stamp(stamp), _checked_markers(markers, self.model.marker_count)
        if self.model.errors is None:
            raise InputError("this model has no error model to correct it with")
        index, rest = divmod(stamp - self._lag - self._origin + self._period - 1, self._period)
        late = (self._buffer.index - index) * self.model.time_step
        if self.model.settled and late <= MAX_DELAY:
            self._pose_markers = stamp, markers
            if late < -4 * MAX_DELAY:
                return
        if late > MAX_DELAY or late < -4 * MAX_DELAY:
            side = "behind" if late > 0 else "ahead of"
            raise InputError(f"their stamp is {abs(late):.3g} s {side} the tensions'")
        if index > 0:
            self._buffer.add_sighting(index, Sighting((rest + 1) / self._period, markers))

    def see_with(self, model: BackboneModel) -> None:
        """From now on, take the markers of another ``for_markers`` form of the same model."""
        self._replace_model(model.with_payload(self.model.payload))
        self._buffer.sightings.clear()
        self._buffer.redo_from = self._pose_markers = self.estimate = None
        for step in self._buffer.steps:
            step.memory = None

    def carry(self, payload: float) -> None:
        """From now on, count a known payload (kg) at the tip, or raise an InputError."""
        self._replace_model(self.model.with_payload(payload))
        self._on_grid = self._on_grid.copy()
        for step in self._buffer.steps:
            step.state = step.state.copy()
        for state in (self._on_grid, *(step.state for step in self._buffer.steps)):
            state[self.model.readout.layout.payload] = payload

    def advance(self, stamp: int, inputs: Array) -> Array:
        if self._buffer.redo_from is not None and (steps := self._buffer.stale_steps()):
            self._on_grid, self.estimate = steps[0].state, steps[0].memory
            for step in steps:
                step.state, step.memory = self._on_grid, self.estimate
                self._take(step)
        return super().advance(stamp, inputs)

    @property
    def load(self) -> Load:
        """What acts on the arm from outside, as the last markers showed it."""
        if self.estimate is None or self._since(self.estimate.belief.offered) > _BLIND:
            return _AT_POSE if self._pose else NO_MARKERS
        return self.estimate.watch.load

    @property
    def marker_age(self) -> float:
        """Seconds since the last markers that were used; infinite if there were none."""
        if self.estimate is None:
            return 0.0 if self._pose else math.inf
        return self._since(self.estimate.belief.accepted)

    @property
    def watched_at(self) -> int | None:
        """The time (ns) of the last markers that were used and could show a touch at the tip.

        Those on the arm's inner half hardly move under one, so they do not count.
        """
        if self.estimate is None or self.estimate.outer is None:
            return self._origin if self._pose else None
        return self._origin + self.estimate.outer * self._period

    @property
    def at_pose(self) -> bool:
        """Whether the state is a pose at rest that markers have corrected."""
        return self._pose is not None

    def covariance(self, corrected: bool) -> Array:
        """Return the covariance (m^2) of the tip's error, for a corrected state or a free run.

        It is wide while markers and model disagree without an explanation.
        """
        own = self.tip_covariance if corrected else self.model.tip_covariance
        if self.estimate is not None and (load := self.load).cause in _DOUBTFUL:
            return own + load.disagreement**2 * _EYE
        return own

    @property
    def tip_covariance(self) -> Array:
        """The covariance (m^2) of the corrected tip's error."""
        belief, errors = self.estimate and self.estimate.belief, self.model.errors
        if not (belief and belief.linear and errors):
            return self._pose.tip_covariance if self._pose else self.model.tip_covariance
        if self._tip_covariance[0] is not belief.covariance:
            spread = belief.linear.tip.dot(belief.covariance).dot(belief.linear.tip.T)
            floor = max(errors.tip_floor**2, _MISFIT_AT_TIP * belief.tuning.misfit)
            self._tip_covariance = belief.covariance, 0.5 * (spread + spread.T) + floor * _EYE
        return self._tip_covariance[1]

    def _since(self, index: int | None) -> float:
        return math.inf if index is None else (self._buffer.index - index) * self.model.time_step

    def _new_buffer(self) -> DelayBuffer[Estimate | None]:
        return DelayBuffer(round(MAX_DELAY / self.model.time_step) + 1)

    def _replace_model(self, model: BackboneModel) -> None:
        self.model, self._parts = model, None
        self._stiction = self._stiction and Stiction(model, self._noise)

    def _settle(self, stamp: int, inputs: Array) -> None:
        """Each pose is corrected by its own markers alone, so the filter starts anew."""
        self.state = (self._free_pose if self._pose else self.state).copy()
        self.state[self.model.readout.layout.forces] = 0.0
        super()._settle(stamp, inputs)
        self._buffer, self._counted = self._new_buffer(), 0
        self.estimate, self._pose, self._free_pose = None, None, self.state
        if self._pose_markers and abs(self._pose_markers[0] - stamp) <= POSE_WINDOW * 1e9:
            markers, noise = self._pose_markers[1], max(self._noise, 1e-6)
            self._pose = corrected_pose(self.model, self.state, inputs, markers, noise)
        if self._pose:
            self._on_grid = self._pose.state
            self.glitches += self._pose.glitches

    def _step(self, mean: Array) -> None:
        self._pose = None
        self._take(self._buffer.add_step(mean, self._on_grid, self.estimate))

    def _take(self, step: Step[Estimate | None]) -> None:
        """Take a step of the model, of the filter and of the watch for outside loads."""
        model, state, anchor = self.model, step.state, None
        estimate, sighting = step.memory, self._buffer.sightings.get(step.index)
        if estimate and self._stiction:
            touched = estimate.watch.load.touched
            state, anchor = self._stiction.start(state, estimate.anchor, estimate.belief, touched)
        self._on_grid, self.within_reach = model.system.step(state, step.inputs)
        if model.errors is None or (estimate is None and sighting is None):
            return
        if self._parts is None:
            port = ForcePort(model.system, model.readout, model.errors)
            self._parts = KalmanFilter(model, model.errors, self._noise), LoadWatcher(model, port)
        kalman, watcher = self._parts
        belief, watch, _, outer = estimate or Estimate(kalman.start(step.index), Watch())
        unseen = (step.index - (belief.accepted or belief.started)) * model.time_step
        if unseen > _BLIND:
            belief = kalman.fade_forces(belief, self._on_grid, 1)
        if sighting is not None:
            if watch.peak and watcher.agile(watch):
                belief = belief._replace(tuning=belief.tuning.agile(), streak=0)
                if watch.loud is None:
                    belief = kalman.fade_forces(belief, self._on_grid, step.index - watch.step)
            self._on_grid, belief = kalman.update(belief, step, self._on_grid, sighting)
            if unseen > _BLIND and belief.accepted == step.index:  # it must warm up again
                belief = belief._replace(started=step.index)
            if belief.accepted == step.index and _reaches_outer_half(model, sighting, belief):
                outer = step.index
            watch = watcher.update(watch, belief, self._on_grid)
            self.estimate = Estimate(belief, watch, anchor, outer)
            if step.index > self._counted:
                refused = bool(belief.fault) and belief.accepted != step.index
                self.glitches += len(belief.dropped) + refused
                self._counted = step.index
        elif (step.index - belief.offered) * model.time_step > _FORGET:
            self.estimate = None
        else:
            belief = kalman.predict(belief, step, self._on_grid)._replace(streak=0)
            self.estimate = Estimate(belief, watch, anchor, outer)


def _reaches_outer_half(model: BackboneModel, sighting: Sighting, belief: Belief) -> bool:
    """Return whether a marker was used that is at least half as far along the arm as the last."""
    if belief.streak:  # all were
        return True
    used, places = np.isfinite(sighting.markers[::3]), model.capture.arc_lengths
    used[list(belief.dropped)] = False
    if not len(places):
        places = np.arange(1.0, len(used) + 1)
    return bool((2 * places[used] >= places[-1]).any())


def _checked_markers(markers: Array, count: int) -> Array:
    """Return a flat copy, with all of a marker NaN where a part of it is not finite."""
    try:
        points = np.array(markers, dtype=float, order="C").reshape(count, 3)
    except (TypeError, ValueError):
        raise InputError(f"markers must be {count} rows of x, y, z; a hidden one is NaN") from None
    flat = points.ravel()
    if not flat.dot(flat) < np.inf:
        points[~(np.abs(points) < 1e100).all(axis=1)] = np.nan
    return flat
