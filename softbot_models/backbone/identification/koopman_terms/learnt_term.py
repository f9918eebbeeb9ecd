"""Fitting the learnt term to what a calibrated model misses in its free runs.

The term feeds nothing back, so one run of the model gives all its observables, and the error that a
regression leaves is the free run's. Blocks of the recording validate it in turn.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import scipy.linalg

from softbot_models import differences
from softbot_models.backbone.dynamics.learnt import LearntDynamics
from softbot_models.backbone.dynamics.rod_states import RodStates
from softbot_models.backbone.identification.checks.held_out import (
    before_held_out,
    held_out_errors,
    second_moment,
)
from softbot_models.backbone.identification.data_only import ridge_net
from softbot_models.backbone.identification.preparation import marker_noise, rms
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.backbone.readout.stretched import StretchedReadout
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array
from softbot_models.koopman.learnt_term import LearntTerm
from softbot_models.layout import Block, moving
from softbot_models.recordings import Episode
from softbot_models.rod import Rod

_LAGS = (0.02, 0.04, 0.08, 0.3, 2.0)  # s, in a chain
_PLAYS = (0.06, 0.2, 0.6)  # standard deviations of the signal
_WATCHED = 4  # of them tell novel motion. The last depends on what a recording did long before
_DAMPING = 0.1  # of the resonator, whose rate is the arm's first
_SHAPES = 6  # main axes of the rod's coordinates that are signals
_MAX_STEPS = 30_000
_MAX_ROWS = 6000  # neighbouring samples say much the same
_LEAST_ROWS = 200
_LEAST_ERROR = 1e-3  # of the length: a model that is this near needs no term
_GAIN = 0.93  # of the validated error, below which a term, or a net in it, is worth having
_FOLDS = 5
_PENALTIES = 10.0 ** np.arange(0.0, -5.1, -0.5)
_AS_GOOD = 1.02  # a stronger penalty within this factor of the least error is taken
_SMOOTHING = 0.01  # of the greatest gain: a bend that moves the markers less is hardly used
_STRETCHES = 2  # terms of the series by which the backbone may stretch
_LEAST_STRETCH = 0.003  # of the length: the miss that bends must leave, for it to stretch
_ROBUST = 3.0  # median errors at which a sample's weight is halved
_LEAST_SPREAD = 0.03  # of a filter, in standard deviations of its signal
_MARGIN = 1.3  # on the ellipsoid that the training fills
_NET_ERROR = 0.005  # of the length: a smaller error is not worth the time of nets
_DECAYS = (1.5e-3, 8e-4, 4e-4)
_TRIAL_ROWS, _MEMBER_ROWS = 2000, 3000
_MEMBERS = 3  # nets that are averaged, for each of up to three sections: a step costs alike


def with_learnt_term(
    model: BackboneModel,
    episodes: Sequence[Episode],
    before: BackboneModel,
    before_episodes: Sequence[Episode],
    rng: np.random.Generator,
) -> BackboneModel:
    """Return the model with a learnt term, or as it is if validation finds none worth having.

    Args:
        model: A rod or its split, calibrated on all the data.
        episodes: What it was fitted on, with the tendons' inputs.
        before: The same, calibrated without the held-out data. It gives the held-out error.
        before_episodes: All the data, as that model takes it.
        rng: Draws the nets' first weights.
    """
    assert model.readout.length is not None
    floor = np.hypot(_LEAST_ERROR * model.readout.length, 3**0.5 * marker_noise(episodes))
    if model.settled or model.held_out_error < floor:
        return model
    misses = Misses(model, episodes)
    choice = misses.choose(rng) if len(misses.targets) >= _LEAST_ROWS else None
    if choice is None:
        return model
    tried = Misses(before, before_held_out(before_episodes)).corrected(choice, rng)
    errors = held_out_errors(tried, before_episodes)
    if not rms(errors) < model.held_out_error:
        return model
    final = misses.corrected(choice, rng)
    assert isinstance(final.system, LearntDynamics)
    term = final.system.term
    report = {
        "observables": term.memory_size,
        "ridges": len(term.first) + len(term.second),
        "stretches": bool(len(term.kept)),
        "penalty": choice.penalty,
        "held_out_error_without": model.held_out_error,
    }
    return replace(
        final, tip_covariance=second_moment(errors), report={**model.report, "learnt_term": report}
    )


class Choice(NamedTuple):
    """How far the weights are shrunk towards nothing."""

    penalty: float  # of the linear part
    decay: float | None = None  # of nets on what that leaves; None for no nets


class Misses:
    """A model's free runs, as samples of the observables and of the bends that the markers ask for.

    Args:
        model: A rod or its split.
        episodes: With the tendons' inputs.
    """

    def __init__(self, model: BackboneModel, episodes: Sequence[Episode]) -> None:
        assert isinstance(model.system, RodStates)
        self._model, self._system = model, model.system
        runs, places, markers = _free_runs(model, episodes)
        leading = model.system.layout.inputs.stop
        states = _sampled([run[:, :leading] for run in runs], places)
        for stretches in (0, min(markers.shape[1], _STRETCHES)):
            basis, self.targets, self._to_tip, self._misses = _bends(
                model, states, markers, stretches
            )
            left = self._misses - (self._to_tip @ self.targets[..., None])[..., 0]
            if not rms(left) > _LEAST_STRETCH * model.system.arm.length:
                break
        signals, self._inputs = _signals(model, states)
        self._blank = _blank_term(signals, basis, model.time_step, model.system.rod)
        blank = LearntDynamics(model.system, self._blank)
        self.features = _sampled([blank.observables(run) for run in runs], places)
        sizes = np.linalg.norm(self.targets, axis=1)
        self._weights = 1 / (1 + (sizes / (_ROBUST * np.median(sizes) + 1e-12)) ** 2)

    def choose(self, rng: np.random.Generator) -> Choice | None:
        """Return the simplest choice that predicts left-out blocks about best; None for no term."""
        blocks = _FOLDS * np.arange(len(self.targets)) // len(self.targets)
        folds = [blocks == block for block in range(_FOLDS)]
        errors = np.array([self.error(Choice(each), folds, rng) for each in _PENALTIES])
        index = int(np.argmax(errors <= _AS_GOOD * errors.min()))
        best, share = Choice(float(_PENALTIES[index])), errors[index] / rms(self._misses)
        if errors[index] > _NET_ERROR * self._system.arm.length:
            tried = [best, *(best._replace(decay=decay) for decay in _DECAYS)]
            errors = np.array([self.error(each, folds[1::2], rng) for each in tried])
            if errors.min() < _GAIN * errors[0]:
                best, share = tried[errors.argmin()], share * errors.min() / errors[0]
        return best if share < _GAIN else None

    def error(self, choice: Choice, folds: Sequence[Array], rng: np.random.Generator) -> float:
        """Return the tip's RMS error (m) in these masks, each predicted from the other samples."""
        left = []
        for fold in folds:
            term = self._fitted(choice, np.flatnonzero(~fold), 1, _TRIAL_ROWS, rng)
            moves = self._to_tip[fold] @ term.outputs(self.features[fold])[..., None]
            left.append(self._misses[fold] - moves[..., 0])
        return rms(np.vstack(left))

    def corrected(self, choice: Choice, rng: np.random.Generator) -> BackboneModel:
        """Return the model with the term that all the samples give."""
        members = _MEMBERS * min(len(self._system.arm.sections), 3)
        term = self._fitted(choice, np.arange(len(self.targets)), members, _MEMBER_ROWS, rng)
        return replace(self._model, system=LearntDynamics(self._system, term))

    def _fitted(
        self, choice: Choice, rows: Array, members: int, most: int, rng: np.random.Generator
    ) -> LearntTerm:
        features, targets, weights = self.features[rows], self.targets[rows], self._weights[rows]
        x = np.column_stack([features, np.ones(len(rows))])
        weighted = x.T * weights / weights.sum()
        # Weak observables are lifted part of the way, so they still cost more than strong ones.
        units = np.append(np.sqrt(features.std(axis=0) + _LEAST_SPREAD), 1.0)
        normal = weighted @ x + choice.penalty * np.diag(units**2)
        linear = np.linalg.solve(normal, weighted @ targets)
        term = replace(
            self._blank,
            limits=np.array([features.min(axis=0, initial=0), features.max(axis=0, initial=0)]),
            novelty=self._novelty(features),
            outer=linear.T,
        )
        if choice.decay is None:
            return term
        left, stride = targets - x @ linear, -(-len(rows) // most)
        size, projection = float(left.std()), self._for_nets(features)
        decay = choice.decay / members**0.5  # averaging removes some of the variance
        parts = [slice(member % stride, None, stride) for member in range(members)]
        nets = [
            ridge_net.train(features[p] @ projection, left[p] / size, decay, rng) for p in parts
        ]
        net = ridge_net.average(nets).scaled(size, 0 * linear[-1])
        net = net.after(scipy.linalg.block_diag(projection, 1.0))
        return replace(
            term,
            first=net.first.T,
            second=np.vstack([net.inner, net.across]).T,
            outer=np.vstack([linear + net.linear, net.direct, net.outer]).T,
        )

    def _for_nets(self, features: Array) -> Array:
        """Return the matrix from observables to a net's rows: the lags, and the inputs' plays."""
        groups, signals = np.divmod(np.arange(features.shape[1]), len(self._blank.signals))
        lags, identity = groups < len(_LAGS), np.eye(len(groups))
        plays = (groups >= len(self._blank.filters)) & (signals < self._inputs)
        whiten = ridge_net.partly_whitening(features[:, lags])
        return np.hstack([identity[:, lags] @ whiten, 0.5 * identity[:, plays]])

    def _novelty(self, features: Array) -> Array:
        """Return N, from the inputs' filters alone, so that no load or touch fades the term."""
        count = len(self._blank.signals)
        columns = np.flatnonzero(np.arange(_WATCHED * count) % count < self._inputs)
        filters = features[:, columns]
        middle = filters.mean(axis=0)
        covariance = np.cov(filters.T) + _LEAST_SPREAD**2 * np.eye(len(columns))
        whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        reach = np.percentile(np.linalg.norm((filters - middle) @ whiten.T, axis=1), 99.5)
        novelty = np.zeros((len(columns), len(self._blank.filters) * count + 1))
        novelty[:, columns], novelty[:, -1] = whiten, -whiten @ middle
        return novelty / (_MARGIN * max(reach, 1.0))


def _free_runs(
    model: BackboneModel, episodes: Sequence[Episode]
) -> tuple[list[Array], list[Array], Array]:
    """Return each episode's states, the steps at which its tip was seen, and the markers there."""
    step, system = model.time_step, model.system
    share = min(_MAX_STEPS * step / sum(episode.duration for episode in episodes), 1.0)
    runs, places, markers = [], [], []
    for episode in episodes:
        steps = int(share * episode.duration / step) + 1
        held = grid_inputs(episode.times, episode.inputs, step, steps)
        states = system.rollout(system.rest(held[:1])[0], held)[0]
        at = (episode.marker_times - model.capture.lag - episode.times[0]) / step
        rows = np.flatnonzero(np.isfinite(episode.markers[:, -1, 0]) & (at >= 0) & (at < steps))
        rows = rows[~system.failed(states[at[rows].astype(int) + 1])]
        runs.append(states)
        places.append(at[rows])
        markers.append(episode.markers[rows])
    stride = sum(map(len, places)) // _MAX_ROWS + 1
    return runs, [at[::stride] for at in places], np.vstack([each[::stride] for each in markers])


def _sampled(runs: Sequence[Array], places: Sequence[Array]) -> Array:
    """Return the rows of each run at its places, which lie between steps."""
    parts = []
    for run, at in zip(runs, places, strict=True):
        rows = at.astype(int)
        parts.append(run[rows] + (at - rows)[:, None] * (run[rows + 1] - run[rows]))
    return np.vstack(parts)


def _bends(
    model: BackboneModel, states: Array, markers: Array, stretches: int
) -> tuple[Array, Array, Array, Array]:
    """Return the smoothest bends that take the model's markers to the recorded ones.

    Returns:
        The basis (n + stretches, m) of coordinates and stretch, whose units move the markers about
        alike; the amounts (samples, m); the tip's Jacobian (samples, 3, m); and its miss in m.
    """
    assert model.mechanics is not None
    rod, count = model.mechanics.rod, markers.shape[1]
    modes = rod.modes()[1][:, : 2 * min(count + 1, 4)]
    modes = modes / (1 + np.arange(modes.shape[1]) // 2)
    layout = moving(rod.size, rod.tendon_count).appended(Block("stretch", 2 * stretches))
    readout = StretchedReadout(cast(StrainReadout, model.readout).rod, layout)
    shapes = np.pad(states, ((0, 0), (0, stretches)))
    modes = scipy.linalg.block_diag(modes, np.eye(stretches) * np.sqrt(rod.length) / 10)
    bends = np.zeros((modes.shape[1], shapes.shape[1]))
    bends[:, np.r_[layout.coordinates, states.shape[1] : shapes.shape[1]]] = modes.T

    def moved(amounts: Array) -> Array:
        return np.array([readout.markers(shapes + each @ bends, model.capture) for each in amounts])

    misses = markers - readout.markers(shapes, model.capture)
    jacobians = differences.jacobian(moved, np.zeros(len(bends)))
    weights = np.isfinite(misses)
    weighted = (weights[..., None] * jacobians).reshape(len(shapes), 3 * count, -1)
    normal = weighted.swapaxes(1, 2) @ weighted
    gains, axes = np.linalg.eigh(normal.mean(axis=0))
    damping = _SMOOTHING**2 * gains[-1]
    pulls = weighted.swapaxes(1, 2) @ (weights * np.nan_to_num(misses)).reshape(len(shapes), -1, 1)
    amounts = np.linalg.solve(normal + damping * np.eye(len(bends)), pulls)[..., 0]
    roots = np.sqrt(gains + damping)
    units = axes / roots
    return modes @ units, amounts @ axes * roots, jacobians[:, -1] @ units, misses[:, -1]


def _signals(model: BackboneModel, states: Array) -> tuple[Array, int]:
    """Return P, for the inputs and then the shape's main axes, and the number of those inputs."""
    layout, middle = model.system.layout, states.mean(axis=0)
    identity, centred = np.eye(len(middle)), states - middle
    spreads = centred[:, layout.inputs].std(axis=0) + 1e-12
    spreads = np.maximum(spreads, 0.2 * spreads.max())
    # Tendons on one pulley say the same. Other inputs all count, even if they moved together.
    units = centred[:, layout.inputs] / (np.linalg.norm(centred[:, layout.inputs], axis=0) + 1e-300)
    alike = np.abs(np.triu(units.T @ units, 1)) > 1 - 1e-6
    inputs = (identity[layout.inputs] / spreads[:, None])[~alike.any(axis=0)]
    _, sizes, axes = scipy.linalg.svd(centred[:, layout.coordinates], full_matrices=False)
    shapes = (
        axes[:_SHAPES] @ identity[layout.coordinates] * np.sqrt(len(states)) / (sizes[0] + 1e-12)
    )
    rows = np.vstack([inputs, shapes])
    return np.column_stack([rows, -rows @ middle]), len(inputs)


def _blank_term(signals: Array, basis: Array, step: float, rod: Rod) -> LearntTerm:
    """Return the term with its observables and no output, for a basis of ``_bends``.

    The filters are the first lag, the differences of each lag from the next, and a resonator. With
    that, the term can mend the frequency and the damping of the arm's swing.
    """
    count = len(_LAGS)
    kept = np.exp(-step / np.array(_LAGS))
    chain = np.eye(count) - np.diag(1 - kept[1:], -1)
    lags = np.linalg.solve(chain, np.column_stack([np.diag(kept), (1 - kept) * np.eye(count)[0]]))
    bands = np.eye(count, k=-1) - np.eye(count)
    bands[0, 0] = 1.0
    filters = bands @ lags @ scipy.linalg.block_diag(np.linalg.inv(bands), 1.0)
    pole = np.exp(min(rod.lowest_rate * step, 1.0) * (1j - _DAMPING))
    drive = filters[0] - np.eye(count + 1)[0]  # the change of the first filter, so zero at rest
    filters = np.insert(np.vstack([filters, drive, 0 * drive]), [count, count], 0.0, axis=1)
    filters[-2:, -3:-1] = [[pole.real, -pole.imag], [pole.imag, pole.real]]
    size = (len(filters) + len(_PLAYS)) * len(signals)
    return LearntTerm(
        signals,
        filters,
        np.outer(_PLAYS, np.ones(len(signals))),
        np.zeros((2, size)),
        np.zeros((0, len(filters) * len(signals) + 1)),
        np.zeros((0, size + 1)),
        np.zeros((0, size + 1)),
        np.zeros((basis.shape[1], size + 1)),
        basis[: rod.size],
        basis[rod.size :],
    )
