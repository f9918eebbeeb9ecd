"""Deciding from the filter's forces whether something acts on the arm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.causes import CauseFinder, Evidence
from softbot_models.backbone.estimation.filter import Belief, Filter, Track, UpdateResult
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_STARTING = Load(message="the markers have only just begun, so a touch would not be seen yet")
_NO_FORCE = np.zeros(3)


class Sensitivity(NamedTuple):
    """How a state's forces are judged, for as long as the filter keeps its linearisation."""

    signs: Array  # from the forces to their sign y
    of_signs: Array  # from y to the markers' moves at rest, over the root of their number
    moves: Array  # the product of those two
    untouched: Load


class Detection(NamedTuple):
    """The course of a touch."""

    rising: bool = False  # whether the last moves were over a threshold
    last_detection: int | None = None  # the last step at which a touch showed; None without one
    last_report: int = 0  # the last step at which one was reported
    evidence: Evidence | None = None


class Watch(NamedTuple):
    """What is carried from step to step. It is never changed, so it can be rewound."""

    load: Load = _STARTING
    step: int = 0
    sensitivity: Sensitivity | None = None
    smoothed: Array | None = None  # the markers' moves
    sizes: tuple[float, float] = (0.0, 0.0)  # m RMS, of those moves as they are and smoothed
    inputs: Sequence[float] = ()
    jolt: float = 0.0  # their greatest recent change in one step, as a share of their range
    start_transient: int = 0  # the step until which a start in motion leaves the forces noisy
    last_sound: int | None = None  # the last step at which nothing was wrong with the markers
    outliers: frozenset[int] = frozenset()  # markers that have been outliers ever since
    peak: float = 0.0  # m, a touch's smoothed moves, which fade; 0 once its aftermath is over
    detection: Detection = Detection()


def cautious(model: BackboneModel) -> Thresholds:
    """Return thresholds from the model's held-out error alone."""
    lasting = 4 * model.held_out_error + 0.01 * (model.readout.length or 0.0) + 1e-4
    return Thresholds(2 * lasting if model.readout.length else lasting, lasting)


