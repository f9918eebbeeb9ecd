"""What the tendons may do unknown to the model, and so is no sign of a touch."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from softbot_models import differences
from softbot_models.backbone.dynamics.force_port import RodSigns
from softbot_models.backbone.estimation.touch.moves import Sensitivity, norm
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


@dataclass(frozen=True, eq=False)
class TendonDoubts:
    """A tendon of tension T that wraps by an angle a loses up to friction a T.

    While it sticks, the markers do not show how much of that it holds.

    Args:
        model: A model with a rod.
        physics: Of that rod.
        grip: The share of a tendon's loss to friction that the model may have wrong.
        least_wrap: In rad, which counts for that loss even on a straight arm.
    """

    model: BackboneModel
    physics: RodSigns
    grip: float = 0.3
    least_wrap: float = 0.3

    def beyond(self, sensitivity: Sensitivity, state: Array, moves: Array) -> Array:
        """Return what is left of moves (k, moves) that friction cannot explain."""
        rod, q = self.physics.rod, self.physics.strains(state)
        wrap = self.least_wrap + norm(q) * math.sqrt(rod.length)
        doubts = self.grip * rod.arm.friction * wrap * self.model.readout.tensions(state)
        levers = differences.jacobian(rod.extensions, q) * doubts[:, None]
        of_doubts = levers.dot(self.physics.of_force.T).dot(sensitivity.of_signs.T)
        normal = of_doubts.dot(of_doubts.T)
        normal += (0.01 * normal.trace() + 1e-300) * np.eye(len(normal))
        shares = np.linalg.solve(normal, of_doubts.dot(moves.T)).T
        return moves - shares.clip(-1, 1).dot(of_doubts)
