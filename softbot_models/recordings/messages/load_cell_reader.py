"""From a lab's messages to the load cells beside a motor drive, live or in a bag. Times: ns."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from softbot_models.recordings.messages.fields import TensionMap, of_load_cells
from softbot_models.recordings.messages.join import PATIENCE, Part
from softbot_models.recordings.messages.tension_reader import (
    FOR_PULLS,
    JOINT_STATE,
    TensionReader,
    Tensions,
)

_HOLD = 1.5  # of a cell's own intervals, for which its reading stands beside those of the others


class LoadCellReader(TensionReader):
    """Reads load cells as tensions are read, except that a silent one is NaN and the rest go on.

    Args:
        mapping: Field, order, scale and offset. Its owner may replace it.
        topics: Whose values are put end to end, in this order.
        count: How many tendons the arm has, if that is known.
        patience: For which a sample waits for a cell that is late.
    """

    def add(self, topic: str, kind: str, message: Any, stamp: int, clock: int) -> list[Tensions]:
        """Return the samples that a message completes; the arguments are a ``TensionReader``'s."""
        return self._worded(super().add(topic, kind, message, stamp, clock))

    def release(self, before: float = 0) -> list[Tensions]:
        """Return the samples that are due. What was received ``before`` waits no longer."""
        return self._worded(super().release(before))

    def _worded(self, samples: list[Tensions]) -> list[Tensions]:
        for cause, note in self.notes.items():
            self.notes[cause] = of_load_cells(note)
        return [
            each._replace(error=of_load_cells(each.error.removesuffix(f"; {FOR_PULLS}")))
            if each.error
            else each._replace(values=[v if math.isfinite(v) else math.nan for v in each.values])
            for each in samples
            if each.error or any(map(math.isfinite, each.values))
        ]

    def _held_at(self, stream: str, stamp: int) -> Part:
        part = self._held.get(stream) or Part(0, 0, 0, 0, ([stream], [math.nan]))
        if abs(stamp - part.stamp) <= max(part.window, _HOLD * min(part.interval, PATIENCE)):
            return part
        names, values = part.value
        return part._replace(value=(names, [math.nan] * len(values)))


class EffortReader(LoadCellReader):
    """Takes the efforts of the JointState whose positions are the inputs as their load cells.

    A drive without load cells leaves them empty, NaN or zero. That is no fault, and gives nothing.
    If the mapping names a field, the cells are taken from there, in any type of the inputs.

    Args:
        mapping: Scale and offset. Without an order of its own, it has that of the inputs.
        inputs: Their reader, which gets each message first.
    """

    def __init__(self, mapping: TensionMap, inputs: TensionReader) -> None:
        super().__init__(mapping, inputs.topics, inputs.count, inputs.patience)
        self._inputs, self._given, self._filled = inputs, mapping, False
        self._basis: tuple[Any, ...] = ()

    @property
    def mapping(self) -> TensionMap:
        """Field, order, scale and offset, as they were given."""
        return self._given

    @mapping.setter
    def mapping(self, mapping: TensionMap) -> None:
        self._given = mapping

    def add(self, topic: str, kind: str, message: Any, stamp: int, clock: int) -> list[Tensions]:
        """Return the samples that a message completes; the arguments are a ``TensionReader``'s."""
        inputs = self._inputs
        if self._given.field:
            self._follow_inputs()
            return super().add(topic, kind, message, stamp, clock)
        if kind != JOINT_STATE or not inputs.reads_positions or not len(message.effort):
            return []
        if (
            len(message.name)
            and len(self.topics) == 1
            and {*inputs.joints}.isdisjoint(message.name)
        ):
            return []
        if not self._filled:
            names = list(message.name)
            self._filled = any(
                effort and math.isfinite(effort)
                for at, effort in enumerate(message.effort)
                if not inputs.joints or at >= len(names) or names[at] in inputs.joints
            )
        self._follow_inputs()
        samples = super().add(topic, kind, message, stamp, clock) if self._filled else []
        return [each for each in samples if not each.error or self._given != TensionMap()]

    def _follow_inputs(self) -> None:
        order = self._inputs.mapping.order
        if (basis := (self._given, order, self._inputs.joints)) != self._basis:
            self._basis = basis
            self._mapping = replace(self._given, order=self._given.order or order)
            self._choose()

    def _choose_joints(self) -> None:
        named = [entry for entry in self._given.order if isinstance(entry, str)]
        self._joints = named or self._inputs.joints
