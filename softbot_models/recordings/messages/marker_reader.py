"""From a capture driver's messages to an arm's markers, live or in a bag. Times are in ns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from softbot_models.common import InputError
from softbot_models.recordings.markers import seen_turns
from softbot_models.recordings.messages.bodies import (
    HIDDEN,
    POSE_ARRAY,
    TF_MESSAGE,
    TrackedBody,
    read_bodies,
)
from softbot_models.recordings.messages.fields import (
    header_frame,
    header_stamp,
    marker_values,
    pose_turns,
)
from softbot_models.recordings.messages.join import PATIENCE, SAME_RECEIPT, Join
from softbot_models.recordings.messages.marker_tracks import Places
from softbot_models.recordings.messages.repeats import Repeats
from softbot_models.recordings.quaternions import NO_TURN
from softbot_models.recordings.selection.labels import (
    base_to_tip,
    find_label,
    frames_name_sensors,
    listing,
    names_body,
)

_MAX_NAMES = 1000
_ABSENT = TrackedBody("", HIDDEN)


class MarkerSample(NamedTuple):
    """One sample of the markers, or why there is none."""

    stamp: int
    values: Sequence[float]  # x1, y1, z1, x2, ... from base to tip; NaN if hidden
    frame_id: str = ""
    error: str = ""
    orientations: Sequence[float] = ()  # x, y, z, w of each, or NaN; nothing if no body has one


class MarkerReader:
    """Puts bodies in order by name, joins those that come apart, and hides those that are lost.

    Args:
        topics: One that lists the bodies, or one for each body from base to tip.
        names: Of the bodies, from base to tip; empty to go by the topics or by their own names.
        field: The path of the markers in a lab's own type.
        patience: For which a sample waits for a body that is late.
    """

    def __init__(
        self,
        topics: Sequence[str],
        names: Sequence[str] = (),
        field: str = "",
        patience: int = PATIENCE,
    ) -> None:
        self.notes: dict[str, str] = {}  # what was assumed or left out, by cause
        self.repeated: list[str] = []  # the bodies that the last sample hid, since they repeat
        self.repeats: Counter[str] = Counter()  # in how many samples each has been
        self.joining = len(topics) > 1  # whether samples and messages are not one to one
        self.factor = 1.0  # by which the positions are multiplied
        self.unit = 1.0  # m, of the positions after that
        self.stamp_shift: int | None = 0  # added to the stamps inside /tf; None to ignore them
        self._topics, self._names, self._field = tuple(topics), tuple(names), field
        self._join, self._repeats = Join(patience), Repeats()
        self._seen: dict[str, None] = {}
        self._order: list[str] = []  # for each marker, its body's name; empty until that is seen
        self._doubt = ""
        self._frames: dict[str, str] = {}  # of each topic, where there are several
        self._own_frames = False  # whether those are only the sensors' names
        self._places: Places | None = Places()  # None once the indices have proved to be labels
        if self.joining:
            self._seen = dict.fromkeys(topics)
            self._order = [find_label(name, topics) or "" for name in names] or list(topics)
            if not any(self._order) and len(names) == len(topics):
                self._order = list(topics)
                self.notes["names"] = (
                    "--marker-names are not in the topics' names; took their order"
                )
            elif not all(self._order):
                raise InputError(self.why_incomplete())

    def add(
        self, topic: str, kind: str, message: Any, stamp: int, clock: int
    ) -> list[MarkerSample]:
        """Return the samples that a message completes.

        Args:
            topic: One of the topics.
            kind: The message's type, such as ``geometry_msgs/msg/PoseStamped``.
            message: From rclpy or rosbags.
            stamp: Its stamp; 0 to take ``clock``.
            clock: The time of its receipt.
        """
        stamp, frame = stamp or clock, header_frame(message)
        if kind == POSE_ARRAY and not self._names and not self.joining:
            values = marker_values(message, self.factor)
            return [MarkerSample(stamp, values, frame, "", seen_turns(values, pose_turns(message)))]
        try:
            bodies = read_bodies(message, kind, "" if kind == POSE_ARRAY else self._field)
            if len(self._topics) > 1:
                if len(bodies) > 1:
                    raise InputError(f"{topic} has several bodies, and so must be the only topic")
                self._note_frame(topic, frame.strip("/"))
                frame = "" if names_body(frame, topic) else frame
                for body in bodies:
                    self._join.add(topic, stamp, clock, (body, frame), SAME_RECEIPT)
            elif bodies and not bodies[0].name:
                return [self._unnamed(topic, bodies, stamp, frame)]
            elif not self._learn(bodies := self._in_place(bodies)):
                return [MarkerSample(stamp, [], frame, self._doubt)]
            elif kind == TF_MESSAGE or (bodies and bodies[0].source is None):
                self._add_each(bodies, kind, stamp, clock, frame)
            else:
                return [self._sample(stamp, {body.name: body for body in bodies}, frame)]
        except InputError as error:
            return [MarkerSample(stamp, [], frame, str(error))]
        return self.release()

    def release(self, before: float = 0) -> list[MarkerSample]:
        """Return the samples that are due. What was received ``before`` waits no longer."""
        samples = []
        for parts in self._join.release(self._order, before):
            stamp = next(iter(parts.values())).stamp
            used = {name: part.value for name, part in parts.items() if name in self._order}
            frames = {frame.strip("/") for _, frame in used.values()} - {""}
            if self._own_frames:
                frames.clear()
            if len(frames) > 1:
                error = f"the markers are in different frames: {listing(sorted(frames))}"
                samples.append(MarkerSample(stamp, [], "", error))
            elif used:
                bodies = {name: body for name, (body, _) in used.items()}
                samples.append(self._sample(stamp, bodies, "".join(frames)))
        return samples

    def why_incomplete(self) -> str:
        """Return which of the names has never come, or nothing."""
        absent = [name for name, body in zip(self._names, self._order, strict=False) if not body]
        if not absent:
            return ""
        return f"--marker-names has {listing(absent)}, but there are only {listing(self._seen)}"

    def _note_frame(self, topic: str, frame: str) -> None:
        if self._frames.get(topic) == frame:
            return
        self._frames[topic] = frame
        self._own_frames = frames_name_sensors(self._frames)
        self.notes.pop("frames", None)
        if self._own_frames and not all(names_body(f, t) for t, f in self._frames.items()):
            self.notes["frames"] = (
                f"each marker topic has a frame of its own ({listing(self._frames.values())}); took"
                " those for the sensors' names, and all positions to be in one frame"
            )

    def _add_each(
        self, bodies: list[TrackedBody], kind: str, stamp: int, clock: int, frame: str
    ) -> None:
        self.joining = True
        for body in bodies:
            if body.name in self._order:
                if kind == TF_MESSAGE:
                    own, frame = header_stamp(body.source), header_frame(body.source)
                    shift = self.stamp_shift
                    stamp = own + shift if own and shift is not None else clock
                self._join.add(body.name, stamp, clock, (body, frame), SAME_RECEIPT)

    def _unnamed(
        self, topic: str, bodies: list[TrackedBody], stamp: int, frame: str
    ) -> MarkerSample:
        """Without names of their own, bodies are numbered from 1."""
        if self._names and all(name.isdecimal() and int(name) for name in self._names):
            places = [int(name) - 1 for name in self._names]
            if max(places) >= len(bodies):
                raise InputError(f"it has {len(bodies)} markers, too few for --marker-names")
            bodies = [bodies[place] for place in places]
        elif self._names and not find_label(self._names[0], [topic]):
            self.notes["names"] = f"{topic} has no names for --marker-names; took its own order"
        values = [v * self.factor for body in bodies for v in body.position]
        return MarkerSample(stamp, values, frame, "", _orientations(values, bodies))

    def _in_place(self, bodies: list[TrackedBody]) -> list[TrackedBody]:
        """Where the indices only count through the list, give each body the one it had before."""
        if not (self._places and bodies and bodies[0].numbered):
            return bodies
        first = 0 if "0" in self._seen or bodies[0].name == "0" else 1
        if any(body.name != str(place) for place, body in enumerate(bodies, first)):
            self._places = None
            return bodies
        sources = self._places.sources([body.position for body in bodies], "" in self._order)
        return [
            bodies[source]._replace(name=str(place))
            for place, source in enumerate(sources, first)
            if source >= 0
        ]

    def _learn(self, bodies: list[TrackedBody]) -> bool:
        """Take up new names, and return whether the markers' order is known."""
        names = [body.name for body in bodies]
        if not all(map(self._seen.__contains__, names)) and len(self._seen) < _MAX_NAMES:
            self._seen.update(dict.fromkeys(names))
            try:
                self._order, self._doubt = self._ordered(), ""
            except InputError as error:
                self._order, self._doubt = [], str(error)
        if twice := [name for name in self._order if name and names.count(name) > 1]:
            raise InputError(f"several bodies have the name {listing(twice)}")
        return not self._doubt

    def _ordered(self) -> list[str]:
        if self._names:
            order = [find_label(name, self._seen) or "" for name in self._names]
            if len(set(order) - {""}) < len(order) - order.count(""):
                raise InputError("--marker-names has a marker twice")
            return order
        if order := base_to_tip(self._seen):
            return order
        raise InputError(
            f"the bodies are {listing(self._seen)}; name the arm's from base to tip with"
            " --marker-names"
        )

    def _sample(self, stamp: int, by_name: dict[str, TrackedBody], frame: str) -> MarkerSample:
        order = self._order or [""] * len(self._names)
        bodies = [by_name.get(name, _ABSENT) for name in order]
        values = [v * self.factor for body in bodies for v in body.position]
        lost = self._repeats.lost(values, self.unit)
        self.repeated = [order[index] for index in lost]
        if lost:
            self.repeats.update(self.repeated)
            values = list(values)
            for index in lost:
                values[3 * index : 3 * index + 3] = HIDDEN
        return MarkerSample(stamp, values, frame, "", _orientations(values, bodies))


def _orientations(values: Sequence[float], bodies: Sequence[TrackedBody]) -> Sequence[float]:
    if all(body.turn is NO_TURN or not any(body.turn[:3]) for body in bodies):
        return ()
    return seen_turns(values, [part for body in bodies for part in body.turn])
