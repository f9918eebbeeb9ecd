"""Outside loads on the rod."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod.kinematics import Stations
from softbot_models.values import number, vector

_PROBE = 1e-6


@dataclass(frozen=True)
class Wrench:
    """An outside load that is fixed in the base frame.

    Args:
        arc_length: Where it acts, in m.
        force: (3,) in N in the base frame.
        moment: (3,) in N m in the base frame.
    """

    arc_length: float
    force: Sequence[float] = (0.0, 0.0, 0.0)
    moment: Sequence[float] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        place = number("a wrench's arc_length", self.arc_length, least=0)
        object.__setattr__(self, "arc_length", place)
        for name in ("force", "moment"):
            object.__setattr__(self, name, vector(name, getattr(self, name), 3))


@dataclass(frozen=True)
class Plate:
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


class Configuration:
    """The rod at coordinates q (..., n), as a ``Load`` sees it."""

    def __init__(self, nodes: Stations, q: Array) -> None:
        self._nodes, self.q = nodes, q

    @cached_property
    def tangents(self) -> Array:
        """The backbone's direction (..., nodes, 3) at the mesh's nodes, in the base frame."""
        return self._nodes.frames(self.q)[..., 2]

    @cached_property
    def angular_jacobian(self) -> Array:
        """The nodes' angular velocity per rate of q: (..., nodes, 3, n)."""
        return self._nodes.jacobians(self.q)[1]

    @cached_property
    def tangent_jacobian(self) -> Array:
        """The tangents' rate per rate of q: (..., nodes, 3, n)."""
        return np.cross(self.angular_jacobian, self.tangents[..., None], axis=-2)


#: Further generalised forces (..., n), from q, its configuration, its rates and the inputs.
Load = Callable[[Array, Configuration, Array, Array], Array]


def linearized_load(load: Load, nodes: Stations, q: Array, rates: Array, inputs: Array) -> Array:
    """Return the matrix L for which L [q; rates; inputs; 1] is a load near this state."""
    size, here = len(q), np.append(q, rates)
    probes = here + _PROBE * np.eye(2 * size + 1, 2 * size, -1)
    held = np.broadcast_to(inputs, (len(probes), len(inputs)))
    forces = load(probes[:, :size], Configuration(nodes, probes[:, :size]), probes[:, size:], held)
    forces = np.broadcast_to(forces, (len(probes), size))
    jacobian = (forces[1:] - forces[0]).T / _PROBE
    return np.column_stack([jacobian, np.zeros((size, len(inputs))), forces[0] - jacobian @ here])
