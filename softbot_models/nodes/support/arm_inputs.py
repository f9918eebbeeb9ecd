"""The predictor's subscriptions to its inputs and its sensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.msg import TendonTensions
from softbot_models.nodes.support.follower import Follower
from softbot_models.nodes.support.inlet import Inlet
from softbot_models.nodes.support.marker_inputs import MarkerInputs
from softbot_models.nodes.support.sensor_inputs import ImuInput, LoadCellInput, SensorInput
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.parameters.input_settings import as_parameters
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.recordings.messages.marker_reader import MarkerSample
from softbot_models.recordings.messages.tension_reader import TensionReader
from softbot_models.recordings.samples import MARKERS, TENSIONS
from softbot_models.recordings.selection.topic_choice import readable
from softbot_models.recordings.streams import LOAD_CELLS, imu_number


class ArmInputs:
    """Turns messages into samples. Stamps are in ns.

    Args:
        node: Which subscribes.
        predictor: Gets the load cells and the IMUs, and counts what is refused.
        on_tensions: Gets a stamp and the inputs in the arm's order.
        on_markers: Gets each sample of markers, with their orientations.
    """

    def __init__(
        self,
        node: Shell[PredictorSettings],
        predictor: Predictor,
        on_tensions: Callable[[int, Sequence[float]], None],
        on_markers: Callable[[MarkerSample], None],
    ) -> None:
        self._node, self._predictor = node, predictor
        self._use_tensions, self._use_markers = on_tensions, on_markers
        settings, count = node.settings, predictor.model.input_limits().shape[1]
        topics = settings.tension_topics or (TENSIONS,)
        self._markers = MarkerInputs(node, self._on_markers)
        self._reader = TensionReader(
            settings.tension_map,
            topics,
            count,
            self._markers.patience,
            predictor.model.motor_driven,
        )
        self._tensions: dict[str, Follower] = {
            topic: node.follow(
                TendonTensions if topic == TENSIONS else None,
                topic,
                partial(self._on_tensions, topic),
                accepts=lambda name: readable(name, settings.tension_field),
            )
            for topic in topics
        }
        self._sensors: dict[str, SensorInput] = {
            name: ImuInput(node, predictor, name, self._add_measurement)
            for name in filter(imu_number, predictor.intakes)
        }
        self._cells = None
        if LOAD_CELLS in predictor.intakes:
            self._sensors[LOAD_CELLS] = self._cells = LoadCellInput(
                node, predictor, self._add_measurement, self._reader, self._markers.patience
            )
        self._inlet = Inlet(node, TENSIONS, {MARKERS: self._markers, **self._sensors}, self._use)

    def tick(self) -> None:
        """Release what has waited in vain."""
        self._markers.tick()
        if self._cells:
            self._cells.tick()
        self._inlet.tick()

    def health(self) -> Health:
        """Return the predictor's diagnostics, with what the graph says about its inputs."""
        followers = list(self._tensions.values())
        silent = next((each for each in followers if not each.has_publisher), followers[0])
        hint = "; name its field in tension_field" * silent.wrong_type
        health = self._predictor.health(silent.why_silent + hint)
        warnings = self._reader.notes | self._markers.warnings()
        for name, sensor in self._sensors.items():
            if text := sensor.warning():
                warnings[f"{name} topic"] = text
        if not warnings:
            return health
        return health._replace(
            level=Level.WARN if health.level == Level.OK else health.level,
            cause=" ".join([health.cause, *warnings]),
            message="; ".join([health.message, *map(as_parameters, warnings.values())]),
        )

    def _on_tensions(self, topic: str, message: Any) -> None:
        self._add_tensions(topic, message)
        if len(self._tensions) == 1 and (backlog := self._tensions[topic].backlog()):
            self._markers.catch_up()
            for sensor in self._sensors.values():
                sensor.catch_up()
            for waiting in backlog:
                self._add_tensions(topic, waiting)

    def _add_tensions(self, topic: str, message: Any) -> None:
        settings, reader, now = self._node.settings, self._reader, self._node.now()
        if reader.mapping is not settings.tension_map:
            reader.mapping = settings.tension_map
        stamped = header_stamp(message)
        own = 0 if settings.receive_time else stamped
        kind = self._tensions[topic].type_name
        samples = reader.add(topic, kind, message, own, now)
        for efforts in self._cells.efforts(topic, kind, message, own, now) if self._cells else ():
            self._inlet.add(LOAD_CELLS, efforts.stamp, efforts.values)
        for stamp, values, error in samples:
            try:
                if error:
                    raise InputError(as_parameters(error))
                stamp = self._predictor.stamp_of(stamped and stamp, now if own else stamp)
            except InputError as refusal:
                self._predictor.tensions.refuse(refusal)
            else:
                self._inlet.add(TENSIONS, stamp, values)

    def _on_markers(self, seen: MarkerSample) -> None:
        if seen.error:
            self._predictor.markers.refuse(as_parameters(seen.error))
        else:
            self._add_measurement(MARKERS, seen.stamp, seen)

    def _add_measurement(self, name: str, stamp: int, values: Any) -> None:
        # The executor serves a backlog's topics in turn, so a slower one would seem to run ahead.
        followers = self._tensions.values()
        while self._inlet.is_early(name, stamp) and sum(f.pass_one() for f in followers):
            pass
        self._inlet.add(name, stamp, values)

    def _use(self, topic: str, stamp: int, values: Any) -> None:
        if topic == TENSIONS:
            self._use_tensions(stamp, values)
        elif topic == MARKERS:
            self._use_markers(values)
        else:
            self._predictor.measure(topic, stamp, values)
