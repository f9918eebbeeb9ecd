"""The planner's slow services, over real DDS."""

import signal

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import Vector3
from geometry_msgs.msg import Wrench as WrenchMessage
from rclpy.qos import QoSProfile
from ros_support import PATIENCE

from softbot_models.backbone import planning
from softbot_models.msg import TendonTensions
from softbot_models.nodes.backbone_planner import MAX_WAITING
from softbot_models.nodes.conversions import pose
from softbot_models.rod import Wrench
from softbot_models.srv import Linearize, PredictLoadedShape, SimulateImpact

PLATE, PULLED = [0.05, 0.0, 0.0, 0.0, 0.5**0.5, 0.0, 0.5**0.5], [20.0, 0.0, 0.0]
STRIKE = {"plate_pose": pose(PLATE), "stiffness": 1e5, "tensions": PULLED}


def test_loaded_shapes_and_impacts_are_those_of_the_calls(graph, model):
    graph.start("backbone_planner", timeout=50.0)
    push = {"wrenches": [WrenchMessage(force=Vector3(y=0.2))], "payload": 0.01}
    shape = graph.call(PredictLoadedShape, "predict_loaded_shape", tensions=PULLED, **push)
    expected = planning.predict_loaded_shape(model, PULLED, 0.01, [Wrench(0.5, [0, 0.2, 0])])
    assert shape.success and shape.header.frame_id == "base_link"
    for name in ("arc_lengths", "positions", "orientations", "tip_compliance"):
        assert np.array(getattr(shape, name)) == pytest.approx(getattr(expected, name).ravel())
    for service, name, fields, cause in [
        (SimulateImpact, "simulate_impact", STRIKE, "no backbone_state"),
        (SimulateImpact, "simulate_impact", {**STRIKE, "state": [0.0]}, "state has"),
        (PredictLoadedShape, "predict_loaded_shape", {"model_id": "other"}, "of model 'other'"),
        (
            PredictLoadedShape,
            "predict_loaded_shape",
            {"tensions": PULLED, "wrench_arc_lengths": [0.1]},
            "as many arc lengths",
        ),
    ]:
        refused = graph.call(service, name, **fields)
        assert not refused.success and cause in refused.message

    graph.start("backbone_predictor")
    feed = graph.feed(graph.publisher(TendonTensions, "tendon_tensions"), [1.0, 1.0, 1.0])
    graph.until(lambda: graph.call(Linearize, "linearize", feed).success, feed)
    assert list(graph.call(PredictLoadedShape, "predict_loaded_shape").tensions) == [1, 1, 1]
    impact = graph.call(SimulateImpact, "simulate_impact", **STRIKE)
    expected = planning.simulate_impact(
        model, planning.rest_state(model, [1] * 3), PLATE, 1e5, PULLED
    )
    assert impact.success and impact.complete and impact.header.stamp.sec
    assert impact.peak_force == max(impact.forces) == pytest.approx(expected.peak_force, rel=0.01)
    assert impact.first_contact == pytest.approx(expected.first_contact, abs=1e-4)


def test_long_calls_delay_no_other_service_and_are_all_answered_when_the_node_stops(graph, model):
    planner = graph.start("backbone_planner")
    given = {"state": planning.rest_state(model, [0, 0, 0]).tolist(), "tensions": PULLED}
    quick = [(Linearize, "linearize"), (PredictLoadedShape, "predict_loaded_shape")]
    assert all(graph.call(*each, **given).success for each in quick)
    deep = QoSProfile(depth=4 * MAX_WAITING)  # the refusals come all at once
    client = graph.node.create_client(SimulateImpact, "simulate_impact", qos_profile=deep)
    assert not graph.call(SimulateImpact, "simulate_impact").success
    request = SimulateImpact.Request(**{**STRIKE, **given}, duration=10.0)
    calls = [client.call_async(request) for _ in range(3 * MAX_WAITING)]
    graph.until(calls[-1].done)
    assert "call again later" in calls[-1].result().message
    assert all(graph.call(*each, **given).success for each in quick)
    assert not calls[MAX_WAITING - 1].done()

    planner.send_signal(signal.SIGINT)
    assert planner.wait(PATIENCE) == 0
    graph.until(lambda: all(call.done() for call in calls))
    assert calls[0].result().peak_force > 1
    assert calls[MAX_WAITING - 1].result().message == "the node is stopping"
