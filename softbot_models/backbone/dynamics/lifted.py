"""A lifted linear system as a model's dynamics."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, StoredArray
from softbot_models.backbone.readout.base import Readout
from softbot_models.backbone.readout.markers import MarkerReadout
from softbot_models.common import Array, InputError
from softbot_models.koopman.dictionaries import Monomials, Ridges
from softbot_models.koopman.system import Lift, LiftedSystem
from softbot_models.layout import Block, StateLayout, moving
from softbot_models.rod import Arm
from softbot_models.values import instance, integer, number


def of_transformed(weights: Array, matrix: Array, shift: Array) -> Array:
    """Rewrite a linear map of [x; ...; 1] as one of [z; ...; 1], for z = matrix x + shift."""
    back = block_diag(matrix.T, np.eye(weights.shape[1] - len(matrix)))
    back[: len(matrix), -1] = -matrix.T @ shift
    return weights @ back


class LiftedDynamics(LiftedSystem, Dynamics):
    """x[k+1] = operator Theta(x[k], u[k]). The state starts with the markers and their rates."""

    kind = "lifted"
    _markers = 0

    @classmethod
    def of(cls, system: object) -> LiftedDynamics:
        """Return a ``LiftedSystem`` as dynamics."""
        lifted = instance("system", system, LiftedSystem)
        return cls(lifted.operator, lifted.lift)

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> LiftedDynamics:
        bound = LiftedDynamics(self.operator, self.lift)
        bound._markers = markers
        return bound

    @cached_property
    def layout(self) -> StateLayout:
        shown = moving(3 * self._markers)
        return shown.appended(Block("memory", max(self.state_size - shown.size, 0)))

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
