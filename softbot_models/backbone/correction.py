"""A stream that markers correct: a Kalman filter on the model's error, at any rate and delay."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.error_model import jump_share
from softbot_models.backbone.estimation.load import NO_MARKERS, Load
from softbot_models.backbone.filter_tuning import Tuning
from softbot_models.backbone.model import POSE_WINDOW, BackboneModel
from softbot_models.backbone.pose_correction import CorrectedPose, corrected_pose
from softbot_models.backbone.stream import Stream, checked_stamp
from softbot_models.common import Array, InputError
from softbot_models.values import number

MAX_DELAY = 0.5  # s by which markers may trail the inputs
_GATE = 6.0  # standard deviations
_MISFIT = 400.0  # mean squared standard deviations, over which markers are no shape of this arm
_CURVED = 0.01  # of the markers' uncertainty, as variance, that linearising them gets wrong
_FRESH_STEPS = 5  # for which the markers' jacobian is kept
_PATIENCE = 0.1  # s of rejected markers, after which the model is doubted instead
_FORGET = 5.0  # s without markers, after which the filter starts anew
_SETTLED = 20  # steps in a row with all markers used, after which the gain hardly changes
_KEPT_STEPS = 10  # for which such a gain is used again
_ORDINARY = 2.5  # mean squared standard deviations, over which an innovation needs a new gain
_MISFIT_AT_TIP = 1.5  # the tip is the farthest from a shape that fits on average
_PROBE = 1e-6
_ALL, _EYE = slice(None), np.eye(3)


class _Gain(NamedTuple):
    """How the markers of one step were weighed."""

    step: int
    fraction: float
    inverse: Array  # of the innovation's covariance
    matrix: Array
    jump_square: float  # m^2, of an innovation that is half taken for a jump


class _Belief(NamedTuple):
    covariance: Array
    tuning: Tuning
    offered: int  # the step of the last markers
    accepted: int | None  # the step of the last ones that were used
    rejected_since: int | None
    surprises: int = 0  # large innovations in a row
    streak: int = 0  # steps in a row with all markers used
    gain: _Gain | None = None  # the last one that was computed


@dataclass(slots=True)
class _Step:
    """One model step, kept so that late markers can redo it."""

    index: int
    before: Array
    belief: _Belief | None
    inputs: Array


class CorrectedStream(Stream):
    """Without markers it gives exactly the states of a ``Stream``.

    ``marker_noise`` is in m on each axis; 0 takes that of the model's recordings.
    """

    def __init__(
        self, model: BackboneModel, stamp: int, inputs: Array, marker_noise: float = 0.0
    ) -> None:
        super().__init__(model, stamp, inputs)
        self.glitches = 0
        self._errors = errors = model.errors
        self._index = 0
        self._belief: _Belief | None = None
        self._history: deque[_Step] = deque(maxlen=round(MAX_DELAY / model.time_step) + 1)
        self._markers: dict[int, tuple[float, Array]] = {}  # by the step that ends at or after them
        self._redo_from: int | None = None
        self._counted = 0
        self._pose_markers: tuple[int, Array] | None = None  # the newest, for a settled model
        self._pose: CorrectedPose | None = None  # until the next step
        self._free_pose = self.state  # that pose from inputs alone
        self._lag = round(model.capture.lag * 1e9)
        self._jacobian_at = -_FRESH_STEPS
        self._jacobian = self._tip_jacobian = np.empty(0)
        self._tip_covariance: Array | None = None
        noise = number("marker_noise", marker_noise, least=0)
        noise = noise or (errors.marker_noise if errors else 0.0)
        self._variance = noise**2
        self._floor = (errors.tip_floor if errors else 0.0) ** 2

    def observe(self, stamp: int, markers: Array) -> None:
        """Take markers for the next ``push`` to use.

        Args:
            stamp: When they were seen, in ns on the capture system's clock.
            markers: (markers, 3) in m in the capture frame, base to tip; NaN where hidden.
        """
        stamp, markers = checked_stamp(stamp), _checked_markers(markers, self.model.marker_count)
        if self._errors is None:
            raise InputError("this model has no error model to correct it with")
        index, rest = divmod(stamp - self._lag - self._origin + self._period - 1, self._period)
        late = (self._index - index) * self.model.time_step
        if self.model.settled and late <= MAX_DELAY:
            self._pose_markers = stamp, markers
            if late < -4 * MAX_DELAY:
                return
        if late > MAX_DELAY or late < -4 * MAX_DELAY:
            side = "behind" if late > 0 else "ahead of"
            raise InputError(f"their stamp is {abs(late):.3g} s {side} the tensions'")
        if index > 0:
            self._markers[index] = ((rest + 1) / self._period, markers)
            if index <= self._index:
                self._redo_from = min(index, self._redo_from or index)

    def see_with(self, model: BackboneModel) -> None:
        """From now on, take the markers of another ``for_markers`` form of the same model."""
        self.model, self._jacobian_at = model, -_FRESH_STEPS
        self._markers.clear()
        self._pose_markers = None

    def advance(self, stamp: int, inputs: Array) -> Array:
        if self._redo_from is not None:
            steps = [step for step in self._history if step.index >= self._redo_from]
            self._redo_from = None
            self._on_grid, self._belief = steps[0].before, steps[0].belief
            for step in steps:
                step.before, step.belief = self._on_grid, self._belief
                self._advance(step)
        return Stream.advance(self, stamp, inputs)

    @property
    def load(self) -> Load:
        """What acts on the arm from outside, as of the last step."""
        return NO_MARKERS

    def carry(self, payload: float) -> None:
        """From now on, count a known payload (kg) at the tip, or raise an InputError."""
        self.model = self.model.with_payload(payload)
        for state in (self._on_grid, *(step.before for step in self._history)):
            state[self.model.readout.layout.payload] = payload

    @property
    def marker_age(self) -> float:
        """Seconds since the last markers that were used; infinite if there were none."""
        if self._pose:
            return 0.0
        if self._belief is None or self._belief.accepted is None:
            return np.inf
        return (self._index - self._belief.accepted) * self.model.time_step

    def covariance(self, corrected: bool) -> Array:
        """Return the covariance (m^2) of the tip's error, for a corrected state or a free run."""
        return self.tip_covariance if corrected else self.model.tip_covariance

    @property
    def tip_covariance(self) -> Array:
        """The covariance (m^2) of the corrected tip's error."""
        if self._pose:
            return self._pose.tip_covariance
        if self._belief is None:
            return self.model.tip_covariance
        if self._tip_covariance is None:
            spread = self._tip_jacobian.dot(self._belief.covariance).dot(self._tip_jacobian.T)
            floor = max(self._floor, _MISFIT_AT_TIP * self._belief.tuning.misfit)
            self._tip_covariance = 0.5 * (spread + spread.T) + floor * _EYE
        return self._tip_covariance

    def _settle(self, stamp: int, inputs: Array) -> None:
        """Each pose is corrected by its own markers alone, so the filter starts anew."""
        self.state = (self._free_pose if self._pose else self.state).copy()
        self.state[self.model.readout.layout.forces] = 0.0
        super()._settle(stamp, inputs)
        self._index, self._counted, self._jacobian_at = 0, 0, -_FRESH_STEPS
        self._history.clear()
        self._markers.clear()
        self._belief, self._pose, self._free_pose = None, None, self.state
        if self._pose_markers and abs(self._pose_markers[0] - stamp) <= POSE_WINDOW * 1e9:
            markers, noise = self._pose_markers[1], max(self._variance**0.5, 1e-6)
            self._pose = corrected_pose(self.model, self.state, inputs, markers, noise)
        if self._pose:
            self._on_grid = self._pose.state
            self.glitches += self._pose.glitches

    def _step(self, mean: Array) -> None:
        self._index, self._pose = self._index + 1, None
        if self._markers and len(self._history) == self._history.maxlen:
            self._markers.pop(self._history[0].index, None)
        self._history.append(step := _Step(self._index, self._on_grid, self._belief, mean))
        self._advance(step)

    def _advance(self, step: _Step) -> None:
        self._on_grid, self.within_reach = self.model.system.step(self._on_grid, step.inputs)
        if step.belief is None and not self._markers:
            return
        errors, belief, sample = self._errors, step.belief, self._markers.get(step.index)
        if errors is None or (belief is None and sample is None):
            return
        if belief and sample and self._correct_as_before(step, belief, *sample):
            return
        self._tip_covariance = None
        if belief is None:
            belief = _Belief(errors.start_covariance, Tuning(), step.index, None, None)
        elif sample is None and (step.index - belief.offered) * self.model.time_step > _FORGET:
            self._belief = None
            return
        covariance = errors.transition.dot(belief.covariance).dot(errors.transition.T)
        covariance += belief.tuning.process * errors.process_noise
        if abs(step.index - self._jacobian_at) >= _FRESH_STEPS:
            self._refresh_jacobian(step.index)
            covariance = 0.5 * (covariance + covariance.T)
        if sample is None:
            self._belief = belief._replace(covariance=covariance, streak=0)
        else:
            self._belief = self._correct(step, _Belief(covariance, *belief[1:]), *sample)

    def _refresh_jacobian(self, index: int) -> None:
        assert self._errors is not None
        model, size = self.model, self.model.readout.size
        coordinates = slice(size)
        if not (model.readout.linear and self._jacobian.size):
            probes = self._on_grid[coordinates] + _PROBE * np.eye(size + 1, size, -1)
            seen = np.hstack(
                [model.markers(probes).reshape(size + 1, -1), model.readout.tip(probes)]
            )
            jacobian = (seen[1:] - seen[0]).T.dot(self._errors.inject[coordinates]) / _PROBE
            self._jacobian, self._tip_jacobian = jacobian[:-3], jacobian[-3:]
        self._jacobian_at = index

    def _correct(self, step: _Step, belief: _Belief, fraction: float, markers: Array) -> _Belief:
        """Use markers that were seen at a fraction of the step, and return the new belief."""
        model, errors, jacobian = self.model, self._errors, self._jacobian
        assert errors is not None
        spread = jacobian.dot(belief.covariance)  # of the markers with the error at the step's end
        total = spread.dot(jacobian.T)
        if fraction < 1:
            before = step.belief.covariance if step.belief else errors.start_covariance
            earlier = (1 - fraction) * jacobian.dot(before)
            carried = earlier.dot(errors.transition.T)
            mixed = fraction * carried.dot(jacobian.T)
            total = fraction**2 * total + (1 - fraction) * earlier.dot(jacobian.T) + mixed + mixed.T
            spread = fraction * spread + carried
        innovation = self._innovation(step, fraction, markers)
        variance = belief.tuning.noise * self._variance
        variance += 0.0 if model.readout.linear else _CURVED * total.trace() / len(total)
        total.flat[:: len(total) + 1] += variance
        gated = self._gate(
            innovation, total + errors.jump_covariance if errors.jump_size else total, step.index
        )
        if gated is None:
            return self._doubt(step.index, belief, markers)
        rows, inverse = gated
        innovation, spread, tuning, jump_square = innovation[rows], spread[rows], belief.tuning, 0.0
        if errors.jump_size:
            total = total[rows][:, rows]
            matrix = np.linalg.solve(total, spread).T
            jump_square = errors.jump_size**2 * total.trace()
        else:
            matrix = inverse.dot(spread).T
            tuning = tuning.updated(innovation, inverse, variance)
        gain = _Gain(step.index, fraction, inverse, matrix, jump_square)
        surprises = self._move(gain, rows, innovation, belief.surprises)
        streak = belief.streak + 1 if len(innovation) == len(markers) else 0
        covariance = belief.covariance - matrix.dot(spread)
        return _Belief(covariance, tuning, step.index, step.index, None, surprises, streak, gain)

    def _correct_as_before(
        self, step: _Step, belief: _Belief, fraction: float, markers: Array
    ) -> bool:
        """Use a settled gain again, at a fifth of the cost. Return false if it does not apply."""
        gain, index = belief.gain, step.index
        if gain is None or belief.streak < _SETTLED or index - gain.step >= _KEPT_STEPS:
            return False
        if abs(fraction - gain.fraction) > 0.1 or len(markers) != len(gain.inverse):
            return False
        innovation = self._innovation(step, fraction, markers)
        if not gain.inverse.dot(innovation).dot(innovation) < _ORDINARY * len(innovation):
            return False
        surprises = self._move(gain, _ALL, innovation, belief.surprises)
        self._belief = _Belief(*belief[:2], index, index, None, surprises, belief.streak, gain)
        return True

    def _innovation(self, step: _Step, fraction: float, markers: Array) -> Array:
        model, state = self.model, self._on_grid
        if fraction < 1:
            state = model.readout.between(step.before, state, fraction, model.time_step)
        return markers - model.markers(state).ravel()

    def _move(self, gain: _Gain, rows: Array | slice, innovation: Array, surprises: int) -> int:
        """Correct the state, and return how many large innovations have come in a row."""
        assert self._errors is not None
        change = gain.matrix.dot(innovation)
        if gain.jump_square:
            share, surprises = jump_share(innovation.dot(innovation) / gain.jump_square, surprises)
            change += share * (self._errors.jump[:, rows].dot(innovation) - change)
        self._on_grid = self._on_grid + self._errors.inject.dot(change)
        return surprises

    def _gate(
        self, innovation: Array, total: Array, index: int
    ) -> tuple[Array | slice, Array] | None:
        """Return the rows to trust, and their inverse covariance; None for too few.

        A marker is a glitch if it is far from where the model and the other markers put it.
        """
        assert self._errors is not None
        rows: Array | slice = _ALL
        seen = len(innovation)
        if not abs(innovation.sum()) < np.inf:
            rows = np.flatnonzero(np.isfinite(innovation))
            seen = len(rows)
        first_time, self._counted = index > self._counted, max(index, self._counted)
        while 2 * (count := len(kept := innovation[rows])) >= max(seen, 1):
            inverse = np.linalg.inv(total[rows][:, rows])
            pulls, weights = inverse.dot(kept), inverse.diagonal()
            excess = (
                pulls * pulls / np.maximum(_GATE**2 * weights, (self._errors.glitch * weights) ** 2)
            )
            if excess.max() <= 1:
                return (rows, inverse) if pulls.dot(kept) < _MISFIT * count else None
            worst = int((pulls * pulls / weights).argmax()) // 3
            rows = np.delete(np.arange(len(innovation))[rows], slice(3 * worst, 3 * worst + 3))
            self.glitches += first_time
        return None

    def _doubt(self, index: int, belief: _Belief, markers: Array) -> _Belief:
        """Markers that keep disagreeing are no glitch: widen the belief until they fit."""
        since = index if belief.rejected_since is None else belief.rejected_since
        lasting = (index - since) * self.model.time_step >= _PATIENCE
        doubted = lasting and self.model.readout.can_reach(
            markers.reshape(-1, 3), self.model.capture
        )
        tuning = belief.tuning.widened() if doubted else belief.tuning
        covariance = belief.covariance * (tuning.process / belief.tuning.process)
        return _Belief(covariance, tuning, index, belief.accepted, since)


def _checked_markers(markers: Array, count: int) -> Array:
    """Return a flat copy, with all of a marker NaN where a part of it is not finite."""
    try:
        points = np.array(markers, dtype=float).reshape(count, 3)
    except (TypeError, ValueError):
        raise InputError(f"markers must be {count} rows of x, y, z; a hidden one is NaN") from None
    if not abs(points.sum()) < np.inf:
        points[~np.isfinite(points).all(axis=1)] = np.nan
    return points.ravel()
