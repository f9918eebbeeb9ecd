"""A replay's outputs as a bag: writing them, and comparing them with an earlier bag."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from softbot_models.backbone.estimation.load import Load
from softbot_models.common import Array, InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.load_stream import LOADS
from softbot_models.pipeline.replay.replay import Output
from softbot_models.pipeline.state import State
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.bags.bag import open_bag
from softbot_models.recordings.bags.samples import choose, refusal
from softbot_models.recordings.bags.writer import BagWriter
from softbot_models.recordings.messages.fields import header_stamp

STATES, STATUSES = "backbone_state", "contact_status"
_TYPES = {STATES: "softbot_models/msg/BackboneState", STATUSES: "softbot_models/msg/ContactStatus"}
_LOAD_TYPE = "softbot_models/msg/ExternalLoad"
_MAX_LISTED = 10


def write_output(bag: BagWriter, output: Output, arc_lengths: Array) -> None:
    """Write what a node would have published."""
    message = output.message
    fields = message._asdict()
    if isinstance(message, State):
        topic = STATES
        _write_load(bag, output.clock, message)
        del fields["load"]
        fields = {k: v.ravel() if isinstance(v, np.ndarray) else v for k, v in fields.items()}
        fields["arc_lengths"] = arc_lengths
    else:
        topic = STATUSES
        fields.update(fields.pop("forces")._asdict())
    bag.write(
        topic, _TYPES[topic], output.clock, fields.pop("stamp"), fields.pop("frame_id"), **fields
    )


def _write_load(bag: BagWriter, clock: int, state: State) -> None:
    load = state.load
    fields = {
        **load._asdict(),
        "force": bag.make("geometry_msgs/msg/Vector3", *load.force.tolist()),
        "force_covariance": load.force_covariance.ravel(),
        "point": bag.make("geometry_msgs/msg/Point", *load.point.tolist()),
    }
    bag.write(LOADS, _LOAD_TYPE, clock, state.stamp, state.frame_id, **fields)


class Expectation:
    """Compares outputs, in order, with a bag from a replay or from live nodes.

    What only a live monitor says is left out: its watchdog, its wait for a first input, repeats of
    a STALE status, and the one after the end. Loads are compared where the bag has them.
    """

    def __init__(
        self, path: Path, stack: ExitStack, tolerance: float, force_tolerance: float
    ) -> None:
        self.count = 0
        self.mismatches: list[str] = []
        self._tolerance, self._force_tolerance = tolerance, force_tolerance
        self._streams = {
            topic: stack.enter_context(closing(_read(path, topic))) for topic in _TYPES
        }
        self._loads = stack.enter_context(closing(_read(path, LOADS)))
        self._next_load = next(self._loads, None)
        self._last_stale: tuple[int, int] | None = None

    def check(self, message: State | Status) -> None:
        """Compare the next output."""
        topic = STATES if isinstance(message, State) else STATUSES
        if isinstance(message, Status):
            stale, self._last_stale = (
                self._last_stale,
                _stale_key(message.level, message.stamp, message.reason),
            )
            if stale and stale == self._last_stale:
                return
        expected = next(self._streams[topic], None)
        if expected is None:
            problem = "the expected bag has no more"
        elif header_stamp(expected) != message.stamp:
            problem = f"expected the stamp {header_stamp(expected) / 1e9:.9f}"
        elif isinstance(message, State):
            problem = self._state_problem(message, expected)
        else:
            problem = self._status_problem(message, expected)
        if problem:
            self._note(f"{topic} at {message.stamp / 1e9:.9f}: {problem}")
        if isinstance(message, State):
            self._check_load(message)

    def finish(self) -> None:
        """Count what the bag has beyond the outputs."""
        for topic, stream in self._streams.items():
            left = sum(
                1 for message in stream if getattr(message, "reason", None) != Reason.OLD_INPUT
            )
            if left:
                self._note(f"{topic}: the expected bag has {left} more messages")
        if self._next_load is not None:
            stamp = header_stamp(self._next_load) / 1e9
            self._note(f"{LOADS} at {stamp:.9f}: the replay has no state of this stamp")

    def _check_load(self, state: State) -> None:
        if self._next_load is None or header_stamp(self._next_load) != state.stamp:
            return
        expected, self._next_load = self._next_load, next(self._loads, None)
        if problem := self._load_problem(state.load, expected):
            self._note(f"{LOADS} at {state.stamp / 1e9:.9f}: {problem}")

    def _load_problem(self, load: Load, expected: Any) -> str:
        for name in ("watched", "touched", "cause", "tendon"):
            if (ours := getattr(load, name)) != (theirs := getattr(expected, name)):
                return f"{name} is {int(ours)}, but expected {int(theirs)} ({expected.message})"
        force = [expected.force.x, expected.force.y, expected.force.z]
        if not all(map(_close, load.force.tolist(), force, [self._force_tolerance] * 3)):
            return f"the force is {load.force.round(6).tolist()} N, but expected {force}"
        if load.touched and not _close(load.arc_length, expected.arc_length, self._tolerance):
            return f"it acts at {load.arc_length:.6g} m, but expected {expected.arc_length:.6g}"
        return ""

    def _state_problem(self, state: State, expected: Any) -> str:
        if expected.positions.size != state.positions.size:
            return f"expected {expected.positions.size // 3} points"
        distance = np.linalg.norm(expected.positions.reshape(-1, 3) - state.positions, axis=1).max()
        if not distance <= self._tolerance:
            return f"the shape is {1e3 * distance:.3g} mm from the expected one"
        if (state.mode, state.in_range) != (expected.mode, expected.in_range):
            return f"expected mode {expected.mode} and in_range {bool(expected.in_range)}"
        return ""

    def _status_problem(self, status: Status, expected: Any) -> str:
        if (status.level, status.reason) != (expected.level, expected.reason):
            return (
                f"{status.level.name} ({status.message}), but expected level {expected.level}"
                f" ({expected.message})"
            )
        for name in ("bound_force", "series_force", "force_limit"):
            ours, theirs = getattr(status.forces, name), getattr(expected, name)
            if not _close(ours, theirs, self._force_tolerance):
                return f"{name} is {ours:.6g} N, but expected {theirs:.6g}"
        return ""

    def _note(self, text: str) -> None:
        self.count += 1
        self.mismatches += [text] * (self.count <= _MAX_LISTED)


def check_model(path: Path, default_id: str) -> None:
    """Raise an InputError if a bag's states come from another model than the default one."""
    with closing(_read(path, STATES)) as states:
        first = next(states, None)
    if first is not None and first.model_id != default_id:
        raise InputError(
            f"{path} was made with the model {first.model_id!r:.40}, which is not the shipped"
            " one; give its file with --model"
        )


def _close(ours: float, theirs: float, tolerance: float) -> bool:
    return abs(ours - theirs) <= tolerance or (math.isnan(ours) and math.isnan(theirs))


def _stale_key(level: int, stamp: int, reason: int) -> tuple[int, int] | None:
    return (stamp, reason) if level == Level.STALE else None


def _read(path: Path, role: str) -> Generator[Any, None, None]:
    with open_bag(path) as bag:
        if not any(topic.type in _TYPES.values() and topic.messages for topic in bag.topics):
            raise refusal(
                bag, f"--expect needs {STATES} or {STATUSES}, as `softbot replay -o` writes them"
            )
        topic = choose(bag, role, "a bag of one arm", "", _TYPES.get(role, _LOAD_TYPE).__eq__)
        last = None
        for _, _, message in bag.messages([topic] if topic else []):
            if role == STATUSES:
                key, last = last, _stale_key(message.level, header_stamp(message), message.reason)
                if message.reason in (Reason.WATCHDOG, Reason.NO_INPUT) or (key and key == last):
                    continue
            yield message
