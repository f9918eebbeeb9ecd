"""The known term of an arm: the Koopman generator of its passive backbone, with force as input."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from softbot_models.common import Array, InputError
from softbot_models.koopman.split import Split
from softbot_models.rod import Rod


@dataclass(frozen=True, eq=False)
class PassiveOperator:
    """d(Theta)/dt = L Theta, for Theta = [1; a; a'; y].

    The rod's coordinates are q = modes a. The modes have unit mass in the rod's mean inertia, and
    y = modes' f is the generalised force f on each.

    Args:
        modes: (n, n), with the slowest first.
        generator: L, (1 + 3 n, 1 + 3 n).
        varying: The number of modes in which the change of inertia with the shape counts.
    """

    modes: Array
    generator: Array
    varying: int

    def __post_init__(self) -> None:
        # In a model file's memory order, on which the rounding of a product depends.
        for name in ("modes", "generator"):
            vars(self)[name] = np.array(getattr(self, name), dtype=float, order="C")

    def matrices(self, rod: Rod, step: float) -> dict[str, Array]:
        """Return the arrays of a ``split_kernel.Port`` but those of the loads, for a step in s."""
        n, m, modes = rod.size, self.varying, self.modes
        if modes.shape != (n, n) or self.generator.shape != (1 + 3 * n,) * 2 or not 0 < m <= n:
            raise InputError("the known operator does not fit its rod")
        a, rates, motion, force = slice(1, 1 + n), slice(1 + n, -n), slice(1, -n), slice(-n, None)
        split, amplitudes = Split.of(self.generator, step), np.linalg.inv(modes)
        lift = np.zeros((1 + 3 * n, 2 * n + 1))  # of [q; v; 1]
        lift[0, -1], lift[motion, :-1] = 1.0, np.kron(np.eye(2), amplitudes)
        change = (split.whole(np.eye(len(lift))) - np.eye(len(lift))) @ lift
        free = [modes @ change[a], modes @ (change + lift)[rates], change[rates][:m] / step]
        response = split.port(force)
        held = np.linalg.solve(response[a], amplitudes)  # y for a unit of d
        quickening = response[rates] @ held
        known = amplitudes.T @ self.generator[rates] @ lift  # the force that the operator has
        linear = rod.body.linear - np.insert(known, [2 * n] * rod.tendon_count, 0.0, axis=1)
        # A held force changes a mode's rate as it would in a slightly longer step.
        warp = 1 / (1 + np.abs(self.generator[rates, a].diagonal()[:m]) * step**2 / 12)
        mesh = rod.mesh
        integral = mesh.at_points(mesh.integral(mesh.points))
        return {
            "free": np.vstack(free).T,
            "impedance": amplitudes.T @ held,
            "rates": (modes @ quickening).T,
            "accelerations": quickening[:m] / step,
            "forces": amplitudes.T[:, :m] * warp,
            "shapes": (mesh.shapes(mesh.points) @ modes[:, :m]).swapaxes(1, 2),
            "integrals": np.array([integral, np.sqrt(rod.masses)[:, None] * integral]),
            "linear": linear.T,
            "restoring": -(known[:, :n] / 2 + known[:, n:-1] / step).T,
        }

    def with_inertia(self, rod: Rod, added: Array) -> PassiveOperator:
        """Return the operator of the same forces on a rod with a further inertia (n, n)."""
        n, amplitudes = rod.size, np.linalg.inv(self.modes)
        pairs = (self.varying - int((rod.mesh.axis == 2).sum())) // 2
        modes, varying = mean_modes(rod, amplitudes.T @ amplitudes + added, pairs)
        old, generator = amplitudes @ modes, self.generator.copy()
        forces = generator[1 + n : -n, :-n] @ scipy.linalg.block_diag(1.0, old, old)
        generator[1 + n : -n, :-n] = old.T @ forces
        return PassiveOperator(modes, generator, varying)


def mean_modes(rod: Rod, inertia: Array, pairs: int) -> tuple[Array, int]:
    """Return modes of unit mass, and how many of the first ones have an inertia that varies.

    Twist has inertia only where the rod is bent. So the operator gives it the first mode's
    frequency, and the change of inertia takes the excess away.
    """
    stiffness, twist = rod.elastic_stiffness, rod.mesh.axis == 2
    nominal = stiffness * np.outer(twist, twist) / rod.lowest_rate**2
    bending = inertia * np.outer(~twist, ~twist)
    masses, modes = scipy.linalg.eigh(bending + nominal, stiffness)
    modes = (modes / np.sqrt(masses))[:, ::-1]
    twists = np.linalg.norm(modes[twist], axis=0) > np.linalg.norm(modes[~twist], axis=0)
    varying = twists | (np.cumsum(~twists) <= 2 * pairs)
    return modes[:, np.argsort(~varying, kind="stable")], int(varying.sum())
