"""The controller's quadratic programme, path and drive, each against its definition."""

import numpy as np
import pytest
from scipy.optimize import minimize

from softbot_models.actuators import Backlash, Chain, DeadTime, Lag, Servo
from softbot_models.control.drive import Drive
from softbot_models.control.drive_model import DrivePart
from softbot_models.control.errors import ControlError
from softbot_models.control.qp import QuadraticProgramme
from softbot_models.control.target import TimedPath


@pytest.mark.parametrize("seed", range(5))
def test_the_programme_finds_what_a_general_solver_does(seed):
    rng = np.random.default_rng(seed)
    root, rows = rng.normal(size=(9, 6)), rng.normal(size=(30, 6))
    hessian, gradient, bounds = root.T @ root, 10 * rng.normal(size=6), rng.uniform(0, 1, 30)
    expected = minimize(
        lambda x: x @ hessian @ x / 2 + gradient @ x,
        np.zeros(6),
        constraints={"type": "ineq", "fun": lambda x: bounds - rows @ x},
        tol=1e-12,
    ).x
    programme = QuadraticProgramme(hessian, rows)
    for _ in range(2):  # the second starts from the rows that bound the first
        assert programme.solve(gradient, bounds) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("bounds", [[-1, -1], [np.nan, 1]])
def test_a_programme_without_an_answer_is_a_failed_solve(bounds):
    with pytest.raises(ControlError):
        QuadraticProgramme(np.eye(1), np.array([[1.0], [-1]])).solve(np.zeros(1), np.array(bounds))


def test_a_path_is_round_through_a_circles_points_and_straight_between_corners():
    turns = np.arange(0, 6, 0.4)
    circle = TimedPath(turns, np.column_stack([np.cos(turns), np.sin(turns)]))
    assert np.linalg.norm(circle.at(np.linspace(0.4, 5, 99)), axis=1) == pytest.approx(1, abs=1e-3)
    square = TimedPath(np.arange(4.0), np.array([[0.0, 0], [1, 0], [1, 1], [1, 1]]))
    expected = [[0, 0], [0.3, 0], [1, 0.6], [1, 1], [1, 1]]
    assert square.at(np.array([-1, 0.3, 1.6, 2.5, 9])) == pytest.approx(np.array(expected))


def drive_of(delay, lag, backlash=0.0):
    stages = Servo((delay,), (lag,), (0.0,)), Backlash((backlash,))
    return Drive(DrivePart.of(stages, 1), np.ones(1), 0.01)


def test_the_drive_predicts_a_step_behind_its_dead_time_lag_and_backlash():
    drive = drive_of(0.02, 0.03, 0.2)
    expected = 1 - np.exp(-np.maximum(np.arange(13) - 2, 0) / 3)
    assert drive.matrix(12).sum(axis=1) == pytest.approx(expected)
    drive.send(np.ones(1))
    drive.read(np.zeros(1), 1)
    assert drive.readings(np.ones((11, 1)))[:, 0] == pytest.approx((expected[1:] - 0.1).clip(0))


@pytest.mark.parametrize(("delay", "lag"), [(0.03, 0.1), (0.03, 0.4), (0.05, 0.2), (0.0, 0.0)])
def test_the_drive_learns_another_lag_and_delay_despite_noise_and_an_offset(delay, lag):
    drive, rng = drive_of(0.03, 0.2), np.random.default_rng(0)
    commands = np.sin(np.outer(np.arange(300), [0.03, 0.2])).sum(axis=1, keepdims=True) / 4
    readings = Chain((DeadTime((delay,)), Lag((lag,)))).response(commands, 0.01)
    for command, reading in zip(commands, rng.normal(readings + 0.02, 3e-4), strict=True):
        drive.send(command)
        drive.read(reading, 1)
    assert (drive.delay, drive.lag) == pytest.approx((delay, lag), rel=0.2, abs=0.005)


def test_a_drive_that_stands_still_is_not_taken_for_a_slow_one():
    drive, rng = drive_of(0.01, 0.04), np.random.default_rng(0)
    for step in range(200):
        drive.send(0.01 * np.sin([step / 5]))
        drive.read(rng.normal(0, 3e-4, 1), 1)
    assert drive.unexpected_delay == pytest.approx(0)
