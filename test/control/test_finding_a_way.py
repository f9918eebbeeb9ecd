"""Going round where the direct line is not feasible, and keeping motors from their end stops."""

import numpy as np
import pytest
from rod_support import capture_of
from support import ROOT

from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.control import ControlOptions, TipController
from softbot_models.control.options import limits_of
from softbot_models.control.plant import Plant
from softbot_models.control.posture import Posture
from softbot_models.control.reference import Reference
from softbot_models.control.statics import Statics
from softbot_models.control.way import WayFinder
from softbot_models.rod import load_arm


def test_the_reference_passes_its_route_within_the_speed_limit():
    reference, goal = Reference(np.zeros(3), 0.01, 20, 0.4, False), np.array([0.2, 0, 0])
    reference.aim_at(goal)
    reference.go_round(np.array([[0, 0, 0], [0, 0.2, 0], [0.2, 0.2, 0], goal]))
    points = []
    while not reference.arrived and len(points) < 400:
        reference.advance(1, 0.25, 1.0, 20)
        points.append(reference.now)
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).max() <= 0.25 * 0.01 + 1e-9
    assert np.max(points, axis=0)[1] == pytest.approx(0.2)
    assert len(points) == pytest.approx(260, abs=5) and points[-1] == pytest.approx(goal, abs=1e-4)


def test_braking_leaves_the_route():
    reference = Reference(np.zeros(3), 0.01, 20, 0.4, False)
    reference.aim_at(np.array([0.2, 0, 0]))
    reference.go_round(np.array([[0, 0, 0], [0, 0.2, 0], [0.2, 0, 0]]))
    reference.advance(30, 0.25, 1.0, 20)
    before = reference.now
    reference.brake()
    assert np.linalg.norm(reference.advance(1, 0.25, 1.0, 99) - before, axis=1).max() < 0.03


@pytest.fixture(scope="module")
def controller():
    arm = load_arm(ROOT / "config/two_sections.yaml")
    model = rod_model(arm, capture_of(arm), arm.input_range, 1e-6 * np.eye(3), {}, 0.01, 3)
    return TipController(model)


def tip_of(model, inputs):
    return model.readout.tip(model.system.rest(np.array([inputs])))[0]


def bent(first, second, angle=0.0):
    """Return taut pulls that bend the two sections by these m of pull, towards an angle."""
    holes = np.cos(np.radians([0, 120, 240, 40, 160, 280]) - angle)
    return 0.001 + holes * np.repeat([first, second + first * 11 / 14], 3)


def statics_of(controller):
    model = controller.model
    return Statics(Plant(model, 2, False), limits_of(model, controller.options), 1.0, 0.42)


def approach(controller, monkeypatch, start, end):
    """Return the reference's points, and the most rests that one period asked the model for."""
    model, statics, counts = controller.model, statics_of(controller), []
    reference = Reference(tip_of(model, start), 0.02, 15, 0.42, True)
    reference.aim_at(tip_of(model, end))
    finder, points, rest = WayFinder(controller._workspace, 0.42), [], type(model.system).rest

    def counted(system, inputs):
        counts[-1] += len(inputs)
        return rest(system, inputs)

    with monkeypatch.context() as patch:
        patch.setattr(type(model.system), "rest", counted)
        while not reference.arrived:
            counts.append(0)
            finder.work(statics, reference, start, 0.0, 0.02)
            reference.advance(1, 0.25, 1.0, 15)
            points.append(reference.now)
    return np.array(points), max(counts)


def direct(model, start, end):
    reference, points = Reference(tip_of(model, start), 0.02, 15, 0.42, True), []
    reference.aim_at(tip_of(model, end))
    while not reference.arrived:
        reference.advance(1, 0.25, 1.0, 15)
        points.append(reference.now)
    return np.array(points)


ACROSS = bent(0.012, 0.014) + 0.001, bent(0.012, 0.014, np.pi) + 0.001


def test_no_period_of_a_search_takes_more_than_one_rest_and_its_gain(controller, monkeypatch):
    points, most = approach(controller, monkeypatch, *ACROSS)
    assert most == 7 and points[:, 2].max() > direct(controller.model, *ACROSS)[:, 2].max() + 0.005


