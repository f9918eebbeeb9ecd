"""Turns tendon tensions into the backbone's state."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import PoseArray, PoseStamped
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from softbot_models.backbone import load_model
from softbot_models.common import InputError
from softbot_models.msg import BackboneState, ExternalLoad, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.drawing import drawing
from softbot_models.nodes.inlet import Inlet
from softbot_models.nodes.reset_notice import ResetAnnouncer
from softbot_models.nodes.shell import Shell
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.load_stream import LOADS, LoadSchedule
from softbot_models.pipeline.predictor import Predictor, PredictorSettings
from softbot_models.recordings.messages import TENSION_FIELDS, header_stamp, marker_values
from softbot_models.recordings.samples import MARKERS, TENSIONS

_DRAW_PERIOD = 1 / 30  # s


class BackbonePredictor(Shell[PredictorSettings]):
    """Publishes one state for each valid message of tensions."""

    def __init__(self) -> None:
        super().__init__("backbone_predictor", PredictorSettings())
        model = load_model(self.settings.model)
        self._predictor = Predictor(model, self.settings)
        self._message = BackboneState(arc_lengths=conversions.doubles(model.readout.arc_lengths))
        self._load, self._loads = ExternalLoad(), self.publisher(ExternalLoad, LOADS)
        self._load_schedule, self._every_load = LoadSchedule(), self.simulated_time
        self._states = self.publisher(BackboneState, "backbone_state")
        self._tips = self.publisher(PoseStamped, "tip_pose", 100)
        self._drawings = self.publisher(MarkerArray, "backbone_markers", 5)
        self._drawn_at = 0.0
        self._tensions = self.follow(
            TendonTensions,
            TENSIONS,
            self._on_tensions,
            accepts=lambda name: name in TENSION_FIELDS or bool(self.settings.tension_field),
        )
        self._markers = self.follow(PoseArray, MARKERS, self._on_markers)
        self._inlet = Inlet(self, TENSIONS, {MARKERS: self._markers}, self._use)
        self._reset_announcer = ResetAnnouncer(self)
        self.serve(Trigger, "~/reset", self._on_reset)

    def configure(self, settings: PredictorSettings) -> None:
        self._predictor.settings = settings

    def tick(self) -> None:
        self._every_load = self.simulated_time
        self._inlet.tick()

    def health(self) -> Health:
        why = self._tensions.why_silent
        hint = "; name its field in tension_field" if ", and not " in why else ""
        return self._predictor.health(why + hint)

    def _on_tensions(self, message: Any) -> None:
        self._add_tensions(message)
        if backlog := self._tensions.backlog():
            self._markers.catch_up()
            for waiting in backlog:
                self._add_tensions(waiting)

    def _add_tensions(self, message: Any) -> None:
        try:
            tensions = self.settings.tension_map.extract(message, self._tensions.type_name)
            stamp = self._predictor.stamp_of(header_stamp(message), self.now())
        except InputError as error:
            self._predictor.tensions.refuse(error)
            return
        self._inlet.add(TENSIONS, stamp, tensions)

    def _on_markers(self, message: PoseArray) -> None:
        if self.settings.use_markers:
            stamp = 0 if self.settings.receive_time else header_stamp(message)
            self._inlet.add(MARKERS, stamp or self.now(), marker_values(message))

    def _use(self, topic: str, stamp: int, values: Sequence[float]) -> None:
        if topic == MARKERS:
            self._predictor.observe(stamp, values)
            return
        state = self._predictor.push(stamp, values)
        if state is None:
            return
        if self._load_schedule.sends(state) or self._every_load:
            self._loads.publish(conversions.fill_load(self._load, state))
        self._states.publish(conversions.fill_state(self._message, state))
        if self._tips.get_subscription_count():
            tip = [*state.positions[-1].tolist(), *state.orientations[-1:].ravel().tolist()]
            message = PoseStamped(pose=conversions.pose(tip))
            self._tips.publish(conversions.stamped(message, state.stamp, state.frame_id))
        if time.monotonic() - self._drawn_at >= _DRAW_PERIOD:
            self._drawn_at = time.monotonic()
            if self._drawings.get_subscription_count():
                self._drawings.publish(drawing(state))

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> None:
        self._predictor.reset()
        self._reset_announcer.announce(self._predictor.reset_count)
        response.message = "the model starts again from rest at the next tensions"
