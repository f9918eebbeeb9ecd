"""An actuator and a sensor that the package does not know run through all of it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from actuator_support import Inclinometer, Pulleys, Swashplate, behind
from rod_support import TIMES, tuned_model
from scipy.spatial.transform import Rotation
from supervisor_support import Rig

from softbot_models.actuators import Chain, DeadTime, Lag
from softbot_models.backbone import planning
from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.parameters import with_values
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings

DRIVE = Chain((DeadTime((0.015, 0.02)), Swashplate()))
TILTS = 0.8 * np.column_stack([np.sin(5 * TIMES), np.sin(3 * TIMES) ** 2])


@dataclass(frozen=True, eq=False, kw_only=True)
class TipAttitude(Sensor):
    """Measures a quaternion, whose residual has one value fewer."""

    def predict(self, readout, states):
        return readout.shape(states).orientations[..., -1, :]

    def residual(self, measured, predicted):
        return (Rotation.from_quat(measured) * Rotation.from_quat(predicted).inv()).as_rotvec()


def test_the_recording_is_what_the_model_predicts(model):
    model = behind(DRIVE, model.with_even_markers(5))
    sensor = Inclinometer(name="tilt", noise_std=1e-3, latency=0.02, arc_length=0.2)
    episode = SimulatedArm(model.arm, SimulatorSettings(), DRIVE, [sensor]).record(TILTS)
    assert episode.inputs == pytest.approx(TILTS) and episode.times == pytest.approx(TIMES)
    assert episode.markers == pytest.approx(model.predict(TIMES, TILTS), abs=5e-4)
    times, values = episode.measurements["tilt"]
    assert times == pytest.approx(TIMES + 0.02) and values.std() > 0.01
    misses = values - sensor.predict(model.readout, model.run(TIMES, TILTS)[0])
    assert misses.std() == pytest.approx(1e-3, rel=0.2)


def test_a_sensors_noise_is_that_of_its_residual(arm):
    sensor = TipAttitude(name="attitude", noise_std=np.array([1e-3, 2e-3, 4e-3]))
    simulated = SimulatedArm(arm, SimulatorSettings(), sensors=[sensor])
    values = np.array([simulated.measure()["attitude"] for _ in range(300)])
    assert sensor.residual(values, [0, 0, 0, 1]).std(0) == pytest.approx(sensor.noise_std, rel=0.15)


def test_commands_are_the_actuators_inputs_and_keep_to_their_range(arm):
    simulated = SimulatedArm(arm, SimulatorSettings(), DRIVE)
    assert simulated.record([[3.0, -0.5]]).inputs.tolist() == [[1.0, -0.5]]
    simulated.command([1, 2, 3])
    assert "the arm has 2 inputs, got 3" in simulated.health("").message
    with pytest.raises(InputError, match="2 outputs, and the arm 3 tendons"):
        SimulatedArm(arm, SimulatorSettings(), Lag((0.1, 0.1)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["shipped", "tension with friction", "motor"])
def test_the_predictor_the_monitor_and_the_controller_reach_a_goal(kind, model):
    core, drive, goal = model, DRIVE, np.array([0.6, -0.4])
    if kind != "shipped":
        core = tuned_model(kind).with_even_markers(5)
    if kind == "motor":
        radii = 0.002 * np.kron(np.eye(2), [[2, 0], [-1, 1.7], [-1, -1.7]])
        drive = Chain((Lag((0.03,) * 4), Pulleys(tuple(map(tuple, radii)), 5e-4)))
        goal = np.array([0.3, -0.2, 0.6, -0.4])
    model = behind(drive, core)
    rig = Rig(
        model,
        {"marker_noise": 1e-4, "use_arm_markers": False},
        actuator=drive,
        enable_at_start=True,
    )
    rig.run(60)
    target = model.readout.tip(planning.rest_state(model, goal))
    assert np.linalg.norm(rig.tip - target) > 0.01
    outcomes = rig.send(target)
    commands = rig.run(250)
    assert [each.success for each in outcomes] == [True], (outcomes, rig.health)
    assert np.linalg.norm(rig.tip - target) < 2e-3 and commands.shape[1] == len(goal)
    assert max(status.level for status in rig.statuses[30:]) < Level.ERROR


def test_the_sensor_alone_corrects_the_model_of_another_arm(model):
    sensor = Inclinometer(name="tilt", noise_std=1e-4, latency=0.02, arc_length=model.arm.length)
    model = replace(behind(DRIVE, model), sensors=(sensor,))
    stronger = with_values(DRIVE, {"stages[1].gain": 4.3})
    episode = SimulatedArm(model.arm, SimulatorSettings(), stronger, [sensor]).record(TILTS)
    (times, values), true = episode.measurements["tilt"], episode.markers[:, -1]
    stream, states = CorrectedStream(model, 0, TILTS[0]), []
    for row, inputs in enumerate(episode.inputs):
        stream.measure("tilt", round(1e9 * times[row]), values[row])
        states.append(stream.push(round(1e9 * episode.times[row]), inputs))
    corrected, free = (
        np.linalg.norm(model.readout.tip(each) - true, axis=1).mean()
        for each in (np.array(states), model.run(TIMES, TILTS)[0])
    )
    assert free > 1e-3 and corrected < free / 3
