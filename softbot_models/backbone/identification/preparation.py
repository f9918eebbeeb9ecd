"""Checking recordings before a fit, and removing capture glitches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import median_filter, uniform_filter1d

from softbot_models.backbone.sampling import interpolated_inputs
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

MIN_SAMPLES = 50
HELD_OUT = 0.2
RECORD_INSTEAD = (
    "Record 10 s or more in which every tendon moves the arm through its range; "
    "`softbot excite` writes such a script."
)


def prepare(episodes: Sequence[Episode]) -> tuple[list[Episode], int]:
    """Return the usable episodes, split at gaps and without glitches, and the glitches' count."""
    seen = [episode for episode in episodes if episode.markers.size]
    if not seen:
        raise InputError("the recordings have no markers, and a fit needs them beside the inputs")
    layouts = sorted({(e.inputs.shape[1], e.markers.shape[1]) for e in seen})
    if len(layouts) > 1:
        listed = "; ".join(f"{inputs} inputs and {markers} markers" for inputs, markers in layouts)
        raise InputError(f"the recordings do not match: {listed}")
    parts = [part for episode in seen for part in episode.split_at_gaps()]
    parts = [part for part in parts if len(part.marker_times) >= 10 and part.duration > 0]
    cleaned = [replace(part, markers=_without_glitches(part.markers)) for part in parts]
    tips = sum(int(np.isfinite(part.markers[:, -1, 0]).sum()) for part in cleaned)
    if tips < MIN_SAMPLES:
        raise InputError(
            f"the last marker is seen in {tips} usable samples, and a fit needs {MIN_SAMPLES}. "
            + RECORD_INSTEAD
        )
    interval = sample_interval(cleaned)
    if interval > 0.5:
        raise InputError(
            f"the markers are {interval:g} s apart, too slow to show any dynamics; "
            "if time is not in seconds, set --time-unit"
        )
    _check_motion(cleaned)
    hidden = [
        sum(int(np.isnan(e.markers[..., 0]).sum()) for e in group) for group in (cleaned, parts)
    ]
    return cleaned, hidden[0] - hidden[1]


def sample_interval(episodes: Sequence[Episode]) -> float:
    """Return the usual time (s) between marker samples."""
    intervals = np.concatenate([np.diff(episode.marker_times) for episode in episodes])
    return float(np.median(intervals[intervals > 0])) if intervals.any() else np.inf


def marker_noise(episodes: Sequence[Episode]) -> float:
    """Return the markers' noise (m on each axis), from differences that remove smooth motion."""
    rough = np.concatenate([np.diff(episode.markers, 4, axis=0).ravel() for episode in episodes])
    rough = np.abs(rough[np.isfinite(rough)])
    return max(1.4826 * float(np.median(rough)) / np.sqrt(70), 1e-6) if len(rough) else 1e-3


def upsampled(episode: Episode, step: float) -> Episode:
    """Return the episode with its inputs on a cubic spline, at least once in each step (s).

    Straight lines between the samples would weaken the inputs near the arm's resonance.
    """
    times = interpolated_inputs(episode.times, episode.inputs, step)[0]
    knots, rows = np.unique(episode.times, return_index=True)
    return replace(episode, times=times, inputs=CubicSpline(knots, episode.inputs[rows])(times))


def held_out(episodes: Sequence[Episode]) -> list[Array]:
    """Return, for each episode, which marker samples are kept back: the last fifth of the tips."""
    counts = np.cumsum(np.concatenate([np.isfinite(e.markers[:, -1, 0]) for e in episodes]))
    cuts = np.cumsum([len(episode.marker_times) for episode in episodes])[:-1]
    return np.split(counts > (1 - HELD_OUT) * counts[-1], cuts)


def _without_glitches(markers: Array) -> Array:
    """Hide samples that jump away from their neighbours' median for up to five samples."""
    cleaned = markers.copy()
    for marker in range(markers.shape[1]):
        seen = np.flatnonzero(np.isfinite(markers[:, marker, 0]))
        if len(seen) > 11:
            path = markers[seen, marker]
            jumps = np.linalg.norm(path - median_filter(path, (11, 1), mode="nearest"), axis=1)
            stride = np.linalg.norm(np.diff(path, axis=0), axis=1)
            # At a sharp turn the median cuts the corner by about a step's length.
            limit = 0.002 + 6 * np.median(jumps) + 3 * median_filter(stride, 21, mode="reflect")
            cleaned[seen[jumps > np.append(limit, limit[-1])], marker] = np.nan
    return cleaned


def _check_motion(episodes: Sequence[Episode]) -> None:
    inputs = np.vstack([episode.inputs for episode in episodes])
    if not np.ptp(inputs, axis=0).any():
        raise InputError(f"the inputs never change, so the data shows nothing. {RECORD_INSTEAD}")
    tips = np.vstack([episode.markers[:, -1] for episode in episodes])
    spread = float(np.sqrt(np.nanvar(tips, axis=0).sum()))
    noise = marker_noise(episodes) * np.sqrt(3)
    if spread < max(3 * noise, 2e-4):
        raise InputError(
            f"the arm never moved: the tip stays within {1e3 * spread:.2f} mm RMS, beside a "
            f"noise of {1e3 * noise:.2f} mm. {RECORD_INSTEAD}"
        )


def before_held_out(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes without the part that is kept back."""
    parts = []
    for episode, kept_back in zip(episodes, held_out(episodes), strict=True):
        if (~kept_back).sum() >= 2:
            times, markers = episode.marker_times[~kept_back], episode.markers[~kept_back]
            rows = slice(max(2, np.searchsorted(episode.times, times[-1], side="right")))
            parts.append(Episode(episode.times[rows], episode.inputs[rows], times, markers))
    return parts


def spread_over_motion(episodes: Sequence[Episode], count: int) -> list[Array]:
    """Return rows of each episode's inputs, ``count`` in all, most where markers see a change."""
    weights = []
    for episode in episodes:
        change = np.abs(np.diff(episode.inputs, axis=0, prepend=episode.inputs[:1])).sum(axis=1)
        second = max(1, min(len(change), round(len(change) / max(episode.duration, 1e-9))))
        change = np.maximum(uniform_filter1d(change, second), 0.0)
        seen = np.isfinite(episode.markers[..., 0]).mean(axis=1)
        visible = np.interp(episode.times, episode.marker_times, seen, left=0, right=0)
        weights.append((change + 0.3 * change.mean()) * visible + 1e-12)
    total = np.cumsum(np.concatenate(weights))
    rows = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    starts = np.cumsum([0, *map(len, weights)])
    return [rows[(rows >= a) & (rows < b)] - a for a, b in pairwise(starts)]


def robust_weights(errors: Array, scale: float) -> tuple[Array, float]:
    """Return Cauchy weights of markers' errors (..., 3), 0 where hidden, and the summed loss."""
    squares = (errors * errors).sum(axis=-1) / scale**2
    seen = np.isfinite(squares)
    return np.where(seen, 1 / (1 + squares), 0.0), scale**2 * float(np.log1p(squares[seen]).sum())
