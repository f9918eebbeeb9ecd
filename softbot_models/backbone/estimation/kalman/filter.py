"""One step of the filter on a model's error, with any number of measurements of any sensors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from softbot_models import differences
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.error_model import ErrorModel, jump_share
from softbot_models.backbone.estimation.kalman.adaptive_noise import AdaptiveNoise, SensorNoise
from softbot_models.backbone.estimation.kalman.channel import SensorChannel
from softbot_models.backbone.estimation.kalman.ekf import Ekf, Innovation, weigh
from softbot_models.backbone.estimation.kalman.sudden_force import Onset, SuddenForceTest
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Markers, Sensor
from softbot_models.common import Array

_MOTION = 100  # a count of jumps, after which ``jump_share`` takes large innovations for motion


class Measurement(NamedTuple):
    """What a sensor read within one step."""

    fraction: float  # of the step, at which it was taken
    name: str  # the sensor's
    values: Array  # NaN where missing
    aside: Array | None = None  # of bool, the values that other sensors have shown to be wrong
    fault: str = ""  # what is wrong with those
    jitter: float = 0.0  # s RMS, of its stamp. It counts as noise along the arm's motion


class Jacobians(NamedTuple):
    """Jacobians by the error e at the end of a step."""

    step: int  # at which they were taken
    lifetime: int  # the steps for which they hold, at the present speed
    transition: Array  # A in e[k+1] = A e[k]
    #: H over the noise, how it changes in the step, and the same by the coordinates alone.
    sensors: Mapping[str, tuple[Array, Array, Array]]
    tip: Array


class UpdateResult(NamedTuple):
    """What became of a measurement."""

    step: int
    used: Array | None = None  # which rows; None if it was refused
    outliers: tuple[int, ...] = ()  # groups
    fault: str = ""  # what was wrong with it
    miss: float = 0.0  # RMS of its groups' residuals, if it was refused or put down to a force
    own_fault: bool = False  # whether the sensor's own check has found the fault


class Track(NamedTuple):
    """What the filter remembers of one sensor."""

    outcome: UpdateResult  # of its last measurement
    started: int  # the step of the first one, or of the first that was used after a long time
    accepted: int | None = None  # the step of the last one that was used
    noise: SensorNoise = SensorNoise()
    onset: Onset = Onset()
    faults: Any = None  # the memory of its fault check
    jumps: int = 0  # large innovations in a row
    faulty: int | None = None  # the step since which each measurement had a fault or an outlier


class Belief(NamedTuple):
    """What the filter carries from step to step. It is never changed, so it can be rewound."""

    ekf: Ekf  # of the error: the true state is the model's plus ``inject`` times that
    process_scale: float  # of the process noise
    jacobians: Jacobians | None
    tracks: Mapping[str, Track]  # of each sensor that has measured


class Transition(NamedTuple):
    """One step of the model."""

    step: int
    inputs: Array
    before: Array  # the states
    after: Array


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
        sudden: Tells a sudden force from outliers.
        underweighting: The share of H P H' that linearising a sensor gets wrong.
        left_over: The share of the squared residual after a large correction, that a second
            iteration cannot mend.
        most_bend: In rad. After so much motion the Jacobians may push the wrong way.
        lifetimes: The least and the most steps for which Jacobians are kept.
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
    sudden: SuddenForceTest = field(default_factory=SuddenForceTest)
    underweighting: float = 0.003
    left_over: float = 0.1
    most_bend: float = 0.3
    lifetimes: tuple[int, int] = (4, 12)
    blind_time: float = 1.0
    fade_time: float = 0.2
    lead_time: float = 0.25
    error_time: float = 1.0
    lost: float = 0.05

    def start(self) -> Belief:
        """Return the belief before the first measurement."""
        return Belief(Ekf(self._no_error, self.errors.start_covariance), 1.0, None, {})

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
        new = [each.name for each in measurements if not (linear and each.name in linear.sensors)]
        if linear is None or new or move.step - linear.step >= lifetime:
            linear = self._linearize(move, move.after, {*tracks, *new})
        scale = process
        if tracks.keys() - {Markers.name} and not self.is_led(belief, move.step):
            calm_share = 1 - math.log(process) / math.log(self.adaptive.inflated)
            scale *= self._quiet_scale ** max(calm_share, 0.0)
        ekf = ekf.predict(self._no_error, linear.transition, self.errors.process_noise, scale)
        belief = Belief(ekf, process, linear, tracks)
        for measurement in measurements:
            belief = _with_fault_noted(self._update(belief, move, measurement), belief, measurement)
        return self._corrected(move, belief.ekf.mean), belief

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
        miss = _miss(sensor, seen[-1], sensor.predict(model.readout, state), used)
        if miss < self.lost * model.readout.length or track.outcome.fault or not model.mechanics:
            return state, belief
        core = model.system.core if isinstance(model.system, ActuatedDynamics) else model.system
        rest = state.copy()
        rest[: core.state_size] = core.rest(state[None, core.layout.inputs])[0]
        if miss <= _miss(sensor, seen[-1], sensor.predict(model.readout, rest), used):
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

    def _update(self, belief: Belief, move: Transition, measurement: Measurement) -> Belief:
        """Screen a measurement, gate it, test it for a sudden force, and update with the rest."""
        (ekf, process, linear, tracks), (fraction, name, measured, *_) = belief, measurement
        assert linear is not None
        channel, step, pushed = self.channels[name], move.step, self.expects_forces(belief)
        track = tracks.get(name) or Track(UpdateResult(step), step)
        _, started, accepted, noise, onset, memory, jumps, _ = track
        sensor, check = channel.sensor, channel.faults
        predicted = sensor.predict(self.model.readout, self._state_at(move, fraction, ekf.mean))
        values: Array | None = measured
        fault = ""
        if check:
            memory, values, fault = check.screen(memory, step, predicted, measured, pushed)
        own = bool(fault)
        if values is not None and measurement.aside is not None and not own:
            values, fault = np.where(measurement.aside, np.nan, values), measurement.fault
            values = None if np.isnan(values).all() else values
        if values is None:
            outcome = UpdateResult(step, None, (), fault, _miss(sensor, measured, predicted), own)
            track = track._replace(outcome=outcome, faults=memory)
            return belief._replace(tracks={**tracks, name: track})

        residual = sensor.residual(values, predicted) / sensor.noise_std
        jacobian = _jacobian(linear, measurement)
        share = 0.0 if self.model.readout.linear else self.underweighting
        innovation, blur = ekf.innovation(residual, jacobian, noise.scale, share), None
        if measurement.jitter:
            moved = (move.after - move.before)[self.model.readout.layout.coordinates]
            blur = linear.sensors[name][2].dot(moved) * (measurement.jitter / self.model.time_step)
            innovation = innovation.blurred(blur)
        allowed = innovation.covariance
        if channel.jumps:
            allowed = allowed + self.errors.jump_covariance / sensor.noise_std**2
        gated, force = channel.gate(residual, allowed), 0.0
        consistent = gated is not None and gated.consistent
        follows = channel.of_shape and name != Markers.name and self.is_led(belief, step)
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
                    step, None, (), channel.refusal, _miss(sensor, measured, predicted)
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
            miss, jumps = _miss(sensor, values, predicted, used), _MOTION
            measurement = Measurement(fraction, name, values)
            linear = self._linearize(move, self._corrected(move, updated.mean), linear.sensors)
            updated = self._iterate(ekf, updated.mean, linear, move, measurement, used, noise.scale)
        elif channel.jumps:
            updated, jumps = self._with_jump(ekf, updated, sensor, innovation, used, jumps)
        if self._is_long(step - (accepted or started)):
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
        sensor, jacobian = self.channels[measurement.name].sensor, _jacobian(linear, measurement)
        state = self._state_at(move, measurement.fraction, mean)
        predicted = sensor.predict(self.model.readout, state)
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
        usual = self.errors.jump_size**2 * innovation.covariance.diagonal().dot(used)
        share, jumps = jump_share(residual.dot(residual) / usual, jumps)
        jumped = prior.mean + self.errors.jump.dot(residual * sensor.noise_std)
        return Ekf(updated.mean + share * (jumped - updated.mean), updated.covariance), jumps

    def _sudden_covariance(self, onset: Onset, step: int, linear: Jacobians) -> Array:
        if onset.explained is None:  # the arm may have been moving from the start
            return self.errors.start_covariance
        steps = step - onset.explained
        return self.sudden.covariance(steps, linear.transition, self.errors.process_noise)

    def _state_at(self, move: Transition, fraction: float, error: Array) -> Array:
        """Return the state within a step, for an error at its end."""
        readout, time_step = self.model.readout, self.model.time_step
        if fraction == 1:
            return self._corrected(move, error)
        state = readout.between(move.before, move.after, fraction, time_step)
        if error is not self._no_error:
            change, layout = self._corrected(move, error) - move.after, readout.layout
            change[layout.coordinates] -= (1 - fraction) * time_step * change[layout.rates]
            state += change
        return state

    def _corrected(self, move: Transition, error: Array) -> Array:
        if error is self._no_error:
            return move.after
        change, mechanics = self.errors.inject.dot(error), self.model.mechanics
        return mechanics.displaced(move.after, change) if mechanics else move.after + change

    def _linearize(self, move: Transition, state: Array, names: Iterable[str]) -> Jacobians:
        model, readout, inject = self.model, self.model.readout, self.errors.inject
        layout, mechanics, sensors = readout.layout, model.mechanics, {}
        for name in names:
            sensor = self.channels[name].sensor
            jacobian = (sensor.jacobian(readout, state).T / sensor.noise_std).T
            of_shape = jacobian[:, layout.coordinates].copy()
            change = model.time_step * of_shape.dot(inject[layout.rates])
            sensors[name] = jacobian.dot(inject), change, of_shape
        tip = differences.jacobian(readout.tip, state[: readout.size]).dot(inject[: readout.size])
        transition = mechanics.error_transition(state, move.inputs) if mechanics else None
        transition = self.errors.transition if transition is None else transition
        bend = math.hypot(*state[layout.rates]) * (readout.length or 0.0) ** 0.5 * model.time_step
        least, most = self.lifetimes
        lifetime = max(int(self.most_bend / bend), least) if bend * most > self.most_bend else most
        return Jacobians(move.step, lifetime, transition, sensors, tip)

    def _is_long(self, steps: int) -> bool:
        return steps * self.model.time_step > self.blind_time

    @cached_property
    def _no_error(self) -> Array:
        return np.zeros(len(self.errors.transition))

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


def _jacobian(linear: Jacobians, measurement: Measurement) -> Array:
    at_end, change, _ = linear.sensors[measurement.name]
    return at_end if measurement.fraction == 1 else at_end - (1 - measurement.fraction) * change


def _miss(sensor: Sensor, measured: Array, predicted: Array, used: Array | None = None) -> float:
    """Return the RMS length of the groups of a residual, over the rows that are used or there."""
    residual = sensor.residual(measured, predicted)
    residual = residual[np.isfinite(residual) if used is None else used]
    return math.sqrt(sensor.group_size * residual.dot(residual) / max(len(residual), 1))
