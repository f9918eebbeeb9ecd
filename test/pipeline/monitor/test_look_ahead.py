"""The bound of an arm with friction, which counts what the swing ahead can carry to a plate."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM, STEP

from softbot_models.actuators import Servo
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.rod import RodDynamics, rod_model
from softbot_models.contact.forces import PlateFace, Scene
from softbot_models.contact.swing import Swing, reaching_energy
from softbot_models.pipeline.monitor.arm_measure import ArmMeasure
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.rod import Rod, Simulator, load_arm
from softbot_models.rod.elements import Plate
from softbot_models.rod.impact import simulate_impact

LADEN = replace(load_arm(), friction=0.2, payload=0.02)
PULLS = np.full(6, 0.001)
MOVES = {
    "tensions": (LADEN, np.array([8.0, 5, 5]), np.array([16.0, 5, 5])),
    "motors": (MOTOR_ARM, PULLS, PULLS + np.array([2, -1, -1, 2, -1, -1]) * 1e-3),
}


def model_of(arm):
    capture = Capture.ideal(arm.even_arc_lengths(1))
    return rod_model(arm, capture, arm.input_range, 1e-6 * np.eye(3), {}, 0.01, shapes=3)


def at_a_step(model, before, after):
    """Return the state in which the inputs have just stepped, and the arm as the monitor has it."""
    predictor = Predictor(model)
    predictor.push(STEP, before)
    state = predictor.push(2 * STEP, after)
    return state, ArmMeasure(model).motion(state, None, 0.0)


def bound(arm, stiffness, plate=None):
    return Scene(stiffness, 100.0).forces(arm, None, plate).bound_force


@pytest.mark.parametrize("kind", MOVES)
def test_the_bound_covers_a_plate_anywhere_in_the_swing_and_is_below_that_of_all_energy(kind):
    described, before, after = MOVES[kind]
    model = model_of(described)
    (state, arm), rod = at_a_step(model, before, after), model.system.rod
    tips = arm.swing.positions[:, -1]
    normal = (tips[0] - tips[-1]) / np.linalg.norm(tips[0] - tips[-1])
    start, end = (arm.swing.positions @ normal).min(axis=1)[[0, -1]]
    for share, stiffness in ((0.1, 1e5), (0.4, 1e3), (0.4, 1e5)):
        plate = Plate(normal, start + share * (end - start), stiffness)
        own = state.state[: rod.layout.size]
        peak = simulate_impact(rod, own, plate, after, duration=0.2, shapes=5).peak
        found = bound(arm, stiffness, PlateFace(normal, plate.offset))
        assert 0 < peak < found < 0.85 * bound(arm._replace(swing=None), stiffness)


def test_the_reported_energies_give_the_bound_and_never_exceed_the_whole():
    _, arm = at_a_step(model_of(LADEN), *MOVES["tensions"][1:])
    swing, scene = arm.swing, Scene(4e5, 100.0, carrier_mass=2.0)
    twists = None, np.array([0, 0.05, 0.02, 0, 0, 0]), np.array([0, 0, 0, 1.0, 0, 0])
    for row in (0, 3):
        ahead = swing._replace(positions=swing.positions[row:], velocities=swing.velocities[row:])
        moving = arm._replace(velocities=swing.velocities[row], swing=ahead)
        for twist in twists:
            for plate in (None, PlateFace(np.array([0, -1.0, 0]), -0.01)):
                forces = scene.forces(moving, twist, plate)
                whole = scene.forces(moving._replace(swing=None), twist, plate)
                energy = forces.kinetic_energy + forces.free_energy
                assert forces.bound_force == pytest.approx(math.sqrt(8e5 * energy))
                assert 0 < forces.kinetic_energy + 1e-12 <= whole.kinetic_energy + 1e-12
                assert 0 <= forces.free_energy <= whole.free_energy
                assert forces.series_force == whole.series_force


def test_what_a_slow_drive_has_yet_to_pull_counts_as_a_push_and_not_as_a_blow():
    soft = replace(LADEN, damping=10 * LADEN.damping)
    model, before, after = model_of(soft), np.array([30.0, 0, 0]), np.zeros(3)
    servo = Servo(delay=(0.03,) * 3, lag=(0.0,) * 3, max_rate=(60.0,) * 3)
    slow = replace(model, system=ActuatedDynamics(model.system, servo, 0.01))
    _, arm = at_a_step(slow, before, after)
    assert bound(arm, 1e4) < 0.8 * bound(arm._replace(swing=None), 1e4)
    # The arm straightens into a plate across its axis, where it has the greatest leverage.
    inputs = before * np.maximum(1 - np.arange(70) / 50, 0)[:, None]
    for level in (0.4995, 0.498):
        plate = Plate((0, 0, -1), -level, 1e4)
        rod = Rod(soft, plate=plate)
        shapes = Simulator(rod, before).follow(np.repeat(inputs, 5, 0), np.full(350, 0.002))[0]
        depth = rod.stations([0.5]).positions(shapes)[:, 0, 2].max() - level
        assert 0.3 < plate.stiffness * depth < bound(arm, 1e4)


def test_energy_that_a_dead_time_holds_back_beyond_the_swing_counts_whole():
    model = model_of(LADEN)
    servo = Servo(delay=(0.5,) * 3, lag=(0.0,) * 3, max_rate=(0.0,) * 3)
    late = replace(model, system=ActuatedDynamics(model.system, servo, 0.01))
    _, arm = at_a_step(late, *MOVES["tensions"][1:])
    assert bound(arm, 4e5) == pytest.approx(bound(arm._replace(swing=None), 4e5), rel=1e-3)


def test_a_run_that_fails_leaves_all_the_energy(monkeypatch):
    model = model_of(LADEN)
    state, arm = at_a_step(model, *MOVES["tensions"][1:])
    rollout = RodDynamics.rollout
    monkeypatch.setattr(RodDynamics, "rollout", lambda *a: (rollout(*a)[0], ~rollout(*a)[1]))
    failed = ArmMeasure(model).motion(state, None, 0.0)
    assert failed.swing is None and failed.free_energy == arm.free_energy > 0


@pytest.mark.parametrize(
    ("normal", "free", "left", "stiffness", "expected"),
    [
        (None, 0.0, 0.0, 1.0, 1.5),
        ((1, 0, 0), 0.0, 0.0, 1.0, 1.5),  # head on
        ((0, 0, 1), 0.0, 0.0, 1.0, 1.5),  # along the arm, which sideways motion may lengthen
        ((0, 1, 0), 0.0, 0.0, 1.0, 0.163),  # a turn about the normal
        ((0, 1, 0), 0.0, 0.7, 1.0, 0.7),  # which may come round later
        (None, 6.0, 0.0, 1.0, 2.0),  # a quarter of what is stored, without the margin
        (None, 6.0, 0.0, 62.5, 1.8),  # or what the buckling load does
    ],
)
def test_each_way_to_the_plate_counts(normal, free, left, stiffness, expected):
    positions, velocities = np.zeros((2, 2, 2, 3))
    positions[:, 1, 2], velocities[0, 1, 0] = 0.5, 1.0
    swing, masses = Swing(positions, velocities, left, 1.5, 10.0), np.array([0, 2.0])
    normal = normal and np.array(normal, float)
    found = reaching_energy(swing, masses, np.zeros(3), free, stiffness, normal)
    assert found == pytest.approx(expected, abs=1e-3)
