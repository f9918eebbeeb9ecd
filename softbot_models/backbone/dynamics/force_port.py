"""Where a model's state holds what acts on it from outside, and what that means."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.linalg

from softbot_models.common import Array
from softbot_models.rod import Rod

_PLACES = 40


class ForcePort:
    """The sign y of an outside load, for a model without physics: how far it moves the markers.

    Args:
        rows: Of the state. They are also the last values of the model's error.
        matrix: (signs, rows), from those values to y.
    """

    #: The rod on which the forces act, if the model knows one.
    physics: RodSigns | None = None

    def __init__(self, rows: slice, matrix: Array) -> None:
        self.rows, self._matrix = rows, matrix

    def matrix(self, state: Array) -> Array:
        """Return the matrix from ``state[rows]`` to y."""
        return self._matrix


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


class ModalPort(ForcePort):
    """For a state that ends in forces which would each bend the rod by 1 rad along one mode."""

    def __init__(self, count: int, rod: Rod, strains: Callable[[Array], Array]) -> None:
        super().__init__(slice(-count, None), np.eye(count))
        self.physics = RodSigns(rod, strains, rod.modes()[1][:, :count] / np.sqrt(rod.length))


class NewtonPort(ForcePort):
    """For a state with generalised forces, and then forces in N at some arc lengths."""

    physics: RodSigns

    def __init__(self, rows: slice, rod: Rod, basis: Array, arc_lengths: Array) -> None:
        shapes = np.eye(rod.size) / np.sqrt(rod.length)
        self.physics = RodSigns(rod, lambda state: state[: rod.size], shapes)
        super().__init__(rows, self.physics.of_force @ basis)
        self._stations = rod.stations(arc_lengths) if len(arc_lengths) else None

    def matrix(self, state: Array) -> Array:
        if self._stations is None:
            return self._matrix
        q = self.physics.strains(state)
        levers = self._stations.jacobians(q)[0].reshape(-1, len(q))
        return np.hstack([self._matrix, self.physics.of_force.dot(levers.T)])
