"""What an outside load means for the monitor's level and speed scale. Stamps are in ns."""

from __future__ import annotations

import math
from typing import NamedTuple

from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.contact.alarm import Alarm, Level
from softbot_models.pipeline.load_stream import LOST
from softbot_models.pipeline.monitor_settings import MonitorSettings
from softbot_models.pipeline.status import Reason

WARN_SCALE = 0.5  # the greatest speed scale while the markers and the model disagree


class Finding(NamedTuple):
    """The verdict on one load."""

    level: Level
    reason: Reason
    message: str
    speed_scale: float  # the greatest that it allows


class TouchAlarm:
    """WARN for any load, and ERROR for a tendon's fault or a load that reaches its limit.

    The limit is ``touch_limit`` for a force, and ``disagreement_limit`` where no force is known.
    """

    def __init__(self) -> None:
        self._alarm = Alarm()
        self._tripped: Finding | None = None

    def clear(self) -> None:
        """Forget the past, as when time has jumped back."""
        self._alarm.clear()
        self._tripped = None

    def update(self, stamp: int, load: Load, settings: MonitorSettings) -> Finding | None:
        """Return the verdict after this load, or None if nothing is to be said."""
        if not (load.touched or load.cause or self._tripped):
            return None
        share, limit = _share_of_limit(load, settings)
        level = self._alarm.update(stamp, share, 1.0, settings.hysteresis, settings.release_time)
        if share >= 1:
            message = "; ".join(filter(None, (load.message, limit)))
            self._tripped = Finding(Level.ERROR, _reason(load), message, 0.0)
        elif level != Level.ERROR:
            self._tripped = None
        if self._tripped or not (load.touched or load.cause):
            return self._tripped
        return Finding(Level.WARN, _reason(load), load.message, WARN_SCALE * (1 - share))


def _share_of_limit(load: Load, settings: MonitorSettings) -> tuple[float, str]:
    """Return the load over its limit, and the words for having reached it."""
    if load.cause == Cause.TENDON:
        return math.inf, ""
    if load.touched and (force := math.hypot(*load.force.tolist())) >= 0:
        return force / settings.touch_limit, "the force reached touch_limit"
    if load.touched and load.disagreement >= 0:
        text = "the markers' distance from the model reached disagreement_limit"
        return load.disagreement / settings.disagreement_limit, text
    return 0.0, ""


def _reason(load: Load) -> Reason:
    if load is LOST:
        return Reason.NO_LOAD
    return _NAMED.get(load.cause, Reason.TOUCH if load.touched else Reason.UNEXPLAINED)


_NAMED = {
    Cause.TOUCH: Reason.TOUCH,
    Cause.PAYLOAD: Reason.PAYLOAD,
    Cause.TENDON: Reason.TENDON_FAULT,
    Cause.MARKERS: Reason.MARKERS,
}
