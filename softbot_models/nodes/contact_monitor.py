"""Publishes what an impact would do now, and answers evaluate_impact."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import PoseStamped, TwistStamped
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from softbot_models.backbone import load_model
from softbot_models.contact import Impact
from softbot_models.contact.alarm import Level
from softbot_models.msg import BackboneState, ContactStatus, ExternalLoad
from softbot_models.nodes import conversions
from softbot_models.nodes.support.drawing import plate_drawing
from softbot_models.nodes.support.inlet import Inlet
from softbot_models.nodes.support.reset_notice import ResetListener
from softbot_models.nodes.support.shell import Shell
from softbot_models.nodes.support.tf import TransformListener
from softbot_models.pipeline.frames.transform_link import TOLERANCE
from softbot_models.pipeline.frames.transforms import PATIENCE
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.load_stream import LOADS, LoadInbox
from softbot_models.pipeline.monitor.arm_measure import Measure
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.replay_clock import ReplayClock
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.state import State
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.messages.fields import header_stamp, pose_values, twist_values
from softbot_models.recordings.samples import MAX_LATE, PLATE, TWIST
from softbot_models.srv import EvaluateImpact

_REPEAT = 0.1  # s between STALE statuses while nothing arrives
_CLOCK_PATIENCE = 0.25  # s on the wall clock
_LOAD_PATIENCE = 0.02  # s on the wall clock, in real time, for a load that is due
_EXACT_PATIENCE = 0.02  # s, likewise, for a transform at the very stamp
_JUDGE = "judge"  # the stream that is judged: states, or twists if the arm is left out


class ContactMonitorNode(Shell[MonitorSettings]):
    """Publishes one status for each state, and STALE ones in between when there are none."""

    def __init__(self) -> None:
        super().__init__("contact_monitor", MonitorSettings())
        self._monitor = Monitor(load_model(self.settings.model), self.settings)
        self._message = ContactStatus()
        self._statuses = self.publisher(ContactStatus, "contact_status")
        self._heard_at: float | None = None
        self._published_at = -math.inf
        self._verdict: tuple[Level, Reason] | None = None
        self._judged = 0  # the last stamp
        self._resets = ResetListener(self, self._monitor.restarts.requested)
        self._reset_count = 0
        self._inbox = LoadInbox()
        # Of two messages that wait, the executor serves that of the older subscription first.
        self._loads = self.follow(ExternalLoad, LOADS, self._on_load)
        self._states = self.follow(BackboneState, "backbone_state", self._on_state)
        self._twists = self.follow(TwistStamped, TWIST, self._on_twist)
        self._poses = self.follow(PoseStamped, PLATE, self._on_pose, depth=200)
        self._inlet = Inlet(self, _JUDGE, {TWIST: self._twists, PLATE: self._poses}, self._use)
        self._waiting: deque[tuple[float, str, int, Any]] = deque()
        self._replay_clock = ReplayClock()
        self._listener = TransformListener(self, self._monitor.surroundings.transforms)
        self._drawings = self.publisher(MarkerArray, "plate_markers", 5)
        self.serve(EvaluateImpact, "evaluate_impact", _evaluate)
        self.serve(Trigger, "~/reset", self._on_reset)

    def configure(self, settings: MonitorSettings) -> None:
        self._monitor.configure(settings)

    def health(self) -> Health:
        lead = self._states if self.settings.include_arm else self._twists
        return self._monitor.health(lead.why_silent)

    def tick(self) -> None:
        monitor, wall = self._monitor, time.monotonic()
        self._listener.tick()
        self._inlet.tick()
        self._drain()
        now = self.now()
        if self.simulated_time:
            self._replay_clock.update(now, wall)
            now -= self._replay_clock.allowance(self.settings.timeout)
        if not self._waiting and not self._inlet.holding:
            self._publish(monitor.expire(now))
        silent = self._heard_at is not None and wall - self._heard_at > monitor.watchdog
        if silent and monitor.status.reason != Reason.WATCHDOG:
            self._publish([monitor.on_watchdog()])
        elif monitor.status.level == Level.STALE and wall - self._published_at >= _REPEAT:
            self._publish([monitor.status])
        if self._drawings.get_subscription_count():
            status, side = monitor.status, monitor.model.readout.length or 1.0
            plate = None if status.level == Level.STALE else monitor.plate
            base = status.frame_id or self.settings.frame_id
            self._drawings.publish(plate_drawing(plate, side, 0, base))

    def _on_state(self, message: BackboneState) -> None:
        if not self.settings.include_arm:
            return
        states = [conversions.read_state(each) for each in (message, *self._states.backlog())]
        if states[-1].reset_count != self._reset_count:
            self._reset_count = states[-1].reset_count
            self._resets.catch_up()
        measures: list[Measure | None] = [None]
        if len(states) > 1:
            self._loads.catch_up()
            self._twists.catch_up()
            self._poses.catch_up()
            measures = self._monitor.measure(states, trusted=False)
        for state, measure in zip(states, measures, strict=True):
            self._add(_JUDGE, state.stamp, (state, measure))

    def _on_load(self, message: ExternalLoad) -> None:
        self._inbox.add(header_stamp(message), conversions.read_load(message))
        if self._waiting:
            self._drain()

    def _on_twist(self, message: TwistStamped) -> None:
        stamp = header_stamp(message) or self.now()
        self._add(TWIST, stamp, (twist_values(message.twist), message.header.frame_id))
        if not self.settings.include_arm:
            self._add(_JUDGE, stamp, (None, None))

    def _on_pose(self, message: PoseStamped) -> None:
        self._add(
            PLATE, header_stamp(message), (pose_values(message.pose), message.header.frame_id)
        )

    def _add(self, topic: str, stamp: int, values: Any) -> None:
        if topic == _JUDGE:
            self._heard_at = time.monotonic()
        self._inlet.add(topic, stamp or self.now(), values)

    def _use(self, topic: str, stamp: int, values: Any) -> None:
        self._waiting.append((time.monotonic(), topic, stamp, values))
        self._drain()

    def _drain(self) -> None:
        """Judge what has arrived. Give a load, a transform and simulated time a moment to come."""
        monitor, simulated = self._monitor, self.simulated_time
        while self._waiting:
            arrived, topic, stamp, values = self._waiting[0]
            state = values[0] if topic == _JUDGE else None
            if state and self._loads.has_publisher and self._inbox.awaits(state, simulated):
                patience = _CLOCK_PATIENCE if simulated else _LOAD_PATIENCE
                if time.monotonic() - arrived < patience:
                    return
            if topic == _JUDGE and self._awaits_transform(stamp, state, arrived, simulated):
                return
            now, rewound = self.now(), False
            if simulated and topic == _JUDGE:
                self._replay_clock.update(now, wall := time.monotonic())
                agreed = self._replay_clock.time_for(stamp, self.settings.timeout)
                back = stamp < self._judged - MAX_LATE
                patient = wall - arrived < _CLOCK_PATIENCE
                if agreed is None and patient:
                    return
                rewound = back and self._replay_clock.claim_jump()
                if back and not rewound and patient:
                    return
                now = now if agreed is None else agreed
            self._waiting.popleft()
            if topic == _JUDGE:
                self._judged = stamp
                state = state and self._inbox.joined(state)
                self._publish(monitor.judge(stamp, state, now, values[1], rewound))
            else:
                monitor.surroundings.add(topic, stamp, *values)

    def _awaits_transform(
        self, stamp: int, state: State | None, arrived: float, simulated: bool
    ) -> bool:
        """In real time, a transform from just before the stamp soon has to do."""
        waited, base = time.monotonic() - arrived, state.frame_id if state else ""
        slack = 0 if simulated or waited < _EXACT_PATIENCE else TOLERANCE
        return waited < min(PATIENCE / 1e9, self.settings.timeout / 2) and (
            self._monitor.surroundings.awaits(stamp, base or self.settings.frame_id, slack)
        )

    def _publish(self, statuses: Iterable[Status]) -> None:
        for status in statuses:
            message = conversions.stamped(self._message, status.stamp, status.frame_id)
            message.level, message.reason = int(status.level), int(status.reason)
            message.message = status.message
            for name, value in zip(status.forces._fields, status.forces, strict=True):
                setattr(message, name, value)
            self._statuses.publish(message)
            self._published_at = time.monotonic()
            if self._verdict != (status.level, status.reason):
                self._verdict = (status.level, status.reason)
                self.report()

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> None:
        released = self._monitor.reset()
        response.message = (
            "the held error or touch is released" if released else "no error was held"
        )


def _evaluate(request: EvaluateImpact.Request, response: EvaluateImpact.Response) -> None:
    values = {name: getattr(request, name) for name in request.get_fields_and_field_types()}
    for name in ("penetration", "arm_stiffness"):
        values[name] = values[name] or None
    impact = Impact.from_request(**values)
    for name, value in impact.to_dict().items():
        setattr(response, name, math.nan if value is None else value)
    response.message = "; ".join(impact.notes())
