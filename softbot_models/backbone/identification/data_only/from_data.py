"""A model from recordings alone: a bank of input filters, lifted through learnt ridge functions.

The filters are stable and the ridges bounded, so the model cannot diverge. It has no feedback from
its outputs either, so the error that the fit minimises is already the free run's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.data_only import ridge_net
from softbot_models.backbone.identification.data_only.filter_bank import FilterBank, choose_bank
from softbot_models.backbone.identification.data_only.marker_system import with_markers
from softbot_models.backbone.identification.held_out import held_out
from softbot_models.backbone.identification.preparation import sample_interval
from softbot_models.backbone.lifted_dynamics import LiftedDynamics
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array
from softbot_models.koopman.dictionaries import Ridges
from softbot_models.koopman.system import Lift, LiftedSystem
from softbot_models.recordings import Episode

_MAX_ROWS = 8000  # neighbouring samples say much the same
_DECAYS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 2e-5, 3e-6)
_MEMBERS = 4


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
    usable = np.isfinite(tips[:, 0]) & ~kept_back
    progress("choosing filters", 0.0)
    bank = choose_bank(step, lambda candidate: samples.states(candidate)[usable], tips[usable])

    states = samples.states(bank)
    centre = states.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(states.T))
    spreads = np.sqrt(np.maximum(variances, 0))
    # Partly whitened: weak directions are lifted, but still cost more to use than strong ones.
    whiten = axes / (spreads + 0.02) ** 0.3 / spreads[-1] ** 0.7
    rows = (states - centre) @ whiten
    middle = np.array(
        [c[np.isfinite(c)].mean() if np.isfinite(c).any() else 0 for c in samples.markers.T]
    )
    size = np.sqrt(np.nanvar(tips, axis=0).sum())
    targets = (samples.markers - middle) / size

    trials = []
    for index, decay in enumerate(_DECAYS):
        progress("choosing the penalty", 0.25 + 0.45 * index / len(_DECAYS))
        net = ridge_net.train(rows[~kept_back], targets[~kept_back], decay, rng)
        errors = size * (net(rows[kept_back]) - targets[kept_back])[:, -3:]
        errors = errors[np.isfinite(errors[:, 0])]
        trials.append((float((errors**2).mean()), decay, errors.T @ errors / len(errors)))
    _, decay, covariance = min(trials, key=lambda trial: trial[0])
    nets = []
    for index in range(_MEMBERS):
        progress("fitting on all the data", 0.7 + 0.3 * index / _MEMBERS)
        nets.append(ridge_net.train(rows, targets, decay, rng))
    net = ridge_net.average(nets)

    inputs = np.vstack([episode.inputs for episode in episodes])
    to_rows = np.block([[whiten, np.zeros((len(whiten), 1))], [-centre @ whiten, 1.0]])
    linear = to_rows @ net.linear * size
    linear[-1] += middle
    net = ridge_net.RidgeNet(linear, to_rows @ net.inner, net.outer * size)
    return BackboneModel(
        LiftedDynamics.of(_assemble(bank, net, samples.centre, samples.scale)),
        step,
        None,
        Capture(arc_lengths, np.zeros((len(middle) // 3, 3))),
        np.array([inputs.min(axis=0), inputs.max(axis=0)]),
        covariance,
        {
            "method": "filter-bank",
            "time_constant": bank.time_constant,
            "resonances": [list(resonance) for resonance in bank.resonances],
            "penalty": decay,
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

    def states(self, bank: FilterBank) -> Array:
        """Return the bank's states at the samples."""
        parts = []
        for held, places in self._runs:
            states, before = bank.run(held), places.astype(int)
            fraction = (places - before)[:, None]
            parts.append((1 - fraction) * states[before] + fraction * states[before + 1])
        return np.vstack(parts)


def _assemble(
    bank: FilterBank, net: ridge_net.RidgeNet, centre: Array, scale: Array
) -> LiftedSystem:
    """Return the system with the state [markers; their velocities; filters]."""
    a, b = bank.matrices()
    drive: Array = np.kron(b[:, None], np.diag(1 / scale))
    filters = np.column_stack([np.kron(a, np.eye(len(scale))), drive, -(drive @ centre)])
    ahead = np.vstack([filters, np.eye(filters.shape[1])[-1]])  # the next filters, and the constant
    lift = Lift(net.inner.T @ ahead, Ridges(len(net.outer)))
    system = LiftedSystem(np.pad(filters, ((0, 0), (0, len(net.outer)))), lift)
    return with_markers(system, np.hstack([net.linear.T @ ahead, net.outer.T]), bank.step)
