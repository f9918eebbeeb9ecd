"""Markers that show the model's own shape, but in the wrong place or order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from softbot_models.common import Array

_CLEARLY = 0.05  # of the squared miss, that the right order leaves
_CHANGED = 0.15  # of the miss, that one rigid move must leave of two instants of a swing
_STRETCH = 0.3  # by which the distance between two markers may differ from the model's


class Finding(NamedTuple):
    """What is wrong with the markers."""

    text: str
    markers: Array | None = None  # (markers, 3), put right; None if they are to be set aside


def find_fault(predicted: Array, measured: Array, tolerance: float, rigid: float) -> Finding | None:
    """Return the fault that explains why markers miss the model, if it is a usual one.

    Args:
        predicted: (markers, 3) in m.
        measured: The same; NaN where hidden.
        tolerance: In m, by which right markers miss the model.
        rigid: The share of the miss that a rigid move may leave, to count as its cause.
    """
    seen = np.flatnonzero(np.isfinite(measured[:, 0]))
    squares = np.square(measured[seen, None] - predicted).sum(axis=-1)
    own, nearest = squares[range(len(seen)), seen].mean(), squares.argmin(axis=1)
    if len(set(nearest)) == len(seen) > 1 and squares.min(axis=1).mean() < _CLEARLY * own:
        ordered = np.full_like(measured, np.nan)
        ordered[nearest] = measured[seen]
        names = " and ".join(str(index + 1) for index in seen[nearest != seen])
        return Finding(f"markers {names} are out of order, and were put right", ordered)
    if len(seen) < 3:
        return None
    if _left_by_rigid_move(predicted[seen], measured[seen]) < min(rigid**2 * own, 4 * tolerance**2):
        return Finding(
            f"the markers show the arm's shape, but {1e3 * own**0.5:.0f} mm away, so they are set"
            " aside; if the cameras or the base have moved, run `softbot align`"
        )
    return None


def is_swing(earlier: Array, now: Array, arc_lengths: Array, tolerance: float) -> bool:
    """Return whether what looked like a moved frame is motion that the model lacks.

    At one instant a swing can pass for a rigid move. But it leaves the base in place, and no one
    rigid move serves for two instants.

    Args:
        earlier: (2, markers, 3) in m, predicted and measured; NaN where hidden.
        now: The same, later.
        arc_lengths: (markers,) in m.
        tolerance: In m, by which right markers miss the model.
    """
    misses = np.linalg.norm(now[1] - now[0], axis=1)
    seen = np.flatnonzero(np.isfinite(misses))
    if len(seen) < 2:
        return False
    first, last = seen[[0, -1]]
    if (misses[first] - tolerance) * arc_lengths[last] > misses[last] * arc_lengths[first]:
        return False
    both = np.concatenate([earlier, now], axis=1)
    predicted, measured = both[:, np.isfinite(both[1, :, 0])]
    own = np.square(measured - predicted).sum(axis=1).mean()
    return _left_by_rigid_move(predicted, measured) > max(_CHANGED**2 * own, 4 * tolerance**2)


def evenly_stretched(predicted: Array, measured: Array, tolerance: float) -> bool:
    """Return whether most neighbouring markers are as far apart as in the model."""
    ours, theirs = (np.linalg.norm(np.diff(p, axis=0), axis=1) for p in (predicted, measured))
    wrong = np.abs(theirs - ours) > _STRETCH * ours + 3 * tolerance
    return bool(2 * wrong.sum() <= np.isfinite(theirs).sum())


def _left_by_rigid_move(predicted: Array, measured: Array) -> float:
    """Return the mean squared distance (m^2) of points (n, 3) after the best rigid move."""
    first, second = (points - points.mean(axis=0) for points in (predicted, measured))
    gains = np.linalg.svd(first.T @ second, compute_uv=False)
    return float(np.square(first).sum() + np.square(second).sum() - 2 * gains.sum()) / len(first)
