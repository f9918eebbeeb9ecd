"""Whether the predictor and the monitor allow the arm to be moved. Stamps and ``now`` are in ns."""

from __future__ import annotations

import math
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.common import InputError
from softbot_models.contact import spring
from softbot_models.contact.alarm import Level
from softbot_models.contact.forces import Forces
from softbot_models.control.gate.following import WINDOW
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.health import Tally
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.pace import Pace
from softbot_models.pipeline.state import LEAST_PAUSE, Mode, Sight, State
from softbot_models.pipeline.status import Reason, Status

STATES, STATUSES = "backbone_state", "contact_status"
_AFTER_RESTART = 500_000_000  # ns in which sensors can correct the rest that a restart assumes
# m that the tip may be sent on unseen. A hand may be stopping it, and the arm springs that far when
# the hand lets go.
_BLIND_TRAVEL = 0.02
_HEAVIER = 1.25  # times a payload's weight, from which its force is that of something holding on
# A payload is a known load. Without the plate's pose the bound holds for any plate. An arm outside
# the model's range could never return to it if the inputs were held.
_HARMLESS = (
    Reason.NONE,
    Reason.NEAR_LIMIT,
    Reason.PAYLOAD,
    Reason.PLATE_FRAME,
    Reason.OUT_OF_RANGE,
)
_AT_REST = 1e-9  # J, below which a bound shows only the drive force
_ROUNDING = 1e-6  # relative


class Hold(NamedTuple):
    """A reason to hold the inputs."""

    level: Level  # of the diagnostics
    cause: str  # one or two words; for silence, the topic
    message: str


