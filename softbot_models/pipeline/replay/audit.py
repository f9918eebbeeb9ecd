"""Whether a replay has ground for a verdict: what it judged, and what it ignored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.state import State
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.bags.bag import Topic
from softbot_models.recordings.markers import visible
from softbot_models.recordings.samples import MARKERS, PLATE, TENSIONS, TWIST, Sample
from softbot_models.recordings.selection.topics import LeftOut

MOST, NEXT_TO_NOTHING = 0.5, 0.1  # shares of a stream's messages
_NEARLY_ALL = 0.9
_WITHOUT_MARKERS = "To replay without them, give --marker-topic none"


class Ignored(NamedTuple):
    """Messages of one stream that had no effect on the result."""

    stream: str
    messages: int
    reason: str


class Audit:
    """Counts what goes into a replay and what comes out.

    An input is judged if its status is not STALE and it continues a run. The first input of a run,
    or after a STALE status, does not count: the arm's state before it is only assumed.
    """

    def __init__(self, replay: Replay) -> None:
        self.judged = 0
        self._replay = replay
        self._lead = TENSIONS if replay.monitor.settings.include_arm else TWIST
        self._read: Counter[str] = Counter()
        self._chosen: Mapping[str, Topic] = {}
        self._left_out: Sequence[LeftOut] = ()
        self._hidden = self._restarts = self._repeats = self._run = 0
        self._restarted = False
        self._last: Status | None = None
        self._stale: Counter[Reason] = Counter()
        self._stale_texts: dict[Reason, str] = {}

    @property
    def inputs(self) -> int:
        """The number of recorded inputs that were to be judged, without repeats of a stamp."""
        return self._recorded(self._lead) - self._repeats

    def set_topics(self, chosen: Mapping[str, Topic], left_out: Sequence[LeftOut]) -> None:
        """Take the ``survey`` of a bag."""
        self._chosen, self._left_out = chosen, left_out

    def counted(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Pass on the recording's samples."""
        for sample in samples:
            self._read[sample.topic] += 1
            if sample.topic == MARKERS and not (sample.values and 0 < abs(sample.values[-1]) < 1e3):
                self._hidden += not sample.values or visible(sample.values) is None
            yield sample

    def add(self, message: State | Status) -> None:
        """Take the replay's next output."""
        if isinstance(message, State):
            self._restarted = message.reset_count != self._run and self._lead == TENSIONS
            self._restarts += self._restarted
            self._run = message.reset_count
            return
        last, self._last = self._last, message
        if message.level == Level.STALE:
            self._stale[message.reason] += 1
            self._stale_texts[message.reason] = message.message
        elif last and last.level != Level.STALE and not self._restarted:
            self._repeats += message.stamp == last.stamp
            self.judged += message.stamp != last.stamp

    def failures(self, least: float, time_hint: str) -> list[str]:
        """Return why the run cannot pass, whatever its alarms.

        ``least`` is the share of the inputs that must have been judged. ``time_hint`` says how to
        correct this recording's time.
        """
        failures = []
        if not self.judged or self.judged < least * self.inputs:
            failures.append(
                f"{self.judged} of {self.inputs + self._repeats} inputs were judged: "
                + "; ".join(self._causes(time_hint))
            )
        predictor = self._replay.predictor
        if self._lead == TENSIONS and not predictor.sensors.states:
            failures += [
                f"the recorded {name} corrected no state: {self._why_unused(name)}. To replay"
                " without it, list it in sensors_off"
                for name in predictor.intakes
                if self._read[name] > predictor.intakes[name].blank
                and name not in predictor.settings.off
            ]
        if self._lead == TENSIONS and MARKERS not in predictor.settings.off:
            if self._recorded(MARKERS) and self._marker_share() < NEXT_TO_NOTHING:
                why = self._why_markers_unused()
                failures.append(f"the recorded markers were ignored: {why}. {_WITHOUT_MARKERS}")
            failures += [
                f"the markers on {each.topic.name} were ignored: {each.reason}. {_WITHOUT_MARKERS}"
                for each in self._left_out
                if each.lost_markers
            ]
        return failures

    def ignored(self) -> list[Ignored]:
        """Return what the recording holds and the replay did not use."""
        predictor, around = self._replay.predictor, self._replay.monitor.surroundings
        tallies = {
            TENSIONS: predictor.tensions,
            MARKERS: predictor.markers,
            TWIST: around.twists,
            PLATE: around.poses,
            **{name: intake.tally for name, intake in predictor.intakes.items()},
        }
        entries = []
        for role, tally in tallies.items():
            entries += [
                Ignored(role, self._recorded(role) - self._read[role], "they cannot be read"),
                Ignored(role, tally.refused, f"they were dropped, the last because {tally.reason}"),
            ]
        for name in sorted(predictor.settings.off.intersection(predictor.sensors.names)):
            listed = name in predictor.settings.sensors_off
            why = "it is in sensors_off" if listed else "use_markers is false"
            entries.append(Ignored(name, self._read[name], why))
        for name, count in predictor.sensors.unknown.items():
            entries.append(Ignored(name, count, "the model was fitted without this sensor"))
        for name, intake in predictor.intakes.items():
            offered = intake.tally.accepted
            if (share := self._share(name, offered)) < _NEARLY_ALL:
                entries.append(Ignored(name, round(offered * (1 - share)), self._why_unused(name)))
        if MARKERS not in predictor.settings.off:
            entries.append(Ignored(MARKERS, self._hidden, "every marker in them is hidden"))
            offered = self._read[MARKERS] - self._hidden - predictor.markers.refused
            if offered > 0 and (share := self._marker_share(offered)) < _NEARLY_ALL:
                entries.append(Ignored(MARKERS, round(offered * (1 - share)), self._why_no_fit()))
        entries += [Ignored(e.topic.name, e.topic.messages, e.reason) for e in self._left_out]
        return [entry for entry in entries if entry.messages > 0]

    def _recorded(self, role: str) -> int:
        return max(self._read[role], self._chosen[role].messages if role in self._chosen else 0)

    def _causes(self, time_hint: str) -> list[str]:
        tensions, causes = self._replay.predictor.tensions, []
        if self._restarts:
            causes.append(f"the model restarted {self._restarts} times, at gaps or jumps in time")
        for reason, count in self._stale.most_common(2):
            causes.append(f"{count} statuses are STALE ({self._stale_texts[reason]})")
        if self._repeats:
            causes.append(f"{self._repeats} repeat the stamp before them")
        timing = self._restarts + self._repeats + self._stale[Reason.OLD_INPUT]
        timing += self._stale[Reason.FUTURE_INPUT]
        if tensions.refused and self._lead == TENSIONS:
            causes.append(tensions.sentence())
        if unreadable := self._recorded(self._lead) - self._read[self._lead]:
            causes.append(f"{unreadable} cannot be read")
        if timing > NEXT_TO_NOTHING * self.inputs:
            causes.append(time_hint)
        return causes or ["the recording is too short"]

    def _marker_share(self, messages: int | None = None) -> float:
        """Return the corrected states, as a share of those that the markers could correct."""
        if messages is None:
            messages = self._recorded(MARKERS) - self._hidden
        return self._share(MARKERS, messages)

    def _share(self, name: str, messages: int) -> float:
        predictor = self._replay.predictor
        return predictor.sensors.states[name] / max(min(messages, predictor.tensions.accepted), 1)

    def _why_unused(self, name: str) -> str:
        predictor = self._replay.predictor
        tally, fault = predictor.intakes[name].tally, predictor.sensors.last_fault.get(name)
        if tally.refused > tally.accepted:
            return tally.sentence()
        return fault or "its stamps are not those of the tensions"

    def _why_markers_unused(self) -> str:
        markers, recorded = self._replay.predictor.markers, self._recorded(MARKERS)
        if self._read[MARKERS] < MOST * recorded:
            return "they cannot be read"
        if markers.refused >= MOST * recorded:
            return markers.sentence()
        return "all are hidden" if self._hidden == recorded else self._why_no_fit()

    def _why_no_fit(self) -> str:
        corrected = self._replay.predictor.sensors.states[MARKERS]
        return (
            f"they corrected {corrected} states. They fit no shape of the arm in this frame,"
            " unit and order, or their stamps are not those of the tensions"
        )
