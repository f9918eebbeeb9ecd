"""How the running nodes label what they publish, for RViz and for TF."""

import pytest
from support import ROOT

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import PoseStamped
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from softbot_models.backbone import load_model
from softbot_models.msg import BackboneState, ContactStatus, ExternalLoad, TendonTensions

pytestmark = [pytest.mark.ros, pytest.mark.slow]
PATIENT = {"timeout": 1000, "watchdog": 1000}


def test_rviz_needs_no_transform_at_a_drawings_own_stamp(graph):
    """It hides a marker that is newer than the last transform, unless that is frame_locked."""
    graph.start("backbone_predictor", max_gap=60)
    graph.start("contact_monitor", plate_pose=[0.0, 0.0, 0.7, 0.0, 0.0, 0.0, 1.0], **PATIENT)
    heard = [graph.listen(MarkerArray, f"{name}_markers") for name in ("backbone", "plate")]
    send = graph.feed(graph.publisher(TendonTensions, "tendon_tensions"), [2, 0, 0])
    graph.until(lambda: all(heard), send)
    markers = [marker for drawings in heard for marker in drawings[-1].markers]
    assert {m.ns for m in markers} == {"backbone", "external_load", "tube", "tendons", "plate"}
    assert all(marker.frame_locked for marker in markers)


def test_nothing_of_a_model_from_data_alone_is_published_in_base_link(graph):
    path = ROOT / "test/formats/model_1_filter_bank.npz"
    graph.start("backbone_predictor", model=str(path), max_gap=60)
    graph.start("contact_monitor", model=str(path), arm_mass=0.1, **PATIENT)
    topics = {
        "backbone_state": BackboneState,
        "external_load": ExternalLoad,
        "tip_pose": PoseStamped,
        "contact_status": ContactStatus,
        "backbone_markers": MarkerArray,
        "/tf": TFMessage,
    }
    *stamped, drawings, trees = heard = [graph.listen(kind, name) for name, kind in topics.items()]
    inputs = load_model(path).input_range.mean(axis=0).tolist()
    send = graph.feed(graph.publisher(TendonTensions, "tendon_tensions"), inputs)
    graph.until(lambda: all(heard) and stamped[-1][-1].header.frame_id, send)
    messages = [*(each[-1] for each in stamped), *drawings[-1].markers, *trees[-1].transforms]
    frames = {message.header.frame_id for message in messages}
    assert frames == {f"{graph.namespace[1:]}/backbone_capture"}
