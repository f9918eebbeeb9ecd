"""Checking recordings before a fit, and removing capture glitches."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import median_filter, percentile_filter, uniform_filter1d

from softbot_models.backbone.sampling import interpolated_inputs
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

MIN_SAMPLES = 50
MIN_POSES = 12
_SLOWEST = 0.5  # s between marker samples that can still show dynamics
_TRY_SETTLED = "If each row is a pose at rest under its own inputs, fit with --settled."
RECORD_INSTEAD = (
    "Record 10 s or more in which every tendon moves the arm through its range; "
    "`softbot excite` writes such a script."
)


def prepare(episodes: Sequence[Episode]) -> tuple[list[Episode], int]:
    """Return the usable episodes, split at gaps and without glitches, and the glitches' count."""
    seen = [_without_empty_rows(episode) for episode in _with_markers(episodes)]
    sign = _sign_of_settled(seen)
    hint = f"The data looks like settled poses: {sign}. {_TRY_SETTLED}" if sign else ""
    parts = [part for episode in seen for part in episode.split_at_gaps()]
    parts = [part for part in parts if len(part.marker_times) >= 10 and part.duration > 0]
    cleaned = [replace(part, markers=_without_glitches(part)) for part in parts]
    tips = sum(int(np.isfinite(part.markers[:, -1, 0]).sum()) for part in cleaned)
    if tips < MIN_SAMPLES:
        raise InputError(
            f"the last marker is seen in {tips} usable samples, and a fit needs {MIN_SAMPLES}. "
            + (hint or RECORD_INSTEAD)
        )
    interval = sample_interval(cleaned)
    if interval > _SLOWEST:
        raise InputError(
            f"the markers are {interval:g} s apart, too slow to show any dynamics; "
            f"if time is not in seconds, set --time-unit. {_TRY_SETTLED}"
        )
    # Markers that jump from pose to pose would pass for noise.
    noise = 0.0 if hint else marker_noise(cleaned) * np.sqrt(3)
    _check_motion(cleaned, noise, RECORD_INSTEAD)
    if hint:
        warnings.warn(hint, stacklevel=3)
    hidden = [
        sum(int(np.isnan(e.markers[..., 0]).sum()) for e in group) for group in (cleaned, parts)
    ]
    return cleaned, hidden[0] - hidden[1]


