"""A model from recordings alone: a drive, filters and play operators, then learnt ridge functions.

The filters are stable and the ridges bounded, so the model cannot diverge. It has no feedback from
its outputs either, so the error that the fit minimises is already the free run's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from softbot_models.actuators import Chain
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.identification.checks.held_out import held_out, second_moment
from softbot_models.backbone.identification.data_only.drive import choose_drive
from softbot_models.backbone.identification.data_only.features import (
    PLAY_RADII,
    assemble,
    run_features,
)
from softbot_models.backbone.identification.data_only.filter_bank import (
    FilterBank,
    choose_bank,
    cross_validated,
)
from softbot_models.backbone.identification.data_only.net_trials import NEAR, NetTrials, tip_error
from softbot_models.backbone.identification.preparation import sample_interval
from softbot_models.backbone.identification.servo import inputs_are_measured
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array
from softbot_models.recordings import Episode

_MAX_ROWS = 8000  # neighbouring samples say much the same
_LINEAR_ROWS = 3000  # of the linear fits that choose the filters and the drive
_RIDGES = 20  # for each input, up to six


def fit_from_data(
    episodes: Sequence[Episode],
    arc_lengths: Array,
    rng: np.random.Generator,
    progress: Callable[[str, float], object],
) -> BackboneModel:
    """Fit a model to prepared episodes."""
    step = round(min(max(sample_interval(episodes), 0.01), 0.05), 3)
    progress("choosing the filters and the drive", 0.0)
    choices = _filters_and_drives(episodes, step, rng)
    samples = _TrainingSamples(episodes, step, _MAX_ROWS)
    seen = np.isfinite(samples.markers[:, -1])
    middle = np.array(
        [c[np.isfinite(c)].mean() if np.isfinite(c).any() else 0 for c in samples.markers.T]
    )
    # Markers near the base move little, but tell much of the tendons: they get more weight.
    squares = np.nan_to_num(samples.markers - middle).reshape(len(seen), -1, 3) ** 2
    spreads = np.sqrt(squares.sum(axis=(0, 2)) / seen.sum())
    size = np.repeat(np.sqrt(np.maximum(spreads, 0.1 * spreads[-1]) * spreads[-1]), 3)
    targets = (samples.markers - middle) / size

    fifths = 5 * (np.cumsum(seen) - seen) // seen.sum()
    folds, count = [fifths == 0, fifths == 2, samples.kept_back], len(samples.scale)
    searches = [
        NetTrials(
            samples.at_markers(partial(run_features, bank), drive), targets, count, folds, rng
        )
        for bank, drive in choices
    ]
    # The nets must not lose by a drive that the linear fit has asked for.
    lost = tip_error(searches[-1].first()) > NEAR * tip_error(searches[0].first())
    (bank, drive), search = choices[0 if lost else -1], searches[0 if lost else -1]
    trials = search.best(
        lambda done: progress("choosing the memory and the penalty", 0.2 + 0.5 * done)
    )
    net = search.average(trials, lambda done: progress("fitting on all the data", 0.7 + 0.3 * done))
    core = assemble(bank, net.scaled(size, middle), samples.centre, samples.scale)

    inputs = np.vstack([episode.inputs for episode in episodes])
    plays = any(trial.design.plays for trial in trials)
    return BackboneModel(
        ActuatedDynamics(core, drive, step) if drive else core,
        step,
        None,
        Capture(arc_lengths, np.zeros((len(middle) // 3, 3))),
        np.array([inputs.min(axis=0), inputs.max(axis=0)]),
        second_moment(size[-1] * np.mean([trial.errors[-1] for trial in trials], axis=0)),
        {
            "method": "filter-bank",
            "time_constant": bank.time_constant,
            "resonances": [list(resonance) for resonance in bank.resonances],
            "penalty": trials[0].member_decay,
            "play_radii": list(PLAY_RADII) if plays else [],
        },
    )


def _filters_and_drives(
    episodes: Sequence[Episode], step: float, rng: np.random.Generator
) -> list[tuple[FilterBank, Chain | None]]:
    """Return the filters without a drive, and then those behind one if a linear fit gains by it."""
    samples = _TrainingSamples(episodes, step, _LINEAR_ROWS)
    usable = np.isfinite(samples.markers[:, -1]) & ~samples.kept_back
    tips = samples.markers[usable, -3:]

    def states(bank: FilterBank, drive: Chain | None = None) -> Array:
        return samples.at_markers(bank.run, drive)[usable]

    bank = choose_bank(step, states, tips)
    count = len(samples.scale)
    ridges = rng.normal(0, 0.7, (count + 1, _RIDGES * min(count, 6)))

    def with_last_inputs(inputs: Array) -> Array:
        return np.hstack([np.vstack([inputs[:1], inputs[:-1]]), bank.run(inputs)])

    def error(drive: Chain | None) -> float:
        """Filters imitate any lag, but only the right one leaves a nonlinearity that is static."""
        rows = samples.at_markers(with_last_inputs, drive)[usable]
        static = np.tanh(rows[:, :count] @ ridges[:-1] / np.sqrt(count) + ridges[-1])
        return cross_validated(np.hstack([rows, static]), tips)

    drive = choose_drive(samples.held, step, inputs_are_measured(episodes), error)
    if drive is None:
        return [(bank, None)]
    return [(bank, None), (choose_bank(step, partial(states, drive=drive), tips), drive)]


class _TrainingSamples:
    """Evenly thinned marker samples, and the inputs that led to them."""

    def __init__(self, episodes: Sequence[Episode], step: float, most: int) -> None:
        inputs = np.vstack([episode.inputs for episode in episodes])
        self.centre = inputs.mean(axis=0)
        self.scale = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1.0)
        seen = [np.flatnonzero(np.isfinite(e.markers).any(axis=(1, 2))) for e in episodes]
        stride = -(-sum(map(len, seen)) // most)
        self._step, self._runs, markers, kept_back = step, [], [], []
        for episode, rows, kept in zip(episodes, seen, held_out(episodes), strict=True):
            rows = rows[::stride]
            held = grid_inputs(
                episode.times, episode.inputs, step, int(episode.duration / step) + 2
            )
            places = (episode.marker_times[rows] - episode.times[0]) / step
            self._runs.append((held, places))
            markers.append(episode.markers[rows].reshape(len(rows), 3 * episode.markers.shape[1]))
            kept_back.append(kept[rows])
        self.markers, self.kept_back = np.vstack(markers), np.concatenate(kept_back)
        self.held = np.vstack([held for held, _ in self._runs])

    def at_markers(self, run: Callable[[Array], Array], drive: Chain | None) -> Array:
        """Return what ``run`` makes of each episode's inputs, driven and scaled, at the samples."""
        parts = []
        for held, places in self._runs:
            acting = drive.response(held, self._step) if drive else held
            states, before = run((acting - self.centre) / self.scale), places.astype(int)
            fraction = (places - before)[:, None]
            parts.append((1 - fraction) * states[before] + fraction * states[before + 1])
        return np.vstack(parts)
