"""The rod's forces against its energies, its tangents against differences, and friction's law."""

from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM, smooth_pulls, spring_at, tip_rms

from softbot_models.recordings import read_recording
from softbot_models.rod import Rod, Simulator, Tendon, Wrench, equilibrium, load_arm, simulate
from softbot_models.rod.elements import Plate
from softbot_models.rod.integrator import Integrator

PULLS = smooth_pulls(np.arange(150) / 100)
SMOOTH = replace(MOTOR_ARM, friction=0)
PULLED = replace(
    MOTOR_ARM,
    drive="tension",
    tendons=tuple(replace(tendon, pull_range=None) for tendon in MOTOR_ARM.tendons),
)
ARMS = {"motors": (MOTOR_ARM, PULLS), "tensions": (PULLED, 400 * np.abs(PULLS))}
ARMS |= {f"smooth {k}": (replace(arm, friction=0), inputs) for k, (arm, inputs) in ARMS.items()}


def differences(function, state, size, probe=1e-7):
    steps = probe * np.eye(size, len(state))
    return np.array([function(state + h) - function(state - h) for h in steps]).T / (2 * probe)


def moved(rod, inputs):
    """Return two states in a row of a run, without their rates."""
    integrator = Integrator(rod, 0.01)
    states = integrator.run(integrator.rest(inputs[0]), inputs, 0.01)[-2:]
    states[:, rod.layout.rates] = 0
    return states


def energy(rod, states):
    return rod.potential_energy(states) + rod.kinetic_energy(states)


@pytest.mark.parametrize("name", ["smooth motors", "smooth tensions"])
def test_forces_are_the_gradient_of_the_energy(name):
    arm, inputs = ARMS[name]
    rod = Rod(arm)
    state = moved(rod, inputs)[1]
    gradient = differences(rod.potential_energy, state, rod.size, 1e-6)
    assert rod.terms(state).force == pytest.approx(-gradient, abs=2e-6)


@pytest.mark.parametrize("name", ARMS)
def test_the_tangent_stiffness_agrees_with_finite_differences(name):
    arm, inputs = ARMS[name]
    start, state = moved(Rod(arm, [Wrench(0.1)], 4), inputs)
    rod = Rod(arm, [Wrench(0.1, (0.1, 0, 0.2), (0, 0.01, 0.002))], 4)
    tip = rod.stations([arm.length]).positions(state[: rod.size])[0]
    for each in (rod, Rod(arm, rod.wrenches, 4, plate=Plate((0, 0, -1), 1e-4 - tip[2], 1e3))):
        found = differences(lambda x, r=each: r.terms(x, start).force, state, rod.size, 1e-8)
        assert each.terms(state, start).stiffness == pytest.approx(-found, rel=1e-3, abs=2e-5)


def test_the_mass_matrix_gives_the_kinetic_energy():
    rod = Rod(SMOOTH)
    state = moved(rod, PULLS)[1]
    state[rod.layout.rates] = rates = np.random.default_rng(0).normal(size=rod.size)
    assert rates @ rod.terms(state).mass @ rates / 2 == pytest.approx(rod.kinetic_energy(state))


@pytest.mark.parametrize("name", ARMS)
def test_a_step_has_the_jacobian_of_finite_differences(name):
    arm, inputs = ARMS[name]
    rod = Rod(arm, shapes=3)
    integrator, layout = Integrator(rod, 0.005, 2, 1e-13), rod.layout
    state = integrator.run(integrator.rest(inputs[0]), inputs[:-1], 0.01)[-1]

    def step(both):
        return integrator.run(both[: layout.size], both[None, layout.size :], 0.01)[0]

    found = differences(step, np.append(state, inputs[-1]), layout.size + 6, 1e-8)
    error = integrator.jacobian(state, inputs[-1], 0.01) - found
    assert np.all(np.abs(error).max(axis=0) <= 2e-3 * np.abs(found).max(axis=0) + 1e-4)


@pytest.mark.parametrize("name", ARMS)
def test_an_undamped_swing_keeps_its_energy_and_friction_adds_none(name):
    arm, inputs = ARMS[name]
    sections = tuple(replace(section, damping=None) for section in arm.sections)
    rod = Rod(replace(arm, sections=sections, damping=0, drag=0), shapes=3)
    integrator, held = Integrator(rod, 2e-4), inputs[-1]
    rest = integrator.rest(held)
    start = rest.copy()
    start[rod.layout.rates] = 8 * rod.modes()[1][:, 0]
    states = integrator.run(start, np.tile(held, (200, 1)), 1e-3)
    spare = (energy(rod, np.vstack([start, states])) - energy(rod, rest)) / rod.kinetic_energy(
        start
    )
    if arm.friction:
        assert np.diff(spare).max() < 1e-5 and spare[-1] < 0.9
    else:
        assert spare == pytest.approx(1, abs=0.01)


