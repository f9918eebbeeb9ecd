"""Load cells, orientations and IMUs, against their equations."""

from dataclasses import replace

import numpy as np
import pytest
from rod_support import TIMES, inputs_of, plain_model
from scipy.spatial.transform import Rotation

from softbot_models.backbone.sensors import Imu, LoadCells, Orientations

MOUNTING = Rotation.from_rotvec([1.0, -2.0, 0.5])


@pytest.fixture(scope="module")
def moving():
    model = plain_model("motor with friction")
    return model.readout, model.run(TIMES, inputs_of("motor with friction", 1))[0][::5]


def section(readout, states, place):
    return Rotation.from_matrix(readout.frames(states, np.array([place]))[:, 0])


@pytest.mark.parametrize("gravity", [(0, 0, 9.81), (0, 0, -9.81), (-9.81, 0, 0), (1, -2, 9)])
def test_an_imu_is_aligned_whatever_its_mounting_and_heading(moving, gravity):
    side = np.cross(gravity, [0.3, 1, 0.2])
    upright = Rotation.align_vectors([[0, 0, -1], [1, 0, 0]], [gravity, side])[0]
    measured = (upright * section(*moving, 0.3) * MOUNTING).as_quat()
    imu = Imu(name="imu1", arc_length=0.3, gravity=gravity).aligned(*moving, measured)
    assert imu.mounting == pytest.approx(MOUNTING.as_rotvec(), abs=1e-6)
    residuals = imu.residual(measured, imu.predict(*moving))
    assert imu.centred(residuals) == pytest.approx(0 * residuals, abs=1e-6)


def test_a_body_is_aligned_and_its_residual_is_a_turn_in_the_capture_frame(moving):
    turn, knock = Rotation.from_rotvec([0.2, 0.1, 1.5]), [0.02, 0.0, -0.01]
    true = turn * section(*moving, 0.3) * MOUNTING
    body = Orientations(arc_lengths=np.array([0.3]), mountings=np.zeros((1, 3)))
    body = replace(body, turn=turn.as_rotvec()).aligned(*moving, true.as_quat())
    measured = -(Rotation.from_rotvec(knock) * true).as_quat()
    measured[0] = np.nan
    residuals = body.residual(measured, body.predict(*moving))
    assert np.isnan(residuals[0]).all() and np.abs(residuals[1:] - knock).max() < 1e-9


def test_load_cells_are_aligned_and_never_read_under_their_zero(moving):
    true = LoadCells(gains=np.linspace(0.9, 1.1, 6), zeros=np.linspace(-0.2, 0.3, 6))
    measured = true.predict(*moving)
    found = LoadCells(gains=np.ones(6), zeros=np.zeros(6)).aligned(*moving, measured)
    assert found.predict(*moving) == pytest.approx(measured, abs=1e-6)
    assert (measured >= true.zeros).all() and np.ptp(measured, axis=0).max() > 1
