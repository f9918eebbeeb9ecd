"""The arrays that the kernels read and write.

The rod has E elements. Each has G points, which are its Gauss nodes and then its end, and C
coordinates: the weights of the strain shapes about x, about y and about z. N = E G is the number
of points, n that of all coordinates, and B the greatest number of shapes about one axis.
"""

from __future__ import annotations

from typing import NamedTuple

from softbot_models.common import Array


class Grid(NamedTuple):
    """The mesh."""

    bend: int  # shapes about x, and about y
    twist: int  # shapes about z
    basis: Array  # (N, 3, B): the shapes at each point, then the two Magnus samples that lead to it
    integral: Array  # (E, G, G): from values at an element's points to their integrals up to each


class Body(NamedTuple):
    """The passive rod, and the outside loads on it."""

    points: Array  # (N, 2): mass in kg, and drag in kg/m
    gravity: Array  # (3,) m/s^2
    linear: Array  # (n, 2 n + tendons + 1): force per q, per rate, per input, and a constant one
    force: Array  # (n,): a generalised force that the caller sets
    dead: Array  # (2, N, 3): forces and moments fixed in the base frame, times their integral rows
    carrier: Array  # (4,): the unit vector against which it slides the base, and its mass in kg


class Elements(NamedTuple):
    """The force elements, as ``elements.base.compiled_list`` gives them."""

    entries: Array  # (elements, 8) int: two functions; the spans of its values, state and trial
    values: Array
    width: int  # of all their trial states, with their scratch


class Blocks(NamedTuple):
    """Where the blocks of a rod's state start and stop."""

    coordinates: tuple[int, int]
    rates: tuple[int, int]
    inputs: tuple[int, int]
    tensions: tuple[int, int]


class Tendons(NamedTuple):
    """The backbone is cut into S spans. A strand is one tendon over one span; there are Z."""

    friction: float
    elements: Array  # (S,) int
    rows: Array  # (S, B): the shapes' integrals over each span
    spans: Array  # (S, 2): length in m, and the angle in rad that the guide before it adds
    first: Array  # (tendons + 1,) int: each tendon's first strand
    strands: Array  # (Z, 6): mean hole x, y; its change x, y; straight length; compliance in m/N
    drives: Array  # (tendons, 3): the lead's compliance, 0 for tensions; pull offset and scale


class Tables(NamedTuple):
    """All that describes a rod."""

    grid: Grid
    body: Body
    tendons: Tendons
    elements: Elements
    blocks: Blocks


class Pose(NamedTuple):
    """Scratch for one configuration."""

    quaternions: Array  # (N + 1, 4) x, y, z, w; the first is the base's
    frames: Array  # (N, 3, 3)
    vectors: Array  # (10, N, 3)


class Pull(NamedTuple):
    """Scratch for the tendons, at each stage of a step."""

    unslipped: Array  # (Z + tendons,): stretch less length of each strand; then of each lead
    turns: Array  # (stages, S, 5): turn about x, y and z, its bending part, and the guide's ratio
    strands: Array  # (stages, Z, 7): length, its gradient in the turn, tension, share, true tension
    modes: Array  # (stages, Z) int8: what the guide before each strand does
    inputs: Array  # (tendons,)
    knots: Array  # (2, 2 S + 4)
    rates: Array  # (3 S + 2, n)


class Newton(NamedTuple):
    """Scratch for the iteration."""

    stages: Array  # (5, stages, n): unknowns, q, rates, update, and the last update
    flat: Array  # (5, stages n): the same memory
    jacobians: Array  # (4, N, 3 n)
    matrices: Array  # (2 + stages, n, n): mass, common stiffness, and each stage's own
    factors: Array  # (stages n, stages n)
    trials: Array  # (stages, Elements.width): the force elements' states at each stage


class RodWorkspace(NamedTuple):
    """All the scratch of a rod's step. Each thread needs its own."""

    pose: Pose
    pull: Pull
    newton: Newton


class Tape(NamedTuple):
    """What each step of a run solved, from which nearby runs follow at a fraction of the cost."""

    ends: Array  # (steps,): the share of its row's duration at which a step ends
    unknowns: Array  # (steps, stages n)
    modes: Array  # (steps, stages, Z)
    factors: Array  # (steps, stages n, stages n)
