"""The filter's update with one measurement, which may be faulty or show a sudden force."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from softbot_models.backbone.error_model import jump_share
from softbot_models.backbone.estimation.kalman.adaptive_noise import AdaptiveNoise
from softbot_models.backbone.estimation.kalman.belief import (
    Belief,
    Jacobians,
    Measurement,
    Track,
    Transition,
    UpdateResult,
)
from softbot_models.backbone.estimation.kalman.ekf import Ekf, Innovation, weigh
from softbot_models.backbone.estimation.kalman.linearizer import Linearizer
from softbot_models.backbone.estimation.kalman.sudden_force import Onset, SuddenForceTest
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array

_MOTION = 100  # a count of jumps, after which ``jump_share`` takes large innovations for motion


@dataclass(eq=False)
class MeasurementUpdate:
    """Screens a measurement, gates it, tests it for a sudden force, and updates with the rest.

    Args:
        linearizer: Of the model and its sensors.
        adaptive: Adapts the noise.
        blind_time: In s without a measurement, after which a sensor counts as newly started.
        sudden: Tells a sudden force from outliers.
        underweighting: The share of H P H' that linearising a sensor gets wrong.
        left_over: The share of the squared residual after a large correction, that a second
            iteration cannot mend.
    """

    linearizer: Linearizer
    adaptive: AdaptiveNoise
    blind_time: float
    sudden: SuddenForceTest = field(default_factory=SuddenForceTest)
    underweighting: float = 0.003
    left_over: float = 0.1

    def __post_init__(self) -> None:
        self._model, self._errors = self.linearizer.model, self.linearizer.errors

    def __call__(
        self,
        belief: Belief,
        move: Transition,
        measurement: Measurement,
        pushed: bool,
        follows: bool,
    ) -> Belief:
        """Return the belief after a measurement.

        Args:
            belief: Before it, with the Jacobians of its sensor.
            move: The step in which it was taken.
            measurement: Of any sensor.
            pushed: Whether sudden forces have acted lately.
            follows: Whether a better sensor leads, so that this one changes no process noise.
        """
        (ekf, process, linear, tracks), (fraction, name, measured, *_) = belief, measurement
        assert linear is not None
        readout, states = self._model.readout, self.linearizer
        channel, step = states.channels[name], move.step
        track = tracks.get(name) or Track(UpdateResult(step), step)
        _, started, accepted, noise, onset, memory, jumps, _ = track
        sensor, check = channel.sensor, channel.faults
        predicted = sensor.predict(readout, states.state_at(move, fraction, ekf.mean))
        values: Array | None = measured
        fault = ""
        if check:
            memory, values, fault = check.screen(memory, step, predicted, measured, pushed)
        own = bool(fault)
        if values is not None and measurement.aside is not None and not own:
            values, fault = np.where(measurement.aside, np.nan, values), measurement.fault
            values = None if np.isnan(values).all() else values
        if values is None:
            outcome = UpdateResult(
                step, None, (), fault, rms_miss(sensor, measured, predicted), own
            )
            track = track._replace(outcome=outcome, faults=memory)
            return belief._replace(tracks={**tracks, name: track})

        residual = sensor.residual(values, predicted) / sensor.noise_std
        jacobian = _jacobian(linear, measurement)
        share = 0.0 if readout.linear else self.underweighting
        innovation, blur = ekf.innovation(residual, jacobian, noise.scale, share), None
        if measurement.jitter:
            moved = (move.after - move.before)[readout.layout.coordinates]
            blur = linear.sensors[name][2].dot(moved) * (measurement.jitter / self._model.time_step)
            innovation = innovation.blurred(blur)
        allowed = innovation.covariance
        if channel.jumps:
            allowed = allowed + self._errors.jump_covariance / sensor.noise_std**2
        gated, force = channel.gate(residual, allowed), 0.0
        consistent = gated is not None and gated.consistent
        due = not follows and self.sudden.is_due(onset, step, gated, pushed)
        if due and (not check or check.is_possible(predicted, values)):
            sudden = Ekf(ekf.mean, self._sudden_covariance(onset, step, linear))
            added = sudden.innovation(residual, jacobian, 0.0, self.underweighting)
            gated, force = self.sudden.likeliest(
                onset, channel.gate, residual, allowed, added.covariance, pushed
            )
            ekf = Ekf(ekf.mean, ekf.covariance + force * sudden.covariance)
            innovation = ekf.innovation(
                residual, jacobian, innovation.variance + force * added.variance
            )
            innovation = innovation if blur is None else innovation.blurred(blur)
        if pushed and onset.pending is not None and (gated is None or gated.outliers):
            noise = self.adaptive.after_misfit(noise)  # a great load deforms the arm in other ways
        if gated is None:
            outcome = UpdateResult(step)
            if np.isfinite(residual).any():
                onset = onset._replace(pending=residual)
                outcome = UpdateResult(
                    step, None, (), channel.refusal, rms_miss(sensor, measured, predicted)
                )
            track = Track(outcome, started, accepted, noise, onset, memory, jumps)
            return belief._replace(tracks={**tracks, name: track})

        used, miss = gated.weights.used, 0.0
        if channel.jumps:
            updated = ekf.update(innovation, weigh(residual, innovation.covariance, used))
        else:
            updated = ekf.update(innovation, gated.weights)
            adapted, noise = self.adaptive.update(
                process, noise, gated.weights, innovation.variance
            )
            process = process if follows else adapted
            process = self.adaptive.after_force(process, force) if force else process
        if force:
            miss, jumps = rms_miss(sensor, values, predicted, used), _MOTION
            measurement = Measurement(fraction, name, values)
            linear = states.jacobians(move, states.corrected(move, updated.mean), linear.sensors)
            updated = self._iterate(ekf, updated.mean, linear, move, measurement, used, noise.scale)
        elif channel.jumps:
            updated, jumps = self._with_jump(ekf, updated, sensor, innovation, used, jumps)
        if (step - (accepted or started)) * self._model.time_step > self.blind_time:
            started = step
        onset = Onset(
            step if force or consistent else onset.explained, None if consistent else residual
        )
        outcome = UpdateResult(step, used, gated.outliers, fault, miss, own)
        track = Track(outcome, started, step, noise, onset, memory, jumps)
        return Belief(updated, process, linear, {**tracks, name: track})

    def _iterate(
        self,
        prior: Ekf,
        mean: Array,
        linear: Jacobians,
        move: Transition,
        measurement: Measurement,
        used: Array,
        variance: float,
    ) -> Ekf:
        """Redo a large update, linearised at the mean that it gave: a step of the iterated EKF."""
        sensor, jacobian = (
            self.linearizer.channels[measurement.name].sensor,
            _jacobian(linear, measurement),
        )
        state = self.linearizer.state_at(move, measurement.fraction, mean)
        predicted = sensor.predict(self._model.readout, state)
        left = sensor.residual(measurement.values, predicted) / sensor.noise_std
        variance += self.left_over * float(np.mean(left[used] ** 2))
        residual = np.where(used, left + jacobian.dot(mean - prior.mean), np.nan)
        return prior.update(prior.innovation(residual, jacobian, variance))

    def _with_jump(
        self,
        prior: Ekf,
        updated: Ekf,
        sensor: Sensor,
        innovation: Innovation,
        used: Array,
        jumps: int,
    ) -> tuple[Ekf, int]:
        """Move an updated mean towards a jump of the recording, as the innovation grows."""
        residual = np.where(used, innovation.residual, 0.0)
        usual = self._errors.jump_size**2 * innovation.covariance.diagonal().dot(used)
        share, jumps = jump_share(residual.dot(residual) / usual, jumps)
        jumped = prior.mean + self._errors.jump.dot(residual * sensor.noise_std)
        return Ekf(updated.mean + share * (jumped - updated.mean), updated.covariance), jumps

    def _sudden_covariance(self, onset: Onset, step: int, linear: Jacobians) -> Array:
        if onset.explained is None:  # the arm may have been moving from the start
            return self._errors.start_covariance
        steps = step - onset.explained
        return self.sudden.covariance(steps, linear.transition, self._errors.process_noise)


def _jacobian(linear: Jacobians, measurement: Measurement) -> Array:
    at_end, change, _ = linear.sensors[measurement.name]
    return at_end if measurement.fraction == 1 else at_end - (1 - measurement.fraction) * change


def rms_miss(sensor: Sensor, measured: Array, predicted: Array, used: Array | None = None) -> float:
    """Return the RMS length of the groups of a residual, over the rows that are used or there."""
    residual = sensor.residual(measured, predicted)
    residual = residual[np.isfinite(residual) if used is None else used]
    return math.sqrt(sensor.group_size * residual.dot(residual) / max(len(residual), 1))
