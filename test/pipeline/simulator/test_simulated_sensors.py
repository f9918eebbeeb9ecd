"""Load cells, orientations and IMUs on the simulated arm."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import STEP

from softbot_models.common import InputError
from softbot_models.files import shipped
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings
from softbot_models.rod import Imu, load_arm

FILE = shipped("config/two_sections.yaml")
ARM = load_arm(FILE)
EVEN = np.array([1, 1, 1, 0, 0, 0]) * 1e-3  # m, which stretch three tendons and bend nothing
BEND = np.outer(np.sin(np.linspace(0, 1.5, 60)) ** 2, [6, -2, -2, 5, 2, -8]) * 1e-3


def test_by_default_there_are_markers_and_only_the_arm_files_imus():
    assert SimulatedArm(ARM, SimulatorSettings()).record([EVEN]).measurements == {}
    run = SimulatedArm(replace(ARM, imus=(Imu(0.1),)), SimulatorSettings()).record([EVEN])
    assert list(run.measurements) == ["imu1"] and run.markers.shape == (1, 4, 3)


def test_each_sensor_has_its_own_rate_and_noise_and_markers_can_be_off():
    settings = SimulatorSettings(
        sensors="load_cells imus", load_cell_noise=0.1, imu_rate=30, imu_noise=0.01
    )
    run = SimulatedArm(ARM, settings).record([EVEN] * 100)
    cells, (times, turns) = run.measurements["load_cells"].values[2:], run.measurements["imu2"]
    assert run.markers.size == 0 and len(cells) == 98 and len(times) == 30
    assert cells.mean(axis=0) == pytest.approx(5000 * EVEN, abs=0.1)
    assert cells.std(axis=0) == pytest.approx(0.1, rel=0.25)
    turns = Rotation.from_quat(turns)
    assert (turns * turns.mean().inv()).as_rotvec()[:, :2].std() == pytest.approx(0.01, rel=0.25)


def test_a_bodys_z_axis_lies_along_the_backbone():
    settings = SimulatorSettings(
        sensors="markers orientations", use_arm_markers=False, marker_count=100, marker_rate=50
    )
    run = SimulatedArm(ARM, settings).record(BEND)
    times, turns = run.measurements["orientations"]
    assert times.tolist() == run.marker_times.tolist() == run.times[::2].tolist()
    tangent = (run.markers[-1, -1] - run.markers[-1, -2]) / (ARM.length / 100)
    assert tangent[2] < 0.95
    assert Rotation.from_quat(turns[-1, -4:]).apply([0, 0, 1]) == pytest.approx(tangent, abs=0.02)


def test_an_imus_rates_and_acceleration_integrate_to_its_motion_but_for_the_drift():
    arm = SimulatedArm(ARM, SimulatorSettings(sensors="imus", imu_drift=0.1))
    readings, tips = [], []
    for step, command in enumerate(BEND):
        arm.command(command)
        tips += [markers[-1] for _, _, markers in arm.advance(step * STEP)]
        readings.append(arm.read_imu("imu2", arm.measure()["imu2"]))
    first, last = (Rotation.from_quat(readings[row].orientation) for row in (0, -1))
    assert first.apply(readings[0].acceleration) == pytest.approx([0, 0, 9.81], abs=1e-6)
    turned, velocity, tip = Rotation.identity(), np.zeros(3), tips[0]
    for _, rates, acceleration in readings[1:]:
        turned = turned * Rotation.from_rotvec(0.01 * rates)
        change = 0.01 * (turned.apply(acceleration) + ARM.gravity)
        velocity, tip = velocity + change, tip + 0.01 * (velocity + change / 2)
    assert (last * (first * turned).inv()).as_rotvec() == pytest.approx([0, 0, 0.059], abs=1e-6)
    assert np.linalg.norm(tips[-1] - tips[0]) > 0.05 and tip == pytest.approx(tips[-1], abs=3e-3)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"sensors": "imu"}, "imus"),
        ({"sensors": "load_cells"}, "inputs are its tensions already"),
        ({"sensors": "orientations"}, "name markers too"),
        ({"imu_rate": 200}, "imu_rate cannot be above rate"),
    ],
)
def test_a_sensor_that_cannot_be_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        SimulatedArm(load_arm(), SimulatorSettings(**given))
