"""Choosing among values that predict alike: the base's turn, and the lags."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize_scalar

from softbot_models.backbone.identification.calibration.unknowns import Unknowns
from softbot_models.backbone.identification.first_guess import stated_lag
from softbot_models.backbone.identification.sensors.square_mounting import twists_to_square
from softbot_models.backbone.sensors import LoadCells
from softbot_models.backbone.sensors.sensor import MOUNTING
from softbot_models.common import Array

#: The paths of the values by which motors trail slow inputs.
SERVO = ("motors[].lag", "motors[].delay")

_QUICKEST = 0.01  # s. A shorter lag is no sign of a servo: fits of measured inputs find as much
_LATEST = 0.025  # s, a latency that cameras seldom exceed
_OWN_LATENCY = 0.05  # s. Markers that trail the inputs by less may just be that late


def turns_freely(unknowns: Unknowns, values: Array, free: Array) -> bool:
    """Return whether the ``free`` ones of the values (size,) can turn the base about its axis."""
    setup = unknowns.setup(values)
    turning = unknowns.among("tendons[].angle_deg", "capture.turn")
    change = unknowns.moved(values, setup, setup.turned(0.1)) - values
    return bool(free[turning].all() and np.abs(change[unknowns.pinned]).max(initial=0) <= 1e-9)


def aligned(unknowns: Unknowns, values: Array, free: Array) -> Array:
    """Return the values (size,) for the turn of the base that brings them nearest the drawing's.

    No drawing gives the sensors' mountings, so only those that are nearly square have a say. The
    values stay if the turn would change one that is not ``free`` (size,), such as a level arm's
    gravity.
    """
    setup, drawn = unknowns.setup(values), unknowns.parts != "sensors"
    twists = twists_to_square(setup.sensors)

    def turned(angle: float) -> Array:
        return unknowns.moved(values, setup, setup.turned(angle))

    def cost(angle: float) -> float:
        askew = (twists - angle) / MOUNTING
        return float(np.square(turned(angle)[drawn]).sum() + np.square(askew).sum())

    result = turned(minimize_scalar(cost, bounds=(-1, 1), method="bounded").x)
    return result if np.allclose(result[~free], values[~free], rtol=0, atol=1e-9) else values


def lag_as_latency(unknowns: Unknowns, values: Array) -> Array | None:
    """Return the values (size,) with the motors' lag and dead time moved into each latency.

    At a frequency w, a lag L differs from a latency only by (w L)^2 / 2 of the motion. The result
    is None if the motors have no lag, if the arm file states one, or if the markers would be later
    than a sensor usually is.
    """
    setup = unknowns.setup(values)
    stated, found = (any(m.lag for m in arm.motors) for arm in (unknowns.drawing, setup.arm))
    lag = stated_lag(setup.arm) - stated_lag(unknowns.drawing)
    if stated or not found or setup.capture.lag + lag > _OWN_LATENCY:
        return None
    values = np.where(unknowns.among(*SERVO), unknowns.nominal, values)
    for row in np.flatnonzero(unknowns.among("sensors[].latency", "capture.lag")):
        values[row] += lag / unknowns.parameters[row].spread
    return values


def with_shared_delay(unknowns: Unknowns, values: Array, has_markers: bool) -> Array:
    """Split the markers' lag T between the cameras and the dead time of servos that state none.

    A dead time of all motors looks exactly like the cameras' latency. Where the inputs are
    commands there are both. The servos get max(T / 2, T - 25 ms, 0): equal shares halve the
    greatest possible error, but cameras are seldom later than that. Each other sensor's latency
    loses as much. Without markers, T is the least of those. Load cells are taken to be read
    with the inputs, so where there are any, the servos get all of their latency, up to T.

    Args:
        unknowns: Give the motors and the sensors.
        values: (size,). The result is a copy.
        has_markers: Whether the recordings have any.
    """
    setup, values = unknowns.setup(values), values.copy()
    stated = any(motor.delay for motor in unknowns.drawing.motors)
    pinned = unknowns.pinned[unknowns.among("motors[].delay")].any()
    late = unknowns.among("sensors[].latency", *["capture.lag"] * has_markers)
    if unknowns.shared_delay.any() and late.any() and not (stated or pinned):
        delay, rows = unknowns.shared_delay.argmax(), np.flatnonzero(late)
        lags = [setup.value(unknowns.parameters[row].path) for row in rows]
        before = values[delay] * unknowns.parameters[delay].spread
        whole = before + (setup.capture.lag if has_markers else min(lags))
        servo = max(motor.lag for motor in setup.arm.motors) > _QUICKEST
        cells = [each.latency for each in setup.sensors if isinstance(each, LoadCells)]
        dead = min(before + cells[0], whole) if cells else max(whole / 2, whole - _LATEST)
        change = servo * max(dead, 0.0) - before
        values[delay] += change / unknowns.parameters[delay].spread
        values[rows] -= [change / unknowns.parameters[row].spread for row in rows]
    return values
