"""From a lab's messages to an arm's inputs, live or in a bag. Times are in ns."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from softbot_models.common import InputError
from softbot_models.recordings.messages.fields import CELL_FIELDS, TensionMap, child
from softbot_models.recordings.messages.join import PATIENCE, SAME_RECEIPT, SAME_STAMP, Join, Part
from softbot_models.recordings.samples import MAX_LATE
from softbot_models.recordings.selection.labels import in_series, listing, stem

JOINT_STATE = "sensor_msgs/msg/JointState"
FOR_PULLS = "for pulls, give --tension-field position"
_MAX_GROUPS = 200
_ESTABLISHED = 50  # messages, after which a newcomer on the topic cannot unsettle the choice
_LIKE_TENDONS = ("tendon|cable|wire|tension", "cell|spool|winch|motor")


class Tensions(NamedTuple):
    """One sample of the inputs, or why there is none."""

    stamp: int
    values: Sequence[float]
    error: str = ""


class TensionReader:
    """Maps messages by name, and joins those that hold only some of the tendons.

    Args:
        mapping: Field, order, scale and offset. Its owner may replace it.
        topics: Whose values are put end to end, in this order.
        count: How many inputs the arm has, if that is known.
        patience: For which a sample waits for a load cell that is late.
        motor_driven: Whether a JointState's positions are meant where no field is named.
    """

    def __init__(
        self,
        mapping: TensionMap,
        topics: Sequence[str],
        count: int | None = None,
        patience: int = PATIENCE,
        motor_driven: bool = False,
    ) -> None:
        self.notes: dict[str, str] = {}  # what was assumed, by cause
        self.joining = len(topics) > 1  # whether samples and messages are not one to one
        self._mapping, self.topics, self.count = mapping, tuple(topics), count
        self.patience = patience
        self._join, self._motor_driven = Join(patience), motor_driven
        self._held: dict[str, Part] = {}
        self._groups: dict[frozenset[str], tuple[str, ...]] = {}
        self._joints: list[str] = []
        self._first_names: dict[str, list[str]] = {}
        self._first_key: frozenset[str] = frozenset()
        self._split = False  # whether some message holds only a part of the tendons
        self._used = 0

    @property
    def mapping(self) -> TensionMap:
        """Field, order, scale and offset."""
        return self._mapping

    @mapping.setter
    def mapping(self, mapping: TensionMap) -> None:
        self._mapping, self._used = mapping, 0
        self._choose()

    @property
    def joints(self) -> list[str]:
        """Those of a JointState topic that are read, before any order by index."""
        return self._joints

    @property
    def reads_positions(self) -> bool:
        """Whether the inputs are the positions, if the messages are JointStates."""
        field = self._mapping.field
        return field == "position" if field else self._motor_driven

    def learn(self, message: Any) -> bool:
        """Take note of a JointState's joints, and return whether they are a new set."""
        key = frozenset(message.name)
        self._first_key = self._first_key or key
        self.joining = self.joining or bool(key and key != self._first_key)
        if key in self._groups or len(self._groups) >= _MAX_GROUPS:
            return False
        if key and len(self._numbers(message, JOINT_STATE)) == len(key) == len(message.name):
            self._groups[key] = tuple(message.name)
            self._choose()
        return key in self._groups

    def add(self, topic: str, kind: str, message: Any, stamp: int, clock: int) -> list[Tensions]:
        """Return the samples that a message completes.

        Args:
            topic: One of the topics.
            kind: The message's type, such as ``sensor_msgs/msg/JointState``.
            message: From rclpy or rosbags.
            stamp: Its stamp; 0 to take ``clock``.
            clock: The time of its receipt.
        """
        window, stamp = (SAME_STAMP, stamp) if stamp else (SAME_RECEIPT, clock)
        samples = self._add(topic, kind, message, stamp, clock, window)
        if kind != JOINT_STATE or self._mapping.field or self._motor_driven:
            return samples
        return [
            Tensions(each.stamp, [], f"the joints' efforts are NaN; {FOR_PULLS}")
            if each.values and all(map(math.isnan, each.values))
            else each
            for each in samples
        ]

    def _add(
        self, topic: str, kind: str, message: Any, stamp: int, clock: int, window: int
    ) -> list[Tensions]:
        try:
            if len(self.topics) > 1:
                self._join.add(topic, stamp, clock, self._named(topic, kind, message), window)
            elif kind == JOINT_STATE and len(message.name):
                return self._add_joints(message, stamp, clock, window)
            elif kind in CELL_FIELDS or kind == JOINT_STATE:
                return [Tensions(stamp, self._mapping.apply(self._values(kind, message)))]
            else:
                return [Tensions(stamp, self._mapping.extract(message, kind))]
        except InputError as error:
            return [Tensions(stamp, [], str(error))]
        return self.release()

    def release(self, before: float = 0) -> list[Tensions]:
        """Return the samples that are due. What was received ``before`` waits no longer."""
        streams = self.topics if len(self.topics) > 1 else self._joints
        due = len(self.topics) > 1 or self._split
        return list(self._samples(streams, before)) if due else []

    def _samples(self, streams: Sequence[str], before: float) -> Iterator[Tensions]:
        for parts in self._join.release(streams, before):
            stamp = next(iter(parts.values())).stamp
            self._held.update(parts)
            if parts.keys().isdisjoint(streams):
                continue
            try:
                held = [self._held_at(stream, stamp).value for stream in streams]
                values = [value for _, some in held for value in some]
                names = [name for some, _ in held for name in some]
                yield Tensions(stamp, self._mapping.apply(values, names))
            except InputError as error:
                yield Tensions(stamp, [], str(error))

    def _held_at(self, stream: str, stamp: int) -> Part:
        part = self._held.get(stream)
        if part is None:
            raise InputError(f"nothing has come from {stream} up to this stamp")
        if abs(stamp - part.stamp) > max(MAX_LATE, 3 * part.interval):
            raise InputError(f"{stream} has fallen silent, or stamps by another clock")
        return part

    def _add_joints(self, message: Any, stamp: int, clock: int, window: int) -> list[Tensions]:
        values, names = self._numbers(message, JOINT_STATE), list(message.name)
        if names == self._joints and len(values) == len(names) and not self._split:
            self._used += 1
            return [Tensions(stamp, self._mapping.apply(values, names))]
        new = self.learn(message)
        if len(self._groups) >= _MAX_GROUPS and frozenset(names) not in self._groups:
            raise InputError(f"the topic has had over {_MAX_GROUPS} different sets of joints")
        if len(values) != len(names) or len(set(names)) < len(names):
            if self._joints and set(names).isdisjoint(self._joints) and self._groups:
                return []  # another device, which does not fill this field
            if values:
                return [Tensions(stamp, self._mapping.apply(values, names))]
            field = self._mapping.field or ("position" if self._motor_driven else "effort")
            advice = "--tension-field names another field" if field == "position" else FOR_PULLS
            raise InputError(f"the joints {listing(names)} have no {field}; {advice}")
        if (missing := self._why_no_joints()) and not new:
            raise InputError(missing)
        self._used += 1
        if not missing and not self._split:
            if set(names).isdisjoint(self._joints):
                return []
            values = [values[names.index(name)] for name in self._joints]
            return [Tensions(stamp, self._mapping.apply(values, self._joints))]
        for name, value in zip(names, values, strict=True):
            if name in self._joints or not self._joints:
                self._join.add(name, stamp, clock, ([name], [value]), window)
        return [] if missing else self.release()

    def _why_no_joints(self) -> str:
        known = list(dict.fromkeys(name for group in self._groups.values() for name in group))
        if not self._joints:
            wanted = f"the {self.count} tendons" if self.count else "the tendons"
            return f"the joints are {listing(known)}; name {wanted} in order with --tendon-order"
        absent = [name for name in self._joints if name not in known]
        return f"tendon_order names '{absent[0]}', and the topic has {known}" if absent else ""

    def _choose(self) -> None:
        self._choose_joints()
        joints = set(self._joints)
        self._split = any(key & joints and not key >= joints for key in self._groups)

    def _choose_joints(self) -> None:
        order, groups = self._mapping.order, list(self._groups.values())
        self.notes.pop("joints", None)
        if not groups or (order and all(isinstance(entry, str) for entry in order)):
            self._joints = list(map(str, order)) if groups else []
            return
        if order and len(groups) == 1:  # indices count in the first message
            self._joints = list(groups[0])
            return
        found = tendon_joints(groups, None if order else self.count)
        self._joints = found or (self._joints if self._used >= _ESTABLISHED else [])
        others = sorted({name for group in groups for name in group} - set(self._joints))
        unsorted = in_series(self._joints) not in ([], self._joints)
        if self._joints and (others or unsorted):
            self.notes["joints"] = (
                f"took the joints {listing(self._joints)} for the tendons, in this order"
                + f", and not {listing(others)}" * bool(others)
                + "; --tendon-order says which they are"
            )

    def _named(self, topic: str, kind: str, message: Any) -> tuple[list[str], list[float]]:
        """Return one topic's names and values, a JointState's in the order of its first."""
        values = self._values(kind, message)
        if kind != JOINT_STATE or len(names := list(message.name)) != len(values):
            return [topic] * len(values), values
        first = self._first_names.setdefault(topic, names)
        if not set(first) <= set(names):
            raise InputError(f"{topic} had the joints {listing(first)}, and now {listing(names)}")
        return first, [values[names.index(name)] for name in first]

    def _numbers(self, message: Any, kind: str) -> list[float]:
        if kind == JOINT_STATE and self._motor_driven and not self._mapping.field:
            return list(message.position.tolist())
        return self._mapping.values(message, kind)

    def _values(self, kind: str, message: Any) -> list[float]:
        if self._mapping.field or kind not in CELL_FIELDS:
            return self._numbers(message, kind)
        value = message
        for step in CELL_FIELDS[kind].split("."):
            value = child(value, step, "tension")
        if not hasattr(value, "z"):
            return [float(value)]
        in_use = [axis for axis in (value.x, value.y, value.z) if axis]
        if len(in_use) > 1:
            self.notes["axis"] = (
                "a load cell reports a force on several axes; took z for the tension."
                f" --tension-field {CELL_FIELDS[kind]}.z says which it is"
            )
        return [float(in_use[0] if len(in_use) == 1 and "axis" not in self.notes else value.z)]


