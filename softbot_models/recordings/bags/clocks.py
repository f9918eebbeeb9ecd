"""Bringing a bag's topics onto one clock, by the times of their receipt. Times are in ns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from statistics import median_low

from softbot_models.recordings.samples import MAX_LATE

OTHER_CLOCK = 3600 * 10**9  # between a stamp and its receipt, which no fault of a clock explains
_MAX_DELAY = 2 * 10**9  # beyond another topic's, which no transport explains
_IN_STEP = 50_000_000  # between two topics' delays that leave no doubt
_ENOUGH = 100  # messages of a topic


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
