"""TF in and out of the running nodes, and what RViz gets."""

import json
import math
from dataclasses import replace

import bag_support as bags
import numpy as np
import pytest
from support import SECOND, STEP
from tf_support import PLATE_IN_BASE, WORLD_FROM_BASE, moved, placed, pose

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import PoseArray, PoseStamped, TransformStamped
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from softbot_models.contact.forces import PlateFace
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.support.drawing import ArmDrawing
from softbot_models.nodes.support.tf import LATCHED
from softbot_models.pipeline.frames.poses import matrix_of
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.status import Status
from softbot_models.recordings import ReadOptions
from softbot_models.recordings.messages.fields import header_stamp, pose_values, transform_values
from softbot_models.recordings.reading import read_samples
from softbot_models.rod import Arm

pytestmark = pytest.mark.ros
PATIENT = {"timeout": 1000, "watchdog": 1000}


def tree(stamp, matrix, parent="world"):
    parts = stamp, parent, "base_link", pose(matrix)
    return TFMessage(transforms=[conversions.fill_transform(TransformStamped(), *parts)])


def coordinates(marker):
    return np.array([[point.x, point.y, point.z] for point in marker.points])


@pytest.mark.slow
def test_two_arms_broadcast_frames_of_their_own_until_that_is_switched_off(graph):
    graph.start("backbone_predictor", "/a")
    graph.start("backbone_predictor", "/b", tf_prefix="b_", frame_id="b_base")
    heard, tips = graph.listen(TFMessage, "/tf"), graph.listen(PoseStamped, "a/tip_pose")
    a, b = (graph.publisher(TendonTensions, f"{arm}/tendon_tensions") for arm in "ab")

    def frames():
        return {each.child_frame_id: each for message in heard for each in message.transforms}

    graph.until(lambda: len(frames()) == 4, graph.feed(b, [1, 0, 0]))
    graph.until(lambda: len(frames()) == 8, graph.feed(a, [2, 0, 0]))
    names = ["backbone_section_1", "backbone_tip", "backbone_capture", "backbone_upright"]
    prefix = f"{graph.namespace[1:]}/a/"
    assert {child: each.header.frame_id for child, each in frames().items()} == {
        start + name: parent
        for start, parent in ((prefix, "base_link"), ("b_", "b_base"))
        for name in names
    }
    tip = frames()[f"{prefix}backbone_tip"]
    graph.until(lambda: header_stamp(tip) in map(header_stamp, tips))
    same = next(each for each in tips if header_stamp(each) == header_stamp(tip))
    assert transform_values(tip) == pose_values(same.pose)
    upright = matrix_of(transform_values(frames()["b_backbone_upright"]))
    assert upright[:3, 2] == pytest.approx([1, 0, 0])  # gravity is along -x

    assert graph.set("a/backbone_predictor", "publish_tf", False).successful
    since, count = graph.now(), len(tips)
    graph.until(lambda: len(tips) > count + 20, graph.feed(a, [2, 0, 0]))
    assert all(header_stamp(message.transforms[0]) < since for message in heard)


@pytest.mark.slow
def test_a_plate_in_world_is_judged_and_drawn_as_the_same_plate_in_the_base_frame(graph):
    graph.start("backbone_predictor", max_gap=60)
    graph.start("contact_monitor", **PATIENT)
    statuses = graph.listen(ContactStatus, "contact_status")
    drawings = graph.listen(MarkerArray, "plate_markers")
    send = graph.feed(graph.publisher(TendonTensions, "tendon_tensions"), [2, 0, 0])
    plates = graph.publisher(PoseStamped, "plate_pose")

    def judged(frame, matrix, done):
        message = conversions.stamped(PoseStamped(pose=conversions.pose(pose(matrix))), 0, frame)
        plates.publish(message)
        graph.until(lambda: statuses and done(statuses[-1]), send)
        return statuses[-1]

    def placed_plate(status):
        return math.isfinite(status.distance)

    expected = judged("", PLATE_IN_BASE, placed_plate)
    in_world = WORLD_FROM_BASE @ PLATE_IN_BASE
    judged("world", in_world, lambda status: status.reason == status.REASON_PLATE_FRAME)
    graph.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(tree(0, WORLD_FROM_BASE))
    status = judged("world", in_world, placed_plate)
    assert (status.distance, status.bound_force) == pytest.approx(
        (expected.distance, expected.bound_force), abs=1e-4
    )
    drawings.clear()
    graph.until(lambda: drawings and drawings[-1].markers[0].points, send)
    plate = PlateFace.from_pose(pose(PLATE_IN_BASE), np.zeros(3))
    assert coordinates(drawings[-1].markers[0]) @ plate.normal == pytest.approx(plate.offset)


