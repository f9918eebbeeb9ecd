"""Markers, plates and twists in other frames, through the offline replay."""

import math
from dataclasses import replace

import bag_support as bags
import numpy as np
import pytest
from support import SECOND, STEP
from tf_support import PLATE_IN_BASE, WORLD_FROM_BASE, moved, placed, pose

from softbot_models.backbone import save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.estimation.load import Cause
from softbot_models.contact.alarm import Level
from softbot_models.files import shipped
from softbot_models.pipeline.frames.own_frames import OwnFrames
from softbot_models.pipeline.frames.poses import matrix_of
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.state import Mode, State
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.samples import MARKERS, PLATE, TENSIONS, TF, TF_STATIC, TWIST, Sample
from softbot_models.rod import load_arm

STAMPS = range(SECOND, SECOND + 60 * STEP, STEP)
LATE = 30_000_000  # ns by which each transform trails the messages that need it


def sample(topic, stamp, values, frame=""):
    return Sample(topic, stamp, stamp, np.ravel(values).tolist(), frame)


def static(matrix=WORLD_FROM_BASE, parent="world", child="base_link"):
    return [Sample(TF_STATIC, 0, SECOND + LATE, pose(matrix), parent, child)]


def driving(stamp):
    time = (stamp - SECOND) / SECOND
    return WORLD_FROM_BASE @ placed((0, 0, 0.1 * time)) @ placed(turn=(0, 0, 0.2 * time))


def odometry(stamps=STAMPS, parent="odom"):
    return [Sample(TF, t, t + LATE, pose(driving(t)), parent, "base_link") for t in stamps]


def run(model, samples, predictor=None, pull=2.0, **monitor):
    """Return the states, the statuses and the replay, for a step of tension."""
    tensions = [sample(TENSIONS, t, [pull * (t > SECOND), 0, 0]) for t in STAMPS]
    replay = Replay(model, predictor, monitor)
    ordered = sorted([*samples, *tensions], key=lambda each: each.clock)
    outputs = [each.message for each in replay.run(ordered)]
    return *([m for m in outputs if isinstance(m, kind)] for kind in (State, Status)), replay


def assert_same(statuses, expected):
    assert [s.reason for s in statuses] == [s.reason for s in expected]
    forces = [np.array([s.forces for s in each]) for each in (statuses, expected)]
    np.testing.assert_allclose(*forces, rtol=1e-6, atol=1e-9)


def test_a_plate_in_world_gives_the_forces_of_the_same_plate_in_the_base_frame(model):
    expected = run(model, [sample(PLATE, SECOND, pose(PLATE_IN_BASE))])[1]
    assert all(math.isfinite(status.forces.distance) for status in expected)
    plate = sample(PLATE, SECOND, pose(WORLD_FROM_BASE @ PLATE_IN_BASE), "/world")
    assert_same(run(model, [plate, *static()])[1], expected)


def test_a_plate_that_is_sent_once_in_odom_comes_nearer_as_the_base_drives(model):
    in_odom = WORLD_FROM_BASE @ PLATE_IN_BASE
    twists = [sample(TWIST, t, [0, 0, 0.1, 0, 0, 0.2]) for t in STAMPS]
    seen = [sample(PLATE, t, pose(np.linalg.inv(driving(t)) @ in_odom)) for t in STAMPS]
    once = sample(PLATE, SECOND, pose(in_odom), "odom")
    expected = run(model, [*twists, *seen], timeout=0.1)[1]
    assert_same(run(model, [*twists, once, *odometry()], timeout=0.1)[1], expected)
    lost = run(model, [*twists, once, *odometry(STAMPS[:20])], pull=0)[1][-1]
    assert lost.reason == Reason.PLATE_FRAME and "no pose near" in lost.message


def test_a_static_transform_does_not_keep_a_plate_once_the_carrier_has_moved(model):
    twists = [sample(TWIST, t, [0, 0, 0.1, 0, 0, 0]) for t in STAMPS]
    plate = sample(PLATE, SECOND, pose(WORLD_FROM_BASE @ PLATE_IN_BASE), "world")
    assert math.isnan(run(model, [*twists, plate, *static()], timeout=0.1)[1][-1].forces.distance)