class Interlock:
    """Keeps the latest state and status. Anything but a known, harmless verdict means hold."""

    def __init__(self, model: BackboneModel, settings: ControllerSettings) -> None:
        self._model, self.settings = model, settings
        self.state: State | None = None  # the latest valid one
        self.status: Status | None = None
        self.energy_limit = EnergyLimit()
        self.states = Tally("states")
        self._invalid = ""  # why the latest state is
        self._heard_at = {STATES: -math.inf, STATUSES: -math.inf}
        self._judged_by = 0  # the stamp that the monitor must have reached
        self._interruption = ""
        self._pace = Pace(model)
        self._sight = Sight.USUAL  # by the latest verdict
        self._needs_sensors = False  # kept here too, since predictor and monitor may both restart
        self._last_seen: deque[State] = deque(maxlen=1000)  # from about the last measurement on
        self._strayed = False  # whether the tip has gone too far since then
        self._payload = 0.0  # kg, as the present load was first weighed
        self.restrained = False  # whether a payload's force has grown as the arm pulled
        self._range_changed = -math.inf  # the stamp at which ``in_range`` last did

    @property
    def watched(self) -> bool:
        """Whether sensors back ``state``. Also true if none ever did, or they are off."""
        if self._sight in (Sight.OVERDUE, Sight.LOST):
            return False
        if self.status and self.status.reason == Reason.NO_LOAD:
            return False
        return not (self._needs_sensors and self.state and self.state.mode != Mode.CORRECTED)

    def check_steady(self, stamp: int) -> None:
        """Raise an InputError just after a reading that the predictor doubted and left out."""
        if 0 <= stamp - self._range_changed < WINDOW:
            raise InputError("the readings are not steady: one has just jumped or left the range")

    def add_state(self, state: State) -> None:
        """Take a state from the predictor."""
        self._heard_at[STATES] = time.monotonic()
        try:
            self._check(state)
        except InputError as error:
            self.states.refuse(error)
            self._invalid = str(error)
            return
        self.states.accepted += 1
        previous, self.state, self._invalid = self.state, state, ""
        timeout = self._pace.patience(self.settings.timeout)
        self._pace.update(state.stamp)
        self._follow_sensors(state)
        self._follow_payload(state.load)
        if previous is None:
            return
        if state.in_range != previous.in_range:
            self._range_changed = state.stamp
        step = state.stamp - previous.stamp
        if state.reset_count != previous.reset_count or step < 0:
            self._judged_by = state.stamp + _AFTER_RESTART
            self._interruption = "the predictor has restarted"
            if step < 0:
                self.status = None
        elif step > timeout * 1e9 and state.stamp > self._judged_by:
            # A new process counts its restarts from 0 again. The monitor tells the two apart.
            self._judged_by, self._interruption = state.stamp, "the states have paused"

    def add_status(self, status: Status) -> None:
        """Take a status from the monitor."""
        self.status, self._heard_at[STATUSES] = status, time.monotonic()
        self.energy_limit.update(status.forces)
        if status.level != Level.STALE:
            self._sight = Sight.of(status.message)
            self._needs_sensors &= self._sight is not Sight.OFF

    def state_problem(self, now: int) -> Hold | None:
        """Return why ``state`` is not the arm's present one, or None if it is."""
        if self._invalid:
            return Hold(Level.ERROR, "invalid state", self._invalid)
        return self._silence(STATES, self.state and self.state.stamp, now)

    def hold(self, now: int) -> Hold | None:
        """Return why the inputs must be held, or None if the arm may be moved."""
        return self._hold(now, _HARMLESS, self.restrained)

    def known_touch(self, now: int) -> Load | None:
        """Return the touch if nothing else is wrong, and sensors show its force and place now.

        A payload that is ``restrained`` counts as one: an obstacle above the tip looks like that.
        """
        state, status = self.state, self.status
        reasons = (Reason.TOUCH, *[Reason.PAYLOAD] * self.restrained)
        if not (state and status and status.reason in reasons):
            return None
        load = state.load
        seen = state.mode == Mode.CORRECTED and load.watched and state.in_range
        fresh = self._sight is Sight.USUAL and Sight.of(load.message) is Sight.USUAL
        causes = (Cause.TOUCH, *[Cause.PAYLOAD] * self.restrained)
        if not (seen and fresh and load.touched and load.cause in causes):
            return None
        values = (
            *load.force,
            *load.force_covariance.flat,
            load.arc_length,
            load.arc_length_deviation,
        )
        known = np.isfinite(values).all() and self._model.mechanics is not None
        on_arm = 0 < load.arc_length <= (self._model.readout.length or 0.0) * (1 + _ROUNDING)
        return load if known and on_arm and not self._hold(now, reasons, False) else None

    def _hold(self, now: int, harmless: tuple[Reason, ...], restrained: bool) -> Hold | None:
        status = self.status
        if problem := self.state_problem(now):
            return problem
        if status is None or status.level != Level.STALE or self._unheard(STATUSES):
            problem = self._silence(STATUSES, status and status.stamp, now)
        if problem or status is None:
            return problem
        if status.level > Level.WARN or status.reason not in harmless:
            text = f"the monitor says {status.level.name}: {status.message or status.reason.name}"
            return Hold(max(status.level, Level.WARN), status.reason.name, text)
        if restrained:
            text = "the load has grown as the arm pulled; let go of it, or set the right `payload`"
            return Hold(Level.WARN, "restrained", text)
        if status.stamp < self._judged_by:
            return Hold(Level.WARN, "interrupted", self._interruption)
        if self._sight is Sight.OVERDUE:
            if self._strayed:
                overdue = Sight.OVERDUE.clause(self._model)
                text = f"{overdue}, and the tip has gone {1e3 * _BLIND_TRAVEL:g} mm unseen"
                return Hold(Level.WARN, "unseen", text)
        elif not self.watched:
            return Hold(Level.WARN, Reason.MARKERS.name, Sight.LOST.clause(self._model))
        if not 0 < (scale := status.forces.speed_scale) <= 1:
            return Hold(Level.WARN, "speed scale", f"the monitor's speed scale is {scale:g}")
        return None

    def _follow_sensors(self, state: State) -> None:
        self._needs_sensors |= state.mode == Mode.CORRECTED and self._sight is not Sight.OFF
        seen, tip = self._last_seen, self._model.readout.tip
        if self._sight is Sight.OVERDUE and seen:
            self._strayed |= math.dist(tip(state.state), tip(seen[0].state)) > _BLIND_TRAVEL
            return
        self._strayed = False
        seen.append(state)
        while not 0 <= state.stamp - seen[0].stamp <= LEAST_PAUSE:
            seen.popleft()

    def _follow_payload(self, load: Load) -> None:
        """A hand that holds the tip down passes for a payload, but its force grows."""
        if load.all_clear or self._sight is Sight.OFF:
            self._payload, self.restrained = 0.0, False
        elif load.cause == Cause.PAYLOAD and self._model.mechanics:
            arm = self._model.mechanics.arm
            self._payload = self._payload or load.payload
            excess = load.force - _HEAVIER * self._payload * np.array(arm.gravity)
            self.restrained |= bool(excess.dot(arm.gravity) > 0)

    def _unheard(self, topic: str) -> bool:
        return time.monotonic() - self._heard_at[topic] > self._pace.patience(
            self.settings.watchdog
        )

    def _silence(self, topic: str, stamp: int | None, now: int) -> Hold | None:
        if stamp is None:
            return Hold(Level.STALE, topic, f"no {topic} has arrived")
        if self._unheard(topic):
            text = f"no {topic} for {time.monotonic() - self._heard_at[topic]:.1f} s"
            return Hold(Level.STALE, topic, text)
        age, timeout = (now - stamp) / 1e9, self.settings.timeout
        if not -timeout <= age <= self._pace.patience(timeout):
            side = "old" if age > 0 else "ahead of the clock"
            return Hold(Level.STALE, topic, f"the latest {topic} is {abs(age):.3g} s {side}")
        return None

    def _check(self, state: State) -> None:
        model = self._model
        if state.model_id != model.id:
            raise InputError(
                f"the state is of model '{state.model_id[:40]}', and the controller has {model.id};"
                " give both nodes the same model"
            )
        for name, size in (("state", model.system.state_size), ("inputs", model.input_count)):
            values = getattr(state, name)
            if values.shape != (size,):
                raise InputError(f"the state has {values.size} values of {name}, not {size}")
            if not np.vdot(values, values) < 1e40:
                raise InputError(f"the state's field {name} is not finite")
        model.check_inputs(state.inputs)


