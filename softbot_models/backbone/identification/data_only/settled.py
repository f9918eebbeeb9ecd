"""A model from settled poses alone: markers = W phi(u), by ridge regression.

The dictionary phi is linear, polynomial or a set of random tanh ridges. Cross-validation chooses
it, and the penalty. Settled poses show no dynamics, so the inputs pass through one short lag.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.identification.data_only.marker_system import with_markers
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.koopman.dictionaries import Monomials, Ridges
from softbot_models.koopman.system import Lift, LiftedSystem
from softbot_models.recordings import Episode

_STEP = 0.02  # s
_TIME_CONSTANT = 0.1  # s, of the lag
_ERROR_TIME = 2.0  # s in which a correction by markers fades
_LEAVE_ONE_OUT = 40  # poses; more are left out in blocks, since neighbours say much the same
_FOLDS = 10
_BLOCKS = 3  # in each fold, so that no fold takes away a whole phase of the experiment
_PENALTIES = np.logspace(0, -9, 19)  # for each pose
_DEGREES = (1, 2, 3, 5)
_MAX_TERMS = 300
_RIDGES = 200
_SLOPES = (0.25, 0.5, 1.0, 2.0)  # of the ridges, over inputs of unit RMS norm
_REACH = 1.5  # times the farthest pose's inputs; beyond, a polynomial grows no further


class _Candidate(NamedTuple):
    """A dictionary of the inputs, and each feature's prior size beside the others'."""

    name: str
    lift: Lift  # of no state: its features are [u; 1; phi]
    prior: Array

    def features(self, inputs: Array) -> Array:
        return self.lift.many(np.empty((len(inputs), 0)), inputs)[0].T * self.prior


def fit_settled(
    episodes: Sequence[Episode],
    arc_lengths: Array,
    rng: np.random.Generator,
    progress: Callable[[str, float], object],
) -> BackboneModel:
    """Fit a model to settled poses. Its ``tip_covariance`` is that of poses left out.

    Args:
        episodes: From ``prepare_settled``: one sample of markers (m) for each row of inputs.
        arc_lengths: (markers,) in m, or empty if they are not known.
        rng: Draws the ridges.
        progress: Called with a stage's name and the fraction that is done.
    """
    inputs = np.vstack([episode.inputs for episode in episodes])
    markers = np.concatenate([episode.markers for episode in episodes])
    centre = (inputs.min(axis=0) + inputs.max(axis=0)) / 2
    scale = np.where(np.ptp(inputs, axis=0) > 0, np.ptp(inputs, axis=0), np.inf)
    scale *= np.sqrt((((inputs - centre) / scale) ** 2).sum(axis=1).mean())
    scaled, seen = (inputs - centre) / scale, np.isfinite(markers[:, -1, 0])
    count = int(seen.sum())
    folds = _folds(count)

    candidates, scores = list(_candidates(scaled, rng)), []
    for index, candidate in enumerate(candidates):
        progress("choosing the dictionary and the penalty", index / len(candidates))
        scores.append(_cross_validate(candidate.features(scaled[seen]), markers[seen, -1], folds))
    distances, moments = (np.concatenate(parts, axis=1) for parts in zip(*scores, strict=True))
    total = distances.sum(axis=0)
    # Each fold is scored with the other folds' choice: the best of many scores is too good.
    covariance = moments[np.arange(len(folds)), (total - distances).argmin(axis=1)].sum(axis=0)
    best, place = divmod(int(total.argmin()), len(_PENALTIES))
    candidate, penalty = candidates[best], float(_PENALTIES[place])

    features = candidate.features(scaled)
    weights = np.vstack([_weights(features, path, penalty).T for path in markers.swapaxes(0, 1)])
    weights[:, :-1] *= candidate.prior
    model = BackboneModel(
        LiftedDynamics.of(_assemble(candidate.lift, weights, centre, scale)),
        _STEP,
        None,
        Capture(arc_lengths, np.zeros((markers.shape[1], 3))),
        np.array([inputs.min(axis=0), inputs.max(axis=0)]),
        covariance / count,
        {
            "method": "regression",
            "dictionary": candidate.name,
            "penalty": penalty,
            "notes": [
                f"Cross-validation over {len(folds)} folds chose {candidate.name}.",
                "Settled poses show no dynamics, and there is no drawing to take them from: the"
                f" markers follow the inputs with a lag of {_TIME_CONSTANT:g} s.",
            ],
        },
        settled=True,
    )
    return with_offset_errors(model)


def _folds(count: int) -> list[Array]:
    """Return the poses that are left out together."""
    if count <= _LEAVE_ONE_OUT:
        return list(np.arange(count)[:, None])
    blocks = np.array_split(np.arange(count), _FOLDS * _BLOCKS)
    return [np.concatenate(blocks[first::_FOLDS]) for first in range(_FOLDS)]


def _candidates(inputs: Array, rng: np.random.Generator) -> Iterator[_Candidate]:
    """Yield dictionaries for inputs (poses, inputs) of unit RMS norm, the simplest first."""
    count = inputs.shape[1]
    linear = np.append(np.ones(count), 0.0)
    reach = _REACH * float(np.linalg.norm(inputs, axis=1).max())
    for degree in _DEGREES:
        if degree == 1 or math.comb(count + degree, degree) <= _MAX_TERMS:
            terms = Monomials.up_to(count, degree)
            prior = [0.7 ** (len(term) - 1) if len(term) > 1 else 0.0 for term in terms.terms]
            name = f"a polynomial of degree {degree}" if degree > 1 else "a linear map"
            yield _Candidate(
                name, Lift(np.eye(count, count + 1), terms, reach), np.append(linear, prior)
            )
    directions = rng.normal(size=(_RIDGES, count + 1))
    for slope in _SLOPES:
        lift = Lift(directions * [*[slope] * count, math.hypot(slope, 0.6)], Ridges(_RIDGES))
        prior = [2 / slope / math.sqrt(_RIDGES)] * _RIDGES
        yield _Candidate(f"{_RIDGES} ridges of slope {slope:g}", lift, np.append(linear, prior))


def _cross_validate(features: Array, tips: Array, folds: Sequence[Array]) -> tuple[Array, Array]:
    """Return the sums of |e| (folds, penalties) and of e e^T (folds, penalties, 3, 3).

    e is the tip's error in a fold, predicted from the others. Choosing by |e| rather than by its
    square keeps a few wrong poses from deciding.
    """
    if len(features) < features.shape[1]:  # the same inner products, in fewer columns
        features = np.transpose(np.linalg.qr(features.T, mode="r"))
    distances, moments = [], []
    for fold in folds:
        x, y = np.delete(features, fold, axis=0), np.delete(tips, fold, axis=0)
        mean = x.mean(axis=0)
        weights = _ridge(x - mean, y - y.mean(axis=0), _PENALTIES)
        errors = (features[fold] - mean) @ weights + y.mean(axis=0) - tips[fold]
        distances.append(np.linalg.norm(errors, axis=-1).sum(axis=1))
        moments.append(errors.swapaxes(1, 2) @ errors)
    return np.array(distances), np.array(moments)


def _ridge(x: Array, y: Array, penalties: Array) -> Array:
    """Return W (penalties, features, 3) = argmin |x W - y|^2 / rows + penalty |W|^2."""
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    moments = axes.T @ (x.T @ y) / len(x)
    return axes @ (moments / (np.maximum(variances, 0) + penalties[:, None])[..., None])


def _weights(features: Array, path: Array, penalty: float) -> Array:
    """Return one marker's weights (features + 1, 3), the constant last; 0 if it is never seen."""
    seen = np.isfinite(path[:, 0])
    if not seen.any():
        return np.zeros((features.shape[1] + 1, 3))
    x, y = features[seen], path[seen]
    weights = _ridge(x - x.mean(axis=0), y - y.mean(axis=0), np.array([penalty]))[0]
    return np.vstack([weights, y.mean(axis=0) - x.mean(axis=0) @ weights])