def test_a_plate_from_a_moving_camera_stays_where_it_was_seen(model):
    sweep = [Sample(TF, t, t, pose(driving(t)), "base_link", "camera") for t in STAMPS[:20]]
    plate = sample(PLATE, SECOND, pose(np.linalg.inv(driving(SECOND)) @ PLATE_IN_BASE), "camera")
    expected = run(model, [sample(PLATE, SECOND, pose(PLATE_IN_BASE))])[1]
    assert_same(run(model, [plate, *sweep])[1], expected)


def test_a_twist_on_the_carrier_gains_its_lever_arm(model):
    mount = placed((1, 0, 0), (0, math.pi / 2, 0))  # 1 m ahead, pointing forward
    twists = [sample(TWIST, t, [0.1, 0, 0, 0, 0, 0.2], "rover") for t in STAMPS]
    own = [sample(TWIST, t, [0, 0.2, 0.1, -0.2, 0, 0]) for t in STAMPS]
    statuses = run(model, [*twists, *static(mount, "rover")], carrier_mass=9)[1]
    assert_same(statuses, run(model, own, carrier_mass=9)[1])


@pytest.mark.parametrize("frame", ["rover/odom", "vicon"])
def test_a_twist_in_a_fixed_frame_is_only_turned(model, frame):
    twist = np.array([[0, 0, 0.1], [0, 0, 0.2]])
    twists = [sample(TWIST, t, twist @ driving(t)[:3, :3].T, frame) for t in STAMPS]
    expected = run(model, [sample(TWIST, t, twist) for t in STAMPS], carrier_mass=9)[1]
    assert_same(run(model, [*twists, *odometry(parent=frame)], carrier_mass=9)[1], expected)
    lost = run(model, [*twists, *odometry(STAMPS[:20], frame)], carrier_mass=9)[1][-1]
    assert (lost.level, lost.reason) == (Level.STALE, Reason.CARRIER_FRAME)


@pytest.fixture(scope="module")
def in_base(model):
    """Noisy markers of the step of tension, by stamp."""
    noise = np.random.default_rng(0).normal
    return {s.stamp: noise(model.markers(s.state), 1e-4) for s in run(model, [])[0]}


@pytest.fixture(scope="module")
def fitted_in_world(model):
    return replace(model, capture=replace(model.capture, capture_from_base=WORLD_FROM_BASE))


def seen(in_base, frame, from_base, scale=1):
    return [
        sample(MARKERS, t, scale * moved(from_base(t), points), frame)
        for t, points in in_base.items()
    ]


def assert_corrected(result, model, in_base):
    states, _, replay = result
    expected = run(model, [sample(MARKERS, t, points) for t, points in in_base.items()])[0]
    assert states[-1].mode == Mode.CORRECTED and {s.load.cause for s in states} == {Cause.NONE}
    np.testing.assert_allclose(states[-1].positions, expected[-1].positions, atol=1e-6)
    assert replay.tip_error.summary()["tip_rms"] < 0.5 and replay.predictor.markers.refused == 0


def test_markers_follow_a_timed_transform_in_their_own_unit_and_hidden_ones_stay_hidden(
    model, in_base
):
    markers = seen(in_base, "odom", driving, scale=1000)
    markers = [each._replace(values=[0.0] * 3 + each.values[3:]) for each in markers]
    hidden = {t: np.vstack([[np.nan] * 3, points[1:]]) for t, points in in_base.items()}
    result = run(model, [*markers, *odometry()], {"marker_scale": 1e-3})
    assert_corrected(result, model, hidden)
    assert result[2].tip_error.summary()["tip_rms"] < 1e-3
    assert "'odom' are transformed to 'base_link'" in result[2].predictor.health("").message


@pytest.mark.parametrize("error", [None, 0.0, 0.004, 0.3])
def test_markers_in_the_frame_of_the_fit_are_not_moved_whatever_tf_says(
    model, fitted_in_world, in_base, error
):
    tree = [] if error is None else static(WORLD_FROM_BASE @ placed((error, 0, 0)))
    result = run(fitted_in_world, [*seen(in_base, "world", lambda _: WORLD_FROM_BASE), *tree])
    assert_corrected(result, model, in_base)
    assert "'world' are taken to be in the capture frame" in result[2].predictor.health("").message


