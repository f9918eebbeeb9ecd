"""Where a model's state holds what acts on it from outside, and what that means."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.linalg

from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.readout.base import Readout
from softbot_models.common import Array
from softbot_models.rod import Rod

_PLACES = 40


class ForcePort:
    """The sign y of an outside load, from the state's values ``rows``.

    On a rod, y is an elastic bend, and ``physics`` says which forces give it. From data alone, y is
    how far the load moves the markers. The rows are also the last values of the model's error.

    Args:
        system: The model's dynamics.
        readout: Of their states.
        errors: The model's error model.
    """

    def __init__(self, system: Dynamics, readout: Readout, errors: ErrorModel) -> None:
        layout, mechanics = system.layout, system.mechanics
        self.physics: RodSigns | None = None
        self._stations = None
        if mechanics is None:
            self._matrix = errors.inject[layout.coordinates] / np.sqrt(readout.point_count)
        else:
            count = len(errors.transition) - layout.motion.stop
            shapes, basis, arc_lengths = mechanics.unknown_loads(count)
            self.physics = RodSigns(mechanics.rod, mechanics.strains, shapes)
            self._matrix = np.eye(count) if basis is None else self.physics.of_force @ basis
            self._stations = mechanics.rod.stations(arc_lengths) if len(arc_lengths) else None
        memory = layout["memory"]  # an operator's unknown forces are the end of it
        last = slice(memory.stop - self._matrix.shape[1], memory.stop)
        self.rows = last if memory.stop > memory.start else layout.forces

    def matrix(self, state: Array) -> Array:
        """Return the matrix from ``state[rows]`` to y."""
        if self.physics is None or self._stations is None:
            return self._matrix
        q = self.physics.strains(state)
        levers = self._stations.jacobians(q)[0].reshape(-1, len(q))
        return np.hstack([self._matrix, self.physics.of_force.dot(levers.T)])


class RodSigns:
    """The signs that forces on a rod would give. A sign is an elastic bend, in rad.

    Args:
        rod: The rod.
        strains: Gives its coordinates for a state.
        shapes: (n, signs), the coordinates of a unit of each sign.
    """

    def __init__(self, rod: Rod, strains: Callable[[Array], Array], shapes: Array) -> None:
        self.rod, self.strains, self.shapes = rod, strains, shapes
        #: (signs, n), from a generalised force to its sign.
        self.of_force = np.linalg.solve(shapes.T @ rod.elastic_stiffness @ shapes, shapes.T)
        #: In m, where a touch is looked for.
        self.arc_lengths = np.linspace(0, rod.length, _PLACES + 1)[1:]
        self.stations, self.tip = rod.stations(self.arc_lengths), rod.stations([rod.length])

    @cached_property
    def bends(self) -> Array:
        """(n, signs): the change of q at rest for a sign, where weight and taut tendons help."""
        elastic = self.rod.elastic_stiffness
        tangent = self.rod.terms(self.rod.taut()).stiffness
        gains, axes = scipy.linalg.eigh(0.5 * (tangent + tangent.T), elastic)
        return axes / np.maximum(gains, 1.0) @ axes.T @ elastic @ self.shapes
