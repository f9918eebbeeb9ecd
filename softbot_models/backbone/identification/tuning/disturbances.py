"""The error model of an arm: unknown forces, which come and go."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from softbot_models import differences
from softbot_models.backbone.dynamics.actuated import steady_tendon_inputs
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.estimation.pose import uncertain_poses
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.preparation import marker_noise
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import pose_rows
from softbot_models.common import Array
from softbot_models.recordings import Episode

_LEVELS = 10.0 ** np.arange(-3.0, -1.4, 0.5)  # rad by which the forces change the bend in a step
_USUAL_LEVEL = _LEVELS[1]
_LOAD_POINTS = 5
_FADE_TIME = 10.0  # s
_START = 0.003  # rad, by which the arm may be off its rest at the start, without a surprise
_TUNING_STEPS = 800
_TUNING_POSES = 24
_LEAST_NOISE = 4e-4  # of the arm's length

#: Gives the model for a level of the forces (rad) and a noise of the markers (m).
_Tuned = Callable[[float, float], BackboneModel]


def with_disturbances(model: BackboneModel, episodes: Sequence[Episode]) -> BackboneModel:
    """Give a model states for the forces, at the level that explains the markers best.

    Without measurements these states stay zero.

    Args:
        model: A model with an arm, with or without an actuator.
        episodes: What it was fitted on: poses at rest if the model is ``settled``.
    """
    assert model.mechanics is not None
    rod, length = model.mechanics.rod, model.mechanics.arm.length
    inputs = np.vstack([episode.inputs for episode in episodes])
    usual = inputs[np.linalg.norm(inputs - inputs.mean(axis=0), axis=1).argmin()]
    acting = steady_tendon_inputs(model.system, usual)
    core, units = _with_forces(model.mechanics, acting, model.time_step, model.settled)
    system = model.system.with_core(core)
    assert system.mechanics is not None
    rows, count = system.layout.estimated, len(units)
    transition = system.mechanics.error_transition(system.rest(usual[None])[0], usual)
    assert transition is not None
    lasting = np.eye(len(rows))[:, -count:] * units
    sudden = np.pad(transition[:-count].dot(lasting), ((0, count), (0, 0)))
    process = sudden @ sudden.T + lasting @ lasting.T
    swings = rod.modes()[1][:, :4] * [1, 1, 0.3, 0.3] * _START / np.sqrt(length)
    start = scipy.linalg.block_diag(swings, rod.lowest_rate * swings, np.zeros((count, 0)))
    seen = 3 * model.marker_count

    def tuned(level: float, noise: float) -> BackboneModel:
        errors = ErrorModel(
            np.eye(system.state_size)[:, rows],
            transition,
            (0.01 if model.settled else 1) * level**2 * process,
            start @ start.T + 4 * level**2 * lasting @ lasting.T,
            np.zeros((len(rows), seen)),
            np.zeros((seen, seen)),
            0.0,
            noise,
            0.004 * length,
            (1.0 if model.settled else 0.15) * noise,  # at rest the noise is mostly misfit
        )
        return replace(model, system=system, errors=errors)

    if model.settled:
        return _tuned_on_poses(tuned, episodes, length)
    return _tuned_on_motion(tuned, episodes, length, model.time_step)


def _with_forces(
    mechanics: Mechanics, inputs: Array, step: float, settled: bool
) -> tuple[Dynamics, Array]:
    """Return the dynamics with forces, and how much of each bends the arm by about 1 rad.

    The ``inputs`` (tendons,) are the tendons' own, in N or m.

    In motion they are errors of the tendons' tensions and forces along the rod, all in N. What
    poses at rest lack is rather the rod's own misfit, so there they act along its lowest modes.
    """
    smooth, fade = mechanics.frictionless, float(np.exp(-step / _FADE_TIME))
    assert smooth.mechanics is not None
    rod, rest = smooth.mechanics.rod, smooth.rest(inputs[None])[0]
    stiffness, q = rod.linearized(rest[: rod.layout.size])[2], rest[smooth.layout.coordinates]
    if settled:
        modes = rod.modes()[1][:, : 2 + 2 * len(rod.arm.sections)] / np.sqrt(rod.length)
        units = 1 / (1 + np.arange(modes.shape[1]) // 2)
        return mechanics.with_unknown_forces(stiffness @ modes, fade), units
    pulls = -differences.jacobian(rod.extensions, 0 * q).T
    tip = rod.stations([rod.length]).jacobians(q)[0][0]
    newton = rod.length / np.linalg.norm(tip @ np.linalg.solve(stiffness, tip.T), 2)
    tensions = rod.length / np.linalg.norm(tip @ np.linalg.solve(stiffness, pulls), axis=0)
    system = mechanics.with_unknown_forces(pulls, fade, _LOAD_POINTS)
    return system, np.append(0.5 * tensions, np.full(3 * _LOAD_POINTS, newton))


def _tuned_on_motion(
    tuned: _Tuned, episodes: Sequence[Episode], length: float, step: float
) -> BackboneModel:
    """Take the level at which the corrected model best predicts the next markers, from those alone.

    Other sensors see too little of the shape to judge by, so without markers it is the usual one.
    """
    if not any(np.isfinite(episode.markers).any() for episode in episodes):
        return tuned(_USUAL_LEVEL, _LEAST_NOISE * length)
    noise = max(marker_noise(episodes), _LEAST_NOISE * length)
    tail = _tail(episodes, _TUNING_STEPS * step)
    # Markers that are cleaner than any real ones would make the highest level look best.
    missing = np.sqrt(noise**2 - min(noise, marker_noise(episodes)) ** 2)
    tail = replace(
        tail, markers=tail.markers + np.random.default_rng(0).normal(0, missing, tail.markers.shape)
    )
    return min((tuned(level, noise) for level in _LEVELS), key=lambda m: _surprise(m, tail))


def _tuned_on_poses(tuned: _Tuned, episodes: Sequence[Episode], length: float) -> BackboneModel:
    """Take the level and noise of greatest likelihood, for errors r ~ N(0, J J' + noise^2 I)."""
    guess = max(tuned(1.0, 1.0).held_out_error / length, _LEAST_NOISE)
    model = tuned(guess, 1.0)
    poses: list[tuple[Array, Array, Array]] = []
    for episode in episodes:
        rows = pose_rows(episode.times, episode.marker_times)
        states = model.settle(episode.inputs)[0][rows]
        poses += zip(states, episode.inputs[rows], episode.markers, strict=True)
    poses = [pose for pose in poses if np.isfinite(pose[2]).any()]
    levels = guess * np.logspace(-2, 1, 19)[:, None, None]
    noises = length * np.geomspace(_LEAST_NOISE, 0.1, 28)[:, None]
    cost = np.zeros((len(levels), len(noises)))
    for state, inputs, markers in poses[:: len(poses) // _TUNING_POSES + 1]:
        count, poses_at = uncertain_poses(model, state, inputs)
        seen = np.isfinite(markers.ravel())
        predicted = model.markers(poses_at(np.eye(count + 1, count, -1))).reshape(count + 1, -1)
        jacobian = (predicted[1:] - predicted[0]).T[seen] / guess
        gains, axes = np.linalg.eigh(jacobian @ jacobian.T)
        variances = levels**2 * np.abs(gains) + noises**2
        squares = ((markers.ravel() - predicted[0])[seen] @ axes) ** 2
        cost += (squares / variances + np.log(variances)).sum(axis=-1)
    level, noise = np.unravel_index(cost.argmin(), cost.shape)
    return tuned(levels[level].item(), noises[noise].item())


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
    times, inputs, states = corrected_states(replace(model, sensors=()), episode)
    ahead = states[:-3]
    for step in range(3):
        ahead = model.system.step_many(ahead, inputs[step:][: len(ahead)])[0]
    measured = episode.markers_at(times[3:] + model.capture.lag, model.time_step / 2)
    squares = ((model.markers(ahead) - measured) ** 2).sum(axis=-1)
    squares = squares[np.isfinite(squares)]
    return float(np.minimum(squares, np.percentile(squares, 95)).mean()) if len(squares) else 0.0
