"""Reading a bag's load cells and IMUs as samples. Times are in ns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from softbot_models.common import InputError
from softbot_models.recordings.bags.bag import Topic
from softbot_models.recordings.messages.fields import header_frame, pose_turns
from softbot_models.recordings.messages.imu_reader import ImuReader
from softbot_models.recordings.messages.load_cell_reader import EffortReader, LoadCellReader
from softbot_models.recordings.messages.tension_reader import TensionReader, Tensions
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.quaternions import unit_turns
from softbot_models.recordings.samples import Sample
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_number


class SensorSamples:
    """One pass through the sensors' topics. A sensor that no flag names never ends it.

    Args:
        streams: The topics of each stream that has any of its own.
        inputs: Their reader. Without a topic of load cells, its messages may hold them.
        options: The flags.

    Attributes:
        topics: By name, each with its stream.
    """

    def __init__(
        self, streams: Mapping[str, Sequence[Topic]], inputs: TensionReader, options: ReadOptions
    ) -> None:
        self.topics = {t.name: (name, t) for name, each in streams.items() for t in each}
        self._options = options
        self._imus = {name: ImuReader() for name in streams if imu_number(name)}
        self._cells: LoadCellReader = EffortReader(options.load_cells, inputs)
        if LOAD_CELLS in streams:
            self._cells = LoadCellReader(options.load_cells, [t.name for t in streams[LOAD_CELLS]])
        wanted = options.markers and options.load_cell_topic != "none"
        self.among_inputs = wanted and LOAD_CELLS not in streams
        self._given: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._errors: dict[str, str] = {}

    def add(self, topic: str, message: Any, stamp: int, clock: int) -> list[Sample]:
        """Return the samples that a message on one of ``topics`` completes; ``stamp`` may be 0."""
        name, own = self.topics[topic]
        try:
            if name == LOAD_CELLS:
                return self.load_cells(topic, own.type, message, stamp, clock)
            if name == ORIENTATIONS:
                values, frame = unit_turns(pose_turns(message)), header_frame(message)
                return [Sample(name, stamp or clock, clock, values, frame)] if values else []
            values = self._imus[name].add(message, stamp or clock)
            return self._counted(
                name, [Tensions(stamp or clock, values, self._imus[name].note)], clock
            )
        except AttributeError as error:
            self._errors[name] = f"the type of {topic} is not the standard one: {error}"
            return []

    def load_cells(
        self, topic: str, kind: str, message: Any, stamp: int, clock: int
    ) -> list[Sample]:
        """Return the load cells that a message of theirs, or of the inputs, completes."""
        return self._counted(LOAD_CELLS, self._cells.add(topic, kind, message, stamp, clock), clock)

    def waiting(self, before: float, clock: int) -> list[Sample]:
        """Return the load cells that were received ``before``, and wait no longer for others."""
        return self._counted(LOAD_CELLS, self._cells.release(before), clock)

    def closing_notes(self) -> Iterator[str]:
        """Yield what reading has shown, or raise if a sensor that a flag names gave nothing."""
        options = self._options
        cells_named = bool(options.load_cell_topic or options.load_cells.field)
        if self._given[LOAD_CELLS] and self.among_inputs and not cells_named:
            yield "took the joints' efforts for load cells; --load-cell-topic none leaves them out"
        yield from self._cells.notes.values()
        sources = {name: f"{name} on {topic}" for topic, (name, _) in self.topics.items()}
        sources.pop(ORIENTATIONS, None)
        if self.among_inputs and (cells_named or LOAD_CELLS in self._errors):
            sources[LOAD_CELLS] = "the load cells beside the inputs"
        for name, source in sources.items():
            why = self._errors.get(name, "it has no finite values")
            if self._failed[name]:
                yield f"left out {self._failed[name]} samples of {source}: {why}"
            elif not self._given[name]:
                if options.load_cell_topic if name == LOAD_CELLS else options.imu_topic:
                    raise InputError(f"{source}: {why}")
                yield f"left out {source}: {why}"

    def _counted(self, name: str, readings: Iterable[Tensions], clock: int) -> list[Sample]:
        samples = []
        for stamp, values, error in readings:
            if error:
                self._errors[name] = error
                self._failed[name] += bool(self._given[name])  # an IMU's filter needs time at first
            elif values:
                self._given[name] += 1
                samples.append(Sample(name, stamp, clock, values))
        return samples
