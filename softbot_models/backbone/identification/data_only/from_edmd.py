"""The usual baselines as backbone models: linear or bilinear EDMDc on delayed markers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.identification.checks.held_out import before_held_out, held_out
from softbot_models.backbone.identification.data_only.marker_system import with_markers
from softbot_models.backbone.identification.preparation import RECORD_INSTEAD, sample_interval
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array, InputError
from softbot_models.koopman import Delays, Monomials, Trajectory, fit_edmdc
from softbot_models.koopman.system import Lift, LiftedSystem
from softbot_models.recordings import Episode

_COMPONENTS = 4  # of the markers' motion
_DELAYS = (1, 3, 6)
_PENALTIES = (1e-2, 1e-4, 1e-6, 1e-8)


def fit_by_edmd(episodes: Sequence[Episode], arc_lengths: Array, bilinear: bool) -> BackboneModel:
    """Fit prepared episodes, with the delays and the ridge that give the best held-out free run."""
    training, trials = before_held_out(episodes), []
    kept_back = np.concatenate(held_out(episodes))
    tips = np.vstack([episode.markers[:, -1] for episode in episodes])
    for delays, penalty in product(_DELAYS, _PENALTIES):
        model = _fit(training, arc_lengths, bilinear, delays, penalty)
        if LiftedDynamics.of(model.system).spectral_radius < 1:
            predicted = [model.predict(e.times, e.inputs, e.marker_times)[:, -1] for e in episodes]
            errors = (np.vstack(predicted) - tips)[kept_back & np.isfinite(tips[:, 0])]
            trials.append((errors.T @ errors / len(errors), delays, penalty))
    for covariance, delays, penalty in sorted(trials, key=lambda trial: np.trace(trial[0])):
        model = _fit(episodes, arc_lengths, bilinear, delays, penalty)
        if LiftedDynamics.of(model.system).spectral_radius < 1:
            return replace(model, tip_covariance=covariance)
    raise InputError(f"every setting of this method gives a model that diverges. {RECORD_INSTEAD}")


def _fit(
    episodes: Sequence[Episode], arc_lengths: Array, bilinear: bool, delays: int, penalty: float
) -> BackboneModel:
    step = round(min(max(sample_interval(episodes), 0.01), 0.05), 3)
    inputs = np.vstack([episode.inputs for episode in episodes])
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-9
    runs = []
    for episode in episodes:
        steps = int(episode.duration / step)
        markers = episode.markers_at(episode.times[0] + step * np.arange(steps + 1), np.inf)
        if np.isfinite(markers).all():
            held = grid_inputs(episode.times, episode.inputs, step, steps)
            runs.append((markers.reshape(steps + 1, -1), (held - centre) / spread))
    if not runs:
        raise InputError("this method needs a recording in which every marker is seen")
    rows = np.vstack([markers for markers, _ in runs])
    mean = rows.mean(axis=0)
    _, sizes, axes = np.linalg.svd(rows - mean, full_matrices=False)
    basis = axes[:_COMPONENTS].T * sizes[0] / np.sqrt(len(rows))
    runs = [Delays(delays)(Trajectory((y - mean) @ np.linalg.pinv(basis).T, u)) for y, u in runs]
    size, count = runs[0][0].shape[1], len(centre)
    matrix = fit_edmdc(runs, Monomials.up_to(size, 1), bilinear, penalty).matrix[1:]  # type: ignore[arg-type]

    constant, a, b, products = np.split(matrix, np.cumsum([1, size, count]), axis=1)
    shift = np.eye(size, k=-basis.shape[1])[basis.shape[1] :]  # exact, whatever the penalty
    linear = np.column_stack([a, b / spread, constant[:, 0] - b @ (centre / spread)])
    terms = [(state, size + held) for held in range(count) for state in range(size)] * bilinear
    dictionary = Monomials(size + count, terms)
    weights = np.zeros((size, dictionary.size))
    weights[:, [dictionary.terms.index(term) for term in terms]] = products
    operator = np.hstack([linear, weights])
    operator[basis.shape[1] :] = np.pad(shift, ((0, 0), (0, operator.shape[1] - size)))
    scales, middles = np.append(np.ones(size), spread), np.append(np.zeros(size), centre)
    projection = np.column_stack([np.diag(1 / scales), -middles / scales])
    reach = 1.5 * max(np.sqrt((x[1:] ** 2).sum(1) + (u * u).sum(1)).max(initial=1) for x, u in runs)
    markers = basis @ operator[: basis.shape[1]]
    markers[:, size + count] += mean
    system = LiftedSystem(operator, Lift(projection, dictionary, float(reach)))
    return BackboneModel(
        LiftedDynamics.of(with_markers(system, markers, step)),
        step,
        None,
        Capture(arc_lengths, np.zeros((len(mean) // 3, 3))),
        np.array([inputs.min(axis=0), inputs.max(axis=0)]),
        np.eye(3),
        {"method": "bilinear" if bilinear else "linear", "delays": delays, "penalty": penalty},
    )
