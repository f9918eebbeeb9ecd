"""Turns tendon tensions into the backbone's state."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence

from geometry_msgs.msg import PoseStamped
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from softbot_models.backbone import load_model
from softbot_models.msg import BackboneState, ExternalLoad
from softbot_models.nodes import conversions
from softbot_models.nodes.support.arm_inputs import ArmInputs
from softbot_models.nodes.support.drawing import ArmDrawing, drawing
from softbot_models.nodes.support.reset_notice import ResetAnnouncer
from softbot_models.nodes.support.shell import Shell
from softbot_models.nodes.support.tf import TransformListener
from softbot_models.nodes.support.transform_listener import FrameBroadcaster
from softbot_models.pipeline.frames.transforms import PATIENCE
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.load_stream import LOADS, LoadSchedule
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.state import State
from softbot_models.recordings.messages.marker_reader import MarkerSample
from softbot_models.recordings.streams import ORIENTATIONS

_DRAW_PERIOD = 1 / 30  # s


class BackbonePredictorNode(Shell[PredictorSettings]):
    """Publishes one state for each valid message of tensions."""

    def __init__(self) -> None:
        super().__init__("backbone_predictor", PredictorSettings())
        model = load_model(self.settings.model)
        self._predictor = Predictor(model, self.settings)
        self._predictor.marker_frames.namespace = self.get_namespace()
        self._predictor.rehearse()
        self._message = BackboneState(arc_lengths=conversions.doubles(model.readout.arc_lengths))
        self._load, self._loads = ExternalLoad(), self.publisher(ExternalLoad, LOADS)
        self._load_schedule, self._every_load = LoadSchedule(), self.simulated_time
        self._states = self.publisher(BackboneState, "backbone_state")
        self._tips = self.publisher(PoseStamped, "tip_pose", 100)
        self._drawings = self.publisher(MarkerArray, "backbone_markers", 5)
        self._drawn_at = 0.0
        self._body = model.arm and ArmDrawing(model.arm, model.readout.arc_lengths)
        self._broadcaster = FrameBroadcaster(self, model)
        self._listener = TransformListener(self, self._predictor.transforms, broadcasts=True)
        self._unplaced: deque[tuple[float, MarkerSample]] = deque()
        self._inputs = ArmInputs(self, self._predictor, self._on_tensions, self._on_markers)
        self._reset_announcer = ResetAnnouncer(self)
        self.serve(Trigger, "~/reset", self._on_reset)
        if warning := self._predictor.frame_warning:
            self.get_logger().warning(warning)

    def configure(self, settings: PredictorSettings) -> None:
        self._predictor.settings = settings

    def tick(self) -> None:
        self._every_load = self.simulated_time
        self._listener.tick()
        self._place_markers()
        self._inputs.tick()

    def health(self) -> Health:
        return self._inputs.health()

    def _on_markers(self, seen: MarkerSample) -> None:
        self._unplaced.append((time.monotonic(), seen))
        self._place_markers()

    def _place_markers(self) -> None:
        """Pass the markers on, but give their transform a moment to come."""
        while self._unplaced:
            arrived, seen = self._unplaced[0]
            stamp, frame_id = seen.stamp, seen.frame_id
            if (
                self._predictor.marker_frames.awaits(stamp, frame_id, self.settings)
                and self._listener.has_publisher
                and time.monotonic() - arrived < PATIENCE / 1e9
            ):
                return
            self._unplaced.popleft()
            self._predictor.observe(stamp, seen.values, frame_id)
            if seen.orientations:
                self._predictor.measure(ORIENTATIONS, stamp, seen.orientations, frame_id)

    def _on_tensions(self, stamp: int, values: Sequence[float]) -> None:
        if self._unplaced:
            self._place_markers()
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
        self._broadcaster.send(state)
        if time.monotonic() - self._drawn_at >= _DRAW_PERIOD:
            self._drawn_at = time.monotonic()
            if self._drawings.get_subscription_count():
                self._drawings.publish(self._drawing(state))

    def _drawing(self, state: State) -> MarkerArray:
        body = self._body
        return drawing(state, body.markers(state), body.thinnest / 2) if body else drawing(state)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> None:
        self._predictor.reset()
        self._reset_announcer.announce(self._predictor.reset_count)
        response.message = "the model starts again from rest at the next tensions"
