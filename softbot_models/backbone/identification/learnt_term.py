"""The learnt term of PI-EDMDc: the forces that the calibrated rod lacks.

One step is Kf Kh Kf. Kh - I pushes the two lowest modes, in both planes, as a steady force would
over the step. The force is a weighted sum of the dictionary's features half a step on. The weights
are shrunk towards zero, which is Kh = I, and fitted to the markers of whole free runs, since
positions alone do not give the state.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.descent import Quadratic
from softbot_models.backbone.identification.known_term import KnownTerm
from softbot_models.backbone.identification.preparation import robust_weights
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.readout import RodReadout
from softbot_models.backbone.sampling import mean_inputs
from softbot_models.common import Array
from softbot_models.koopman.system import LiftedSystem
from softbot_models.recordings import Episode

FORCES = 4
_SWING = 0.05  # rad by which a weight of 1 bends the arm, for the first mode and a linear feature
_BY_DEGREE = (1.0, 1.0, 0.3, 0.15, 0.05)
_BY_MODE = (1.0, 1.0, 0.5, 0.5)
_STARTS = 4  # numbers that start a run: the first mode's deflection and rate, in two planes
_DIRECTIONS = 4  # of the shape, that count towards the curvature
_CHUNK = 250
_PROBE = 1e-6


class Run(NamedTuple):
    """A stretch of a recording on the model's grid."""

    inputs: Array  # (steps, tendons)
    places: Array  # (samples,) of the markers, in steps
    markers: Array
    kept_back: Array  # (samples,) bool

    @classmethod
    def of(
        cls, episode: Episode, kept_back: Array, model: BackboneModel, span: tuple[float, float]
    ) -> Run:
        """Return the stretch between two times, with at most one sample for each step."""
        step = model.time_step
        edges = span[0] + step * np.arange(int((span[1] - span[0]) / step) + 2)
        places = (episode.marker_times - model.capture.lag - span[0]) / step
        seen = np.isfinite(episode.markers[..., 0]).any(axis=1)
        rows = np.flatnonzero(seen & (places >= 0) & (places <= (span[1] - span[0]) / step))
        rows = rows[np.unique(np.rint(places[rows]), return_index=True)[1]]
        inputs = mean_inputs(episode.times, episode.inputs, edges[:-1], edges[1:])
        return cls(inputs, places[rows], episode.markers[rows], kept_back[rows])


def modal_kicks(known: KnownTerm) -> Array:
    """Return (state, FORCES): one step's response to forces that would bend each mode by 1 rad."""
    readout, size = RodReadout(known.arm), known.whole.state_size
    bent = np.zeros((size, FORCES))
    bent[: readout.size] = readout.rod.modes()[1][:, :FORCES] / np.sqrt(known.arm.length)
    return bent - known.whole.operator[:, :size] @ bent