def _assemble(lift: Lift, weights: Array, centre: Array, scale: Array) -> LiftedSystem:
    """Return the system with the state [markers; their velocities; scaled inputs, lagged]."""
    count, gain = len(centre), 1 - math.exp(-_STEP / _TIME_CONSTANT)
    lagged = np.column_stack(
        [(1 - gain) * np.eye(count), np.diag(gain / scale), -gain * centre / scale]
    )
    ahead = np.vstack([lagged, np.eye(2 * count + 1)[-1]])  # the next state, and the constant
    linear = weights[:, : count + 1] @ ahead
    linear[:, -1] += weights[:, -1]
    system = LiftedSystem(
        np.pad(lagged, ((0, 0), (0, lift.dictionary.size))),
        replace(lift, projection=lift.projection @ ahead),
    )
    return with_markers(system, np.hstack([linear, weights[:, count + 1 : -1]]), _STEP)


def with_offset_errors(model: BackboneModel) -> BackboneModel:
    """Give each marker an offset that live markers correct, as large as the tip's error."""
    size, kept = 3 * model.marker_count, math.exp(-_STEP / _ERROR_TIME)
    error = max(model.held_out_error, 1e-4)
    identity, noise = np.eye(size), min(0.1 * error, 5e-4)
    effect = kept * np.eye(model.system.state_size, size)
    errors = ErrorModel(
        inject=np.vstack([np.eye(model.system.state_size, size), identity]),
        transition=kept * identity,
        process_noise=(1 - kept**2) * error**2 * identity,
        start_covariance=error**2 * identity,
        jump=identity,
        jump_covariance=0 * identity,
        jump_size=0.0,
        marker_noise=noise,
        glitch=3 * error,
        tip_floor=noise,
    )
    extended = model.system.extended(kept * identity, effect)
    return replace(model, system=extended, errors=errors)
