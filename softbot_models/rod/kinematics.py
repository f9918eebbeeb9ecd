"""Points of the backbone: their poses, velocities and Jacobians, in the base frame."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.common import Array
from softbot_models.compiling import bound, on_all_cores
from softbot_models.rod.kernels.kinematics import observe
from softbot_models.rod.mesh import Mesh
from softbot_models.rod.rotations import cross
from softbot_models.values import rows


def offset_points(poses: Array, offsets: Array) -> Array:
    """Return the points (..., 3) in m at offsets (..., 3) in m in the frames of poses (..., 7)."""
    twice = 2 * cross(poses[..., 3:6], offsets)
    return poses[..., :3] + offsets + poses[..., 6:] * twice + cross(poses[..., 3:6], twice)


class Stations:
    """Points of the backbone at fixed arc lengths. Every method takes leading batch dimensions.

    Args:
        mesh: The rod's mesh.
        arc_lengths: (stations,) in m.
    """

    def __init__(self, mesh: Mesh, arc_lengths: Array) -> None:
        self._mesh = mesh
        #: (stations, nodes): integrates values at the mesh's nodes up to each station.
        self.integral = mesh.integral(arc_lengths)
        self._rows = mesh.at_points(self.integral)
        self._points, self._leads = mesh.leads(arc_lengths)

    def positions(self, q: Array) -> Array:
        """Return (..., stations, 3) in m, for coordinates q (..., n)."""
        if type(q) is not np.ndarray or q.dtype != float or q.shape[-1:] != (self._mesh.size,):
            q = rows("q", q, self._mesh.size)
        return self._observe(q, width=3)[0]

    def orientations(self, q: Array) -> Array:
        """Return the cross-sections' rotations as x, y, z, w (..., stations, 4)."""
        return self._observe(q)[0][..., 3:]

    def frames(self, q: Array) -> Array:
        """Return the cross-sections' rotation matrices (..., stations, 3, 3)."""
        quaternions = self.orientations(q)
        known = np.nan_to_num(quaternions.reshape(-1, 4), nan=1.0)
        return Rotation.from_quat(known).as_matrix().reshape(*quaternions.shape[:-1], 3, 3)

    def tangents_at_nodes(self, q: Array) -> Array:
        """Return the backbone's unit tangents (..., nodes, 3), which ``integral`` integrates."""
        x, y, z, w = np.moveaxis(self._nodes._observe(q)[0][..., 3:], -1, 0)
        return np.stack([2 * (x * z + y * w), 2 * (y * z - x * w), 1 - 2 * (x * x + y * y)], -1)

    @cached_property
    def _nodes(self) -> Stations:
        return Stations(self._mesh, self._mesh.nodes)

    def carried(self, q: Array, offsets: Array) -> Array:
        """Return the points (..., stations, 3) at offsets (stations, 3) in the sections' frames."""
        if not offsets.any():
            return self._observe(q, width=3)[0]
        return offset_points(self._observe(q)[0], offsets)

    def shape(self, q: Array, rates: Array) -> tuple[Array, Array, Array]:
        """Return positions (m), quaternions (x, y, z, w) and velocities (m/s) of the stations."""
        poses, twists = self._observe(q, rates[..., None, :])
        return poses[..., :3], poses[..., 3:], twists[..., 0, :, :3]

    def jacobians(self, q: Array) -> tuple[Array, Array]:
        """Return linear and angular velocity per rate of q, each (..., stations, 3, n)."""
        size = self._mesh.size
        twists = self._observe(q, np.broadcast_to(np.eye(size), (*q.shape, size)))[1]
        columns = np.moveaxis(twists, -3, -1)
        return columns[..., :3, :], columns[..., 3:, :]

    def linear_jacobian(self, configuration: object) -> Array:
        """Return the linear Jacobian, for the configuration that a rod's ``load`` is given."""
        return self.jacobians(configuration.q)[0]  # type: ignore[attr-defined]

    def angular_jacobian(self, configuration: object) -> Array:
        """Return the angular Jacobian, for the configuration that a rod's ``load`` is given."""
        return self.jacobians(configuration.q)[1]  # type: ignore[attr-defined]

    def observer(self, motions: int) -> Callable[[Array], Array]:
        """Return a quick function for one state at a time, which one thread at a time may call.

        It takes q, followed by ``motions`` (0 or 1) sets of its rates. It gives (stations, 7 + 6
        motions): position in m, quaternion x, y, z, w, and linear and angular velocity.
        """
        mesh, count = self._mesh, len(self._rows)
        given, poses = np.zeros((1 + motions, mesh.size)), np.zeros((1, count, 7))
        twists, flat = np.zeros((1, motions, count, 6)), given.reshape(-1)
        tables = mesh.grid, mesh.scratch(), self._rows, self._leads, self._points
        run = bound(observe, (*tables, given[:1], given[None, 1:], poses, twists), ())
        parts, size = (poses[0], *twists[0]), len(flat)

        def observed(state: Array) -> Array:
            flat[:] = state[:size]
            run()
            return np.concatenate(parts, axis=1)

        return observed

    def _observe(self, q: Array, rates: Array | None = None, width: int = 7) -> tuple[Array, Array]:
        mesh, batch, count = self._mesh, q.shape[:-1], len(self._rows)
        flat = np.array(q, dtype=float, order="C").reshape(-1, mesh.size)
        motions = 0 if rates is None else rates.shape[-2]
        rates = np.empty(0) if rates is None else np.array(rates, dtype=float, order="C")
        poses, twists = (
            np.empty((len(flat), count, width)),
            np.empty((len(flat), motions, count, 6)),
        )
        where = self._rows, self._leads, self._points
        parts = flat, rates.reshape(len(flat), motions, mesh.size), poses, twists

        def run(thread: int, rows: slice) -> None:
            observe(mesh.grid, mesh.scratch(), *where, *(part[rows] for part in parts))

        on_all_cores(run, len(flat), 0.1)
        return poses.reshape(*batch, count, width), twists.reshape(*batch, motions, count, 6)
