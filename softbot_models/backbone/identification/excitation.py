"""Tension scripts that show an arm's statics and its dynamics in a short time."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm
from softbot_models.values import integer, number

RATE = 100  # Hz
_RAMP = 1.0  # s, in and out
_MOVES = (0.2, 1.2)  # s: the quick moves ring the arm, and the slow ones show its shapes


def excitation(
    arm: Arm,
    duration: float = 60.0,
    pretension: float | None = None,
    amplitude: float | None = None,
    rate_limit: float | None = None,
    seed: int = 0,
) -> Episode:
    """Return independent, smooth moves of each tendon, from no tension and back to none.

    Between the two ramps, tensions (N) stay from ``pretension`` to ``amplitude`` above it. They
    never change faster than ``rate_limit`` (N/s).
    """
    if not arm.tendons:
        raise InputError("the arm has no tendons")
    limits, weakest = arm.max_tensions, float(arm.max_tensions.min())
    duration = number("duration", duration, least=1, most=7200)
    floor = number("pretension", 0.03 * weakest if pretension is None else pretension, least=0)
    rate = number("rate_limit", 2 * weakest if rate_limit is None else rate_limit, above=0)
    spans = 0.8 * (limits - floor)
    if amplitude is not None:
        spans[:] = number("amplitude", amplitude, above=0)
    if floor >= weakest or np.any(floor + spans > limits):
        raise InputError(
            f"pretension and amplitude go beyond the arm's max_tension of {weakest:g} N"
        )
    ramp = max(min(_RAMP, duration / 8), np.pi / 2 * floor / rate)
    if duration < 3 * ramp:
        raise InputError(f"at {rate:g} N/s the ramps need a duration of {3 * ramp:.3g} s or more")
    rng = np.random.default_rng(integer("seed", seed))
    times = np.arange(round(duration * RATE) + 1) / RATE
    columns = [_tendon(times, ramp, floor, span, rate, rng) for span in spans]
    return Episode.from_rows(times, np.column_stack(columns))


def _tendon(
    times: Array, ramp: float, floor: float, span: float, rate: float, rng: np.random.Generator
) -> Array:
    """Return half cosines between random levels; one takes pi / 2 times as long as a ramp."""
    slowness, end = np.pi / 2 / rate, times[-1] - ramp
    knots, levels = [0.0, ramp], [0.0, floor]
    for _ in range(round(times[-1] / _MOVES[0]) + 20):
        level = floor + span * np.clip(rng.uniform(-0.1, 1.1), 0, 1)
        drawn = np.exp(rng.uniform(*np.log(_MOVES)))
        # A move is made only if it leaves time to come down again; else a smaller one is tried.
        for target in (level, floor + (level - floor) / 4):
            arrival = knots[-1] + max(drawn, slowness * abs(target - levels[-1]))
            if arrival + max(slowness * (target - floor), _MOVES[0] / 2) <= end:
                knots.append(arrival)
                levels.append(target)
                break
    place = np.interp(times, [*knots, end, times[-1]], np.arange(len(knots) + 2))
    eased = np.floor(place) + (1 - np.cos(np.pi * (place % 1))) / 2
    return np.interp(eased, np.arange(len(knots) + 2), [*levels, floor, 0.0])
