"""Carrying a rod's state and its learnt force over to a finer mesh."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from softbot_models.common import Array
from softbot_models.rod.mechanics import Rod


def carried_over(rod: Rod, state: Array, fine: Rod) -> tuple[Rod, Array]:
    """Return the fine rod with the coarse one's learnt force, and the same state in its layout.

    Both meshes have orthonormal shapes, and the fine ones span the coarse ones. So with P the
    integral of their products, q_fine = P q, q = P' q_fine, and a force f becomes P f.

    Args:
        rod: The coarse rod, without a carrier.
        state: (rod.layout.size,).
        fine: Of the same arm, with at least those elements and shapes. A carrier starts at rest.
    """
    mesh, lift = fine.mesh, np.zeros((fine.size, rod.size))
    weighted = mesh.shapes(mesh.nodes) * mesh.weights[:, None, None]
    lift[: mesh.size] = np.tensordot(weighted, rod.mesh.shapes(mesh.nodes), ([0, 1], [0, 1]))
    motion = scipy.linalg.block_diag(lift, lift, np.eye(rod.tendon_count))
    if rod.learnt is not None:
        learnt = np.column_stack([rod.learnt[:, :-1] @ motion.T, rod.learnt[:, -1]])
        fine = fine.varied(rod.arm, lift @ learnt)
    refined = np.zeros(fine.layout.size)
    refined[: len(motion)] = motion @ state[: rod.layout.inputs.stop]
    for tendon in range(rod.tendon_count if rod.arm.friction else 0):
        old, new = rod.routing.owners == tendon, fine.routing.owners == tendon
        refined[fine.layout.tensions][new] = np.interp(
            _span_middles(fine)[: new.sum()],
            _span_middles(rod)[: old.sum()],
            state[rod.layout.tensions][old],
        )
    for name in rod.elements:
        own = state[rod.layout[name]].reshape(-1, rod.size)
        refined[fine.layout[name]] = (own @ lift[: mesh.size].T).ravel()
    return fine, refined


def _span_middles(rod: Rod) -> Array:
    lengths = rod.tendons.spans[:, 0]
    return np.cumsum(lengths) - lengths / 2
