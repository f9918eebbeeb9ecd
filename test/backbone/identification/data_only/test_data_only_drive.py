"""A fit from data alone finds the drive's parts, and adds none that the data does not show."""

import numpy as np
import pytest
from support import brief_training, free_run_error

from softbot_models.actuators import Backlash, Chain, Servo
from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.data_only.drive import choose_drive
from softbot_models.backbone.identification.fitting import fit_model
from softbot_models.recordings import Episode

STEP = 0.02
TRUE = Chain((Servo((0.06,) * 2, (0.1,) * 2, (4.0,) * 2), Backlash((0.15,) * 2)))


def commands(seed, steps=1500):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, (steps // 20, 2)), 20, axis=0)


def chosen(true, measured=False):
    inputs = commands(0)
    seen = true.response(inputs, STEP) if true else inputs
    seen = np.random.default_rng(0).normal(seen, 0.02)

    def error(drive):
        return float(np.std((drive.response(inputs, STEP) if drive else inputs) - seen))

    return choose_drive(inputs, STEP, measured, error)


def test_only_the_parts_that_lower_the_error_are_kept():
    assert chosen(None) is None
    (servo,) = chosen(Servo((0.0,) * 2, (0.2,) * 2, (0.0,) * 2)).stages
    assert servo.lag == pytest.approx((0.2, 0.2), rel=0.05)
    assert servo.delay == servo.max_rate == (0.0, 0.0)


def test_measured_inputs_get_no_servo():
    (play,) = chosen(TRUE.stages[1], measured=True).stages
    assert play.width == pytest.approx((0.15, 0.15), rel=0.1)
    assert not any(isinstance(s, Servo) for s in getattr(chosen(TRUE, True), "stages", ()))


def recorded(seed):
    inputs = commands(seed)
    bend = np.vstack([inputs[:1], TRUE.response(inputs, STEP)[:-1]])
    tips = 0.1 * np.column_stack([np.sin(bend), 2 + np.cos(bend).prod(axis=1)])
    tips = np.random.default_rng(seed).normal(tips, 1e-4)
    return Episode.from_rows(STEP * np.arange(len(inputs)), inputs, tips[:, None])


@pytest.mark.slow
@brief_training()
def test_a_saved_fit_holds_the_drive_and_markers_correct_it(tmp_path):
    save_model(fit_model([recorded(1)]), tmp_path / "model.npz")
    model, test = load_model(tmp_path / "model.npz"), recorded(2)
    servo, play = model.system.actuator.stages
    found = servo.delay[0], servo.lag[0], servo.max_rate[0], play.width[0]
    assert found == pytest.approx((0.06, 0.1, 4.0, 0.15), rel=0.3)
    assert free_run_error(model, test) < 0.1 * 1e3 * np.linalg.norm(test.markers.std(axis=0))
    start = Episode.from_rows(test.times[:200], test.inputs[:200], test.markers[:200] + 1e-3)
    times, _, states = corrected_states(model, start)
    own, free = model.system.layout["actuator"], model.run(start.times, start.inputs, times)[0]
    assert states[:, own] == pytest.approx(free[:, own])
    assert np.abs(states[:, :3] - free[:, :3]).mean() > 3e-4
