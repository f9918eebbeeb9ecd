"""What a replay lists: the changes of the alarm, and the touches."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.state import State
from softbot_models.pipeline.status import Status

MAX_ENTRIES = 10_000
_MAX_SAMPLES = 4096  # of one touch; a longer one is thinned evenly


class Timeline:
    """Each change of level or reason, up to ``MAX_ENTRIES`` of them."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.changes = 0
        self.counts = dict.fromkeys(Level, 0)
        self.peak = 0.0
        self._verdict: tuple[int, int] | None = None
        self.origin = 0  # ns, the first stamp

    def add(self, status: Status) -> None:
        """Take the next status."""
        self.counts[status.level] += 1
        bound = status.forces.bound_force
        self.peak = bound if bound > self.peak else self.peak
        if self._verdict != (status.level, status.reason):
            self.origin = self.origin if self.changes else status.stamp
            self._verdict = (status.level, status.reason)
            self.changes += 1
            if self.changes <= MAX_ENTRIES:
                self.entries.append(
                    {
                        "time": (status.stamp - self.origin) / 1e9,
                        "stamp": status.stamp,
                        "level": status.level.name,
                        "reason": status.reason.name,
                        "bound_force": bound,
                        "message": status.message,
                    }
                )


class _Touch:
    def __init__(self, state: State) -> None:
        self.start = self.end = state.stamp
        self.run = state.reset_count
        self._causes: Counter[Cause] = Counter()
        self._rows: list[list[float]] = []
        self._count, self._stride = 0, 1

    def add(self, load: Load) -> None:
        self._causes[load.cause] += 1
        if self._count % self._stride == 0:
            self._rows.append([*load.force.tolist(), load.arc_length])
        self._count += 1
        if len(self._rows) == _MAX_SAMPLES:
            self._rows, self._stride = self._rows[::2], 2 * self._stride

    def summary(self) -> dict[str, Any]:
        known = [column[np.isfinite(column)] for column in np.array(self._rows).T]
        *force, arc_length = (float(np.median(each)) if len(each) else math.nan for each in known)
        named = [cause for cause, _ in self._causes.most_common() if cause > Cause.UNKNOWN]
        return {
            "start": self.start,
            "end": self.end,
            "force": force,
            "arc_length": arc_length,
            "cause": Cause(named[0] if named else Cause.UNKNOWN).name.lower(),
        }


class Touches:
    """Each unbroken run of states that are touched, up to ``MAX_ENTRIES`` of them.

    A touch has the medians of its forces and arc lengths, and the cause that was named most often.
    """

    def __init__(self) -> None:
        self._ended: list[dict[str, Any]] = []
        self._open: _Touch | None = None

    def add(self, state: State) -> None:
        """Take the next state."""
        if touch := self._open:
            if state.reset_count == touch.run:
                touch.end = state.stamp
            if state.reset_count != touch.run or not state.load.touched:
                self._ended.append(touch.summary())
                self._open = None
        if state.load.touched and len(self._ended) < MAX_ENTRIES:
            self._open = self._open or _Touch(state)
            self._open.add(state.load)

    def entries(self, origin: int) -> list[dict[str, Any]]:
        """Return the touches, with ``start`` and ``end`` in s after the stamp ``origin`` (ns)."""
        touches = [*self._ended, *([self._open.summary()] if self._open else [])]
        return [
            {**touch, **{key: (touch[key] - origin) / 1e9 for key in ("start", "end")}}
            for touch in touches
        ]
