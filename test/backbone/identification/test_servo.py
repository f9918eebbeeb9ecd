"""The way from the commands to measured inputs."""

from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM

from softbot_models.actuators import Backlash, Chain, Servo
from softbot_models.backbone.identification.servo import (
    fit_servo,
    inputs_are_measured,
    with_servos,
    without_servos,
)
from softbot_models.recordings import Episode
from softbot_models.rod import Motor, load_arm

STEP = 0.01
TRUE = Chain((Servo((0.03, 0.0, 0.02), (0.2, 0.05, 0.0), (40.0, 0, 0)), Backlash((0, 0.6, 0))))


def recording(actuator=TRUE, order=(0, 1, 2)):
    rng, times = np.random.default_rng(0), STEP * np.arange(1200)
    commands = np.repeat(rng.uniform(0, 20, (20, 3)), 60, axis=0)
    inputs = rng.normal(actuator.response(commands, STEP), 0.02) if actuator else commands
    episode = Episode.from_rows(times, inputs[:, order])
    return replace(episode, measurements={"commands": (times, commands)})


def test_each_motor_gets_its_own_values_and_no_others():
    loop, play = fit_servo([recording()], STEP).stages
    assert loop.delay == pytest.approx((0.03, 0, 0.02), abs=1e-3)
    assert loop.lag == pytest.approx((0.2, 0.05, 0), abs=2e-3)
    assert loop.max_rate == pytest.approx((40, 0, 0), rel=0.02)
    assert play.width == pytest.approx((0, 0.6, 0), rel=0.05)


def test_a_fixed_value_stays():
    arm = replace(load_arm(), motors=(Motor(lag=0.19),) * 3, fixed=("motors[0].lag",))
    assert fit_servo([recording()], STEP, arm).stages[0].lag[:2] == pytest.approx(
        (0.19, 0.05), 0.02
    )


def test_inputs_that_follow_other_commands_give_no_servo():
    with pytest.warns(UserWarning, match="input 1 does not follow command 1"):
        assert fit_servo([recording(order=(1, 0, 2))], STEP) is None


def test_inputs_that_repeat_the_commands_are_no_measurements():
    assert inputs_are_measured([recording()])
    assert not inputs_are_measured([recording(None)])
    assert not inputs_are_measured([replace(recording(), measurements={})])


def test_a_lag_is_on_one_side_of_the_measurement_only():
    stated = replace(MOTOR_ARM, motors=(Motor(lag=0.2, delay=0.03, backlash=3e-4),) * 6)
    measured = without_servos(stated)
    assert measured.motors == (Motor(backlash=3e-4),) * 6
    servo = Chain((Servo((0.02,) * 6, (0.1,) * 6, (0.0,) * 6), Backlash((0.0,) * 6)))
    motor = with_servos(measured, servo).motors[0]
    assert motor == Motor(motor.range, lag=0.1, delay=0.02, backlash=3e-4)
