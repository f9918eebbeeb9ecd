"""The rod at rest."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod.mechanics import Rod, check_batches
from softbot_models.values import instance, rows

_PROBE = 1e-6
_MAX_TURN = 0.4  # rad in one iteration
_ITERATIONS = 300


def tangent_stiffness(rod: Rod, q: Array, tensions: Array) -> tuple[Array, Array]:
    """Return the imbalance r at q and the tangent stiffness -dr/dq."""
    probes = np.vstack([np.zeros(rod.size), _PROBE * np.eye(rod.size)])
    imbalance = rod.imbalance(q + probes.reshape(-1, *[1] * (q.ndim - 1), rod.size), tensions)
    return imbalance[0], np.moveaxis(imbalance[0] - imbalance[1:], 0, -1) / _PROBE


def equilibrium(rod: Rod, tensions: Array, start: Array | None = None) -> Array:
    """Return the coordinates q at rest under tensions (..., tendons) in N.

    Newton steps, shortened and kept downhill, relax the rod from ``start`` or from straight.
    Where there are several equilibria, this is the one that a heavily damped rod creeps to.
    """
    tensions = instance("rod", rod, Rod).check_tensions(tensions)
    elastic = np.abs(rod.stiffness(tensions))
    q = np.zeros(elastic.shape)
    if start is not None:
        start = rows("start", start, rod.size)
        check_batches("start", start, q)
        q = q + start
    scale = 1 / np.sqrt(elastic)
    for _ in range(_ITERATIONS):
        imbalance, stiffness = tangent_stiffness(rod, q, tensions)
        if not np.isfinite(stiffness).all():
            break
        stiffness *= scale[..., :, None] * scale[..., None, :]
        softest = np.linalg.eigvals(stiffness).real.min(axis=-1)[..., None, None]
        stiffness += np.where(softest < 1e-3, 0.05 - softest, 0.0) * np.eye(rod.size)
        step = scale * np.linalg.solve(stiffness, (scale * imbalance)[..., None])[..., 0]
        turn = np.linalg.norm(step, axis=-1, keepdims=True) * np.sqrt(rod.length)
        q = q + step * (_MAX_TURN / np.maximum(turn, _MAX_TURN))
        if turn.max() < 1e-9:
            return q
    raise InputError(
        f"the arm finds no rest under tensions of up to {np.abs(tensions).max(initial=0):g} N; "
        "check the units of the tensions and of the arm's description"
    )
