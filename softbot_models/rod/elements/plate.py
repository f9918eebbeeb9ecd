"""A flat plate on one spring, which pushes on whichever points of the backbone are in it.

With depths d_i of the points, its energy is k D^2 / 2 for D = |max(d, 0)|_p. The large exponent p
makes D the greatest depth, and shares the force smoothly between points that are equally deep.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod.elements.base import ForceElement, Motion
from softbot_models.rod.kernels.algebra import add_scaled, fill
from softbot_models.rod.kernels.kinematics import SHEAR, TANGENT, weighted_sum
from softbot_models.rod.kernels.vectors import add, dot, get, put
from softbot_models.rod.kinematics import Stations
from softbot_models.rod.mesh import Mesh
from softbot_models.values import vector

EXPONENT = 32
_OFFSET, _STIFFNESS, _CARRIED, _ROWS = 3, 4, 5, 6  # in the table, after the normal


@dataclass(frozen=True)
class Plate(ForceElement):
    """A flat plate on a spring. It pushes on the backbone where normal . p < offset.

    Args:
        normal: (3,) in the base frame, out of the plate.
        offset: In m.
        stiffness: In N/m.
        carrier_mass: In kg, of a carrier that slides the base along the normal; 0 for none.
        contacts: The number of evenly spaced points of the backbone that can touch the plate.
    """

    normal: Sequence[float]
    offset: float
    stiffness: float
    carrier_mass: float = 0.0
    contacts: int = 40

    def __post_init__(self) -> None:
        normal = np.array(vector("the plate's normal", self.normal, 3))
        if not normal.any():
            raise InputError("the plate's normal is zero")
        object.__setattr__(self, "normal", tuple(normal / np.linalg.norm(normal)))

    def spring(self, depths: Array) -> Array:
        """Return the spring's force (...) in N, for the contact points' depths (..., contacts)."""
        deepest = np.maximum(depths.max(axis=-1), 0.0)
        shares = (np.maximum(depths, 0) / (deepest[..., None] + 1e-300)) ** EXPONENT
        return self.stiffness * deepest * shares.sum(axis=-1) ** (1 / EXPONENT)

    def scratch_size(self, size: int) -> int:
        return self.contacts + 1 + 2 * size  # the depths, D, and two gradients

    def table(self, mesh: Mesh, elastic: Array) -> Array:
        rows = mesh.at_points(mesh.integral(self._places(mesh)))
        return np.r_[self.normal, self.offset, self.stiffness, self.carrier_mass > 0, rows.ravel()]

    def energy(self, mesh: Mesh, elastic: Array, q: Array, state: Array) -> Array:
        points = Stations(mesh, self._places(mesh)).positions(q[..., : mesh.size])
        level = self.offset + q[..., mesh.size :].sum(axis=-1, keepdims=True)
        return self.spring(level - points @ self.normal) ** 2 / (2 * self.stiffness)

    @staticmethod
    def add_force(values: Array, before: Array, after: Array, motion: Motion, out: Array) -> bool:
        shear, normal = motion.vectors[SHEAR], (values[0], values[1], values[2])
        points, level = len(shear), values[_OFFSET] + values[_CARRIED] * motion.q[-1]
        count, deepest, total = (len(values) - _ROWS) // points, 0.0, 0.0
        for i in range(count):
            row = values[_ROWS + i * points :][:points]
            after[i] = level - dot(normal, weighted_sum(row, motion.vectors[TANGENT]))
            deepest = max(deepest, after[i])
        for i in range(count):
            if after[i] > 0:
                total += (after[i] / deepest) ** EXPONENT
        after[count] = norm = deepest * total ** (1 / EXPONENT)
        for i in range(count):
            if after[i] > 0.5 * norm > 0:  # the others' shares are below 1e-9
                force = values[_STIFFNESS] * norm * (after[i] / norm) ** (EXPONENT - 1)
                row = values[_ROWS + i * points :]
                for j in range(points):
                    put(shear, j, add(get(shear, j), normal, force * row[j]))
                out[-1] -= values[_CARRIED] * force
        return norm > 0

    @staticmethod
    def add_stiffness(
        values: Array, before: Array, after: Array, motion: Motion, out: Array
    ) -> bool:
        jacobians, size, spring = motion.tangent_jacobians, len(out), values[_STIFFNESS]
        count = len(after) - 1 - 2 * size
        norm, gradient, mean = after[count], after[-2 * size : -size], after[-size:]
        if not norm > 0:
            return False
        fill(mean, 0.0)
        for i in range(count):
            if after[i] > 0.5 * norm:
                fill(gradient, 0.0)
                row = values[_ROWS + i * len(jacobians) :]
                for j in range(len(jacobians)):
                    for axis in range(3):
                        add_scaled(gradient, jacobians[j, axis * size :], -values[axis] * row[j])
                gradient[-1] += values[_CARRIED]
                weight = (after[i] / norm) ** (EXPONENT - 2)
                add_scaled(mean, gradient, weight * after[i] / norm)
                for a in range(size):
                    add_scaled(out[a], gradient, spring * (EXPONENT - 1) * weight * gradient[a])
        for a in range(size):
            add_scaled(out[a], mean, spring * (2 - EXPONENT) * mean[a])
        return True

    def _places(self, mesh: Mesh) -> Array:
        return mesh.breaks[-1] * np.arange(1, self.contacts + 1) / self.contacts
