"""The inputs' stamps held against the node's clock, and the sensors' against those, in ns."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from softbot_models.common import InputError
from softbot_models.recordings.samples import MAX_LATE

_FROZEN = 0.3  # s of arriving messages with one stamp; a 40 Hz /clock repeats one for 0.025 s
_PAUSE = 0.1  # s; the most that the wait for one message counts, so that a pause is no freeze
_MAX_OFFSET = 0.5  # s between stamp and clock, which is the monitor's default timeout
_LASTING = 1.0  # s for which an offset must last, since a replay's /clock may lead or trail
_YEAR = 3.15e7  # s
_NO_CLOCK = "use_sim_time is set and nothing arrives on /clock"
_ADVICE = "set the parameter receive_time to use the time of receipt"
_LASTING_LEAD = 200_000_000  # ns of both topics' stamps, for which a lead must last
_KEPT = 5000  # messages


class InputClock:
    """Chooses the time at which a message counts, and explains stamps that cannot be used."""

    def __init__(self) -> None:
        self.unstamped = 0
        self.last_was_unstamped = False
        self.warning = ""  # why the stamps are off the node's clock, if they are
        self._stamp, self._wall = -1, 0.0
        self._frozen_for = 0.0
        self._on_time_at: float | None = None

    def stamp_of(self, stamp: int, now: int, wall: float, receive_time: bool) -> int:
        """Return a message's own stamp, or the time of receipt if it has none or that is asked for.

        Args:
            stamp: The header's stamp; 0 for none.
            now: The node's time; 0 under simulated time before the first /clock.
            wall: A steady clock, in s.
            receive_time: Ignore the header's stamp.

        Raises:
            InputError: Time stands still, so the message would freeze the model.
        """
        self.last_was_unstamped = not stamp and not receive_time
        self.unstamped += not stamp
        own = bool(stamp) and not receive_time
        stamp = stamp if own else now
        waited, self._wall = min(wall - self._wall, _PAUSE), wall
        self._frozen_for = self._frozen_for + waited if stamp == self._stamp else 0.0
        self._stamp = stamp
        if not stamp:
            raise InputError(f"it counts at the time of receipt, but {_NO_CLOCK}")
        if self._frozen_for > _FROZEN:
            raise InputError(
                f"its stamp, {stamp / 1e9:.3f} s, repeats and does not advance; {_ADVICE}"
                if own
                else "it counts at the time of receipt, and /clock has stopped"
            )
        if self._on_time_at is None or abs(now - stamp) <= _MAX_OFFSET * 1e9:
            self._on_time_at = wall
        self.warning = _explain_offset(stamp, now) if wall - self._on_time_at > _LASTING else ""
        return stamp


def _explain_offset(stamp: int, now: int) -> str:
    if not now:
        return _NO_CLOCK
    behind = (now - stamp) / 1e9
    if behind > _YEAR:
        return (
            f"the stamps are near {stamp / 1e9:.0f} s, as from a clock that counts since boot, or"
            f" from a bag without use_sim_time; {_ADVICE}"
        )
    side = "behind" if behind > 0 else "ahead of"
    return f"the stamps are {abs(behind):.1f} s {side} this node's clock; {_ADVICE}"


class SensorClock:
    """Holds back a sensor's messages whose stamps are far ahead of the tensions'.

    Tensions that were held up, or that come slowly, catch up with such messages, which are then
    used. A clock that is ahead keeps its lead while both topics go on, and they are dropped.

    Args:
        lag: The sensor's fitted latency in s, which may itself be a lead of its clock.
    """

    def __init__(self, lag: float) -> None:
        self.waiting: deque[tuple[int, Sequence[float]]] = deque(maxlen=_KEPT)
        self.lead = 0.0  # s by which the clock was found to be ahead; 0 if it is not
        self._limit = MAX_LATE + round(max(lag, 0.0) * 1e9)
        self._tensions = 0  # the stamp of the last
        self._first: int | None = None  # of the first message that was held back since then
        self._since: tuple[int, int] | None = None  # of tensions and sensor, as the lead began

    def holds(self, stamp: int, values: Sequence[float]) -> bool:
        """Return whether a message is too far ahead to use now, and if so keep it."""
        if stamp - self._tensions <= self._limit:
            self._since, self._first, self.lead = None, None, 0.0
            while self.waiting and self.waiting[-1][0] > stamp:  # the clock was put right
                self.waiting.pop()
            return False
        if self._first is None:
            self._first = stamp
        self.waiting.append((stamp, values))
        return True

    def advance(self, stamp: int) -> list[tuple[int, Sequence[float]]]:
        """Take the tensions' next stamp, and return the messages that need wait no longer.

        With a ``lead``, they are wrongly stamped and not to be used.
        """
        self._tensions, due = stamp, []
        if (first := self._first) is not None:
            self._first = None
            if first - stamp <= self._limit:
                self._since, self.lead = None, 0.0
            elif self._since is None:
                self._since = stamp, first
            elif min(stamp - self._since[0], first - self._since[1]) >= _LASTING_LEAD:
                self.lead = (first - stamp) / 1e9
        while self.waiting and (self.lead or self.waiting[0][0] <= stamp + self._margin()):
            due.append(self.waiting.popleft())
        return due

    def _margin(self) -> int:
        """While a lead is under suspicion, messages wait until their own stamp."""
        return 0 if self._since else self._limit
