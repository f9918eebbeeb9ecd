"""The error model of a fit from data alone: an autoregression of what its free run leaves.

It is fitted on several steps ahead, since that is what a controller asks of a corrected state.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.optimize

from softbot_models.backbone.error_model import ErrorModel, jump_share
from softbot_models.backbone.identification.preparation import marker_noise, sample_interval
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.recordings import Episode

_COMPONENTS = 9
_ORDER = 8
_HORIZON = 10  # steps
_JUMP = 2.5  # times the median innovation
_MAX_STEPS = 30_000


def with_residuals(model: BackboneModel, episodes: Sequence[Episode]) -> BackboneModel:
    """Give a model states for its recent errors. Without markers they stay zero."""
    step, within = model.time_step, 3 * max(model.time_step, sample_interval(episodes))
    parts, moves = [], []
    for episode in episodes:
        times = episode.times[0] + np.arange(0, episode.duration, step)
        measured = episode.markers_at(times, within).reshape(len(times), -1)
        predicted = model.predict(episode.times, episode.inputs, times).reshape(measured.shape)
        parts += [measured - predicted, np.full((1, measured.shape[1]), np.nan)]
        moves.append(predicted[5:] - predicted[:-5])
    residuals = np.vstack(parts)[-_MAX_STEPS:]
    residuals[:, np.isnan(residuals).all(axis=0)] = 0.0  # a marker that is never seen
    complete = residuals[np.isfinite(residuals).all(axis=1)]
    if len(complete) < 40:
        return model
    _, sizes, axes = np.linalg.svd(complete, full_matrices=False)
    basis = axes[:_COMPONENTS].T
    size, unit = basis.shape[1], sizes[0] / np.sqrt(len(complete)) + 1e-9
    order = int(np.clip(len(complete) // (30 * size), 2, _ORDER))
    fitted = _autoregression(residuals @ basis / unit, order)
    if fitted is None:
        return model
    weights, innovations, jumps = fitted

    transition = np.vstack([weights.T, np.eye(size * (order - 1), size * order)])
    radius = np.abs(np.linalg.eigvals(transition)).max()
    transition[:size] *= np.repeat(min(1.0, 0.998 / radius) ** np.arange(1, order + 1), size)
    newest, older = (basis @ np.eye(size, size * order, shift) for shift in (0, size))
    rest = ((0, model.system.state_size - 2 * len(basis)), (0, 0))
    effect = np.pad(np.vstack([newest, newest / step]) @ transition, rest)
    inject = np.pad(np.vstack([newest, (newest - older) / step]), rest)
    noise = max(marker_noise(episodes), 1e-5)
    process = np.zeros_like(transition)
    process[:size, :size] = unit**2 * innovations.T @ innovations / len(
        innovations
    ) + 0.1 * noise**2 * np.eye(size)
    typical = unit * np.median(np.linalg.norm(innovations, axis=1))
    left_out = float(np.sqrt((sizes[size:] ** 2).sum() / complete.size))
    moved = np.vstack(moves)
    own = model.system.layout["memory"].stop  # the new states come before those of any drive
    errors = ErrorModel(
        np.vstack([inject[:own], np.eye(size * order), inject[own:]]),
        transition,
        process,
        scipy.linalg.solve_discrete_lyapunov(transition, process),
        np.tile(basis.T, (order, 1)),
        4 * moved.T @ moved / max(len(moved), 1),
        float(_JUMP * typical / np.sqrt(np.trace(process))) * jumps,
        float(np.hypot(0.5 * noise, left_out)),
        float(10 * typical),
        noise,
    )
    system = model.system.extended(transition, effect)
    return replace(model, system=system, errors=errors)


def _autoregression(series: Array, order: int) -> tuple[Array, Array, bool] | None:
    """Return W in r[k+1] = [r[k], r[k-1], ...] W, its innovations, and whether the series jumps.

    NaN breaks the series.
    """
    size = series.shape[1]
    windows = np.lib.stride_tricks.sliding_window_view(series, order + _HORIZON, axis=0).swapaxes(
        1, 2
    )
    whole = np.flatnonzero(np.isfinite(windows).all(axis=(1, 2)))
    if len(whole) < 10:
        return None
    past, future = windows[whole, order - 1 :: -1].reshape(len(whole), -1), windows[whole, order:]
    trust = np.ones(len(past))
    for _ in range(8):
        normal = (past.T * trust) @ past + 1e-6 * len(past) * np.eye(size * order)
        weights = np.linalg.solve(normal, (past.T * trust) @ future[:, 0])
        sizes = np.linalg.norm(past @ weights - future[:, 0], axis=1)
        limit = _JUMP * float(np.median(sizes)) + 1e-12
        trust = 1 / (1 + (sizes / limit) ** 2)
    cleaned = _without_jumps(series, weights, limit)[whole + order - 1]
    # Where the series is merely hard to predict, taking that for jumps does harm.
    jumps = np.linalg.norm(cleaned @ weights - future[:, 0], axis=1).mean() < 0.99 * sizes.mean()
    past = cleaned if jumps else past
    if len(whole) > 100 * size:
        weights = _refine(past[::2], future[::2], weights, 6 * limit)
    return weights, future[:, 0] - past @ weights, bool(jumps)


def _without_jumps(series: Array, weights: Array, limit: float) -> Array:
    """Return each sample's history, with the older part moved along by every jump."""
    size = series.shape[1]
    histories = np.zeros((len(series) + 1, len(weights)))
    surprises = 0
    for index, value in enumerate(np.nan_to_num(series)):
        surprise = value - histories[index] @ weights
        excess = surprise @ surprise / limit**2
        share, surprises = jump_share(excess, surprises)
        older = histories[index, :-size].reshape(-1, size) + share * surprise
        histories[index + 1] = np.append(value, older)
    return histories[1:]


def _refine(past: Array, future: Array, start: Array, robust: float) -> Array:
    """Minimise the robust error over the whole horizon, by back-propagation through it."""
    size = start.shape[1]
    variances, axes = np.linalg.eigh(past.T @ past / len(past))
    whiten = axes / np.sqrt(np.abs(variances) + 1e-4)

    def loss(flat: Array) -> tuple[float, Array]:
        weights, states = start + whiten @ flat.reshape(start.shape), [past]
        for _ in range(_HORIZON):
            states.append(np.hstack([states[-1] @ weights, states[-1][:, :-size]]))
        value, slope, adjoint = 0.0, np.zeros_like(start), np.zeros_like(past)
        for ahead in reversed(range(_HORIZON)):
            error = states[ahead + 1][:, :size] - future[:, ahead]
            root = np.sqrt(1 + (error * error).sum(axis=1, keepdims=True) / robust**2)
            value += 2 * robust**2 * float((root - 1).sum())
            newest = adjoint[:, :size] + 2 * error / root
            slope += states[ahead].T @ newest
            adjoint = newest @ weights.T + np.pad(adjoint[:, size:], ((0, 0), (0, size)))
        return value / len(past), (whiten.T @ slope).ravel() / len(past)

    best = scipy.optimize.minimize(
        loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"maxiter": 40}
    )
    return start + whiten @ best.x.reshape(start.shape)
