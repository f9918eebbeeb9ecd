"""Whatever takes an arm or its model works on motors that share their pulleys."""

from dataclasses import replace

import numpy as np
import pytest
from motor_support import PULLEY_ARM
from numpy.testing import assert_allclose

from softbot_models.backbone import load_model, planning, save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.excitation import PullLevels, excitation
from softbot_models.pipeline.simulator.demo_scene import demo_push, demo_scene
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings
from softbot_models.recordings import read_recording
from softbot_models.rod import Motor, save_arm

ARM = PULLEY_ARM


@pytest.fixture(scope="module")
def geared():
    capture = Capture(ARM.marker_arc_lengths, ARM.marker_offsets)
    return rod_model(ARM, capture, ARM.input_range, 1e-8 * np.eye(3), {}, 0.01, 4)


def test_excite_simulate_and_shape_take_the_arm_file(softbot, geared):
    save_arm(ARM, "arm.yaml")
    status, out, _ = softbot("excite", "--arm", "arm.yaml", "-o", "in.csv", "--duration", 3)
    assert status == 0 and "motor units/s" in out
    assert softbot("simulate", "in.csv", "--arm", "arm.yaml", "-o", "out.csv")[0] == 0
    [run] = read_recording("out.csv")
    assert np.ptp(run.markers[:, -1], axis=0).max() > 0.03
    assert_allclose(run.markers, geared.predict(run.times, run.inputs), atol=1e-3)
    status, out, _ = softbot("shape", "--arm", "arm.yaml", "--tensions", 20, 0)
    tip = geared.readout.tip(planning.rest_state(geared, [20, 0]))
    assert status == 0 and float(out.split()[1]) == pytest.approx(tip[0], abs=1e-4)


def test_a_saved_model_solves_and_strikes_in_the_motors_unit(softbot, geared):
    save_model(geared, "model.npz")
    assert (load_model("model.npz").arm, load_model("model.npz").id) == (ARM, geared.id)
    tip = geared.readout.tip(planning.rest_state(geared, [20, -10]))
    status, out, _ = softbot("solve", "--model", "model.npz", "--target", *tip)
    assert status == 0 and "motor units" in out
    assert_allclose(np.array(out.split()[1:3], float), [20, -10], atol=0.05)
    plate = ["--plate-pose", 0.02, 0, 0, 0, 0.7071068, 0, 0.7071068, "--stiffness", 1e3]
    more = ["--tensions", 20, 0, "--duration", 0.02]
    status, out, _ = softbot("strike", "--model", "model.npz", *plate, *more)
    assert status == 0 and "first contact" in out


@pytest.mark.parametrize(("start", "expected"), [(0.0, 21.0), (40.0, 19.0)])
def test_the_answer_takes_up_the_backlash_on_its_way(geared, start, expected):
    target = geared.readout.tip(planning.rest_state(geared, [20, 5]))
    solution = planning.solve_tensions(
        geared, target, state=planning.rest_state(geared, [start, 5])
    )
    assert_allclose(solution.tensions, [expected, 5], atol=0.02)


def test_a_loaded_shape_keeps_the_backlash_of_its_state(geared):
    state = geared.system.settle(planning.rest_state(geared, [0, 0]), np.array([[20.0, 0]]))[0]
    shape = planning.predict_loaded_shape(geared, [20, 0], state=state)
    assert_allclose(shape.positions[-1], geared.readout.tip(state), atol=2e-5)


@pytest.mark.parametrize("drive_lag", [0.0, 0.03])
def test_the_simulator_publishes_the_models_inputs_so_no_lag_counts_twice(geared, drive_lag):
    commands = np.repeat([[0.0, 0.0], [20, 99]], [2, 40], axis=0)
    run = SimulatedArm(ARM, SimulatorSettings(drive_lag=drive_lag)).record(commands)
    assert_allclose(run.inputs[-1], [20, 40], atol=1e-3)
    assert_allclose(run.markers, geared.predict(run.times, run.inputs), atol=5e-4)


def test_a_long_script_holds_and_reverses_by_several_sizes_within_its_limits():
    script, (least, most) = excitation(ARM, 60, rate_limit=50), ARM.input_range
    assert script.duration == 60 and not script.inputs[[0, -1]].any()
    assert np.all((script.inputs >= least) & (script.inputs <= most))
    assert np.all(np.ptp(script.inputs, axis=0) > 0.7 * (most - least))
    assert PullLevels(ARM, 0, None).tensions(script.inputs[::100]).max() < 32
    steps = np.diff(script.inputs, axis=0)
    assert 0.45 < np.abs(steps).max() <= 0.5 + 1e-9
    assert np.convolve(~steps.any(axis=1), np.ones(290), "valid").max() == 290
    for column, moves, span in zip(script.inputs.T, steps.T, most - least, strict=True):
        moving = np.flatnonzero(moves)
        turns = moving[1:][np.diff(np.sign(moves[moving])) != 0]
        sizes = np.abs(np.diff(column[turns])) / span
        assert np.histogram(sizes, [0.002, 0.01, 0.04, 0.16, 1])[0].min() >= 2


def test_a_script_of_tensions_keeps_to_the_motors_ranges(arm):
    arm = replace(arm, motors=[Motor((2, 12), lag=0.04), Motor(), Motor((0, 99))])
    inputs = excitation(arm, 40).inputs
    assert_allclose(arm.input_range, [[2, 0, 0], [12, 35, 35]])
    assert np.all((inputs >= arm.input_range[0]) & (inputs <= arm.input_range[1]))
    assert np.all(np.ptp(inputs, axis=0) > 0.7 * np.ptp(arm.input_range, axis=0))


def test_the_demos_model_has_the_motors(tmp_path):
    save_arm(ARM, tmp_path / "arm.yaml")
    scene = demo_scene(str(tmp_path / "arm.yaml"), tmp_path)
    model, commands = load_model(scene.model), read_recording(scene.script)[0].inputs[:200]
    run = SimulatedArm(ARM, SimulatorSettings()).record(commands)
    assert_allclose(run.markers, model.predict(run.times, run.inputs), atol=1e-3)
    assert model.errors is not None and demo_push(ARM).force[1] > 0
