"""A first guess of the capture frame, the lag and the stiffness, from static shapes alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.preparation import RECORD_INSTEAD, spread_over_motion
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Rod, equilibrium

MAX_LAG = 0.5  # s, either way
_SHAPES = 100
_STIFFNESSES = (0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8)


class Alignment(NamedTuple):
    """What brings the described arm, at rest, nearest to the markers."""

    capture_from_base: Array
    lag: float
    stiffness: float  # times the description's


def align(arm: Arm, episodes: Sequence[Episode], arc_lengths: Array) -> Alignment:
    """Scan lags and stiffnesses, with the best rigid motion for each pair."""
    rod = Rod(arm, shapes=3)
    picks = spread_over_motion(episodes, _SHAPES)
    tensions = np.vstack([e.inputs[rows] for e, rows in zip(episodes, picks, strict=True)])
    lags = np.linspace(-MAX_LAG, MAX_LAG, 101)
    parts = [
        e.markers_at(e.times[rows] + lags[:, None]) for e, rows in zip(episodes, picks, strict=True)
    ]
    measured = np.concatenate(parts, axis=1).reshape(len(lags), -1, 3)
    seen = np.isfinite(measured[..., 0])
    trials = []
    for stiffness in _STIFFNESSES:
        try:
            shapes = equilibrium(rod, tensions / stiffness)
        except InputError:
            continue
        points = rod.stations(arc_lengths).positions(shapes).reshape(-1, 3)
        for lag, markers, rows in zip(lags, measured, seen, strict=True):
            if rows.sum() >= max(10, 0.5 * seen.sum(axis=1).max()):
                transform, error = rigid_fit(points[rows], markers[rows])
                # A mild preference for no lag, because a short recording can hardly tell.
                trials.append((error * (1 + abs(lag)), Alignment(transform, float(lag), stiffness)))
    if not trials:
        raise InputError(f"too few markers are seen while the tensions change. {RECORD_INSTEAD}")
    return min(trials, key=lambda trial: trial[0])[1]


def rigid_fit(points: Array, targets: Array) -> tuple[Array, float]:
    """Return the 4 x 4 motion that takes points nearest to targets, and the mean distance left."""
    centre, goal = points.mean(axis=0), targets.mean(axis=0)
    left, _, right = np.linalg.svd((targets - goal).T @ (points - centre))
    turn = left * [1, 1, np.linalg.det(left @ right)] @ right
    transform = np.eye(4)
    transform[:3] = np.column_stack([turn, goal - turn @ centre])
    return transform, float(
        np.linalg.norm((points - centre) @ turn.T + goal - targets, axis=1).mean()
    )
