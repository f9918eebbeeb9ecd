"""The split Koopman model beside its rod, on an arm with all that a description can hold."""

from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM, smooth_pulls, smooth_tensions, tip_rms

from softbot_models.backbone import Stream, load_model, save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.identification.koopman_terms.split import fit_known_term
from softbot_models.backbone.planning import linearize, predict_trajectory, solve_tensions
from softbot_models.rod import Rod, Wrench, equilibrium

TIMES = np.arange(200) / 100
PULLS = smooth_pulls(TIMES)


@pytest.fixture(scope="module")
def rod():
    capture = Capture(MOTOR_ARM.marker_arc_lengths, MOTOR_ARM.marker_offsets)
    return rod_model(MOTOR_ARM, capture, MOTOR_ARM.input_range, np.eye(3), {}, 0.005, 3, substeps=2)


@pytest.fixture(scope="module")
def split(rod):
    shapes = rod.system.rest(PULLS[::20])[:, rod.system.layout.coordinates]
    passive = fit_known_term(rod.system.rod, shapes, 3, np.random.default_rng(0))
    return replace(rod, system=SplitDynamics(MOTOR_ARM, 0.005, 3, passive=passive))


def test_it_follows_its_rod_through_slip_and_slack(rod, split):
    assert tip_rms(split.predict(TIMES, PULLS), rod.predict(TIMES, PULLS)) < 1


def test_the_filters_transition_does_not_straddle_a_tendon_going_slack(split):
    system = split.system
    states = system.rollout(system.rest(PULLS[:1])[0], PULLS)[0]
    step, tendon = np.argwhere(
        np.diff(
            system.rod.tensions(system.strains(states), states[:, system.layout.inputs]) > 0, axis=0
        )
    )[0]
    pulls = PULLS[step] + np.outer(np.linspace(-1e-4, 1e-4, 1500), np.eye(PULLS.shape[1])[tendon])
    sizes = np.array([np.abs(system.error_transition(states[step], u)).max() for u in pulls])
    assert sizes.max() < 1.5 * max(sizes[0], sizes[-1])


def test_it_rests_exactly_where_its_rod_does(split):
    rest = split.system.rest(PULLS[-1:])[0]
    after = split.system.rollout(rest, np.tile(PULLS[-1], (100, 1)))[0][-1]
    assert split.readout.tip(after) == pytest.approx(split.readout.tip(rest), abs=1e-7)


def test_a_saved_model_keeps_its_id_and_its_predictions(split, tmp_path):
    save_model(split, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert loaded.id == split.id
    assert np.array_equal(loaded.predict(TIMES, PULLS), split.predict(TIMES, PULLS))


def test_the_message_rate_does_not_change_the_result(split):
    ends = []
    for repeats in (1, 3):
        stream, period = Stream(split, 0, PULLS[0]), 30_000_000 // repeats
        for index, pulls in enumerate(np.repeat(PULLS[:150:3], repeats, axis=0)):
            stream.push(index * period, pulls)
        ends.append(split.readout.tip(stream.push(1_500_000_000, PULLS[0])))
    assert ends[0] == pytest.approx(ends[1], abs=1e-6)


@pytest.mark.slow
def test_the_planner_takes_it(split):
    state = split.run(TIMES, PULLS)[0][-1]
    ahead = predict_trajectory(split, state, np.tile(PULLS[-1], (2, 1, 1)), tip_only=True)
    linear = linearize(split, state, PULLS[-1])
    after = linear.a @ state + linear.b @ PULLS[-1] + linear.state_offset
    assert after == pytest.approx(ahead.final_states[0], abs=1e-6)
    target = split.readout.tip(split.system.rest(PULLS[120:121])[0])
    assert solve_tensions(split, target).distance < 1e-3


def test_an_outside_force_in_newtons_bends_it_as_it_bends_the_rod(model):
    system = replace(model.system, load_points=2, force_fade=1.0, unknown_forces=None)
    tensions, force = np.array([12.0, 3.0, 0.0]), (0.1, -0.3, 0.2)
    state = system.rest(tensions[None])[0]
    state[system.layout.forces][:3] = force
    state = system.rollout(state, np.tile(tensions, (1500, 1)))[0][-1]
    pushed = Rod(model.arm, [Wrench(0.25, force)])
    expected = pushed.stations([0.5]).positions(equilibrium(pushed, tensions))[0]
    assert model.readout.tip(state) == pytest.approx(expected, abs=3e-4)


def test_a_swing_too_fast_for_it_is_out_of_range_though_the_tensions_are_not(model):
    times = np.arange(1500) / 100
    tensions = smooth_tensions(times)
    assert model.run(times, tensions)[1].all()
    tensions[:300] = 35.0 * (np.sin(22 * times[:300, None] + [0, 2, 4]) > 0)
    states, in_range = model.run(times, tensions)
    assert np.isfinite(states).all() and not in_range[100:300].any() and in_range[-100:].all()


@pytest.mark.parametrize(("kind", "steps"), [("split", 100), ("rod", 12)])
def test_a_batch_on_all_cores_equals_its_single_rollouts(kind, steps, request):
    system = request.getfixturevalue(kind).system
    inputs = PULLS[:steps, None] * np.linspace(0.2, 1.0, 9)[:, None]
    start = system.rest(PULLS[:1])[0]
    singles = [system.rollout(start, inputs[:, member])[0] for member in range(9)]
    assert np.array_equal(system.rollout(start, inputs)[0], np.stack(singles, axis=1))