class EnergyLimit:
    """Finds the plate's stiffness k and the drive force D in  F^2 - 2 F D = 2 k E.

    F is a status's bound, and E its kinetic and free energy. Two statuses give both unknowns. The
    bound is 0 while the plate is out of reach, and the last estimate then stays.
    """

    def __init__(self) -> None:
        scene = MonitorSettings().scene
        self.stiffness, self.drive_force, self._limit = scene.stiffness, 0.0, scene.limit
        self._last = (0.0, 0.0)

    @property
    def joules(self) -> float:
        """The energy E at which F is the monitor's ``force_limit``."""
        return spring.allowed_coasting(self._limit, self.drive_force) ** 2 / (2 * self.stiffness)

    def update(self, forces: Forces) -> None:
        """Take the numbers of a status. Those that are not known change nothing."""
        if 0 < forces.force_limit < 1e30:
            self._limit = forces.force_limit
        bound, energy = forces.bound_force, forces.kinetic_energy + forces.free_energy
        if not (0 < bound < 1e30 and 0 <= energy < 1e30):
            return
        expected = spring.peak(math.sqrt(2 * self.stiffness * energy), self.drive_force)
        if not math.isclose(bound, expected, rel_tol=_ROUNDING):
            estimate = self._from_two(bound, energy) or self._from_one(bound, energy)
            self.stiffness, self.drive_force = estimate
        self._last = bound, energy

    def _from_two(self, bound: float, energy: float) -> tuple[float, float] | None:
        """Return k and D, unless the two statuses are alike or of different plates."""
        last_bound, last_energy = self._last
        determinant = energy * last_bound - last_energy * bound
        if energy < _AT_REST or abs(determinant) <= _ROUNDING * energy * last_bound:
            return None
        stiffness = bound * last_bound * (bound - last_bound) / (2 * determinant)
        drive = bound / 2 - stiffness * energy / bound
        return (
            (stiffness, max(drive, 0.0)) if stiffness > 0 and drive > -_ROUNDING * bound else None
        )

    def _from_one(self, bound: float, energy: float) -> tuple[float, float]:
        if energy < _AT_REST:
            return self.stiffness, max(bound / 2 - self.stiffness * energy / bound, 0.0)
        drive = self.drive_force if bound > 2 * self.drive_force else 0.0
        return max(bound * (bound - 2 * drive) / (2 * energy), _ROUNDING), drive
