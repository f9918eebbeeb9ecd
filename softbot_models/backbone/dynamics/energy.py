"""The mass, stored energy and compliance of a predicted arm, as an impact would meet them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from softbot_models.backbone.readout.arm import POINTS
from softbot_models.backbone.readout.lifted import RodReadout
from softbot_models.common import Array
from softbot_models.koopman.system import LiftedSystem
from softbot_models.rod.rotations import cross

FREE_ENERGY_MARGIN = 1.5
#: Each point's share of the length, by Simpson's rule.
SIMPSON = np.array([1, *[4, 2] * (POINTS // 2 - 1), 4, 1]) / (3 * (POINTS - 1))
_REST_ITERATIONS = 3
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


class LiftedEnergy(ArmEnergy):
    """For a lifted system of a uniform arm that is driven by tension."""

    def __init__(self, system: LiftedSystem, readout: RodReadout) -> None:
        arm, mesh = readout.arm, readout.mesh
        super().__init__(
            arm.length,
            SIMPSON * arm.mass + np.eye(POINTS)[-1] * arm.payload,
            SIMPSON * arm.length / arm.bending_stiffness,
            SIMPSON * arm.length / arm.twist_stiffness,
        )
        self._system, self._readout = system, readout

        # Turning a section by an angle moves the weight beyond it by at most the angle squared
        # over two, so this matrix bounds what gravity adds to the stiffness, or takes from it.
        beyond = arm.payload + arm.mass * (1 - mesh.nodes / arm.length)
        weights = np.repeat(math.hypot(*arm.gravity) * beyond * mesh.weights, 3)
        gravity = (readout.node_turns * weights) @ readout.node_turns.T
        twist = arm.twist_stiffness + arm.max_tensions @ (arm.holes**2).sum(axis=1)
        self._stiffness = np.diag(np.where(mesh.axis == 2, twist, arm.bending_stiffness)) + gravity
        bending = np.ix_(mesh.axis == 0, mesh.axis == 0)
        spare = 1 - np.linalg.eigvalsh(gravity[bending])[-1] / arm.bending_stiffness
        tip = arm.length**3 / (3 * min(arm.bending_stiffness, arm.twist_stiffness))
        self.softest = tip / spare if spare > 0.05 else math.inf

        linear = system.operator[readout.layout.motion, readout.layout.motion]
        self._towards_rest = np.linalg.inv(np.eye(len(linear)) - linear).T

    def free_energy(self, states: Array, inputs: Array, untouched: Array | bool = False) -> Array:
        """Return the energy (J) above the model's own rest under these tensions, with a margin.

        It is zero at that rest, so neither the model's error nor a learnt force raises an alarm.
        The rest is without the state's unknown forces, since whatever pushes the arm may let go.
        """
        layout, step = self._readout.layout, self._system.step_any
        rest = states.copy()
        rest[..., layout.rates], rest[..., layout.inputs] = 0.0, inputs
        rest[..., layout.inputs.stop :] = 0.0
        motion = rest[..., layout.motion]
        for _ in range(_REST_ITERATIONS):
            motion += (step(rest, inputs)[0][..., layout.motion] - motion).dot(self._towards_rest)
        now, then = self._readout.strains(np.array([states, rest]))
        change = now - then
        return 0.5 * FREE_ENERGY_MARGIN * (change.dot(self._stiffness) * change).sum(axis=-1)
