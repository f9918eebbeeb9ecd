"""The force and the place that a sign gives."""

import numpy as np
import pytest
from rod_support import tuned_model

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.estimation.touch.causes import CauseFinder


@pytest.mark.parametrize("chi_square", [30, 300, 30_000])
def test_a_doubtful_place_does_not_inflate_the_force(chi_square):
    model = tuned_model("motor")
    signs = ForcePort(model.system, model.readout, model.errors).physics
    q = signs.strains(model.system.rest(np.full((1, 6), 1e-3))[0])
    place, force = 31, np.array([0.0, 0.3, 0.0])
    sign = signs.of_force @ (force @ signs.stations.jacobians(q)[0][place])
    weight = chi_square / (sign @ sign) * np.eye(len(sign))
    load, _ = CauseFinder(signs).explain(q, 0 * q, sign, weight, 0.0, None, 0.01)
    # Wherever it puts the force, that must bend the arm as much as the sign says.
    lever = signs.rod.stations([load.arc_length]).jacobians(q)[0][0]
    shown = signs.of_force @ (load.force @ lever)
    assert shown @ sign == pytest.approx(sign @ sign, rel=0.15)
    assert abs(load.force[1] - force[1]) < 2 * np.sqrt(load.force_covariance[1, 1])
