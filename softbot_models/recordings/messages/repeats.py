"""Bodies that a capture system has lost, and whose last position its driver goes on sending."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from operator import eq

import numpy as np

from softbot_models.common import Array

_HISTORY = 20  # messages from which a marker's resolution is taken
_STOPPED_DEAD = 8  # times its resolution: a last step that rounding does not explain
_LEAST_STEP = 1e-5  # m; a simulated arm comes to rest by far smaller steps
LEAST_MOVE = 3e-3  # m, well above what rounding hides


@dataclass(slots=True)
class Repeat:
    """One marker, since it began to repeat."""

    since: int  # ns
    stopped_dead: bool  # whether it came out of motion or noise that cannot just end
    before: Sequence[float]  # the last message in which it was new
    lost: bool = False
    least_miss: float = math.inf  # m, from where a model has put it since


class Repeats:
    """Follows the markers that repeat bit for bit, in messages x1, y1, z1, x2, ...

    Rounded or simulated markers of an arm at rest repeat too, so one is lost only on evidence that
    the arm moves. ``lost`` takes that from the other markers, and the predictor from its model.
    """

    def __init__(self) -> None:
        self._history: deque[Sequence[float]] = deque([()], maxlen=_HISTORY)
        self._repeats: dict[int, Repeat] = {}

    def follow(self, values: Sequence[float], scale: float, stamp: int = 0) -> dict[int, Repeat]:
        """Take a message in units of ``scale`` m, and return the markers that repeat, from 0."""
        last, earlier, self._repeats = self._history[-1], self._repeats, {}
        if len(last) != len(values):
            self._history.clear()
        elif any(map(eq, values[::3], last[::3])):
            self._repeats = {
                index: earlier.get(index) or Repeat(stamp, self._stopped_dead(index, scale), last)
                for index, step in enumerate(_distances(values, last))
                if step == 0
            }
        self._history.append(values)
        return self._repeats

    def lost(self, values: Sequence[float], scale: float = 1.0) -> list[int]:
        """Do as ``follow``, and return the markers that the others show to be lost.

        Those stopped dead while another went on, or one nearer the base has moved 3 mm since.
        """
        repeats = self.follow(values, scale)
        steps = _distances(values, self._history[-2]) if repeats else ()
        if any(step * scale > _LEAST_STEP for step in steps):
            for index, repeat in repeats.items():
                moves = _distances(values, repeat.before)[:index]
                repeat.lost |= repeat.stopped_dead or any(m * scale > LEAST_MOVE for m in moves)
        return [index for index, repeat in repeats.items() if repeat.lost]

    def _stopped_dead(self, index: int, scale: float) -> bool:
        path = np.array([values[3 * index : 3 * index + 3] for values in self._history])
        steps = np.abs(np.diff(path, axis=0)) * scale
        pace = steps[-2:].max(axis=1).min() if len(steps) > 1 else 0.0  # a single jump is no motion
        if not pace > _LEAST_STEP:
            return False
        # Rounding leaves every step, and every change of step, a multiple of the resolution.
        gaps = np.concatenate([steps, np.abs(np.diff(steps, axis=0))])
        return bool(pace > _STOPPED_DEAD * gaps[gaps > 1e-9].min())


def _distances(values: Sequence[float], others: Sequence[float]) -> list[float]:
    """Return how far each marker has moved; NaN for one that is at the origin, so hidden."""
    pairs = ((values[i : i + 3], others[i : i + 3]) for i in range(0, len(values), 3))
    return [math.dist(a, b) if any(a) and any(b) else math.nan for a, b in pairs]


def hide_repeats(markers: Array) -> list[str]:
    """Hide what repeats while the others move, in (samples, markers, 3) in m, and say which."""
    same = (markers[1:] == markers[:-1]).all(axis=2) & markers[1:].any(axis=2)
    moving = np.isfinite(markers[1:, :, 0]) & ~same
    if not (same.any(axis=1) & moving.any(axis=1)).any():
        return []
    repeats, lost = Repeats(), np.zeros(markers.shape[:2], bool)
    for row, values in enumerate(markers.reshape(len(markers), -1)):
        for index in repeats.lost(values.tolist()):
            lost[row, index] = True
    notes = []
    for index in np.flatnonzero(lost.any(axis=0)).tolist():
        stretch = np.cumsum(~same[:, index])  # the whole repeat goes, also before it was clear
        hidden = same[:, index] & np.isin(stretch, stretch[lost[1:, index]])
        markers[1:][hidden, index] = np.nan
        notes.append(repeat_note(f"marker {index + 1}", int(hidden.sum())))
    return notes


def repeat_note(name: str, count: int) -> str:
    """Return the warning that a marker was hidden in so many samples."""
    return (
        f"{name} repeats its last position in {count} samples while the others move, which is"
        " taken as hidden"
    )