def test_a_tendon_loses_tension_by_the_capstan_law_and_keeps_its_memory(arm):
    section = replace(arm.sections[0], disks=5)
    one = (Tendon(0.015, 0, 35),)
    rod = Rod(replace(arm, sections=(section,), tendons=one, gravity=(0, 0, 0), friction=0.2))
    integrator, layout = Integrator(rod), rod.layout
    up, peak, down = integrator.settle(integrator.rest(np.zeros(1)), np.array([[10.0], [20], [10]]))
    frames = rod.stations(np.linspace(0, arm.length, 6)).frames(peak[layout.coordinates])
    turns = np.diff(np.arctan2(frames[:, 0, 2], frames[:, 2, 2]))
    wraps = (turns + np.append(0, turns[:-1])) / 2 + 0.01
    assert peak[layout.tensions] == pytest.approx(20 * np.exp(-0.2 * np.cumsum(wraps)), rel=1e-4)
    assert np.all(up[layout.tensions] < 10) and np.all(down[layout.tensions] > 10)


def test_a_motor_bends_a_section_by_its_pull_less_the_stretch_and_goes_slack(arm):
    tendon = Tendon(0.015, 0, 35, ends_at=0.3, stiffness=2000, pull_offset=0.001)
    rod = Rod(replace(arm, tendons=(tendon,), gravity=(0, 0, 0), drive="displacement"))
    tension = 0.011 / (1 / 2000 + 0.015**2 * 0.3 / arm.bending_stiffness)
    angle = tension * 0.015 * 0.3 / arm.bending_stiffness
    frames = rod.stations([0.3, 0.5]).frames(equilibrium(rod, [[0.01], [-0.005]]))
    assert np.arcsin(frames[..., 0, 2]).ravel() == pytest.approx([angle, angle, 0, 0], abs=1e-7)


def test_rest_curvature_is_the_unloaded_shape(arm):
    section = replace(arm.sections[0], rest_curvature=(0, 2))
    rod = Rod(replace(arm, sections=(section,), gravity=(0, 0, 0)))
    tip = rod.stations([0.5]).positions(equilibrium(rod, [0, 0, 0]))[0]
    assert tip == pytest.approx([(1 - np.cos(1)) / 2, 0, np.sin(1) / 2])


def test_a_push_and_a_python_load_act_like_a_wrench(arm):
    held, force, tip = [5.0, 0.0, 2.0], (0.0, 0.2, 0.0), Rod(arm).stations([0.5])
    weak_spring = spring_at(Rod(arm), 0.5, np.array([0, 1e-6, 0]), 2e5)
    start = equilibrium(Rod(arm), held)
    rods = Rod(arm, [Wrench(0.5, force)]), Rod(arm), Rod(arm, load=weak_spring)
    simulators = [Simulator(rod, held, start=start) for rod in rods]
    simulators[1].push([Wrench(0.5, force)])
    for simulator in simulators:
        simulator.advance(held, 0.2)
        assert tip.positions(simulator.q) == pytest.approx(tip.positions(simulators[0].q), abs=2e-5)
    assert equilibrium(rods[2], held) == pytest.approx(equilibrium(rods[0], held), abs=1e-5)


def test_several_arms_move_as_each_does_alone():
    times, arms = np.arange(30) / 100, [MOTOR_ARM, replace(MOTOR_ARM, payload=0.01, friction=0.05)]
    both = simulate(Rod(arms, shapes=3), times, PULLS[:30], [0.3], 0.005)
    for index, each in enumerate(arms):
        alone = simulate(Rod(each, shapes=3), times, PULLS[:30], [0.3], 0.005)
        assert both[:, index] == pytest.approx(alone, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rubbing_arm", "two_sections"])
def test_friction_and_motors_meet_an_independent_solver(shared, name):
    arm, (other,) = (
        load_arm(shared / name / "true_arm.yaml"),
        read_recording(shared / name / "test.csv"),
    )
    assert tip_rms(simulate(arm, other.times, other.inputs, [arm.length]), other.markers) < 0.7


def test_the_jacobian_of_a_rod_with_a_python_load_is_that_of_the_same_linear_force(arm):
    plain = Rod(arm, shapes=3)
    learnt = np.zeros_like(plain.body.linear)
    learnt[:, : plain.size] = spring = -0.5 * plain.elastic_stiffness
    rods = Rod(arm, shapes=3, load=lambda q, *_: q @ spring), plain.varied(arm, learnt)
    inputs = np.array([5.0, 1.0, 0.5])
    state = Integrator(plain).rest(inputs)
    loaded, linear = (
        Integrator(rod, 0.005, 2, 1e-12).jacobian(state, inputs, 0.01) for rod in rods
    )
    assert loaded == pytest.approx(linear, abs=1e-3 * np.abs(linear).max())
