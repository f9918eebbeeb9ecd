"""The mass, stored energy and compliance of a predicted arm, as an impact would meet them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from softbot_models.backbone.readout.base import POINTS
from softbot_models.common import Array
from softbot_models.rod.rotations import cross

FREE_ENERGY_MARGIN = 1.5
#: Each point's share of the length, by Simpson's rule.
SIMPSON = np.array([1, *[4, 2] * (POINTS // 2 - 1), 4, 1]) / (3 * (POINTS - 1))
_EYE = np.eye(3)


class ArmEnergy(ABC):
    """For a model that knows its arm. Methods take one sample or rows of them.

    Args:
        length: Of the backbone, in m.
        masses: (points,) kg that move with each point of the read-out.
        bend: (points,) the integral of 1 / EI over each point's share of the length, in 1/(N m).
        twist: (points,) the same of 1 / GJ.
    """

    #: At least the compliance (m/N) of any point; infinite if the arm's weight can buckle it.
    softest: float
    #: The time (s) of one swing from side to side; 0 if the model does not know it.
    half_period = 0.0
    #: At least the force (N) with which the arm can slowly press on a plate before it buckles.
    buckling_load = math.inf

    def __init__(self, length: float, masses: Array, bend: Array, twist: Array) -> None:
        self.length, self.masses = length, masses
        self._bend, self._twist = bend, (twist - bend)[1:]
        self._spacing = length / (POINTS - 1)

    @abstractmethod
    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        """Return the energy (J) that the arm can release while these inputs are held.

        Args:
            states: (..., n), the model's.
            inputs: (..., inputs) in the drive's unit.
            untouched: For all or for each row, whether markers show that nothing acts on the arm.
        """

    def compliance(self, positions: Array) -> Array:
        """Return the tip's elastic compliance (..., 3, 3) in m/N, by Castigliano's theorem."""
        levers = positions[..., -1:, :] - positions
        spread = (levers.swapaxes(-1, -2) * self._bend) @ levers
        about = cross(levers[..., 1:, :], levers[..., :-1, :]) / self._spacing
        trace = spread.trace(axis1=-2, axis2=-1)[..., None, None]
        return trace * _EYE - spread + (about.swapaxes(-1, -2) * self._twist) @ about
