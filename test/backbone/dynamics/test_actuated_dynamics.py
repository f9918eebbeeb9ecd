"""A model behind an actuator is the same model under that actuator's outputs, for every caller."""

from dataclasses import replace

import numpy as np
import pytest
from actuator_support import Pulleys, Swashplate, behind
from rod_support import TIMES, inputs_of, plain_model

from softbot_models.actuators import Chain, DeadTime, Lag
from softbot_models.backbone import Stream, planning
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.common import InputError

DRIVE = Chain((DeadTime((0.015, 0.02)), Swashplate()))
TILTS = 0.8 * np.column_stack([np.sin(5 * TIMES), np.sin(3 * TIMES) ** 2])
FOUR = Chain((Lag((0.03, 0.05)), Pulleys(((4, 0), (0, 4), (-4, 0), (0, -4)), 15.0)))


@pytest.fixture(params=["model", "tension", "tension with friction", "data_model"])
def pair(request):
    """A core model, and the same behind an actuator with two inputs."""
    name = request.param
    core = request.getfixturevalue(name) if "model" in name else plain_model(name)
    if isinstance(core.system, ActuatedDynamics):  # a fit adds the drift
        inject = core.errors.inject[: core.system.core.state_size]
        core = replace(core, system=core.system.core, errors=replace(core.errors, inject=inject))
    return core, behind(DRIVE if core.input_count == 3 else FOUR, core)


def test_a_run_a_stream_and_a_batch_are_the_cores_under_the_actuators_outputs(pair):
    core, model = pair
    times = model.time_step * np.arange(60)
    states = model.run(times, TILTS[:60])[0]
    expected = core.run(times, model.system.actuator.response(TILTS[:60], model.time_step))[0]
    assert states[:, : core.system.state_size] == pytest.approx(expected, abs=1e-9)
    stream = Stream(model, 0, TILTS[0])
    pushed = [stream.push(round(t * 1e9), u) for t, u in zip(times, TILTS, strict=False)]
    assert model.readout.tip(np.array(pushed)) == pytest.approx(
        core.readout.tip(expected), abs=1e-6
    )
    batch = planning.predict_trajectory(model, states[0], np.array([TILTS[:59], -TILTS[:59]]), True)
    assert batch.positions[0, :, 0] == pytest.approx(core.readout.tip(expected[1:]), abs=1e-5)
    assert model.id != core.id and model.settling_time > core.settling_time


def test_the_linear_model_predicts_a_nearby_step(pair):
    core, model = pair
    if core.system.has_friction:
        model = behind(DRIVE, replace(core, system=replace(core.system, tolerance=1e-11)))
    before, state = model.run(model.time_step * np.arange(42), TILTS[:42])[0][-2:]
    linear = planning.linearize(model, state, TILTS[41])
    near, held = state + 1e-3 * (state - before), TILTS[41] + 1e-4
    after, unmoved = model.system.step(near, held)[0], model.system.step(state, TILTS[41])[0]
    error = linear.a @ near + linear.b @ held + linear.state_offset - after
    for block in ("coordinates", "rates", "actuator", "actuator_inputs"):
        rows = model.system.layout[block]
        assert np.linalg.norm(error[rows]) < 0.03 * np.linalg.norm((after - unmoved)[rows])


def test_a_target_is_reached_with_the_actuators_inputs(pair):
    _, model = pair
    state = planning.rest_state(model, [0.5, -0.3])
    assert model.system.step(state, np.array([0.5, -0.3]))[0] == pytest.approx(state, abs=1e-4)
    solution = planning.solve_tensions(model, model.readout.tip(state))
    assert solution.tensions == pytest.approx([0.5, -0.3], abs=1e-3)


@pytest.mark.parametrize("shared", [False, True])
def test_motors_in_radians_reach_a_target_and_overload_no_tendon(shared):
    core = plain_model("motor")
    radii = np.kron(np.eye(2), [[2, 0], [-1, 1.7], [-1, -1.7]]) if shared else np.diag([1, -2] * 3)
    model = behind(Pulleys(tuple(map(tuple, 0.005 * radii)), 2e-4), core)
    angles = np.linalg.lstsq(0.005 * radii, inputs_of("motor")[150] - 2e-4, rcond=None)[0]
    model = replace(model, input_range=np.outer([-1.5, 1.5], np.ones(len(angles))))
    target = model.readout.tip(planning.rest_state(model, angles))
    assert planning.solve_tensions(model, target).distance < 2e-4
    rest = planning.rest_state(model, planning.solve_tensions(model, [0.2, 0, 0.05]).tensions)
    assert (model.readout.tensions(rest) / core.arm.max_tensions).max() < 1.1


def test_loads_and_impacts_act_under_the_actuators_outputs():
    core = plain_model("tension")
    model, tilts = behind(DRIVE, core).with_payload(0.01), np.array([0.5, -0.3])
    core, tensions = core.with_payload(0.01), DRIVE.steady_outputs(tilts)
    answers = []
    for each, inputs in ((model, tilts), (core, tensions)):
        state = planning.rest_state(each, inputs)
        shape = planning.predict_loaded_shape(each, inputs, 0.02, state=state)
        carrier = {"touching": True, "carrier_mass": 1.0, "carrier_speed": 0.2, "duration": 0.05}
        impact = planning.simulate_impact(each, state, [0, 0, 1, 0, 0, 0, 1], 1e4, **carrier)
        answers.append([*shape.positions[-1], impact.peak_force])
    assert answers[0] == pytest.approx(answers[1]) and answers[0][-1] > 0


@pytest.mark.parametrize("name", ["model", "tension"])
def test_a_command_has_its_energy_before_it_acts(name, model):
    core = model if name == "model" else plain_model(name)
    delayed, start, step = behind(DRIVE, core), np.zeros(2), np.array([1.0, 0.0])
    rest = planning.rest_state(delayed, start)
    expected = core.energy.free_energy(rest[: core.system.state_size], DRIVE.steady_outputs(step))
    assert delayed.energy.free_energy(rest, step) == pytest.approx(expected)
    assert delayed.energy.free_energy(rest, start) < 1e-6 * expected


def test_an_actuator_that_does_not_fit_is_refused(model):
    with pytest.raises(InputError, match="4 outputs, and the arm takes 3"):
        behind(FOUR, model)
    with pytest.raises(InputError, match="join the two in a Chain"):
        behind(Lag((0.1, 0.1)), behind(DRIVE, model))
