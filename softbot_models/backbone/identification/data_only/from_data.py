"""A model from recordings alone: input filters and play operators, then learnt ridge functions.

The filters are stable and the ridges bounded, so the model cannot diverge. It has no feedback from
its outputs either, so the error that the fit minimises is already the free run's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.data_only import ridge_net
from softbot_models.backbone.identification.data_only.features import (
    PLAY_RADII,
    Design,
    assemble,
    run_features,
)
from softbot_models.backbone.identification.data_only.filter_bank import choose_bank
from softbot_models.backbone.identification.held_out import held_out, second_moment
from softbot_models.backbone.identification.preparation import rms, sample_interval
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array
from softbot_models.recordings import Episode

_MAX_ROWS = 8000  # neighbouring samples say much the same
_MEMBERS = 12
_EASED = 0.25  # of the penalty that suits one net: averaging removes much of the variance
_MEMBER_ROWS = 4000  # the members take turns, so that every row is used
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


def fit_from_data(
    episodes: Sequence[Episode],
    arc_lengths: Array,
    rng: np.random.Generator,
    progress: Callable[[str, float], object],
) -> BackboneModel:
    """Fit a model to prepared episodes."""
    step = round(min(max(sample_interval(episodes), 0.01), 0.05), 3)
    samples = _TrainingSamples(episodes, step)
    tips, kept_back = samples.markers[:, -3:], samples.kept_back
    seen = np.isfinite(tips[:, 0])
    usable = seen & ~kept_back
    progress("choosing filters", 0.0)
    bank = choose_bank(step, lambda tried: samples.at_markers(tried.run)[usable], tips[usable])

    features = samples.at_markers(partial(run_features, bank))
    centre, count = features.mean(axis=0), len(samples.scale)
    features -= centre
    middle = np.array(
        [c[np.isfinite(c)].mean() if np.isfinite(c).any() else 0 for c in samples.markers.T]
    )
    # Markers near the base move little, but tell much of the tendons: they get more weight.
    squares = np.nan_to_num(samples.markers - middle).reshape(len(tips), -1, 3) ** 2
    spreads = np.sqrt(squares.sum(axis=(0, 2)) / seen.sum())
    size = np.repeat(np.sqrt(np.maximum(spreads, 0.1 * spreads[-1]) * spreads[-1]), 3)
    targets = (samples.markers - middle) / size

    fifths = 5 * (np.cumsum(seen) - seen) // seen.sum()
    trials = choose_nets(
        features,
        targets,
        count,
        [fifths == 0, fifths == 2, kept_back],
        rng,
        lambda done: progress("choosing the memory and the penalty", 0.1 + 0.6 * done),
    )
    nets, stride = [], -(-len(features) // _MEMBER_ROWS)
    for index in range(_MEMBERS):
        progress("fitting on all the data", 0.7 + 0.3 * index / _MEMBERS)
        turn, place = divmod(index, len(trials))
        design, decay, train, _ = trials[place]
        projection = design.projection(features, count)
        rows = slice(turn % stride, None, stride)
        net = train(features[rows] @ projection, targets[rows], _EASED * decay, rng)
        to_rows = np.block([[projection, np.zeros((len(centre), 1))], [-centre @ projection, 1.0]])
        nets.append(net.after(to_rows))
    net = ridge_net.average(nets).scaled(size, middle)

    inputs = np.vstack([episode.inputs for episode in episodes])
    plays = any(trial.design.plays for trial in trials)
    return BackboneModel(
        assemble(bank, net, samples.centre, samples.scale),
        step,
        None,
        Capture(arc_lengths, np.zeros((len(middle) // 3, 3))),
        np.array([inputs.min(axis=0), inputs.max(axis=0)]),
        second_moment(size[-1] * np.mean([trial.errors[-1] for trial in trials], axis=0)),
        {
            "method": "filter-bank",
            "time_constant": bank.time_constant,
            "resonances": [list(resonance) for resonance in bank.resonances],
            "penalty": _EASED * trials[0].decay,
            "play_radii": list(PLAY_RADII) if plays else [],
        },
    )


class _TrainingSamples:
    """Evenly thinned marker samples, and the scaled inputs that led to them."""

    def __init__(self, episodes: Sequence[Episode], step: float) -> None:
        inputs = np.vstack([episode.inputs for episode in episodes])
        self.centre = inputs.mean(axis=0)
        self.scale = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1.0)
        seen = [np.flatnonzero(np.isfinite(e.markers).any(axis=(1, 2))) for e in episodes]
        stride = -(-sum(map(len, seen)) // _MAX_ROWS)
        self._runs, markers, kept_back = [], [], []
        for episode, rows, kept in zip(episodes, seen, held_out(episodes), strict=True):
            rows = rows[::stride]
            held = grid_inputs(
                episode.times, episode.inputs, step, int(episode.duration / step) + 2
            )
            places = (episode.marker_times[rows] - episode.times[0]) / step
            self._runs.append(((held - self.centre) / self.scale, places))
            markers.append(episode.markers[rows].reshape(len(rows), 3 * episode.markers.shape[1]))
            kept_back.append(kept[rows])
        self.markers, self.kept_back = np.vstack(markers), np.concatenate(kept_back)

    def at_markers(self, run: Callable[[Array], Array]) -> Array:
        """Return what ``run`` makes of each episode's scaled inputs, at the samples."""
        parts = []
        for held, places in self._runs:
            states, before = run(held), places.astype(int)
            fraction = (places - before)[:, None]
            parts.append((1 - fraction) * states[before] + fraction * states[before + 1])
        return np.vstack(parts)


class NetCandidate(NamedTuple):
    """A design and a penalty, and how they did."""

    design: Design
    decay: float
    train: Trainer
    errors: list[Array]  # for each fold, (samples, 3) of the tip in the targets' unit


def _error(*trials: NetCandidate) -> float:
    """Return the tip's RMS error when the trials' nets are averaged."""
    return rms(np.mean([np.vstack(trial.errors) for trial in trials], axis=0))


def choose_nets(
    features: Array,
    targets: Array,
    inputs: int,
    folds: Sequence[Array],
    rng: np.random.Generator,
    progress: Callable[[float], object],
) -> list[NetCandidate]:
    """Return the few best trials, the best first. Their nets are meant to be averaged.

    Args:
        features: (samples, columns) of ``run_features``, centred.
        targets: (samples, 3 x markers) of about unit size, the tip last; NaN where hidden.
        inputs: The number of inputs.
        folds: Masks (samples,), each of which is predicted from all other samples.
        rng: Draws the nets' first weights.
        progress: Called with the fraction that is done.
    """
    trials: list[NetCandidate] = []
    seen = np.isfinite(targets[:, -1])

    def attempt(design: Design, decay: float, train: Trainer = ridge_net.train) -> NetCandidate:
        progress(len(trials) / (len(_DECAYS) + 2 * len(_DESIGNS) - 2 + _KEPT))
        rows, errors = features @ design.projection(features, inputs), []
        for fold in folds:
            others = np.flatnonzero(~fold)
            others = others[:: -(-len(others) // _TRIAL_ROWS)]
            net = train(rows[others], targets[others], decay, rng)
            errors.append((net(rows[fold & seen]) - targets[fold & seen])[:, -3:])
        trials.append(NetCandidate(design, decay, train, errors))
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