def prepare_settled(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes with one sample of markers for each row of inputs, or say what is amiss.

    Every row is kept in its order, also one whose markers are hidden: friction remembers it.
    """
    poses = [episode.as_poses() for episode in _with_markers(episodes)]
    tips = sum(int(np.isfinite(episode.markers[:, -1, 0]).sum()) for episode in poses)
    advice = "Record poses in which every tendon moves the arm through its range."
    if tips < MIN_POSES:
        raise InputError(
            f"the last marker is seen in {tips} poses, and a fit needs {MIN_POSES}. {advice}"
        )
    _check_motion(poses, 0.0, advice)
    return poses


def looks_settled(episodes: Sequence[Episode]) -> bool:
    """Whether the rows are too slow, irregular or far apart to be samples of a motion."""
    return bool(_sign_of_settled([episode for episode in episodes if episode.markers.size]))


def _sign_of_settled(episodes: Sequence[Episode]) -> str:
    """Return what makes the episodes look like settled poses; empty if nothing does."""
    if not any(len(episode.marker_times) > 2 for episode in episodes):
        return ""
    intervals = np.concatenate([np.diff(episode.marker_times) for episode in episodes])
    short, usual, long = np.percentile(intervals, (10, 50, 90))
    if usual > _SLOWEST / 2:
        return f"its rows are {usual:.3g} s apart"
    if long > max(_SLOWEST, 3 * short):
        return f"its rows are {short:.3g} to {long:.3g} s apart"
    held = [
        e.inputs[np.maximum(np.searchsorted(e.times, e.marker_times, side="right") - 1, 0)]
        for e in episodes
    ]
    tips = [episode.markers[np.isfinite(episode.markers[:, -1, 0]), -1] for episode in episodes]
    # Noise as an input jumps too, but the tip of a moving arm does not follow it at once.
    if _jumps(held) and _jumps(tips):
        return "its inputs and markers jump across their range from row to row"
    return ""


def _jumps(series: Sequence[Array]) -> bool:
    """Whether the usual step between rows is over half of the rows' RMS spread."""
    steps = np.concatenate([np.linalg.norm(np.diff(rows, axis=0), axis=1) for rows in series])
    if not len(steps):
        return False
    return bool(np.median(steps) > 0.5 * np.sqrt(np.vstack(series).var(axis=0).sum()) + 1e-12)


def _with_markers(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes that have markers, which must agree in their columns."""
    seen = [episode for episode in episodes if episode.markers.size]
    if not seen:
        raise InputError(
            "the recordings have no markers, and a fit needs them beside the inputs. IMUs, or the"
            " load cells of a motor drive, do instead with --arm and a recording of motion"
        )
    layouts = sorted({(e.inputs.shape[1], e.markers.shape[1]) for e in seen})
    if len(layouts) > 1:
        listed = "; ".join(f"{inputs} inputs and {markers} markers" for inputs, markers in layouts)
        raise InputError(f"the recordings do not match: {listed}")
    return seen


def _without_empty_rows(episode: Episode) -> Episode:
    """Drop the rows between slow markers, which a table of faster inputs has. Keep longer gaps."""
    times, kept = episode.marker_times, np.isfinite(episode.markers[..., 0]).any(axis=1)
    seen = np.concatenate([[-np.inf], times[kept], [np.inf]])
    kept |= np.diff(seen)[np.searchsorted(seen, times) - 1] > _SLOWEST / 2
    return replace(episode, marker_times=times[kept], markers=episode.markers[kept])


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


def _without_glitches(episode: Episode) -> Array:
    """Hide samples that jump away from their neighbours' median for up to five samples."""
    markers, cleaned = episode.markers, episode.markers.copy()
    # At a low rate, a brief swing fills less than half of the window of strides.
    percentile = 50 if sample_interval([episode]) < 0.025 else 75
    for marker in range(markers.shape[1]):
        seen = np.flatnonzero(np.isfinite(markers[:, marker, 0]))
        if len(seen) > 11:
            path = markers[seen, marker]
            jumps = np.linalg.norm(path - median_filter(path, (11, 1), mode="nearest"), axis=1)
            stride = np.linalg.norm(np.diff(path, axis=0), axis=1)
            # At a sharp turn the median cuts the corner by about a step's length.
            fast = percentile_filter(stride, percentile, 21, mode="reflect")
            limit = 0.002 + 6 * np.median(jumps) + 3 * fast
            cleaned[seen[jumps > np.append(limit, limit[-1])], marker] = np.nan
    return cleaned


def _check_motion(episodes: Sequence[Episode], noise: float, advice: str) -> None:
    inputs = np.vstack([episode.inputs for episode in episodes])
    if not np.ptp(inputs, axis=0).any():
        raise InputError(f"the inputs never change, so the data shows nothing. {advice}")
    tips = np.vstack([episode.markers[:, -1] for episode in episodes])
    spread = float(np.sqrt(np.nanvar(tips, axis=0).sum()))
    if spread < max(3 * noise, 2e-4):
        beside = f", beside a noise of {1e3 * noise:.2f} mm" if noise else ""
        raise InputError(
            f"the arm never moved: the tip stays within {1e3 * spread:.2f} mm RMS{beside}. {advice}"
        )


def spread_over_motion(episodes: Sequence[Episode], count: int) -> list[Array]:
    """Return rows of each episode's inputs, ``count`` in all, most where a change is seen."""
    weights = []
    for episode in episodes:
        change = np.abs(np.diff(episode.inputs, axis=0, prepend=episode.inputs[:1])).sum(axis=1)
        second = max(1, min(len(change), round(len(change) / max(episode.duration, 1e-9))))
        change = np.maximum(uniform_filter1d(change, second), 0.0)
        visible = np.ones(len(change))
        if episode.markers.size:
            seen = np.isfinite(episode.markers[..., 0]).mean(axis=1)
            visible = np.interp(episode.times, episode.marker_times, seen, left=0, right=0)
        weights.append((change + 0.3 * change.mean()) * visible + 1e-12)
    total = np.cumsum(np.concatenate(weights))
    rows = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    starts = np.cumsum([0, *map(len, weights)])
    return [rows[(rows >= a) & (rows < b)] - a for a, b in pairwise(starts)]


def rms(errors: Array) -> float:
    """Return the root mean square size of vectors (..., 3), leaving out NaN."""
    return float(np.sqrt(np.nanmean((errors * errors).sum(axis=-1))))
