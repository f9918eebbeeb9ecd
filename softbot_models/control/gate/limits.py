"""What a drive may be told, and how closely it is expected to follow."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models.actuators import Lag
from softbot_models.common import Array, InputError
from softbot_models.values import array, number

_RANGES_A_SECOND = 4.0  # the default limit of an input's rate
_ZERO_ERROR, _GAIN_ERROR = 0.03, 0.08  # of a healthy drive: shares of the span and of the command


@dataclass(frozen=True, eq=False)
class DriveLimits:
    """Values are in the model's unit: N for tensions, m for pulls, or that of the motors.

    Args:
        low: (inputs,), the least commands.
        high: (inputs,), the greatest.
        rate: One for all or (inputs,), per s; 0 for four times ``span``.
        span: (inputs,), the width of each input's whole range; 0 for ``high`` - ``low``.
        following_error: One for all or (inputs,), by which a reading may differ from its command
            at rest, beyond 8 % of that command; 0 for 3 % of ``span``.
        lag: In s, the time constant with which the drive follows, if it is known.
        delay: In s, its dead time.
    """

    low: Array
    high: Array
    rate: Any = 0.0
    span: Any = 0.0
    following_error: Any = 0.0
    lag: float = 0.0
    delay: float = 0.0

    def __post_init__(self) -> None:
        values = vars(self)
        values["low"] = low = array("low", self.low, (None,))
        values["high"] = high = array("high", self.high, low.shape)
        if np.any(low > high) or not len(low):
            raise InputError(f"no command lies from {low.tolist()} to {high.tolist()}")
        for name in ("rate", "span", "following_error"):
            given = array(name, values[name])
            if given.shape not in ((), low.shape) or np.any(given < 0):
                raise InputError(f"{name} needs one value or {len(low)}, and none below 0")
            values[name] = given + 0 * low
        values["span"] = np.where(self.span, self.span, high - low)
        values["rate"] = np.where(self.rate, self.rate, _RANGES_A_SECOND * self.span)
        error = self.following_error
        values["following_error"] = np.where(error, error, _ZERO_ERROR * self.span)
        for name in ("lag", "delay"):
            values[name] = number(name, values[name], least=0, most=10)

    @cached_property
    def stated_lag(self) -> Lag:
        """The drive's first-order lag."""
        return Lag((self.lag,) * len(self.low))

    def tolerance(self, command: Array) -> Array:
        """Return the following error (inputs,) that is allowed under a command (inputs,)."""
        return self.following_error + _GAIN_ERROR * np.abs(command)

    def clipped(self, command: Array) -> Array:
        """Return the nearest command (inputs,) within the limits."""
        return np.minimum(np.maximum(command, self.low), self.high)

    def check(self, subject: str, values: Array, margin: Array | float) -> None:
        """Raise an InputError if values (inputs,) lie beyond the limits by more than a margin.

        Its message starts with ``subject``, whose ``{}`` takes the input's number.
        """
        excess = np.abs(values - self.clipped(values)) - margin
        if excess[index := int(excess.argmax())] > 0:
            raise InputError(
                f"{subject.format(index + 1)} {values[index]:.4g}, outside its limits of"
                f" {self.low[index]:.4g} to {self.high[index]:.4g}"
            )
