"""Deciding from the filter's forces whether something acts on the arm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from softbot_models import differences
from softbot_models.backbone.dynamics.actuated import steady_tendon_inputs
from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.causes import CauseFinder, Evidence, carrying
from softbot_models.backbone.estimation.filter import Belief, Filter, Track, UpdateResult
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.weighing import Weighing
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_STARTING = Load(message="the markers have only just begun, so a touch would not be seen yet")
_NO_FORCE = np.zeros(3)


class Sensitivity(NamedTuple):
    """How a state's forces are judged, for as long as the filter keeps its linearisation."""

    signs: Array  # from the forces to their sign y
    of_signs: Array  # from y to the markers' moves at rest, over the root of their number
    moves: Array  # the product of those two
    of_weight: Array | None  # the moves that 1 kg at the tip would give
    untouched: Load


class Sizes(NamedTuple):
    """What is held against each of the ``Thresholds``, in their units."""

    sudden: float = 0.0
    lasting: float = 0.0
    onset: float = 0.0
    weight: float = 0.0
    pace: float = 0.0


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
    smoothed: Array | None = None  # (3, moves): the markers' moves, over each of three times
    sizes: Sizes = Sizes()
    inputs: Sequence[float] = ()
    jolt: float = 0.0  # their greatest recent change in one step, as a share of their range
    rates: Sequence[float] = ()  # of the inputs, smoothed
    weighing: Weighing = Weighing()
    weighed: bool = False  # whether that shows a payload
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

    The model's own error is slow, and a touch is sudden. So the moves' change from their recent
    mean, the onset, has a lower threshold than the moves as they are and smoothed. All rise while
    the forces are known to be noisy. Times are in s.

    Args:
        filter: Whose forces are watched.
        warm_up: In which the filter finds the arm's motion and the markers' noise.
        smoothing: The time constants of the moves: smoothed, for the onset, and their recent mean.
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
        pace_times: Over which the inputs' rates are smoothed, and in which their peak fades.
        resting: The inputs' range a second, under which friction could pass for a weight.
        small: The share of the length up to which moves are weighed, so that no glitch counts.
        grip: The share of a tendon's loss to friction that the model may have wrong.
        least_wrap: In rad, which counts for that loss even on a straight arm.
        shown: The least share of a push's moves that shows: in the onset, and smoothed.
        held_back: The factor of the least force where tendons rub, and so take up some of a push.
        usual: The share of the lasting threshold that the model's own error commonly reaches.
        most_noise: The scale of the markers' variance, up to which the thresholds follow it.
        inexact: The error of a marker's move, as shares of the length and of the moves' size.
        patience: Until wrong markers are reported: if all are wrong, and if a few are.
    """

    filter: Filter
    warm_up: float = 0.3
    smoothing: tuple[float, float, float] = (0.15, 0.04, 0.4)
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
    pace_times: tuple[float, float] = (0.05, 3.5)
    resting: float = 0.1
    small: float = 0.12
    grip: float = 0.3
    least_wrap: float = 0.3
    shown: tuple[float, float] = (0.6, 0.85)
    held_back: float = 1.5
    usual: float = 0.5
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
        limits = Sizes(*(factor * (each or math.inf) for each in astuple(learnt)))
        self._thresholds = limits._replace(pace=learnt.pace or math.inf)
        self._per_second = 1 / np.array(self.smoothing)[:, None]
        low, high = (steady_tendon_inputs(model.system, each) for each in model.input_limits())
        self._span = float(np.abs(high - low).mean()) + 1e-12
        if port.physics:
            self._causes, rod = CauseFinder(port.physics), port.physics.rod
            self._most_weighed = self.small * rod.length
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
        input_rates = [0.0] * len(inputs)
        if watch.inputs:
            jolt = max(jolt, math.dist(inputs, watch.inputs) / self._span * self._step / elapsed)
            time = self.pace_times[0]
            input_rates = [
                (rate * time + new - old) / (time + elapsed)
                for rate, new, old in zip(watch.rates, inputs, watch.inputs, strict=True)
            ]
        speed = math.hypot(*input_rates) / self._span
        pace = max(speed, watch.sizes.pace * math.exp(-elapsed / self.pace_times[1]))
        renewed = linear is not None and linear.step > watch.step
        if (renewed or not sensitivity) and self._port.physics and not (watch.peak or pushed):
            rates = state[self._layout.rates]
            jolt = max(jolt, self.smooth * float(rates.dot(rates)) / self._fast)
        leniency = max(jolt / self.smooth, (pace / self._thresholds.pace) ** 2, 1.0)
        if self._port.physics and not pushed:
            leniency *= min(track.noise.scale, self.most_noise) ** 0.4
        if renewed or sensitivity is None:
            sensitivity = self._sensitivity(state, leniency, self._limits(watch, step))
        moves = sensitivity.moves.dot(state[self._port.rows])
        warm = (step - track.started) * self._step >= self.warm_up
        weighing, unit = watch.weighing if warm else Weighing(), sensitivity.of_weight
        telling = watch.weighed or (speed > self.resting and not watch.peak)
        telling = telling and not pushed and outcome.used is not None
        if unit is not None and telling and _norm(moves) < self._most_weighed:
            weighing = weighing.after(unit, moves, elapsed)
        weighed = weighing.size > self._thresholds.weight * (0.5 if watch.weighed else leniency)
        if weighed and unit is not None:
            moves = min(moves, moves - weighing.mass * unit, key=_norm)
        smoothed = self._smoothed(watch, moves, elapsed) if warm else np.tile(moves, (3, 1))
        smoothed[0] *= warm
        sizes = Sizes(_norm(moves), _norm(smoothed[0]), _onset(smoothed), weighing.size, pace)
        if sizes.lasting > 3 * sizes.sudden and watch.detection.last_detection is not None:
            smoothed[0] *= 0.5  # the touch is over, so forget it
        load, transient = sensitivity.untouched, watch.start_transient
        excess = 0.0
        if warm:
            limits = self._limits(watch, step)
            excess = self._excess(limits, outcome, sizes) / leniency
            if excess > self.release and self._port.physics and self._port.physics.rod.arm.friction:
                left = self._beyond_friction(sensitivity, state, np.array([moves, smoothed[0]]))
                least = sizes._replace(sudden=_norm(left[0]), lasting=_norm(left[1]))
                excess = min(excess, self._excess(limits, outcome, least) / leniency)
        else:
            load, moving = _STARTING, belief.process_scale > self.moving_start
            transient = step + moving * round(self.transient / self._step)
        if weighed:
            load = self._with_payload(load, weighing, state)
        signals = smoothed, sizes, inputs, jolt, input_rates, weighing, weighed
        now = Watch(load, step, sensitivity, *signals, transient, step)
        if excess > 1 or watch.peak:
            now = self._with_touch(now, watch, belief, outcome, state, excess, elapsed)
        return self._with_fault(now, watch, outcome) if outcome.fault or outcome.outliers else now

    def _smoothed(self, watch: Watch, moves: Array, elapsed: float) -> Array:
        """Return the moves over each time. In a touch their recent mean hardly follows them."""
        if watch.smoothed is None:
            return np.array([0 * moves, moves, moves])
        shares = np.minimum(elapsed * self._per_second, 1.0)
        if watch.detection.last_detection is not None:
            shares[2] *= 0.2
        return watch.smoothed + shares * (moves - watch.smoothed)

    def _limits(self, watch: Watch, step: int) -> tuple[float, float, float]:
        """Return the first three thresholds, higher after a touch or a start in motion."""
        sudden, lasting, onset = self._thresholds[:3]
        if watch.peak:
            left = self.left_over * watch.peak
            onset = onset if watch.detection.last_detection is not None else onset * self.noisier
            return sudden * self.noisier + 2 * left, lasting + left, onset + 3 * left
        if step < watch.start_transient:
            return sudden * self.noisier, lasting * 2, onset * self.noisier
        return sudden, lasting, onset

    def _excess(self, limits: Sequence[float], outcome: UpdateResult, sizes: Sizes) -> float:
        size = sizes.sudden if outcome.used is None else max(sizes.sudden, outcome.miss)
        return max(size / limits[0], sizes.lasting / limits[1], sizes.onset / limits[2])

    def _beyond_friction(self, sensitivity: Sensitivity, state: Array, moves: Array) -> Array:
        """Return what is left of moves (k, moves) that friction cannot explain.

        A tendon of tension T that wraps by an angle a loses up to friction a T. While it sticks,
        the markers do not show how much of that it holds.
        """
        physics = self._port.physics
        assert physics is not None
        rod, q = physics.rod, physics.strains(state)
        wrap = self.least_wrap + _norm(q) * math.sqrt(rod.length)
        doubts = self.grip * rod.arm.friction * wrap * self._model.readout.tensions(state)
        levers = differences.jacobian(rod.extensions, q) * doubts[:, None]
        of_doubts = levers.dot(physics.of_force.T).dot(sensitivity.of_signs.T)
        normal = of_doubts.dot(of_doubts.T)
        normal += (0.01 * normal.trace() + 1e-300) * np.eye(len(normal))
        shares = np.linalg.solve(normal, of_doubts.dot(moves.T)).T
        return moves - shares.clip(-1, 1).dot(of_doubts)

    def _sensitivity(self, state: Array, leniency: float, limits: Sequence[float]) -> Sensitivity:
        physics, least, signs = self._port.physics, math.nan, self._port.matrix(state)
        of_weight = None
        if physics:
            levers = self._markers_and_tip.jacobians(physics.strains(state))[0]
            markers, tip = levers[:-1].reshape(-1, levers.shape[-1]), levers[-1]
            of_signs = markers.dot(physics.bends) / math.sqrt(len(levers) - 1)
            of_tip = of_signs.dot(physics.of_force.dot(tip.T))
            of_weight = of_tip.dot(physics.rod.body.gravity)
            across = math.sqrt(0.5 * np.vdot(of_tip, of_tip) + 1e-300)  # two directions show
            least = min(limits[2] / self.shown[0], limits[1] / self.shown[1]) * leniency / across
            least *= self.held_back if physics.rod.arm.friction else 1.0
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
        return Sensitivity(signs, of_signs, moves, of_weight, load)

    def _with_payload(self, load: Load, weighing: Weighing, state: Array) -> Load:
        physics = self._port.physics
        assert physics is not None
        force = weighing.mass * physics.rod.body.gravity
        share = self._thresholds.weight / weighing.size / 3  # a threshold is about 3 deviations
        return carrying(load, weighing.mass)._replace(
            touched=True,
            force=force,
            force_covariance=share**2 * np.outer(force, force),
            arc_length=physics.rod.length,
            point=physics.tip.positions(physics.strains(state))[0],
        )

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
        needed = self.release if detected is not None else 1 if rising else self.certain
        if excess > needed or (detected is not None and self._bears_out(now, before.load)):
            detected = step
        elif detected is not None and (step - detected) * self._step > hold:
            detected = None
        if detected == step and outcome.used is not None and now.sensitivity:
            load, evidence = self._explained(now.sensitivity, state, belief, earlier, elapsed)
        elif detected is not None and before.load.touched:
            load, evidence = before.load, earlier
        peak = before.peak * math.exp(-elapsed / self.aftermath)
        if detected is not None:
            reported, peak = step, max(peak, now.sizes.lasting)
        peak *= (step - reported) * self._step < 2 * self.aftermath
        detection = Detection(excess > 1, detected, reported, evidence)
        return now._replace(load=load, peak=peak, detection=detection)

    def _bears_out(self, now: Watch, load: Load) -> bool:
        """Return whether a payload that has been weighed still shows, or could not in this pose."""
        if load.cause != Cause.PAYLOAD or now.weighed or now.smoothed is None:
            return False
        assert now.sensitivity and now.sensitivity.of_weight is not None
        expected = load.payload * now.sensitivity.of_weight
        square = float(expected.dot(expected))
        hidden = square < (0.4 * self._thresholds.lasting) ** 2
        return hidden or bool(expected.dot(now.smoothed[0]) > 0.4 * square)

    def _explained(
        self,
        sensitivity: Sensitivity,
        state: Array,
        belief: Belief,
        evidence: Evidence | None,
        elapsed: float,
    ) -> tuple[Load, Evidence | None]:
        (signs, of_signs, moves, _, untouched), physics = sensitivity, self._port.physics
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
            own = (self.usual * self._thresholds.lasting / (miss + 1e-12)) ** 2
            load, evidence = self._causes.explain(
                q, rates, signs.dot(forces), weight, own, evidence, elapsed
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


def _norm(vector: Array) -> float:
    return math.sqrt(vector.dot(vector))


def _onset(smoothed: Array) -> float:
    """Return how far the moves have left their recent mean. A return towards zero is no onset."""
    return min(_norm(smoothed[1] - smoothed[2]), _norm(smoothed[1]))
