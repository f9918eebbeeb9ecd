"""A model from data alone stays in the capture frame, and nothing takes that for the base."""

import math

import numpy as np
import pytest
from support import ROOT, SECOND, STEP
from tf_support import WORLD_FROM_BASE, moved, placed, pose

from softbot_models.backbone import load_model
from softbot_models.control import TipController
from softbot_models.pipeline.controller.goal_keeper import Goal, GoalKeeper
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.planner import Planner, PlannerSettings
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.status import Reason
from softbot_models.recordings.samples import PLATE, TENSIONS, TF_STATIC, TWIST, Sample

UNNAMED = "backbone_capture"


@pytest.fixture(scope="module")
def saved():
    return load_model(ROOT / "test/formats/model_1_filter_bank.npz")


def first_state(model, **names):
    return Predictor(model, PredictorSettings(**names)).push(SECOND, model.input_range.mean(axis=0))


@pytest.mark.parametrize(
    ("names", "frame"),
    [
        ({}, UNNAMED),
        ({"frame_id": "/base_link"}, UNNAMED),
        ({"frame_id": "left/arm_base", "tf_prefix": "left/"}, f"left/{UNNAMED}"),
        ({"frame_id": "mocap"}, "mocap"),
        ({"capture_frame": "world"}, "world"),
        ({"frame_id": "flange", "capture_frame": "world"}, "world"),
        ({"capture_frame": "base_link"}, "base_link"),
    ],
)
def test_the_states_carry_the_capture_frames_name_or_one_of_their_own(saved, model, names, frame):
    assert first_state(saved, **names).frame_id == frame
    assert first_state(model, **names).frame_id == names.get("frame_id", "base_link")


@pytest.mark.parametrize("connected", [False, True])
def test_markers_that_fit_in_another_frame_overrule_frame_id(saved, connected):
    predictor = Predictor(saved, PredictorSettings(frame_id="flange"))
    if connected:
        predictor.transforms.add("world", "flange", 0, pose(WORLD_FROM_BASE), True)
    state = predictor.push(SECOND, saved.input_range.mean(axis=0))
    for step, (markers, frame) in enumerate([("world", UNNAMED), ("flange", "flange")], 1):
        predictor.observe(state.stamp, saved.markers(state.state).ravel().tolist(), markers)
        assert predictor.push(SECOND + step * STEP, state.inputs).frame_id == frame


def test_the_planner_answers_in_its_own_models_frame(saved, model):
    planner = Planner(saved, PlannerSettings(), "/left")
    assert planner.frame_id == f"left/{UNNAMED}"
    planner.update(first_state(model))
    assert planner.frame_id == f"left/{UNNAMED}"
    planner.update(first_state(saved, capture_frame="world"))
    assert planner.frame_id == "world"


@pytest.mark.parametrize(
    ("predictor", "own", "refusal"),
    [("", "", "give it as the predictor's"), ("world", "", ""), ("world", "map", "is 'map'")],
)
def test_a_target_in_the_base_frame_is_transformed_or_refused(saved, predictor, own, refusal):
    state, controller = first_state(saved, capture_frame=predictor), TipController(saved)
    goals, outcomes = GoalKeeper(saved, controller, ControllerSettings(capture_frame=own)), []
    world_from_base = placed((0.03, 0, 0))  # so near that the wrong reading is within reach
    goals.transforms.add("world", "base_link", 0, pose(world_from_base), True)
    goals.base = state.frame_id
    target = moved(np.linalg.inv(world_from_base), state.positions[-1:])[0]
    goals.add(Goal([[*target, 0, 0, 0, 1]], "base_link", on_end=outcomes.append), SECOND)
    controller.command(SECOND, state.state, state.inputs)
    if refusal:
        assert refusal in outcomes[0].message and goals.active is None
    else:
        assert not outcomes and controller.progress.distance < 1e-6


@pytest.mark.parametrize("named", [False, True])
def test_a_plate_and_a_twist_in_the_base_frame_are_transformed_or_not_used(saved, named):
    def judged(topic, values):
        replay = Replay(saved, {"capture_frame": "world" * named}, {"arm_mass": 0.1})
        samples = [
            Sample(TF_STATIC, 0, SECOND, pose(placed((0, 0, 2))), "world", "base_link"),
            Sample(topic, SECOND, SECOND, values, "base_link"),
            Sample(TENSIONS, SECOND, SECOND, saved.input_range.mean(axis=0).tolist()),
        ]
        return list(replay.run(samples))[-1].message

    plate, twist = judged(PLATE, pose(placed((0, 0, 3)))), judged(TWIST, [0.01, 0, 0, 0, 0, 0])
    assert plate.frame_id == twist.frame_id == ("world" if named else UNNAMED)
    assert (twist.reason != Reason.CARRIER_FRAME) == named
    if named:
        assert plate.forces.distance == pytest.approx(5 - first_state(saved).positions[:, 2].max())
    else:
        assert math.isnan(plate.forces.distance) and "capture_frame" in plate.message
