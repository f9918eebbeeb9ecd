"""The files that the demo runs on."""

from dataclasses import replace

import numpy as np
import pytest
from support import SECOND, STEP

from softbot_models.backbone import load_model
from softbot_models.common import InputError
from softbot_models.files import shipped
from softbot_models.pipeline.parameters.node_parameters import read_parameters
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.simulator.demo_scene import DemoScene, demo_push, demo_scene
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings
from softbot_models.recordings import read_recording
from softbot_models.rod import load_arm, save_arm, simulate


def test_the_default_is_the_reference_arm_with_its_shipped_model(tmp_path):
    assert demo_scene("", tmp_path) == DemoScene(
        "", "", str(shipped("config/demo_tensions.csv")), True
    )
    assert not list(tmp_path.iterdir())


def test_the_example_keeps_a_given_model_and_its_script_loops_within_range(tmp_path):
    scene = demo_scene("two_sections", tmp_path, model="own.npz")
    assert scene.model == "own.npz" and scene.raises_alarm
    pulls, (least, most) = read_recording(scene.script)[0].inputs, load_arm(scene.arm).input_range
    assert (least < pulls).all() and (pulls < most).all() and not pulls[[0, -1]].any()


@pytest.mark.slow
def test_any_arm_gets_a_script_and_a_model_that_follows_its_simulator(tmp_path):
    arm = replace(load_arm(), payload=0.02)
    save_arm(arm, tmp_path / "own.yaml")
    scene = demo_scene(str(tmp_path / "own.yaml"), tmp_path)
    model, script = load_model(scene.model), read_recording(scene.script)[0]
    assert model.arm == arm and model.errors is not None and not scene.raises_alarm
    times, inputs = script.times[:200], script.inputs[:200]
    true = simulate(arm, times, inputs, [arm.length])[:, 0]
    predicted = model.markers(model.run(times, inputs, times)[0])[:, -1]
    assert np.ptp(true, axis=0).max() > 0.02 and np.abs(predicted - true).max() < 5e-4


@pytest.mark.slow
def test_the_example_feels_its_push_with_load_cells_and_imus_alone(tmp_path):
    scene = demo_scene("", tmp_path, sensors=["load_cells", "imus"])
    arm, script = load_arm(scene.arm), read_recording(scene.script)[0]
    given = read_parameters(shipped("config/demo.yaml"), "arm_simulator")
    simulated = SimulatedArm(arm, SimulatorSettings(**given, sensors=scene.sensors))
    predictor, push, loads = Predictor(load_model(scene.model)), demo_push(arm), []
    errors = []
    for step in range(400):
        simulated.command([np.interp(step / 100, script.times, each) for each in script.inputs.T])
        if step == 360:
            simulated.push(push.force, push.arc_length, 1.0)
        ((stamp, inputs, markers),) = simulated.advance(SECOND + step * STEP)
        for name, values in simulated.measure().items():
            if name.startswith("imu"):
                values = simulated.read_imu(name, values).orientation
            predictor.measure(name, stamp, values.tolist())
        loads.append((state := predictor.push(stamp, inputs.tolist())).load)
        errors.append(np.linalg.norm(state.positions[-1] - markers[-1]))
    assert loads[359].watched and not any(load.cause for load in loads[:360])
    assert all(load.touched for load in loads[390:])
    assert np.mean(errors) < 3e-3
    assert not any("askew" in load.message for load in loads)
    assert np.median([load.force[1] for load in loads[380:]]) == pytest.approx(push.force[1], 0.5)


def test_a_script_for_another_arm_is_refused(tmp_path):
    with pytest.raises(InputError, match="has 3 inputs, and the arm 6 tendons"):
        demo_scene("two_sections", tmp_path, script=str(shipped("config/demo_tensions.csv")))


def test_an_arm_that_cannot_follow_its_script_is_refused_before_any_node_starts(tmp_path):
    save_arm(replace(load_arm(), damping=0.0, drag=0.0, youngs_modulus=1e7), tmp_path / "limp.yaml")
    with pytest.raises(InputError, match=r"does not converge.*no damping"):
        demo_scene(str(tmp_path / "limp.yaml"), tmp_path)