class LearntTerm:
    """The values of this problem are the weights, then the start of each run."""

    def __init__(self, known: KnownTerm, model: BackboneModel, runs: Sequence[Run]) -> None:
        self._known, self._model, self.runs = known, model, runs
        self._kicks = modal_kicks(known) * _SWING * _BY_MODE
        features, degrees = known.halfway_features()
        self._features = features * np.take(_BY_DEGREE, degrees)[:, None]
        self.weights = FORCES * len(features)
        self.size = self.weights + _STARTS * len(runs)
        readout = RodReadout(known.arm)
        self._coordinates = size = readout.size
        rates, modes = readout.rod.modes()
        swing = modes[:, :2] * _SWING / np.sqrt(known.arm.length)
        self._starts = np.zeros((known.whole.state_size, _STARTS))
        self._starts[:size, :2], self._starts[size : 2 * size, 2:] = swing, rates[0] * swing
        self.scale = 1e3  # m, of the robust loss
        self.use_kept_back = False

    def system(self, values: Array) -> LiftedSystem:
        """Return Kf Kh Kf, where Kf Kf is the known term's whole step."""
        learnt = self._kicks @ values[: self.weights].reshape(FORCES, -1) @ self._features
        return LiftedSystem(self._known.whole.operator + learnt, self._known.whole.lift)

    def errors(self, values: Array) -> Array:
        """Return the markers' errors (samples, markers, 3) in all the runs."""
        system = self.system(values)
        return np.concatenate([self._follow(system, values, i)[2] for i in range(len(self.runs))])

    def evaluate(self, values: Array) -> Quadratic | None:
        """Return the markers' robust squared error near these values, by forward sensitivities."""
        system = self.system(values)
        if system.spectral_radius >= 1:
            return None
        cost, gradient, curvature = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        for index, run in enumerate(self.runs):
            states, shapes, errors = self._follow(system, values, index)
            rows = np.flatnonzero(~run.kept_back | self.use_kept_back)
            if not len(rows):
                continue
            weights, loss = robust_weights(errors[rows], self.scale)
            pulls, roots = self._marker_terms(shapes[rows], errors[rows], weights)
            slope, bend = self._propagate(system, states, run, run.places[rows], pulls, roots)
            used = np.r_[: self.weights, self.weights + _STARTS * index + np.arange(_STARTS)]
            cost += loss
            gradient[used] += slope
            curvature[np.ix_(used, used)] += bend
        return Quadratic(cost, gradient, curvature) if np.isfinite(curvature).all() else None

    def _follow(
        self, system: LiftedSystem, values: Array, index: int
    ) -> tuple[Array, Array, Array]:
        """Return a run's states on the grid, those at the markers' times, and the errors."""
        run, model = self.runs[index], self._model
        offset = self._starts @ values[self.weights :].reshape(-1, _STARTS)[index]
        states = system.rollout(system.rest(run.inputs[:1])[0] + offset, run.inputs)[0]
        before = run.places.astype(int)
        fraction = (run.places - before)[:, None]
        shapes = model.readout.between(
            states[before], states[before + 1], fraction, model.time_step
        )
        return states, shapes, model.markers(shapes) - run.markers

    def _marker_terms(self, shapes: Array, errors: Array, weights: Array) -> tuple[Array, Array]:
        """Return each sample's gradient in the shape's coordinates, and a root of its curvature."""
        size = self._coordinates
        probes = np.vstack([np.zeros(size), _PROBE * np.eye(size)])
        seen = self._model.markers(shapes[:, None, :size] + probes)
        root = np.sqrt(weights)[..., None]
        slopes = ((seen[:, 1:] - seen[:, :1]) * root[:, None] / _PROBE).reshape(
            len(shapes), size, -1
        )
        pulls = (slopes @ (np.nan_to_num(errors) * root).reshape(len(shapes), -1, 1))[..., 0]
        sizes, axes = np.linalg.eigh(slopes @ slopes.swapaxes(1, 2))
        roots = axes * np.sqrt(np.maximum(sizes, 0))[:, None]
        return pulls, roots[..., -_DIRECTIONS:].swapaxes(1, 2)

    def _propagate(
        self,
        system: LiftedSystem,
        states: Array,
        run: Run,
        places: Array,
        pulls: Array,
        roots: Array,
    ) -> tuple[Array, Array]:
        size, count = system.state_size, self.weights + _STARTS
        nearest = np.rint(places).astype(int)
        inputs = np.vstack([run.inputs, run.inputs[-1]])
        gradient, curvature = np.zeros(count), np.zeros((count, count))
        history = np.empty((_CHUNK, self._coordinates, count))
        pushes = np.zeros((size, count))
        sensitivity = None
        for first in range(0, nearest[-1] + 1, _CHUNK):
            steps = slice(first, first + _CHUNK)
            slopes = system.jacobians(states[steps], inputs[steps])[:, :, :size]
            features = (self._features @ system.lift.many(states[steps], inputs[steps])[0]).T
            for index, (slope, row) in enumerate(zip(slopes, features, strict=True)):
                pushes[:, : self.weights] = np.multiply.outer(self._kicks, row).reshape(size, -1)
                if sensitivity is None:  # the run starts at rest, and the weights move that too
                    sensitivity = np.linalg.solve(np.eye(size) - slope, pushes)
                    sensitivity[:, self.weights :] = self._starts
                history[index] = sensitivity[: self._coordinates]
                sensitivity = slope @ sensitivity + pushes
            samples = np.flatnonzero((nearest >= first) & (nearest < first + _CHUNK))
            seen = history[nearest[samples] - first]
            gradient += pulls[samples].ravel() @ seen.reshape(-1, count)
            rows = (roots[samples] @ seen).reshape(-1, count)
            curvature += rows.T @ rows
        return gradient, curvature
