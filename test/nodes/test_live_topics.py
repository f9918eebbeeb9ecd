"""A lab's own topics over DDS give the states of the same run in our types."""

import signal

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import (
    Point,
    Point32,
    PointStamped,
    PolygonStamped,
    PoseArray,
    PoseStamped,
    TransformStamped,
    Vector3,
    WrenchStamped,
)
from rclpy.duration import Duration
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Float64
from support import SECOND, STEP
from tf2_msgs.msg import TFMessage

from softbot_models.msg import BackboneState
from softbot_models.nodes.conversions import pose, stamped, tensions_message
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.state import Mode

NAMES, JOINTS = ["disk1", "disk2", "tip"], ["tendon_1", "tendon_2", "tendon_3"]
CELLS = ["cell_a", "cell_b", "cell_c"]
ROWS = 60


def xyz(kind, point):
    return kind(**dict(zip("xyz", map(float, point), strict=True)))


def seen(row):
    return [(name, p) for name, p in zip(NAMES, row, strict=True) if np.isfinite(p[0])][::-1]


def wrenches(stamp, row):
    for index, (topic, force) in enumerate(zip(CELLS, row, strict=True)):
        message = WrenchStamped()
        message.wrench.force.z = force
        yield topic, stamped(message, stamp + 100_000 * index, "")


def split_joints(stamp, row):
    yield "joint_states", stamped(JointState(name=["finger"], effort=[9.0]), stamp, "")
    for i in (1, 2, 0):
        yield "joint_states", stamped(JointState(name=[JOINTS[i]], effort=[row[i]]), stamp, "")