@dataclass(eq=False)
class LoadWatcher:
    """The arm is touched while the estimated forces move the markers by more than a threshold.

    The model gives one threshold for the moves as they are, and one for the smoothed moves. Both
    rise while the forces are known to be noisy. Times are in s.

    Args:
        filter: Whose forces are watched.
        warm_up: In which the filter finds the arm's motion and the markers' noise.
        smoothing: The time constant of the smoothed moves.
        certain: Thresholds, from which one sample starts a touch. Else it takes two.
        release: The share of a threshold under which a touch ends.
        hold: For which it must stay under that.
        payload_hold: The same for a payload: a fast move can hide a light one for a while.
        aftermath: For which the filter stays agile after a touch.
        noisier: The factor of the sudden threshold meanwhile.
        left_over: The share of a touch that the filter may still show when it has ended.
        moving_start: The scale of the process noise that shows a start in motion.
        transient: For which such a start leaves the forces noisy.
        smooth: The share of the inputs' range in one step, from which they are a jolt, and shake
            modes that the model lacks.
        fast: The bending (rad) in one step that counts as much.
        jolt_time: In which a jolt fades.
        most_noise: The scale of the markers' variance, up to which the thresholds follow it.
        inexact: The error of a marker's move, as shares of the length and of the moves' size.
        patience: Until wrong markers are reported: if all are wrong, and if a few are.
    """

    filter: Filter
    warm_up: float = 0.3
    smoothing: float = 0.15
    certain: float = 1.3
    release: float = 0.7
    hold: float = 0.15
    payload_hold: float = 0.5
    aftermath: float = 0.7
    noisier: float = 3.0
    left_over: float = 0.1
    moving_start: float = 2.0
    transient: float = 1.7
    smooth: float = 0.05
    fast: float = 0.09
    jolt_time: float = 0.6
    most_noise: float = 100.0
    inexact: tuple[float, float] = (1e-4, 0.004)
    patience: tuple[float, float] = (0.05, 0.5)

    def __post_init__(self) -> None:
        self._model = model = self.filter.model
        self._port = port = ForcePort(model.system, model.readout, self.filter.errors)
        self._step, self._layout = model.time_step, model.readout.layout
        learnt = model.thresholds or cautious(model)
        # Motion does not fix the scale of the arm's mass, so a payload's effect is less certain.
        factor = 1 + 3 * model.payload / port.physics.rod.arm.mass if port.physics else 1.0
        self._thresholds = Thresholds(factor * learnt.sudden, factor * learnt.lasting)
        self._span = float(np.ptp(model.input_limits(), axis=0).mean()) + 1e-12
        if port.physics:
            self._causes, rod = CauseFinder(port.physics), port.physics.rod
            self._fast = (self.fast / self._step) ** 2 / rod.length
            self._markers_and_tip = rod.stations([*model.capture.arc_lengths, rod.length])

    def prepare(self, watch: Watch, belief: Belief, state: Array, step: int) -> Belief:
        """Return the belief with which to take a step's markers, in a touch and just after it.

        The forces must then follow the markers closely. After it they also fade, in ``state``.
        """
        if (watch.step - watch.detection.last_report) * self._step >= self.aftermath:
            return belief
        belief = belief._replace(
            process_scale=max(belief.process_scale, self.filter.adaptive.agile)
        )
        if watch.detection.last_detection is None:
            return self.filter.fade_forces(belief, state, step - watch.step)
        return belief

    def update(self, watch: Watch, belief: Belief, track: Track, state: Array) -> Watch:
        """Return the verdict on a corrected state, after a step with the markers of ``track``."""
        outcome, sensitivity, linear = track.outcome, watch.sensitivity, belief.jacobians
        step, pushed = outcome.step, self.filter.expects_forces(belief)
        elapsed = min(max(step - watch.step, 1) * self._step, 0.1)
        inputs = state[self._layout.inputs].tolist()
        jolt = watch.jolt * math.exp(-elapsed / self.jolt_time)
        if watch.inputs:
            jolt = max(jolt, math.dist(inputs, watch.inputs) / self._span * self._step / elapsed)
        renewed = linear is not None and linear.step > watch.step
        if (renewed or not sensitivity) and self._port.physics and not (watch.peak or pushed):
            rates = state[self._layout.rates]
            jolt = max(jolt, self.smooth * float(rates.dot(rates)) / self._fast)
        leniency = max(jolt / self.smooth, 1.0)
        if self._port.physics and not pushed:
            leniency *= min(track.noise.scale, self.most_noise) ** 0.4
        if renewed or sensitivity is None:
            sensitivity = self._sensitivity(state, leniency)
        moves = sensitivity.moves.dot(state[self._port.rows])
        warm = (step - track.started) * self._step >= self.warm_up
        smoothed = watch.smoothed if warm and watch.smoothed is not None else 0 * moves
        smoothed = smoothed + elapsed / self.smoothing * (moves - smoothed)
        sizes = math.sqrt(moves.dot(moves)), math.sqrt(smoothed.dot(smoothed))
        if sizes[1] > 3 * sizes[0] and watch.detection.last_detection is not None:
            smoothed = 0.5 * smoothed  # the touch is over, so forget it
        load, transient = sensitivity.untouched, watch.start_transient
        excess = self._excess(watch, outcome, sizes) / leniency
        if not warm:
            load, excess, moving = _STARTING, 0.0, belief.process_scale > self.moving_start
            transient = step + moving * round(self.transient / self._step)
        now = Watch(load, step, sensitivity, smoothed, sizes, inputs, jolt, transient, step)
        if excess > 1 or watch.peak:
            now = self._with_touch(now, watch, belief, outcome, state, excess, elapsed)
        return self._with_fault(now, watch, outcome) if outcome.fault or outcome.outliers else now

    def _excess(self, watch: Watch, outcome: UpdateResult, sizes: tuple[float, float]) -> float:
        """Return the moves over their thresholds, higher after a touch or a start in motion."""
        sudden, lasting = self._thresholds.sudden, self._thresholds.lasting
        if watch.peak:
            sudden = sudden * self.noisier + self.left_over * 2 * watch.peak
            lasting += self.left_over * watch.peak
        elif outcome.step < watch.start_transient:
            sudden, lasting = sudden * self.noisier, lasting * 2
        size = sizes[0] if outcome.used is None else max(sizes[0], outcome.miss)
        return max(size / sudden, sizes[1] / lasting)

    def _sensitivity(self, state: Array, leniency: float) -> Sensitivity:
        physics, least, signs = self._port.physics, math.nan, self._port.matrix(state)
        if physics:
            levers = self._markers_and_tip.jacobians(physics.strains(state))[0]
            markers, tip = levers[:-1].reshape(-1, levers.shape[-1]), levers[-1]
            of_signs = markers.dot(physics.bends) / math.sqrt(len(levers) - 1)
            of_tip = of_signs.dot(physics.of_force.dot(tip.T))
            across = math.sqrt(0.5 * np.vdot(of_tip, of_tip) + 1e-300)  # two directions show
            least = self._thresholds.lasting * leniency / across
        else:
            of_signs = np.eye(len(signs))
        moves = of_signs.dot(signs)
        load = Load(
            watched=True,
            force=_NO_FORCE if physics else _STARTING.force,
            least_force=least,
            disagreement=math.hypot(*moves.dot(state[self._port.rows]).tolist()),
            message="the markers agree with the model",
        )
        return Sensitivity(signs, of_signs, moves, load)

    def _with_touch(
        self,
        now: Watch,
        before: Watch,
        belief: Belief,
        outcome: UpdateResult,
        state: Array,
        excess: float,
        elapsed: float,
    ) -> Watch:
        """Start, explain, hold or end a touch."""
        rising, detected, reported, earlier = before.detection
        load, step, evidence = now.load, now.step, None
        hold = self.payload_hold if before.load.cause == Cause.PAYLOAD else self.hold
        if excess > (self.release if detected is not None else 1 if rising else self.certain):
            detected = step
        elif detected is not None and (step - detected) * self._step > hold:
            detected = None
        if detected == step and outcome.used is not None and now.sensitivity:
            load, evidence = self._explained(now.sensitivity, state, belief, earlier, elapsed)
        elif detected is not None and before.load.touched:
            load, evidence = before.load, earlier
        peak = before.peak * math.exp(-elapsed / self.aftermath)
        if detected is not None:
            reported, peak = step, max(peak, now.sizes[1])
        peak *= (step - reported) * self._step < 2 * self.aftermath
        detection = Detection(excess > 1, detected, reported, evidence)
        return now._replace(load=load, peak=peak, detection=detection)

    def _explained(
        self,
        sensitivity: Sensitivity,
        state: Array,
        belief: Belief,
        evidence: Evidence | None,
        elapsed: float,
    ) -> tuple[Load, Evidence | None]:
        (signs, of_signs, moves, untouched), physics = sensitivity, self._port.physics
        forces = state[self._port.rows]
        miss = float(np.linalg.norm(moves.dot(forces)))
        if physics is None:
            text = (
                f"the markers are {1e3 * miss:.3g} mm from the model, which cannot tell why without"
                " the arm's physics; check for a touch, a tendon's fault or moved cameras"
            )
            load = Load(cause=Cause.UNKNOWN, message=text)
        else:
            inexact = (self.inexact[0] * physics.rod.length) ** 2 + (self.inexact[1] * miss) ** 2
            of_errors = moves.dot(self.filter.errors.inject[self._port.rows])
            weight = of_signs.T.dot(
                np.linalg.solve(belief.ekf.project(of_errors, inexact), of_signs)
            )
            q, rates = physics.strains(state), state[self._layout.rates]
            load, evidence = self._causes.explain(
                q, rates, signs.dot(forces), weight, evidence, elapsed
            )
        least = untouched.least_force
        load = load._replace(watched=True, touched=True, least_force=least, disagreement=miss)
        return load, evidence

    def _with_fault(self, now: Watch, before: Watch, outcome: UpdateResult) -> Watch:
        """Put the markers' own faults first, once they have lasted."""
        again = before.outliers.intersection(outcome.outliers)
        now = now._replace(outliers=again or frozenset(outcome.outliers))
        if not (outcome.fault or again):
            return now
        sound = now.step - 1 if before.last_sound is None else before.last_sound
        now, used = now._replace(last_sound=sound), outcome.used is not None
        early = (now.step - sound) * self._step < self.patience[not outcome.fault]
        if early or (now.load.touched and used):
            return now
        names = " and ".join(str(index + 1) for index in sorted(again))
        text = outcome.fault or f"marker {names} is off the arm's shape, and is set aside; check it"
        if used:
            return now._replace(load=now.load._replace(cause=Cause.MARKERS, message=text))
        load = Load(cause=Cause.MARKERS, disagreement=outcome.miss, message=text)
        ended = now.detection._replace(last_detection=None, evidence=None)
        return now._replace(load=load, detection=ended)
