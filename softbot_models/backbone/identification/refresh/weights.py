"""Refitting the last layer of a learnt term or of a model from data, near its old weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models import differences
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.learnt import LearntDynamics
from softbot_models.backbone.dynamics.play import PlayDynamics
from softbot_models.backbone.identification.free_run import FreeRun
from softbot_models.backbone.identification.refresh.adjustment import OUTLIER
from softbot_models.backbone.identification.refresh.parts import (
    core_of,
    lifted_of,
    with_marker_weights,
)
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.recordings import Episode

_FOLDS = 5
_PENALTIES = 10.0 ** np.arange(1.0, -4.1, -0.5)  # of the features' total variance
_GAIN = 0.95  # of the validated error, below which a change is worth making
_AS_GOOD = 1.02  # a stronger penalty within this factor of the least error is taken
_DAMPING = 1e-3  # beside a bend's gain on the markers, which is about 1
_RESTS = 200


def with_new_weights(
    model: BackboneModel, episodes: Sequence[Episode], rows: Array, rng: np.random.Generator
) -> BackboneModel:
    """Return the model with W + dW, where dW minimises |misses - dW features|^2 + penalty |dW|^2.

    Blocks of the samples choose the penalty. The model itself is returned if they ask for no
    change, or if it has no such weights. Nothing feeds back from them, so it stays stable.

    Args:
        model: ``without_correction``.
        episodes: Prepared recordings.
        rows: (samples,), which of their samples of markers to use.
        rng: Draws inputs, under which the features show their usual sizes.
    """
    core, measured = core_of(model), np.vstack([episode.markers for episode in episodes])
    if model.mechanics and not isinstance(core, LearntDynamics):
        return model
    run = FreeRun(model, episodes)
    misses = (measured - run.markers()).reshape(len(measured), -1)
    if isinstance(core, LearntDynamics):
        states, term = run.sampled(model.capture.lag)[0], core.term
        features = term.features(states[:, core.layout["observables"]])
        change = _shrunk(features[rows], _amounts(model, core, states, misses)[rows])
        if not change.any():
            return model
        core = replace(core, term=replace(term, outer=term.outer + change))
        return replace(model, system=model.system.with_core(core))
    features = _lifted(model, *run.sampled(model.capture.lag + model.time_step))
    least, most = model.input_range
    inputs = rng.uniform(least, most, (_RESTS, model.input_count))
    basis = _basis(model, np.vstack([features, _lifted(model, model.system.rest(inputs), inputs)]))
    change = _shrunk(features[rows] @ basis, misses[rows])
    return with_marker_weights(model, change @ basis.T) if change.any() else model


def _amounts(model: BackboneModel, core: LearntDynamics, states: Array, misses: Array) -> Array:
    """Return the term's outputs (samples, m) that best remove the misses; NaN if all are hidden."""
    term, moves = core.term, np.zeros((core.term.basis.shape[1], states.shape[1]))
    moves[:, core.layout.coordinates] = term.basis.T
    moves[:, core.layout["stretch"].start + np.arange(len(term.kept))] = term.kept.T
    jacobians = differences.jacobian(
        lambda amounts: np.array([model.markers(states + each @ moves) for each in amounts]),
        np.zeros(len(moves)),
    )
    seen = np.isfinite(misses)
    by_markers = (seen[..., None] * jacobians.reshape(*misses.shape, -1)).swapaxes(1, 2)
    normal = by_markers @ by_markers.swapaxes(1, 2) + _DAMPING * np.eye(len(moves))
    amounts = np.linalg.solve(normal, by_markers @ np.nan_to_num(misses)[..., None])[..., 0]
    return np.where(seen[:, -1:], amounts, np.nan)


def _lifted(model: BackboneModel, states: Array, inputs: Array) -> Array:
    """Return Theta (samples, F) of a model from data alone, for the steps from these states."""
    system, core = model.system, core_of(model)
    if isinstance(system, ActuatedDynamics):
        own = states[:, system.layout["actuator"]]
        inputs = system.drive.step(own, inputs, model.time_step)[1]
    states = states[:, : core.state_size]
    driven = core.driven(states, inputs) if isinstance(core, PlayDynamics) else inputs
    return lifted_of(core).lift.many(states, driven)[0].T


def _basis(model: BackboneModel, features: Array) -> Array:
    """Return the matrix from Theta to what a change may use, given samples of Theta.

    Half of the variance goes to the model's own next markers, since a changed arm does much the
    same as before, a little more or a little aside. The other half goes to all the features. The
    last markers and their velocities are left out, so that no correction feeds back.
    """
    lifted, size = lifted_of(core_of(model)), 3 * model.marker_count
    constant, spreads = lifted.lift.projection.shape[1] - 1, features.std(axis=0)
    varies = (spreads > 1e-9) & (np.arange(len(spreads)) >= 2 * size)
    own = lifted.operator[:size].T
    parts = [
        own / np.sqrt((features @ own).var(axis=0).sum()),
        np.eye(len(spreads))[:, varies] / spreads[varies] / np.sqrt(varies.sum()),
    ]
    basis = np.hstack(parts)
    basis[constant] -= features.mean(axis=0) @ basis
    return np.column_stack([basis, np.eye(len(spreads))[constant]])


def _shrunk(features: Array, targets: Array) -> Array:
    """Return the ridge regression's weights (outputs, features); zeros if they predict nothing.

    A target that is NaN counts as no miss.
    """
    seen = np.isfinite(targets).any(axis=1)
    features, targets = features[seen], np.nan_to_num(targets[seen])
    sizes = np.linalg.norm(targets, axis=1)
    roots = (1 + (sizes / (OUTLIER * np.median(sizes) + 1e-12)) ** 2)[:, None] ** -0.5
    x, y = roots * features, roots * targets
    penalties = _PENALTIES * (features.var(axis=0).sum() + 1e-12)

    def solved(rows: Array) -> Array:
        variances, axes = np.linalg.eigh(x[rows].T @ x[rows] / rows.sum())
        moments = axes.T @ (x[rows].T @ y[rows]) / rows.sum()
        return axes @ (moments / (np.maximum(variances, 0) + penalties[:, None])[..., None])

    blocks = _FOLDS * np.arange(len(x)) // len(x)
    left = [x[blocks == b] @ solved(blocks != b) - y[blocks == b] for b in np.unique(blocks)]
    errors = np.linalg.norm(np.concatenate(left, axis=1), axis=(1, 2))
    if not errors.min() < _GAIN * np.linalg.norm(y):
        return np.zeros((targets.shape[1], features.shape[1]))
    return solved(blocks >= 0)[np.argmax(errors <= _AS_GOOD * errors.min())].T
