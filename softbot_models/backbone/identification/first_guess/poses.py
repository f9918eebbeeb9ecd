"""A few poses that stand for recordings of any size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.preparation import RECORD_INSTEAD, spread_over_motion
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

MAX_LAG = 0.5  # s, either way
_LAGS = np.arange(-50, 51) * MAX_LAG / 50
_COUNT = 80
_CHOICE = 4  # moments, of which the one with the steadiest inputs becomes a pose
_WINDOW = np.linspace(-0.25, 0.25, 21)  # s around a moment, over which a swing averages out
_WEIGHTS = np.hanning(len(_WINDOW) + 2)[1:-1]


class Poses(NamedTuple):
    """Inputs, and the markers that were seen under them."""

    inputs: Array  # (poses, tendons)
    markers: Array  # (poses, markers, 3) m in the capture frame; NaN where hidden

    def fewer(self, count: int) -> Poses:
        """Return up to so many of the poses, evenly spread."""
        stride = -(-len(self.inputs) // count)
        return Poses(self.inputs[::stride], self.markers[::stride])


def marker_spread(markers: Array) -> float:
    """Return the mean distance (m) of markers (samples, markers, 3) from their medians.

    Outliers are clipped.
    """
    markers = markers[:, np.isfinite(markers[..., 0]).any(axis=0)]
    distances = np.linalg.norm(markers - np.nanmedian(markers, axis=0), axis=-1)
    return max(float(np.nanmean(np.minimum(distances, np.nanpercentile(distances, 95)))), 1e-12)


def pick_poses(episodes: Sequence[Episode], settled: bool) -> tuple[Poses, float]:
    """Return poses spread over prepared episodes, and the markers' lag (s).

    A pose of a moving arm is a mean over half a second. The lag is the one at which the markers
    are most nearly a linear function of the inputs, so no fault of the drawing misleads it.
    """
    if settled:
        return _settled(episodes), 0.0
    inputs, markers = _moving(episodes, _LAGS, 1)
    counts = np.isfinite(markers[..., 0]).sum(axis=(1, 2))
    usable = np.flatnonzero(counts >= max(4, 0.5 * counts.max()))
    if not len(usable):
        raise InputError(f"too few markers are seen while the inputs change. {RECORD_INSTEAD}")
    # A mild preference for no lag, because a short recording can hardly tell.
    best = min(usable, key=lambda i: _unexplained(inputs, markers[i]) * (1 + abs(_LAGS[i])))
    steady, seen = _moving(episodes, _LAGS[[best]], _CHOICE)
    if np.isfinite(seen[..., 0]).sum() < 0.5 * counts[best]:
        return Poses(inputs, markers[best]), float(_LAGS[best])
    return Poses(steady, seen[0]), float(_LAGS[best])


def _settled(episodes: Sequence[Episode]) -> Poses:
    markers = np.concatenate([episode.markers for episode in episodes])
    rows = np.flatnonzero(np.isfinite(markers[..., 0]).any(axis=1))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _COUNT)).astype(int)]
    return Poses(np.vstack([episode.inputs for episode in episodes])[rows], markers[rows])


def _moving(episodes: Sequence[Episode], lags: Array, choice: int) -> tuple[Array, Array]:
    """Return inputs (poses, tendons), and markers (lags, poses, markers, 3) for each lag."""
    inputs, markers = [], []
    for episode, rows in zip(episodes, spread_over_motion(episodes, _COUNT * choice), strict=True):
        if not len(rows):
            continue
        times = episode.times[rows, None] + _WINDOW
        held = episode.inputs[np.maximum(np.searchsorted(episode.times, times, "right") - 1, 0)]
        unrest = held.var(axis=1).sum(axis=1)
        kept = [i + unrest[i : i + choice].argmin() for i in range(0, len(rows), choice)]
        inputs.append(np.average(held[kept], axis=1, weights=_WEIGHTS))
        around = episode.markers_at(times[kept] + lags[:, None, None])
        markers.append(np.average(around, axis=2, weights=_WEIGHTS))
    return np.vstack(inputs), np.concatenate(markers, axis=1)


def _unexplained(inputs: Array, markers: Array) -> float:
    """Return the mean distance (m) of markers from their best affine function of the inputs."""
    terms = np.column_stack([inputs / np.abs(inputs).max(initial=1e-30), np.ones(len(inputs))])
    distances = []
    for path in markers.swapaxes(0, 1):
        seen = np.isfinite(path[:, 0])
        if seen.any():
            fitted = terms[seen] @ np.linalg.lstsq(terms[seen], path[seen], rcond=None)[0]
            distances.append(np.linalg.norm(fitted - path[seen], axis=1))
    return float(np.concatenate(distances).mean())
