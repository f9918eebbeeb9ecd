"""Markers whose driver has lost them, and repeats their last position."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from operator import eq

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array
from softbot_models.pipeline.state import State

_LOOK = 100_000_000  # ns between two comparisons with the model; a shorter repeat is no fault
_DOUBT = 350_000_000  # ns for which a marker that stopped dead is left out without proof
_RESPONSE = 200_000_000  # ns, beyond the model's lag, in which an arm answers its inputs
_LEAST_STEP = 2e-4  # m from one message to the next, from which a marker cannot stop dead
_LEAST_NOISE = 1e-5  # m; a simulated arm comes to rest by far smaller steps
_LEAST_MOVE = 3e-3  # m, well above what rounding hides
_LEAST_CHANGE = 0.005  # of an input's range


@dataclass(slots=True)
class _Repeat:
    """One marker, since it began to repeat."""

    since: int
    stopped_dead: bool
    frozen: bool = False
    miss: float = math.inf  # m, its least distance from the estimate
    start: State | None = None  # the estimate when it began


class FrozenMarkers:
    """Hides markers that repeat bit for bit while the arm moves.

    Rounded or simulated markers of an arm at rest repeat too. So a marker is frozen only if the
    estimate has moved away from it, or if the inputs have changed enough to move it. One that
    stops dead, out of motion or noise, is hidden at once, so that it cannot hold the estimate back.

    Args:
        history: The latest states, oldest first. Its owner keeps it up to date.
    """

    def __init__(self, history: deque[State]) -> None:
        self.frozen: list[int] = []  # from 0
        self.misled = False  # whether one of them was used before it was found; its owner clears it
        self._history = history
        self._messages: deque[Sequence[float]] = deque([()], maxlen=3)
        self._repeats: dict[int, _Repeat] = {}
        self._looked = 0

    def screen(
        self, model: BackboneModel, stamp: int, values: Sequence[float], markers: Array
    ) -> bool:
        """Put NaN in place of the markers that are not to be used, and return whether any repeat.

        Args:
            model: With the markers that arrive.
            stamp: Of the message, in ns.
            values: x1, y1, z1, x2, ... as they came.
            markers: The same as (markers, 3) in m in the capture frame; NaN where hidden.
        """
        last = self._messages[-1]
        if not any(map(eq, values[::3], last[::3])):
            self._messages.append(values)
            if self._repeats:
                self._repeats, self.frozen = {}, []
            return False
        same, before = list(map(eq, values, last)), self._repeats
        self._repeats = repeats = {
            index: before.get(index) or _Repeat(stamp, self._stops_dead(index, markers))
            for index, x in enumerate(markers[:, 0].tolist())
            if all(same[3 * index : 3 * index + 3]) and not math.isnan(x)
        }
        self._messages.append(values)
        lasting = {i: repeat for i, repeat in repeats.items() if stamp - repeat.since >= _LOOK}
        if lasting and abs(stamp - self._looked) >= _LOOK and self._history:
            self._looked = stamp
            self._judge(model, stamp, markers, lasting)
        self.frozen = [index for index, repeat in lasting.items() if repeat.frozen]
        for index, repeat in repeats.items():
            if repeat.frozen or (repeat.stopped_dead and stamp - repeat.since < _DOUBT):
                markers[index] = np.nan
        return bool(repeats)

    def _stops_dead(self, index: int, markers: Array) -> bool:
        """Return whether a marker's last two steps show motion, or noise, that cannot just end."""
        path = [values[3 * index : 3 * index + 3] for values in self._messages]
        if len(path) < 3 or not len(path[0]):
            return False
        first, second = np.diff(path, axis=0) * math.hypot(*markers[index]) / math.hypot(*path[2])
        step = min(math.hypot(*first), math.hypot(*second))
        if step > _LEAST_STEP and first @ second > 0:
            return True
        return bool(step > _LEAST_NOISE and first.all() and second.all())

    def _judge(
        self, model: BackboneModel, stamp: int, markers: Array, repeats: dict[int, _Repeat]
    ) -> None:
        places = model.capture.arc_lengths
        repeats = {
            index: repeat
            for index, repeat in repeats.items()
            if not repeat.frozen and (not len(places) or places[index] > 0)
        }
        if not repeats:
            return
        least = max(_LEAST_MOVE, 2 * model.held_out_error)
        misses = np.linalg.norm(model.markers(self._state_at(stamp).state) - markers, axis=1)
        others_move = len(self._repeats) < np.isfinite(misses).sum()
        acting = self._state_at(stamp - _RESPONSE - round(max(model.capture.lag, 0.0) * 1e9))
        moves: dict[int, Array] = {}
        for index, repeat in repeats.items():
            repeat.start = start = repeat.start or self._state_at(repeat.since)
            hidden = repeat.stopped_dead and stamp - repeat.since < _DOUBT
            repeat.miss = min(repeat.miss, misses[index])
            if hidden or others_move:
                repeat.frozen = misses[index] - (0.0 if hidden else repeat.miss) > least
            if not repeat.frozen and acting.stamp > start.stamp:
                if start.stamp not in moves:
                    moves[start.stamp] = _moves_at_rest(model, start, acting.inputs)
                repeat.frozen = moves[start.stamp][index] > least
            self.misled |= bool(repeat.frozen and not hidden)
        if not others_move and any(repeat.frozen for repeat in repeats.values()):
            for repeat in self._repeats.values():  # the whole message is stale
                repeat.frozen = True

    def _state_at(self, stamp: int) -> State:
        """Return the last state up to a stamp, or else the oldest."""
        return next((s for s in reversed(self._history) if s.stamp <= stamp), self._history[0])


def _moves_at_rest(model: BackboneModel, start: State, inputs: Array) -> Array:
    """Return how far (m) each marker goes, as the inputs go slowly from a state's to these."""
    if np.all(np.abs(inputs - start.inputs) <= _LEAST_CHANGE * np.ptp(model.input_range, axis=0)):
        return np.zeros(model.marker_count)
    before, after = model.markers(
        model.system.settle(start.state, np.array([start.inputs, inputs]))
    )
    return np.linalg.norm(after - before, axis=1)
