"""Stress tests that a model must pass before it is saved."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array
from softbot_models.koopman.system import LiftedSystem

_RUNS = 24
_SHAKEN = 400  # steps
_MAX_SETTLING = 4000  # steps


def rough_inputs(input_range: Array, steps: int, runs: int, rng: np.random.Generator) -> Array:
    """Return (steps, runs, inputs): steps and sweeps, every other pair at twice the range."""
    count, phase = input_range.shape[1], np.arange(steps)[:, None]
    inputs = np.empty((steps, runs, count))
    for run in range(runs):
        if run % 2:  # from 60 down to 12 steps a period, where a model's first mode lies
            rates = 2 * np.pi * (1 / 60 + (1 / 12 - 1 / 60) * np.abs(phase / _SHAKEN % 2 - 1))
            shares = 0.5 + 0.5 * np.sin(np.cumsum(rates, axis=0) + rng.uniform(0, 7, count))
        else:
            hold = rng.integers(5, 150)
            shares = np.repeat(rng.random((steps // hold + 1, count)), hold, axis=0)[:steps]
        inputs[:, run] = input_range[0] + shares * np.ptp(input_range, axis=0) * (1 + run // 2 % 2)
    return inputs


def comes_to_rest(system: LiftedSystem, input_range: Array) -> bool:
    """Return whether, after rough handling, the model settles under inputs that are then held."""
    radius = system.spectral_radius
    if not radius < 1:
        return False
    rng = np.random.default_rng(0)
    rough = rough_inputs(input_range, _SHAKEN, _RUNS, rng)
    held = np.clip(rng.uniform(-0.3, 1.3, rough.shape[1:]), 0, 1) * np.ptp(input_range, axis=0)
    held += input_range[0]
    states = system.rollout(system.rest(rough[0]), rough)[0]
    size, state = np.abs(np.diff(states, axis=0)).mean(), states[-1]
    for _ in range(_MAX_SETTLING):
        state, before = system.step_many(state, held)[0], state
        if np.abs(state - before).mean(axis=1).max() < 1e-3 * size:
            return True
    return False
