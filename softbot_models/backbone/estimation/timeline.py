"""The latest steps of a stream with their measurements, so that a late one can redo them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from softbot_models.backbone.estimation.corrector import Corrector, Snapshot
from softbot_models.backbone.estimation.kalman.belief import Measurement, Transition
from softbot_models.common import Array


@dataclass(slots=True)
class _Step:
    """One step with all that it started from."""

    index: int
    inputs: Array
    zeros: Array | None
    before: Snapshot


class FinalStep(NamedTuple):
    """A step that no late measurement can redo any more."""

    move: Transition  # corrected
    before: Snapshot
    after: Snapshot
    measurements: Sequence[Measurement]


class Timeline:
    """Files each measurement under the step in which it was taken, and redoes the steps since.

    So the result does not depend on the order in which measurements arrive.

    Args:
        state: (n,) before the first step.
        length: The number of steps that can be redone.
    """

    def __init__(self, state: Array, length: int) -> None:
        self._length = length
        self.restart(state)

    def restart(self, state: Array) -> None:
        """Forget all steps and measurements, and count the steps anew from a state (n,)."""
        self.now = Snapshot(state)  # after the last step
        self.index = 0  # of that step
        self.redo_from: int | None = None  # the first step that has got a measurement too late
        self._counted = 0  # the last step whose glitches were counted
        self._steps: deque[_Step] = deque()
        self._measurements: dict[int, list[Measurement]] = {}

    def file(self, index: int, measurement: Measurement, alone: bool, thinned: bool) -> None:
        """Keep a measurement for a step, which may have been taken or still be to come.

        Args:
            index: Of the step, from 1.
            measurement: Of any sensor.
            alone: Whether it replaces that sensor's others in the step.
            thinned: Whether only the one of them counts that was taken last.
        """
        due, (fraction, name) = [measurement], measurement[:2]
        if others := self._measurements.get(index):
            if thinned and any(each.name == name and each.fraction > fraction for each in others):
                return
            due += (each for each in others if not ((alone or thinned) and each.name == name))
            due.sort(key=lambda each: each[:2])
        self._measurements[index] = due
        if index <= self.index:
            self.redo_from = min(index, self.redo_from or index)

    def retire(self) -> FinalStep | None:
        """Make room for another step, and return the one that goes if the filter ran in it."""
        if len(self._steps) < self._length:
            return None
        step, after = self._steps.popleft(), self._steps[0].before
        measurements = self._measurements.pop(step.index, ())
        if not (step.before.estimate or after.estimate):
            return None
        move = Transition(step.index, step.inputs, step.before.state, after.state)
        return FinalStep(move, step.before, after, measurements)

    def take(self, corrector: Corrector, inputs: Array, zeros: Array | None) -> int:
        """Take the next step as ``Corrector.step`` does, and return the number of its glitches."""
        self.index += 1
        self._steps.append(step := _Step(self.index, inputs, zeros, self.now))
        return self._taken(corrector, step)

    def redo(self, corrector: Corrector) -> int:
        """Take the steps since ``redo_from`` again, and return the number of new glitches."""
        assert self.redo_from is not None
        count, self.redo_from = min(self.index + 1 - self.redo_from, len(self._steps)), None
        self.now, glitches = self._steps[-count].before, 0
        for back in range(-count, 0):
            step = self._steps[back]
            step.before = self.now
            glitches += self._taken(corrector, step)
        return glitches

    def revise(self, change: Callable[[Snapshot], Snapshot]) -> None:
        """Change the present snapshot, and each from which a step could be redone."""
        self.now = change(self.now)
        for step in self._steps:
            step.before = change(step.before)

    def drop(self, unwanted: Callable[[Measurement], bool]) -> None:
        """Forget some measurements, and redo no step for those that have come so far."""
        self.redo_from = None
        for due in self._measurements.values():
            due[:] = [each for each in due if not unwanted(each)]

    def _taken(self, corrector: Corrector, step: _Step) -> int:
        index, due = step.index, self._measurements.get(step.index, ())
        self.now = now = corrector.step(step.before, index, step.inputs, due, step.zeros)
        if now.glitches is None or index <= self._counted:
            return 0
        self._counted = index
        return now.glitches
