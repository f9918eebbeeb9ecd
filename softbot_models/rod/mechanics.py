"""The forces on the rod: M(q) q'' + D q' + K(u) q = f(q, q', u), for tensions u."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod.description import Arm
from softbot_models.rod.kinematics import Configuration, Kinematics, Stations, apply
from softbot_models.rod.mesh import Mesh
from softbot_models.values import array, function, integer, listed, number, vector


@dataclass(frozen=True)
class Wrench:
    """An outside force (N) and moment (N m) at an arc length (m), fixed in the base frame."""

    arc_length: float
    force: Sequence[float] = (0.0, 0.0, 0.0)
    moment: Sequence[float] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        place = number("a wrench's arc_length", self.arc_length, least=0)
        object.__setattr__(self, "arc_length", place)
        for name in ("force", "moment"):
            object.__setattr__(self, name, vector(name, getattr(self, name), 3))


def check_batches(name: str, given: Array, other: Array) -> tuple[int, ...]:
    """Return the batch dimensions that two arrays of rows broadcast to."""
    try:
        return np.broadcast_shapes(given.shape[:-1], other.shape[:-1])
    except ValueError:
        raise InputError(
            f"{name} of the shape {given.shape} does not fit a batch of {other.shape[:-1]}"
        ) from None


class Terms(NamedTuple):
    """The parts of the equation of motion that depend on the state."""

    mass: Array  # M, (..., n, n)
    force: Array  # f, (..., n)


#: Further generalised forces, from q, its configuration, its rates and the tensions.
Load = Callable[[Array, Configuration, Array, Array], Array]


class Rod:
    """A Kirchhoff rod for one arm, or for several arms of one length at once.

    With several arms, the last batch dimension of every array runs over them. ``shapes`` is the
    number of bending shapes in each plane and element; an element ends at each wrench.
    """

    def __init__(
        self,
        arm: Arm | Sequence[Arm],
        wrenches: Sequence[Wrench] = (),
        shapes: int = 5,
        load: Load | None = None,
    ) -> None:
        arms = [arm] if isinstance(arm, Arm) else listed("arm", arm, Arm)
        wrenches = listed("wrenches", wrenches, Wrench)
        if len({(each.length, len(each.tendons)) for each in arms}) != 1:
            raise InputError("the arms of one rod must share their length and number of tendons")
        self.length = length = arms[0].length
        self.tendon_count = len(arms[0].tendons)
        places = [
            number("a wrench's arc_length", w.arc_length, least=0, most=length) for w in wrenches
        ]
        shapes = integer("shapes", shapes, least=2, most=40)
        self.mesh = mesh = Mesh(sorted({0.0, length, *places}), shapes, max(3, shapes - 1))
        self.size = mesh.size
        self.kinematics = Kinematics(mesh)
        self._load = None if load is None else function("load", load)
        self._wrench_stations = self.stations(places) if places else None
        self._forces = np.array([w.force for w in wrenches]).ravel()
        self._moments = np.array([w.moment for w in wrenches]).ravel()

        def each(value: Callable[[Arm], object]) -> Array:
            values = np.array([value(one) for one in arms], dtype=float)
            return values[0] if isinstance(arm, Arm) else values

        # Mass sits at the nodes and, for the payload, at the tip.
        self.mass_points = self.stations(np.append(mesh.nodes, length))
        self.masses = each(lambda a: np.append(mesh.weights * a.mass / length, a.payload))
        self.gravity = each(lambda a: [a.gravity])
        self._drag = each(lambda a: np.append(mesh.weights * a.drag, 0.0))
        self._twist = mesh.axis == 2
        self._elastic = each(
            lambda a: np.where(self._twist, a.twist_stiffness, a.bending_stiffness)
        )
        self.damping = each(lambda a: np.full(self.size, a.damping))
        self._offsets_squared = each(lambda a: (a.holes**2).sum(axis=1))
        # A tendon at (x, y) runs along e_z + kappa x (x, y, 0), which is longer than the
        # backbone by the factor hypot(1 + y kappa_x - x kappa_y, offset kappa_z).
        strains = self.kinematics.shapes
        self._stretch = each(
            lambda a: (
                a.holes[:, 1, None, None] * strains[:, 0]
                - a.holes[:, 0, None, None] * strains[:, 1]
            )
        ).reshape(*self._elastic.shape[:-1], -1, self.size)
        self._twist_shapes = np.ascontiguousarray(strains[:, 2])

    def stations(self, arc_lengths: Sequence[float] | Array) -> Stations:
        """Return the points of the backbone at these arc lengths (m)."""
        places = array("arc lengths", arc_lengths, (None,))
        if not np.all((places >= 0) & (places <= self.length * (1 + 1e-9))):
            raise InputError(f"arc lengths must lie between 0 and the length, {self.length:g} m")
        return Stations(self.mesh, np.minimum(places, self.length))

    def check_tensions(self, tensions: object) -> Array:
        """Return a copy of tensions (..., tendons) in N, or say what is wrong with them."""
        checked = array("tensions", tensions, finite=False)
        if checked.shape[-1:] != (self.tendon_count,) or not np.isfinite(checked).all():
            raise InputError(f"the arm needs {self.tendon_count} finite tensions, got {checked}")
        arms = self._elastic.shape[:-1]
        if arms not in ((), (1,)) and checked.shape[-2:-1] not in ((), (1,), arms):
            raise InputError(f"{arms[0]} arms need a row of tensions each, got {checked.shape[-2]}")
        return checked

    def stiffness(self, tensions: Array) -> Array:
        """Return the diagonal of K: elasticity, and the tendons' own resistance to twist."""
        return self._elastic + self._tendon_twist_stiffness(tensions)

    def terms(self, q: Array, rates: Array, tensions: Array) -> Terms:
        """Return M and f. Gravity, drag, inertia, tendons and outside loads make up f."""
        configuration = self.kinematics(q)
        jacobian = self.mass_points.linear_jacobian(configuration)
        velocities = apply(jacobian, rates)
        drift = self.mass_points.integral @ self.kinematics.tangent_drift(configuration, rates)
        speeds = np.sqrt(np.einsum("...i,...i", velocities, velocities))
        masses = self.masses[..., None]
        forces = masses * (self.gravity - drift) - (self._drag * speeds)[..., None] * velocities
        flat = _flat(jacobian)
        mass = flat.swapaxes(-1, -2) @ _flat(masses[..., None] * jacobian)
        force = _project(forces, flat) + self._applied(q, rates, tensions, configuration)
        return Terms(mass, force)

    def imbalance(self, q: Array, tensions: Array, known: Configuration | None = None) -> Array:
        """Return the net generalised force on the rod held still at q; zero in equilibrium.

        ``known`` is the configuration at q, for a caller that already has it.
        """
        configuration = known or self.kinematics(q)
        jacobian = _flat(self.mass_points.linear_jacobian(configuration))
        weight = _project(self.masses[..., None] * self.gravity, jacobian)
        applied = self._applied(q, np.zeros_like(q), tensions, configuration)
        return weight + applied - self.stiffness(tensions) * q

    def potential_energy(self, q: Array, tensions: Array) -> Array:
        """Return the energy (J) of elasticity, gravity and held tensions, without outside loads."""
        heights = -(self.mass_points.positions(q) * self.gravity).sum(axis=-1)
        extensions = (self._tendon_paths(q)[2] - 1) @ self.mesh.weights
        elastic = 0.5 * (self._elastic * q * q).sum(axis=-1)
        return elastic + (self.masses * heights).sum(axis=-1) + (tensions * extensions).sum(axis=-1)

    def kinetic_energy(self, q: Array, rates: Array) -> Array:
        """Return the kinetic energy (J) of backbone and payload."""
        velocities = apply(self.mass_points.linear_jacobian(self.kinematics(q)), rates)
        return 0.5 * (self.masses * (velocities**2).sum(axis=-1)).sum(axis=-1)

    def modes(self) -> tuple[Array, Array]:
        """Return the straight, unloaded rod's natural rates (rad/s, ascending) and shapes in q.

        Shapes are the columns, in pairs: bending about x, then the same about y.
        """
        zero = np.zeros(self._elastic.shape)
        mass = self.terms(zero, zero, np.zeros(self.tendon_count)).mass
        about_x = np.flatnonzero(self.mesh.axis == 0)
        inertias, planar = np.linalg.eigh(mass[..., about_x[:, None], about_x])
        rates = np.sqrt(self._elastic[..., :1] / np.maximum(inertias[..., ::-1], 1e-300))
        planar = planar[..., ::-1] * np.sign(planar[..., :1, ::-1])
        count = len(about_x)
        shapes = np.zeros((*zero.shape, 2 * count))
        shapes[..., :count, 0::2] = shapes[..., count : 2 * count, 1::2] = planar
        return np.repeat(rates, 2, axis=-1), shapes

    def _tendon_twist_stiffness(self, tensions: Array) -> Array:
        return (tensions * self._offsets_squared).sum(axis=-1, keepdims=True) * self._twist

    def _tendon_paths(self, q: Array) -> tuple[Array, Array, Array]:
        along = 1 + (self._stretch @ q[..., None])[..., 0]
        along = along.reshape(*along.shape[:-1], self.tendon_count, len(self.mesh.nodes))
        twist = (q @ self._twist_shapes.T)[..., None, :]
        return along, twist, np.sqrt(along**2 + self._offsets_squared[..., None] * twist**2)

    def _applied(
        self, q: Array, rates: Array, tensions: Array, configuration: Configuration
    ) -> Array:
        along, twist, stretch = self._tendon_paths(q)
        pull = tensions[..., None] * self.mesh.weights / stretch
        torque = (pull * self._offsets_squared[..., None] * twist).sum(axis=-2)
        force = self._tendon_twist_stiffness(tensions) * q - torque @ self._twist_shapes
        force = force - _project(pull * along, self._stretch)
        if self._wrench_stations is not None:
            force = force + self._forces @ _flat(
                self._wrench_stations.linear_jacobian(configuration)
            )
            force = force + self._moments @ _flat(
                self._wrench_stations.angular_jacobian(configuration)
            )
        if self._load is not None:
            force = force + self._load(q, configuration, rates, tensions)
        return force


def _flat(jacobian: Array) -> Array:
    return jacobian.reshape(*jacobian.shape[:-3], -1, jacobian.shape[-1])


def _project(forces: Array, jacobian: Array) -> Array:
    rows = forces.reshape(*forces.shape[:-2], 1, forces.shape[-2] * forces.shape[-1])
    return (rows @ jacobian)[..., 0, :]
