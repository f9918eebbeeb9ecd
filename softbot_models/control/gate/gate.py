"""The gate through which every command leaves. Stamps are in ns, all on one clock."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.control.gate.following import FollowingMonitor, Readings, Retreat
from softbot_models.control.gate.limits import DriveLimits
from softbot_models.control.gate.mapping import CommandMap
from softbot_models.values import array, instance

_LONGEST_STEP = 0.05  # s of change that one command may hold, however late it comes
_RECENT = 500_000_000  # for which a reading is the present one, and a stream counts as running
_OUTSIDE = 0.05  # of the span, by which a reading may lie beyond the limits at the start
_GENTLE = 0.3  # of the span each second, towards readings that nothing confirms
_RIVAL = "another publisher sends commands on the same topic"


class CommandGate:
    """Turns wanted inputs into commands that are safe to send, and safe for a drive to keep.

    It starts from the present inputs, keeps every command within the limits on value and rate,
    and lets none run ahead of the drive. After a following error it moves the commands towards
    the readings, and beside another publisher it gives none; both last until the next ``start``.

    Args:
        limits: Of the drive, in the model's unit.
        mapping: From inputs to the drive's message; by default they are the same.
        may_release: Whether commands may go towards zero after a following error, for readings
            that markers do not confirm. Otherwise only what has wound up is then taken back.
    """

    def __init__(
        self, limits: DriveLimits, mapping: CommandMap | None = None, may_release: bool = False
    ) -> None:
        self._limits = instance("limits", limits, DriveLimits)
        self.mapping = instance("mapping", mapping or CommandMap(), CommandMap)
        self.mapping.check(len(limits.low))
        self._may_release = may_release
        self.fault = ""  # why it has stopped by itself
        self._readings = Readings()
        self._standing: Array | None = None  # the last command on the topic, whoever sent it
        self._stamp = 0  # of our last command
        self._following: FollowingMonitor | None = None  # None while it is closed
        self._retreat: Retreat | None = None
        self._unheard: deque[list[float]] = deque(maxlen=1000)  # our messages that are on their way
        self._foreign: deque[int] = deque(maxlen=2)  # stamps of other publishers' messages

    @property
    def limits(self) -> DriveLimits:
        """Setting ones that exclude the present command raises an InputError."""
        return self._limits

    @limits.setter
    def limits(self, limits: DriveLimits) -> None:
        if self.is_open and self._standing is not None:
            limits.check("the command of input {} is", self._standing, 0.0)
        self._limits = limits

    @property
    def is_open(self) -> bool:
        """Whether ``command`` gives commands."""
        return self._following is not None

    @property
    def waiting(self) -> bool:
        """Whether the commands stand still until the drive has caught up with them."""
        return self._following is not None and self._following.waiting

    def read(self, stamp: int, inputs: Array, confirmed: bool = False) -> None:
        """Take what the drive measures. A reading of the wrong size, or with NaN, is ignored.

        Args:
            stamp: Of the reading.
            inputs: (inputs,) in the model's unit.
            confirmed: Whether markers watch the arm, and agree with these inputs.
        """
        inputs = array("inputs", inputs, finite=False)
        if inputs.shape != self._limits.low.shape or not np.all(np.abs(inputs) < 1e100):
            return
        self._readings.add(stamp, inputs, confirmed)
        if self._following is None or self._standing is None or self.fault:
            return
        if error := self._following.error(self._readings, self._limits):
            self.fault = (
                f"following error: {error}. Check the drive's power and stop button, that motor's"
                " direction, its tendon and its sensor"
            )
            ends = [self._standing, self._following.agreed, *[0 * inputs] * self._may_release]
            self._retreat = Retreat(np.min(ends, axis=0), np.max(ends, axis=0))

    def overhear(self, stamp: int, values: Sequence[float]) -> None:
        """Take the values of a message on the command topic, which may be one of our own."""
        values, unheard = list(values), self._unheard
        if values in unheard:
            while unheard.popleft() != values:
                pass
            return
        self._foreign.append(stamp)
        usable = len(values) == len(self._limits.low) and np.all(np.abs(values) < 1e100)
        self._standing = self.mapping.to_inputs(values) if usable else None
        if self.is_open:
            self._following, self.fault = None, _RIVAL

    def start(self, stamp: int, assumed: Array | None = None) -> Array:
        """Open the gate and return the first command (inputs,), or raise an InputError.

        It is the command that the drive already has, if that is known and the readings agree
        with it. Otherwise it is the readings, so that it moves nothing either.

        Args:
            stamp: The present time.
            assumed: (inputs,) in the model's unit, for a drive that gives no readings.
        """
        if sum(0 <= stamp - heard < _RECENT for heard in self._foreign) > 1:
            raise InputError(_RIVAL)
        limits = self._limits
        if assumed is None:
            present = self._present(stamp)
        else:
            assumed = array("assumed", assumed, limits.low.shape)
            present = assumed if self._standing is None else self._standing
        limits.check("input {} is", present, _OUTSIDE * limits.span)
        self._standing, self._stamp = limits.clipped(present), stamp
        self._following = FollowingMonitor(stamp, self._standing)
        self._retreat, self.fault = None, ""
        return self._standing.copy()

    def stop(self) -> None:
        """Close the gate. The drive keeps the last command."""
        self._following, self._retreat, self.fault = None, None, ""

    def command(self, stamp: int, wanted: Array | None = None) -> Array | None:
        """Return the command (inputs,) to send through ``mapping``, or None while it is closed.

        Args:
            stamp: The present time.
            wanted: (inputs,) in the model's unit. None, or anything that is not finite, holds.
        """
        last, limits, following = self._standing, self._limits, self._following
        if following is None or last is None:
            return None
        seconds, rate = min(max(stamp - self._stamp, 0) / 1e9, _LONGEST_STEP), limits.rate
        if self._retreat:
            wanted = self._retreat.target(last, self._readings, limits, seconds)
            rate = rate if self._retreat.confirmed else np.minimum(rate, _GENTLE * limits.span)
        elif wanted is not None:
            wanted = array("wanted", wanted, last.shape, finite=False)
            wanted = None if following.waiting or not np.isfinite(wanted).all() else wanted
        command = last if wanted is None else limits.clipped(wanted)
        # All inputs slow down together, since motors that leave their line fight each other.
        change, allowed = np.abs(command - last), rate * seconds
        if np.any(over := change > allowed * (1 + 1e-12)):
            command = limits.clipped(last + (allowed[over] / change[over]).min() * (command - last))
        self._standing, self._stamp = command, stamp
        following.sent(stamp, command, limits)
        self._unheard.append(self.mapping.to_message(command))
        return command.copy()

    def _present(self, stamp: int) -> Array:
        readings, limits, standing = self._readings, self._limits, self._standing
        if not readings or abs(stamp - readings.stamp) > _RECENT:
            raise InputError("the drive's present inputs are not known")
        present = readings.present(limits.tolerance(limits.clipped(readings.latest)))
        limits.check("input {} reads", present, _OUTSIDE * limits.span)
        if standing is None:
            return present
        tolerance, confirmed = limits.tolerance(standing), readings.confirmed()
        excess = np.abs(present - standing) - tolerance
        if excess.max() <= 0:
            return standing
        if confirmed is not None and np.all(np.abs(present - confirmed) <= tolerance):
            return present
        index = int(excess.argmax())
        raise InputError(
            f"input {index + 1} reads {present[index]:.4g}, but the drive's last command is"
            f" {standing[index]:.4g}, and no markers confirm the reading. Check the drive and"
            " that sensor; if the drive has dropped its command, start this program again"
        )