@pytest.mark.slow
def test_markers_and_a_plate_wait_for_a_transform_that_comes_after_them(graph, model):
    graph.start("backbone_predictor", max_gap=60, capture_frame="base_link")
    graph.start("contact_monitor", **PATIENT)
    states = graph.listen(BackboneState, "backbone_state")
    statuses = graph.listen(ContactStatus, "contact_status")
    tensions = graph.publisher(TendonTensions, "tendon_tensions")
    markers = graph.publisher(PoseArray, "markers")
    plates, trees = graph.publisher(PoseStamped, "plate_pose"), graph.publisher(TFMessage, "/tf")
    rest = Predictor(model).push(SECOND, [2, 0, 0])
    graph.until(
        lambda: states and statuses[-1:] and not statuses[-1].level, graph.feed(tensions, [2, 0, 0])
    )
    start, noise = graph.now(), np.random.default_rng(0).normal
    far = WORLD_FROM_BASE @ placed((0, 0, 5))
    plates.publish(conversions.stamped(PoseStamped(pose=conversions.pose(pose(far))), 1, "world"))
    for step in range(12):
        stamp = start + step * SECOND // 10  # too far apart for a transform to hold
        base = WORLD_FROM_BASE @ placed((0, 0, 0.1 * step))
        points = noise(moved(base, model.markers(rest.state)), 1e-4)
        if not step:
            trees.publish(tree(stamp, base))
            graph.meet()
        markers.publish(conversions.markers_message(stamp, "world", points))
        tensions.publish(conversions.tensions_message(stamp, [2, 0, 0]))
        trees.publish(tree(stamp, base))
        graph.until(lambda s=stamp: statuses and header_stamp(statuses[-1]) == s)
        assert statuses[-1].distance == pytest.approx(
            5 - 0.1 * step - rest.positions[-1, 2], abs=0.01
        )
    assert states[-1].mode == BackboneState.MODE_CORRECTED
    assert ContactStatus.REASON_MARKERS not in [status.reason for status in statuses]


def recorded_tree(stamp, matrix, child="base_link"):
    x, y, z, *turn = pose(matrix)
    parts = (
        bags.make("geometry_msgs/Vector3", x, y, z),
        bags.make("geometry_msgs/Quaternion", *turn),
    )
    transform = bags.make("geometry_msgs/Transform", *parts)
    stamped = bags.make(
        "geometry_msgs/TransformStamped", bags.header(stamp, "world"), child, transform
    )
    return bags.make("tf2_msgs/TFMessage", [stamped])


@pytest.mark.slow
def test_play_passes_transforms_on_and_gives_what_replay_gives(graph, softbot, model, tmp_path):
    stamps = range(SECOND, SECOND + 50 * STEP, STEP)
    messages = [("/tendon_tensions", t, bags.tensions(t, [2 * (t > SECOND), 0, 0])) for t in stamps]
    messages += [("/tf", t, recorded_tree(t, placed(), "old/backbone_tip")) for t in stamps]
    messages += [("/tf", t, recorded_tree(t, placed(), "lamp")) for t in stamps]
    messages.append(("/plate_pose", SECOND, bags.plate(SECOND, 3, "world")))
    messages.append(("/tf_static", SECOND + STEP, recorded_tree(0, placed((0, 0, 1)))))
    bag = bags.record(tmp_path / "bag", messages)
    summary = json.loads(softbot("replay", bag, "--json")[1])
    assert summary["levels"]["OK"] == len(stamps)
    outputs = Replay(model).run(read_samples(bag, ReadOptions(transforms=True)))
    expected = [
        each.message.forces.distance for each in outputs if isinstance(each.message, Status)
    ]
    assert expected[0] == pytest.approx(1.5, abs=0.01)

    for node in ("backbone_predictor", "contact_monitor"):
        graph.start(node, use_sim_time=True, **PATIENT)
    statuses, heard = graph.listen(ContactStatus, "contact_status"), graph.listen(TFMessage, "/tf")
    graph.meet()
    graph.softbot("play", bag)
    graph.until(lambda: stamps[-1] in map(header_stamp, statuses))
    live = [status.distance for status in statuses if header_stamp(status) in stamps]
    assert live == pytest.approx(expected)
    children = {each.child_frame_id for message in heard for each in message.transforms}
    assert "lamp" in children and "old/backbone_tip" not in children


def test_the_tube_has_each_sections_radius_and_the_tendons_their_routes(model, arm):
    section = replace(arm.sections[0], length=0.26, radius=0.02, end_radius=0.01)
    sections = [section, replace(section, length=0.24, radius=0.004, end_radius=None)]
    tendons = [
        replace(arm.tendons[0], offset=0.02, end_offset=0.01, ends_at=0.26),
        *arm.tendons[1:],
    ]
    drawn = ArmDrawing(Arm.of_sections(sections, arm.gravity, tendons), model.readout.arc_lengths)
    state = Predictor(model).push(SECOND, [8, 0, 0])
    markers = drawn.markers(state)
    tube, lines = ([m for m in markers if m.ns == name] for name in ("tube", "tendons"))
    assert tube[0].scale.x == pytest.approx(2 * (0.02 - 0.01 * 0.0125 / 0.26))
    assert sum(m.scale.z for m in tube if m.scale.x == 0.008) == pytest.approx(0.24, abs=1e-3)
    ends = moved(
        matrix_of(pose_values(tube[-1].pose)), np.outer([-0.5, 0.5], [0, 0, tube[-1].scale.z])
    )
    assert np.sort(ends, axis=0) == pytest.approx(np.sort(state.positions[-2:], axis=0))
    places = np.array([0.26, 0.5])
    centres, frames = (
        f(state.state, places) for f in (model.readout.positions, model.readout.frames)
    )
    anchors = [[*arm.holes[0] / arm.tendons[0].offset * 0.01, 0], [*arm.holes[1], 0]]
    for line, centre, frame, anchor in zip(lines, centres, frames, anchors, strict=False):
        assert coordinates(line)[-1] == pytest.approx(centre + frame @ anchor, abs=5e-4)
