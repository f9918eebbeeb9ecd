"""The energy that an arm with friction can release, beside what its simulation does release."""

from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM, smooth_pulls, smooth_tensions

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.rod import load_arm
from softbot_models.rod.elements.material import Creep, Hysteresis
from softbot_models.rod.parts import Motor

LADEN = replace(load_arm(), payload=0.02)
ARMS = {
    "tensions": replace(LADEN, friction=0.3),
    "motors": MOTOR_ARM,
    "hysteresis": replace(LADEN, elements=(Hysteresis(0.6, 0.5),)),
    "creep": replace(LADEN, friction=0.1, elements=(Creep(0.4, 0.1), Creep(0.4, 3.0))),
}


def after_a_move(arm):
    """Return a model, its state soon after it has stopped, and the inputs at the start and now."""
    capture = Capture.ideal(arm.even_arc_lengths(1))
    model = rod_model(arm, capture, arm.input_range, 1e-6 * np.eye(3), {}, 0.01, shapes=3)
    start, end = (smooth_pulls if arm.motor_driven else smooth_tensions)(np.array([0.0, 2.0]))
    times = np.arange(300) / 100
    shares = np.sin(np.pi / 2 * np.minimum(times / 2, 1)) ** 2
    return model, model.run(times, start + np.outer(shares, end - start))[0][-1], start, end


def greatest_kinetic_energy(model, state, inputs):
    run = model.system.rollout(state, np.tile(inputs, (40, 1)))[0]
    return model.system.rod.kinetic_energy(run).max()


@pytest.mark.parametrize("kind", ARMS)
def test_a_step_releases_a_good_part_of_the_free_energy_and_no_more(kind):
    model, state, start, end = after_a_move(ARMS[kind])
    for share in (0.03, 0.1, 0.3):
        inputs = end + share * (end - start)
        free = model.energy.free_energy(state, inputs)
        moving = model.system.rod.kinetic_energy(state)
        assert 0.1 * free < greatest_kinetic_energy(model, state, inputs) < moving + free


@pytest.mark.parametrize("kind", ARMS)
def test_a_blow_shakes_no_more_loose_than_is_counted(kind):
    (model, still, _, held), rng = after_a_move(ARMS[kind]), np.random.default_rng(0)
    rod = model.system.rod
    for energy in np.geomspace(1e-6, 1e-2, 9):
        state = still.copy()
        state[rod.layout.rates] = rod.modes()[1][:, :4] @ rng.normal(size=4)
        state[rod.layout.rates] *= np.sqrt(energy / rod.kinetic_energy(state))
        free = model.energy.free_energy(state, held)
        assert greatest_kinetic_energy(model, state, held) <= 1.001 * (energy + free)
        assert free < 1.5 * energy + 1e-4


def test_slow_creep_is_not_taken_for_a_swing_to_come():
    model, state, _, held = after_a_move(replace(ARMS["creep"], elements=(Creep(0.4, 5.0),)))
    rod = model.system.rod
    settled = model.system.settle(state, held[None])[0]
    stored = rod.potential_energy(state) - rod.potential_energy(settled)
    assert model.energy.free_energy(state, held) < 1e-3 * stored


def test_the_play_of_a_motor_stores_nothing():
    motors = [Motor(backlash=1e-3)] * len(MOTOR_ARM.tendons)
    model, state, start, end = after_a_move(replace(MOTOR_ARM, motors=motors))
    state = model.system.settle(state, end[None])[0]
    back = np.sign(start - end)
    inputs = end + np.outer([0, 5e-4, 2e-3], back)
    held, within, beyond = model.energy.free_energy(np.tile(state, (3, 1)), inputs)
    assert max(held, within) < 1e-9 < 1e-5 < beyond
