"""A motor-driven rod model in the three nodes, over real DDS."""

import itertools

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import Point
from rod_support import inputs_of, plain_model
from support import STEP

from softbot_models.backbone import save_model
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.nodes.conversions import tensions_message
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.srv import Linearize, PredictTrajectory, SolveTensions


def test_the_nodes_run_a_rod_model_as_the_plain_classes_do(graph, tmp_path):
    model, pulls = plain_model("motor with friction"), inputs_of("motor with friction")[:100]
    assert pulls.min() < 0
    save_model(model, path := str(tmp_path / "rod.npz"))
    graph.start("backbone_predictor", model=path)
    graph.start("contact_monitor", model=path, timeout=50.0, watchdog=50.0)
    graph.start("backbone_planner", model=path, timeout=50.0)
    states = graph.listen(BackboneState, "backbone_state")
    statuses = graph.listen(ContactStatus, "contact_status")
    publisher = graph.publisher(TendonTensions, "tendon_tensions")
    stamps, predictor, monitor = (
        itertools.count(graph.now(), STEP),
        Predictor(model),
        Monitor(model),
    )

    def send(held=pulls[0]):
        publisher.publish(tensions_message(stamp := next(stamps), held))
        return predictor.push(stamp, held)

    def all_hear():
        judged = any(status.level != ContactStatus.STALE for status in statuses)
        return judged and graph.health("backbone_planner")[0] == 0

    graph.until(all_hear, send)
    state = [send(held) for held in pulls][-1]
    bound = monitor.judge(state.stamp, state, state.stamp)[-1].forces.bound_force
    graph.until(lambda: header_stamp(states[-1]) == state.stamp)
    assert np.array(states[-1].positions) == pytest.approx(state.positions.ravel(), abs=1e-6)
    graph.until(lambda: statuses and statuses[-1].header.stamp == states[-1].header.stamp)
    assert statuses[-1].bound_force == pytest.approx(bound, rel=1e-3)

    target = Point(**dict(zip("xyz", state.positions[-1].tolist(), strict=True)))
    solved = graph.call(SolveTensions, "solve_tensions", target=target)
    assert solved.success and not solved.message and solved.distance < 5e-4
    ahead = graph.call(
        PredictTrajectory, "predict_trajectory", candidates=1, tensions=list(solved.tensions) * 5
    )
    assert ahead.success and ahead.steps == 5
    linear = graph.call(Linearize, "linearize")
    assert linear.success and len(linear.b) == 6 * model.system.state_size
