"""How the rod is discretised: polynomial strains, and spectral integration along the arc."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import legendre

from softbot_models.common import Array


class Mesh:
    """Elements between ``breaks`` (m), each with Legendre strain shapes and Gauss nodes.

    The strain is the body-frame curvature and twist, kappa(s) = shapes(s) q, in rad/m. Shapes
    have a unit norm over the rod, so the elastic energy is diagonal in q.
    """

    def __init__(self, breaks: Sequence[float], bend_shapes: int, twist_shapes: int) -> None:
        self.breaks = np.asarray(breaks, dtype=float)
        self._widths = np.diff(self.breaks)
        elements = len(self._widths)
        counts = (bend_shapes, bend_shapes, twist_shapes)
        layout = [(a, e, d) for a in range(3) for e in range(elements) for d in range(counts[a])]
        self.axis, self._element, self._degree = np.array(layout).T
        self.size = len(layout)
        self._order = bend_shapes + 4
        points, weights = legendre.leggauss(self._order)
        self._values_to_series = np.linalg.inv(legendre.legvander(points, self._order - 1))
        self.nodes = (self.breaks[:-1, None] + self._widths[:, None] * (points + 1) / 2).ravel()
        self.weights = (self._widths[:, None] * weights / 2).ravel()

    def shapes(self, arc_lengths: Array) -> Array:
        """Return the strain of each coordinate at each arc length: (points, 3, size)."""
        last = len(self._widths) - 1
        element = np.clip(np.searchsorted(self.breaks, arc_lengths) - 1, 0, last)
        local = 2 * (arc_lengths - self.breaks[element]) / self._widths[element] - 1
        values = legendre.legvander(local, self._order)[:, self._degree]
        values *= np.sqrt((2 * self._degree + 1) / self._widths[self._element])
        values *= element[:, None] == self._element
        return values[:, None, :] * (np.arange(3)[:, None] == self.axis)

    def integral(self, arc_lengths: Array) -> Array:
        """Return the matrix that integrates values at the nodes from 0 to each arc length."""
        local = np.clip(2 * (arc_lengths[:, None] - self.breaks[:-1]) / self._widths - 1, -1, 1)
        series = legendre.legint(self._values_to_series, lbnd=-1)
        rows = legendre.legvander(local, self._order) @ series * self._widths[:, None] / 2
        return rows.reshape(len(arc_lengths), -1)
