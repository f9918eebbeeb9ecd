"""The alarm's level: it trips on the first sample, and releases with hysteresis."""

from __future__ import annotations

from enum import IntEnum


class Level(IntEnum):
    """As in diagnostic_msgs/DiagnosticStatus."""

    OK = 0
    WARN = 1
    ERROR = 2
    STALE = 3


class Alarm:
    """Follows a force as a fraction of its limit. Stamps are in ns.

    A level is released once the force has stayed ``hysteresis`` (a fraction) below that level's
    threshold for ``release_time`` seconds.
    """

    def __init__(self) -> None:
        self._last_high: dict[Level, int] = {}  # for each tripped level

    def clear(self) -> None:
        """Forget the past, as when time has jumped back."""
        self._last_high.clear()

    def update(
        self, stamp: int, load: float, warn_fraction: float, hysteresis: float, release_time: float
    ) -> Level:
        """Return the level after this sample."""
        last_high, result = self._last_high, Level.OK
        for level, threshold in ((Level.WARN, warn_fraction), (Level.ERROR, 1.0)):
            if level not in last_high and load < threshold:
                continue
            if load >= threshold * (1 - hysteresis):
                last_high[level] = stamp
            elif stamp - last_high[level] >= release_time * 1e9:
                del last_high[level]
                continue
            result = level
        return result
