from dataclasses import replace

import numpy as np
import pytest

from softbot_models.backbone.planning import (
    linearize,
    predict_trajectory,
    rest_state,
    solve_tensions,
)
from softbot_models.common import InputError
from softbot_models.rod import Rod, equilibrium


def test_a_batch_equals_its_single_rollouts_and_the_stream(model, run):
    tensions = np.stack([run.inputs[:80], run.inputs[100:180], 9 * run.inputs[200:280]])
    start = rest_state(model, run.inputs[0])
    batch = predict_trajectory(model, start, tensions)
    assert batch.in_range.tolist() == [True, True, False]
    for candidate, positions in zip(tensions, batch.positions, strict=True):
        tips = predict_trajectory(model, start, candidate[None], tip_only=True).positions
        assert tips[0, :, 0] == pytest.approx(positions[:, -1], abs=5e-4)
    assert batch.final_states[0] == pytest.approx(model.run(run.times[:81], run.inputs[:81])[0][-1])


@pytest.mark.parametrize("name", ["model", "data_model"])
@pytest.mark.parametrize("size", [1, 6])
def test_linearize_agrees_with_finite_differences(request, name, size):
    model, rng = request.getfixturevalue(name), np.random.default_rng(0)
    held = size * rng.uniform(5, 25, (20, model.input_count))
    state, inputs = model.system.rollout(rest_state(model, held[0]), held)[0][-1], held[-1]
    linear, count = linearize(model, state, inputs), len(state)

    def both(point):
        return np.append(
            model.system.step(point[:count], point[count:])[0], model.readout.tip(point[:count])
        )

    point = np.append(state, inputs)
    slopes = (
        np.array([both(point + d) - both(point - d) for d in 1e-6 * np.eye(len(point))]).T / 2e-6
    )
    expected = np.block([[linear.a, linear.b], [linear.c, np.zeros((3, len(inputs)))]])
    assert slopes == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert expected @ point + np.append(linear.state_offset, linear.output_offset) == pytest.approx(
        both(point)
    )


def test_solved_tensions_put_the_simulators_tip_on_the_target(model, arm):
    rod = Rod(arm)

    def tip(tensions):
        return rod.stations([arm.length]).positions(equilibrium(rod, tensions))[0]

    for tensions in [*np.random.default_rng(0).uniform(2, 35, (25, 3)), np.array([35.0, 2, 2])]:
        solution = solve_tensions(model, tip(tensions), min_tensions=2)
        assert np.linalg.norm(tip(solution.tensions) - tip(tensions)) < 5e-4
        assert solution.tensions.min() >= 2 and solution.distance < 5e-4


def test_a_target_out_of_reach_gives_the_nearest_tip_within_the_limits(model):
    solution = solve_tensions(model, [1.0, 0, 0.3], 1, [20, 35, 35])
    assert solution.tensions == pytest.approx([20, 1, 1], abs=1e-3)
    assert solution.distance == pytest.approx(np.linalg.norm(solution.tip - [1.0, 0, 0.3]))


def test_a_model_from_data_alone_solves_for_its_own_tip(data_model):
    target = data_model.readout.tip(rest_state(data_model, [20, 8, 12, 15]))
    assert solve_tensions(data_model, target).distance < 2e-4


def test_bad_requests_name_the_cause(model):
    state = rest_state(model, [0, 0, 0])
    for call, cause in [
        (lambda: predict_trajectory(model, state[1:], np.zeros((1, 1, 3))), "state has"),
        (lambda: predict_trajectory(model, state, np.zeros((1, 1, 2))), "takes 3 inputs"),
        (lambda: predict_trajectory(model, state, np.full((1, 1, 3), np.nan)), "not finite"),
        (lambda: predict_trajectory(model, state, np.zeros((1000, 100, 3))), "over the limits"),
        (lambda: solve_tensions(model, [np.nan, 0, 0]), "target"),
        (lambda: solve_tensions(model, [0, 0, 0.5], 20, 10), "no tensions lie between"),
        (lambda: linearize(model, np.nan * state, [0, 0, 0]), "not finite"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_a_model_from_data_alone_with_inputs_of_both_signs_stays_near_the_present_ones(data_model):
    motors, present = (
        replace(data_model, input_range=np.outer([-32, 32], np.ones(4))),
        [20, 8, 12, 15],
    )
    target = motors.readout.tip(rest_state(motors, [21, 8, 12, 15]))
    solution = solve_tensions(motors, target, present=present)
    assert solution.tensions == pytest.approx(present, abs=1.5) and solution.distance < 1e-4
    lowest = solve_tensions(data_model, target).tensions
    assert solve_tensions(data_model, target, present=present).tensions == pytest.approx(lowest)
