"""The predictor's subscriptions to the load cells and the IMUs of its model. Stamps are in ns."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import sensor_msgs.msg

from softbot_models.nodes.support.follower import Follower
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.parameters.input_settings import as_parameters
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.recordings.messages.imu_reader import ImuReader
from softbot_models.recordings.messages.load_cell_reader import EffortReader, LoadCellReader
from softbot_models.recordings.messages.tension_reader import TensionReader, Tensions
from softbot_models.recordings.selection.topic_choice import readable
from softbot_models.recordings.streams import LOAD_CELLS, imu_number

_QUIET_TICKS = 4  # without a message, after which a sample waits no longer for a silent cell
_Use = Callable[[str, int, Sequence[float]], None]


class SensorInput(ABC):
    """One sensor's topics.

    Args:
        node: Which subscribes.
        predictor: Counts what is refused.
        name: The sensor's.
        use: Gets that name, a stamp and the values of each sample.
    """

    def __init__(
        self, node: Shell[PredictorSettings], predictor: Predictor, name: str, use: _Use
    ) -> None:
        self._node, self._name, self._use = node, name, use
        self._intake = predictor.intakes[name]
        self._followers: dict[str, Follower] = {}

    @property
    def has_publisher(self) -> bool:
        """Whether samples are to be expected."""
        return self._is_on and any(each.has_publisher for each in self._followers.values())

    def catch_up(self) -> None:
        """Take the messages that wait."""
        for follower in self._followers.values():
            follower.catch_up()

    def warning(self) -> str:
        """Return what was assumed or is wrong. A default topic may well have no publisher."""
        problems = [
            follower.why_silent
            for topic, follower in self._followers.items()
            if not follower.has_publisher
            and (topic != self._name or not follower.why_silent.startswith("nobody"))
        ]
        texts = "; ".join(filter(None, (*problems, *self._notes())))
        return f"{self._name}: {texts}" if texts and self._is_on else ""

    @abstractmethod
    def _notes(self) -> Iterable[str]:
        """Return what the reader has to say."""

    @property
    def _is_on(self) -> bool:
        return self._name not in self._node.settings.off

    def _stamp_of(self, message: Any) -> int:
        return 0 if self._node.settings.receive_time else header_stamp(message)


class ImuInput(SensorInput):
    """An IMU, on the topic of its own name or at its place in ``imu_topics``."""

    def __init__(
        self, node: Shell[PredictorSettings], predictor: Predictor, name: str, use: _Use
    ) -> None:
        super().__init__(node, predictor, name, use)
        self._reader, named, number = ImuReader(), node.settings.imu_topics, imu_number(name)
        for topic in named[number - 1 : number] if named else (name,):
            if topic != "none":
                self._followers[topic] = node.follow(sensor_msgs.msg.Imu, topic, self._on_message)

    def _notes(self) -> Iterable[str]:
        return [self._reader.note]

    def _on_message(self, message: Any) -> None:
        stamp = self._stamp_of(message) or self._node.now()
        if (values := self._reader.add(message, stamp)) and self._is_on:
            self._use(self._name, stamp, values)


class LoadCellInput(SensorInput):
    """The load cells, on topics of their own or else as the efforts of the inputs' JointState.

    Args:
        inputs: The reader of the inputs.
        patience: For which a sample waits for a cell that is late.
    """

    def __init__(
        self,
        node: Shell[PredictorSettings],
        predictor: Predictor,
        use: _Use,
        inputs: TensionReader,
        patience: int,
    ) -> None:
        super().__init__(node, predictor, LOAD_CELLS, use)
        settings, arm, self._quiet = node.settings, predictor.model.arm, 0
        topics = settings.load_cell_topics or (LOAD_CELLS,)
        count = len(arm.tendons) if arm else None
        self._reader = LoadCellReader(settings.load_cell_map, topics, count, patience)
        self._efforts = EffortReader(settings.load_cell_map, inputs)
        self._followers = {
            topic: node.follow(
                None,
                topic,
                partial(self._on_message, topic),
                accepts=lambda name: readable(name, settings.load_cell_field),
            )
            for topic in topics
            if topic != "none"
        }

    def efforts(self, topic: str, kind: str, message: Any, stamp: int, now: int) -> list[Tensions]:
        """Return the samples in a message that the inputs' reader has just taken."""
        if self._node.settings.load_cell_topics or self.has_publisher or not self._is_on:
            return []
        return self._read(self._efforts, topic, kind, message, stamp, now)

    def tick(self) -> None:
        """Release what has waited in vain."""
        self._quiet += 1
        if self._quiet == _QUIET_TICKS:
            self._pass_on(self._valid(self._reader.release(math.inf)))

    def _notes(self) -> Iterable[str]:
        return self._reader.notes.values()

    def _on_message(self, topic: str, message: Any) -> None:
        if self._is_on:
            self._quiet, kind = 0, self._followers[topic].type_name
            times = self._stamp_of(message), self._node.now()
            self._pass_on(self._read(self._reader, topic, kind, message, *times))

    def _read(self, reader: LoadCellReader | EffortReader, *message: Any) -> list[Tensions]:
        if reader.mapping is not (mapping := self._node.settings.load_cell_map):
            reader.mapping = mapping
        return self._valid(reader.add(*message))

    def _valid(self, samples: list[Tensions]) -> list[Tensions]:
        for sample in samples:
            if sample.error:
                self._intake.refuse(as_parameters(sample.error))
        return [sample for sample in samples if not sample.error]

    def _pass_on(self, samples: list[Tensions]) -> None:
        for stamp, values, _ in samples:
            self._use(LOAD_CELLS, stamp, values)
