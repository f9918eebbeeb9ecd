"""What an outside load means for the monitor's level and speed scale. Stamps are in ns."""

from __future__ import annotations

import math
from typing import NamedTuple

from softbot_models.backbone.estimation.load import NO_MARKERS, Cause, Load
from softbot_models.backbone.estimation.stream import MAX_DELAY
from softbot_models.contact.alarm import Alarm, Level
from softbot_models.pipeline.load_stream import LOST
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.state import Mode, Sight, State
from softbot_models.pipeline.status import Reason

WARN_SCALE = 0.5  # the greatest speed scale while the sensors and the model disagree


class TouchFinding(NamedTuple):
    """The verdict on one load."""

    level: Level
    reason: Reason
    message: str
    speed_scale: float  # the greatest that it allows


class TouchAlarm:
    """WARN for any load or lost sensors, and ERROR for a tendon's fault or a load at its limit.

    The limit is ``touch_limit`` for a force, and ``disagreement_limit`` where no force is known.
    A touch or fault stands at its level until sensors show it gone. The predictor reports it and
    the loss for as long, and this remembers both for a predictor that starts anew.
    """

    def __init__(self) -> None:
        self.sight = Sight.USUAL  # as of the last state
        self._alarm = Alarm()
        self._tripped: TouchFinding | None = None
        self._standing: Load | None = None  # the last touch or fault
        self._dismissed = False  # whether the one that the predictor repeats has been reset
        self._watched = False  # whether sensors backed the last load
        self._expects_sensors = False
        self._uncorrected_since: int | None = None

    def jump_back(self, rewound: bool) -> None:
        """Take a jump back of the stamps. Only a rewind of time itself undoes what was seen."""
        self._alarm.clear()
        self._uncorrected_since = None
        self._expects_sensors &= not rewound

    def forget(self) -> None:
        """Drop the last touch or fault."""
        self._alarm.clear()
        self._tripped = self._standing = None

    def dismiss(self) -> bool:
        """Drop a touch or fault that no sensors confirm now, and return whether there was one."""
        if self._watched or not (self._standing or self._tripped):
            return False
        self.forget()
        self._dismissed = True
        return True

    def update(self, state: State, settings: MonitorSettings) -> TouchFinding | None:
        """Return the verdict after this state's load, or None if nothing is to be said."""
        load = state.load
        self.sight = sight = self._sight_of(state)
        self._watched = load.watched and sight is Sight.USUAL
        self._dismissed &= not self._watched
        if load.touched and not self._dismissed:
            self._standing = load
        elif self._watched:
            self._standing = None
        elif self._standing:
            fault = f"; {load.message}" if load.cause else ""
            load = self._standing._replace(message=self._standing.message + fault)
        elif load.touched:
            load = NO_MARKERS
        finding = self._finding(state.stamp, load, settings)
        # A payload lets a controller go on, so it must not hide the loss.
        harmless = not finding or (finding.level, finding.reason) == (Level.WARN, Reason.PAYLOAD)
        if sight is Sight.LOST and harmless:
            message, scale = (finding.message, finding.speed_scale) if finding else ("", WARN_SCALE)
            return TouchFinding(Level.WARN, Reason.MARKERS, message, scale)
        return finding

    def _sight_of(self, state: State) -> Sight:
        sight, corrected = Sight.of(state.load.message), state.mode == Mode.CORRECTED
        seen = self._expects_sensors or corrected or sight is Sight.LOST
        self._expects_sensors = seen and sight is not Sight.OFF
        if corrected or not self._expects_sensors:
            self._uncorrected_since = None
            return sight
        if self._uncorrected_since is None:
            self._uncorrected_since = state.stamp
        waited = state.stamp - self._uncorrected_since > MAX_DELAY * 1e9
        return Sight.LOST if waited or self.sight is Sight.LOST else sight

    def _finding(self, stamp: int, load: Load, settings: MonitorSettings) -> TouchFinding | None:
        if not (load.touched or load.cause or self._tripped):
            return None
        share, limit = _share_of_limit(load, settings)
        level = self._alarm.update(stamp, share, 1.0, settings.hysteresis, settings.release_time)
        if share >= 1:
            message = "; ".join(filter(None, (load.message, limit)))
            self._tripped = TouchFinding(Level.ERROR, _reason(load), message, 0.0)
        elif level != Level.ERROR and self._watched:
            self._tripped = None
        if self._tripped or not (load.touched or load.cause):
            return self._tripped
        return TouchFinding(Level.WARN, _reason(load), load.message, WARN_SCALE * (1 - share))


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
