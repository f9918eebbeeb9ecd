"""Whether a drive's readings follow its commands, and what to send if not. Stamps are in ns."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.control.gate.limits import DriveLimits

_SPEED_TIME = 0.1  # s over which a reading's speed is measured
_SLOWEST_LAG = 0.5  # s, of a healthy servo
_LEAST_PROGRESS = 0.1  # of the tolerance, in a window
_STEADY = 0.3  # of the tolerance, within which readings stay once they have settled
_APPROACH = 0.08  # s, the time constant with which a command nears a reading that may yet respond
WINDOW = 400_000_000  # for which readings are kept. Markers contradict a wrong one well within it.
_LEAST = 3  # readings that are kept, however slowly they come


class Readings:
    """A window of readings, each (inputs,) in the model's unit."""

    def __init__(self) -> None:
        self._window: deque[tuple[int, Array]] = deque()
        self._confirmed_since: int | None = None

    def __bool__(self) -> bool:
        return bool(self._window)

    @property
    def stamp(self) -> int:
        """That of the latest reading."""
        return self._window[-1][0]

    @property
    def latest(self) -> Array:
        """The latest reading."""
        return self._window[-1][1]

    def add(self, stamp: int, inputs: Array, confirmed: bool) -> None:
        """Take a reading, and whether the arm's markers agree with it."""
        window = self._window
        if window and stamp < self.stamp:
            window.clear()
            self._confirmed_since = None
        elif window and stamp == self.stamp:
            window.pop()
        window.append((stamp, inputs))
        while len(window) > _LEAST and stamp - window[1][0] >= WINDOW:
            window.popleft()
        if not confirmed:
            self._confirmed_since = None
        elif self._confirmed_since is None:
            self._confirmed_since = stamp

    def since(self, stamp: int = -1) -> Array:
        """Return the readings (samples, inputs) from the last one before a stamp on."""
        rows = []
        for taken, inputs in reversed(self._window):
            rows.append(inputs)
            if taken < stamp:
                break
        return np.array(rows[::-1])

    def confirmed(self) -> Array | None:
        """Return the inputs that markers have had the time to contradict and have not, or None."""
        if self._confirmed_since is None or self.stamp - self._confirmed_since < WINDOW:
            return None
        return np.median(self.since()[:_LEAST], axis=0)

    def present(self, tolerance: Array) -> Array:
        """Return the present inputs, or raise an InputError if a reading spikes.

        Args:
            tolerance: (inputs,), by which a reading may leave the way from the first to the last.
        """
        rows = self.since()
        present = np.median(rows[-_LEAST:], axis=0)
        low, high = np.minimum(rows[0], present), np.maximum(rows[0], present)
        excess = np.maximum(rows - high, low - rows) - tolerance
        sample, index = np.unravel_index(excess.argmax(), excess.shape)
        if excess[sample, index] > 0:
            raise InputError(
                f"the reading of input {index + 1} is not steady: it has just been both"
                f" {present[index]:.4g} and {rows[sample, index]:.4g}"
            )
        return present


