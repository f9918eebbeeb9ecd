"""A recording through the predictor's and the monitor's own logic, with no ROS and no waiting."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from softbot_models.backbone import BackboneModel
from softbot_models.pipeline.frames.own_frames import CAPTURE
from softbot_models.pipeline.frames.poses import inverse, pose_of
from softbot_models.pipeline.frames.transforms import PATIENCE, TransformBuffer
from softbot_models.pipeline.merger import Merger
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.replay.scoring import TipError
from softbot_models.pipeline.state import State
from softbot_models.pipeline.status import Status
from softbot_models.recordings.samples import (
    MARKERS,
    MAX_LATE,
    PLATE,
    TENSIONS,
    TF,
    TF_STATIC,
    TWIST,
    Sample,
)

_Item = TypeVar("_Item")
_CHUNK = 512  # samples
_TREES = (TF, TF_STATIC)
_JUDGED = {TENSIONS, TWIST, PLATE, *_TREES}  # any other topic is a sensor's
_MOST_HELD = 20_000  # samples, for a recording whose clock stands still


class Output(NamedTuple):
    """What a node would publish, and the time (ns) on the recording's clock."""

    clock: int
    message: State | Status


class Replay:
    """The two nodes, with the parameters of each by name. ``start_at_rest`` defaults to true."""

    def __init__(
        self,
        model: BackboneModel,
        predictor: Mapping[str, Any] | None = None,
        monitor: Mapping[str, Any] | None = None,
    ) -> None:
        self.predictor = Predictor(model, PredictorSettings().changed(predictor or {}))
        self.monitor = Monitor(model, MonitorSettings(start_at_rest=True).changed(monitor or {}))
        self.tip_error = TipError(model, self.predictor.settings.marker_scale)
        self._clock = 0  # of the last state
        settings = self.predictor.settings
        if model.mechanics and settings.publish_tf:  # the one broadcast frame a plate may be in
            pose = pose_of(inverse(model.capture.capture_from_base))
            name = settings.tf_prefix + CAPTURE
            self.monitor.surroundings.transforms.add(settings.frame_id, name, 0, pose, True)

    def run(self, samples: Iterable[Sample]) -> Iterator[Output]:
        """Yield the outputs in order, in memory that does not grow.

        Each stage takes a chunk of samples at a time. So shapes and energies are computed in
        batches, and a stage's code stays in the processor's cache.
        """
        read = chain.from_iterable(_chunks(samples))
        for chunk in _chunks(self._merged(_transforms_first(read))):
            done = list(map(self._predict, chunk))
            for sample, state in done:
                if state:
                    self.tip_error.follow(state)
                elif sample.topic == MARKERS:
                    self.tip_error.observe(sample)
            yield from list(self._judge([each for each in done if each[0].topic in _JUDGED]))

    def _predict(self, sample: Sample) -> tuple[Sample, State | None]:
        """Return the sample, with markers in the capture frame, and the state that it gave."""
        if sample.topic == TENSIONS:
            return sample, self.predictor.push(sample.stamp, sample.values, False)
        if sample.topic == MARKERS:
            placed = self.predictor.observe(sample.stamp, sample.values, sample.frame_id)
            return sample if placed is sample.values else sample._replace(values=placed), None
        if sample.topic in _TREES:
            _add_transform(self.predictor.transforms, sample)
        elif sample.topic not in _JUDGED:
            self.predictor.measure(sample.topic, sample.stamp, sample.values, sample.frame_id)
        return sample, None

    def _merged(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        with_arm = self.monitor.settings.include_arm
        sensors = self.predictor.sensors.names
        others = (*sensors, TWIST, PLATE) if with_arm else sensors
        mergers = [Merger(TENSIONS, others, self.predictor.settings.merge_window)]
        awaited = [others]
        if not with_arm:
            mergers.append(Merger(TWIST, [PLATE], self.monitor.settings.merge_window))
            awaited.append((PLATE,))
        merged = {TENSIONS, TWIST, PLATE, *sensors}
        for sample in samples:
            if sample.topic not in merged:
                yield sample
                continue
            which = int(sample.topic in (TWIST, PLATE) and not with_arm)
            mergers[which].add(sample.topic, sample.stamp, sample)
            yield from mergers[which].release(awaited[which])
        for merger in mergers:
            yield from merger.release(())

    def _judge(self, done: list[tuple[Sample, State | None]]) -> Iterator[Output]:
        monitor = self.monitor
        states = self.predictor.read_out([state for _, state in done if state])
        ready = zip(states, monitor.measure(states), strict=True)
        for sample, advanced in done:
            statuses = []
            if advanced:
                state, measure = next(ready)
                self.tip_error.published(state)
                yield Output(sample.clock, state)
                if monitor.settings.include_arm:
                    rewound, self._clock = sample.clock < self._clock - MAX_LATE, sample.clock
                    statuses = monitor.judge(state.stamp, state, sample.clock, measure, rewound)
            elif sample.topic == TENSIONS:
                statuses = monitor.expire(sample.clock) if monitor.settings.include_arm else []
            elif sample.topic in _TREES:
                _add_transform(monitor.surroundings.transforms, sample)
            else:
                monitor.surroundings.add(sample.topic, sample.stamp, sample.values, sample.frame_id)
                if sample.topic == TWIST and not monitor.settings.include_arm:
                    statuses = monitor.judge(sample.stamp, None, sample.clock)
            for status in statuses:
                yield Output(sample.clock, status)


def _chunks(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    rest = iter(items)
    while chunk := list(islice(rest, _CHUNK)):
        yield chunk


def _transforms_first(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Let a transform overtake the samples just before it, which a live node would hold back."""
    held: deque[Sample] = deque()
    for sample in samples:
        while held and (abs(sample.clock - held[0].clock) > PATIENCE or len(held) > _MOST_HELD):
            yield held.popleft()
        if sample.topic in _TREES:
            yield sample
        else:
            held.append(sample)
    yield from held


def _add_transform(buffer: TransformBuffer, sample: Sample) -> None:
    static = sample.topic == TF_STATIC
    buffer.add(sample.frame_id, sample.child_frame_id, sample.stamp, sample.values, static)
