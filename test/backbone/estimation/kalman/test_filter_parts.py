"""The Kalman filter's equations, and each part beside them, on their own."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from softbot_models.backbone.estimation.kalman.adaptive_noise import AdaptiveNoise, SensorNoise
from softbot_models.backbone.estimation.kalman.ekf import Ekf, weigh
from softbot_models.backbone.estimation.kalman.gate import OutlierGate
from softbot_models.backbone.estimation.kalman.sudden_force import Onset, SuddenForceTest
from softbot_models.backbone.estimation.sensor_faults.marker_faults import MarkerFaults

EYE = np.eye(12)
POINTS = OutlierGate(group_size=3)
BEND = np.outer([1.0, 2, 3, 4], [1, 0, 0]).ravel()  # how four points move under one force


def test_the_ekf_is_the_textbook_kalman_filter_on_a_linear_system():
    rng = np.random.default_rng(0)
    a, h, root = 0.4 * rng.normal(size=(5, 5)), rng.normal(size=(3, 5)), rng.normal(size=(5, 5))
    q, std, x, p = 0.1 * root @ root.T, np.array([0.1, 0.5, 2.0]), np.ones(5), np.eye(5)
    ekf = Ekf(x, p)
    for y in rng.normal(size=(50, 3)):
        seen = rng.random(3) < 0.6
        x, p = a @ x, a @ p @ a.T + 2 * q
        gain = p @ h[seen].T @ np.linalg.inv(h[seen] @ p @ h[seen].T + np.diag(std[seen] ** 2))
        x, p = x + gain @ (y - h @ x)[seen], (np.eye(5) - gain @ h[seen]) @ p

        ekf = ekf.predict(a @ ekf.mean, a, q, 2.0)
        residual = np.where(seen, y - h @ ekf.mean, np.nan)
        ekf = ekf.update(ekf.innovation(residual / std, h / std[:, None]))
        assert ekf.mean == pytest.approx(x, abs=1e-9)
        assert ekf.covariance == pytest.approx(p, abs=1e-9)


def test_weighing_gives_the_terms_of_the_likelihood_of_the_rows_that_are_there():
    covariance, residual = np.array([[2.0, 9, 1], [9, 0, 9], [1, 9, 3]]), np.array([1, np.nan, 2])
    weights = weigh(residual, covariance)
    assert (weights.rows, weights.nis) == (2, pytest.approx(7 / 5))
    assert (weights.log_det, weights.trace) == pytest.approx((np.log(5), 1.0))
    assert weigh(np.ones(3), covariance) is None  # it is not positive definite


def test_the_gate_leaves_out_the_whole_group_of_an_outlier():
    residual = 7 * EYE[4]
    gated = POINTS(residual, EYE)
    assert gated.outliers == (1,) and not gated.consistent
    assert np.flatnonzero(~gated.weights.used).tolist() == [3, 4, 5]
    assert POINTS(5 * EYE[4], EYE).consistent
    assert not OutlierGate(3, least_miss=8.0)(residual, EYE).outliers
    assert not OutlierGate(3, threshold=8.0)(residual, EYE).outliers


def test_the_gate_judges_a_group_by_where_the_others_put_it():
    covariance = EYE + 1e4 * np.outer(BEND, BEND)
    assert POINTS(100 * BEND, covariance).consistent
    assert POINTS(100 * BEND - 50 * EYE[3], covariance).outliers == (1,)


def test_the_gate_refuses_a_measurement_of_which_under_half_fits():
    assert POINTS(50 * EYE[[0, 3]].sum(axis=0), EYE).outliers == (0, 1)
    assert POINTS(50 * EYE[[0, 3, 6]].sum(axis=0), EYE) is None
    assert POINTS(np.full(12, np.nan), EYE) is None


def adapted(walk, std, bias=0.0):
    """Follow a random walk with twelve sensors, in a filter that takes both noises for 1."""
    rng, adaptive, h = np.random.default_rng(0), AdaptiveNoise(), np.ones((12, 1))
    ekf, process, noise, found = Ekf(np.zeros(1), np.eye(1)), 1.0, SensorNoise(), []
    for true in rng.normal(0, walk, 600).cumsum():
        ekf = ekf.predict(ekf.mean, np.eye(1), np.eye(1), process)
        residual = rng.normal(true, std, 12) + bias * (-1) ** np.arange(12) - ekf.mean
        innovation = ekf.innovation(residual, h, noise.scale)
        weights = weigh(residual, innovation.covariance)
        process, noise = adaptive.update(process, noise, weights, innovation.variance)
        ekf = ekf.update(innovation, weights)
        found.append((process, noise.scale, noise.misfit))
    return np.median(found[200:], axis=0)


def test_adaptive_noise_tells_a_restless_state_from_a_noisy_sensor_and_from_a_misfit():
    assert adapted(1, 1) == pytest.approx([1, 1, 0], abs=0.4)
    process, scale, _ = adapted(30, 1)
    assert 300 < process < 1800 and scale < 1.2
    process, scale, misfit = adapted(1, 5)
    assert process < 3 and 15 < scale < 30 and abs(misfit) < 1
    assert adapted(1, 1, bias=3)[2] == pytest.approx(9, rel=0.1)


def test_rows_that_move_together_are_a_force_and_a_lone_one_is_an_outlier():
    test, added = SuddenForceTest(), np.outer(BEND, BEND)
    gated, size = test.likeliest(Onset(), POINTS, 30 * BEND, EYE, added)
    assert not gated.outliers and 30**2 / 4 < size < 4 * 30**2
    gated, size = test.likeliest(Onset(), POINTS, 100 * EYE[4], EYE, added)
    assert gated.outliers == (1,) and size == 0
    assert SuddenForceTest(threshold=1e3).likeliest(Onset(), POINTS, BEND, EYE, added)[1] == 0


def test_a_force_is_looked_for_at_the_second_large_innovation_or_in_a_slow_stream():
    test, large, small = SuddenForceTest(), POINTS(9 * EYE[0], EYE), POINTS(EYE[0], EYE)
    assert not test.is_due(Onset(9), 10, large, False) and not test.is_due(
        Onset(9), 10, None, False
    )
    assert test.is_due(Onset(8, 9 * EYE[0]), 10, large, False)
    assert test.is_due(Onset(9), 10, large, True) and test.is_due(Onset(5), 10, None, False)
    assert not test.is_due(Onset(8, 9 * EYE[0]), 10, small, True)


@pytest.fixture
def bent(model):
    """The faults of five markers, and where those are on a bent arm."""
    five = model.with_even_markers(5)
    return MarkerFaults(five, 5e-4), five.markers(five.system.rest(np.array([[12.0, 0, 0]]))[0])


def test_swapped_markers_are_put_right(bent):
    faults, true = bent
    _, values, text = faults.screen(None, 1, true.ravel(), true[[0, 3, 2, 1, 4]].ravel(), False)
    assert np.array_equal(values, true.ravel()) and "markers 2 and 4" in text


def test_markers_of_a_moved_frame_are_set_aside_while_it_is_moved_unless_the_arm_is_pushed(bent):
    faults, true = bent
    moved, memory, aside = Rotation.from_rotvec([0, 0, 0.2]).apply(true) + 0.02, None, []
    for step in range(1, 80):
        seen = moved if step <= 10 else true
        memory, values, text = faults.screen(memory, step, true.ravel(), seen.ravel(), False)
        assert (values is None) == ("softbot align" in text)
        aside += [step] * (values is None)
    assert aside == list(range(1, 11))
    assert faults.screen(None, 1, true.ravel(), moved.ravel(), True)[1] is not None


def test_no_force_stretches_the_arm(bent):
    faults, true = bent
    assert faults.is_possible(true.ravel(), (true * [-1, 1, 1]).ravel())
    assert not faults.is_possible(true.ravel(), 1.5 * true.ravel())
    assert not faults.is_possible(true.ravel(), 0.5 * true.ravel())
