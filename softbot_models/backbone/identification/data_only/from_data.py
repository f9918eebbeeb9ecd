"""A model from recordings alone: input filters and play operators, then learnt ridge functions.

The filters are stable and the ridges bounded, so the model cannot diverge. It has no feedback from
its outputs either, so the error that the fit minimises is already the free run's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.data_only import ridge_net
from softbot_models.backbone.identification.data_only.features import (
    PLAY_RADII,
    assemble,
    run_features,
)
from softbot_models.backbone.identification.data_only.filter_bank import choose_bank
from softbot_models.backbone.identification.data_only.net_choice import choose_nets
from softbot_models.backbone.identification.held_out import held_out, second_moment
from softbot_models.backbone.identification.preparation import sample_interval
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array
from softbot_models.recordings import Episode

_MAX_ROWS = 8000  # neighbouring samples say much the same
_MEMBERS = 12
_EASED = 0.25  # of the penalty that suits one net: averaging removes much of the variance
_MEMBER_ROWS = 4000  # the members take turns, so that every row is used


def fit_from_data(
    episodes: Sequence[Episode],
    arc_lengths: Array,
    rng: np.random.Generator,
    progress: Callable[[str, float], object],
) -> BackboneModel:
    """Fit a model to prepared episodes."""
    step = round(min(max(sample_interval(episodes), 0.01), 0.05), 3)
    samples = _Samples(episodes, step)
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


class _Samples:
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
