"""The servo, the backlash and the transmission obey their equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbot_models.actuators import Backlash, Chain, DeadTime, Servo, Transmission
from softbot_models.actuators.compiled import stepper
from softbot_models.common import InputError
from softbot_models.parameters import value_at, with_values

STEP = 0.01
SERVO = Servo((0.013, 0.0), (0.05, 0.004), (8.0, 0.0))
PULLEYS = Transmission((0, 1, 0), (2.0, 1.0, -2.0), (0.1, 0.0, 0.2))
CHAIN = Chain((SERVO, Backlash((0.02, 0.1)), PULLEYS))
INPUTS = np.repeat(np.random.default_rng(0).normal(size=(8, 2)), 7, axis=0)


def test_a_servo_solves_its_equation():
    fine = 400
    commands = np.repeat(INPUTS, fine, axis=0)
    late = np.round(np.array(SERVO.delay) / STEP * fine).astype(int)
    position, path = INPUTS[0], []
    for tick in range(len(commands)):
        speed = (commands[np.maximum(tick - late, 0), [0, 1]] - position) / SERVO.lag
        position = position + STEP / fine * np.clip(speed, [-8, -np.inf], [8, np.inf])
        path.append(position)
    path = np.reshape(path, (-1, fine, 2))
    states, outputs = SERVO.rollout(SERVO.rest(INPUTS[0], STEP)[0], INPUTS, STEP)
    assert_allclose(outputs, path.mean(axis=1), atol=5e-3)
    assert_allclose(states[1:, :2], path[:, -1], atol=5e-3)


def test_a_servo_without_lag_or_limit_is_a_dead_time():
    delay = (0.0, 0.027)
    expected = DeadTime(delay).response(INPUTS, STEP)
    assert_allclose(Servo(delay, (0, 0), (0, 0), 0.027).response(INPUTS, STEP), expected)


@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_a_rollout_is_its_steps(batch):
    inputs = np.random.default_rng(1).normal(size=(12, *batch, 2))
    state = CHAIN.rest(inputs[0], STEP)[0]
    states, outputs = CHAIN.rollout(state, inputs, STEP)
    for row, after, output in zip(inputs, states[1:], outputs, strict=True):
        state, acting = CHAIN.step(state, row, STEP)
        assert_allclose(np.append(state, acting), np.append(after, output), atol=1e-12)


@pytest.mark.parametrize("parameter", CHAIN.parameters(), ids=lambda each: each.path)
def test_the_outputs_follow_each_parameter_continuously(parameter):
    value, before = value_at(CHAIN, parameter.path), CHAIN.response(INPUTS, STEP)
    changes = []
    for deviations in (1e-4, 2e-4):
        moved = with_values(CHAIN, {parameter.path: parameter.moved(value, deviations)})
        assert moved.state_size(STEP) == CHAIN.state_size(STEP)
        changes.append(np.abs(moved.response(INPUTS, STEP) - before).max())
    assert changes[0] > 0
    assert changes[1] == pytest.approx(2 * changes[0], rel=0.01)


def test_backlash_carries_its_state_from_pose_to_pose():
    chain = Chain((Servo((0.02,), (0.3,), (0.1,)), Backlash((0.2,))))
    poses = np.array([[1.0], [0.9], [0.5], [0.6], [1.0]])
    states, outputs = chain.settle(chain.rest(np.zeros(1), STEP)[0], poses, STEP)
    assert_allclose(outputs[:, 0], [0.9, 0.9, 0.6, 0.6, 0.9])
    assert_allclose(chain.step(states, poses, STEP)[0], states)
    assert chain.hysteretic
    assert not Backlash((0.0,)).hysteretic


def test_a_motor_winds_several_tendons():
    assert_allclose(PULLEYS.steady_outputs(np.array([1.0, 3.0])), [2.1, 3.0, -1.8])
    assert_allclose(PULLEYS.input_range(-np.ones(3), np.ones(3)), [[-0.4, -1], [0.45, 1]])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Servo((0.1, 0.1), (0.1,), (0, 0)), "lag must have 2 values"),
        (lambda: Backlash((-1.0,)), r"width\[0\] must be at least 0"),
        (lambda: Transmission((0, 2), (1, 1), (0, 0)), "each input must wind"),
        (lambda: SERVO.step(np.zeros(3), np.zeros(2), STEP), "takes 12 states and 2 inputs"),
    ],
)
def test_bad_values_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


@pytest.mark.parametrize(
    "actuator", [CHAIN, SERVO, Chain((DeadTime((0.0, 0.027)), *CHAIN.stages))], ids=range(3)
)
def test_a_stepper_takes_the_steps_of_a_rollout(actuator):
    states, expected = actuator.rollout(actuator.rest(INPUTS[0], STEP)[0], INPUTS, STEP)
    state, held, after, outputs = (rows[0].copy() for rows in (states, INPUTS, states, expected))
    advance = stepper(actuator, STEP, state, held, after, outputs)
    for k, row in enumerate(INPUTS):
        held[:] = row
        advance()
        assert_allclose(
            np.append(after, outputs), np.append(states[k + 1], expected[k]), atol=1e-12
        )
        state[:] = after
