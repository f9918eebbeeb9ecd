"""One step of the filter on a model's error, with any number of measurements of any sensors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from softbot_models import differences
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.estimation.kalman.adaptive_noise import AdaptiveNoise
from softbot_models.backbone.estimation.kalman.belief import Belief, Measurement, Track, Transition
from softbot_models.backbone.estimation.kalman.channel import SensorChannel
from softbot_models.backbone.estimation.kalman.ekf import Ekf
from softbot_models.backbone.estimation.kalman.linearizer import Linearizer
from softbot_models.backbone.estimation.kalman.update import MeasurementUpdate, rms_miss
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Markers
from softbot_models.common import Array


@dataclass(frozen=True, eq=False)
class Filter:
    """An error-state EKF: the model steps the state, and each step's mean error is added to it.

    The error model says which values err. They include the outside forces, and any other block of
    the state that ``inject`` reaches is estimated in the same way.

    Args:
        model: Gives the read-out and the Jacobian of a step.
        errors: Its error model.
        channels: By their sensors' names.
        adaptive: Adapts the noise.
        blind_time: In s without a measurement, after which nothing is known of outside forces.
        fade_time: In s, in which forces then fade.
        lead_time: In s after markers, in which other sensors of the shape start no sudden force.
        error_time: In s, in which the forces alone grow to the error of a free run.
        lost: The share of the arm's length, from which a corrected state's miss may be divergence.
    """

    model: BackboneModel
    errors: ErrorModel
    channels: Mapping[str, SensorChannel]
    adaptive: AdaptiveNoise = field(default_factory=AdaptiveNoise)
    blind_time: float = 1.0
    fade_time: float = 0.2
    lead_time: float = 0.25
    error_time: float = 1.0
    lost: float = 0.05

    def start(self) -> Belief:
        """Return the belief before the first measurement."""
        return Belief(Ekf(self._linearizer.no_error, self.errors.start_covariance), 1.0, None, {})

    def step(
        self, belief: Belief, move: Transition, measurements: Sequence[Measurement]
    ) -> tuple[Array, Belief]:
        """Return the corrected state at the end of a step, and the belief there."""
        ekf, process, linear, tracks = belief
        calm, last_used = not self.expects_forces(belief), 0
        for track in tracks.values():
            calm = calm and track.onset.pending is None
            last_used = max(last_used, track.accepted or track.started)
        if tracks and self._is_long(move.step - last_used):
            ekf = self.fade_forces(belief, move.after, 1).ekf
        lifetime = (linear.lifetime if linear and calm else 1) + self._spared_steps
        for each in measurements:
            if linear and each.name not in linear.sensors:
                lifetime = 0
        if linear is None or move.step - linear.step >= lifetime:
            names = {*tracks, *(each.name for each in measurements)}
            linear = self._linearizer.jacobians(move, move.after, names)
        scale = process
        if len(tracks) > (Markers.name in tracks) and not self.is_led(belief, move.step):
            calm_share = 1 - math.log(process) / math.log(self.adaptive.inflated)
            scale *= self._quiet_scale ** max(calm_share, 0.0)
        ekf = ekf.predict(
            self._linearizer.no_error, linear.transition, self.errors.process_noise, scale
        )
        belief = Belief(ekf, process, linear, tracks)
        for measurement in measurements:
            name, pushed = measurement.name, self.expects_forces(belief)
            follows = name != Markers.name and self.channels[name].of_shape
            follows = follows and self.is_led(belief, move.step)
            updated = self._update(belief, move, measurement, pushed, follows)
            belief = _with_fault_noted(updated, belief, measurement)
        return self._linearizer.corrected(move, belief.ekf.mean), belief

    def recovered(
        self, state: Array, belief: Belief, measurements: Sequence[Measurement]
    ) -> tuple[Array, Belief]:
        """Return a corrected state and its belief; if the filter has diverged, those of a start.

        After a very large innovation the linearisation can push the wrong way, and each correction
        then throws the model further. That shows when the arm at rest fits the markers better.
        """
        model, track = self.model, belief.tracks.get(Markers.name)
        seen = [each.values for each in measurements if each.name == Markers.name]
        if not (seen and track and model.readout.length) or track.outcome.used is None:
            return state, belief
        sensor, used = self.channels[Markers.name].sensor, track.outcome.used
        miss = rms_miss(sensor, seen[-1], sensor.predict(model.readout, state), used)
        if miss < self.lost * model.readout.length or track.outcome.fault or not model.mechanics:
            return state, belief
        core = model.system.core if isinstance(model.system, ActuatedDynamics) else model.system
        rest = state.copy()
        rest[: core.state_size] = core.rest(state[None, core.layout.inputs])[0]
        if miss <= rms_miss(sensor, seen[-1], sensor.predict(model.readout, rest), used):
            return state, belief
        return rest, self.restarted(belief)

    def restarted(self, belief: Belief) -> Belief:
        """Return the belief of a start, which still knows when each sensor was heard."""
        tracks = {
            name: Track(*each[:3], faulty=each.faulty) for name, each in belief.tracks.items()
        }
        return self.start()._replace(tracks=tracks)

    def is_led(self, belief: Belief, step: int) -> bool:
        """Return whether markers are in use. Nothing else shows the shape as well."""
        track = belief.tracks.get(Markers.name)
        if track is None or track.accepted is None:
            return False
        return (step - track.accepted) * self.model.time_step <= self.lead_time

    def expects_forces(self, belief: Belief) -> bool:
        """Return whether sudden forces have inflated the process noise lately."""
        return belief.process_scale > self.adaptive.inflated

    def fade_forces(self, belief: Belief, state: Array, steps: int) -> Belief:
        """Let a state's forces fade in place, since nothing confirms them, and return the belief.

        A touch leaves forces that cancel each other, and so show only when the arm moves on.
        """
        forces = self.model.readout.layout.forces
        share = math.exp(-steps * self.model.time_step / self.fade_time)
        state[forces] *= share
        shares = np.where(self.errors.inject[forces].any(axis=0), share, 1.0)
        mean, covariance = belief.ekf
        return belief._replace(ekf=Ekf(mean, covariance * shares * shares[:, None]))

    def _is_long(self, steps: int) -> bool:
        return steps * self.model.time_step > self.blind_time

    @cached_property
    def _linearizer(self) -> Linearizer:
        return Linearizer(self.model, self.errors, self.channels)

    @cached_property
    def _update(self) -> MeasurementUpdate:
        return MeasurementUpdate(self._linearizer, self.adaptive, self.blind_time)

    @cached_property
    def _quiet_scale(self) -> float:
        """The scale of Q for a calm arm without markers.

        The fit's Q lets the filter follow markers closely. Bends that other sensors cannot see
        would wander under it by far more than the model errs.
        """
        model, errors = self.model, self.errors
        rest = model.system.rest(model.input_range.mean(axis=0)[None])[0]
        tip = differences.jacobian(model.readout.tip, rest[: model.readout.size])
        tip, variance = tip.dot(errors.inject[: model.readout.size]), 1e-300
        for _ in range(round(self.error_time / model.time_step)):
            variance += np.vdot(tip.dot(errors.process_noise), tip)
            tip = tip.dot(errors.transition)
        return float(np.clip(model.usual_error**2 / variance, 1e-3, 1.0))

    @cached_property
    def _spared_steps(self) -> int:
        """Costly dynamics keep their Jacobians a little longer, to stay in real time."""
        return self.model.system.relative_cost // 5


def _with_fault_noted(belief: Belief, before: Belief, measurement: Measurement) -> Belief:
    """Return the belief after an update, with the step since which that sensor has been wrong."""
    track, earlier = belief.tracks[measurement.name], before.tracks.get(measurement.name)
    wrong = track.outcome.fault or track.outcome.outliers
    faulty = ((earlier and earlier.faulty) or track.outcome.step) if wrong else None
    if faulty == track.faulty:
        return belief
    tracks = {**belief.tracks, measurement.name: track._replace(faulty=faulty)}
    return belief._replace(tracks=tracks)
