"""Markers whose driver has lost them, and repeats their last position."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array
from softbot_models.pipeline.state import State
from softbot_models.recordings.messages.repeats import LEAST_MOVE, Repeat, Repeats

_LOOK = 100_000_000  # ns between two comparisons with the model; a shorter repeat is no fault
_DOUBT = 350_000_000  # ns for which a marker that stopped dead is left out without proof
_RESPONSE = 200_000_000  # ns, beyond the model's lag, in which an arm answers its inputs
_LEAST_CHANGE = 0.005  # of an input's range


class FrozenMarkers(Repeats):
    """Hides the repeats that the model shows to be lost, which it can even if all markers repeat.

    One is lost if the estimate has moved away from it, or if the inputs have changed enough to move
    it. One that stops dead is hidden at once, so that it cannot hold the estimate back.

    Args:
        states: The latest, oldest first. Their owner keeps them up to date.
    """

    def __init__(self, states: deque[State]) -> None:
        super().__init__()
        self.frozen: list[int] = []  # from 0
        self.misled = False  # whether one of them was used before it was found; its owner clears it
        self._states = states
        self._starts: dict[int, State] = {}  # the estimate at each stamp at which a repeat began
        self._looked = 0

    def screen(
        self,
        model: BackboneModel,
        stamp: int,
        values: Sequence[float],
        scale: float,
        markers: Array,
    ) -> bool:
        """Put NaN in place of the markers that are not to be used, and return whether any repeat.

        Args:
            model: With the markers that arrive.
            stamp: Of the message, in ns.
            values: x1, y1, z1, x2, ... as they came.
            scale: Their unit, in m.
            markers: The same as (markers, 3) in m in the capture frame; NaN where hidden.
        """
        self.frozen, repeats = [], self.follow(values, scale, stamp)
        repeats = repeats and {i: r for i, r in repeats.items() if not math.isnan(markers[i, 0])}
        if not repeats:
            return False
        lasting = {i: repeat for i, repeat in repeats.items() if stamp - repeat.since >= _LOOK}
        if lasting and abs(stamp - self._looked) >= _LOOK and self._states:
            self._looked = stamp
            self._judge(model, stamp, markers, lasting, len(repeats))
        self.frozen = [index for index, repeat in lasting.items() if repeat.lost]
        for index, repeat in repeats.items():
            if repeat.lost or (repeat.stopped_dead and stamp - repeat.since < _DOUBT):
                markers[index] = np.nan
        return True

    def _judge(
        self,
        model: BackboneModel,
        stamp: int,
        markers: Array,
        repeats: dict[int, Repeat],
        count: int,
    ) -> None:
        """Judge the lasting ``repeats``, of ``count`` that there are."""
        places = model.capture.arc_lengths
        repeats = {
            index: repeat
            for index, repeat in repeats.items()
            if not repeat.lost and (not len(places) or places[index] > 0)
        }
        if not repeats:
            return
        least = max(LEAST_MOVE, 2 * model.held_out_error)
        misses = np.linalg.norm(model.markers(self._state_at(stamp).state) - markers, axis=1)
        others_move = count < np.isfinite(misses).sum()
        acting = self._state_at(stamp - _RESPONSE - round(max(model.capture.lag, 0.0) * 1e9))
        moves: dict[int, Array] = {}
        began = {repeat.since for repeat in repeats.values()}
        self._starts = {at: self._starts.get(at) or self._state_at(at) for at in began}
        for index, repeat in repeats.items():
            start = self._starts[repeat.since]
            hidden = repeat.stopped_dead and stamp - repeat.since < _DOUBT
            repeat.least_miss = min(repeat.least_miss, misses[index])
            if hidden or others_move:
                repeat.lost = misses[index] - (0.0 if hidden else repeat.least_miss) > least
            if not repeat.lost and acting.stamp > start.stamp:
                if start.stamp not in moves:
                    moves[start.stamp] = _moves_at_rest(model, start, acting.inputs)
                repeat.lost = moves[start.stamp][index] > least
            self.misled |= bool(repeat.lost and not hidden)
        if not others_move and any(repeat.lost for repeat in repeats.values()):
            for repeat in self._repeats.values():  # the whole message is stale
                repeat.lost = True

    def _state_at(self, stamp: int) -> State:
        """Return the last state up to a stamp, or else the oldest."""
        return next((s for s in reversed(self._states) if s.stamp <= stamp), self._states[0])


def _moves_at_rest(model: BackboneModel, start: State, inputs: Array) -> Array:
    """Return how far (m) each marker goes, as the inputs go slowly from a state's to these."""
    if np.all(np.abs(inputs - start.inputs) <= _LEAST_CHANGE * np.ptp(model.input_range, axis=0)):
        return np.zeros(model.marker_count)
    before, after = model.markers(
        model.system.settle(start.state, np.array([start.inputs, inputs]))
    )
    return np.linalg.norm(after - before, axis=1)
