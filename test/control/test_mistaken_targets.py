"""Targets far out of reach and paths far too fast are refused, and near misses are not."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from rod_support import capture_of, plain_model
from supervisor_support import Rig
from support import ROOT

from softbot_models.backbone import load_model
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.common import InputError
from softbot_models.control import ControlOptions, TipController
from softbot_models.pipeline.controller.goal_keeper import Goal
from softbot_models.rod import load_arm

NEAR, BENT = np.array([-0.02, 0.02, 0.4985]), np.array([-0.031, 0.08, 0.4902])
MODELS = {
    "split": load_model,
    "format 1": lambda: load_model(ROOT / "test/formats/model_1.npz"),
    "rod": lambda: plain_model("tension with friction"),
    "motors": lambda: plain_model("motor with friction"),
    "settled": lambda: plain_model("motor", True),
    "play": lambda: load_model(ROOT / "test/formats/model_2_play.npz"),
    "old, from data": lambda: load_model(ROOT / "test/formats/model_1_filter_bank.npz"),
}


@cache
def named(name):
    return TipController(MODELS[name]())


@pytest.fixture(params=[*MODELS, "data_model"])
def controller(request):
    name = request.param
    return named(name) if name in MODELS else TipController(request.getfixturevalue(name))


def rest_tips(model, count):
    inputs = np.random.default_rng(1).uniform(*model.input_range, (count, model.input_count))
    rests = model.system.rest(inputs)
    return model.readout.tip(rests[~model.system.failed(rests)])


def test_every_kind_of_model_takes_what_it_can_reach_or_nearly(controller):
    tips = rest_tips(controller.model, 40)
    size = np.linalg.norm(np.ptp(tips, axis=0))
    assert len(tips) > 30
    for tip in tips:
        controller.go_to(tip + np.array([0, 0, 0.05 * size]))


@pytest.mark.parametrize("unit", [1000, 100, 0])
def test_every_kind_of_model_refuses_a_pose_in_another_unit_or_at_the_origin(controller, unit):
    path = np.tile(rest_tips(controller.model, 1), (3, 1))
    path[1] *= unit
    with pytest.raises(InputError, match="the target is far out of reach"):
        controller.go_to(path[1])
    with pytest.raises(InputError, match="pose 2 is far out of reach"):
        controller.follow([0, 1e4, 2e4], path)


@pytest.mark.slow
def test_the_farthest_curls_of_two_sections_are_not_refused():
    arm = load_arm(ROOT / "config/two_sections.yaml")
    model = rod_model(arm, capture_of(arm), arm.input_range, 1e-6 * np.eye(3), {}, 0.01, 3)
    controller, corners = TipController(model), np.array(list(product(*arm.input_range.T)))
    tips = model.readout.tip(model.system.rest(corners))
    assert tips[:, 2].min() < 0.2 * arm.length
    for tip in tips:
        controller.go_to(tip)


def test_a_path_that_cuts_through_where_the_tip_cannot_go_is_refused():
    controller = named("split")
    ends = controller.model.system.rest(np.array([[35.0, 0, 0], [0, 35, 35]]))
    left, right = controller.model.readout.tip(ends)
    with pytest.raises(InputError, match="between poses 2 and 3, the path is far out of reach"):
        controller.follow([0, 1, 9], [left, left, right])


def test_a_path_may_be_as_fast_as_max_speed_and_its_poses_may_jitter(model):
    controller, path = TipController(model), ([0, 0.03], [NEAR, BENT])
    with pytest.raises(InputError, match=r"too fast: 2\.05 m/s after pose 1"):
        controller.follow(*path)
    controller.follow(np.arange(100) / 100, np.random.default_rng(0).normal(NEAR, 1e-3, (100, 3)))
    controller.follow([0, 1e-5], [NEAR, NEAR + 1e-4])
    controller.options = ControlOptions(max_speed=2.5)
    controller.follow(*path)


@pytest.mark.parametrize(
    ("positions", "times", "words"),
    [
        ([NEAR, 1e3 * BENT, NEAR], [0, 1, 2], "pose 2 is far out of reach"),
        ([0, 0, 0], [], "it is empty"),
        ([0, 0, 0.01], [], "the target is far out of reach"),
        ([NEAR, BENT], [0, 0.002], "too fast"),
    ],
)
def test_a_mistaken_goal_moves_nothing_and_the_last_target_stays(model, positions, times, words):
    runs = []
    for mistaken in (False, True):
        rig = Rig(model)
        rig.run(3)
        rig.supervisor.enable(True)
        first = rig.send(NEAR)
        rig.run(5)
        outcomes = rig.send(positions, times=times) if mistaken else []
        runs.append(rig.run(10))
    assert not outcomes[0].success and words in outcomes[0].message and words in rig.health.message
    assert not first and np.ptp(runs[0], axis=0).any()
    np.testing.assert_array_equal(*runs)


def test_only_a_pose_without_position_frame_and_stamp_is_empty():
    origin = [[0, 0, 0, 0, 0, 0, 1]]
    Goal(origin, "cup").check()
    Goal(origin, stamp=1).check()
    with pytest.raises(InputError, match="it is empty"):
        Goal(origin).check()
