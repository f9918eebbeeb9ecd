import math
from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM, smooth_pulls

from softbot_models.common import InputError
from softbot_models.rod import Rod, Simulator, load_arm
from softbot_models.rod.elements import Plate
from softbot_models.rod.impact import refine, simulate_impact
from softbot_models.rod.integrator import Integrator

# Straight and weightless, it meets a plate across its tip as a rigid ram.
RAM = Rod(replace(load_arm(), gravity=(0, 0, 0)))
STILL = np.zeros(RAM.layout.size)
CARRIER, SPEED, STIFFNESS, GAP = 2.0, 0.1, 1e5, 1e-3
AHEAD = Plate((0, 0, -1), -RAM.length - GAP, STIFFNESS, CARRIER)
MASS = CARRIER + RAM.arm.mass
COASTING_PEAK = SPEED * math.sqrt(MASS * STIFFNESS)


def swinging():
    """Return MOTOR_ARM's rod, a state in mid-swing, and a plate just ahead of the tip."""
    rod, pulls = Rod(MOTOR_ARM), smooth_pulls(np.arange(80) / 100)
    simulator = Simulator(rod, pulls[0])
    simulator.follow(pulls, np.full(80, 0.01))
    points, _, velocities = rod.stations(MOTOR_ARM.even_arc_lengths(40)).shape(
        simulator.q, simulator.rates
    )
    normal = -velocities[-1] / np.linalg.norm(velocities[-1]) - points[-1] / MOTOR_ARM.length
    normal /= np.linalg.norm(normal)
    return rod, simulator.state, Plate(normal, (points @ normal).min() - 1e-4, 1e5)


def test_a_coasting_carrier_gives_the_half_sine_of_a_mass_on_a_spring():
    run = simulate_impact(RAM, STILL, AHEAD, carrier_speed=SPEED, duration=0.04)
    phase = np.clip((run.times - GAP / SPEED) * math.sqrt(STIFFNESS / MASS), 0, np.pi)
    assert run.forces == pytest.approx(COASTING_PEAK * np.sin(phase), abs=0.005 * COASTING_PEAK)
    assert run.peak == pytest.approx(COASTING_PEAK, rel=0.01)
    assert run.first_contact == pytest.approx(GAP / SPEED, abs=1e-4)
    assert run.times[-1] == pytest.approx(0.04)


def test_a_drive_that_keeps_the_speed_adds_its_force_to_the_peak():
    run = simulate_impact(RAM, STILL, AHEAD, carrier_speed=SPEED, drive_force=30, duration=0.03)
    assert run.peak == pytest.approx(30 + COASTING_PEAK, rel=0.01)
    assert run.first_contact == pytest.approx(GAP / SPEED, abs=1e-4)


def test_a_steady_force_on_the_carrier_gives_the_peak_of_the_impact_analysis():
    rod, state = refine(RAM, STILL, 5, replace(AHEAD, offset=-RAM.length))
    state[rod.layout.rates][-1] = SPEED
    integrator = Integrator(rod, tolerance=1e-9)
    integrator.force[-1] = 30
    travel = integrator.run(state, np.zeros((100, 3)), 2e-4)[:, rod.layout.coordinates][:, -1]
    assert STIFFNESS * travel.max() == pytest.approx(30 + math.hypot(30, COASTING_PEAK), rel=1e-3)


def test_the_momentum_of_carrier_and_arm_changes_by_the_impulse_of_an_oblique_plate():
    plate = Plate((-1, 0, -1), -RAM.length / math.sqrt(2) - 1e-4, 1e4, 0.05)
    rod, state = refine(RAM, STILL, 6, plate)
    rod = rod.varied(replace(rod.arm, drag=0))
    state[rod.layout.rates][-1] = SPEED
    run = Integrator(rod, tolerance=1e-9).run(state, np.zeros((500, 3)), 2e-5)
    tips = rod.stations([rod.length]).positions(run[:, : rod.mesh.size])[:, 0]
    depths = plate.offset + run[:, rod.layout.coordinates][:, -1] - tips @ plate.normal
    before, after = (rod.terms(s).mass[-1] @ s[rod.layout.rates] for s in (state, run[-1]))
    impulse = 2e-5 * plate.stiffness * np.maximum(depths, 0).sum()
    assert impulse > 1e-4
    assert before - after == pytest.approx(impulse, rel=0.01)


def test_refining_keeps_the_motion_the_tendons_and_the_learnt_force():
    rod, state, plate = swinging()
    learnt = 1e-3 * np.random.default_rng(0).normal(size=rod.body.linear.shape)
    fine, refined = refine(rod.varied(rod.arm, learnt), state, 8, plate)
    assert fine.kinetic_energy(refined) == pytest.approx(rod.kinetic_energy(state), rel=1e-3)
    assert fine.tendon_energy(refined) == pytest.approx(rod.tendon_energy(state), rel=0.02)

    def power(rod, state, learnt):
        motion = np.append(state[: rod.layout.inputs.stop], 1)
        return state[rod.layout.rates] @ learnt @ motion

    assert power(fine, refined, fine.learnt) == pytest.approx(power(rod, state, learnt))


def test_the_peak_of_a_motor_driven_arm_is_converged():
    case = swinging()
    run = simulate_impact(*case, duration=0.01)
    finer = simulate_impact(*case, duration=0.01, shapes=11, tolerance=0.005)
    assert finer.peak > 0.3
    assert run.peak == pytest.approx(finer.peak, rel=0.03)


def test_an_arm_that_misses_the_plate_has_no_contact():
    run = simulate_impact(RAM, STILL, AHEAD, [5, 0, 0], duration=0.05)
    assert run.peak == 0 and math.isnan(run.first_contact)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"plate": replace(AHEAD, offset=-0.499)}, "starts 1 mm inside"),
        ({"plate": replace(AHEAD, stiffness=math.nan)}, "stiffness"),
        ({"plate": replace(AHEAD, carrier_mass=0), "carrier_speed": 1}, "carrier_mass"),
        ({"state": STILL[1:]}, "state"),
        ({"inputs": [1, 2]}, "inputs"),
        ({"duration": 0}, "duration"),
        ({"shapes": 3}, "shapes"),
        ({"rod": Rod([RAM.arm] * 2)}, "one arm"),
    ],
)
def test_bad_input_is_refused_by_name(change, cause):
    with pytest.raises(InputError, match=cause):
        simulate_impact(**{"rod": RAM, "state": STILL, "plate": AHEAD, **change})
