"""The one least squares, on linear problems whose answers are known, and the fit's unknowns."""

from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.calibration.learnt_force import cross_validate
from softbot_models.backbone.identification.calibration.unknowns import Unknowns
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.sensors import Markers
from softbot_models.parameters import Parameter
from softbot_models.rod.elements import ELEMENTS, Plate
from softbot_models.rod.rotations import rotation

DESIGN = np.random.default_rng(0).normal(size=(40, 2, 3, 4))
NOISE = np.random.default_rng(1).normal(0, 0.1, DESIGN.shape[:-1])
EVERY = np.ones(4, dtype=bool)


def linear_fit(measured, scale=1e6):
    problem = Problem.differenced(lambda values: DESIGN @ values - measured, 1.0)
    return Fit(problem, np.zeros(4), EVERY, np.ones(4), [Noise(scale, 0.1)])


def ridge(rows, measured):
    design = DESIGN[rows].reshape(-1, 4) / 0.1
    return np.linalg.solve(design.T @ design + np.eye(4), design.T @ measured[rows].ravel() / 0.1)


def test_without_outliers_it_is_ridge_regression():
    measured = DESIGN @ [1.0, -2.0, 0.5, 0.0] + NOISE
    fit = linear_fit(measured).minimised(10)
    assert fit.values == pytest.approx(ridge(slice(None), measured), abs=1e-6)
    others = ridge(slice(1, None), measured)
    assert fit.left_out([fit.spreads])[0][0][0] == pytest.approx(
        DESIGN[0] @ others - measured[0], abs=1e-6
    )


def test_one_jacobian_serves_a_whole_secant_descent():
    true, asked = np.array([0.3, -0.4, 0.2, 0.0]), []
    exact = Problem.differenced(lambda values: DESIGN @ (np.exp(values) - np.exp(true)), 1.0)
    problem = exact._replace(jacobians=lambda *at: asked.append(at) or exact.jacobians(*at))
    fit = Fit(problem, np.zeros(4), EVERY, np.ones(4), [Noise(1e6, 0.01)]).minimised(6, secant=True)
    assert fit.values == pytest.approx(true, abs=2e-3)
    assert fit.covariance().shape == (4, 4) and len(asked) == 1


def test_outliers_hidden_samples_and_bounds():
    measured = DESIGN @ [1.0, -2.0, 0.5, 0.0] + NOISE
    measured[::7, 0], measured[::5, 1] = 50.0, np.nan
    fit = linear_fit(measured, 0.5)
    assert fit.minimised(20).values == pytest.approx([1.0, -2.0, 0.5, 0.0], abs=0.03)
    assert fit.minimised(20, -1.9).values[1] == pytest.approx(-1.9, abs=0.01)


def test_only_what_the_data_asks_for_is_kept():
    fit = linear_fit(DESIGN @ [1.0, -2.0, 0.5, 0.0] + NOISE).minimised(10)
    groups = np.eye(4, dtype=bool)
    values, free = fit.pruned(groups, np.zeros(4), 24.0)
    assert free.tolist() == [True, True, True, False] and values[3] == 0
    assert cross_validate(fit, groups[2])[1] < 0.5 and cross_validate(fit, groups[3])[1] > 0.98


@pytest.fixture
def unknowns():
    frame = np.eye(4)
    frame[:3] = np.column_stack([rotation(np.array([0.3, -1.0, 0.5])), [0.1, 0.2, 0.3]])
    capture = Capture(MOTOR_ARM.marker_arc_lengths, MOTOR_ARM.marker_offsets, frame, 0.03)
    drawing = replace(MOTOR_ARM, friction=0.0, gravity=(3.0, 0.0, 9.0))
    return Unknowns(drawing, drawing, Markers(capture=capture, noise_std=1.0))


def test_the_nominal_values_leave_no_trace_of_friction_frame_or_lag(unknowns):
    setup = unknowns.setup(unknowns.nominal)
    capture = unknowns.capture(setup)
    assert (setup.arm.friction, capture.lag) == (0, 0)
    assert np.array_equal(capture.capture_from_base, np.eye(4))


def test_a_turn_of_the_base_frame_leaves_the_markers_where_they_are(unknowns):
    values = 0.3 * np.random.default_rng(0).normal(size=unknowns.size)
    first = unknowns.setup(values)
    second = unknowns.setup(unknowns.moved(values, first, first.turned(0.4)))
    assert second.arm.tendons[0].angle_deg > first.arm.tendons[0].angle_deg + 22
    seen = []
    for setup in (first, second):
        arm, capture = setup.arm, unknowns.capture(setup)
        model = rod_model(arm, capture, arm.input_range, np.eye(3), {}, 0.01, 3)
        seen.append(model.markers(model.system.rest(0.3 * arm.input_range[1:] * np.eye(6)[0])))
    assert seen[0] == pytest.approx(seen[1], abs=1e-6)


class Wall(Plate):
    key = "walls"

    def parameters(self):
        return (Parameter("stiffness", 0.5, logarithmic=True, optional="walls"),)


def test_a_force_elements_parameters_have_the_paths_of_the_arm_file(arm):
    ELEMENTS.append(Wall)
    try:
        drawing = replace(arm, elements=[Wall((0, 0, -1), -0.6, k) for k in (50.0, 80.0)])
        markers = Markers(capture=Capture.ideal([arm.length]), noise_std=1.0)
        unknowns = Unknowns(drawing, drawing, markers)
        second = unknowns.among("walls[1].stiffness")
        walls = unknowns.setup(2.0 * second).arm.elements
    finally:
        ELEMENTS.remove(Wall)
    assert [wall.stiffness for wall in walls] == pytest.approx([50.0, 80.0 * np.e])
    assert any(np.array_equal(group, second) for group in unknowns.optional_groups())