@pytest.mark.parametrize(
    ("capture_frame", "parent"), [("", "base_link"), ("backbone_capture", "base_link"), ("w", "w")]
)
def test_markers_in_another_frame_than_the_fits_are_brought_there(
    model, fitted_in_world, in_base, capture_frame, parent
):
    camera = placed((0.5, 0.2, -1), (1, 0, 2))
    tree = static(WORLD_FROM_BASE @ camera if parent == "w" else camera, parent, "camera")
    markers = seen(in_base, "camera", lambda _: np.linalg.inv(camera))
    result = run(fitted_in_world, [*markers, *tree], {"capture_frame": capture_frame})
    assert_corrected(result, model, in_base)


@pytest.mark.parametrize(("capture_frame", "count"), [("", 20), ("world", 0)])
def test_markers_without_their_transform_are_dropped_and_reported(
    model, in_base, capture_frame, count
):
    samples = [*seen(in_base, "odom", driving), *odometry(STAMPS[:count])]
    states, statuses, replay = run(
        model, samples, {"capture_frame": capture_frame}, force_limit=1e4
    )
    assert replay.predictor.markers.refused >= 30
    assert states[-1].load.cause == Cause.MARKERS and "'odom'" in states[-1].load.message
    assert (statuses[-1].level, statuses[-1].reason) == (Level.WARN, Reason.MARKERS)


def test_a_plate_may_be_given_in_the_capture_frame(fitted_in_world):
    plate = sample(PLATE, SECOND, pose(WORLD_FROM_BASE @ PLATE_IN_BASE), "backbone_capture")
    expected = run(fitted_in_world, [sample(PLATE, SECOND, pose(PLATE_IN_BASE))])[1]
    assert_same(run(fitted_in_world, [plate])[1], expected)


def test_the_frames_are_each_sections_end_the_tip_the_capture_frame_and_an_upright_one():
    arm = load_arm(shipped("config/two_sections.yaml"))
    capture = replace(Capture.ideal(arm.section_ends), capture_from_base=WORLD_FROM_BASE)
    model = rod_model(arm, capture, arm.input_range, 1e-6 * np.eye(3), {}, 0.01, 3)
    state = Predictor(model).push(
        SECOND, 0.5 * arm.input_range[1] * (np.arange(len(arm.tendons)) == 0)
    )
    frames = OwnFrames(model)
    first, second, tip, fit, upright = map(matrix_of, frames.poses(state))
    assert frames.names[:3] == ["backbone_section_1", "backbone_section_2", "backbone_tip"]
    ends = moved(np.linalg.inv(fit), [first[:3, 3], second[:3, 3]])
    assert ends == pytest.approx(model.markers(state.state))
    assert tip == pytest.approx(second) and abs(first[2, 2]) < 0.999
    assert first[:3, :3] == pytest.approx(model.readout.frames(state.state, arm.section_ends)[0])
    assert arm.gravity @ upright[:3, :3] == pytest.approx([0, 0, -9.81])


def test_a_model_from_data_alone_is_not_taken_for_one_in_base_link(data_model, softbot, tmp_path):
    stamps = STAMPS[:10]
    tensions = [sample(TENSIONS, t, data_model.input_range.mean(axis=0)) for t in stamps]
    samples = [*static(), sample(PLATE, SECOND, pose(placed((0, 0, 9))), "world"), *tensions]
    for names, warned in [
        ({}, True),
        ({"frame_id": "world"}, False),
        ({"capture_frame": "base_link"}, False),
    ]:
        replay = Replay(data_model, names, {**names, "arm_mass": 0.1})
        status = list(replay.run(samples))[-1].message
        health = replay.predictor.health("")
        assert ("data alone" in health.message) == (health.level == Level.WARN) == warned
        assert ("data alone" in status.message) == math.isnan(status.forces.distance) == warned
    save_model(data_model, tmp_path / "model.npz")
    messages = [("/tendon_tensions", s.stamp, bags.tensions(s.stamp, s.values)) for s in tensions]
    errors = softbot("replay", bags.record(tmp_path / "bag", messages), "--model", "model.npz")[2]
    assert "its positions are in the capture frame" in errors
