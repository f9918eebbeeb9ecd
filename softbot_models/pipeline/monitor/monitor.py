"""The decisions of contact_monitor. Stamps and ``now`` are in ns."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array
from softbot_models.contact.alarm import Alarm, Level
from softbot_models.contact.forces import NO_ARM, Forces, PlateFace
from softbot_models.pipeline.frames.base_frame import misnamed
from softbot_models.pipeline.frames.transforms import UnknownFrame
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.monitor.arm_measure import ArmMeasure, Measure, Unusable
from softbot_models.pipeline.monitor.restarts import Restarts
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.monitor.surroundings import Surroundings
from softbot_models.pipeline.monitor.touch_alarm import TouchAlarm
from softbot_models.pipeline.pace import Pace
from softbot_models.pipeline.state import Mode, State
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.samples import MAX_LATE

_PAST_PLATE = 0.01  # of the arm's length
_TEXTS = {
    Reason.NONE: "an impact now would stay within the limit",
    Reason.NEAR_LIMIT: "an impact now could come near the limit",
    Reason.OVER_LIMIT: "an impact now could exceed the limit",
    Reason.HELD: "an earlier error is held until reset",
    Reason.OUT_OF_RANGE: (
        "the model is outside its range, so the forces may be wrong, or an input is in doubt"
    ),
    Reason.PAST_PLATE: (
        "the predicted shape passes through the plate, so the arm may be touching it"
    ),
    Reason.RESTARTED: "the arm's motion is not known, so the forces may be far too low",
    Reason.PLATE_FRAME: "the plate's pose cannot be used, so the plate may be anywhere",
}


class Monitor:
    """Judges each state, or each carrier twist if the arm is left out."""

    def __init__(self, model: BackboneModel, settings: MonitorSettings | None = None) -> None:
        self.model, self.settings = model, settings or MonitorSettings()
        self.surroundings = Surroundings()
        self.restarts = Restarts(model, self.settings.start_at_rest)
        self.status = self._stale(0, "", Reason.NO_INPUT, "no input has arrived yet")
        self.plate: PlateFace | None = None  # in the base frame, as of the last verdict
        self._arm = ArmMeasure(model)
        self._alarm, self._touch, self._pace = Alarm(), TouchAlarm(), Pace(model)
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
        """Release a held error, and a touch or fault that stands. Return whether there was any."""
        held, self._held = self._held, False
        return self._touch.dismiss() or held

    def measure(self, states: Sequence[State], trusted: bool = True) -> list[Measure | None]:
        """Do the costly part of ``judge`` for many states at once.

        Unless they are ``trusted``, as a predictor's own are, a bad one leaves all to ``judge``.
        """
        if not (self._arm.knows_energy and self.settings.include_arm):
            return [None] * len(states)
        with np.errstate(all="ignore"):
            return self._arm.many(states, trusted)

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
        ours = state is not None and state.model_id == self.model.id
        if state and ours and self.restarts.update(state, rewound, self.settings.timeout):
            self._touch.forget()
        frame = state.frame_id if state else ""
        statuses = []
        try:
            self._check_age(stamp, now)
            statuses += self.expire(stamp)
            if self._last is not None and stamp < self._last - MAX_LATE:
                self._alarm.clear()
                self._touch.jump_back(rewound)
            self._last, self._expired = stamp, False
            self._pace.update(stamp)
            self.status = self._verdict(stamp, frame, state, measure)
        except Unusable as problem:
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
            **self.surroundings.transforms.tally.values(),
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
            raise Unusable(Reason.OLD_INPUT, f"the input is {age:.3g} s old")
        if -age > self.settings.timeout:
            text = f"the input is stamped {-age:.3g} s ahead of the clock"
            raise Unusable(Reason.FUTURE_INPUT, text)

    def _verdict(
        self, stamp: int, frame: str, state: State | None, measure: Measure | None
    ) -> Status:
        settings = self.settings
        base = frame or settings.frame_id
        if frame and not self.model.mechanics:
            self.surroundings.base_in_doubt = misnamed(self.model, frame, settings.capture_frame)
        try:
            twist = self.surroundings.twist(stamp, settings.timeout, base)
        except UnknownFrame as problem:
            hint = "" if frame else "; the monitor's parameter frame_id names the base frame"
            raise Unusable(Reason.CARRIER_FRAME, f"{problem}{hint}") from None
        if twist is None and (settings.carrier_mass or settings.carrier_inertia or state is None):
            text = "the carrier's twist is missing, old or not finite"
            raise Unusable(Reason.NO_CARRIER, text)
        if state is None and not settings.carrier_mass:
            raise Unusable(Reason.NO_MASS, "the arm is left out, and carrier_mass is not set")
        with np.errstate(all="ignore"):
            arm = self._arm.motion(state, measure, settings.arm_mass) if state else NO_ARM
            try:
                plate, misplaced = (
                    self.surroundings.plate(stamp, settings, arm.positions[0], base),
                    "",
                )
            except UnknownFrame as problem:
                plate, misplaced = None, str(problem)
            self.plate, forces = plate, settings.scene.forces(arm, twist, plate)
        if not math.isfinite(forces.bound_force + forces.kinetic_energy + forces.free_energy):
            raise Unusable(Reason.INVALID_INPUT, "the state's numbers are too large to judge")
        force = forces.series_force if settings.scene.follow_series else forces.bound_force
        level = self._alarm.update(
            stamp,
            force / forces.force_limit,
            settings.warn_fraction,
            settings.hysteresis,
            settings.release_time,
        )
        reason = (Reason.NONE, Reason.NEAR_LIMIT, Reason.OVER_LIMIT)[level]
        finding = self._touch.update(state, settings) if state else None
        error = force >= forces.force_limit or bool(finding and finding.level == Level.ERROR)
        self._held = settings.hold_error and (self._held or error)
        restarted = self.restarts.unknown_motion if state else ""
        if self._held or restarted:
            forces = forces._replace(speed_scale=0.0)
        elif finding:
            forces = forces._replace(speed_scale=min(forces.speed_scale, finding.speed_scale))
        if self._held:
            level, reason = Level.ERROR, reason if level == Level.ERROR else Reason.HELD
        elif level != Level.ERROR and (restarted or misplaced):
            level, reason = Level.WARN, Reason.RESTARTED if restarted else Reason.PLATE_FRAME
        elif level != Level.ERROR and state is not None and not state.in_range:
            level, reason = Level.WARN, Reason.OUT_OF_RANGE
        elif level == Level.OK and forces.distance < -_PAST_PLATE * min(arm.length, 1.0):
            level, reason = Level.WARN, Reason.PAST_PLATE
        texts = [_TEXTS[reason]]
        if finding:
            texts = [finding.message, *texts * (level != Level.OK)]
            # After a restart the sensors disagree because of it, so that stays the reason.
            if finding.level > level or (finding.level == level and reason != Reason.RESTARTED):
                level, reason = finding.level, finding.reason
        missing = self._missing(state, twist)
        left_out = f"the bound leaves out {', '.join(missing)}" if missing else ""
        message = "; ".join(filter(None, (*texts, restarted, misplaced, left_out)))
        if state:
            message = self._touch.sight.added_to(message, self.model)
        return Status(stamp, frame, level, reason, message, forces)

    def _missing(self, state: State | None, twist: Array | None) -> list[str]:
        settings, missing = self.settings, []
        if state is None:
            missing.append("the arm")
        elif not self._arm.knows_energy:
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