def test_it_goes_round_a_line_that_would_end_at_a_motors_stop(controller):
    model, (inputs, end) = controller.model, ACROSS
    state, commands, errors = model.system.rest(inputs[None])[0], [], []
    controller.go_to(tip_of(model, end))
    while not controller.progress.finished and len(commands) < 300:
        commands.append(controller.command(20_000_000 * len(commands), state, inputs))
        state = model.system.rollout(state, np.array([inputs, commands[-1]]))[0][-1]
        inputs, errors = commands[-1], [*errors, controller.progress.error]
    shares = (commands - model.input_range[0]) / np.ptp(model.input_range, axis=0)
    assert 0.03 < shares.min() < shares.max() < 0.97
    assert controller.progress.distance < 0.002 and max(errors) < 0.005


def test_an_easy_move_stays_direct(controller, monkeypatch):
    start, end = bent(0.004, 0.004), bent(0.004, 0.004, 1.0)
    points, most = approach(controller, monkeypatch, start, end)
    assert most == 7 and np.array_equal(points, direct(controller.model, start, end))


def test_spare_freedom_takes_a_motor_from_its_end_and_leaves_the_tip(controller):
    statics, posture, model = statics_of(controller), Posture(), controller.model
    assert not posture.change(statics, bent(0.003, 0.003), 0.02).any()
    inputs = first = bent(-0.017, 0.02)
    for _ in range(40):
        inputs = inputs + posture.change(statics, inputs, 0.02)
    assert inputs[0] > first[0] + 0.001
    assert np.linalg.norm(tip_of(model, inputs) - tip_of(model, first)) < 0.003


def tensions_of(model, inputs):
    return model.readout.tensions(model.system.rest(np.array([inputs])))[0]


def test_a_search_from_tight_tendons_ends_with_loose_ones(controller):
    model, pose = controller.model, bent(0.004, 0.004)
    search = statics_of(controller).nearest(tip_of(model, pose), pose + 0.003, 0.05, 0.002, 20)
    with pytest.raises(StopIteration) as end:
        while True:
            next(search)
    rest, miss = end.value.value
    assert miss < 0.002 and tensions_of(model, pose + 0.003).min() > 6
    assert np.all(tensions_of(model, rest.inputs).reshape(2, 3).min(axis=1) < 2)


def test_a_tight_guide_does_not_tighten_the_arm(controller):
    statics, posture, model = statics_of(controller), Posture(), controller.model
    inputs = first = bent(0.004, 0.004)
    for _ in range(25):
        inputs = inputs + posture.change(statics, inputs, 0.02, first + 0.003)
    assert tensions_of(model, inputs).sum() < tensions_of(model, first).sum() + 1


def sums_behind_a_slow_drive(model, inputs):
    """Return the summed tension in each period of a second's move, with a lag of 0.2 s."""
    controller = TipController(model, ControlOptions(drive_lag=0.2, drive_delay=0.03))
    state, sent, sums = model.system.rest(inputs[None])[0], [inputs] * 2, []
    controller.go_to(tip_of(model, bent(0.004, 0.004)))
    for period in range(50):
        sent.append(controller.command(20_000_000 * period, state, inputs))
        state = model.system.rollout(state, np.array([inputs, inputs]))[0][-1]
        inputs = inputs + 0.095 * (sent.pop(0) - inputs)
        sums.append(model.readout.tensions(state).sum())
    return np.array(sums)


@pytest.mark.parametrize("pull", [-0.0005, 0.003])
def test_slack_and_tight_tendons_become_just_taut_behind_a_slow_drive(controller, pull):
    sums = sums_behind_a_slow_drive(controller.model, np.full(6, pull))
    assert sums.max() < max(sums[0] + 1, 22) and sums[25:].max() < 20


def test_the_direct_line_across_the_axis_asks_for_no_more_than_the_arms_length():
    start, end = np.array([-0.209, 0, 0.318]), np.array([0.099, 0, 0.381])
    line = Reference(start, 0.02, 15, 0.4, True).direct(start, end, np.linspace(0, 1, 101))
    assert line[[0, -1]] == pytest.approx(np.array([start, end])) and line[:, 2].max() < 0.4
