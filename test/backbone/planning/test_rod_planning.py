"""Planning with a model that runs a rod: friction, motors and slack tendons."""

from dataclasses import replace

import numpy as np
import pytest
from rod_support import KINDS, TIMES, inputs_of, plain_model

from softbot_models.backbone import planning
from softbot_models.common import InputError
from softbot_models.pipeline.planner import Planner, PlannerSettings

RUBBING = ["tension with friction", "motor with friction"]


def tip_at_rest(model, inputs):
    return model.readout.tip(planning.rest_state(model, inputs))


@pytest.mark.parametrize("kind", KINDS)
def test_each_candidate_is_the_models_own_run(kind):
    model = plain_model(kind)
    candidates = np.array([inputs_of(kind, seed)[:60] for seed in (1, 2)])
    candidates[:, 0] = candidates[0, 0]
    result = planning.predict_trajectory(
        model, planning.rest_state(model, candidates[0, 0]), candidates
    )
    assert result.in_range.all()
    for inputs, positions in zip(candidates, result.positions, strict=True):
        states = model.run(TIMES[:60], inputs, TIMES[1:61])[0]
        assert positions == pytest.approx(model.readout.positions(states), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_linear_model_predicts_a_nearby_step(kind):
    model, inputs = plain_model(kind), inputs_of(kind)
    model = replace(model, system=replace(model.system, tolerance=1e-11))
    states, motion = model.run(TIMES, inputs)[0], model.readout.layout.motion
    for row in (70, 120, 170):
        linear = planning.linearize(model, states[row], inputs[row])
        state = states[row] + 1e-3 * (states[row + 1] - states[row])
        held = inputs[row] + 1e-3 * (inputs[row + 1] - inputs[row])
        after = model.system.step(state, held)[0]
        error = linear.a @ state + linear.b @ held + linear.state_offset - after
        change = after - states[row + 1]
        assert np.linalg.norm(error[motion]) < 0.03 * np.linalg.norm(change[motion])


@pytest.mark.parametrize(("kind", "moving"), [("motor", 1), ("motor with friction", 0)])
def test_a_slack_or_stuck_tendon_has_no_gain(kind, moving):
    model, pulls = plain_model(kind), [0.006, -0.007, -0.007, -0.011, -0.011, -0.011]
    linear = planning.linearize(model, planning.rest_state(model, pulls), pulls)
    gains = np.linalg.norm(linear.b[model.readout.layout.motion], axis=0)
    assert (gains > 1e-3).tolist() == [moving] + [0] * 5


@pytest.mark.parametrize("kind", KINDS)
def test_a_reachable_target_is_reached_within_the_limits(kind):
    model = plain_model(kind)
    for inputs in inputs_of(kind)[[90, 180]]:
        target = tip_at_rest(model, inputs)
        solution = planning.solve_tensions(model, target)
        assert np.linalg.norm(tip_at_rest(model, solution.tensions) - target) < 2e-4
        assert np.array_equal(np.clip(solution.tensions, *model.input_range), solution.tensions)


def test_a_target_out_of_reach_overloads_no_tendon():
    model = plain_model("motor with friction")
    start = planning.rest_state(model, np.zeros(6))
    for state in (None, start):
        solution = planning.solve_tensions(model, [0, 0, 0.1], state=state)
        assert solution.distance > 0.01
        rest = model.system.settle(start, solution.tensions[None])[0]
        assert (model.readout.tensions(rest) / model.arm.max_tensions).max() < 1.1


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUBBING)
def test_from_a_state_the_answer_allows_for_friction(kind):
    model, inputs = plain_model(kind), inputs_of(kind)
    start = model.settle(inputs[:101:20])[0][-1]
    for target in (tip_at_rest(model, inputs[row]) for row in (103, 140, 190)):
        solution = planning.solve_tensions(model, target, state=start)
        blind = planning.solve_tensions(model, target)
        tips = [
            model.readout.tip(model.system.settle(start, each.tensions[None])[0])
            for each in (solution, blind)
        ]
        misses = np.linalg.norm(tips - target, axis=1)
        assert misses[0] == pytest.approx(solution.distance)
        assert misses[0] < min(3e-4, misses[1] / 3)


def test_a_request_that_would_take_long_is_refused():
    model = plain_model("tension")
    with pytest.raises(InputError, match="25,000 in all candidates"):
        planning.predict_trajectory(
            model, planning.rest_state(model, [0, 0, 0]), np.zeros((300, 100, 3)), True
        )


@pytest.mark.parametrize("kind", ["motor", "motor with friction", "learnt force"])
def test_a_motor_drive_stays_near_its_present_pulls(kind):
    model = plain_model(kind)
    home = tip_at_rest(model, np.zeros(6))
    assert planning.solve_tensions(model, home).tensions == pytest.approx(0, abs=1e-6)
    for pretension in (5e-4, 2e-3):
        present = inputs_of(kind)[150] + pretension
        state = planning.rest_state(model, present)
        tip = model.readout.tip(state)
        assert planning.solve_tensions(model, tip, state=state).tensions == pytest.approx(present)
        nearby = planning.solve_tensions(model, tip_at_rest(model, 1.02 * present), state=state)
        assert nearby.tensions == pytest.approx(present, abs=3e-4) and nearby.distance < 3e-4


def test_no_tendon_is_left_slack_on_the_way_home():
    model, bent = plain_model("motor"), [0.006, -0.007, -0.007, -0.011, -0.011, -0.011]
    home = tip_at_rest(model, np.zeros(6))
    solution = planning.solve_tensions(model, home, state=planning.rest_state(model, bent))
    q = planning.rest_state(model, solution.tensions)[model.readout.layout.coordinates]
    assert (solution.tensions + model.system.rod.extensions(q)).min() > -1e-6
    assert solution.distance < 2e-4 and np.abs(solution.tensions).max() < 2e-3


def test_the_planner_says_what_it_assumes_without_a_state():
    planner = Planner(plain_model("motor"), PlannerSettings())
    note = planner.solve(0, [0.01, 0, 0.3], [], [])[1]
    assert note == "the present inputs are taken as zero, since no backbone_state has arrived"
