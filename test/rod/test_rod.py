from dataclasses import replace

import numpy as np
import pytest
from support import SOROSIM, sorosim_errors, tip_rms

from softbot_models.common import InputError
from softbot_models.recordings import read_recording
from softbot_models.rod import Rod, Simulator, Wrench, equilibrium, load_arm, save_arm, simulate


def tip(rod, tensions):
    return rod.stations([rod.length]).positions(equilibrium(rod, np.array(tensions, dtype=float)))[
        0
    ]


def test_the_reference_arm_sags_and_rings_as_stated(arm):
    rod = Rod(arm)
    assert tip(rod, [0, 0, 0])[0] == pytest.approx(-0.03195, abs=2e-5)
    assert rod.modes()[0][0] / 2 / np.pi == pytest.approx(3.46, abs=0.005)


def test_one_tendon_bends_a_weightless_arm_into_a_circle(arm):
    curvature = 20 * 0.015 / arm.bending_stiffness
    angle = curvature * arm.length
    expected = np.array([1 - np.cos(angle), 0, np.sin(angle)]) / curvature
    assert tip(Rod(replace(arm, gravity=(0, 0, 0))), [20, 0, 0]) == pytest.approx(
        expected, abs=1e-7
    )


def test_a_payload_pulls_like_a_tip_force(arm):
    pulled = Rod(arm, [Wrench(arm.length, force=(-9.81 * 0.02, 0, 0))])
    assert tip(Rod(replace(arm, payload=0.02)), [5, 9, 0]) == pytest.approx(tip(pulled, [5, 9, 0]))


def test_an_undamped_swing_keeps_its_energy(arm):
    rod, held = Rod(replace(arm, damping=0, drag=0, payload=0.01)), np.array([3.0, 8.0, 0.0])
    simulator = Simulator(rod, np.array([6.0, 0.0, 0.0]), max_step=5e-4)
    start = rod.potential_energy(simulator.q, held)
    free = start - rod.potential_energy(equilibrium(rod, held), held)
    simulator.advance(held, 0.2)
    end = rod.potential_energy(simulator.q, held) + rod.kinetic_energy(simulator.q, simulator.rates)
    assert abs(end - start) < 0.01 * free


def test_the_simulation_has_converged_in_time_and_space(arm, run):
    finer = simulate(Rod(arm, shapes=7), run.times[:200], run.inputs[:200], [arm.length], 0.0025)
    assert tip_rms(finer, run.markers[:200]) < 0.02


def test_the_simulator_meets_an_independent_solver(arm, shared):
    (other,) = read_recording(shared / "reference_arm/run.csv")
    assert tip_rms(simulate(arm, other.times, other.inputs, [arm.length]), other.markers) < 0.05


@pytest.mark.parametrize("name", SOROSIM)
def test_statics_meet_sorosim(shared, name):
    assert max(sorosim_errors(shared, name)) < 0.5


def test_an_arm_file_comes_back_as_it_was_saved(arm, tmp_path):
    save_arm(arm, tmp_path / "arm.yaml")
    assert load_arm(tmp_path / "arm.yaml") == arm


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("length:", "lenght:"), "Did you mean 'length'"),
        (("length: 0.5", "length: 500"), "length must be at most"),
        (("mass: 0.034", "mass: .nan"), "mass must be finite"),
        (("format_version: 1", "format_version: 3"), "newer"),
        (("drag: 0.01", "drag: 0.01\ndrag: 1"), "given again"),
    ],
)
def test_a_bad_arm_file_names_the_cause(arm, tmp_path, change, cause):
    path = tmp_path / "arm.yaml"
    save_arm(arm, path)
    path.write_text(path.read_text().replace(*change))
    with pytest.raises(InputError, match=cause):
        load_arm(path)


def test_an_arm_file_takes_numbers_as_people_write_them(arm, tmp_path):
    path = tmp_path / "arm.yaml"
    save_arm(arm, path)
    path.write_text(path.read_text().replace("207000000000.0", "207e9").replace("35.0", "35"))
    assert load_arm(path) == arm
