"""Which goal may lead the arm out of a touch, and for how long. Stamps and ``now`` are in ns."""

from __future__ import annotations

import math
import time

import numpy as np

from softbot_models.backbone.estimation.load import Cause
from softbot_models.common import Array
from softbot_models.control import ControlError, TipController
from softbot_models.control.easing import force_across
from softbot_models.pipeline.controller.goal_keeper import Goal, GoalKeeper
from softbot_models.pipeline.controller.interlock import Hold, Interlock
from softbot_models.pipeline.state import State

_SPEED = 0.02  # m/s
_SAME = 0.005  # m between two goals, within which the second only repeats the first
_GROWTH = (
    0.15  # of the least force so far, by which the force may rise, unless its noise is greater
)
_SMOOTHING = 0.03  # s, the time constant of the force that is held against that
_REWEIGHED = 0.05  # of a payload's mass, which is a long mean: a greater jump is a new weighing

_OLD = "a new goal that lowers the force would be followed"
_GROWN = "the force has grown, so only another goal that lowers it would be followed"
_NO_RELIEF = "the goal would not lower the force"
_THERE = "the tip is at the goal, and the touch lasts"
_MOVING = "backing out of the touch slowly"


class Escape:
    """Under a touch, follows a goal that came after it, for as long as that eases it.

    A goal is barred if it came before the touch, or if the force has grown under it. So is one
    that repeats a barred one, as a target does that is published again and again.
    """

    def __init__(self, controller: TipController, interlock: Interlock, goals: GoalKeeper) -> None:
        self._controller, self._interlock, self._goals = controller, interlock, goals
        self._began = math.inf  # the touch, in s on the wall clock
        self._barred: Array | None = None  # the last pose of that goal
        self._why_barred = self._doing = _OLD
        self._force, self._least = math.nan, math.inf  # N
        self._stamp, self._mass = 0, math.nan  # kg, of a load that passes for a payload
        self._goal: Goal | None = None  # the one that is admitted
        self._aim = np.zeros(3)

    def observe(self, state: State, now: int) -> None:
        """Take each valid state, after the interlock has."""
        seconds, self._stamp = max(state.stamp - self._stamp, 0) / 1e9, state.stamp
        goal, model = self._goals.active, self._controller.model
        carried = state.load.cause == Cause.PAYLOAD and not self._interlock.restrained
        if carried or not state.load.touched:
            self._began, self._force = math.inf, math.nan
        elif self._began == math.inf:
            self._began, self._barred, self._why_barred = time.monotonic(), None, _OLD
        if goal and goal.arrived <= self._began:
            self._barred = goal.positions[-1]
        if not goal or (self._barred is not None and _same(goal.positions[-1], self._barred)):
            self._goal, self._least, self._doing = None, math.inf, self._why_barred
        elif goal is not self._goal:
            tip = model.readout.tip(state.state)
            away = np.linalg.norm(goal.positions - tip, axis=1) > _SAME
            self._goal, self._aim = goal, goal.positions[away.argmax() if away.any() else -1]
        if not (touch := self._interlock.known_touch(now)):
            return
        factor, self._mass = touch.payload / self._mass, touch.payload
        if abs(factor - 1) > _REWEIGHED:  # the estimate has a new scale, and the force is the same
            self._force, self._least = factor * self._force, factor * self._least
        across = force_across(model, state.state, touch)
        force = math.hypot(*across)
        noise = math.sqrt(abs(across.dot(touch.force_covariance).dot(across))) / (force + 1e-12)
        kept = math.exp(-seconds / _SMOOTHING)
        self._force = force if math.isnan(self._force) else force + kept * (self._force - force)
        if self._goal:
            self._least = min(self._least, self._force)
            if self._force > self._least + max(_GROWTH * self._least, noise):
                self._barred, self._goal = self._goal.positions[-1], None
                self._why_barred = self._doing = _GROWN

    def command(self, state: State, now: int, allowed: bool) -> Array | None:
        """Return this period's command (inputs,), or None to hold, as when it is not allowed."""
        touch, status = self._interlock.known_touch(now), self._interlock.status
        if not self._goal:
            return None
        self._doing = ""
        if not (allowed and touch and status):
            return None
        if math.dist(self._controller.model.readout.tip(state.state), self._aim) <= _SAME / 2:
            self._doing = _THERE
            return None
        speed = min(_SPEED, status.forces.speed_scale * self._interlock.settings.max_speed)
        try:
            inputs = self._controller.ease(state.state, state.inputs, touch, self._aim, speed)
        except ControlError as error:
            self._doing = f"no way out is known, since {error}"
            return None
        self._doing = _NO_RELIEF if inputs is None else _MOVING
        return inputs

    def activity(self, now: int) -> str:
        """Return the words for moving the arm under a touch; empty if it does not."""
        moving = self._doing == _MOVING and self._goal and self._goal is self._goals.active
        return _MOVING if moving and self._interlock.known_touch(now) else ""

    def hold(self, now: int) -> Hold | None:
        """Return the interlock's reason to hold, with what would end it; None while it moves."""
        hold = self._interlock.hold(now)
        if not (hold and self._interlock.known_touch(now)):
            return hold
        if self.activity(now):
            return None
        advice = _OLD if self._doing == _MOVING else self._doing
        return hold._replace(message="; ".join(filter(None, (hold.message, advice))))


def _same(one: Array, other: Array) -> bool:
    return math.dist(one, other) <= _SAME
