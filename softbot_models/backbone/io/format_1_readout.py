"""The read-out of rotation-vector coordinates, as models of format 1 with an arm have them."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev, legendre, polynomial

from softbot_models.backbone.readout.base import POINTS, ArmReadout, Shape
from softbot_models.common import Array
from softbot_models.differences import STEP
from softbot_models.layout import moving
from softbot_models.rod import Arm, Rod
from softbot_models.rod.mesh import Mesh
from softbot_models.rod.rotations import cross, rotation

SHAPES = 4  # of the model's rod; part of the model file's format

# The tangent R e_z from products of two parts of the quaternion (x, y, z, w).
_FACTORS = np.array([[0, 1, 1, 0, 0, 1, 2, 3], [2, 3, 2, 3, 0, 1, 2, 3]])
_TANGENT = np.array(
    [[2.0, 2, 0, 0, 0, 0, 0, 0], [0, 0, 2, -2, 0, 0, 0, 0], [0, 0, 0, 0, -1, -1, 1, 1]]
)
_SUM = np.ones((3, 1))
_EYE, _THREE, _FOUR = np.eye(3), np.ones(3), np.ones(4)
_BLOCK = 1024  # states


def _rodrigues(squares: Array) -> Array:
    """Return sin(a) / a and (1 - cos(a)) / a^2 for angles a whose squares are given."""
    half = 0.5 * np.sqrt(squares + 1e-60)
    sine = np.sin(half) / half
    return np.array([sine * np.cos(half), 0.5 * sine * sine])


# For a batch, polynomials that are right to 1e-10 are much quicker than sines.
_SERIES_LIMIT = 12.0  # rad^2
_KNOTS = _SERIES_LIMIT * (1 + chebyshev.chebpts1(8)) / 2
_SERIES = polynomial.polyfit(_KNOTS, _rodrigues(_KNOTS).T, 7).T.copy()


def _many_tangents(turns: Array) -> Array:
    """Replace rotation vectors (3, samples) by their tangents R e_z, and return them."""
    x, y, z = turns
    powers = np.empty((_SERIES.shape[1], len(x)))
    across = np.einsum("in,in->n", turns[:2], turns[:2])
    powers[0], squares = 1.0, np.add(across, z * z, out=powers[1])
    if len(x) > 500 and squares.max() <= _SERIES_LIMIT:
        for row in range(2, len(powers)):
            np.multiply(powers[row - 1], squares, out=powers[row])
        first, second = _SERIES.dot(powers)
    else:
        first, second = _rodrigues(squares)
    # [first y + second z x, second z y - first x, 1 - second across], without temporary arrays
    z *= second
    sideways = np.multiply(first, y, out=powers[0])
    first *= x
    x *= z
    x += sideways
    y *= z
    y -= first
    np.subtract(1.0, np.multiply(second, across, out=across), out=z)
    return turns


def _few_tangents(turns: Array) -> Array:
    """The same as a new array, in the fewest calls: by way of the quaternions."""
    angle = np.sqrt(_THREE.dot(turns * turns))
    angle += 1e-30
    parts, half = np.empty((4, len(angle))), 0.5 * angle
    np.multiply(turns, np.sin(half) / angle, out=parts[:3])
    np.cos(half, out=parts[3])
    first, second = parts.take(_FACTORS, 0)
    return _TANGENT.dot(first * second)


class RodReadout(ArmReadout):
    """For a model that knows its arm, whose state starts with coordinates c and their rates.

    Each section's rotation vector is linear in c, and c equals the rod's strain coordinates to
    first order. The dynamics are nearly linear in c, and any c is a backbone of the right length.
    """

    def __init__(self, arm: Arm) -> None:
        self.mesh = mesh = Mesh([0.0, arm.length], SHAPES, SHAPES - 1)
        size = mesh.size
        super().__init__(arm, moving(size, len(arm.tendons)))
        self._strains = mesh.shapes(mesh.nodes).reshape(-1, size)
        self._project = self._strains * np.repeat(mesh.weights, 3)[:, None]
        self._kept: tuple[bytes, Array, Array] | None = None
        self._nodes = len(mesh.nodes)
        self.node_turns = self._turn_matrix(mesh.nodes)
        integral = mesh.integral(self.arc_lengths)
        # One product gives the nodes' rotations just before and after now, and the points' now.
        nudge = STEP * self.node_turns
        at_points = self._turn_matrix(self.arc_lengths)
        turns = np.block(
            [[self.node_turns, self.node_turns, at_points], [-nudge, nudge, 0 * at_points]]
        )
        self._half_turns = np.pad(_by_axis(turns / 2), ((0, turns.shape[1] // 3), (0, 0)))
        mean, difference = integral / 2, integral / (2 * STEP)
        self._sums = np.block([[mean, mean], [-difference, difference]])
        # Six Gauss points are enough for the tip alone.
        points, weights = legendre.leggauss(6)
        self._tip_turns = _by_axis(self._turn_matrix(arm.length * (points + 1) / 2))
        self._to_tip = np.kron(_EYE, weights[:, None] * arm.length / 2)
        self._point_turns = _by_axis(self.node_turns)
        self._to_points = _interleaved(integral)

    @cached_property
    def rod(self) -> Rod:
        """The rod whose coordinates ``strains`` gives."""
        return Rod(self.arm, shapes=SHAPES)

    def shape(self, states: Array) -> Shape:
        """Return the whole backbone in the base frame."""
        # The axes are reversed here, so that each operation runs along contiguous memory.
        batch = states.shape[-2::-1]
        flat = states.T[self.layout.motion].reshape(self._half_turns.shape[1], -1)
        parts = self._half_turns.dot(flat).reshape(4, -1)  # they become x, y, z and w
        half = np.sqrt(_FOUR.dot(parts * parts))
        half += 1e-30
        parts *= np.sin(half) / half
        np.cos(half, out=parts[3])
        split = 2 * self._nodes * flat.shape[1]
        first, second = parts[:, :split].take(_FACTORS, 0)
        tangents = _TANGENT.dot(first * second).reshape(3, 2 * self._nodes, -1)
        sums = (self._sums @ tangents).reshape(3, 2 * POINTS, *batch).T
        orientations = parts[:, split:].reshape(4, POINTS, *batch).T
        return Shape(sums[..., :POINTS, :], orientations, sums[..., POINTS:, :])

    def positions(self, states: Array, arc_lengths: Array | None = None) -> Array:
        """Return the backbone's points, or those at other arc lengths."""
        sums = self._to_points if arc_lengths is None else self._at(arc_lengths)[0]
        points = self._integrate(states, self._point_turns, sums)
        return points.reshape(*states.shape[:-1], sums.shape[1] // 3, 3)

    def tip(self, states: Array) -> Array:
        """Return the tip's position (..., 3)."""
        tip = self._integrate(states, self._tip_turns, self._to_tip)
        return tip.reshape(*states.shape[:-1], 3)

    def frames(self, states: Array, arc_lengths: Array) -> Array:
        """Return the sections' rotation matrices at these arc lengths."""
        turns = states[..., self.layout.coordinates] @ self._at(arc_lengths)[1]
        return rotation(turns.reshape(*states.shape[:-1], -1, 3))

    def strains(self, states: Array) -> Array:
        """Return the rod's coordinates q."""
        c = states[..., self.layout.coordinates]
        turns = (c @ self.node_turns).reshape(*c.shape[:-1], -1, 3)
        slopes = (c @ self._strains.T).reshape(turns.shape)
        angle = np.sqrt((turns * turns) @ _SUM + 1e-8)
        once = cross(turns, slopes)
        strain = slopes - (1 - np.cos(angle)) / angle**2 * once
        strain += (angle - np.sin(angle)) / angle**3 * cross(turns, once)
        return strain.reshape(*c.shape[:-1], -1) @ self._project

    def coordinates(self, turns: Array) -> Array:
        """Return c for rows of the rotation vectors at the mesh's nodes."""
        return turns.reshape(len(turns), -1) @ np.linalg.pinv(self.node_turns)

    def _integrate(self, states: Array, to_turns: Array, sums: Array) -> Array:
        """Return rows of weighted sums of the tangents, in blocks that stay in the cache."""
        c = states[..., self.layout.coordinates]
        if c.ndim == 1:
            return _few_tangents(to_turns.dot(c).reshape(3, -1)).ravel().dot(sums)
        flat = c.reshape(-1, self.size)
        result = np.empty((len(flat), sums.shape[1]))
        for first in range(0, len(flat), _BLOCK):
            turns = to_turns @ flat[first : first + _BLOCK].T
            _many_tangents(turns.reshape(3, -1))
            np.dot(turns.T, sums, out=result[first : first + _BLOCK])
        return result

    def _at(self, arc_lengths: Array) -> tuple[Array, Array]:
        """Return the matrices that integrate to these arc lengths. The last answer is kept."""
        key = arc_lengths.tobytes()
        if self._kept is None or self._kept[0] != key:
            sums = _interleaved(self.mesh.integral(arc_lengths))
            self._kept = key, sums, self._turn_matrix(arc_lengths)
        return self._kept[1:]

    def _turn_matrix(self, arc_lengths: Array) -> Array:
        turns = self.mesh.integral(arc_lengths) @ self._strains.reshape(self._nodes, -1)
        return np.ascontiguousarray(turns.reshape(-1, self.size).T)


def _by_axis(turn_matrix: Array) -> Array:
    """Return a turn matrix transposed, with the x of every point first, then y, then z."""
    size = len(turn_matrix)
    return np.ascontiguousarray(turn_matrix.reshape(size, -1, 3).T.reshape(-1, size))


def _interleaved(integral: Array) -> Array:
    """Return the integral as a matrix from tangents in that order to x, y, z of each point."""
    return np.einsum("ab,pn->anpb", _EYE, integral).reshape(3 * integral.shape[1], -1).copy()
