"""The touches that a replay lists."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.pipeline.replay.timeline import MAX_ENTRIES
from softbot_models.pipeline.state import State

_MAX_SAMPLES = 4096  # of one touch; a longer one is thinned evenly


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
