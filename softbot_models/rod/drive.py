"""An arm with motors, as an actuator and the plain arm behind it.

    inputs -> arm_actuator(arm) -> pulls in m, or tensions in N -> the rod of plain_arm(arm)

The two go together: every scale, offset, lag and backlash is in the first, and none in the second.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from softbot_models.actuators import Actuator, Backlash, Chain, Servo, Transmission
from softbot_models.rod.description import Arm
from softbot_models.rod.parts import Motor

_OFFSET_SPREAD = 0.15  # of the tendons' distance from the backbone


def arm_actuator(arm: Arm) -> Chain | None:
    """Return the way from an arm's inputs to the tendons of ``plain_arm(arm)``.

    Its stages are a ``Servo`` if a motor has a delay, a lag or a max_rate, then a ``Backlash`` if
    one has backlash, and always a ``Transmission``. The servo's state has just the room that its
    delays need; ``replace(servo, longest=None)`` gives a fit more.

    Args:
        arm: Any arm. For a plain one the result is None, and its rod applies ``pull_scale`` and
            ``pull_offset`` itself; ``with_motors`` gives it motors.
    """
    if arm.plain:
        return None
    stages: list[Actuator] = []
    rows = [(m.delay, m.lag, m.max_rate or 0.0, m.backlash) for m in arm.motors]
    delay, lag, max_rate, backlash = zip(*rows, strict=True)
    if any(delay + lag + max_rate):
        stages.append(Servo(delay, lag, max_rate, max(delay)))
    if any(backlash):
        stages.append(Backlash(backlash, tuple(np.ptp(arm.input_range, axis=0))))
    scales, offsets = zip(*((t.pull_scale, t.pull_offset) for t in arm.tendons), strict=True)
    spread = _OFFSET_SPREAD * max(t.offset for t in arm.tendons) * arm.motor_driven
    return Chain((*stages, Transmission(tuple(arm.tendon_motors), scales, offsets, spread)))


def plain_arm(arm: Arm) -> Arm:
    """Return the arm that the rod runs behind ``arm_actuator(arm)``: one input for each tendon.

    Its tendons have a ``pull_scale`` of 1 and a ``pull_offset`` of 0, and their ``pull_range`` is
    what the motors' ranges give them. Ask ``is_fixed`` of the arm with the motors.

    Args:
        arm: Any arm. A plain one is returned as it is.
    """
    if arm.plain:
        return arm
    ranges = np.sort(arm.pulled(arm.input_range), axis=0).T
    tendons = tuple(
        replace(
            tendon,
            motor=None,
            pull_scale=1.0,
            pull_offset=0.0,
            pull_range=tuple(ends) if arm.motor_driven else None,
        )
        for tendon, ends in zip(arm.tendons, ranges, strict=True)
    )
    fixed = tuple(path for path in arm.fixed if not path.startswith("motors"))
    return replace(arm, tendons=tendons, motors=(), fixed=fixed)


def with_motors(arm: Arm) -> Arm:
    """Return an arm that behaves the same, and in which each input is a motor with a ``range``.

    Args:
        arm: Any arm. A plain one gains an ideal motor for each tendon.
    """
    given = arm.motors or (Motor(),) * arm.input_count
    motors = tuple(
        replace(m, range=tuple(r)) for m, r in zip(given, arm.input_range.T, strict=True)
    )
    tendons = tuple(replace(tendon, pull_range=None) for tendon in arm.tendons)
    return replace(arm, motors=motors, tendons=tendons)
