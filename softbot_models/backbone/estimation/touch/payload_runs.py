"""Weighing a payload by runs from inputs alone, with different masses at the tip."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.estimation.kalman.belief import Measurement, Transition
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.touch.causes import carrying
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError

_INTERVAL = 0.25  # s, over which a sample is the mean
_SPACING = 0.045  # s, at least, between the markers in that mean
_SETTLING = 1.0  # s after a start from rest, which give no samples
_AWAKE = 10.0  # s after a miss, for which the loaded runs go on
_SEARCH = np.array([0.5, 2.0])  # of the arm's mass: what the loaded runs carry
_AROUND = np.array([0.9, 1.3])  # the same, of a mass that the filter has named
_CHANGED = 1.4  # the factor by which that mass may change, until those runs start anew
_CANDIDATES = np.geomspace(0.02, 10.0, 1000)  # of the lighter run's mass
_CLEAR = 1.5  # held-out errors, by which a payload must move the tip
_NEAR = 0.01  # of the arm's length: a move that never counts
_FOUND, _KEPT, _WEIGHED = 20, 40, 160  # samples, that find a payload, bear it out, and weigh it
_CHECKED = (3, 12)  # the least and the most samples that check the filter's mass
_TO_FIND, _TO_CHECK = 0.5, 0.8  # shares of the squared residual, that a mass must explain
_GONE = 1 / 3  # of its mass, under which a payload is gone
_DEVIATION = 0.2  # of the mass


class MassFit(NamedTuple):
    """The mass that explains some samples best."""

    mass: float  # kg
    share: float  # of the squared residual, that it explains
    size: float  # m RMS, by which it moves the last marker


def fit_mass(samples: Array, masses: Array, centred: bool) -> MassFit:
    """Return the mass m that minimises the sum of |r - d(m)|^2.

    A hanging arm stiffens under its load, so the moves d grow as f(m) = m / (1 + k m). The ratio
    of the two loaded runs' moves gives k, and d / f is interpolated linearly in f between them.

    Args:
        samples: (samples, 3, markers, 3) in m, NaN where hidden: the measured markers (r) and those
            of the two loaded runs, each less those of the run without a load.
        masses: (2,) in kg, that the loaded runs carry, the lighter first.
        centred: Whether each marker's mean is left out, so that only what follows the pose counts.
    """
    seen = np.isfinite(samples[:, :1])
    values = np.where(seen, samples, 0.0)
    if centred:
        values = seen * (values - values.sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
    products = np.einsum("simx,sjmx->mij", values, values)
    sums = products.sum(axis=0)
    if not sums.diagonal().all():
        return MassFit(0.0, 0.0, 0.0)
    (light, heavy), candidates = masses, masses[0] * _CANDIDATES
    ratio = np.clip(math.sqrt(sums[2, 2] / sums[1, 1]), (heavy / light) ** 0.1, heavy / light)
    stiffening = (heavy / light - ratio) / (heavy * (ratio - 1))
    known, sought = (each / (1 + stiffening * each) for each in (masses, candidates))
    along = (sought - known[0]) / (known[1] - known[0])
    weights = np.column_stack([1 - along, along]) * sought[:, None] / known
    explained = 2 * weights.dot(sums[0, 1:]) - (weights.dot(sums[1:, 1:]) * weights).sum(axis=1)
    best = explained.argmax()
    counts = seen[:, 0, :, 0].sum(axis=0)
    last = np.flatnonzero(counts)[-1]
    square = weights[best] @ products[last, 1:, 1:] @ weights[best] / counts[last]
    share = explained[best] / sums[0, 0]
    return MassFit(float(candidates[best]), float(share), math.sqrt(abs(square)))


class PayloadRuns:
    """Compares the markers of a moving arm with free runs that carry nothing, a little and much.

    The filter's forces rest on the arm's accelerations and on small details of its shape. A capture
    system's glitches drown the first, and the second depend on values that a fit hardly fixes, such
    as the tendons' stiffness. Free runs need neither, but they need seconds of motion. So they find
    a payload that the filter misses, and correct the mass of one that it has named.

    The loaded runs go on only while the markers have lately missed the unloaded one. While the
    filter names a payload, they carry about its mass, and start from the corrected state: an arm
    swings for long after a mass was hung on it, in a phase that no other run would meet.

    Args:
        model: The stream's model. Without an arm, or if it is settled, nothing is weighed.
    """

    def __init__(self, model: BackboneModel) -> None:
        self._model, self._drift = model, model.system.layout["drift"]
        arm = None if model.mechanics is None or model.settled else model.mechanics.arm
        self._own_mass = arm.mass + arm.payload if arm else 0.0
        self._least = math.inf  # m, by which a payload must move the tip
        if arm:
            self._least = max(_CLEAR * model.held_out_error, _NEAR * arm.length)
            self._least *= 1 + model.payload / self._own_mass  # its effect is less certain
        #: In kg, a payload that the runs have found by themselves; else 0.
        self.mass = 0.0
        self._factor = 1.0  # of the mass that the filter names
        self._checked = 0.0  # kg, the filter's mass when the loaded runs started from its state
        self._masses = _SEARCH * self._own_mass  # kg, that the loaded runs carry
        self._loaded: list[BackboneModel] = []  # their models
        self._unnamed: deque[Array] = deque(maxlen=_WEIGHED)
        self._named: deque[tuple[Array, float]] = deque(maxlen=_CHECKED[1])
        self._states: list[Array] = []  # of the unloaded run, and of the others while they go on
        self._inputs: list[Array] = []
        self._seen: list[tuple[int, Measurement]] = []  # by their rows of those inputs
        self._causes: set[Cause] = set()  # that the filter gave meanwhile
        self._step = self._started = -1  # the last step of the runs, and their first
        self._missed = -math.inf  # the last step at which the markers missed the unloaded run
        self._pose = np.zeros((model.marker_count, 3))  # the unloaded markers of the last sample

    def follow(self, move: Transition, markers: Measurement | None, load: Load) -> None:
        """Take a corrected step that is final.

        Args:
            move: The step. If it does not follow the last one, the runs start anew.
            markers: Those that it used, if any.
            load: What the filter made of it.
        """
        if self._least == math.inf:
            return
        model, rows = self._model, len(self._inputs)
        if move.step != self._step + 1 or not self._states:
            self._states, self._started = [model.system.rest(move.inputs[None])[0]], move.step
            self._inputs, self._seen, self._causes, rows = [], [], set(), 0
            self._missed = -math.inf
            self._drop_loaded()
        self._step = move.step
        if markers and (not self._seen or (rows - self._seen[-1][0]) * model.time_step > _SPACING):
            self._seen.append((rows, markers))
        self._inputs.append(move.inputs)
        self._causes.add(load.cause)
        if len(self._inputs) * model.time_step < _INTERVAL:
            return
        markers_of_runs = self._run(move.before[self._drift])
        if markers_of_runs is not None and self._since(self._started) > _SETTLING:
            self._take(markers_of_runs, load)
        self._choose_runs(load, move.after)
        self._inputs, self._seen, self._causes = [], [], set()

    def amended(self, load: Load, state: Array) -> Load:
        """Return the filter's load at a state, with the payload as the runs have weighed it."""
        if self.mass and (load.all_clear or load.cause == Cause.PAYLOAD):
            assert self._model.mechanics is not None
            rod = self._model.mechanics.rod
            force = self.mass * rod.body.gravity
            return carrying(load, self.mass)._replace(
                touched=True,
                force=force,
                force_covariance=_DEVIATION**2 * np.outer(force, force),
                arc_length=rod.length,
                point=self._model.readout.tip(state[None])[0],
            )
        if self._factor != 1 and load.cause == Cause.PAYLOAD:
            factor = self._factor
            return carrying(load, factor * load.payload)._replace(
                force=factor * load.force, force_covariance=factor**2 * load.force_covariance
            )
        return load

    def _choose_runs(self, load: Load, corrected: Array) -> None:
        """Start or end the loaded runs, as the filter's load and the last miss require."""
        model = self._model
        named = load.payload if load.cause == Cause.PAYLOAD and not self.mass else 0.0
        if self._checked and not 1 / _CHANGED < named / self._checked < _CHANGED:
            self._drop_loaded()
        if named > 0 and not self._checked and (loaded := self._carrying(_AROUND * named)):
            assert model.errors is not None
            start = corrected.copy()
            start[ForcePort(model.system, model.readout, model.errors).rows] = 0.0
            self._checked, self._masses, self._loaded = named, _AROUND * named, loaded
            self._states[1:] = start, start.copy()
            self._unnamed.clear()
        elif self.mass or self._checked or self._since(self._missed) < _AWAKE:
            if not self._loaded:
                self._masses, self._loaded = _SEARCH * self._own_mass, self._searching
                self._states += [self._states[0].copy() for _ in self._loaded]
        else:
            self._drop_loaded()
            self._unnamed.clear()

    def _drop_loaded(self) -> None:
        del self._states[1:]
        self._loaded, self._checked, self._factor = [], 0.0, 1.0
        self._named.clear()

    def _run(self, drift: Array) -> Array | None:
        """Advance the runs, and return their markers (runs, seen, markers, 3) if all are valid."""
        model, inputs, valid, ends = self._model, np.array(self._inputs), True, []
        rows = np.array([row for row, _ in self._seen], dtype=int)
        for each, state in zip((model, *self._loaded), self._states, strict=True):
            state[self._drift] = drift
            states, in_range = each.system.rollout(state, inputs)
            state[:], valid = states[-1], valid and bool(in_range.all())
            ends.append(states[[rows, rows + 1], :])
        if not (valid and self._seen):
            return None
        markers = model.markers(np.reshape(ends, (-1, model.system.state_size)))
        before, after = markers.reshape(len(ends), 2, len(rows), -1, 3).swapaxes(0, 1)
        fractions = np.array([each.fraction for _, each in self._seen])[:, None, None]
        return before + fractions * (after - before)

    def _take(self, runs: Array, load: Load) -> None:
        """Make a sample of the runs' markers, and weigh with it if the arm has moved."""
        measured = np.reshape([each.values for _, each in self._seen], runs.shape[1:])
        seen = np.isfinite(measured)
        moves = np.where(seen, np.concatenate([measured[None], runs[1:]]) - runs[0], 0.0)
        sample = moves.sum(axis=1) / np.where(seen.any(axis=0), seen.sum(axis=0), np.nan)
        noticeable = self._least / _CLEAR
        if (np.linalg.norm(sample[0], axis=1) > noticeable).any():
            self._missed = self._step
        # At rest, friction holds a share of the weight that depends on when it was hung.
        if len(runs) == 1 or math.dist(runs[0, -1, -1], self._pose[-1]) < noticeable:
            return
        self._pose = runs[0, -1]
        if self._checked:
            if self._causes == {Cause.PAYLOAD}:
                self._check(sample, load.payload)
        elif self._causes <= ({Cause.NONE, Cause.PAYLOAD} if self.mass else {Cause.NONE}):
            self._find(sample)

    def _check(self, sample: Array, named: float) -> None:
        """Compare the mass (kg) that the filter names with the runs' own."""
        self._named.append((sample, named))
        if len(self._named) >= _CHECKED[0]:
            samples, masses = zip(*self._named, strict=True)
            fit = self._fit(samples, centred=False)
            if fit.share > _TO_CHECK and fit.size > self._least:
                self._factor = fit.mass / float(np.mean(masses))

    def _find(self, sample: Array) -> None:
        """Find, weigh or drop a payload. A constant miss is none: the cameras may have moved."""
        self._unnamed.append(sample)
        samples = list(self._unnamed)
        if self.mass:
            gone = self._fit(samples[-_KEPT:]).mass < _GONE * self.mass
            self.mass = 0.0 if gone else self._fit(samples).mass
            if gone:
                self._unnamed.clear()
        elif len(samples) == _FOUND:
            fit = self._fit(samples)
            if fit.share > _TO_FIND and fit.size > self._least:
                self.mass = fit.mass
            else:
                self._unnamed.popleft()

    def _fit(self, samples: Sequence[Array], centred: bool = True) -> MassFit:
        return fit_mass(np.array(samples), self._masses, centred)

    def _since(self, step: float) -> float:
        return (self._step - step) * self._model.time_step

    def _carrying(self, masses: Array) -> list[BackboneModel]:
        """Return the model with each further mass (kg); none if it cannot take them."""
        try:
            return [self._model.with_payload(self._model.payload + each) for each in masses]
        except InputError:
            return []

    @cached_property
    def _searching(self) -> list[BackboneModel]:
        return self._carrying(_SEARCH * self._own_mass)
