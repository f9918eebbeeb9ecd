"""Quaternions x, y, z, w as drivers send them: unfilled, empty, or not of unit length."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from softbot_models.common import Array

NO_TURN = (math.nan,) * 4
_ROUNDING = 1e-4  # of a length; within it, a quaternion keeps its digits
_LENGTHS = (1e-3, 1e6)  # between which one is meant, since some drivers send raw counts


def unit_turns(values: Sequence[float]) -> list[float]:
    """Return one message's quaternions with unit length, or nothing if none is an orientation.

    Args:
        values: x, y, z, w of each body. One that is not finite, all zero, or exactly the identity,
            as in a message whose orientation nobody filled, becomes NaN.
    """
    turns: list[float] = []
    found = False
    for at in range(0, len(values), 4):
        turn = values[at : at + 4]
        length = math.hypot(*turn)
        if not (_LENGTHS[0] < length < _LENGTHS[1] and any(turn[:3])):
            turns += NO_TURN
            continue
        turns += turn if abs(length - 1) < _ROUNDING else [part / length for part in turn]
        found = True
    return turns if found else []


def recorded_turns(values: Array) -> Array:
    """Do as ``unit_turns`` for (samples, 4 bodies), but keep the identity of a body that turns."""
    turns = values.reshape(len(values), values.shape[1] // 4, 4)
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(turns, axis=2)
    known = (lengths > _LENGTHS[0]) & (lengths < _LENGTHS[1])
    known &= (known & turns[..., :3].any(axis=2)).any(axis=0)
    lengths = np.where(np.abs(lengths - 1) < _ROUNDING, 1.0, lengths)
    return (turns / np.where(known, lengths, np.nan)[..., None]).reshape(values.shape)
