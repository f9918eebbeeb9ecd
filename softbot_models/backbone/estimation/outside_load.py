"""Deciding from the filter's forces whether something acts on the arm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.belief import Belief
from softbot_models.backbone.estimation.causes import Evidence, explain
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

WARM_UP = 0.3  # s in which the filter finds the arm's motion and the markers' noise
_STIRRED = (2.0, 1.7)  # process noise (a factor) that shows a start in motion, and s it lingers
_RELEASE = 0.7  # of the limit, under which a touch ends
_HOLD = 0.15  # s for which it must stay under that
_PAYLOAD_HOLD = 0.5  # s, the same for a payload: a fast move can hide a light one for a while
_AFTERMATH = 0.7  # s for which the filter stays agile after a touch
_NOISIER = 3.0  # factor of the sudden threshold meanwhile
_LEFT_OVER = 0.1  # of a touch, that the filter may still show when it has ended
_SMOOTH = 0.05  # of the inputs' range in one step. More shakes modes that the model lacks.
_FAST = 0.09  # rad of bending in one step, which counts as much
_JOLT_TIME = 0.6  # s
_CERTAIN = 1.3  # limits, from which one sample is enough to start a touch
_PATIENCE = (0.05, 0.5)  # s of wrong markers until they are reported: all, or a few of them
_INEXACT = (1e-4, 0.004)  # the error of a marker's move: of the length, and of the moves' size
_MAX_NOISE = 100.0  # factor of the markers' variance, up to which the thresholds follow it
_SMOOTHING = 0.15  # s
_NO_FORCE = np.zeros(3)
_STARTING = Load(message="the markers have only just begun, so a touch would not be seen yet")


class Scale(NamedTuple):
    """How a state's forces are judged, for as long as the filter keeps its linearisation."""

    signs: Array  # from the forces to their sign y
    of_signs: Array  # from y to the markers' moves at rest, over the root of their number
    moves: Array  # the product of those two
    untouched: Load


class Watch(NamedTuple):
    """What is carried from one sighting to the next. It is never changed, so it can be rewound."""

    load: Load = _STARTING
    step: int = 0
    scale: Scale | None = None
    smoothed: Array | None = None  # the markers' moves
    sizes: tuple[float, float] = (0.0, 0.0)  # m RMS, of those moves as they are and smoothed
    inputs: Sequence[float] = ()
    jolt: float = 0.0  # their greatest recent change in one step, as a share of their range
    rising: bool = False  # whether the last sign was over the limit
    loud: int | None = None  # the last step at which a touch showed; None without a touch
    last: int = 0  # the last step at which one was reported
    peak: float = 0.0  # m, its smoothed moves, which fade; 0 once its aftermath is over
    evidence: Evidence | None = None
    clean: int | None = None  # the last step at which nothing was wrong with the markers
    dropped: frozenset[int] = frozenset()  # markers that have been glitches ever since
    stirred: int = 0  # the step until which a start in motion leaves the forces noisy


def cautious(model: BackboneModel) -> Thresholds:
    """Return thresholds from the model's held-out error alone."""
    lasting = 4 * model.held_out_error + 0.01 * (model.readout.length or 0.0) + 1e-4
    return Thresholds(2 * lasting if model.readout.length else lasting, lasting)


