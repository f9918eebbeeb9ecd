"""Scripts of tensions or pulls that show an arm's statics and its dynamics in a short time."""

from __future__ import annotations

import numpy as np

from softbot_models.backbone.identification.pull_levels import PullLevels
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
    share: float = 1.0,
) -> Episode:
    """Return smooth, random moves of the tendons, from inputs of zero and back to them.

    Args:
        arm: Its drive decides whether the inputs are tensions (N) or pulls (m).
        duration: In s.
        pretension: In N, of each tendon between the two ramps: the least for a drive by tension,
            and what ``PullLevels`` aims at for motors.
        amplitude: How far above the pretension a tension goes (N), or how far to either side of
            it a pull (m).
        rate_limit: Of each input, in N/s or m/s; by default ``full_rate``.
        seed: Of the random moves.
        share: Of the default amplitude, from 0 to 1. A given ``amplitude`` is taken whole.
    """
    full = full_rate(arm)
    weakest = float(arm.max_tensions.min())
    duration = number("duration", duration, least=1, most=7200)
    floor = number("pretension", 0.03 * weakest if pretension is None else pretension, least=0)
    amplitude = None if amplitude is None else number("amplitude", amplitude, above=0)
    rate = number("rate_limit", full if rate_limit is None else rate_limit, above=0)
    rng = np.random.default_rng(integer("seed", seed))
    times = np.arange(round(duration * RATE) + 1) / RATE
    if arm.motor_driven:
        levels = PullLevels(arm, floor, amplitude, share)
        return Episode.from_rows(times, _pulls(times, levels, rate, rng))
    spans = share * 0.8 * (arm.max_tensions - floor)
    if amplitude is not None:
        spans[:] = amplitude
    if floor >= weakest or np.any(floor + spans > arm.max_tensions):
        raise InputError(
            f"pretension and amplitude go beyond the arm's max_tension of {weakest:g} N"
        )
    ramp = _ramp_time(duration, floor, rate, "N/s")
    columns = [_tendon(times, ramp, floor, span, rate, rng) for span in spans]
    return Episode.from_rows(times, np.column_stack(columns))


def full_rate(arm: Arm) -> float:
    """Return twice the narrowest range of tension a second (N/s), or once that of pull (m/s)."""
    if not arm.tendons:
        raise InputError("the arm has no tendons")
    return float(np.ptp(arm.input_range, axis=0).min()) * (1 if arm.motor_driven else 2)


def _ramp_time(duration: float, height: float, rate: float, unit: str) -> float:
    ramp = max(min(_RAMP, duration / 8), np.pi / 2 * height / rate)
    if duration < 3 * ramp:
        raise InputError(
            f"at {rate:g} {unit} the ramps need a duration of {3 * ramp:.3g} s or more"
        )
    return ramp


def _pulls(times: Array, poses: PullLevels, rate: float, rng: np.random.Generator) -> Array:
    """Return half cosines between random poses. The motors move together, or they would fight."""
    ramp = _ramp_time(times[-1], float(np.abs(poses.taut - poses.idle).max()), rate, "m/s")
    slowness, end = np.pi / 2 / rate, times[-1] - ramp
    knots, levels, misses = [0.0, ramp], [poses.idle, poses.taut], 0
    while misses < 5:
        level, drawn = poses.draw(rng), np.exp(rng.uniform(*np.log(_MOVES)))
        misses += 1
        for target in (level, poses.taut + (level - poses.taut) / 4):
            arrival = knots[-1] + max(drawn, slowness * np.abs(target - levels[-1]).max())
            if arrival + max(slowness * np.abs(target - poses.taut).max(), _MOVES[0] / 2) <= end:
                knots.append(arrival)
                levels.append(target)
                misses = 0
                break
    columns = np.transpose([*levels, poses.taut, poses.idle])
    return np.column_stack([_eased(times, [*knots, end, times[-1]], each) for each in columns])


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
    return _eased(times, [*knots, end, times[-1]], np.array([*levels, floor, 0.0]))


def _eased(times: Array, knots: list[float], levels: Array) -> Array:
    """Return half a cosine from each knot's level to the next."""
    place = np.interp(times, knots, np.arange(len(knots)))
    eased = np.floor(place) + (1 - np.cos(np.pi * (place % 1))) / 2
    return np.interp(eased, np.arange(len(knots)), levels)
