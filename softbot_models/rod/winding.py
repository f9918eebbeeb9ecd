"""How far an arm's inputs may wind its tendons, and which tendons and motors fit together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod.parts import Motor, Tendon

LEAST_SCALE = 0.1  # of an input that is itself a length in m


def winding_motors(tendons: Sequence[Tendon]) -> Array:
    """Return the input (tendons,) that winds each tendon, from 0."""
    return np.array([(t.motor or i + 1) - 1 for i, t in enumerate(tendons)], dtype=int)


def pulled(tendons: Sequence[Tendon], inputs: Array) -> Array:
    """Return pull_scale u + pull_offset (..., tendons), for the inputs u (..., inputs)."""
    scales, offsets = np.array([(t.pull_scale, t.pull_offset) for t in tendons]).T
    return scales * np.asarray(inputs)[..., winding_motors(tendons)] + offsets


def motor_ranges(motors: Sequence[Motor], tendons: Sequence[Tendon], motor_driven: bool) -> Array:
    """Return the least and the greatest inputs (2, motors), as ``Arm.input_range`` states them."""
    ranges = []
    for index, motor in enumerate(motors):
        own = list(compress(tendons, winding_motors(tendons) == index))
        limits = [motor.range] if motor.range else []
        if not motor_driven:
            limits += [(0.0, t.max_tension) for t in own]
        limits += [tuple(np.divide(t.pull_range, t.pull_scale)) for t in own if t.pull_range]
        if not limits:
            quarter = min(t.offset * np.pi / 2 / abs(t.pull_scale) for t in own)
            limits = [(-quarter, quarter)]
        ranges.append((max(map(min, limits)), min(map(max, limits))))
    return np.array(ranges).T


def check_pulls(tendons: Sequence[Tendon], length: float, motor_driven: bool, plain: bool) -> None:
    """Refuse a tendon's scale, offset or range that does not suit an arm of this length (m)."""
    for index, tendon in enumerate(tendons, start=1):
        if plain and abs(tendon.pull_scale) < LEAST_SCALE:
            raise InputError(
                f"tendon {index}: the size of pull_scale must be at least {LEAST_SCALE:g} for"
                " an input in m; for another unit, name the tendon's motor"
            )
        pulls = {"pull_range": tendon.pull_range or (0,), "pull_offset": (tendon.pull_offset,)}
        if tendon.pull_scale != 1 and not motor_driven:
            raise InputError(f"tendon {index}: pull_scale needs `drive: displacement`")
        for key, values in pulls.items():
            if any(values) and not motor_driven:
                raise InputError(f"tendon {index}: {key} needs `drive: displacement`")
            if (pull := max(map(abs, values))) > length:
                raise InputError(
                    f"tendon {index}: a {key} of {pull:g} m is beyond the arm's length of"
                    f" {length:g} m"
                )


def check_motors(
    motors: Sequence[Motor], tendons: Sequence[Tendon], length: float, motor_driven: bool
) -> None:
    """Refuse motors that do not match the tendons of an arm of this length (m)."""
    count, named = len(motors), [tendon.motor for tendon in tendons]
    if not any(named) and count != len(named):
        raise InputError(
            f"there are {count} motors and {len(named)} tendons; give each tendon its motor"
        )
    for index, motor in enumerate(named if any(named) else (), start=1):
        if motor is None:
            raise InputError(f"tendon {index} lacks motor, which other tendons have")
        if motor > count:
            raise InputError(f"tendon {index}: its motor is {motor}, and there are {count}")
    if idle := set(range(count)) - set(winding_motors(tendons)):
        raise InputError(f"motor {min(idle) + 1} winds no tendon")
    ranges = motor_ranges(motors, tendons, motor_driven)
    for index, (low, high) in enumerate(ranges.T):
        if low >= high:
            key = "pull_range" if motor_driven else "max_tension"
            raise InputError(f"motor {index + 1}: its range and its tendons' {key} leave no room")
        if (play := motors[index].backlash) >= high - low:
            raise InputError(
                f"motor {index + 1}: a backlash of {play:g} is more than its whole range; both"
                " are in the input's own unit"
            )
    pulls = np.abs(pulled(tendons, ranges)).max(axis=0) * motor_driven
    if pulls.max() > length:
        raise InputError(
            f"tendon {pulls.argmax() + 1}: its motor's range pulls it by {pulls.max():g} m,"
            " more than the arm's length; pull_scale is in m for a unit of the input"
        )
