"""A run with longer steps of the arm, against the model's own."""

from dataclasses import replace

import numpy as np
import pytest

from softbot_models.actuators import Backlash, Chain, Servo
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.control.strides import Strides


@pytest.mark.parametrize("actuated", [False, True])
def test_double_steps_follow_the_model_and_leave_the_drive_its_own(model, actuated):
    system = replace(model.system, force_fade=1.0)
    if actuated:
        drive = Chain((Servo((0.03,) * 3, (0.05,) * 3, (0.0,) * 3), Backlash((0.3,) * 3)))
        system = ActuatedDynamics(system, drive, model.time_step)
    inputs = np.repeat(np.linspace([5.0, 5, 5], [9, 5, 3], 20), 2, axis=0)
    start, size = system.rest(inputs[:1])[0], model.system.state_size
    fine, coarse = system.rollout(start, inputs)[0][::2], Strides(system, 2)(start, inputs)
    tips = model.readout.tip(fine)
    assert np.ptp(tips, axis=0).max() > 0.03
    assert model.readout.tip(coarse) == pytest.approx(tips, abs=1e-3)
    assert np.array_equal(coarse[:, size:], fine[:, size:])
