"""An extended Kalman filter on a model's error, whose states include the outside forces."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.error_model import ErrorModel, jump_share
from softbot_models.backbone.estimation.belief import Belief, Gain
from softbot_models.backbone.estimation.delay_buffer import Sighting, Step
from softbot_models.backbone.estimation.gating import ALL, Gated, alike, gate, likeliest
from softbot_models.backbone.estimation.linearization import Linearization, linearized
from softbot_models.backbone.estimation.marker_faults import (
    Finding,
    evenly_stretched,
    find_fault,
    is_swing,
)
from softbot_models.backbone.estimation.tuning import Tuning
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_CURVED = 0.003  # of the markers' uncertainty, as variance, that linearising them gets wrong
_SETTLED = 10  # ordinary steps in a row with all markers, after which the gain hardly changes
_GAIN_STEPS = 2  # for which one gain serves
_ORDINARY = 2.0  # mean squared standard deviations, over which an innovation needs a new gain
_FORCEFUL = 12.0  # the same, over which it may be a sudden force; less only widens the tuning
_FAR = 8.0  # tolerances, from which a miss is searched for the markers' usual faults
_RIGID = 0.05  # of a miss, that a moved frame leaves. Of a bend it leaves about a tenth.
_PROBATION = 0.4  # s for which markers of a moved frame must fit again before they are used
_LONGEST_ONSET = 12  # steps before a surprise, in which a sudden force may have begun
_FADE_TIME = 0.2  # s
_LEFT_OVER = 0.1  # of the squared miss after a large correction, that a second one cannot mend
_NO_MORE_JUMPS = 100  # a count of jumps after which large innovations are taken for motion
_NO_SHAPE = "the markers fit no shape of the arm; check their frame, unit, order and clock"


class KalmanFilter:
    """P = A P A' + Q, and with markers y: x += inject P H' (H P H' + R)^-1 (y - markers(x)).

    Args:
        model: Gives the step and the markers.
        errors: Its error model.
        noise: Of the markers, in m on each axis.
    """

    def __init__(self, model: BackboneModel, errors: ErrorModel, noise: float) -> None:
        self._model, self._errors, self._variance = model, errors, noise**2
        self._tolerance = math.sqrt(3 * noise**2 + model.held_out_error**2)

    def start(self, index: int) -> Belief:
        """Return the belief before the first markers, which fall in this step."""
        return Belief(self._errors.start_covariance, None, Tuning(), index, index)

    def predict(self, belief: Belief, step: Step, after: Array) -> Belief:
        """Return the belief after a step, which took the model to the state ``after``."""
        linear = belief.linear
        calm = belief.surprise is None and not belief.tuning.shaken
        fresh = (linear.lifetime if linear and calm else 1) + self._model.system.relative_cost // 5
        if linear is None or step.index - linear.step >= fresh:
            linear = linearized(self._model, self._errors, step.index, after, step.inputs)
        covariance = linear.transition.dot(belief.covariance).dot(linear.transition.T)
        covariance += belief.tuning.process * self._errors.process_noise
        return Belief(0.5 * (covariance + covariance.T), linear, *belief[2:])

    def update(
        self, belief: Belief, step: Step, after: Array, sighting: Sighting
    ) -> tuple[Array, Belief]:
        """Return the state and the belief after a step in which markers were seen."""
        model, fraction, state = self._model, sighting.fraction, after
        if fraction < 1:
            state = model.readout.between(step.state, after, fraction, model.time_step)
        predicted = model.markers(state)
        innovation, gain = sighting.markers - predicted.ravel(), belief.gain
        if gain and self._still_serves(gain, belief, step.index, fraction, innovation):
            after, jumps = self._moved(after, gain, ALL, innovation, belief.jumps)
            index = step.index
            return after, Belief(*belief[:4], index, index, index, None, belief.streak, gain, jumps)

        earlier = belief.fault if belief.accepted != belief.offered else ""
        belief = self.predict(belief, step, after)._replace(offered=step.index, fault="", miss=0.0)
        measured = sighting.markers.reshape(-1, 3)
        seen = innovation[np.isfinite(innovation)]
        miss = math.sqrt(3 * seen.dot(seen) / len(seen)) if len(seen) else 0.0
        far, found = miss > _FAR * self._tolerance, None
        later = step.index + round(_PROBATION / model.time_step)
        if belief.suspect is not None:
            pair, places = np.array([predicted, measured]), model.capture.arc_lengths
            if is_swing(belief.suspect, pair, places, self._tolerance):
                belief = belief._replace(barred=0, swinging=later)
        if step.index < belief.barred:  # a turned frame hardly shows while the arm is straight
            found = Finding(earlier)
        elif far:
            rigid = 0.0 if belief.tuning.shaken or step.index < belief.swinging else _RIGID
            found = find_fault(predicted, measured, self._tolerance, rigid)
        if not found or found.markers is not None:
            belief = belief._replace(suspect=None)
        else:
            if belief.suspect is None:
                belief = belief._replace(suspect=np.array([predicted, measured]))
            if far and earlier not in ("", _NO_SHAPE):
                belief = belief._replace(barred=later)
            return after, belief._replace(streak=0, dropped=(), fault=found.text, miss=miss)
        if found and found.markers is not None:
            measured, belief = found.markers, belief._replace(fault=found.text)
        corrected, belief = self._corrected(belief, step, after, fraction, predicted, measured)
        if corrected is not None:
            return corrected, belief
        if len(seen):
            belief = belief._replace(surprise=innovation, fault=_NO_SHAPE, miss=miss)
        return after, belief._replace(streak=0, dropped=())

    def fade_forces(self, belief: Belief, state: Array, steps: int) -> Belief:
        """Let a state's forces fade in place, since nothing confirms them, and return the belief.

        A touch leaves forces that cancel each other, and so show only when the arm moves on.
        """
        forces, shares = state[self._model.readout.layout.forces], np.ones(len(belief.covariance))
        share = math.exp(-steps * self._model.time_step / _FADE_TIME)
        forces *= share
        shares[len(shares) - len(forces) :] = share
        return belief._replace(covariance=belief.covariance * shares * shares[:, None])

    def _still_serves(
        self, gain: Gain, belief: Belief, index: int, fraction: float, innovation: Array
    ) -> bool:
        """Return whether a settled gain can be used again, which saves most of a step's cost.

        The covariance stands still meanwhile. It must keep up with a transition that follows the
        arm, or forces along the rod, which markers hardly see, grow without end in a steady whirl.
        """
        if belief.streak < _SETTLED or belief.linear is None:
            return False
        age = index - belief.linear.step
        return (
            age < belief.linear.lifetime
            and (age % _GAIN_STEPS > 0 or belief.linear.transition is self._errors.transition)
            and abs(fraction - gain.fraction) < 0.1
            and len(innovation) == len(gain.inverse)
            and gain.inverse.dot(innovation).dot(innovation) < _ORDINARY * len(innovation)
        )

    def _corrected(
        self,
        belief: Belief,
        step: Step,
        after: Array,
        fraction: float,
        predicted: Array,
        measured: Array,
    ) -> tuple[Array | None, Belief]:
        """Return no state if too few of the markers can be believed."""
        errors, tuning, index = self._errors, belief.tuning, step.index
        innovation, covariance = (measured - predicted).ravel(), belief.covariance
        jacobian = self._jacobian(belief.linear, fraction)
        spread = jacobian.dot(covariance)
        total, variance = self._with_noise(spread.dot(jacobian.T), tuning.noise * self._variance)
        allowed = total + errors.jump_covariance if errors.jump_size else total
        gated, factor = gate(innovation, allowed, errors.glitch), 0.0
        ordinary, shaken = bool(gated and gated.ordinary), tuning.shaken
        # A lone surprise is taken for a glitch, unless markers come too slowly to await another.
        far = gated is None or gated.dropped or gated.square > _FORCEFUL * len(gated.inverse)
        overdue = gated is None and belief.explained != index - 1
        doubted = far and (belief.surprise is not None or shaken or overdue)
        if doubted and self._possible(predicted, measured):
            sudden = self._sudden(belief, index)
            seen, curved = self._with_noise(jacobian.dot(sudden).dot(jacobian.T), 0.0)
            growing = shaken or alike(innovation, belief.surprise)
            gated, factor = likeliest(innovation, allowed, seen, errors.glitch, gated, growing)
            covariance, total = covariance + factor * sudden, total + factor * seen
            spread, variance = jacobian.dot(covariance), variance + factor * curved
        if shaken and belief.surprise is not None and (gated is None or gated.dropped):
            tuning = tuning.noisier()  # under a great load the model's own shape is off too
        if gated is None:
            return None, belief._replace(tuning=tuning)
        gain, used = self._gain(fraction, gated, spread, total), innovation[gated.rows]
        if not errors.jump_size:
            tuning = tuning.updated(used, gated.inverse, variance)
        if factor:
            moved, linear, covariance = self._iterated(
                step,
                after,
                fraction,
                measured,
                gated.rows,
                gain.matrix.dot(used),
                covariance,
                tuning,
            )
            miss = math.sqrt(3 * used.dot(used) / len(used))
            belief = belief._replace(linear=linear, jumps=_NO_MORE_JUMPS, miss=miss)
        else:
            moved, jumps = self._moved(after, gain, gated.rows, used, belief.jumps)
            covariance = covariance - gain.matrix.dot(spread[gated.rows])
            belief = belief._replace(jumps=jumps)
        return moved, belief._replace(
            covariance=covariance,
            tuning=tuning if errors.jump_size else tuning.after_force(factor),
            accepted=index,
            explained=index if factor or ordinary else belief.explained,
            surprise=None if ordinary else innovation,
            streak=belief.streak + 1 if ordinary and gated.rows is ALL and not belief.fault else 0,
            gain=gain,
            dropped=gated.dropped,
        )

    def _iterated(
        self,
        step: Step,
        after: Array,
        fraction: float,
        measured: Array,
        rows: Array | slice,
        change: Array,
        covariance: Array,
        tuning: Tuning,
    ) -> tuple[Array, Linearization, Array]:
        """Redo a large correction, with the markers linearised where it has led."""
        model, inject = self._model, self._errors.inject
        moved = self._displaced(after, inject.dot(change))
        linear = linearized(model, self._errors, step.index, moved, step.inputs)
        earlier = (
            model.readout.between(step.state, after, fraction, model.time_step) + moved - after
        )
        layout = model.readout.layout
        earlier[layout.coordinates] -= (
            (1 - fraction) * model.time_step * (moved - after)[layout.rates]
        )
        jacobian = self._jacobian(linear, fraction)[rows]
        left = (measured - model.markers(earlier)).ravel()[rows]
        spread = jacobian.dot(covariance)
        variance = tuning.noise * self._variance + _LEFT_OVER * left.dot(left) / len(left)
        matrix = np.linalg.solve(spread.dot(jacobian.T) + variance * np.eye(len(left)), spread).T
        change = matrix.dot(left + jacobian.dot(change))
        return self._displaced(after, inject.dot(change)), linear, covariance - matrix.dot(spread)

    def _jacobian(self, linear: Linearization | None, fraction: float) -> Array:
        """Return H, for markers that were seen at a fraction of the step."""
        assert linear is not None
        return linear.markers - (1 - fraction) * self._model.time_step * linear.marker_rates

    def _with_noise(self, total: Array, variance: float) -> tuple[Array, float]:
        """Add R, inflated for the error of linearising the markers, and return its variance."""
        if not (self._model.readout.linear and variance):
            variance += _CURVED * total.trace() / len(total)
        total.flat[:: len(total) + 1] += variance
        return total, variance

    def _possible(self, predicted: Array, measured: Array) -> bool:
        model = self._model
        stretched = evenly_stretched(predicted, measured, self._tolerance)
        return stretched and model.readout.can_reach(measured, model.capture)

    def _sudden(self, belief: Belief, index: int) -> Array:
        """Return the covariance, up to a factor, of a force that began since all was explained."""
        assert belief.linear is not None
        if belief.explained is None:  # the arm may have been moving from the start
            return self._errors.start_covariance
        transition, covariance = belief.linear.transition, self._errors.process_noise
        for _ in range(min(max(index - belief.explained, 2), _LONGEST_ONSET)):
            covariance = transition.dot(covariance).dot(transition.T) + self._errors.process_noise
        return covariance

    def _gain(self, fraction: float, gated: Gated, spread: Array, total: Array) -> Gain:
        rows, size = gated.rows, self._errors.jump_size
        if not size:
            return Gain(fraction, gated.inverse, gated.inverse.dot(spread[rows]).T, 0.0)
        total = total[rows][:, rows]
        matrix = np.linalg.solve(total, spread[rows]).T
        return Gain(fraction, gated.inverse, matrix, size**2 * total.trace())

    def _moved(
        self, state: Array, gain: Gain, rows: Array | slice, innovation: Array, jumps: int
    ) -> tuple[Array, int]:
        change = gain.matrix.dot(innovation)
        if gain.jump_square:
            share, jumps = jump_share(innovation.dot(innovation) / gain.jump_square, jumps)
            change += share * (self._errors.jump[:, rows].dot(innovation) - change)
        return self._displaced(state, self._errors.inject.dot(change)), jumps

    def _displaced(self, state: Array, change: Array) -> Array:
        mechanics = self._model.mechanics
        return mechanics.displaced(state, change) if mechanics else state + change
