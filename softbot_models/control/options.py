"""What the controller is told about the drive and the task."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.control.drive_model import part_ahead, part_behind
from softbot_models.control.gate.limits import DriveLimits
from softbot_models.control.plant import inputs_are_tensions
from softbot_models.values import instance, number, vector


@dataclass(frozen=True)
class ControlOptions:
    """Inputs are tensions in N, pulls in m, or in the unit that the model was fitted on.

    Args:
        min_inputs: One for all or one each; empty for the model's least.
        max_inputs: The same, for the greatest.
        max_input_rate: Of each input, per s; 0 for four times its range.
        pretension: In N, the least tension of each tendon. A model without an arm has none.
        drive_lag: In s, the time constant with which the drive follows; 0 for the model's.
        drive_delay: In s, its dead time beyond one control period; 0 for the model's.
        max_speed: In m/s, of the tip on its way to a target. A path has its own speed.
        hold_direction: Whether the tip's tangent follows the target's direction too.
        tolerance: In m, the distance from a target at which it counts as reached.
        horizon: In s, over which a plan looks ahead; 0 to choose from the arm's response.
        move_weight: Factor of the cost of changing an input. More gives a calmer, slower loop.
        max_following_error: For the gate: by how much a reading may differ from its command at
            rest, beyond 8 % of that command; 0 for 3 % of the input's range.
    """

    min_inputs: tuple[float, ...] = ()
    max_inputs: tuple[float, ...] = ()
    max_input_rate: float = 0.0
    pretension: float = 1.0
    drive_lag: float = 0.0
    drive_delay: float = 0.0
    max_speed: float = 0.25
    hold_direction: bool = False
    tolerance: float = 0.002
    horizon: float = 0.0
    move_weight: float = 1.0
    max_following_error: float = 0.0

    def __post_init__(self) -> None:
        instance("hold_direction", self.hold_direction, bool)
        values = vars(self)
        for name in ("min_inputs", "max_inputs"):
            values[name] = vector(name, values[name])
        for name in ("max_input_rate", "pretension", "max_following_error"):
            values[name] = number(name, values[name], least=0)
        for name, most in (("drive_lag", 1), ("drive_delay", 1), ("horizon", 3)):
            values[name] = number(name, values[name], least=0, most=most)
        for name, most in (("max_speed", 100), ("tolerance", 1), ("move_weight", 1000)):
            values[name] = number(name, values[name], above=0, most=most)


class Limits(NamedTuple):
    """Of each input (inputs,), in the model's unit."""

    low: Array
    high: Array
    rate: Array  # per s


def drive_limits(input_range: Array, options: ControlOptions, span: Array) -> DriveLimits:
    """Return the options' limits within a range, or raise an InputError.

    Args:
        input_range: (2, inputs), the least and the greatest inputs of a model or an arm.
        options: Which may narrow it.
        span: (inputs,), the width from which the defaults of rate and following error come.
    """
    given = []
    for name, own in zip(("min_inputs", "max_inputs"), input_range, strict=True):
        values = np.array(getattr(options, name) or own)
        if len(values) not in (1, len(own)):
            raise InputError(f"{name} needs one value or {len(own)}, got {len(values)}")
        given.append(values)
    low, high = np.maximum(given[0], input_range[0]), np.minimum(given[1], input_range[1])
    if np.any(low > high):
        raise InputError(
            "no inputs lie above min_inputs, below max_inputs, and in the range of"
            f" {input_range[0].tolist()} to {input_range[1].tolist()}"
        )
    rate, error = options.max_input_rate, options.max_following_error
    return DriveLimits(low, high, rate, span, error, options.drive_lag, options.drive_delay)


def gate_limits(model: BackboneModel, options: ControlOptions) -> DriveLimits:
    """Return the limits that no command for this model may break, or raise an InputError."""
    limits = drive_limits(model.input_range, options, np.ptp(model.input_limits(), axis=0))
    drive = part_ahead(model, options.drive_lag, options.drive_delay)
    return replace(
        limits,
        lag=float(drive.lag.max()),
        delay=float(drive.delay.max()),
        following_error=options.max_following_error or limits.following_error + drive.backlash / 2,
    )


def dead_time(model: BackboneModel, options: ControlOptions) -> float:
    """Return the drive's dead time in s: ``drive_delay``, or else the model's."""
    delays = part_ahead(model, 0.0, 0.0).delay + part_behind(model.system).delay
    return options.drive_delay or float(delays.max())


def limits_of(model: BackboneModel, options: ControlOptions) -> Limits:
    """Return the limits of a plan, or raise an InputError.

    A plan also keeps the pretension, and is never faster than the servo's top speed.
    """
    limits = gate_limits(model, options)
    low = limits.low
    if model.mechanics and options.pretension >= model.mechanics.arm.max_tensions.min():
        raise InputError(f"a pretension of {options.pretension:g} N is not under max_tension")
    if inputs_are_tensions(model):
        low = np.maximum(low, options.pretension)
    if np.any(low > limits.high):
        raise InputError(f"no inputs lie above the pretension, and below {limits.high.tolist()}")
    top_speed = np.minimum(part_ahead(model, 0.0, 0.0).max_rate, part_behind(model.system).max_rate)
    return Limits(low, limits.high, np.minimum(limits.rate, top_speed))
