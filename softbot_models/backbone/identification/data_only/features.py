"""What a net from data alone sees: filtered inputs, play operators on them, and a dead zone.

All are functions of inputs that are scaled to zero mean and unit variance. The columns come in
groups of one for each input: the bank's filters, then the plays by radius, then the dead zone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.play import PlayDynamics
from softbot_models.backbone.identification.data_only.filter_bank import FilterBank
from softbot_models.backbone.identification.data_only.marker_system import with_markers
from softbot_models.backbone.identification.data_only.ridge_net import RidgeNet, partly_whitening
from softbot_models.common import Array
from softbot_models.koopman.dictionaries import Ridges
from softbot_models.koopman.system import Lift, LiftedSystem

PLAY_RADII = (0.1, 0.3, 1.0)
_DEAD_ZONE = 0.6
_RADII = np.array([*PLAY_RADII, _DEAD_ZONE])
_SIGNAL = 4  # the stage of the chain of lags that the plays and the dead zone act on
_FEW = (2, 5)  # the stages that give a delayed input and its rate


class Design(NamedTuple):
    """The columns that one net is given. With fewer, it needs less data."""

    all_filters: bool
    plays: bool
    dead_zone: bool

    def projection(self, features: Array, inputs: int) -> Array:
        """Return the matrix from centred features (samples, columns) to the net's rows."""
        groups = np.arange(features.shape[1]) // inputs
        filters = groups[-1] + 1 - len(_RADII)
        chosen = groups < filters if self.all_filters else np.isin(groups, _FEW)
        whiten = partly_whitening(features[:, chosen])
        gains = np.array([0.3 * self.plays] * len(PLAY_RADII) + [0.6 * self.dead_zone])
        gains = np.repeat(np.pad(gains / np.sqrt(_RADII), (filters, 0)), inputs)
        return np.hstack([np.eye(len(groups))[:, chosen] @ whiten, np.diag(gains)[:, gains > 0]])


def run_features(bank: FilterBank, inputs: Array) -> Array:
    """Return the features (steps, columns) before each row of scaled inputs, starting at rest."""
    count, filters = inputs.shape[1], bank.run(inputs)
    signal = filters[:, _SIGNAL * count : (_SIGNAL + 1) * count]
    radii = np.repeat(PLAY_RADII, count)
    gaps = np.tile(np.diff(signal, axis=0, prepend=signal[:1]), len(PLAY_RADII))
    for row in range(1, len(gaps)):
        gaps[row] = np.minimum(np.maximum(gaps[row - 1] + gaps[row], -radii), radii)
    return np.hstack([filters, gaps, np.clip(signal, -_DEAD_ZONE, _DEAD_ZONE)])


def assemble(bank: FilterBank, net: RidgeNet, centre: Array, scale: Array) -> PlayDynamics:
    """Return the dynamics with the state [markers; their velocities; filters; plays].

    Args:
        bank: The filters.
        net: From the features to the markers in m. Plays that it does not use are left out.
        centre: (inputs,) that is subtracted from the inputs.
        scale: (inputs,) that they are then divided by.
    """
    (a, b), count = bank.matrices(), len(scale)
    size = len(b) * count
    used = np.count_nonzero(np.hstack(net[:3]), axis=1) > 0
    used[:size] = used[-1] = True
    clips = np.flatnonzero(used[size:-1])
    plays = int((clips < len(PLAY_RADII) * count).sum())

    # Every matrix acts on [filters; plays; u; c; 1].
    drive: Array = np.kron(b[:, None], np.diag(1 / scale))
    unused = np.zeros((size, plays)), np.zeros((size, len(clips)))
    filters = np.column_stack(
        [np.kron(a, np.eye(count)), unused[0], drive, unused[1], -(drive @ centre)]
    )
    identity, first_clip = np.eye(filters.shape[1]), size + plays + count
    signals = filters[_SIGNAL * count + clips % count]
    states = np.vstack([filters, signals[:plays] - identity[first_clip : first_clip + plays]])
    signals[:plays] -= identity[size : size + plays]
    ahead = np.vstack([filters, identity[first_clip:]])  # the next features, and the constant
    net = net.after(ahead.T @ np.eye(len(used))[used])

    def with_hidden(matrix: Array, weights: Array) -> Array:
        """Return the matrix with weights for h before its constant."""
        return np.hstack([matrix[:, :-1], weights, matrix[:, -1:]])

    operator = with_hidden(states, np.zeros((len(states), len(net.across))))
    lift = Lift(with_hidden(net.inner.T, net.across.T), Ridges(len(net.outer)))
    system = with_markers(
        LiftedSystem(np.pad(operator, ((0, 0), (0, len(net.outer)))), lift),
        np.hstack([with_hidden(net.linear.T, net.direct.T), net.outer.T]),
        bank.step,
    )
    motion = system.state_size - len(states)
    before = ((0, 0), (motion, 0))
    return PlayDynamics(
        system,
        np.pad(np.delete(signals, np.s_[first_clip:-1], axis=1), before),
        _RADII[clips // count],
        tuple(range(motion + size, system.state_size)),
        np.pad(net.first.T, before),
    )
