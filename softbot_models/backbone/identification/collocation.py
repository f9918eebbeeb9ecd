"""Collocation points: states of the described arm, each with where the rod takes it next.

They cost no experiment. Runs of the rod supply them, so they lie where a real arm can be; random
kicks spread them to where an unknown force would push it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from softbot_models.backbone.readout import RodReadout
from softbot_models.common import Array, InputError
from softbot_models.rod import Arm, Simulator, equilibrium

_STEPS = 200
_MAX_TURN = 3.6  # rad; a rotation vector is a poor coordinate much beyond half a circle


class Collocation(NamedTuple):
    """Rows of states and held inputs, and the states half a step and a whole step later."""

    states: Array
    inputs: Array
    halfway: Array
    after: Array


def collocate(arm: Arm, step: float, count: int, rng: np.random.Generator) -> Collocation:
    """Return about ``count`` points that cover the arm's whole range of tensions."""
    readout = RodReadout(arm)
    rod = readout.rod
    runs = max(1, round(count / _STEPS))
    tensions = _scripts(_STEPS, runs, len(arm.tendons), rng) * arm.max_tensions
    simulator = Simulator(rod, tensions[0], stages=2, tolerance=1e-5)
    frequencies, modes = rod.modes()
    swing = frequencies[0] * min(_bend_range(arm), 2.0) / np.sqrt(arm.length)
    kick_sizes = swing * np.array([0.02, 0.02, 0.01, 0.01])
    rows = []
    for index, held in enumerate(tensions):
        kicks = rng.normal(size=(runs, 4)) * kick_sizes * (rng.random((runs, 1)) < 0.02)
        simulator.rates = simulator.rates + kicks @ modes[:, :4].T
        row = [rod_states(readout, simulator.q, simulator.rates, tensions[max(index - 1, 0)]), held]
        for _ in range(2):
            simulator.advance(held, step / 2)
            row.append(rod_states(readout, simulator.q, simulator.rates, held))
        rows.append(row)
    points = Collocation(*(np.concatenate(column) for column in zip(*rows, strict=True)))
    turns = np.linalg.norm(points.after[:, : rod.size], axis=1) * np.sqrt(arm.length)
    return Collocation(*(column[turns < _MAX_TURN] for column in points))


def at_rest(arm: Arm, count: int, rng: np.random.Generator) -> Collocation:
    """Return points that stay where they are; none if the arm's statics cannot be solved."""
    readout = RodReadout(arm)
    tensions = np.clip(rng.uniform(-0.1, 1.1, (count, len(arm.tendons))), 0, 1) * arm.max_tensions
    try:
        q = equilibrium(readout.rod, tensions)
    except InputError:
        q, count = np.zeros((count, readout.size)), 0
    states = rod_states(readout, q, 0 * q, tensions)
    kept = np.flatnonzero(np.linalg.norm(q[:count], axis=1) * np.sqrt(arm.length) < _MAX_TURN)
    return Collocation(states[kept], tensions[kept], states[kept], states[kept])


def free_runs(
    arm: Arm, step: float, steps: int, runs: int, arc_lengths: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return tensions (runs, steps, tendons) and the rod's points before each, starting at rest."""
    rod = RodReadout(arm).rod
    tensions = _scripts(steps, runs, len(arm.tendons), rng) * arm.max_tensions
    simulator = Simulator(rod, tensions[0], step / 2, stages=2, tolerance=1e-5)
    stations, points = rod.stations(arc_lengths), []
    for held in tensions:
        points.append(stations.positions(simulator.q))
        simulator.advance(held, step)
    return tensions.swapaxes(0, 1), np.stack(points, axis=1)


def rod_states(readout: RodReadout, q: Array, rates: Array, tensions: Array) -> Array:
    """Return model states, [c; dc/dt; the last step's tensions], for rows of the rod's."""
    nudge = 1e-6
    now, soon = np.split(_coordinates(readout, np.vstack([q, q + nudge * rates])), 2)
    return np.hstack([now, (soon - now) / nudge, tensions])


def _coordinates(readout: RodReadout, q: Array) -> Array:
    frames = readout.rod.stations(readout.mesh.nodes).frames(q).reshape(-1, 3, 3)
    quaternions = Rotation.from_matrix(frames).as_quat().reshape(len(q), -1, 4)
    # Keep the sign continuous from the base, so that a turn may pass half a circle.
    agreement = (quaternions[:, 1:] * quaternions[:, :-1]).sum(axis=-1)
    signs = np.where(np.hstack([quaternions[:, :1, 3], agreement]) < 0, -1.0, 1.0)
    quaternions *= np.cumprod(signs, axis=1)[..., None]
    sine = np.linalg.norm(quaternions[..., :3], axis=-1, keepdims=True) + 1e-30
    angle = 2 * np.arctan2(sine, quaternions[..., 3:])
    return readout.coordinates(quaternions[..., :3] * angle / sine)


def _bend_range(arm: Arm) -> float:
    """Return the angle (rad) by which the strongest tendon alone turns the tip."""
    moments = np.linalg.norm(arm.holes, axis=1) * arm.max_tensions
    return float(moments.max()) * arm.length / arm.bending_stiffness


def _scripts(steps: int, runs: int, tendons: int, rng: np.random.Generator) -> Array:
    """Return (steps, runs, tendons) in 0 to 1: smooth moves, some with jitter or one big step."""
    scripts = np.empty((steps, runs, tendons))
    for run in range(runs):
        shortest = np.exp(rng.uniform(np.log(10), np.log(80)))
        for tendon in range(tendons):
            knots = np.cumsum(np.append(0, rng.uniform(shortest, shortest + 80, steps // 10)))
            levels = np.clip(rng.uniform(-0.15, 1.15, len(knots)), 0, 1)
            scripts[:, run, tendon] = PchipInterpolator(knots, levels)(np.arange(steps))
        if run % 4 == 0:
            jitter = np.repeat(rng.normal(0, 0.04, (steps, tendons)), rng.integers(1, 25), axis=0)
            scripts[:, run] += jitter[:steps]
        elif run % 8 == 1:
            for first in np.sort(rng.integers(2, steps - 20, 2)):
                scripts[first:, run] = rng.uniform(-0.3, 1.3, tendons)
    return np.clip(scripts, 0, 1)
