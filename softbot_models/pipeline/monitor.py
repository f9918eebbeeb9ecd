"""The decisions of contact_monitor. Stamps and ``now`` are in ns."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array
from softbot_models.contact.alarm import Alarm, Level
from softbot_models.contact.forces import NO_ARM, ArmMotion, Forces
from softbot_models.pipeline.frames import UnknownFrame
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.monitor_settings import MonitorSettings
from softbot_models.pipeline.pace import Pace
from softbot_models.pipeline.restarts import Restarts
from softbot_models.pipeline.state import Mode, State
from softbot_models.pipeline.status import Reason, Status
from softbot_models.pipeline.surroundings import Surroundings
from softbot_models.recordings.samples import MAX_LATE

#: A state's free energy and its tip's compliance.
Measure = tuple[float, Array | None]

_PAST_PLATE = 0.01  # of the arm's length
_TEXTS = {
    Reason.NONE: "an impact now would stay within the limit",
    Reason.NEAR_LIMIT: "an impact now could come near the limit",
    Reason.OVER_LIMIT: "an impact now could exceed the limit",
    Reason.HELD: "an earlier error is held until reset",
    Reason.OUT_OF_RANGE: "the model is outside its range, so the forces may be wrong",
    Reason.PAST_PLATE: (
        "the predicted shape passes through the plate, so the arm may be touching it"
    ),
    Reason.RESTARTED: "the arm's motion is not known, so the forces may be far too low",
    Reason.PLATE_FRAME: "the plate's pose cannot be used, so the plate may be anywhere",
}


class _Unusable(Exception):
    """A sample that cannot be judged."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Monitor:
    """Judges each state, or each carrier twist if the arm is left out."""

    def __init__(self, model: BackboneModel, settings: MonitorSettings | None = None) -> None:
        self.model, self.settings = model, settings or MonitorSettings()
        self.surroundings = Surroundings()
        self.restarts = Restarts(model)
        self.status = self._stale(0, "", Reason.NO_INPUT, "no input has arrived yet")
        self._energy = model.energy
        self._points = model.readout.point_count
        self._alarm, self._pace = Alarm(), Pace(model)
        self._held = False
        self._last: int | None = None  # the stamp of the last sample that was on time
        self._expired = False

    def configure(self, settings: MonitorSettings) -> None:
        """Take new settings from the next sample on."""
        if settings.plate_pose != self.settings.plate_pose:
            self.surroundings.plate_placed()
        self.settings = settings

    @property
    def timeout(self) -> float:
        """Seconds between stamps after which the input counts as silent."""
        return self._patience(self.settings.timeout)

    @property
    def watchdog(self) -> float:
        """The same on the wall clock."""
        return self._patience(self.settings.watchdog)

    def reset(self) -> bool:
        """Release a held error, and return whether there was one."""
        held, self._held = self._held, False
        return held

    def measure(self, states: Sequence[State], trusted: bool = True) -> list[Measure | None]:
        """Do the costly part of ``judge`` for many states at once.

        Unless they are ``trusted``, as a predictor's own are, a bad one leaves all to ``judge``.
        """
        if self._energy is None or not self.settings.include_arm or not states:
            return [None] * len(states)
        try:
            for state in () if trusted else states:
                self._check_state(state)
        except _Unusable:
            return [None] * len(states)
        with np.errstate(all="ignore"):
            free = self._energy.free_energy(
                np.array([state.state for state in states]),
                np.array([state.inputs for state in states]),
            )
            compliance = self._energy.compliance(np.array([state.positions for state in states]))
        return list(zip(free.tolist(), compliance, strict=True))

    def judge(
        self,
        stamp: int,
        state: State | None,
        now: int,
        measure: Measure | None = None,
        rewound: bool = False,
    ) -> list[Status]:
        """Return the verdict on a state, after that on a gap before it if there was one.

        Without a state it is the verdict on the carrier alone. ``rewound`` says that simulated
        time has just jumped back, so that a state which does so too starts from rest.
        """
        if state is not None and state.model_id == self.model.id:
            self.restarts.update(state, rewound, self.settings.timeout)
        frame = state.frame_id if state else ""
        statuses = []
        try:
            self._check_age(stamp, now)
            statuses += self.expire(stamp)
            if self._last is not None and stamp < self._last - MAX_LATE:
                self._alarm.clear()
            self._last, self._expired = stamp, False
            self._pace.update(stamp)
            self.status = self._verdict(stamp, frame, state, measure)
        except _Unusable as problem:
            self.status = self._stale(stamp, frame, problem.reason, str(problem))
        if state is not None and (cause := self.restarts.repeated):
            self.status = self._stale(stamp, frame, Reason.RESTARTING, cause)
        return [*statuses, self.status]

    def expire(self, now: int) -> list[Status]:
        """Return a STALE status, once, when the last sample has grown too old."""
        timeout = self.timeout
        if self._last is None or self._expired or now - self._last <= timeout * 1e9:
            return []
        self._expired = True
        return [self._silent(Reason.OLD_INPUT, f"no input for over {timeout:g} s")]

    def on_watchdog(self) -> Status:
        """Return the status for a wall clock that ran on without any input."""
        text = f"no input for over {self.watchdog:g} s on the wall clock"
        return self._silent(Reason.WATCHDOG, text)

    def health(self, why_silent: str) -> Health:
        """Return the diagnostics: the last verdict, and the numbers behind it."""
        status, settings = self.status, self.settings
        silent = status.reason in (Reason.NO_INPUT, Reason.OLD_INPUT, Reason.WATCHDOG)
        values = {
            "reason": status.reason.name,
            **status.forces._asdict(),
            "plate stiffness": settings.scene.stiffness,
            "alarm on": settings.alarm_on,
            "model id": self.model.id,
            "timeout": self.timeout,
            **self.restarts.values(),
            **self.surroundings.twists.values(),
            **self.surroundings.poses.values(),
        }
        message = f"{status.message}: {why_silent}" if silent else status.message
        return Health(status.level, status.reason.name, message, values)

    def _patience(self, seconds: float) -> float:
        """Settled poses may be seconds apart, unless a carrier has to be judged between them."""
        settings = self.settings
        carried = settings.carrier_mass or settings.carrier_inertia or not settings.include_arm
        return seconds if carried else self._pace.patience(seconds)

    def _silent(self, reason: Reason, text: str) -> Status:
        stamp = 0 if self._last is None else self._last + round(self.timeout * 1e9)
        self.status = self._stale(stamp, self.status.frame_id, reason, text)
        return self.status

    def _stale(self, stamp: int, frame: str, reason: Reason, text: str) -> Status:
        forces = Forces(force_limit=self.settings.scene.limit)
        return Status(stamp, frame, Level.STALE, reason, text, forces)

    def _check_age(self, stamp: int, now: int) -> None:
        age = (now - stamp) / 1e9
        if age > self.settings.timeout:
            raise _Unusable(Reason.OLD_INPUT, f"the input is {age:.3g} s old")
        if -age > self.settings.timeout:
            text = f"the input is stamped {-age:.3g} s ahead of the clock"
            raise _Unusable(Reason.FUTURE_INPUT, text)

    def _verdict(
        self, stamp: int, frame: str, state: State | None, measure: Measure | None
    ) -> Status:
        settings = self.settings
        base = frame or settings.frame_id
        try:
            twist = self.surroundings.twist(stamp, settings.timeout, base)
        except UnknownFrame as problem:
            hint = "" if frame else "; the monitor's parameter frame_id names the base frame"
            raise _Unusable(Reason.CARRIER_FRAME, f"{problem}{hint}") from None
        if twist is None and (settings.carrier_mass or settings.carrier_inertia or state is None):
            text = "the carrier's twist is missing, old or not finite"
            raise _Unusable(Reason.NO_CARRIER, text)
        with np.errstate(all="ignore"):
            arm = self._arm(state, measure)
            try:
                plate, misplaced = (
                    self.surroundings.plate(stamp, settings, arm.positions[0], base),
                    "",
                )
            except UnknownFrame as problem:
                plate, misplaced = None, str(problem)
            forces = settings.scene.forces(arm, twist, plate)
        if not math.isfinite(forces.bound_force + forces.kinetic_energy + forces.free_energy):
            raise _Unusable(Reason.INVALID_INPUT, "the state's numbers are too large to judge")
        force = forces.series_force if settings.scene.follow_series else forces.bound_force
        level = self._alarm.update(
            stamp,
            force / forces.force_limit,
            settings.warn_fraction,
            settings.hysteresis,
            settings.release_time,
        )
        reason = (Reason.NONE, Reason.NEAR_LIMIT, Reason.OVER_LIMIT)[level]
        self._held = settings.hold_error and (self._held or force >= forces.force_limit)
        restarted = self.restarts.unknown_motion if state else ""
        if self._held or restarted:
            forces = forces._replace(speed_scale=0.0)
        if self._held:
            level, reason = Level.ERROR, reason if level == Level.ERROR else Reason.HELD
        elif level != Level.ERROR and (restarted or misplaced):
            level, reason = Level.WARN, Reason.RESTARTED if restarted else Reason.PLATE_FRAME
        elif level != Level.ERROR and state is not None and not state.in_range:
            level, reason = Level.WARN, Reason.OUT_OF_RANGE
        elif level == Level.OK and forces.distance < -_PAST_PLATE * min(arm.length, 1.0):
            level, reason = Level.WARN, Reason.PAST_PLATE
        missing = self._missing(state, twist)
        left_out = f"the bound leaves out {', '.join(missing)}" if missing else ""
        message = "; ".join(filter(None, (_TEXTS[reason], restarted, misplaced, left_out)))
        return Status(stamp, frame, level, reason, message, forces)

    def _arm(self, state: State | None, measure: Measure | None) -> ArmMotion:
        if state is None:
            if not self.settings.carrier_mass:
                raise _Unusable(Reason.NO_MASS, "the arm is left out, and carrier_mass is not set")
            return NO_ARM
        if measure is None:
            self._check_state(state)
        energy, motion = self._energy, (state.positions, state.velocities)
        if energy is None:
            if not self.settings.arm_mass:
                text = "the model was fitted from data alone and knows no mass; set arm_mass"
                raise _Unusable(Reason.NO_MASS, text)
            # Where the mass sits is not known, so all of it moves with the fastest marker.
            masses = np.zeros(self._points)
            masses[(state.velocities**2).sum(axis=1).argmax()] = self.settings.arm_mass
            return ArmMotion(masses, *motion, 0.0, None, math.inf, math.inf)
        free, compliance = measure or (
            float(energy.free_energy(state.state, state.inputs)),
            energy.compliance(state.positions),
        )
        if math.isnan(free):
            text = "the model finds no rest from this state, so the stored energy is not known"
            raise _Unusable(Reason.INVALID_INPUT, text)
        return ArmMotion(energy.masses, *motion, free, compliance, energy.softest, energy.length)

    def _check_state(self, state: State) -> None:
        model = self.model
        if state.model_id != model.id:
            text = f"the state is of model '{state.model_id[:40]}', and the monitor has {model.id}"
            raise _Unusable(Reason.WRONG_MODEL, text + "; give both nodes the same model")
        for name, shape in (
            ("positions", (self._points, 3)),
            ("velocities", (self._points, 3)),
            ("inputs", (model.input_count,)),
            ("state", (model.system.state_size,)),
        ):
            values = getattr(state, name)
            if values.shape != shape:
                text = f"the state has {values.size} values of {name}, not {math.prod(shape)}"
                raise _Unusable(Reason.INVALID_INPUT, text)
            if not np.vdot(values, values) < 1e40:
                raise _Unusable(Reason.INVALID_INPUT, f"the state's field {name} is not finite")

    def _missing(self, state: State | None, twist: Array | None) -> list[str]:
        settings, missing = self.settings, []
        if state is None:
            missing.append("the arm")
        elif self._energy is None:
            missing.append("the energy stored in the arm, which this model does not know")
        if state is not None and self._pace.at_pose:
            missing.append("the motion between settled poses")
        elif state is not None and state.mode == Mode.SETTLING:
            missing.append("any motion from before the predictor started")
        if twist is not None and not settings.carrier_mass:
            missing.append("the carrier's mass (set carrier_mass)")
        if twist is not None and not settings.carrier_inertia and twist[3:].any():
            missing.append("the carrier's rotation (set carrier_inertia)")
        return missing
