"""The interface of a force element, and the compiled list through which the steppers call them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from softbot_models.common import Array
from softbot_models.compiling import address, call, inlined, inner
from softbot_models.layout import StateLayout
from softbot_models.parameters import Parameter
from softbot_models.rod.kernels.algebra import copy
from softbot_models.rod.kernels.tables import Elements
from softbot_models.rod.mesh import Mesh

_FORCE, _STIFFNESS, _VALUES, _STATE, _TRIAL = 0, 1, 2, 4, 6  # the columns of Elements.entries


class Motion(NamedTuple):
    """How the rod has come from a step's start to where the force is wanted."""

    start: Array  # (n,), the coordinates at the step's start
    q: Array  # (n,)
    rates: Array  # (n,) per s
    elapsed: float  # s since the start; infinite at rest, so test for that and do not multiply
    vectors: Array  # Pose.vectors at q. A force on a point is added to its row SHEAR
    tangent_jacobians: Array  # (N, 3 n), for a stiffness; only the rod's own stepper has any rows


class ForceElement(ABC):
    """A generalised force f(q, q', z), with a state z that follows the path of q.

    A kind is a frozen dataclass of physical values, which are also its keys in the arm file. The
    state has ``state_rows`` values for each strain coordinate, in the coordinates' unit. Zero is
    the relaxed state, in which an element with a state has no force. So a rest "without friction"
    leaves such elements out, and a settled pose has them at ``elapsed`` = inf.

    ``add_force`` and ``add_stiffness`` are compiled by numba, and must not allocate. Both take:

        values: What ``table`` returned.
        before: The state at the step's start, row after row.
        after: The state at ``motion.q``, followed by ``scratch_size`` values. ``add_stiffness``
            finds it as ``add_force`` left it.
        motion: Of the rod since the step's start.
        out: Is added to.

    Both return whether the stiffness changes abruptly here, so that each iteration needs it anew.
    Fits difference the force, so it must be continuous in all that it depends on.
    """

    key: ClassVar[str] = ""  # under which an arm file lists these elements
    hysteretic: ClassVar[bool] = False  # whether its state outlasts a rest

    @property
    def state_rows(self) -> int:
        """The number of values in its state for each strain coordinate."""
        return 0

    def scratch_size(self, size: int) -> int:
        """Return how many further values its functions need, on a rod of ``size`` coordinates."""
        return 0

    def parameters(self) -> tuple[Parameter, ...]:
        """Return what a fit may change."""
        return ()

    @abstractmethod
    def table(self, mesh: Mesh, elastic: Array) -> Array:
        """Return the flat values of its compiled functions, for a rod's elastic stiffness K."""

    @abstractmethod
    def energy(self, mesh: Mesh, elastic: Array, q: Array, state: Array) -> Array:
        """Return the energy (...) in J that it stores at q (..., n) in a state (..., values)."""

    @staticmethod
    @abstractmethod
    def add_force(values: Array, before: Array, after: Array, motion: Motion, out: Array) -> bool:
        """Add f to ``out`` (n,), and write the state at ``motion.q`` to ``after``."""

    @staticmethod
    @abstractmethod
    def add_stiffness(
        values: Array, before: Array, after: Array, motion: Motion, out: Array
    ) -> bool:
        """Add -df/dq, through the state too, to ``out`` (n, n)."""


def compiled_list(
    elements: dict[str, ForceElement], mesh: Mesh, elastic: Array, layout: StateLayout
) -> Elements:
    """Return elements as the kernels read them. Each is under the name of its state's block."""
    values, entries, width = np.empty(0), [], 0
    for name, element in elements.items():
        first, own = len(values), layout[name]
        values = np.append(values, element.table(mesh, elastic))
        scratch = element.scratch_size(layout.coordinates.stop)
        trial = width, (width := width + own.stop - own.start + scratch)
        entries.append(
            [*_addresses(type(element)), first, len(values), own.start, own.stop, *trial]
        )
    return Elements(np.array(entries, dtype=np.int64).reshape(-1, 8), values, width)


@cache
def _addresses(kind: type[ForceElement]) -> tuple[int, int]:
    """Compile a kind by itself, so that a new one costs the steppers no compilation."""
    row, matrix = np.empty(0), np.empty((0, 0))
    given = row, row, row, Motion(row, row, row, 0.0, np.empty((0, 0, 0)), matrix)
    return address(kind.add_force, (*given, row)), address(kind.add_stiffness, (*given, matrix))


@inlined
def _part(values: Array, entry: Array, column: int) -> Array:
    return values[entry[column] : entry[column + 1]]


@inner
def add_elements(
    elements: Elements, state: Array, trial: Array, motion: Motion, relaxed: bool, out: Array
) -> bool:
    """Add the elements' force to ``out`` (n,), or after that their stiffness to ``out`` (n, n).

    Args:
        elements: The list.
        state: The rod's, at the step's start.
        trial: (elements.width,), which receives their states at ``motion.q``.
        motion: Of the rod since that start.
        relaxed: Whether to leave out those that have a state.
        out: Is added to.

    Returns:
        Whether some stiffness changes abruptly here.
    """
    abrupt = False
    for index in range(len(elements.entries)):
        entry = elements.entries[index]
        values, before = _part(elements.values, entry, _VALUES), _part(state, entry, _STATE)
        if not (relaxed and len(before)):
            function = entry[_FORCE if out.ndim == 1 else _STIFFNESS]
            abrupt |= call(function, (values, before, _part(trial, entry, _TRIAL), motion, out))
    return abrupt


@inner
def advance_elements(
    elements: Elements, state: Array, trial: Array, motion: Motion, spare: Array
) -> None:
    """Move the elements' states in ``state`` on to a step's end. ``spare`` (n,) is overwritten."""
    for index in range(len(elements.entries)):
        entry = elements.entries[index]
        own, after = _part(state, entry, _STATE), _part(trial, entry, _TRIAL)
        if len(own):
            call(entry[_FORCE], (_part(elements.values, entry, _VALUES), own, after, motion, spare))
            copy(own, after)