class FollowingMonitor:
    """Compares readings with commands.

    The gap e is a reading's distance from all that the drive could rightly show: the commands
    of its dead time, and their response through its stated lag. A servo with a further lag T that
    moves at the speed v is T v behind. So commands wait while |e| > tolerance + T_max v, which
    keeps them from winding up. A gap beyond the tolerance that a whole window of readings does
    nothing to close is a following error. A servo that lags, or runs at its top speed, closes it.

    Args:
        stamp: Of the start.
        command: (inputs,), under which the drive then rests.
    """

    def __init__(self, stamp: int, command: Array) -> None:
        self.waiting = False  # whether commands must wait for the drive
        self.agreed = command  # each input's last reading that was within the tolerance
        self._commands = deque([(stamp, command)])
        self._stamp, self._lagged = stamp, command
        self._side = np.zeros(len(command))  # the sign of each gap that is beyond the tolerance
        self._beyond = np.zeros(len(command))  # s for which it has been

    def sent(self, stamp: int, command: Array, limits: DriveLimits) -> None:
        """Note a command (inputs,)."""
        commands = self._commands
        if stamp < commands[-1][0]:
            commands.clear()
        elif stamp == commands[-1][0]:
            commands.pop()
        commands.append((stamp, command))
        while len(commands) > 1 and stamp - commands[1][0] >= limits.delay * 1e9:
            commands.popleft()

    def error(self, readings: Readings, limits: DriveLimits) -> str:
        """Take the latest reading, and return the following error in words, or nothing."""
        stamp, reading, last = readings.stamp, readings.latest, self._commands[-1][1]
        elapsed, self._stamp = max(stamp - self._stamp, 0) / 1e9, stamp
        under_way = [command for _, command in self._commands]
        self._lagged = limits.stated_lag.step(self._lagged, under_way[0], elapsed)[1]
        possible = np.array([*under_way, self._lagged])
        gap = np.minimum(np.maximum(reading, possible.min(axis=0)), possible.max(axis=0)) - reading
        tolerance = limits.tolerance(last)
        side = np.sign(gap) * (np.abs(gap) > tolerance)
        step = min(elapsed, WINDOW / 2e9)  # a pause of the readings is no evidence
        self._beyond, self._side = (self._beyond + step) * (side * self._side > 0), side
        self.waiting, self.agreed = False, np.where(side, self.agreed, reading)
        if not side.any():
            return ""
        moved = (side * (reading - readings.since(stamp - round(_SPEED_TIME * 1e9)))).max(axis=0)
        self.waiting = bool(np.any(np.abs(gap) > tolerance + _SLOWEST_LAG / _SPEED_TIME * moved))
        if self._beyond.max() < WINDOW / 1e9 or len(rows := readings.since()) < 3:
            return ""
        first, _, latest = (np.median(third, axis=0) for third in np.array_split(rows, 3))
        stuck = side * (latest - first) < _LEAST_PROGRESS * tolerance
        failed = np.flatnonzero(stuck & (self._beyond >= WINDOW / 1e9))
        return " and ".join(
            f"input {i + 1} reads {latest[i]:.4g} under a command of {last[i]:.4g}" for i in failed
        )


class Retreat:
    """Takes the commands of a drive that has stopped following to where it is safe to resume.

    Readings that markers confirm show where the arm is, so the commands go there. Others may be a
    sensor's fault, so the commands go no nearer to them than ``low`` and ``high`` allow.

    A drive that still works must not be chased. So each command moves one way only and stops at
    its reading, and it takes a new aim only when that reading has moved far, and has then settled.

    Args:
        low: (inputs,), the least commands without confirmation.
        high: (inputs,), the greatest.
    """

    def __init__(self, low: Array, high: Array) -> None:
        self._bounds = low, high
        self._aim: Array | None = None
        self._direction = np.zeros(len(low))
        self._settled = self.confirmed = False

    def target(self, last: Array, readings: Readings, limits: DriveLimits, seconds: float) -> Array:
        """Return the next commands (inputs,), some seconds after the last ones (inputs,)."""
        rows, tolerance = readings.since(), limits.tolerance(last)
        believed, present = readings.confirmed(), np.median(rows[-3:], axis=0)
        if believed is not None and not self.confirmed:
            self._aim, self.confirmed = None, True
        if believed is None:
            believed = np.clip(present, *self._bounds) if self._aim is None else self._aim
        if self._aim is None or np.any(np.abs(believed - self._aim) > tolerance):
            self._aim, self._settled = believed, False
        elif not self._settled and np.all(np.ptp(rows, axis=0) <= _STEADY * tolerance):
            self._aim, self._settled = believed, True
        target = np.clip(self._aim, np.minimum(last, present), np.maximum(last, present))
        target = np.where(self._direction * (target - last) < 0, last, target)
        far = np.abs(target - last) > _STEADY * tolerance
        self._direction[far] = np.sign(target - last)[far]
        return np.where(far, last - math.expm1(-seconds / _APPROACH) * (target - last), target)
