"""The decisions of tip_controller: when to send, to move and to hold. Stamps are in ns."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.contact.alarm import Level
from softbot_models.control import CommandGate, ControlError, OscillationError, TipController
from softbot_models.control.options import dead_time, gate_limits, limits_of
from softbot_models.pipeline.controller.escape import Escape
from softbot_models.pipeline.controller.goal_keeper import Goal, GoalKeeper, out_of_reach
from softbot_models.pipeline.controller.interlock import Hold, Interlock
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.health import Health, Tally
from softbot_models.pipeline.state import State
from softbot_models.pipeline.status import Reason, Status

_JITTER = 0.3  # of a period, by which a state may come early and still get its command
_REPEAT = 0.04  # s on the wall clock after which held inputs are sent again without a state
# After a restart the monitor needs some time, and the gate opens once it has cleared the arm.
_PASSING = (Reason.RESTARTED.name, "interrupted")


class Supervisor:
    """Runs a ``TipController`` while it is enabled and the interlock allows, and else holds.

    ``on_state`` and ``on_tick`` return the gate's command, in N or m, or None to send nothing.
    The gate's clock is that of the states.
    """

    def __init__(self, model: BackboneModel, settings: ControllerSettings | None = None) -> None:
        self.model, self.settings = model, settings or ControllerSettings()
        self.controller = TipController(model, self.settings.options)
        self.gate = CommandGate(
            gate_limits(model, self.settings.options), self.settings.command_map
        )
        self._dead_time = dead_time(model, self.settings.options)
        self.interlock = Interlock(model, self.settings)
        self.goals = GoalKeeper(model, self.controller, self.settings)
        self._escape = Escape(self.controller, self.interlock, self.goals)
        self.enabled = self.settings.enable_at_start
        self._solves = Tally("control periods", "missed")
        self._failure: Hold | None = None  # of the last control period
        self._stop: Hold | None = None  # which lasts until it is enabled again
        self._sent_at, self._now = 0.0, 0
        self._due = 0  # the stamp of the state that gets the next command

    def configure(self, settings: ControllerSettings) -> None:
        """Take new settings, or raise an InputError and keep the old ones."""
        if settings.options != self.settings.options:
            limits_of(self.model, settings.options)
            self.gate.limits = gate_limits(self.model, settings.options)
            self.controller.options = settings.options
            self._dead_time = dead_time(self.model, settings.options)
        self.settings = self.interlock.settings = self.goals.settings = settings

    def enable(self, enabled: bool) -> None:
        """Start from the present inputs and without a target, or stop sending.

        Raises an InputError if the readings cannot be trusted. Enabling it while it runs changes
        nothing, unless it has stopped by itself.
        """
        if enabled and self.enabled and self.gate.is_open and not self._stop:
            return
        hold, state, first = self.interlock.hold(self._now), self.interlock.state, None
        try:
            if not enabled or (hold and hold.cause in _PASSING and not self._stop):
                self.gate.stop()
            elif hold:
                raise InputError(hold.message)
            elif state:
                first = self._start(state.stamp)
        except InputError as error:
            raise InputError(f"not enabled, because {error}") from None
        self.goals.drop("the controller was disabled")
        self.controller.reset()
        if first is not None:
            self.controller.hold(first)
        self.enabled, self._failure, self._stop = enabled, None, None

    def add_goal(self, goal: Goal, now: int) -> None:
        """Take a target or a path. None is kept for later, so that enabling moves nothing."""
        if not self.enabled:
            self.goals.refuse(goal, "the controller is not enabled")
        elif self._stop:
            self.goals.refuse(goal, self._stop.message)
        else:
            self.goals.add(goal, now)

    def overhear(self, values: Sequence[float]) -> None:
        """Take the values of a message on the command topic."""
        state = self.interlock.state
        self.gate.overhear(state.stamp if state else self._now, values)
        self._check_gate()

    def on_status(self, status: Status) -> None:
        """Take the monitor's verdict."""
        self.interlock.add_status(status)

    def on_state(self, state: State, now: int) -> Array | None:
        """Take the newest state. At most one in each control period gets a command."""
        self._now = now
        self.interlock.add_state(state)
        if self.interlock.state is not state:
            return self.on_tick(now)
        self.goals.base = state.frame_id
        self._escape.observe(state, now)
        self.gate.read(state.stamp, state.inputs, state.load.all_clear)
        self._check_gate()
        if not (self.enabled and self._is_due(state.stamp)):
            return None
        if self._stop or self.interlock.hold(now):
            return self._held_or_eased(state, now)
        if not self.gate.is_open:
            try:
                self.controller.hold(self._start(state.stamp))
            except InputError as error:
                self._failure = Hold(Level.ERROR, "not started", str(error))
                return None
        if self.gate.waiting:
            self._failure = Hold(Level.WARN, "drive", "the drive is behind its commands")
            return self._held()
        age = (now - state.stamp) / 1e9
        if age > self.settings.max_latency + self._dead_time:
            # A command for it would act as through a lag that nobody stated. The plan stays.
            text = f"the state came {1e3 * age:.0f} ms late, beyond max_latency and the dead time"
            self._solves.refuse(text)
            self._failure = Hold(Level.WARN, "late", text)
            return self._send(None)
        try:
            return self._command(state)
        except OscillationError as error:
            self._halt("oscillation", str(error))
        except (ControlError, InputError, np.linalg.LinAlgError) as error:
            self._solves.refuse(error)
            self._failure = Hold(Level.ERROR, "failed solve", f"the solve failed: {error}")
        return self._held()

    def on_tick(self, now: int) -> Array | None:
        """Repeat the held inputs when no state has. Call it some times a second."""
        self._now = now
        self.goals.retry()
        if self.enabled and time.monotonic() - self._sent_at >= _REPEAT and self.hold(now):
            return self._held()
        return None

    def hold(self, now: int) -> Hold | None:
        """Return why the arm may not be moved, or None."""
        return self._stop or self._escape.hold(now) or self._failure

    def health(self, now: int, why_silent: Mapping[str, str]) -> Health:
        """Return the diagnostics. ``why_silent`` is what the graph says of each input topic."""
        hold, status, goals = self.hold(now), self.interlock.status, self.goals
        progress = self.controller.progress if goals.measured else None
        values: dict[str, object] = {
            "enabled": self.enabled,
            "holding": self.enabled and hold is not None,
            "model id": self.model.id,
            "speed scale": status.forces.speed_scale if status else 0.0,
            "energy limit": self.interlock.energy_limit.joules,
            "unstated delay": self.controller.unstated_delay,
            "calming": self.controller.calming,
            **goals.tally.values(),
            **self._solves.values(),
            **self.interlock.states.values(),
            **goals.transforms.tally.values(),
        }
        if progress:
            for name in ("error", "distance", "out_of_reach", "slowdown"):
                values[name.replace("_", " ")] = float(getattr(progress, name))
        level, cause, text = Level.OK, "idle", "enabled, without a target"
        if not self.enabled:
            cause, text = "disabled", "disabled: it sends nothing until ~/enable"
        elif goals.active:
            cause, text = "tracking", "following the target"
            if progress:
                text = f"the tip is {1e3 * progress.distance:.1f} mm from the target"
        if hold:
            why = ": ".join(filter(None, (hold.message, why_silent.get(hold.cause))))
            doing = "holding the inputs" if self.gate.is_open else "sending nothing"
            level, cause = hold.level if self.enabled else Level.WARN, f"{cause}, {hold.cause}"
            text = f"{doing}: {why}" if self.enabled else f"{text}; {why}"
        warnings = {
            "escaping": not hold and self._escape.activity(now),
            "reach": progress and progress.out_of_reach and out_of_reach(progress.out_of_reach),
            "direction": self.settings.hold_direction
            and not self.controller.can_hold_direction
            and "hold_direction has no effect, since this arm cannot turn its tip in place",
            "ringing": self.controller.calming > 1
            and not self._stop
            and "the loop began to ring, so it has lowered its gains; the model may no longer fit",
            "refused": goals.tally.complaint(),
            "missed": not self._failure and self._solves.complaint(),
            "monitor": not hold and status and status.level and f"the monitor: {status.message}",
        }
        for name, warning in warnings.items():
            if warning:
                level, cause, text = (
                    max(level, Level.WARN),
                    f"{cause}, {name}",
                    f"{text}; {warning}",
                )
        return Health(level, cause, text, values)

    def _is_due(self, stamp: int) -> bool:
        period = round(self.controller.period * 1e9)
        early = (self._due - stamp) / period
        if _JITTER < early <= 1 + _JITTER:
            return False
        self._due = (self._due if abs(early) <= _JITTER else stamp) + period
        return True

    def _command(self, state: State) -> Array | None:
        status = self.interlock.status
        assert status is not None
        # It stays if the solve raises anything unforeseen, so that the timer then holds.
        self._failure = Hold(Level.ERROR, "failed solve", "the solve failed")
        scale, energy = status.forces.speed_scale, self.interlock.energy_limit.joules
        loaded = status.reason == Reason.PAYLOAD  # under any other load it holds
        inputs = self.controller.command(
            state.stamp, state.state, state.inputs, scale, energy, loaded
        )
        if not np.isfinite(inputs).all():
            raise ControlError("its result is not finite")
        self._failure = None
        self._solves.accepted += 1
        if self.interlock.watched:  # else the tip may not be where the state has it
            self.goals.after_command(state.stamp)
        return self._send(inputs)

    def _start(self, stamp: int) -> Array:
        self.interlock.check_steady(stamp)
        return self.gate.start(stamp)

    def _check_gate(self) -> None:
        if self.gate.fault and not (self._stop and self.gate.fault in self._stop.message):
            self._halt("gate", self.gate.fault)

    def _halt(self, cause: str, why: str) -> None:
        self._stop = Hold(Level.ERROR, cause, f"{why}. ~/enable starts it again")
        self.goals.drop(self._stop.message)

    def _held_or_eased(self, state: State, now: int) -> Array | None:
        late = (now - state.stamp) / 1e9 > self.settings.max_latency + self._dead_time
        allowed = self.gate.is_open and not (self._stop or self.gate.waiting or late)
        if (inputs := self._escape.command(state, now, allowed)) is None:
            return self._held()
        self._failure = None
        return self._send(inputs)

    def _held(self) -> Array | None:
        """Repeat the last command, and pause the controller."""
        command = self._send(None)
        if command is not None:
            self.controller.hold(command)
        return command

    def _send(self, inputs: Array | None) -> Array | None:
        state, self._sent_at = self.interlock.state, time.monotonic()
        return self.gate.command(state.stamp, inputs) if state else None
