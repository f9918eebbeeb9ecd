"""A lifted linear system as a model's dynamics, as model format 1 holds it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics, StoredArray
from softbot_models.backbone.dynamics.energy import FREE_ENERGY_MARGIN, SIMPSON, ArmEnergy
from softbot_models.backbone.readout.base import POINTS, Readout
from softbot_models.backbone.readout.lifted import MarkerReadout, RodReadout
from softbot_models.common import Array, InputError
from softbot_models.koopman.dictionaries import Monomials, Ridges
from softbot_models.koopman.system import Lift, LiftedSystem
from softbot_models.layout import Block, StateLayout, moving
from softbot_models.rod import Arm, Rod
from softbot_models.values import instance, integer, number

_REST_ITERATIONS = 3


def of_transformed(weights: Array, matrix: Array, shift: Array) -> Array:
    """Rewrite a linear map of [x; ...; 1] as one of [z; ...; 1], for z = matrix x + shift."""
    back = block_diag(matrix.T, np.eye(weights.shape[1] - len(matrix)))
    back[: len(matrix), -1] = -matrix.T @ shift
    return weights @ back


class LiftedDynamics(LiftedSystem, Dynamics):
    """x[k+1] = operator Theta(x[k], u[k]).

    With an arm, the state starts with rotation-vector coordinates; without, with the markers.
    """

    kind = "lifted"
    _arm: Arm | None = None
    _markers = 0

    @classmethod
    def of(cls, system: object) -> LiftedDynamics:
        """Return a ``LiftedSystem`` as dynamics."""
        lifted = instance("system", system, LiftedSystem)
        return cls(lifted.operator, lifted.lift)

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> LiftedDynamics:
        bound = LiftedDynamics(self.operator, self.lift)
        bound._arm, bound._markers = arm, markers
        return bound

    @cached_property
    def layout(self) -> StateLayout:
        shown = self.mechanics.readout.layout if self.mechanics else moving(3 * self._markers)
        return shown.appended(Block("memory", max(self.state_size - shown.size, 0)))

    @cached_property
    def mechanics(self) -> LiftedMechanics | None:
        return LiftedMechanics(self, self._arm) if self._arm else None

    def in_range(self, states: Array, inputs: Array) -> Array:
        return self.lift.many(states, inputs)[1]

    def rough_rest(self, inputs: Array) -> Array:
        return self.rest(inputs, iterations=1)

    @property
    def settling_steps(self) -> float:
        return -3 / math.log(max(self.spectral_radius, 1e-9))

    def transformed(self, matrix: Array, shift: Array) -> LiftedDynamics:
        linear, features = np.hsplit(matrix @ self.operator, [self.lift.projection.shape[1]])
        linear = of_transformed(linear, matrix, shift)
        linear[:, -1] += shift
        lift = replace(self.lift, projection=of_transformed(self.lift.projection, matrix, shift))
        return LiftedDynamics(np.hstack([linear, features]), lift)

    def extended(self, transition: Array, effect: Array) -> LiftedDynamics:
        return self.of(super().extended(transition, effect))

    def readout(self, capture: Capture) -> Readout:
        if self.mechanics:
            return self.mechanics.readout
        return MarkerReadout(len(capture.offsets), capture.arc_lengths)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        lift = self.lift
        header = {
            "monomials": lift.dictionary.terms if isinstance(lift.dictionary, Monomials) else None,
            "reach": lift.reach if math.isfinite(lift.reach) else None,
            "speed": lift.speed,
        }
        return header, {"operator": self.operator, "projection": lift.projection}

    @classmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> LiftedDynamics:
        projection = array("projection", None, None)
        speed = tuple(integer("speed", index) for index in header["speed"])
        variables, terms = len(projection) + bool(speed), header["monomials"]
        dictionary = Ridges(variables) if terms is None else Monomials(variables, terms)
        reach = math.inf if header["reach"] is None else number("reach", header["reach"])
        dynamics = cls(array("operator", None, None), Lift(projection, dictionary, reach, speed))
        if not dynamics.input_size:
            raise InputError("its operator takes no inputs")
        if not dynamics.state_size or dynamics.spectral_radius >= 1:
            raise InputError("its operator is not stable")
        return dynamics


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
