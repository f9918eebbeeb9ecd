"""The check of the free run, where commands are the inputs and the drive's lag has changed."""

from dataclasses import replace

import numpy as np
import pytest
from actuator_support import behind
from support import smooth_tensions

from softbot_models.actuators import Actuator, Chain, Servo
from softbot_models.backbone.estimation.ageing.free_run import FreeRunCheck
from softbot_models.backbone.estimation.kalman.belief import Measurement, Transition
from softbot_models.backbone.io.parts import part_to_dict

COMMANDS = smooth_tensions(np.arange(700) / 100, seed=4)


def lagging(model, lag):
    return behind(Servo((0.01,) * 3, (lag,) * 3, (0.0,) * 3, 0.01), model)


def checked(model, factor, commands=COMMANDS, gain=1.0):
    """Return the check after a filter that is exact, and whether it complained at each step."""
    fitted, system = lagging(model, 0.2), lagging(model, 0.2 * factor).system
    states = system.rollout(system.rest(gain * commands[:1])[0], gain * commands)[0]
    markers = np.random.default_rng(0).normal(fitted.markers(states[1:]), 1e-4)
    check, complained = FreeRunCheck(fitted), []
    for step, (inputs, seen) in enumerate(zip(commands, markers, strict=True)):
        move = Transition(step, inputs, states[step], states[step + 1])
        check.follow(move, Measurement(1.0, "markers", seen.ravel()), 1e-4)
        complained.append(bool(check.complaint))
    return check, complained


@pytest.mark.parametrize("factor", [0.5, 2.0])
def test_half_or_twice_the_lag_is_found_and_is_no_fault(model, factor):
    check, complained = checked(model, factor)
    assert not any(complained) and check.lag.factor == pytest.approx(factor, rel=0.1)
    assert check.lag.in_words().endswith("ms, and at the fit it was 200 ms")


def test_the_fitted_lag_stays_while_it_fits(model):
    check, complained = checked(model, 1.0)
    assert not any(complained) and check.lag.factor == 1 and not check.lag.in_words()


def test_a_lag_is_kept_through_a_rest(model):
    commands = np.vstack([COMMANDS, np.tile(COMMANDS[-1], (1200, 1))])
    assert checked(model, 2.0, commands)[0].lag.factor == pytest.approx(2, rel=0.15)


def test_a_lag_past_the_bounds_is_a_fault(model):
    assert "from inputs alone" in checked(model, 4.0)[0].complaint


def test_a_changed_arm_does_not_pass_for_a_changed_lag(model):
    assert "from inputs alone" in checked(model, 1.0, gain=0.6)[0].complaint


def test_readings_show_the_drive_so_no_lag_is_searched_for(model):
    fitted, servo = lagging(model, 0.2), Chain((Servo((0.0,) * 3, (0.1,) * 3, (0.0,) * 3),))
    read = replace(fitted, report={"servo": part_to_dict(servo, Actuator)})
    counts = [len(FreeRunCheck(each).lag.systems(each.system)) for each in (model, read, fitted)]
    assert counts == [1, 1, 3]
