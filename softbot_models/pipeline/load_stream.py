"""When the predictor sends a state's load, and how the monitor finds it again. Stamps are in ns.

A load goes just before its state, with the same stamp. Both ends know when one is due, so the
monitor can tell a load that was not sent from one that is late or lost.
"""

from __future__ import annotations

from collections import deque

from softbot_models.backbone.estimation.load import NO_MARKERS, Cause, Load
from softbot_models.pipeline.state import Mode, State

LOADS = "external_load"
#: Stands in for a load that was due and has not come.
LOST = Load(
    cause=Cause.UNKNOWN,
    message=f"the state's {LOADS} is missing, so a touch may go unreported; check that topic",
)
_WATCHED_PERIOD = 8_000_000  # between loads that report nothing: each state's, up to 125 Hz
_IDLE_PERIOD = 100_000_000  # the same without sensors
_SAME_PASS = 1_000_000_000  # stamps further apart may be of different passes of a loop
_KEPT = 4000
_OVERDUE = f"that is the last that {LOADS} said, and a newer one is overdue"


def _is_due(state: State, last_stamp: int, last: Load) -> bool:
    """Return whether a state comes with a load, whatever that says, given the last one sent."""
    if last.touched or last.cause:
        return True
    period = _WATCHED_PERIOD if state.mode == Mode.CORRECTED else _IDLE_PERIOD
    return not 0 <= state.stamp - last_stamp < period


class LoadSchedule:
    """The predictor's end."""

    def __init__(self) -> None:
        self._stamp, self._last = -_IDLE_PERIOD, NO_MARKERS

    def sends(self, state: State) -> bool:
        """Take the next state, and return whether its load is to be published."""
        load = state.load
        changed = load.touched or load.cause or load.watched != self._last.watched
        if not (changed or _is_due(state, self._stamp, self._last)):
            return False
        self._stamp, self._last = state.stamp, load
        return True


class LoadInbox:
    """The monitor's end. Loads and states each arrive in order, but either may be ahead."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[int, Load]] = deque(maxlen=_KEPT)
        self._stamp, self._last = -_IDLE_PERIOD, NO_MARKERS

    def add(self, stamp: int, load: Load) -> None:
        """Take a load that has arrived."""
        self._waiting.append((stamp, load))

    def awaits(self, state: State, always: bool) -> bool:
        """Return whether a state's load may be on its way, and could change the verdict.

        Args:
            state: The next one to be judged.
            always: Whether every state comes with a load, as under simulated time.
        """
        if not (always or self._needed(state)):
            return False
        return not any(0 <= stamp - state.stamp < _SAME_PASS for stamp, _ in self._waiting)

    def joined(self, state: State) -> State:
        """Return the next state with its load. One that is overdue never reads as all clear."""
        for _ in range(self._count_up_to(state)):
            self._stamp, self._last = self._waiting.popleft()
        load = self._last
        if self._stamp != state.stamp and self._needed(state):
            reported = load.touched or load.cause
            load = load._replace(message=f"{load.message}; {_OVERDUE}") if reported else LOST
        return state if load is state.load else state._replace(load=load)

    def _count_up_to(self, state: State) -> int:
        """Return how many of the waiting loads were sent before a state."""
        count, before = 0, self._stamp
        rewound = state.stamp < before
        for index, (stamp, _) in enumerate(self._waiting, 1):
            if rewound and stamp >= before:  # left over from the last pass
                before = stamp
                continue
            if 0 <= state.stamp - stamp < _SAME_PASS:
                if stamp < before <= state.stamp and not self._needed(state):  # of the next pass
                    break
                count = index
            if 0 <= stamp - state.stamp < _SAME_PASS:
                break
            before, rewound = stamp, False
        return count

    def _needed(self, state: State) -> bool:
        last = self._last
        matters = state.mode == Mode.CORRECTED or last.touched or last.cause
        return bool(matters) and _is_due(state, self._stamp, last)
