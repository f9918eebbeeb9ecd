"""The mass, stored energy and compliance of a predicted arm, as an impact would meet them."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.readout import POINTS, RodReadout
from softbot_models.common import Array
from softbot_models.rod.kinematics import cross

FREE_ENERGY_MARGIN = 1.5
_REST_ITERATIONS = 3


class ArmEnergy:
    """For a model that knows its arm. Methods take one sample or rows of them."""

    def __init__(self, model: BackboneModel) -> None:
        arm, readout = model.arm, model.readout
        assert arm is not None and isinstance(readout, RodReadout)
        self._system, self._readout = model.system, readout
        rod, moving = readout.rod, 2 * readout.size
        simpson = np.array([1, *[4, 2] * (POINTS // 2 - 1), 4, 1]) / (3 * (POINTS - 1))
        self.masses = simpson * arm.mass + np.eye(POINTS)[-1] * arm.payload
        self._bend = simpson * arm.length / arm.bending_stiffness
        self._twist = (simpson * arm.length / arm.twist_stiffness - self._bend)[1:]
        self.length = arm.length
        self._spacing = arm.length / (POINTS - 1)

        # Turning a section by an angle moves the weight beyond it by at most the angle squared
        # over two, so this matrix bounds what gravity adds to the stiffness, or takes from it.
        beyond = arm.payload + arm.mass * (1 - rod.mesh.nodes / arm.length)
        weights = np.repeat(math.hypot(*arm.gravity) * beyond * rod.mesh.weights, 3)
        gravity = (readout.node_turns * weights) @ readout.node_turns.T
        self._stiffness = np.diag(rod.stiffness(arm.max_tensions)) + gravity
        bending = np.ix_(rod.mesh.axis == 0, rod.mesh.axis == 0)
        spare = 1 - np.linalg.eigvalsh(gravity[bending])[-1] / arm.bending_stiffness
        tip = arm.length**3 / (3 * min(arm.bending_stiffness, arm.twist_stiffness))
        #: At least the compliance (m/N) of any point; infinite if the arm's weight can buckle it.
        self.softest = tip / spare if spare > 0.05 else math.inf

        linear = np.eye(moving) - model.system.operator[:moving, :moving]
        self._towards_rest = np.linalg.inv(linear).T

    def free_energy(self, states: Array, inputs: Array) -> Array:
        """Return the energy (J) above the model's own rest under these tensions, with a margin.

        It is zero at that rest, so neither the model's error nor a learnt force raises an alarm.
        """
        size, step = self._readout.size, self._system.step_any
        rest = states.copy()
        rest[..., size : 2 * size] = 0.0
        rest[..., 2 * size : 2 * size + inputs.shape[-1]] = inputs
        moving = rest[..., : 2 * size]
        for _ in range(_REST_ITERATIONS):
            moving += (step(rest, inputs)[0][..., : 2 * size] - moving).dot(self._towards_rest)
        now, then = self._readout.strains(np.array([states, rest]))
        change = now - then
        return 0.5 * FREE_ENERGY_MARGIN * (change.dot(self._stiffness) * change).sum(axis=-1)

    def compliance(self, positions: Array) -> Array:
        """Return the tip's elastic compliance (..., 3, 3) in m/N, by Castigliano's theorem."""
        levers = positions[..., -1:, :] - positions
        spread = (levers.swapaxes(-1, -2) * self._bend) @ levers
        about = cross(levers[..., 1:, :], levers[..., :-1, :]) / self._spacing
        trace = spread.trace(axis1=-2, axis2=-1)[..., None, None]
        return trace * _EYE - spread + (about.swapaxes(-1, -2) * self._twist) @ about


_EYE = np.eye(3)
