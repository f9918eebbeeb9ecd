"""The last steps and their markers, kept so that late markers can redo them."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from softbot_models.common import Array

Memory = TypeVar("Memory")


class Sighting(NamedTuple):
    """Markers within one step."""

    fraction: float  # of the step, at which they were seen
    markers: Array  # (3 x markers,) m; NaN where hidden


@dataclass(slots=True)
class Step(Generic[Memory]):
    """One model step, with all that it started from."""

    index: int
    inputs: Array
    state: Array
    memory: Memory


class DelayBuffer(Generic[Memory]):
    """Steps count from 1.

    Args:
        length: The number of steps that are kept.
    """

    def __init__(self, length: int) -> None:
        self.index = 0  # of the last step
        self.steps: deque[Step[Memory]] = deque(maxlen=length)
        self.sightings: dict[int, Sighting] = {}  # by the step that ends at or after them
        #: The first step that has got markers since it was taken.
        self.redo_from: int | None = None

    def add_step(self, inputs: Array, state: Array, memory: Memory) -> Step[Memory]:
        """Note the next step."""
        self.index += 1
        if len(self.steps) == self.steps.maxlen:
            self.sightings.pop(self.steps[0].index, None)
        self.steps.append(step := Step(self.index, inputs, state, memory))
        return step

    def add_sighting(self, index: int, sighting: Sighting) -> None:
        """Note markers for a step, past or to come."""
        self.sightings[index] = sighting
        if index <= self.index:
            self.redo_from = min(index, self.redo_from or index)

    def stale_steps(self) -> list[Step[Memory]]:
        """Return the steps that must be taken again, the oldest first."""
        count, self.redo_from = self.index + 1 - (self.redo_from or self.index + 1), None
        return [self.steps[-back] for back in range(min(count, len(self.steps)), 0, -1)]
