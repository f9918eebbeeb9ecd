"""A dense, strictly convex quadratic programme whose matrices serve many solves."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular

from softbot_models.common import Array
from softbot_models.control.errors import ControlError

_ROUNDS = 12
_SLACK = 1e-4  # of the first violation, that a constraint may be left with


class QuadraticProgramme:
    """Minimises x' H x / 2 + g' x subject to A x <= b.

    With H = L L', this is the least distance problem in z = L' x + L^-1 g, whose dual is a
    non-negative least-squares problem. Only the rows that turn out to matter enter it.

    Args:
        hessian: H, (n, n).
        rows: A, (constraints, n).
    """

    def __init__(self, hessian: Array, rows: Array) -> None:
        from scipy.optimize import nnls  # 14 MB, which the other nodes do not need

        self._nnls = nnls
        try:
            self._whiten = solve_triangular(
                np.linalg.cholesky(hessian), np.eye(len(hessian)), lower=True
            )
        except (np.linalg.LinAlgError, ValueError):
            raise ControlError("the model's response to its inputs is not finite") from None
        whitened = rows.dot(self._whiten.T)
        self._norms = np.sqrt((whitened * whitened).sum(axis=1)) + 1e-300
        self._rows = whitened / self._norms[:, None]
        self._active = np.zeros(len(rows), dtype=bool)

    def solve(self, gradient: Array, bounds: Array) -> Array:
        """Return x (n,) for g (n,) and b (constraints,), or raise a ControlError."""
        free = -self._whiten.dot(gradient)
        room = bounds / self._norms - self._rows.dot(free)
        scale = -room.min()
        if not np.isfinite(scale):
            raise ControlError("the prediction is not finite")
        if scale <= 0:
            return free.dot(self._whiten)
        room /= scale
        chosen = self._active | (room < -0.5)
        for _ in range(_ROUNDS):
            change, binding = self._least_distance(self._rows[chosen], room[chosen])
            excess = self._rows.dot(change) - room
            if excess.max() <= _SLACK:
                self._active = chosen.copy()
                self._active[chosen] = binding
                return (free + scale * change).dot(self._whiten)
            chosen = chosen | (excess > _SLACK)
        raise ControlError("the search for inputs within the limits does not converge")

    def _least_distance(self, rows: Array, room: Array) -> tuple[Array, Array]:
        """Return the least z with rows z <= room, and which rows bind (Lawson and Hanson)."""
        matrix, unit = -np.vstack([rows.T, room]), np.zeros(rows.shape[1] + 1)
        unit[-1] = 1.0
        try:
            weights = self._nnls(matrix, unit, maxiter=30 * len(room))[0]
        except (RuntimeError, np.linalg.LinAlgError):
            raise ControlError("the search for inputs within the limits does not end") from None
        residual = matrix.dot(weights) - unit
        if not residual[-1] < -1e-12:
            raise ControlError("no inputs keep all the limits")
        return -residual[:-1] / residual[-1], weights > 0
