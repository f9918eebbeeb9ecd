"""The rod's equation of motion: M(q) q'' + D q' + K (q - q_rest) = f(q, q') + tendons + loads."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from softbot_models.common import Array, InputError
from softbot_models.layout import Block, moving
from softbot_models.rod.compression import Compression
from softbot_models.rod.description import SAME_PLACE, Arm
from softbot_models.rod.drive import arm_actuator, plain_arm
from softbot_models.rod.elements import Plate
from softbot_models.rod.elements.base import ForceElement, compiled_list
from softbot_models.rod.kernels import stepping
from softbot_models.rod.kernels.tables import Blocks, Body, Newton, Pull, RodWorkspace, Tables
from softbot_models.rod.kernels.tendons import COMPLIANCE, LENGTH, extensions
from softbot_models.rod.kinematics import Stations
from softbot_models.rod.loads import Load, Wrench
from softbot_models.rod.mesh import Mesh
from softbot_models.rod.tendons import Routing
from softbot_models.values import array, function, integer, listed, number

SPARE_NODES = 3


def check_batches(name: str, given: Array, other: Array) -> tuple[int, ...]:
    """Return the batch dimensions that two arrays of rows broadcast to."""
    try:
        return np.broadcast_shapes(given.shape[:-1], other.shape[:-1])
    except ValueError:
        raise InputError(
            f"{name} of the shape {given.shape} does not fit a batch of {other.shape[:-1]}"
        ) from None


class Terms(NamedTuple):
    """The equation of motion at one state: mass q'' = force. Matrices are (n, n)."""

    mass: Array
    damping: Array  # -d(force)/d(rates) of the linear forces
    stiffness: Array  # -d(force)/dq, exact at rest
    force: Array


class Rod:
    """A Kirchhoff rod with its tendons and loads.

    Args:
        arm: One arm, or several of one length. With several, the last batch dimension of the
            arguments of ``equilibrium``, ``simulate`` and ``Simulator`` runs over them. Those
            take the inputs of an arm's motors. The rod's own methods take one for each tendon,
            since its ``arm`` is the plain one behind its ``actuator``.
        wrenches: Outside loads.
        shapes: The number of bending shapes in each plane and element. An element ends at each
            section's end, tendon's anchor and wrench.
        load: A further generalised force, as a Python function. It is slow.
        learnt: (n, 2 n + tendons + 1), a generalised force linear in [q; rates; inputs; 1].
        plate: A plate that the backbone can strike. Its carrier is one more coordinate, the last.
        spare_nodes: How many more Gauss nodes than bending shapes an element has.
    """

    def __init__(
        self,
        arm: Arm | Sequence[Arm],
        wrenches: Sequence[Wrench] = (),
        shapes: int = 5,
        load: Load | None = None,
        *,
        learnt: Array | None = None,
        plate: Plate | None = None,
        spare_nodes: int = SPARE_NODES,
    ) -> None:
        arms = [arm] if isinstance(arm, Arm) else listed("arm", arm, Arm)
        self.wrenches, self.plate = listed("wrenches", wrenches, Wrench), plate
        if len({(each.length, len(each.tendons), each.input_count) for each in arms}) != 1:
            raise InputError(
                "the arms of one rod must share their length and number of tendons and motors"
            )
        self.length, self.tendon_count = arms[0].length, len(arms[0].tendons)
        self.input_count = arms[0].input_count
        self.shapes = integer("shapes", shapes, least=2, most=40)
        self.load = None if load is None else function("load", load)
        places = [
            number("a wrench's arc_length", wrench.arc_length, least=0, most=self.length)
            for wrench in self.wrenches
        ]
        ends = np.concatenate(
            [[0.0, *places], *(np.r_[a.section_ends, a.tendon_ends] for a in arms)]
        )
        ends = np.sort(ends)
        breaks = ends[np.append(np.diff(ends) > SAME_PLACE * self.length, True)]
        breaks[0] = 0.0
        self.mesh = mesh = Mesh(breaks, self.shapes, max(2, self.shapes - 1), spare_nodes)
        self.size = mesh.size + bool(plate and plate.carrier_mass)
        self._strains = mesh.shapes(mesh.nodes)
        self.routing = Routing(arms[0], mesh)
        self._describe(arms[0], learnt)
        #: The rod of each arm, if several were given.
        self.members: list[Rod] = []
        for each in () if isinstance(arm, Arm) else arms:
            self.members.append(member := copy.copy(self))
            member.routing, member.members = Routing(each, mesh), []
            member._describe(each, learnt)

    def varied(self, arm: Arm, learnt: Array | None = None) -> Rod:
        """Return the rod of an arm with the same sections' ends, disks and anchors, quickly."""
        other = copy.copy(self)
        other._describe(arm, learnt)
        return other

    def stations(self, arc_lengths: Sequence[float] | Array) -> Stations:
        """Return the points of the backbone at these arc lengths (m)."""
        places = array("arc lengths", arc_lengths, (None,))
        if not np.all((places >= 0) & (places <= self.length * (1 + 1e-9))):
            raise InputError(f"arc lengths must lie between 0 and the length, {self.length:g} m")
        return Stations(self.mesh, np.minimum(places, self.length))

    def points(self, stations: Stations, q: Array, inputs: Array, offsets: Array) -> Array:
        """Return points (..., stations, 3) in m in the base frame, with any compression.

        Args:
            stations: The cross-sections that carry the points.
            q: (..., n) coordinates.
            inputs: (..., tendons) in the drive's unit.
            offsets: (stations, 3) in m, each in the frame of its cross-section.
        """
        points = stations.carried(q, offsets)
        return points + self.compression.shift(stations, q, inputs) if self.compression else points

    @cached_property
    def mass_points(self) -> Stations:
        """The points that carry ``masses``."""
        return Stations(self.mesh, self.mesh.points)

    def check_tensions(self, tensions: object) -> Array:
        """Return a copy of the drive's inputs (..., inputs), or say what is wrong with them."""
        checked = array("tensions", tensions, finite=False)
        if checked.shape[-1:] != (self.input_count,) or not np.isfinite(checked).all():
            what = "inputs, one for each motor" if self.actuator else "tensions"
            raise InputError(f"the arm needs {self.input_count} finite {what}, got {checked}")
        arms = len(self.members)
        if arms > 1 and checked.shape[-2:-1] not in ((), (1,), (arms,)):
            raise InputError(f"{arms} arms need a row of tensions each, got {checked.shape[-2]}")
        return checked

    def steady_inputs(self, inputs: Array) -> Array:
        """Return what the tendons get at rest (..., tendons) under checked inputs (..., inputs)."""
        return self.actuator.steady_outputs(inputs) if self.actuator else inputs

    def dead_loads(self, wrenches: Sequence[Wrench]) -> Array:
        """Return wrenches as ``Body.dead``. One inside an element acts there only on average."""
        places = np.array([wrench.arc_length for wrench in wrenches])
        rows = self.mesh.at_points(self.mesh.integral(places))
        loads = np.array([[wrench.force, wrench.moment] for wrench in wrenches]).reshape(-1, 2, 3)
        return np.ascontiguousarray(np.einsum("wj,wkx->kjx", rows, loads))

    def workspace(self, stages: int) -> RodWorkspace:
        """Return scratch for the kernels to take a step of this many stages."""
        size, spans, strands = self.size, len(self.tendons.spans), len(self.tendons.strands)
        pull = Pull(
            np.zeros(strands + self.tendon_count),
            np.zeros((stages, spans, 5)),
            np.zeros((stages, strands, 7)),
            np.zeros((stages, strands), dtype=np.int8),
            np.zeros(self.tendon_count),
            np.zeros((2, 2 * spans + 4)),
            np.zeros((3 * spans + 2, size)),
        )
        flat = np.zeros((5, stages * size))
        newton = Newton(
            flat.reshape(5, stages, size),
            flat,
            np.zeros((4, len(self.mesh.points), 3 * size)),
            np.zeros((2 + stages, size, size)),
            np.zeros((stages * size, stages * size)),
            np.zeros((stages, self._listed.width)),
        )
        return RodWorkspace(self.mesh.scratch(), pull, newton)

    def tables(self, **loads: Array) -> Tables:
        """Return the rod as the kernels read it, with these arrays in place of its ``body``'s."""
        blocks = Blocks(*self.layout.spans(*Blocks._fields))
        body = self.body._replace(**loads)
        return Tables(self.mesh.grid, body, self.tendons, self._listed, blocks)

    def terms(self, state: Array, start: Array | None = None, elapsed: float = math.inf) -> Terms:
        """Return the equation of motion at one state, without the ``load``.

        Args:
            state: (layout.size,).
            start: The state from which tendons and force elements have come to this one; None to
                leave out friction and the elements that have a state.
            elapsed: In s since the start.
        """
        work, scheme = (
            self.workspace(1),
            stepping.Scheme(np.ones((3, 1)), True, start is None, 0.0, 1.0, 0),
        )
        ends = np.array([state if start is None else start, state], dtype=float)
        stepping.evaluate(self.tables(), work, scheme, ends[0], ends[1], float(elapsed))
        newton = work.newton
        mass, stiffness = newton.matrices[[stepping.MASS, stepping.OWN]]
        damping = -self.body.linear[:, self.layout.rates]
        return Terms(mass, damping, stiffness, newton.stages[stepping.UPDATE, 0])

    def linearized(self, state: Array) -> tuple[Array, Array, Array]:
        """Return mass, damping and tangent stiffness (n, n) at a state, without friction."""
        return self.terms(state)[:3]

    def extensions(self, q: Array) -> Array:
        """Return each tendon's path at q less its straight length: (..., tendons) in m."""
        return self._measured(q)[0].reshape(*q.shape[:-1], self.tendon_count)

    def tensions(self, q: Array, inputs: Array) -> Array:
        """Return each tendon's mean tension (..., tendons) in N; negative if it is slack."""
        if not self.arm.motor_driven:
            return inputs
        return (self.arm.pulled(inputs) + self.extensions(q)) * self._tendon_stiffnesses

    def strand_tensions(self, q: Array) -> Array:
        """Return the tensions (strands,) in N at q (n,) if every guide sticks, up to constants."""
        return self._measured(q)[1][:, LENGTH] / self.tendons.strands[:, COMPLIANCE]

    def _measured(self, q: Array) -> tuple[Array, Array]:
        """Return the extensions for each row of q, and the strands at its last row."""
        flat = np.array(q, dtype=float, order="C").reshape(-1, q.shape[-1])
        out, grid = np.empty((len(flat), self.tendon_count)), self.mesh.grid
        turns = np.empty((len(self.tendons.spans), 5))
        strands = np.empty((len(self.routing.owners), 7))
        extensions(grid.bend, grid.twist, self.tendons, flat, turns, strands, out)
        return out, strands

    def without_friction(self, q: Array, inputs: Array) -> Array:
        """Return states (..., layout.size), still at q, whose tendons have one tension each."""
        states, tensions = self.layout.still(q, inputs), self.tensions(q, inputs)
        if self.arm.friction:
            states[..., self.layout.tensions] = np.maximum(tensions, 0)[..., self.routing.owners]
        return states

    def tendon_energy(self, states: Array) -> Array:
        """Return the energy (J) of the tendons' stretch, and the potential of held tensions."""
        layout, tendons = self.layout, self.tendons
        inputs, tensions = states[..., layout.inputs], states[..., layout.tensions]
        extension, lead = self.extensions(states[..., layout.coordinates]), tendons.drives[:, 0]
        stored = 0.0
        if tensions.shape[-1]:
            stretches = tensions * tendons.strands[:, COMPLIANCE]
            stored = 0.5 * (stretches * tensions).sum(axis=-1)
            extension -= self.routing.per_tendon(stretches, self.tendon_count)
        if not self.arm.motor_driven:
            return stored + (np.maximum(inputs, 0) * extension).sum(axis=-1)
        compliance = lead if tensions.shape[-1] else 1 / self.arm.tendon_stiffnesses
        stretch = np.maximum(self.arm.pulled(inputs) + extension, 0)
        return stored + 0.5 * (stretch**2 / compliance).sum(axis=-1)

    def potential_energy(self, states: Array) -> Array:
        """Return the energy (J) of elasticity, gravity, tendons and elements at states."""
        q = states[..., : self.mesh.size]
        bent = q - self.rest_shape
        elastic = 0.5 * (bent @ self.elastic_stiffness * bent).sum(axis=-1)
        weight = self.mass_points.positions(q) @ self.body.gravity @ self.masses
        given = self.mesh, self.elastic_stiffness, states[..., self.layout.coordinates]
        stored = sum(
            e.energy(*given, states[..., self.layout[n]]) for n, e in self.elements.items()
        )
        return elastic - weight + self.tendon_energy(states) + stored

    def kinetic_energy(self, states: Array) -> Array:
        """Return the kinetic energy (J) of backbone and payload, in the base frame."""
        parts = self.layout.coordinates, self.layout.rates
        q, rates = (states[..., part][..., : self.mesh.size] for part in parts)
        return 0.5 * (self.mass_points.shape(q, rates)[2] ** 2).sum(axis=-1) @ self.masses

    def modes(self) -> tuple[Array, Array]:
        """Return the straight, unloaded rod's natural rates (rad/s, ascending) and shapes in q.

        Shapes are the columns, of unit norm, in pairs: bending about x, then the same about y.
        """
        about_x, about_y = (np.flatnonzero(self.mesh.axis == axis) for axis in (0, 1))
        block = np.ix_(about_x, about_x)
        mass = self.terms(np.zeros(self.layout.size)).mass
        inertias, planar = scipy.linalg.eigh(mass[block], self.elastic_stiffness[block])
        planar = planar[:, ::-1] * np.sign(planar[0, ::-1]) / np.linalg.norm(planar, axis=0)[::-1]
        shapes = np.zeros((self.size, 2 * len(about_x)))
        shapes[about_x, 0::2] = shapes[about_y, 1::2] = planar
        return np.repeat(np.maximum(inertias[::-1], 1e-300) ** -0.5, 2), shapes

    def taut(self) -> Array:
        """Return the state of the straight rod, with every tendon just taut."""
        inputs = (1e-9 - self.tendons.drives[:, 1]) / self.tendons.drives[:, 2]
        return self.layout.still(np.zeros(self.size), inputs)

    @property
    def lowest_rate(self) -> float:
        """The straight arm's first natural rate (rad/s), where weight or taut tendons raise it."""
        mass, _, stiffness, _ = self.terms(self.taut())
        about_x = np.ix_(*[np.flatnonzero(self.mesh.axis == 0)] * 2)
        inertias = scipy.linalg.eigvals(mass[about_x], stiffness[about_x]).real
        return float(max(np.abs(inertias).max() ** -0.5, self.modes()[0][0]))

    def _describe(self, arm: Arm, learnt: Array | None) -> None:
        mesh, size, plate = self.mesh, self.size, self.plate
        self.actuator, arm = arm_actuator(arm), plain_arm(arm)
        self.arm, self.tendons = arm, self.routing.tables(arm)
        spans = len(self.routing.owners) * (arm.friction > 0)
        #: The force elements, each under the name of its block of the state.
        self.elements: dict[str, ForceElement] = {
            f"elements[{index}]": element
            for index, element in enumerate([*arm.elements, *([plate] if plate else [])])
        }
        self.layout = moving(size, self.tendon_count).appended(
            Block("tensions", spans),
            *(Block(name, each.state_rows * mesh.size) for name, each in self.elements.items()),
        )
        self._tendon_stiffnesses = arm.tendon_stiffnesses
        self.compression = Compression(arm, mesh) if arm.compression else None
        profile = arm.profile(mesh.nodes)
        strains = self._strains.reshape(-1, mesh.size)

        def summed(bending: Array, twist: Array) -> Array:
            weights = np.column_stack([bending, bending, twist]) * mesh.weights[:, None]
            return strains.T * weights.ravel() @ strains

        #: K (n, n), and the coordinates at which it gives no force.
        self.elastic_stiffness = summed(profile.bending_stiffness, profile.twist_stiffness)
        self.rest_shape = np.einsum(
            "j,ja,jan->n", mesh.weights, profile.rest_curvature, self._strains[:, :2]
        )
        linear, own = np.zeros((size, 2 * size + self.tendon_count + 1)), slice(mesh.size)
        linear[own, own] = -self.elastic_stiffness
        linear[own, size : size + mesh.size] = -summed(profile.damping, profile.damping)
        linear[own, -1] = self.elastic_stiffness @ self.rest_shape
        self.learnt = None if learnt is None else array("learnt", learnt, linear.shape)
        #: In kg, at ``mass_points``; the payload is at the last.
        self.masses = mesh.at_points(mesh.weights * profile.mass_per_length)
        self.masses[-1] = arm.payload
        self.body = Body(
            np.column_stack([self.masses, mesh.at_points(mesh.weights * arm.drag)]),
            np.array(arm.gravity),
            linear if self.learnt is None else linear + self.learnt,
            np.zeros(size),
            self.dead_loads(self.wrenches) if self.wrenches else np.zeros((2, len(self.masses), 3)),
            np.array([*plate.normal, plate.carrier_mass], dtype=float) if plate else np.zeros(4),
        )
        self._listed = compiled_list(self.elements, mesh, self.elastic_stiffness, self.layout)
