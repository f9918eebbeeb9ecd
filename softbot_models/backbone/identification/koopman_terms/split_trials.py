"""Rough handling of a split model: whether it comes to rest, and how far it follows its rod."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.common import Array

_RUNS = 12
_STEPS = 300
_MAX_SETTLING = 3000  # steps
_ACCURATE = 0.02  # of the length, by which the tip may miss the rod's
_SPARE = 1.25  # factor beyond the greatest bend and speed that were tried


def trial_inputs(system: SplitDynamics, recorded: Array, rng: np.random.Generator) -> Array:
    """Return (steps, runs, inputs): steps and swings near resonance that grow to the whole range.

    Motors only go between recorded pulls (rows, inputs), since others make the tendons fight.
    """
    least, most = system.arm.input_range
    if system.arm.motor_driven:
        ends = recorded[rng.integers(len(recorded), size=(2, _RUNS))]
    else:
        ends = least + (most - least) * np.clip(rng.uniform(-0.5, 1.5, (2, _RUNS, len(most))), 0, 1)
    phases = np.arange(_STEPS)[:, None] * system.time_step * system.rod.lowest_rate
    waves = 0.5 - 0.5 * np.cos(phases * np.geomspace(0.15, 1.3, _RUNS))
    waves[:, ::2] = waves[:, ::2].round()
    return ends[0] + (waves * np.linspace(0, 1, _STEPS)[:, None])[..., None] * (ends[1] - ends[0])


def comes_to_rest(system: SplitDynamics, inputs: Array) -> bool:
    """Return whether the motion dies away after each run of inputs (steps, runs, inputs)."""
    shaken = system.rollout(system.rest(inputs[0]), inputs)[0][-1]
    steps = int(np.clip(2 * system.settling_steps, 200, _MAX_SETTLING))
    held = np.broadcast_to(inputs.mean(axis=0), (steps, *inputs.shape[1:]))
    states = system.rollout(shaken, held)[0]
    moves = np.linalg.norm(np.diff(states[..., system.layout.coordinates], axis=0), axis=-1)
    first, last = moves[:50].max(axis=0), moves[-50:].max(axis=0)
    left = max(0.05, 3 * np.exp(-3 * steps / system.settling_steps))
    return bool(np.all(last <= left * first + 1e-6) and not system.failed(states[-1]).any())


def with_range(system: SplitDynamics, inputs: Array, recorded: Array) -> SplitDynamics:
    """Return the split with the bend and the speed up to which it follows its rod.

    Args:
        system: The split.
        inputs: (steps, runs, inputs) to try.
        recorded: (steps, state), its run through the recording, which the held-out error covers.
    """
    rod, length = system.as_rod(), system.arm.length
    tip, coordinates = rod.rod.stations([length]), system.layout.coordinates
    ours, theirs = (
        each.rollout(each.rest(inputs[0]), inputs)[0][..., coordinates] for each in (system, rod)
    )
    misses = np.linalg.norm(tip.positions(ours) - tip.positions(theirs), axis=(-1, -2))[1:]
    wrong = np.maximum.accumulate(misses, axis=0) > _ACCURATE * length

    def measures(q: Array) -> Array:
        both = np.array([q[1:], np.diff(q, axis=0) / system.time_step])
        return np.sqrt(length) * np.linalg.norm(both, axis=-1)

    bends, speeds = np.maximum.accumulate(measures(ours), axis=1)
    seen = measures(recorded[:, coordinates]).max(axis=1)
    # A rest is exact at any bend, so a miss is put down to the speed.
    speed = 0.9 * speeds[wrong].min() if wrong.any() else _SPARE * speeds.max()
    return replace(
        system,
        max_bend=float(_SPARE * max(bends[~wrong].max(initial=0.1), seen[0])),
        max_speed=float(max(speed, 1.1 * seen[1], 1e-3)),
    )
