"""The rod at rest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from softbot_models.common import Array
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.mechanics import Rod, check_batches
from softbot_models.values import instance, rows


def equilibrium(rod: Rod, tensions: Array, start: Array | None = None) -> Array:
    """Return the coordinates q (..., n) at rest, as they would be without friction.

    Where there are several equilibria, this is the one that a heavily damped rod creeps to.

    Args:
        rod: The rod.
        tensions: (..., tendons) in N; with a motor drive, the pulls in m.
        start: (..., n), the coordinates to relax from; by default the unloaded shape.
    """
    inputs = instance("rod", rod, Rod).check_tensions(tensions)
    guesses = rod.rest_shape if start is None else rows("start", start, rod.size)
    q = np.zeros((*batch_of(rod, inputs), rod.size))
    q = np.zeros((*check_batches("start", guesses, q), rod.size)) + guesses
    inputs = np.broadcast_to(inputs, (*q.shape[:-1], rod.tendon_count))
    integrators = [Integrator(member, 1.0, 1) for member in rod.members or [rod]]
    for index, integrator in each_member(q.shape[:-1], integrators):
        q[index] = integrator.rest(inputs[index], q[index])[rod.layout.coordinates]
    return q


def batch_of(rod: Rod, inputs: Array) -> tuple[int, ...]:
    """Return the batch dimensions of inputs (..., tendons), with that of the rod's arms."""
    return np.broadcast_shapes(inputs.shape[:-1], (len(rod.members),) if rod.members else ())


def each_member(
    batch: tuple[int, ...], integrators: list[Integrator]
) -> Iterator[tuple[tuple[int, ...], Integrator]]:
    """Yield each index of a batch with the integrator of its arm."""
    for index in np.ndindex(batch):
        yield index, integrators[index[-1] % len(integrators) if index else 0]
