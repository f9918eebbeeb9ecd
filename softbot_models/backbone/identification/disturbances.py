"""The error model of an arm: unknown forces on its lowest modes, which come and go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.preparation import marker_noise
from softbot_models.backbone.lifted_dynamics import LiftedDynamics
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.recordings import Episode

_LEVELS = 10.0 ** np.arange(-5.0, -0.4, 0.5)  # rad by which the unknown forces bend the arm
_BY_MODE = np.array([1.0, 1.0, 0.5, 0.5])
_SUDDEN = 1.0  # of the forces' spread, that is new in each step
_TUNING_STEPS = 1000


def with_disturbances(
    model: BackboneModel, kicks: Array, episodes: Sequence[Episode]
) -> BackboneModel:
    """Give a model states for the forces, at the level that best predicts the next markers.

    ``kicks`` is one step's response to each force. Without markers these states stay zero.
    """
    assert model.arm is not None
    count, length = kicks.shape[1], model.arm.length
    fade = np.exp(-model.time_step / np.clip(model.settling_time / 3, 0.5, 3.0))
    system = LiftedDynamics.of(
        LiftedDynamics.of(model.system).extended(fade * np.eye(count), kicks)
    )
    rows = np.r_[: 2 * model.readout.size, system.state_size - count : system.state_size]
    slack = model.input_range.mean(axis=0)[None]
    transition = system.jacobians(system.rest(slack), slack)[0][np.ix_(rows, rows)]
    if np.abs(np.linalg.eigvals(transition)).max() >= 1:
        transition = system.operator[np.ix_(rows, rows)]
    sudden = _SUDDEN * np.pad(kicks, ((0, count), (0, 0)))[rows] * _BY_MODE
    lasting = np.eye(len(rows))[:, -count:] * _BY_MODE * np.sqrt(1 - fade**2)
    process = sudden @ sudden.T + lasting @ lasting.T
    settled = scipy.linalg.solve_discrete_lyapunov(transition, process)
    noise, seen = max(marker_noise(episodes), 2e-4 * length), 3 * model.marker_count

    def at(level: float) -> BackboneModel:
        errors = ErrorModel(
            np.eye(system.state_size)[:, rows],
            transition,
            level**2 * process,
            4 * level**2 * settled,
            np.zeros((len(rows), seen)),
            np.zeros((seen, seen)),
            0.0,
            noise,
            0.004 * length,
            0.15 * noise,
        )
        return replace(model, system=system, errors=errors)

    tail = _tail(episodes, _TUNING_STEPS * model.time_step)
    # Markers that are cleaner than any real ones would make the highest level look best.
    missing = np.sqrt(noise**2 - min(noise, marker_noise(episodes)) ** 2)
    tail = replace(
        tail, markers=tail.markers + np.random.default_rng(0).normal(0, missing, tail.markers.shape)
    )
    return at(min(_LEVELS, key=lambda level: _surprise(at(level), tail)))


def _tail(episodes: Sequence[Episode], duration: float) -> Episode:
    """Return the end of the last episode, with markers, that is long enough; else the longest."""
    episode = max(reversed(episodes), key=lambda each: min(each.duration, duration))
    last = episode.marker_times[np.isfinite(episode.markers[..., 0]).any(axis=1)].max(
        initial=episode.times[0]
    )
    rows = (episode.times >= last - duration) & (episode.times <= last)
    return replace(episode, times=episode.times[rows], inputs=episode.inputs[rows])


def _surprise(model: BackboneModel, episode: Episode) -> float:
    """Return the trimmed squared error of the markers, three steps after the last correction."""
    times, inputs, states = corrected_states(model, episode)
    ahead = states[:-3]
    for step in range(3):
        ahead = model.system.step_many(ahead, inputs[step:][: len(ahead)])[0]
    measured = episode.markers_at(times[3:] + model.capture.lag, model.time_step / 2)
    squares = ((model.markers(ahead) - measured) ** 2).sum(axis=-1)
    squares = squares[np.isfinite(squares)]
    return float(np.minimum(squares, np.percentile(squares, 95)).mean()) if len(squares) else 0.0
