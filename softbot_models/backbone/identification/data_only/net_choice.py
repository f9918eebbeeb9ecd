"""Choosing what the nets see, and their penalty, by the tip's error in free runs held out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.data_only import ridge_net
from softbot_models.backbone.identification.data_only.features import Design
from softbot_models.backbone.identification.preparation import rms
from softbot_models.common import Array

Trainer = Callable[[Array, Array, float, np.random.Generator], ridge_net.RidgeNet]

_DECAYS = (5e-3, 1e-3, 2e-4, 4e-5, 6e-6)
_DESIGNS = (
    Design(all_filters=True, plays=False, dead_zone=False),
    Design(all_filters=False, plays=False, dead_zone=False),
    Design(all_filters=True, plays=True, dead_zone=True),
    Design(all_filters=False, plays=True, dead_zone=False),
    Design(all_filters=False, plays=True, dead_zone=True),
)
_TRIAL_ROWS = 1600
_KEPT = 3  # trials
_NEAR = 1.1  # times the least error, within which a trial is kept
_WORTH = 0.98  # of the error without plays, which plays must get below; likewise mirroring


class Trial(NamedTuple):
    """A design and a penalty, and how they did."""

    design: Design
    decay: float
    train: Trainer
    errors: list[Array]  # for each fold, (samples, 3) of the tip in the targets' unit


def _error(*trials: Trial) -> float:
    """Return the tip's RMS error when the trials' nets are averaged."""
    return rms(np.mean([np.vstack(trial.errors) for trial in trials], axis=0))


def choose_nets(
    features: Array,
    targets: Array,
    inputs: int,
    folds: Sequence[Array],
    rng: np.random.Generator,
    progress: Callable[[float], object],
) -> list[Trial]:
    """Return the few best trials, the best first. Their nets are meant to be averaged.

    Args:
        features: (samples, columns) of ``run_features``, centred.
        targets: (samples, 3 x markers) of about unit size, the tip last; NaN where hidden.
        inputs: The number of inputs.
        folds: Masks (samples,), each of which is predicted from all other samples.
        rng: Draws the nets' first weights.
        progress: Called with the fraction that is done.
    """
    trials: list[Trial] = []
    seen = np.isfinite(targets[:, -1])

    def attempt(design: Design, decay: float, train: Trainer = ridge_net.train) -> Trial:
        progress(len(trials) / (len(_DECAYS) + 2 * len(_DESIGNS) - 2 + _KEPT))
        rows, errors = features @ design.projection(features, inputs), []
        for fold in folds:
            others = np.flatnonzero(~fold)
            others = others[:: -(-len(others) // _TRIAL_ROWS)]
            net = train(rows[others], targets[others], decay, rng)
            errors.append((net(rows[fold & seen]) - targets[fold & seen])[:, -3:])
        trials.append(Trial(design, decay, train, errors))
        return trials[-1]

    for decay in _DECAYS:
        attempt(_DESIGNS[0], decay)
    for best in sorted(trials, key=_error)[:2]:
        for design in _DESIGNS[1:]:
            attempt(design, best.decay)
    trials.sort(key=_error)
    plain = [trial for trial in trials if not trial.design.plays]
    ranked = trials if _error(trials[0]) < _WORTH * _error(plain[0]) else plain
    kept = [trial for trial in ranked[:_KEPT] if _error(trial) <= _NEAR * _error(ranked[0])]
    mirrored = [attempt(trial.design, trial.decay, ridge_net.train_mirrored) for trial in kept]
    rival = min(kept + mirrored, mirrored, key=lambda group: _error(*group))
    return rival if _error(*rival) < _WORTH * _error(*kept) else kept
