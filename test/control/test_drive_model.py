"""The controller takes the drive from the model, whether its inputs are commands or readings."""

from dataclasses import replace

import numpy as np
import pytest
from control_support import PERIOD, ClosedLoop, rms

from softbot_models.actuators import Actuator, Backlash, Chain, Servo
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.io.parts import part_to_dict
from softbot_models.control.controller import shortest_period
from softbot_models.control.drive_model import part_ahead
from softbot_models.control.options import ControlOptions, dead_time, gate_limits, limits_of
from softbot_models.control.plant import Plant

# The play is wider than the step with which the controller probes the model.
DRIVE = Chain((Servo((0.02,) * 3, (0.08,) * 3, (90.0,) * 3, 0.02), Backlash((1.6,) * 3)))


def with_drive(model, inputs):
    if inputs == "readings":
        return replace(model, report={"servo": part_to_dict(DRIVE, Actuator)})
    core = getattr(model.system, "core", model.system)
    system, inject = ActuatedDynamics(core, DRIVE, PERIOD), model.errors.inject[: core.state_size]
    inject = np.pad(inject, ((0, system.state_size - len(inject)), (0, 0)))
    return replace(model, system=system, errors=replace(model.errors, inject=inject))


def driven(arm, model, inputs):
    """Return a loop whose simulated arm lies behind DRIVE."""
    loop = ClosedLoop(arm, with_drive(model.for_markers(5), inputs), 2.0)
    own, advance, push = DRIVE.rest(loop.inputs, PERIOD)[0], loop.simulator.advance, None

    def through_the_drive(commands, seconds):
        own[:], acting = DRIVE.step(own, commands, seconds)
        advance(acting, seconds)

    def as_read(stamp, commands):
        return push(stamp, DRIVE.step(own, np.array(commands), PERIOD)[1].tolist())

    loop.simulator.advance = through_the_drive
    if inputs == "readings":
        push, loop.predictor.push = loop.predictor.push, as_read
    return loop


@pytest.mark.parametrize("inputs", ["commands", "readings"])
def test_it_follows_a_circle_through_a_servo_and_backlash_and_then_rests(arm, model, inputs):
    loop = driven(arm, model, inputs)
    loop.controller.follow(*loop.circle(0.3, 2))
    assert rms(loop.run(2.6), 170) < 2.5
    assert rms(loop.run(1.6), 110) < 1.5 and loop.controller.calming == 1


@pytest.mark.parametrize("inputs", ["commands", "readings"])
@pytest.mark.parametrize(("lag", "delay"), [(0.0, 0.0), (0.12, 0.01)])
def test_a_stated_lag_and_delay_replace_the_models_and_never_add_to_them(model, inputs, lag, delay):
    model, options = with_drive(model, inputs), ControlOptions(drive_lag=lag, drive_delay=delay)
    ahead, behind = part_ahead(model, lag, delay), Plant(model, 1, False, lag, delay).behind
    assert ahead.lag + behind.lag == pytest.approx([lag or 0.08] * 3)
    delays = [*(ahead.delay + behind.delay), dead_time(model, options)]
    assert delays == pytest.approx([delay or 0.02] * 4, abs=0.006 * (not delay) + 1e-9)
    assert gate_limits(model, options).lag == pytest.approx(ahead.lag[0])
    assert limits_of(model, options).rate.tolist() == [90] * 3


@pytest.mark.parametrize(("lag", "steps"), [(0.04, 1), (0.2, 2)])
def test_a_slow_drive_gets_a_command_in_every_second_step(model, lag, steps):
    servo = Chain((Servo((0.0,) * 3, (lag,) * 3, (0.0,) * 3),))
    model = replace(model, report={"servo": part_to_dict(servo, Actuator)})
    assert shortest_period(model) == pytest.approx(steps * model.time_step)