def turning_joints(stamp, row):
    order = np.roll([0, 1, 2], (stamp - SECOND) // STEP)  # the first message gives the order
    message = JointState(name=[JOINTS[i] for i in order], position=[row[i] for i in order])
    yield "tendon_tensions", stamped(message, stamp, "")


def poses(stamp, row):
    for name, point in seen(row):
        message = PoseStamped()
        message.pose.position = xyz(Point, point)
        yield f"vrpn/{name}/pose", stamped(message, stamp, "base_link")


def points(stamp, row):
    for name, point in seen(row):
        yield name, stamped(PointStamped(point=xyz(Point, point)), stamp, "base_link")


def transforms(stamp, row, parent="base_link"):
    for name, point in seen(row):
        message = TransformStamped(child_frame_id=f"Arm/{name}")
        message.transform.translation = xyz(Vector3, point)
        yield "/tf", TFMessage(transforms=[stamped(message, stamp, parent)])


def polygon(stamp, row):
    message = PolygonStamped()
    message.polygon.points = [xyz(Point32, point) for point in row]
    yield "markers", stamped(message, stamp, "base_link")


def outlets(graph, messages):
    """Return a publisher for each topic, once the predictor reads them all."""
    kinds = {topic: type(message) for topic, message in messages}
    publishers = {t: graph.node.create_publisher(kind, t, 2000) for t, kind in kinds.items()}
    graph.until(lambda: all(each.get_subscription_count() for each in publishers.values()))
    graph.meet()
    return publishers


def test_slow_markers_in_a_backlog_are_not_taken_for_a_clock_that_is_ahead(graph, model, run):
    predictor = graph.start("backbone_predictor", use_sim_time=True, merge_window=5)
    states, messages = graph.listen(BackboneState, "backbone_state"), []
    count = 201  # few enough for the transport's buffer, from which the backlog then comes
    for index, inputs in enumerate(run.inputs[:count].tolist()):
        stamp = SECOND + index * STEP
        if index >= 40 and index % 4 == 0:
            bodies = [pose(point) for point in run.markers[index].tolist()]
            messages.append(("markers", stamped(PoseArray(poses=bodies), stamp, "")))
        messages.append(("tendon_tensions", tensions_message(stamp, inputs)))
    publishers = outlets(graph, messages)
    # Before it stops, the predictor must have looked at the graph, and DDS have opened both topics.
    first = PoseArray(poses=[pose(point) for point in run.markers[0].tolist()])
    publishers["markers"].publish(stamped(first, SECOND - STEP, ""))
    publishers["tendon_tensions"].publish(messages.pop(0)[1])
    patience = Duration(seconds=0.1)
    graph.until(lambda: all(each.wait_for_all_acked(patience) for each in publishers.values()))
    reports = graph.listen(DiagnosticArray, "/diagnostics")
    own = f"{graph.namespace.strip('/')}/backbone_predictor"
    graph.until(lambda: sum(each.status[0].name == own for each in reports) >= 2)
    predictor.send_signal(signal.SIGSTOP)
    for topic, message in messages:
        publishers[topic].publish(message)
    predictor.send_signal(signal.SIGCONT)
    graph.until(lambda: len(states) == count)
    assert {state.mode for state in states[50:]} == {Mode.CORRECTED}


@pytest.mark.parametrize(
    ("tensions", "markers", "parameters"),
    [
        (wrenches, poses, {"tension_topics": CELLS, "marker_names": NAMES}),
        (wrenches, points, {"tension_topics": CELLS, "marker_topics": NAMES}),
        (
            split_joints,
            transforms,
            {
                "tension_topics": ["joint_states"],
                "marker_topics": ["/tf"],
                "marker_names": [f"Arm/{name}" for name in NAMES],
            },
        ),
        (turning_joints, polygon, {"tension_field": "position", "marker_field": "polygon.points"}),
    ],
)
def test_each_kind_of_topic_gives_the_states_of_our_own(
    graph, model, run, tensions, markers, parameters
):
    graph.start("backbone_predictor", use_sim_time=True, merge_window=4, **parameters)
    states = graph.listen(BackboneState, "backbone_state")
    noise = np.random.default_rng(0).normal(0, 1e-4, (ROWS, 3, 3))
    free = Predictor(model)
    path = [free.push(SECOND + i * STEP, u).state for i, u in enumerate(run.inputs[:ROWS].tolist())]
    rows = model.for_markers(3).markers(np.array(path)) + noise
    rows = rows.astype(np.float32).astype(float)
    rows[20:30, 2] = np.nan
    predictor, messages, expected = Predictor(model), [], []
    for index, (inputs, row) in enumerate(zip(run.inputs.tolist(), rows, strict=False)):
        stamp = SECOND + index * STEP
        messages += [*markers(stamp, row), *tensions(stamp, inputs)]
        predictor.observe(stamp, row.ravel().tolist())
        expected.append(predictor.push(stamp, inputs))
    publishers = outlets(graph, messages)
    for topic, message in messages:
        publishers[topic].publish(message)
    graph.until(lambda: len(states) == ROWS)
    assert expected[-1].mode == Mode.CORRECTED
    for state, ours in zip(states, expected, strict=True):
        assert list(state.inputs) == ours.inputs.tolist() and state.mode == ours.mode
        assert list(state.positions) == pytest.approx(ours.positions.ravel(), abs=1e-9)


def test_unstamped_cells_are_read_and_unread_markers_are_named(graph):
    graph.start("backbone_predictor", tension_topics=CELLS)
    states = graph.listen(BackboneState, "backbone_state")
    cells = [(topic, Float64(data=1.0 + index)) for index, topic in enumerate(CELLS)]
    publishers = outlets(graph, cells)
    frames = list(transforms(SECOND, np.ones((3, 3)), "world"))
    publishers["/tf"] = graph.node.create_publisher(TFMessage, "/tf", 10)
    graph.node.create_publisher(PoseStamped, "vrpn/tip/pose", 1)
    graph.node.create_publisher(PointCloud2, "mocap/points", 1)
    words = ("vrpn/tip/pose", "marker_topics", "unlabelled", "/tf has Arm/disk1", "marker_names")

    def told():
        level, text = graph.health("backbone_predictor")
        return states and level == 1 and all(each in text for each in words)

    graph.until(told, lambda: [publishers[topic].publish(m) for topic, m in cells + frames])
    assert {tuple(state.inputs) for state in states} == {(1, 2, 3)}
