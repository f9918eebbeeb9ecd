"""Reading an arm's topics in a bag as samples."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

from softbot_models.common import InputError
from softbot_models.recordings.bags.bag import Bag, Topic, open_bag
from softbot_models.recordings.bags.commands import OWN_TYPE, command_topic, command_values
from softbot_models.recordings.bags.sensors import SensorSamples
from softbot_models.recordings.episode import COMMANDS
from softbot_models.recordings.markers import seen_turns
from softbot_models.recordings.messages.bodies import POSE_ARRAY, TF_MESSAGE
from softbot_models.recordings.messages.fields import (
    TensionMap,
    header_frame,
    header_stamp,
    marker_values,
    pose_turns,
    pose_values,
    transform_values,
    twist_values,
)
from softbot_models.recordings.messages.join import PATIENCE
from softbot_models.recordings.messages.marker_reader import MarkerReader, MarkerSample
from softbot_models.recordings.messages.repeats import repeat_note
from softbot_models.recordings.messages.tension_reader import Tensions
from softbot_models.recordings.options import METRES, ReadOptions
from softbot_models.recordings.samples import MARKERS, MAX_LATE, PLATE, TENSIONS, TWIST, Sample
from softbot_models.recordings.selection.labels import find_label, listing
from softbot_models.recordings.selection.topic_choice import choose, refusal
from softbot_models.recordings.selection.topics import (
    arm_topics,
    left_out,
    tension_reader,
    transform_topics,
)
from softbot_models.recordings.streams import ORIENTATIONS, sensor_streams

__all__ = ["bag_samples", "choose", "refusal"]
OTHER_CLOCK = 3600 * 10**9  # between a stamp and its receipt, which no fault of a clock explains
_MAX_DELAY = 2 * 10**9  # beyond another topic's, which no transport explains
_IN_STEP = 50_000_000  # between two topics' delays that leave no doubt
_ENOUGH = 100  # messages of a topic


def bag_samples(
    path: Path, options: ReadOptions, any_lead: bool = False, commands: bool = False
) -> Iterator[Sample]:
    """Yield the arm's samples in the order of their receipt. A zero stamp becomes that time.

    With ``any_lead``, a topic is also put right if its clock is off by less than hours. With
    ``commands``, the drive's commands come too, stamped as recorded.
    """
    with open_bag(path, options.msg_path) as bag:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # reading the messages gives the same ones
            reader = _BagReader(bag, options, any_lead, commands)
        for note in reader.notes:
            warnings.warn(f"{path}: {note}", stacklevel=2)
        yield from reader.samples()
        for note in reader.closing_notes():
            warnings.warn(f"{path}: {note}", stacklevel=2)


class _BagReader:
    """One pass through a bag. Times are in ns."""

    def __init__(self, bag: Bag, options: ReadOptions, any_lead: bool, commands: bool) -> None:
        self._bag, self._options = bag, options
        chosen = arm_topics(bag, options)
        self._topics, self._names = dict(chosen.roles), chosen.markers.names
        streams = {name: self._topics.pop(name) for name in sensor_streams(chosen.roles)}
        streams |= {ORIENTATIONS: [chosen.orientations]} if chosen.orientations else {}
        tensions, markers = (chosen.roles.get(role, ()) for role in (TENSIONS, MARKERS))
        self._commands = command_topic(bag, tensions, options) if commands else None
        self._tensions = tension_reader(bag, tensions, options)
        self._sensors = SensorSamples(streams, self._tensions, options)
        self._markers = MarkerReader([t.name for t in markers], self._names, options.marker_field)
        self._markers.factor = METRES[options.length_unit or "m"]
        self._understood: set[str] = set()
        self._is_marker: dict[str, bool] = {}  # for each frame on /tf
        self._errors: dict[str, str] = {}
        self._failed = 0  # samples of markers
        self.notes = [chosen.markers.note] * bool(chosen.markers.note) + list(chosen.notes)
        if len(tensions) > 1 and not options.tension_topics:
            cells = listing([topic.name for topic in tensions])
            self.notes.append(f"took {cells} for the tendons; --tension-topic says which they are")
        by_reason: dict[str, list[str]] = {}
        for entry in left_out(bag, chosen, options) if options.markers else ():
            if entry.maybe_markers:
                by_reason.setdefault(entry.reason, []).append(entry.topic.name)
        start = "left out" if markers else "no markers were read; left out"
        self.notes += [f"{start} {listing(names)}: {why}" for why, names in by_reason.items()]
        self._clocks: dict[str, ShiftedClock] = {}
        if not options.receive_time and (timed := [*tensions, *markers]):
            heads = (
                (name, self._stamp(message), clock)
                for name, clock, message in bag.messages(timed)
                if not hasattr(message, "transforms") or self._stamp(message)  # else not markers
            )
            shifts, notes = clock_shifts(heads, {t.name: t.messages for t in timed}, any_lead)
            self._clocks = {name: ShiftedClock(shift) for name, shift in shifts.items()}
            self.notes += notes
        self._sensor_clocks: dict[str, ShiftedClock] = {}
        if tensions and not options.receive_time:
            for _, topic in self._sensors.topics.values():
                self._find_clock(topic, tensions[0], any_lead)

    def _find_clock(self, sensor: Topic, inputs: Topic, any_lead: bool) -> None:
        """Put a sensor on the inputs' clock. It has no say in which clock that is."""
        pair = (inputs, sensor)
        heads = (
            (name, header_stamp(each), clock) for name, clock, each in self._bag.messages(pair)
        )
        shifts, _ = clock_shifts(heads, {t.name: t.messages for t in pair}, any_lead)
        shift = shifts.get(sensor.name, 0) - shifts.get(inputs.name, 0)
        if shift:
            self.notes.append(
                f"the stamps of {sensor.name} are {abs(shift) / 1e9:.3f} s off those of"
                f" {inputs.name}, going by the times of receipt; moved them onto that clock. Live,"
                " synchronise the clocks or set receive_time"
            )
        if inputs.name in self._clocks:
            shift += self._clocks[inputs.name].shift
        if shift:
            self._sensor_clocks[sensor.name] = ShiftedClock(shift)

    def samples(self) -> Iterator[Sample]:
        options, tensions, markers = self._options, self._tensions, self._markers
        topics = [topic for each in self._topics.values() for topic in each]
        roles = {t.name: (role, t.type) for role, each in self._topics.items() for t in each}
        if told := self._commands:
            topics.append(told)
        sensors = self._sensors
        topics += [topic for _, topic in sensors.topics.values()]
        trees = {t.name: t for t in transform_topics(self._bag) if options.transforms}
        shift, clock, stamped = None, 0, not options.receive_time
        plain: dict[str, Callable[[Any], Sequence[float]]] = {}
        for name, received, message in self._bag.messages({*topics, *trees.values()}):
            role, kind = roles.get(name, ("", ""))
            try:
                if told and name == told.name:
                    yield self._of_commands(told.type, message, max(received + (shift or 0), 0))
                    if not role:
                        continue
                if name in sensors.topics:
                    yield from self._of_sensor(name, message, received, shift)
                    if not role:
                        continue
                if name in plain:
                    stamp = header_stamp(message) if stamped else 0
                    frame = message.header.frame_id
                    clock = max(received + shift, 0) if shift else received
                    values = plain[name](message)
                    yield Sample(role, stamp or clock, clock, values, frame)
                    if role == MARKERS and (turns := pose_turns(message)):
                        yield from self._of_turns(
                            seen_turns(values, turns), stamp or clock, clock, frame
                        )
                    continue
                stamp = header_stamp(message) if stamped else 0
                if kind == TF_MESSAGE:
                    stamp = self._stamp(message) if stamped else 0
                    markers.stamp_shift = 0 if stamped else None
                if name in self._clocks:
                    stamp = self._clocks[name].moved(stamp, received)
                    if kind == TF_MESSAGE:
                        markers.stamp_shift = self._clocks[name].shift
                if shift is None and role and (stamp or kind != TF_MESSAGE):
                    shift = self._recorder_shift(stamp, received)
                clock = max(received + shift, 0) if shift else received
                if name in trees:
                    yield from _transforms(name, message, clock, stamped)
                if tensions.joining or markers.joining:
                    yield from self._waiting(clock - PATIENCE, clock)
                if role == TENSIONS:
                    plain = plain if TENSIONS in self._understood else self._plain_readers()
                    completed = tensions.add(name, kind, message, stamp, clock)
                    if sensors.among_inputs:
                        yield from sensors.load_cells(name, kind, message, stamp, clock)
                    for inputs in completed:
                        yield self._of_tensions(inputs, clock)
                elif role == MARKERS:
                    for seen in markers.add(name, kind, message, stamp, clock):
                        yield from self._of_markers(seen, clock)
                elif role in (TWIST, PLATE):
                    twist = role == TWIST
                    values = twist_values(message.twist) if twist else pose_values(message.pose)
                    yield Sample(role, stamp or clock, clock, values, header_frame(message))
            except AttributeError as error:
                raise InputError(f"the type of {name} is not the standard one: {error}") from None
        yield from self._waiting(math.inf, clock)

    def closing_notes(self) -> list[str]:
        """Return what reading has shown, or raise if a stream gave nothing that can be used."""
        for role in (TENSIONS, MARKERS):
            error = self._errors.get(role, "no message can be read" * (role == TENSIONS))
            if role in self._topics and role not in self._understood and error:
                raise InputError(f"{self._topics[role][0].name}: {error}")
        if absent := self._markers.why_incomplete():
            raise InputError(absent)
        notes = [*self._tensions.notes.values(), *self._markers.notes.values()]
        notes += [repeat_note(f"the body {name}", n) for name, n in self._markers.repeats.items()]
        if self._failed:
            notes.append(f"left out {self._failed} samples of markers: {self._errors[MARKERS]}")
        if TENSIONS in self._errors:
            notes.append(f"some tensions cannot be used: {self._errors[TENSIONS]}")
        if COMMANDS in self._errors:
            notes.append(f"some commands cannot be used: {self._errors[COMMANDS]}")
        return [*notes, *self._sensors.closing_notes()]

    def _plain_readers(self) -> dict[str, Callable[[Any], Sequence[float]]]:
        """Return a short way for our own types, where nothing is to be mapped, joined or moved."""
        tensions, markers = (self._topics.get(role, ()) for role in (TENSIONS, MARKERS))
        readers: dict[str, Callable[[Any], Sequence[float]]] = {}
        if self._clocks or [topic.type for topic in markers] not in ([], [POSE_ARRAY]):
            return readers
        if [t.type for t in tensions] == [OWN_TYPE] and self._options.tensions == TensionMap():
            readers[tensions[0].name] = lambda message: message.tensions.tolist()
            if markers and not self._names:
                factor = self._markers.factor
                readers[markers[0].name] = lambda message: marker_values(message, factor)
        return readers

    def _waiting(self, before: float, clock: int) -> Iterator[Sample]:
        for seen in self._markers.release(before):
            yield from self._of_markers(seen, clock)
        yield from self._sensors.waiting(before, clock)
        for inputs in self._tensions.release(before):
            yield self._of_tensions(inputs, clock)

    def _of_tensions(self, inputs: Tensions, clock: int) -> Sample:
        if inputs.error:
            self._errors[TENSIONS] = inputs.error
        else:
            self._understood.add(TENSIONS)
        return Sample(TENSIONS, inputs.stamp, clock, inputs.values)

    def _of_commands(self, kind: str, message: Any, clock: int) -> Sample:
        stamp = 0 if self._options.receive_time else header_stamp(message)
        try:
            values = command_values(message, kind, self._topics[TENSIONS][0].type, self._options)
        except InputError as error:
            self._errors[COMMANDS], values = str(error), []
        return Sample(COMMANDS, stamp, clock, values)

    def _of_markers(self, seen: MarkerSample, clock: int) -> Iterator[Sample]:
        if seen.error:
            self._errors[MARKERS], self._failed = seen.error, self._failed + 1
        else:
            self._understood.add(MARKERS)
        yield Sample(MARKERS, seen.stamp, clock, seen.values, seen.frame_id)
        yield from self._of_turns(seen.orientations, seen.stamp, clock, seen.frame_id)

    def _of_turns(self, turns: Sequence[float], stamp: int, clock: int, frame: str) -> list[Sample]:
        wanted = turns and not self._options.no_orientations
        return [Sample(ORIENTATIONS, stamp, clock, turns, frame)] if wanted else []

    def _of_sensor(
        self, topic: str, message: Any, received: int, shift: int | None
    ) -> list[Sample]:
        """``shift`` is that of the times of receipt; None before the arm's first message."""
        stamp = 0 if self._options.receive_time else header_stamp(message)
        if topic in self._sensor_clocks:
            stamp = self._sensor_clocks[topic].moved(stamp, received)
        if shift is None and stamp and abs(stamp - received) > OTHER_CLOCK:
            shift = stamp - received
        return self._sensors.add(topic, message, stamp, max(received + (shift or 0), 0))

    def _stamp(self, message: Any) -> int:
        """Return a message's stamp; on /tf, that of the first marker in it."""
        for each in getattr(message, "transforms", ()):
            if (frame := each.child_frame_id) not in self._is_marker:
                self._is_marker[frame] = any(find_label(name, [frame]) for name in self._names)
            if self._is_marker[frame]:
                return header_stamp(each)
        return header_stamp(message)

    def _recorder_shift(self, stamp: int, received: int) -> int:
        """Return what brings the times of receipt onto the stamps' clock."""
        if stamp <= 0 or abs(stamp - received) <= OTHER_CLOCK:
            return 0
        text = "its stamps and its receive times are on different clocks; using the stamps'"
        warnings.warn(f"{self._bag.path}: {text}", stacklevel=2)
        return stamp - received


