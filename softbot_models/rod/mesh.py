"""How the rod is discretised: polynomial strains, and spectral integration along the arc."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from softbot_models.common import Array
from softbot_models.rod.kernels.tables import Grid, Pose


class Mesh:
    """Elements, each with Legendre strain shapes and Gauss nodes.

    The strain is the body-frame curvature and twist, kappa(s) = shapes(s) q, in rad/m. Shapes
    have a unit norm over the rod. The coordinates q run over the elements, and within each over
    the axes x, y and z.

    Args:
        breaks: The elements' ends in m, rising from 0.
        bend_shapes: In each element, about x and about y.
        twist_shapes: In each element, about z.
        spare_nodes: How many more nodes than bending shapes an element has.
    """

    def __init__(
        self, breaks: Sequence[float], bend_shapes: int, twist_shapes: int, spare_nodes: int = 4
    ) -> None:
        self.breaks = np.asarray(breaks, dtype=float)
        self._widths = np.diff(self.breaks)
        self._counts = counts = (bend_shapes, bend_shapes, twist_shapes)
        elements = range(len(self._widths))
        layout = [(e, a, d) for e in elements for a in range(3) for d in range(counts[a])]
        self.element, self.axis, self.degree = np.array(layout).T
        self.size = len(layout)
        self._order = bend_shapes + spare_nodes
        points, weights = legendre.leggauss(self._order)
        self._to_integral = legendre.legint(
            np.linalg.inv(legendre.legvander(points, self._order - 1)), lbnd=-1
        )
        self.nodes = (self.breaks[:-1, None] + self._widths[:, None] * (points + 1) / 2).ravel()
        self.weights = (self._widths[:, None] * weights / 2).ravel()
        #: The arc lengths of the kernels' points: each element's nodes, and then its end.
        self.points = self.at_points(self.nodes)
        self.points[self._order :: self._order + 1] = self.breaks[1:]

    def elements(self, arc_lengths: Array) -> Array:
        """Return the index of the element that holds each arc length; an end is its element's."""
        return np.clip(np.searchsorted(self.breaks, arc_lengths) - 1, 0, len(self._widths) - 1)

    def basis(self, arc_lengths: Array) -> Array:
        """Return the shapes (points, degrees) of the element that holds each arc length."""
        element, degrees = self.elements(arc_lengths), np.arange(max(self._counts))
        width = self._widths[element]
        local = 2 * (arc_lengths - self.breaks[element]) / width - 1
        return legendre.legvander(local, degrees[-1]) * np.sqrt((2 * degrees + 1) / width[:, None])

    def shapes(self, arc_lengths: Array) -> Array:
        """Return the strain of each coordinate at each arc length: (points, 3, size)."""
        values = self.basis(arc_lengths)[:, self.degree]
        values *= self.elements(arc_lengths)[:, None] == self.element
        return values[:, None, :] * (np.arange(3)[:, None] == self.axis)

    def integral(self, arc_lengths: Array) -> Array:
        """Return the matrix that integrates values at the nodes from 0 to each arc length."""
        local = np.clip(2 * (arc_lengths[:, None] - self.breaks[:-1]) / self._widths - 1, -1, 1)
        rows = legendre.legvander(local, self._order) @ self._to_integral
        return (rows * self._widths[:, None] / 2).reshape(len(arc_lengths), len(self.nodes))

    def at_points(self, values: Array) -> Array:
        """Return values at the nodes (..., nodes) as values at the points, 0 at elements' ends."""
        ends = self._order * np.arange(1, len(self._widths) + 1)
        return np.ascontiguousarray(np.insert(values, ends, 0.0, axis=-1))

    def leads(self, arc_lengths: Array) -> tuple[Array, Array]:
        """Return the point at or after each arc length, and the rows of ``Grid.basis`` for it."""
        after = np.minimum(np.searchsorted(self.points, arc_lengths), len(self.points) - 1)
        steps = arc_lengths - np.append(0.0, self.points)[after]
        samples = [
            self.basis(arc_lengths - steps * (0.5 + side / np.sqrt(12))) * steps[:, None] / 2
            for side in (1, -1)
        ]
        return after, np.ascontiguousarray(np.stack([self.basis(arc_lengths), *samples], axis=1))

    @cached_property
    def grid(self) -> Grid:
        """The mesh as the kernels read it."""
        elements, count = len(self._widths), self._order + 1
        rows = self.at_points(self.integral(self.points)).reshape(elements, count, elements, count)
        own = np.ascontiguousarray(np.einsum("eiej->eij", rows))
        return Grid(self._counts[0], self._counts[2], self.leads(self.points)[1], own)

    def scratch(self) -> Pose:
        """Return room for the kernels to work out one configuration."""
        count = len(self.points)
        return Pose(np.empty((count + 1, 4)), np.empty((count, 3, 3)), np.zeros((10, count, 3)))
