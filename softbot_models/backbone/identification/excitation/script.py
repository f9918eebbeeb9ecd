"""Scripts of tensions or pulls that show an arm's statics and its dynamics in a short time."""

from __future__ import annotations

import warnings

import numpy as np

from softbot_models.backbone.identification.excitation.pauses import (
    added_rows,
    pause_paces,
    with_pauses,
)
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Rod, equilibrium
from softbot_models.values import integer, number

RATE = 100  # Hz
_RAMP = 1.0  # s, in and out
_MOVES = (0.2, 1.2)  # s: the quick moves ring the arm, and the slow ones show its shapes
_FOR_POSES = 20.0  # s that go to random poses before any time goes to pauses
_POINTS = 400  # along the backbone, to integrate over
_OF_RANGE = 0.9  # of the room between the taut pose and the ends of an input's range
_OF_TENSION = 0.8  # of max_tension


def excitation(
    arm: Arm,
    duration: float = 60.0,
    pretension: float | None = None,
    amplitude: float | None = None,
    rate_limit: float | None = None,
    seed: int = 0,
    share: float = 1.0,
) -> Episode:
    """Return smooth, random moves of the inputs, from zero and back to it.

    A long script pauses now and then, for a hold, reversals of several sizes and a slow move.

    Args:
        arm: Its drive decides whether the inputs are tensions (N) or the motors' positions.
        duration: In s.
        pretension: In N, of each tendon between the two ramps: the least for a drive by tension,
            and what ``PullLevels`` aims at for motors.
        amplitude: How far above the pretension a tension goes (N), or how far to either side of
            it a motor, in its own unit.
        rate_limit: Of each input, in its unit a second; by default ``full_rate``.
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
    least, most = arm.input_range
    if arm.motor_driven:
        levels = PullLevels(arm, floor, amplitude, share)
        height = np.abs(levels.taut - levels.idle).max()
    else:
        floors = np.maximum(floor, least)
        spans = share * 0.8 * (most - floors) if amplitude is None else amplitude + 0 * most
        if np.any(floors >= most) or np.any(floors + spans > most):
            limit = "max_tension" if arm.plain else "max_tension or range"
            raise InputError(
                f"pretension and amplitude go beyond the arm's {limit} of {most.min():g} N"
            )
        height = (floors - least).max()
    ramp = _ramp_time(duration, float(height), rate, f"{arm.input_unit}/s")
    paces = pause_paces(duration - max(_FOR_POSES, 3 * ramp), RATE)
    moving = times[: len(times) - added_rows(paces)]
    if arm.motor_driven:
        moves = _pulls(moving, ramp, levels, rate, rng)
    else:
        each = zip(least, floors - least, spans, strict=True)
        moves = np.column_stack(
            [low + _tendon(moving, ramp, up, span, rate, rng) for low, up, span in each]
        )
    return Episode.from_rows(times, with_pauses(moves, paces, round(ramp * RATE)))


def full_rate(arm: Arm) -> float:
    """Return twice the narrowest range of tension a second (N/s), or once that of a motor."""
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


def _pulls(
    times: Array, ramp: float, poses: PullLevels, rate: float, rng: np.random.Generator
) -> Array:
    """Return half cosines between random poses. The motors move together, or they would fight."""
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


class PullLevels:
    """Draws tensions, and gives the motors' inputs that make them: u = u0 + C T.

    C is the compliance of the weightless backbone and the tendons together. Pulls that are drawn
    one by one would instead stretch opposite tendons against each other, or leave all slack.
    A pose is shrunk if the rod's statics, with gravity, find that it pulls too hard. Where tendons
    share a motor, its input is the one that comes nearest to their pulls.

    Args:
        arm: An arm with a motor drive.
        pretension: The least tension in N, were the arm weightless.
        amplitude: The greatest move to either side of ``taut``; None for most of the range.
        share: Of that part of the range, from 0 to 1, where no amplitude is given.

    Attributes:
        idle: (inputs,): zero, or the nearest inputs that are in range.
        taut: (inputs,): the inputs that give the pretension.
    """

    def __init__(
        self, arm: Arm, pretension: float, amplitude: float | None, share: float = 1.0
    ) -> None:
        self._limits = _OF_TENSION * arm.max_tensions
        if pretension >= self._limits.min():
            raise InputError(
                f"pretension leaves no room below the max_tension of {arm.max_tensions.min():g} N"
            )
        part, key = ("tendon", "pull_range") if arm.plain else ("motor", "range")
        motors, unit = arm.tendon_motors, arm.input_unit
        bounded = {own for own, t in zip(motors, arm.tendons, strict=True) if t.pull_range}
        bounded |= {own for own, motor in enumerate(arm.motors) if motor.range}
        if lacking := [str(own + 1) for own in range(arm.input_count) if own not in bounded]:
            warnings.warn(
                f"the arm file gives no {key} for {part} {', '.join(lacking)}, so the script"
                " may pull as far as bends the arm by 90 deg; check that the motors can",
                stacklevel=3,
            )
        least, most = arm.input_range
        self._compliance, unloaded = _compliance(arm)
        self.idle = np.clip(0.0, least, most)
        self.taut = unloaded + pretension * self._compliance.sum(axis=1)
        room = np.array([self.taut - least, most - self.taut])
        if np.any(room <= 0):
            index = int(room.min(axis=0).argmin())
            raise InputError(
                f"{part} {index + 1} needs a pull of {self.taut[index]:.3g} {unit} for the"
                f" pretension, and room to either side, but its {key} is {least[index]:g} to"
                f" {most[index]:g} {unit}; check {key}, pull_offset and --pretension"
            )
        if amplitude is not None and amplitude > room.max():
            raise InputError(
                f"an amplitude of {amplitude:g} {unit} goes beyond every {key}; for a motor drive"
                f" it is in {unit}, and at most {room.max():.3g}"
            )
        self._rod = Rod(arm, shapes=3)
        if np.any((tensions := self.tensions(self.taut)) > self._limits):
            raise InputError(
                f"holding the arm up takes {tensions.max():.3g} N, which leaves no room below"
                " max_tension; check gravity and the masses"
            )
        self._room = share * _OF_RANGE * room if amplitude is None else np.minimum(room, amplitude)
        # A tendon that pulls alone may use all of its own room.
        own = self._compliance[motors, np.arange(len(motors))]
        reach = np.where(own > 0, self._room[1, motors], -self._room[0, motors])
        self._spans = np.minimum(self._limits - pretension, reach / own)

    def draw(self, rng: np.random.Generator) -> Array:
        """Return random inputs (inputs,)."""
        shares = np.clip(rng.uniform(-0.4, 1.2, len(self._spans)), 0, 1)
        move = self._compliance @ (shares * self._spans)
        used = np.maximum(-move / self._room[0], move / self._room[1]).max()
        for share in 0.75 ** np.arange(12) / max(used, 1.0):
            if np.all(self.tensions(pulls := self.taut + share * move) <= self._limits):
                return pulls
        return self.taut

    def tensions(self, pulls: Array) -> Array:
        """Return the tensions (..., tendons) in N at rest under inputs, without friction."""
        rod = self._rod
        stretch = rod.arm.pulled(rod.steady_inputs(pulls)) + rod.extensions(equilibrium(rod, pulls))
        return np.maximum(stretch, 0.0) * rod.arm.tendon_stiffnesses


def _compliance(arm: Arm) -> tuple[Array, Array]:
    """Return C (inputs, tendons) in the inputs' unit per N, and the inputs u0 that are just taut.

    C_ij is the integral of r_i . r_j / EI over the length that tendons i and j share, r being a
    tendon's place in the cross-section, plus the tendons' own compliance on the diagonal. Least
    squares turn those pulls into inputs.
    """
    step = arm.length / _POINTS
    places = step * (np.arange(_POINTS) + 0.5)
    profile, along = arm.profile(places), places[:, None] / arm.tendon_ends
    first = np.array([tendon.offset for tendon in arm.tendons])
    last = np.array([t.offset if t.end_offset is None else t.end_offset for t in arm.tendons])
    angles = np.radians([tendon.angle_deg for tendon in arm.tendons])
    # How much each tendon shortens, per length and per curvature about x and about y.
    levers = ((first + along * (last - first)) * (along < 1))[..., None] * np.stack(
        [-np.sin(angles), np.cos(angles)], axis=-1
    )
    bending = step * np.einsum("sik,sjk,s->ij", levers, levers, 1 / profile.bending_stiffness)
    curved = step * np.einsum("sik,sk->i", levers, profile.rest_curvature)
    scales = np.array([tendon.pull_scale for tendon in arm.tendons])
    compliance = bending + np.diag(1 / arm.tendon_stiffnesses)
    winding = np.eye(arm.input_count)[:, arm.tendon_motors] * scales
    inverse = winding / (winding**2).sum(axis=1, keepdims=True)
    return inverse @ compliance, inverse @ (curved - arm.pulled(np.zeros(arm.input_count)))
