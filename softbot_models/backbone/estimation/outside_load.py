"""Deciding from the filter's forces whether something acts on the arm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.causes import CauseFinder, Evidence
from softbot_models.backbone.estimation.drive_timing import DriveTiming, Timing, drive_lag
from softbot_models.backbone.estimation.filter import (
    Belief,
    Filter,
    Measurement,
    Transition,
    UpdateResult,
)
from softbot_models.backbone.estimation.leniency import Agitation, Leniency
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.moves import MoveGauge, Sensitivity, Sizes, norm, onset
from softbot_models.backbone.estimation.payload_watch import Conditions, Payload, PayloadWatcher
from softbot_models.backbone.estimation.tendon_doubts import TendonDoubts
from softbot_models.backbone.estimation.touch_course import Touch, TouchCourse
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_STARTING = Load(message="the markers have only just begun, so a touch would not be seen yet")
_NO_FORCE = np.zeros(3)


class Watch(NamedTuple):
    """What is carried from step to step. It is never changed, so it can be rewound."""

    load: Load = _STARTING
    step: int = 0
    sensitivity: Sensitivity | None = None
    untouched: Load = _STARTING  # the load without a touch, as of that sensitivity
    smoothed: Array | None = None  # (3, moves): the markers' moves, over each of three times
    sizes: Sizes = Sizes()
    agitation: Agitation = Agitation()
    timing: Timing | None = None
    payload: Payload = Payload()
    start_transient: int = 0  # the step until which a start in motion leaves the forces noisy
    last_sound: int | None = None  # the last step at which nothing was wrong with the markers
    outliers: frozenset[int] = frozenset()  # markers that have been outliers ever since
    touch: Touch = Touch()
    evidence: Evidence | None = None  # of that touch's cause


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
        moving_start: The scale of the process noise that shows a start in motion.
        transient: For which such a start leaves the forces noisy.
        shown: The least share of a push's moves that shows: in the onset, and smoothed.
        held_back: The factor of the least force where tendons rub, and so take up some of a push.
        usual: The share of the lasting threshold that the model's own error commonly reaches.
        inexact: The error of a marker's move, as shares of the length and of the moves' size.
        patience: Until wrong markers are reported: if all are wrong, and if a few are.
    """

    filter: Filter
    warm_up: float = 0.3
    moving_start: float = 2.0
    transient: float = 1.7
    shown: tuple[float, float] = (0.6, 0.85)
    held_back: float = 1.5
    usual: float = 0.5
    inexact: tuple[float, float] = (1e-4, 0.004)
    patience: tuple[float, float] = (0.05, 0.5)

    def __post_init__(self) -> None:
        self._model = model = self.filter.model
        self._port = port = ForcePort(model.system, model.readout, self.filter.errors)
        self._step, self._layout = model.time_step, model.readout.layout
        learnt, physics = model.thresholds or cautious(model), port.physics
        # Motion does not fix the scale of the arm's mass, so a payload's effect is less certain.
        factor = 1 + 3 * model.payload / physics.rod.arm.mass if physics else 1.0
        limits = Sizes(*(factor * (each or math.inf) for each in astuple(learnt)))
        self._thresholds, self._gauge = limits, MoveGauge(model, port)
        self._leniency = Leniency(model, learnt.pace or math.inf, learnt.tension or math.inf)
        self._course = TouchCourse(self._step, self._thresholds)
        self._payloads = PayloadWatcher(physics, self._thresholds)
        self._doubts = (
            TendonDoubts(model, physics) if physics and physics.rod.arm.friction else None
        )
        self._timing: DriveTiming | None = None
        if physics:
            self._causes = CauseFinder(physics)
            if drive_lag(model):
                usual = model.held_out_error + self.inexact[0] * physics.rod.length
                self._timing = DriveTiming(model, physics, usual)

    def prepare(self, watch: Watch, belief: Belief, state: Array, step: int) -> Belief:
        """Return the belief with which to take a step's markers, in a touch and just after it.

        The forces must then follow the markers closely. After it they also fade, in ``state``.
        """
        if not self._course.is_recent(watch.touch, watch.step):
            return belief
        belief = belief._replace(
            process_scale=max(belief.process_scale, self.filter.adaptive.agile)
        )
        if watch.touch.stands:
            return belief
        return self.filter.fade_forces(belief, state, step - watch.step)

    def update(
        self,
        watch: Watch,
        belief: Belief,
        move: Transition,
        measurements: Sequence[Measurement],
        state: Array,
    ) -> Watch:
        """Return the verdict on a corrected state, after a step with these measurements."""
        tracks = [belief.tracks[each.name] for each in measurements]
        track = next((each for each in tracks if each.outcome.used is not None), tracks[0])
        outcome, sensitivity, untouched = track.outcome, watch.sensitivity, watch.untouched
        step, pushed, touch = outcome.step, self.filter.expects_forces(belief), watch.touch
        elapsed = min(max(step - watch.step, 1) * self._step, 0.1)
        renewed = not sensitivity or bool(belief.jacobians and belief.jacobians.step > watch.step)
        of_rod = renewed and not (touch.peak or pushed)
        agitation = self._leniency.after(watch.agitation, state, elapsed, of_rod)
        noise = track.noise.scale if self._port.physics and not pushed else 1.0
        leniency = self._leniency.factor(agitation, noise)
        limits: Sequence[float] = self._course.limits(touch, step < watch.start_transient)
        if renewed or sensitivity is None:
            sensitivity = self._gauge.sensitivity(state)
        moves, timing = sensitivity.moves.dot(state[self._port.rows]), watch.timing
        warm = (step - track.started) * self._step >= self.warm_up
        if self._timing:
            learns = warm and outcome.used is not None and not watch.load.touched
            timing, moves = self._timing.update(
                timing, agitation, sensitivity, moves, elapsed, learns
            )
            limits = [each + timing.doubt / leniency for each in limits]
        if renewed:
            untouched = self._untouched(sensitivity, state, limits, leniency)
        if warm:
            doubtful = timing is not None and timing.doubt > self.usual * self._thresholds.lasting
            doubtful = doubtful or pushed or self._leniency.is_tight(agitation)
            sound = outcome.used is not None and not doubtful
            conditions = Conditions(elapsed, agitation.speed, leniency, bool(touch.peak), sound)
            payload, moves = self._payloads.update(watch.payload, sensitivity, moves, conditions)
            smoothed = self._gauge.smoothed(watch.smoothed, moves, elapsed, touch.stands)
            load, transient = self._payloads.named(untouched, payload, state), watch.start_transient
        else:
            payload, smoothed = Payload(), np.array([0 * moves, moves, moves])
            load, moving = _STARTING, belief.process_scale > self.moving_start
            transient = step + moving * round(self.transient / self._step)
        sizes = Sizes(
            norm(moves),
            norm(smoothed[0]),
            onset(smoothed),
            payload.size,
            agitation.pace,
            agitation.tension,
        )
        if sizes.lasting > 3 * sizes.sudden and touch.stands:
            smoothed[0] *= 0.5  # the touch is over, so forget it
        excess = _excess(limits, outcome, sizes) / leniency if warm else 0.0
        if excess > self._course.release and self._doubts:
            left = self._doubts.beyond(sensitivity, state, np.array([moves, smoothed[0]]))
            least = sizes._replace(sudden=norm(left[0]), lasting=norm(left[1]))
            excess = min(excess, _excess(limits, outcome, least) / leniency)
        signals = sensitivity, untouched, smoothed, sizes, agitation, timing, payload
        now = Watch(load, step, *signals, transient, step)
        if excess > 1 or touch.peak:
            if touch.stands and self._payloads.bears_out(
                watch.load, payload, sensitivity, smoothed[0]
            ):
                excess = max(excess, 1.0)
            now = self._with_touch(now, watch, belief, outcome, state, excess, elapsed)
        return self._with_fault(now, watch, outcome) if outcome.fault or outcome.outliers else now

    def _untouched(
        self, sensitivity: Sensitivity, state: Array, limits: Sequence[float], leniency: float
    ) -> Load:
        physics = self._port.physics
        least = min(limits[2] / self.shown[0], limits[1] / self.shown[1]) * leniency
        least *= self.held_back if physics and physics.rod.arm.friction else 1.0
        return Load(
            watched=True,
            force=_NO_FORCE if physics else _STARTING.force,
            least_force=least / sensitivity.across,
            disagreement=norm(sensitivity.moves.dot(state[self._port.rows])),
            message="the markers agree with the model",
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
        """Follow a touch's course, and explain it while it shows."""
        load, evidence, carried = now.load, None, before.load.cause == Cause.PAYLOAD
        lasting = now.sizes.lasting
        touch = self._course.after(before.touch, now.step, elapsed, excess, lasting, carried)
        if touch.last_detection == now.step and outcome.used is not None:
            load, evidence = self._explained(now, state, belief, before.evidence, elapsed)
        elif touch.stands and before.load.touched:
            load, evidence = before.load, before.evidence
        return now._replace(load=load, touch=touch, evidence=evidence)

    def _explained(
        self, now: Watch, state: Array, belief: Belief, evidence: Evidence | None, elapsed: float
    ) -> tuple[Load, Evidence | None]:
        assert now.sensitivity is not None
        (signs, of_signs, moves, *_), physics = now.sensitivity, self._port.physics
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
        least = now.untouched.least_force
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
        return now._replace(load=load, touch=now.touch._replace(last_detection=None), evidence=None)


def _excess(limits: Sequence[float], outcome: UpdateResult, sizes: Sizes) -> float:
    size = sizes.sudden if outcome.used is None else max(sizes.sudden, outcome.miss)
    return max(size / limits[0], sizes.lasting / limits[1], sizes.onset / limits[2])
