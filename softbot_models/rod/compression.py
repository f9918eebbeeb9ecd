"""How the tendons shorten a soft backbone."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array
from softbot_models.rod.description import Arm
from softbot_models.rod.kinematics import Stations
from softbot_models.rod.mesh import Mesh


class Compression:
    """p' = R e_z / (1 + c T / EA), for the arm's ``compression`` c.

    T is the sum of the input tensions of the tendons that pass a point. The shortening follows
    them at once, and moves the points without changing the forces on the rod.

    Args:
        arm: An arm with a tension drive.
        mesh: Its rod's mesh.
    """

    def __init__(self, arm: Arm, mesh: Mesh) -> None:
        passing = arm.tendon_ends[:, None] > mesh.nodes
        self._strains = arm.compression * passing / arm.profile(mesh.nodes).axial_stiffness

    def shift(self, stations: Stations, q: Array, tensions: Array) -> Array:
        """Return how far it moves stations: (..., stations, 3) in m, in the base frame.

        Args:
            stations: Points of the backbone.
            q: (..., n) coordinates.
            tensions: (..., tendons) in N.
        """
        lost = 1 / (1 + np.maximum(tensions, 0) @ self._strains) - 1
        return stations.integral @ (lost[..., None] * stations.tangents_at_nodes(q))
