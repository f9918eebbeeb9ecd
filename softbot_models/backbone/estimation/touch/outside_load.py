"""Deciding from the filter's forces whether something acts on the arm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.estimation.kalman.belief import (
    Belief,
    Measurement,
    Track,
    Transition,
    UpdateResult,
)
from softbot_models.backbone.estimation.kalman.filter import Filter
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.touch.causes import CauseFinder, Evidence
from softbot_models.backbone.estimation.touch.drive_timing import DriveTiming, Timing, drive_lag
from softbot_models.backbone.estimation.touch.leniency import Agitation, Leniency
from softbot_models.backbone.estimation.touch.moves import (
    MoveGauge,
    Sensitivity,
    Sizes,
    lasting_and_onset,
    norm,
    smoothed_after,
)
from softbot_models.backbone.estimation.touch.payload_watch import (
    Conditions,
    Payload,
    PayloadWatcher,
)
from softbot_models.backbone.estimation.touch.sensor_sets import in_words, thresholds_for
from softbot_models.backbone.estimation.touch.tendon_doubts import TendonDoubts
from softbot_models.backbone.estimation.touch.touch_course import Touch, TouchCourse
from softbot_models.backbone.sensors import Markers
from softbot_models.common import Array

_STARTING = Load(message="the sensors have only just begun, so a touch would not be seen yet")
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
    sensors: tuple[str, ...] = ()  # those in use


class _Rules(NamedTuple):
    """What depends on the sensors in use."""

    subject: str  # their name in a message
    thresholds: Sizes
    leniency: Leniency
    course: TouchCourse
    payloads: PayloadWatcher


@dataclass(eq=False)
class LoadWatcher:
    """The arm is touched while the estimated forces move the markers by more than a threshold.

    The model's own error is slow, and a touch is sudden. So the moves' change from their recent
    mean, the onset, has a lower threshold than the moves as they are and smoothed. All rise while
    the forces are known to be noisy. Without markers, the moves are those of their places on the
    arm, and the thresholds those of the sensors in use. Times are in s.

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
        absence: After which a sensor is no longer in use, if another is.
        handover: For which the forces are noisy after the sensors in use have changed.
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
    absence: float = 0.25
    handover: float = 0.7

    def __post_init__(self) -> None:
        self._model = model = self.filter.model
        self._port = port = ForcePort(model.system, model.readout, self.filter.errors)
        self._step, self._layout = model.time_step, model.readout.layout
        physics, self._gauge = port.physics, MoveGauge(model, port)
        self._known: dict[tuple[str, ...], _Rules] = {}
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
        """Return the belief with which to take a step's measurements, in a touch and just after it.

        The forces must then follow those closely. After it they also fade, in ``state``.
        """
        if not self._rules(watch.sensors).course.is_recent(watch.touch, watch.step):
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
        step, sensitivity, untouched = move.step, watch.sensitivity, watch.untouched
        sensors, track, markers = self._in_use(watch, belief, step, measurements)
        rules, outcome, transient = self._rules(sensors), track.outcome, watch.start_transient
        pushed, touch = self.filter.expects_forces(belief), watch.touch
        if changed := sensors != watch.sensors and watch.load.watched:
            transient = max(transient, step + round(self.handover / self._step))
        elapsed = min(max(step - watch.step, 1) * self._step, 0.1)
        renewed = not sensitivity or bool(belief.jacobians and belief.jacobians.step > watch.step)
        renewed = renewed or changed
        of_rod = renewed and not (touch.peak or pushed)
        agitation = rules.leniency.after(watch.agitation, state, elapsed, of_rod)
        noise = track.noise.scale if self._port.physics and not pushed else 1.0
        leniency = rules.leniency.factor(agitation, noise)
        limits: Sequence[float] = rules.course.limits(touch, step < transient)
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
            across = sensitivity.across
            if Markers.name not in sensors and belief.jacobians:
                seen = np.vstack([belief.jacobians.sensors[name][2] for name in sensors])
                across = self._gauge.across_through(seen, sensitivity)
            untouched = self._untouched(rules, sensitivity, state, limits, leniency / across)
        if warm:
            doubtful = timing is not None and timing.doubt > self.usual * rules.thresholds.lasting
            doubtful = doubtful or pushed or rules.leniency.is_tight(agitation)
            sound = outcome.used is not None and not doubtful
            conditions = Conditions(elapsed, agitation.speed, leniency, bool(touch.peak), sound)
            payload, moves = rules.payloads.update(watch.payload, sensitivity, moves, conditions)
            smoothed = smoothed_after(watch.smoothed, moves, elapsed, touch.stands)
            load = rules.payloads.named(untouched, payload, state)
        else:
            payload, smoothed = Payload(), np.array([0 * moves, moves, moves])
            load, moving = _STARTING, belief.process_scale > self.moving_start
            transient = step + moving * round(self.transient / self._step)
        lasting, onset = lasting_and_onset(smoothed)
        sizes = Sizes(norm(moves), lasting, onset, payload.size, agitation.pace, agitation.tension)
        if sizes.lasting > 3 * sizes.sudden and touch.stands:
            smoothed[0] *= 0.5  # the touch is over, so forget it
        miss = outcome.miss if track is markers and outcome.used is not None else 0.0
        excess = _excess(limits, miss, sizes) / leniency if warm else 0.0
        if excess > rules.course.release and self._doubts:
            left = self._doubts.beyond(sensitivity, state, np.array([moves, smoothed[0]]))
            least = sizes._replace(sudden=norm(left[0]), lasting=norm(left[1]))
            excess = min(excess, _excess(limits, miss, least) / leniency)
        signals = sensitivity, untouched, smoothed, sizes, agitation, timing, payload
        now = Watch(load, step, *signals, transient, step, sensors=sensors)
        if excess > 1 or touch.peak:
            if touch.stands and rules.payloads.bears_out(
                watch.load, payload, sensitivity, smoothed[0]
            ):
                excess = max(excess, 1.0)
            now = self._with_touch(now, watch, belief, outcome, state, excess, elapsed)
        wrong = (markers or track).outcome
        if wrong.fault or wrong.outliers:
            return self._with_fault(now, watch, wrong, outcome.used is not None, bool(markers))
        return now

    def _in_use(
        self, watch: Watch, belief: Belief, step: int, measurements: Sequence[Measurement]
    ) -> tuple[tuple[str, ...], Track, Track | None]:
        """Return the sensors in use, the track of the leading one, and the markers' if recent."""
        tracks, first = belief.tracks, measurements[0].name
        markers, since = tracks.get(Markers.name), step - self.absence / self._step
        if len(tracks) == 1:
            return (first,), tracks[first], markers
        markers = markers if markers and markers.outcome.step >= since else None
        used = tuple(
            sorted(name for name in tracks if (tracks[name].accepted or -math.inf) >= since)
        )
        if not used:
            return watch.sensors or (first,), markers or tracks[first], markers
        order = sorted(used, key=lambda name: name != Markers.name)
        working = [tracks[name] for name in order if tracks[name].outcome.used is not None]
        leading = (working or [tracks[order[0]]])[0]
        started = min(tracks[name].started for name in used)
        joined = leading._replace(started=started)
        return used, joined, joined if leading is markers else markers

    def _rules(self, sensors: tuple[str, ...]) -> _Rules:
        if sensors not in self._known:
            model, physics = self._model, self._port.physics
            learnt = thresholds_for(model, sensors)
            # Motion does not fix the scale of the arm's mass, so a payload's effect is in doubt.
            factor = 1 + 3 * model.payload / physics.rod.arm.mass if physics else 1.0
            limits = Sizes(*(factor * (each or math.inf) for each in learnt.limits))
            self._known[sensors] = _Rules(
                in_words(sensors),
                limits,
                Leniency(model, learnt.pace or math.inf, learnt.tension or math.inf),
                TouchCourse(self._step, limits),
                PayloadWatcher(physics, limits),
            )
        return self._known[sensors]

    def _untouched(
        self,
        rules: _Rules,
        sensitivity: Sensitivity,
        state: Array,
        limits: Sequence[float],
        per_metre: float,
    ) -> Load:
        physics = self._port.physics
        least = min(limits[2] / self.shown[0], limits[1] / self.shown[1]) * per_metre
        least *= self.held_back if physics and physics.rod.arm.friction else 1.0
        return Load(
            watched=True,
            force=_NO_FORCE if physics else _STARTING.force,
            least_force=least,
            disagreement=norm(sensitivity.moves.dot(state[self._port.rows])),
            message=f"{rules.subject} agree with the model",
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
        course = self._rules(now.sensors).course
        touch = course.after(before.touch, now.step, elapsed, excess, lasting, carried)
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
        forces, rules = state[self._port.rows], self._rules(now.sensors)
        miss = float(np.linalg.norm(moves.dot(forces)))
        if physics is None:
            text = (
                f"{rules.subject} are {1e3 * miss:.3g} mm from the model, which cannot tell why"
                " without the arm's physics; check for a touch, a tendon's fault or moved cameras"
            )
            load = Load(cause=Cause.UNKNOWN, message=text)
        else:
            inexact = (self.inexact[0] * physics.rod.length) ** 2 + (self.inexact[1] * miss) ** 2
            of_errors = moves.dot(self.filter.errors.inject[self._port.rows])
            weight = of_signs.T.dot(
                np.linalg.solve(belief.ekf.project(of_errors, inexact), of_signs)
            )
            q, rates = physics.strains(state), state[self._layout.rates]
            own = (self.usual * rules.thresholds.lasting / (miss + 1e-12)) ** 2
            load, evidence = self._causes.explain(
                q, rates, signs.dot(forces), weight, own, evidence, elapsed, rules.subject
            )
        least = now.untouched.least_force
        load = load._replace(watched=True, touched=True, least_force=least, disagreement=miss)
        return load, evidence

    def _with_fault(
        self, now: Watch, before: Watch, outcome: UpdateResult, used: bool, of_markers: bool
    ) -> Watch:
        """Put a sensor's own faults first, once they have lasted. ``used`` keeps the watch up."""
        again = before.outliers.intersection(outcome.outliers)
        now = now._replace(outliers=again or frozenset(outcome.outliers))
        if not (outcome.fault or again):
            return now
        sound = now.step - 1 if before.last_sound is None else before.last_sound
        now = now._replace(last_sound=sound)
        early = (now.step - sound) * self._step < self.patience[not outcome.fault]
        if early or (now.load.touched and used):
            return now
        names = " and ".join(str(index + 1) for index in sorted(again))
        part = f"marker {names}" if of_markers else f"part {names} of {in_words(now.sensors)}"
        text = outcome.fault or f"{part} is off the arm's shape, and is set aside; check it"
        if used:
            return now._replace(load=now.load._replace(cause=Cause.MARKERS, message=text))
        load = Load(cause=Cause.MARKERS, disagreement=outcome.miss * of_markers, message=text)
        return now._replace(load=load, touch=now.touch._replace(last_detection=None), evidence=None)


def _excess(limits: Sequence[float], miss: float, sizes: Sizes) -> float:
    size = max(sizes.sudden, miss)
    return max(size / limits[0], sizes.lasting / limits[1], sizes.onset / limits[2])
