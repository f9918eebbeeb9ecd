"""Choosing what the nets of a fit from data alone see, and their penalty, by cross-validation.

Every candidate is trained briefly on few rows, and only the best few go on from there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.data_only import ridge_net
from softbot_models.backbone.identification.data_only.features import Design
from softbot_models.backbone.identification.data_only.ridge_net import RidgeNet
from softbot_models.backbone.identification.preparation import rms
from softbot_models.common import Array

_DECAYS = (5e-3, 1e-3, 2e-4, 4e-5, 6e-6)
_FIRST_DECAY = 2  # where the search starts
_DESIGNS = (
    Design(all_filters=True, plays=False, dead_zone=False),
    Design(all_filters=False, plays=False, dead_zone=False),
    Design(all_filters=True, plays=True, dead_zone=True),
    Design(all_filters=False, plays=True, dead_zone=False),
    Design(all_filters=False, plays=True, dead_zone=True),
)
_BRIEF_ROWS, _TRIAL_ROWS, _MEMBER_ROWS = 800, 1600, 4000  # neighbouring samples say much the same
_BRIEF, _FURTHER = 0.35, 0.65  # shares of a whole training
_MEMBERS = 9
_EASED = 0.25  # of the penalty that suits one net: averaging removes much of the variance
_KEPT = 3  # trials
NEAR = 1.1  # times the least error, within which a trial is kept
_WORTH = 0.98  # of the error without plays, which plays must get below; likewise mirroring


class NetCandidate(NamedTuple):
    """A design and a penalty, and how they did."""

    design: Design
    decay: float
    mirrored: bool
    nets: list[RidgeNet]  # for each fold, before any mirroring
    errors: list[Array]  # for each fold, (samples, 3) of the tip in the targets' unit

    @property
    def member_decay(self) -> float:
        """The penalty of a net that is averaged with others."""
        return _EASED * self.decay


def tip_error(*trials: NetCandidate) -> float:
    """Return the tip's RMS error when the trials' nets are averaged."""
    return rms(np.mean([np.vstack(trial.errors) for trial in trials], axis=0))


@dataclass(frozen=True, eq=False)
class NetTrials:
    """The trials of nets on one set of features.

    Args:
        features: (samples, columns) of ``run_features``.
        targets: (samples, 3 x markers) of about unit size, the tip last; NaN where hidden.
        inputs: The number of inputs.
        folds: Masks (samples,), each of which is predicted from all other samples.
        rng: Draws the nets' first weights.
    """

    features: Array
    targets: Array
    inputs: int
    folds: Sequence[Array]
    rng: np.random.Generator
    _brief: dict[tuple[Design, float], NetCandidate] = field(default_factory=dict)

    def first(self) -> NetCandidate:
        """Return the brief trial with which the search starts."""
        return self._briefly(_DESIGNS[0], _DECAYS[_FIRST_DECAY])

    def best(self, progress: Callable[[float], object]) -> list[NetCandidate]:
        """Return the few best trials, the best first. ``progress`` gets the fraction done."""
        place = self._best_decay(_DESIGNS[0], _FIRST_DECAY)
        progress(0.2)
        design = min(_DESIGNS, key=lambda each: tip_error(self._briefly(each, _DECAYS[place])))
        self._best_decay(design, place)
        progress(0.5)
        ranked = sorted(self._brief.values(), key=tip_error)
        finalists = {(trial.design, trial.decay): trial for trial in ranked[:2]}
        # A brief training favours a high penalty, so the best also go on with the next lower one.
        for trial in ranked[0], next(each for each in ranked if not each.design.plays):
            lower = max((each for each in _DECAYS if each < trial.decay), default=trial.decay)
            finalists[trial.design, lower] = trial._replace(decay=lower)
        ranked = sorted((self._further(each, False) for each in finalists.values()), key=tip_error)
        plain = [trial for trial in ranked if not trial.design.plays]
        ranked = ranked if tip_error(ranked[0]) < _WORTH * tip_error(plain[0]) else plain
        kept = [
            trial for trial in ranked[:_KEPT] if tip_error(trial) <= NEAR * tip_error(ranked[0])
        ]
        progress(0.75)
        mirrored = [self._further(kept[0], True)]
        if tip_error(mirrored[0]) > NEAR * tip_error(kept[0]):
            return kept
        mirrored += [self._further(trial, True) for trial in kept[1:]]
        rival = min(kept + mirrored, mirrored, key=lambda group: tip_error(*group))
        return rival if tip_error(*rival) < _WORTH * tip_error(*kept) else kept

    def average(
        self, trials: Sequence[NetCandidate], progress: Callable[[float], object]
    ) -> RidgeNet:
        """Return the mean of nets like these trials', trained on all samples, of the features."""
        nets, stride = [], -(-len(self.features) // _MEMBER_ROWS)
        for index in range(_MEMBERS):
            progress(index / _MEMBERS)
            turn, place = divmod(index, len(trials))
            trial = trials[place]
            all_rows, to_rows = self._rows(trial.design)
            own = slice(index % stride, None, stride)  # in turns, so that every row is used
            rows, targets, decay = all_rows[own], self.targets[own], trial.member_decay
            if turn < len(trial.nets):
                start = trial.nets[turn]
            else:
                start = ridge_net.train(rows[::2], targets[::2], decay, self.rng, _FURTHER)
            train = ridge_net.train_mirrored if trial.mirrored else ridge_net.train_from
            nets.append(train(start, rows, targets, decay, _FURTHER).after(to_rows))
        return ridge_net.average(nets)

    def _best_decay(self, design: Design, place: int) -> int:
        """Go from a place in ``_DECAYS`` for as long as the error falls, and return the last."""

        def error(index: int) -> float:
            inside = 0 <= index < len(_DECAYS)
            return tip_error(self._briefly(design, _DECAYS[index])) if inside else np.inf

        way = 1 if error(place + 1) < error(place) else -1
        while error(place + way) < error(place):
            place += way
        return place

    def _briefly(self, design: Design, decay: float) -> NetCandidate:
        if (design, decay) not in self._brief:
            rows = self._rows(design)[0]
            nets = [
                ridge_net.train(rows[others], self.targets[others], decay, self.rng, _BRIEF)
                for others in self._outside_folds(_BRIEF_ROWS)
            ]
            errors = self._errors(nets, rows)
            self._brief[design, decay] = NetCandidate(design, decay, False, nets, errors)
        return self._brief[design, decay]

    def _further(self, trial: NetCandidate, mirrored: bool) -> NetCandidate:
        rows = self._rows(trial.design)[0]
        train = ridge_net.train_mirrored if mirrored else ridge_net.train_from
        parts = self._outside_folds(_TRIAL_ROWS // (1 + mirrored))
        nets = [
            train(start, rows[others], self.targets[others], trial.decay, _FURTHER)
            for start, others in zip(trial.nets, parts, strict=True)
        ]
        errors = self._errors(nets, rows)
        return trial._replace(
            mirrored=mirrored, nets=trial.nets if mirrored else nets, errors=errors
        )

    def _rows(self, design: Design) -> tuple[Array, Array]:
        """Return a design's rows, and the matrix from [features; 1] to [rows; 1]."""
        centre = self.features.mean(axis=0)
        centred = self.features - centre
        projection = design.projection(centred, self.inputs)
        to_rows = np.block([[projection, np.zeros((len(centre), 1))], [-centre @ projection, 1.0]])
        return centred @ projection, to_rows

    def _outside_folds(self, most: int) -> list[Array]:
        others = [np.flatnonzero(~fold) for fold in self.folds]
        return [each[:: -(-len(each) // most)] for each in others]

    def _errors(self, nets: Sequence[RidgeNet], rows: Array) -> list[Array]:
        seen = np.isfinite(self.targets[:, -1])
        return [
            (net(rows[fold & seen]) - self.targets[fold & seen])[:, -3:]
            for net, fold in zip(nets, self.folds, strict=True)
        ]
