"""A lifted linear system that imitates an arm, as only model format 1 has it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics
from softbot_models.backbone.dynamics.energy import FREE_ENERGY_MARGIN, SIMPSON, ArmEnergy
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.io.format_1_readout import RodReadout
from softbot_models.backbone.readout.base import POINTS, Readout
from softbot_models.common import Array
from softbot_models.koopman.system import LiftedSystem
from softbot_models.layout import Block, StateLayout
from softbot_models.rod import Arm, Rod
from softbot_models.values import instance

_REST_ITERATIONS = 3


class LiftedArmDynamics(LiftedDynamics):
    """Its state starts with the arm's rotation-vector coordinates, their rates and the inputs."""

    _arm: Arm

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> LiftedArmDynamics:
        bound = LiftedArmDynamics(self.operator, self.lift)
        bound._arm = instance("its arm", arm, Arm)
        return bound

    @cached_property
    def layout(self) -> StateLayout:
        shown = self.mechanics.readout.layout
        return shown.appended(Block("memory", max(self.state_size - shown.size, 0)))

    @cached_property
    def mechanics(self) -> LiftedMechanics:
        return LiftedMechanics(self, self._arm)

    def readout(self, capture: Capture) -> Readout:
        return self.mechanics.readout


class LiftedMechanics(Mechanics):
    """Of a lifted system that was fitted with a uniform arm, driven by tension."""

    def __init__(self, system: LiftedDynamics, arm: Arm) -> None:
        self._system, self.arm, self.readout = system, arm, RodReadout(arm)

    @property
    def rod(self) -> Rod:
        return self.readout.rod

    @property
    def frictionless(self) -> Dynamics:
        return self._system

    def strains(self, states: Array) -> Array:
        return self.readout.strains(states)

    def energy(self) -> ArmEnergy:
        return LiftedEnergy(self._system, self.readout)

    def unknown_loads(self, count: int) -> tuple[Array, None, Array]:
        """Each value would bend the rod by 1 rad along one mode."""
        return self.rod.modes()[1][:, :count] / np.sqrt(self.rod.length), None, np.empty(0)

    def described_rod(self, state: Array, rest: Callable[[], Array]) -> tuple[Rod, Array]:
        """The rod gets the constant force with which it rests where the operator does."""
        rod, layout, still = self.rod, self.readout.layout, rest()
        learnt = np.zeros_like(rod.body.linear)
        learnt[:, -1] = -rod.terms(
            rod.layout.still(self.strains(still), still[layout.inputs])
        ).force
        rates = (
            differences.jacobian(self.strains, state[layout.coordinates], central=True)
            @ state[layout.rates]
        )
        own = np.concatenate([self.strains(state), rates, state[layout.inputs]])
        return rod.varied(rod.arm, learnt), own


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
