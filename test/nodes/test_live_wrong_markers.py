"""Wrong markers in running nodes."""

import numpy as np
import pytest
from support import ROOT, SECOND

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import PoseArray

from softbot_models.backbone.stream import Stream
from softbot_models.contact.alarm import Level
from softbot_models.msg import ContactStatus, TendonTensions
from softbot_models.nodes.conversions import markers_message, tensions_message
from softbot_models.pipeline.state import Sight


def test_a_frozen_body_a_clock_ahead_and_a_loss_are_reported_while_they_last(graph, model):
    graph.start("backbone_predictor", max_gap=60.0)
    graph.start("contact_monitor")
    statuses = graph.listen(ContactStatus, "contact_status")
    tensions = graph.publisher(TendonTensions, "tendon_tensions")
    markers = graph.publisher(PoseArray, "markers")
    arm, last = Stream(model, graph.now(), np.array([5.0, 5, 5])), np.zeros((model.marker_count, 3))

    def send(moving=slice(None), lead=0):
        now = graph.now()
        inputs = np.array([5 + 4 * np.sin(2 * (now - arm.start) / SECOND), 5, 5])
        last[moving] = model.markers(arm.push(now, inputs))[moving]
        markers.publish(markers_message(now + lead, "base_link", last))
        tensions.publish(tensions_message(now, inputs))

    def all_right():
        level, message = graph.health("backbone_predictor")
        return level == Level.OK and "corrected" in message and statuses[-1].level == Level.OK

    def reported(words):
        level, message = graph.health("backbone_predictor")
        return level == statuses[-1].level == Level.WARN and words in message

    graph.until(lambda: statuses and all_right(), send)
    graph.until(lambda: reported("marker 10 repeats"), lambda: send(moving=slice(-1)))
    graph.until(all_right, send)
    graph.until(lambda: reported("s ahead of the tensions"), lambda: send(lead=8 * SECOND // 10))
    graph.until(all_right, send)
    unseen = graph.feed(tensions, [5, 5, 5])
    graph.until(lambda: reported(Sight.LOST.value), unseen)
    assert graph.set("backbone_predictor", "use_markers", False).successful
    graph.until(lambda: Sight.of(statuses[-1].message) is Sight.OFF, unseen)
    graph.until(lambda: statuses[-1].level == Level.OK, unseen)
    assert graph.set("backbone_predictor", "payload", 0.01).successful


def test_a_payload_that_the_model_cannot_take_is_refused(graph):
    graph.start("backbone_predictor", model=str(ROOT / "test/formats/model_1.npz"))
    result = graph.set("backbone_predictor", "payload", 0.01)
    assert not result.successful and "cannot take a payload" in result.reason
    assert graph.set("backbone_predictor", "marker_timeout", 1.0).successful
