"""From strains to frames, positions and Jacobians, in the base frame.

Every function takes any leading batch dimensions. The backbone neither stretches nor shears:
R' = R [kappa]x and p' = R e_z.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from softbot_models.common import Array
from softbot_models.rod.mesh import Mesh
from softbot_models.rod.rotations import cross, rotation, skew
from softbot_models.values import rows


def apply(matrices: Array, vector: Array) -> Array:
    """Multiply (..., points, 3, n) by (..., n)."""
    flat = matrices.reshape(*matrices.shape[:-3], -1, matrices.shape[-1]) @ vector[..., None]
    return flat.reshape(*flat.shape[:-2], -1, 3)


def _integrate(integral: Array, matrices: Array) -> Array:
    flat = integral @ matrices.reshape(*matrices.shape[:-2], -1)
    return flat.reshape(*flat.shape[:-1], 3, -1)


class Frames:
    """Gives R(s) at ascending arc lengths, by a fourth-order Magnus step between neighbours."""

    def __init__(self, mesh: Mesh, arc_lengths: Array) -> None:
        # The strain may jump at a break, so no step crosses one.
        grid = np.unique(np.concatenate([mesh.nodes, mesh.breaks[1:-1], arc_lengths]))
        self._pick = np.searchsorted(grid, arc_lengths)
        steps = np.diff(grid, prepend=0.0)
        samples = [
            mesh.shapes(grid - steps * (0.5 + side / np.sqrt(12))) * steps[:, None, None] / 2
            for side in (1, -1)
        ]
        self._sample = np.ascontiguousarray(np.stack(samples).reshape(-1, mesh.size).T)

    def __call__(self, q: Array) -> Array:
        turns = (q @ self._sample).reshape(*q.shape[:-1], 2, -1, 3)
        early, late = turns[..., 0, :, :], turns[..., 1, :, :]
        frames = rotation(early + late + cross(early, late) * 3**-0.5)
        reach = 1
        while reach < frames.shape[-3]:
            frames[..., reach:, :, :] = frames[..., :-reach, :, :] @ frames[..., reach:, :, :]
            reach *= 2
        return frames.take(self._pick, axis=-3)


class Configuration(NamedTuple):
    """The rod at the mesh's nodes; ``n`` is the number of coordinates."""

    tangents: Array  # (..., nodes, 3)
    strain_jacobian: Array  # (..., nodes, 3, n): d(angular velocity)/ds per rate of q
    angular_jacobian: Array  # (..., nodes, 3, n)
    tangent_jacobian: Array  # (..., nodes, 3, n)


class Kinematics:
    """Gives the configuration of a mesh for coordinates q."""

    def __init__(self, mesh: Mesh) -> None:
        self.frames = Frames(mesh, mesh.nodes)
        self.shapes = mesh.shapes(mesh.nodes)
        self.integral = mesh.integral(mesh.nodes)

    def __call__(self, q: Array) -> Configuration:
        frames = self.frames(q)
        tangents = np.ascontiguousarray(frames[..., 2])
        strain = frames @ self.shapes
        angular = _integrate(self.integral, strain)
        return Configuration(tangents, strain, angular, skew(-tangents) @ angular)

    def tangent_drift(self, configuration: Configuration, rates: Array) -> Array:
        """Return the tangents' second time derivative when q has no acceleration."""
        spin_gradient = apply(configuration.strain_jacobian, rates)
        spin = self.integral @ spin_gradient
        spin_rate = self.integral @ cross(spin, spin_gradient)
        tangents = configuration.tangents
        return cross(spin_rate, tangents) + cross(spin, cross(spin, tangents))


class Stations:
    """Points of the backbone at fixed arc lengths."""

    def __init__(self, mesh: Mesh, arc_lengths: Array) -> None:
        self._size = mesh.size
        self.integral = mesh.integral(arc_lengths)
        self.frames = Frames(mesh, arc_lengths)
        self._node_frames = Frames(mesh, mesh.nodes)

    def positions(self, q: Array) -> Array:
        """Return (..., stations, 3) in m, for coordinates q (..., n)."""
        if type(q) is not np.ndarray or q.dtype != float or q.shape[-1:] != (self._size,):
            q = rows("q", q, self._size)
        return self.integral @ self._node_frames(q)[..., 2]

    def linear_jacobian(self, configuration: Configuration) -> Array:
        """Return velocity per rate of q: (..., stations, 3, n)."""
        return _integrate(self.integral, configuration.tangent_jacobian)

    def angular_jacobian(self, configuration: Configuration) -> Array:
        """Return angular velocity per rate of q: (..., stations, 3, n)."""
        return _integrate(self.integral, configuration.strain_jacobian)