def _transforms(topic: str, message: Any, clock: int, stamped: bool) -> Iterator[Sample]:
    for each in message.transforms:
        stamp, frames = stamped * header_stamp(each), (header_frame(each), each.child_frame_id)
        yield Sample(topic, stamp or clock, clock, transform_values(each), *frames)


def clock_shifts(
    heads: Iterable[tuple[str, int, int]], counts: Mapping[str, int], any_lead: bool
) -> tuple[dict[str, int], list[str]]:
    """Return what to add to the stamps of each topic that is on another clock, and warnings.

    A topic's delay is receipt - stamp. The topic with the smallest sets the clock. Another is
    moved onto it if its stamps are over 0.25 s ahead of their receipt and of that topic's, or over
    2 s behind. A smaller difference may be transport or a real lag, and stays.

    Args:
        heads: Topic, stamp (0 for none) and receipt of the messages; only the first are taken.
        counts: Each topic's messages. The others are compared with the first one's at the same
            moment, since a simulation's clock drifts from the recorder's.
        any_lead: If false, only a clock that is hours off is moved.
    """
    anchor, latest = next(iter(counts)), None
    delays: dict[str, list[tuple[int, int]]] = {topic: [] for topic in counts}
    needed = {topic: min(count, _ENOUGH) for topic, count in counts.items() if topic != anchor}
    early: dict[str, int] = {}
    for topic, stamp, clock in heads if needed else ():
        early[topic] = delay = clock - stamp if stamp else 0
        latest = delay if topic == anchor else latest
        if latest is None:
            continue
        for each, own in early.items():
            if each in needed or not delays[each]:
                delays[each].append((own, own - latest))
            if each in needed and (
                abs(own - latest) < _IN_STEP or len(delays[each]) >= needed[each]
            ):
                del needed[each]
                if abs(own - latest) < _IN_STEP:
                    delays[each] = delays[each][-1:]
        early = {}
        if not needed:
            break
    usual = {t: [median_low(v) for v in zip(*d, strict=True)] for t, d in delays.items() if d}
    shifts, notes = {}, []
    reference = min(usual, key=lambda topic: abs(usual[topic][0]), default="")
    for topic, (delay, relative) in usual.items():
        behind = relative - usual[reference][1]
        lead = min(-behind, -delay)
        text = (
            f"the stamps of {topic} are {abs(behind) / 1e9:.3f} s"
            f" {'behind' if behind > 0 else 'ahead of'} those of {reference}"
        )
        if abs(behind) > OTHER_CLOCK or (any_lead and (behind > _MAX_DELAY or lead > MAX_LATE)):
            shifts[topic] = behind
            notes.append(
                f"{text}, going by the times of receipt; moved them onto that clock. Live,"
                " synchronise the clocks or set receive_time"
            )
        elif any_lead and lead > _IN_STEP:
            notes.append(f"{text}, and were kept; if that is a clock's offset, give --receive-time")
    return shifts, notes


class ShiftedClock:
    """Moves one topic's stamps, and finds the shift anew when its device restarts."""

    def __init__(self, shift: int) -> None:
        self.shift = shift
        self._stamp = self._clock = 0

    def moved(self, stamp: int, clock: int) -> int:
        """Return a stamp on the common clock, given the time of its receipt."""
        if not stamp:
            return 0
        if stamp < self._stamp - MAX_LATE and clock >= self._clock:
            self.shift += (clock - self._clock) - (stamp - self._stamp)
        self._stamp, self._clock = stamp, clock
        return max(stamp + self.shift, 1)
