"""A lifted linear system as a model's dynamics, as model format 1 holds it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, Readout, StoredArray
from softbot_models.backbone.dynamics.energy import ArmEnergy, LiftedEnergy
from softbot_models.backbone.dynamics.force_port import ForcePort, ModalPort
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.readout.lifted import MarkerReadout, RodReadout
from softbot_models.common import Array, InputError
from softbot_models.koopman.dictionaries import Monomials, Ridges
from softbot_models.koopman.system import Lift, LiftedSystem
from softbot_models.rod import Arm
from softbot_models.values import instance, integer, number


class LiftedDynamics(LiftedSystem, Dynamics):
    """x[k+1] = operator Theta(x[k], u[k]).

    With an arm, the state starts with rotation-vector coordinates; without, with the markers.
    """

    kind = "lifted"

    @classmethod
    def of(cls, system: object) -> LiftedDynamics:
        """Return a ``LiftedSystem`` as dynamics."""
        lifted = instance("system", system, LiftedSystem)
        return cls(lifted.operator, lifted.lift)

    def in_range(self, states: Array, inputs: Array) -> Array:
        return self.lift.many(states, inputs)[1]

    def rough_rest(self, inputs: Array) -> Array:
        return self.rest(inputs, iterations=1)

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        a, b = np.hsplit(self.jacobians(state[None], inputs[None])[0], [self.state_size])
        return np.linalg.solve(np.eye(self.state_size) - a, b)

    @property
    def settling_steps(self) -> float:
        return -3 / math.log(max(self.spectral_radius, 1e-9))

    def readout(self, arm: Arm | None, capture: Capture) -> Readout:
        if arm is None:
            return MarkerReadout(len(capture.offsets), capture.arc_lengths)
        return RodReadout(arm)

    def energy(self, readout: Readout) -> ArmEnergy | None:
        return LiftedEnergy(self, readout) if isinstance(readout, RodReadout) else None

    def force_port(self, readout: Readout, errors: ErrorModel) -> ForcePort:
        if not isinstance(readout, RodReadout):
            return super().force_port(readout, errors)
        count = len(errors.transition) - readout.layout.motion.stop
        return ModalPort(count, readout.rod, readout.strains)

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
