from dataclasses import replace

import numpy as np
import pytest
from sorosim_support import SOROSIM, sorosim_errors
from support import tip_rms

from softbot_models.recordings import read_recording
from softbot_models.rod import Rod, Wrench, equilibrium, simulate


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


def test_the_simulation_has_converged_in_time_and_space(arm, run):
    finer = simulate(Rod(arm, shapes=7), run.times[:200], run.inputs[:200], [arm.length], 0.0025)
    assert tip_rms(finer, run.markers[:200]) < 0.02


def test_the_simulator_meets_an_independent_solver(arm, shared):
    (other,) = read_recording(shared / "reference_arm/run.csv")
    assert tip_rms(simulate(arm, other.times, other.inputs, [arm.length]), other.markers) < 0.05


@pytest.mark.parametrize("name", SOROSIM)
def test_statics_meet_sorosim(shared, name):
    assert max(sorosim_errors(shared, name)) < 0.5
