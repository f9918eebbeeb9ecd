"""Outside loads on the rod."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softbot_models import differences
from softbot_models.common import Array
from softbot_models.rod.kinematics import Stations
from softbot_models.values import number, vector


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

    def forces(points: Array) -> Array:
        at, held = points[:, :size], np.broadcast_to(inputs, (len(points), len(inputs)))
        found = load(at, Configuration(nodes, at), points[:, size:], held)
        return np.broadcast_to(found, at.shape)

    jacobian = differences.jacobian(forces, here)
    constant = forces(here[None])[0] - jacobian @ here
    return np.column_stack([jacobian, np.zeros((size, len(inputs))), constant])