class LoadWatcher:
    """The arm is touched while the estimated forces move the markers by more than a threshold.

    Args:
        model: Gives the thresholds.
        port: Its force port.
    """

    def __init__(self, model: BackboneModel, port: ForcePort) -> None:
        self._model, self._port, self._step = model, port, model.time_step
        learnt = model.thresholds or cautious(model)
        # Motion does not fix the scale of the arm's mass, so a payload's effect is less certain.
        factor = 1 + 3 * model.payload / port.physics.rod.arm.mass if port.physics else 1.0
        self._thresholds = Thresholds(factor * learnt.sudden, factor * learnt.lasting)
        self._inputs = model.readout.layout.inputs
        self._span = float(np.ptp(model.input_limits(), axis=0).mean()) + 1e-12
        self._rates = model.readout.layout.rates
        if port.physics:
            self._fast = (_FAST / self._step) ** 2 / port.physics.rod.length
            self._markers = port.physics.rod.stations(model.capture.arc_lengths)

    def update(self, watch: Watch, belief: Belief, state: Array) -> Watch:
        """Return the verdict after markers were offered to the filter, which then held this."""
        index, scale = belief.offered, watch.scale
        elapsed = min(max(index - watch.step, 1) * self._step, 0.1)
        inputs, jolt = state[self._inputs].tolist(), watch.jolt * math.exp(-elapsed / _JOLT_TIME)
        if watch.inputs:
            change = math.dist(inputs, watch.inputs) / self._span
            jolt = max(jolt, change * self._step / elapsed)
        if scale is None or (belief.linear and belief.linear.step > watch.step):
            if self._port.physics and not (watch.peak or belief.tuning.shaken):
                rates = state[self._rates]
                jolt = max(jolt, _SMOOTH * rates.dot(rates) / self._fast)
            scale = self._scale(belief, state, jolt)
        moves = scale.moves.dot(state[self._port.rows])
        warm = (index - belief.started) * self._step >= WARM_UP
        smoothed = watch.smoothed if warm and watch.smoothed is not None else 0 * moves
        smoothed = smoothed + elapsed / _SMOOTHING * (moves - smoothed)
        sizes = math.sqrt(moves.dot(moves)), math.sqrt(smoothed.dot(smoothed))
        excess = self._excess(watch, belief, sizes, jolt)
        if sizes[1] > 3 * sizes[0] and watch.loud is not None:  # the touch is over; forget it
            smoothed = 0.5 * smoothed
        if belief.streak > 1 and excess < 1 and warm and not watch.peak:
            calm = scale.untouched, index, scale, smoothed, sizes, inputs, jolt
            return Watch(*calm, clean=index, stirred=watch.stirred)

        load, loud, evidence, stirred = scale.untouched, watch.loud, None, watch.stirred
        if not warm:
            load, excess = _STARTING, 0.0
            stirred = index + round(_STIRRED[1] / self._step) * (
                belief.tuning.process > _STIRRED[0]
            )
        hold = _PAYLOAD_HOLD if watch.load.cause == Cause.PAYLOAD else _HOLD
        if excess > (_RELEASE if loud is not None else 1 if watch.rising else _CERTAIN):
            loud = index
        elif loud is not None and (index - loud) * self._step > hold:
            loud = None
        if loud == index and belief.accepted == index:
            load, evidence = self._explained(scale, state, belief, watch.evidence, elapsed)
        elif loud is not None and watch.load.touched:
            load, evidence = watch.load, watch.evidence
        last = index if loud is not None else watch.last
        peak = max(watch.peak * math.exp(-elapsed / _AFTERMATH), sizes[1] * (loud is not None))
        peak *= (index - last) * self._step < 2 * _AFTERMATH
        now = Watch(
            load,
            index,
            scale,
            smoothed,
            sizes,
            inputs,
            jolt,
            excess > 1,
            loud,
            last,
            peak,
            evidence,
            stirred=stirred,
        )
        return self._with_faults(now, watch, belief)

    def agile(self, watch: Watch) -> bool:
        """Return whether the forces must follow the markers closely: in a touch, and after."""
        return watch.peak > 0 and (watch.step - watch.last) * self._step < _AFTERMATH

    def _excess(
        self, watch: Watch, belief: Belief, sizes: tuple[float, float], jolt: float
    ) -> float:
        """Return the moves over their thresholds, higher after a touch or a start in motion."""
        sudden, lasting = self._thresholds.sudden, self._thresholds.lasting
        if watch.peak:
            sudden = sudden * _NOISIER + _LEFT_OVER * 2 * watch.peak
            lasting += _LEFT_OVER * watch.peak
        elif belief.offered < watch.stirred:
            sudden, lasting = sudden * _NOISIER, lasting * 2
        size = max(sizes[0], belief.miss) if belief.accepted == belief.offered else sizes[0]
        return max(size / sudden, sizes[1] / lasting) / self._leniency(belief, jolt)

    def _leniency(self, belief: Belief, jolt: float) -> float:
        """Return the factor of the thresholds for noisy markers, and after a jolt."""
        plain = self._port.physics is None or belief.tuning.shaken
        noise = 1.0 if plain else min(belief.tuning.noise, _MAX_NOISE) ** 0.4
        return noise * max(jolt / _SMOOTH, 1.0)

    def _scale(self, belief: Belief, state: Array, jolt: float) -> Scale:
        physics, least = self._port.physics, math.nan
        signs = self._port.matrix(state)
        of_signs = np.eye(len(signs))
        if physics:
            q = physics.strains(state)
            levers = self._markers.jacobians(q)[0]
            of_signs = levers.reshape(-1, len(q)).dot(physics.bends) / math.sqrt(len(levers))
            at_tip = self._model.capture.arc_lengths[-1] == physics.rod.length
            tip = levers[-1] if at_tip else physics.tip.jacobians(q)[0][0]
            of_tip = of_signs.dot(physics.of_force.dot(tip.T))
            across = math.sqrt(0.5 * np.vdot(of_tip, of_tip) + 1e-300)  # two directions show
            least = self._thresholds.lasting * self._leniency(belief, jolt) / across
        moves = of_signs.dot(signs)
        load = Load(
            watched=True,
            force=_NO_FORCE if physics else _STARTING.force,
            least_force=least,
            disagreement=float(np.linalg.norm(moves.dot(state[self._port.rows]))),
            message="the markers agree with the model",
        )
        return Scale(signs, of_signs, moves, load)

    def _explained(
        self, scale: Scale, state: Array, belief: Belief, evidence: Evidence | None, elapsed: float
    ) -> tuple[Load, Evidence | None]:
        physics, forces = self._port.physics, state[self._port.rows]
        miss = float(np.linalg.norm(scale.moves.dot(forces)))
        if physics is None:
            text = (
                f"the markers are {1e3 * miss:.3g} mm from the model, which cannot tell why without"
                " the arm's physics; check for a touch, a tendon's fault or moved cameras"
            )
            load = Load(cause=Cause.UNKNOWN, message=text)
        else:
            own = slice(-len(forces), None)
            covariance = scale.moves.dot(belief.covariance[own, own]).dot(scale.moves.T)
            inexact = (_INEXACT[0] * physics.rod.length) ** 2 + (_INEXACT[1] * miss) ** 2
            covariance.flat[:: len(covariance) + 1] += inexact
            weight = scale.of_signs.T.dot(np.linalg.solve(covariance, scale.of_signs))
            q, rates = physics.strains(state), state[self._model.readout.layout.rates]
            load, evidence = explain(
                physics, q, rates, scale.signs.dot(forces), weight, evidence, elapsed
            )
        least = scale.untouched.least_force
        load = load._replace(watched=True, touched=True, least_force=least, disagreement=miss)
        return load, evidence

    def _with_faults(self, now: Watch, before: Watch, belief: Belief) -> Watch:
        """Put the markers' own faults first, once they have lasted."""
        dropped = frozenset(belief.dropped)
        dropped = dropped & before.dropped or dropped
        lasting = belief.fault or dropped & before.dropped
        clean = before.clean if lasting and before.clean is not None else now.step - bool(lasting)
        now = now._replace(clean=clean, dropped=dropped)
        if not lasting or (now.step - clean) * self._step < _PATIENCE[not belief.fault]:
            return now
        if now.load.touched and belief.accepted == now.step:
            return now
        names = " and ".join(str(index + 1) for index in sorted(dropped))
        text = belief.fault or f"marker {names} is off the arm's shape, and is set aside; check it"
        if belief.accepted == now.step:
            return now._replace(load=now.load._replace(cause=Cause.MARKERS, message=text))
        load = Load(cause=Cause.MARKERS, disagreement=belief.miss, message=text)
        return now._replace(load=load, loud=None, evidence=None)