def tendon_joints(groups: Sequence[Sequence[str]], count: int | None = None) -> list[str]:
    """Return the tendons' joints in order, or nothing if the names leave a doubt.

    A message that holds just the tendons gives their order. Those of several publishers, or among
    other joints, are sorted by their number.

    Args:
        groups: The names in each kind of message on the topic, as they first came.
        count: How many inputs the arm has, if that is known.
    """
    names = list(dict.fromkeys(name for group in groups for name in group))
    if len(groups) == 1 or any(len(group) == len(names) for group in groups):
        whole = max(groups, key=len)
        choices = [list(whole)]
    else:
        choices = [in_series(names)]
    for words in _LIKE_TENDONS:
        like = [name for name in names if re.search(words, name, re.IGNORECASE)]
        if like:
            choices.append(
                in_series(like) or next((list(g) for g in groups if {*g} == {*like}), [])
            )
            if words == _LIKE_TENDONS[0] and len(like) > 1 and {*like} != {*choices[0]}:
                choices.reverse()
            break
    else:
        families = [[name for name in names if stem(name) == each] for each in {*map(stem, names)}]
        sets = {frozenset(each): in_series(each) or list(each) for each in (*families, *groups)}
        fitting = [each for each in sets.values() if len(each) == count]
        if len(groups) > 1 and len(fitting) == 1:
            choices += fitting
    return next((each for each in choices if each and count in (None, len(each))), [])
