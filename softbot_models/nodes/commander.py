"""The node of `softbot play --commands`: it sends a script to a drive, through the gate."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from softbot_models.common import Array, InputError
from softbot_models.control import CommandGate
from softbot_models.control.gate.script import TICK, ScriptRun
from softbot_models.msg import BackboneState, ContactStatus, ExternalLoad, TendonTensions
from softbot_models.nodes.player import DISCOVERY, PATIENCE
from softbot_models.nodes.support.command_outlet import CommandOutlet
from softbot_models.nodes.support.follower import Follower
from softbot_models.pipeline.controller.interlock import STATES, STATUSES
from softbot_models.pipeline.load_stream import LOADS
from softbot_models.pipeline.parameters.command_settings import CommandSettings
from softbot_models.pipeline.parameters.input_settings import InputSettings, as_parameters
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.recordings.messages.tension_reader import TensionReader
from softbot_models.recordings.samples import TENSIONS
from softbot_models.recordings.selection.topic_choice import readable

_LATE, _SILENT = 0.5, 5.0  # s without a reading, after which the script pauses and ends
_LOOK = 0.1  # s between two looks at the graph
_JOINTS = "joint_states"


class Commander(Node):
    """Runs on the wall clock, until the script ends, the gate stops it, or ``stop`` is true."""

    def __init__(self, stop: object, motor_driven: bool) -> None:
        super().__init__("softbot_play")
        self._stop = stop
        self._motor_driven = motor_driven  # then a JointState's positions are the readings
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)
        self._followers: list[Follower] = []
        self._looked_at = self._read_at = self._clear_at = self._direct_at = -math.inf
        self._alarm = self._unreadable = ""

    def run(
        self,
        gate: CommandGate,
        commands: CommandSettings,
        inputs: InputSettings | None,
        script: Callable[[Array], ScriptRun],
    ) -> str:
        """Play a script, and return why it was stopped, or nothing. Refusing to start raises.

        Args:
            gate: Not yet started.
            commands: Where they go.
            inputs: Where the drive's readings come from; None if it gives none.
            script: Makes the run, from the present inputs.
        """
        self._gate = gate
        outlet = CommandOutlet(self, commands, lambda v: gate.overhear(time.monotonic_ns(), v))
        self._follow(ContactStatus, STATUSES, self._on_status)
        self._follow(ExternalLoad, LOADS, self._on_load)
        sources = self._follow_inputs(inputs) if inputs else []
        if not self._wait(PATIENCE, lambda: outlet.has_reader) and not self._stop:
            warnings.warn(f"nobody subscribes to {outlet.publisher.topic_name}", stacklevel=1)
        self._wait(DISCOVERY)
        measured = inputs is not None and self._wait_for_inputs(inputs, sources)
        if self._stop:
            return ""
        if self._alarm:
            raise InputError(f"nothing was sent, because {self._alarm}")
        try:
            rest = None if measured else gate.limits.clipped(0 * gate.limits.low)
            run = script(gate.start(time.monotonic_ns(), rest))
        except InputError as error:
            raise InputError(f"nothing was sent, because {error}") from None
        try:
            return self._play(run, outlet, measured)
        finally:
            outlet.publisher.wait_for_all_acked(Duration(seconds=0.5))

    def _play(self, run: ScriptRun, outlet: CommandOutlet, measured: bool) -> str:
        releasing, unread = False, 0.0
        while True:
            if self._stop and not releasing:
                releasing = True
                run.release()
            late = measured and time.monotonic() - self._read_at > _LATE
            unread = (unread + TICK) * late  # in steps, so that a stall of our own does not count
            if unread > _SILENT:
                return f"the drive's readings have stopped{self._unreadable}"
            if self._alarm and not (releasing or self._gate.fault or self._gate.waiting):
                return self._alarm
            command = run.step(time.monotonic_ns(), late and not releasing)
            if command is None:
                return self._gate.fault
            outlet.send(command, TICK)
            self._spin_until(run.due / 1e9)

    def _follow(self, kind: Any, topic: str, callback: Any, **options: Any) -> Follower:
        self._followers.append(Follower(self, kind, topic, callback, "auto", **options))
        return self._followers[-1]

    def _follow_inputs(self, settings: InputSettings) -> list[Follower]:
        """Subscribe to the drive's readings, and to a predictor's copy of them."""
        topics = settings.tension_topics or (TENSIONS,)
        reader = TensionReader(
            settings.tension_map,
            topics,
            len(self._gate.limits.low),
            motor_driven=self._motor_driven,
        )
        followers: dict[str, Follower] = {}

        def on_message(topic: str, message: Any) -> None:
            kind, now = followers[topic].type_name, time.monotonic_ns()
            stamp = 0 if settings.receive_time else header_stamp(message)
            for _, values, error in reader.add(topic, kind, message, stamp, now):
                if self._read(values, as_parameters(error)):
                    self._direct_at = time.monotonic()

        def on_state(message: BackboneState) -> None:
            if time.monotonic() - self._direct_at > _LATE:
                self._read(message.inputs, "")

        for topic in topics:
            followers[topic] = self._follow(
                TendonTensions if topic == TENSIONS else None,
                topic,
                partial(on_message, topic),
                accepts=lambda name: readable(name, settings.tension_field),
            )
        return [*followers.values(), self._follow(BackboneState, STATES, on_state)]

    def _wait_for_inputs(self, settings: InputSettings, sources: Sequence[Follower]) -> bool:
        """Return whether the drive gives readings. If it seems to, and none is usable, raise."""
        advice = (
            "Give --params the predictor's parameter file, or --input-topic the drive's topic;"
            " `--input-topic none` takes the inputs to be zero now"
        )
        if settings.tension_topics or any(s.has_publisher or s.wrong_type for s in sources):
            if self._wait(PATIENCE, lambda: time.monotonic() - self._read_at < _LATE) or self._stop:
                return True
            why = self._unreadable or f": {sources[0].why_silent}"
            raise InputError(
                f"nothing was sent, as the present inputs are not known{why}. {advice}"
            )
        if self.count_publishers(_JOINTS) or self.count_publishers(f"/{_JOINTS}"):
            raise InputError(
                f"nothing was sent, as {_JOINTS} may hold the present inputs. {advice}"
            )
        warnings.warn(
            f"{sources[0].why_silent}, so the inputs are taken to be zero now, and a drive that"
            " does not follow goes unnoticed",
            stacklevel=1,
        )
        return False

    def _read(self, values: Sequence[float], error: str) -> bool:
        count, now = len(self._gate.limits.low), time.monotonic()
        if error or len(values) != count or not np.isfinite(values).all():
            self._unreadable = f": {error or f'they are {list(values)}, not {count} numbers'}"
            return False
        self._read_at, self._unreadable = now, ""
        self._gate.read(time.monotonic_ns(), np.array(values), now - self._clear_at < _LATE)
        return True

    def _on_status(self, message: ContactStatus) -> None:
        if message.level == ContactStatus.ERROR:
            self._alarm = f"the monitor says ERROR: {message.message}"
        elif not self._gate.is_open:
            self._alarm = ""

    def _on_load(self, message: ExternalLoad) -> None:
        clear = message.watched and not (message.touched or message.cause)
        self._clear_at = time.monotonic() if clear else -math.inf

    def _wait(self, seconds: float, done: Callable[[], bool] = lambda: False) -> bool:
        deadline = time.monotonic() + seconds
        while not (done() or self._stop) and time.monotonic() < deadline:
            self._spin_until(time.monotonic() + TICK)
        return done()

    def _spin_until(self, due: float) -> None:
        """Serve the subscriptions, and then all that still waits, so that no news is old."""
        while (left := due - time.monotonic()) > 0:
            self._spinner.spin_once(left)
        self._spinner.spin_once(0)
        for follower in self._followers:
            while follower.pass_one():
                pass
        if time.monotonic() - self._looked_at > _LOOK:
            self._looked_at = time.monotonic()
            for follower in self._followers:
                follower.check()
