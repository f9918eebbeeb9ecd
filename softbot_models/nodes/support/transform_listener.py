"""The predictor's own frames on /tf."""

from __future__ import annotations

import time

from geometry_msgs.msg import TransformStamped
from tf2_msgs.msg import TFMessage

from softbot_models.backbone import BackboneModel
from softbot_models.nodes import conversions
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.frames.own_frames import OwnFrames, frame_prefix
from softbot_models.pipeline.predictor.settings import PredictorSettings
from softbot_models.pipeline.state import State
from softbot_models.recordings.samples import TF

_PERIOD = 30_000_000  # ns, at least, between two messages, by their stamps and on the wall clock


class FrameBroadcaster:
    """Sends the frames of some states, while a node other than the predictor subscribes."""

    def __init__(self, node: Shell[PredictorSettings], model: BackboneModel) -> None:
        self._node, self._frames = node, OwnFrames(model)
        self._publisher = node.publisher(TFMessage, TF, 100)
        self._message = TFMessage(transforms=[TransformStamped() for _ in self._frames.names])
        self._stamp = self._wall = -_PERIOD

    def send(self, state: State) -> None:
        """Broadcast a state's frames, if they are due."""
        wall = time.monotonic_ns()
        if abs(state.stamp - self._stamp) < _PERIOD or wall - self._wall < _PERIOD:
            return
        self._stamp, self._wall, settings = state.stamp, wall, self._node.settings
        if not settings.publish_tf or self._publisher.get_subscription_count() <= 1:
            return
        prefix = frame_prefix(settings.tf_prefix, self._node.get_namespace())
        parts = self._message.transforms, self._frames.names, self._frames.poses(state)
        for message, name, pose in zip(*parts, strict=True):
            conversions.fill_transform(message, state.stamp, state.frame_id, prefix + name, pose)
        self._publisher.publish(self._message)
