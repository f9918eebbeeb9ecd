"""Putting an episode's inputs and markers, each sampled at its own times, on common rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from softbot_models.common import Array
from softbot_models.recordings.episode import Episode

SAME_TIME = 0.999e-3  # s; just under 1 ms, so that samples at 1 kHz stay apart


def on_common_rows(episode: Episode) -> tuple[Episode, Counter[str]]:
    """Return the episode with a row for each time that was sampled, and what that left out.

    Times within 1 ms of a row's first are one row, which takes its first input's time and the
    latest values. Inputs are held, and a marker that was not seen at a row's time is NaN.
    Markers are left out where no input is known: before the first, and from one usual interval
    after the last, or after the start of a gap. So a gap in the inputs stays a gap.

    Args:
        episode: Inputs and markers, each with their own times.

    Returns:
        The episode, and the number of samples that were left out for each reason.
    """
    known, left_out = _with_known_inputs(episode)
    marker_times, markers = episode.marker_times[known], episode.markers[known]
    times = _row_starts(np.union1d(episode.times, marker_times))
    input_rows, marker_rows = (
        np.searchsorted(times, each, side="right") - 1 for each in (episode.times, marker_times)
    )
    rows, first = np.unique(input_rows, return_index=True)
    times[rows] = episode.times[first]
    held = np.maximum(np.searchsorted(input_rows, np.arange(len(times)), side="right") - 1, 0)
    points = np.full((len(times), *markers.shape[1:]), np.nan)
    replaced = np.zeros(len(markers), dtype=bool)
    for index, path in enumerate(markers.swapaxes(0, 1)):
        seen = np.flatnonzero(np.isfinite(path[:, 0]))
        latest = np.diff(marker_rows[seen], append=len(times)) > 0
        points[marker_rows[seen[latest]], index] = path[seen[latest]]
        replaced[seen[~latest]] = True
    left_out["samples of inputs that another followed within 1 ms"] = len(input_rows) - len(rows)
    left_out["samples of markers that another followed within 1 ms"] = int(replaced.sum())
    inputs = episode.inputs[held]
    merged = replace(episode, times=times, inputs=inputs, marker_times=times, markers=points)
    return merged, +left_out


def _with_known_inputs(episode: Episode) -> tuple[Array, Counter[str]]:
    """Return which samples of markers have an input to hold, and why the others have none."""
    spans = np.array([part.times[[0, -1]] for part in episode.split_at_gaps()])
    usual = np.median(np.diff(episode.times)) if len(episode.times) > 1 else 0.0
    part = np.searchsorted(spans[:, 0] - SAME_TIME, episode.marker_times, side="left") - 1
    known = (part >= 0) & (episode.marker_times < spans[part, 1] + usual + SAME_TIME)
    lost = part[~known & np.isfinite(episode.markers).any(axis=(1, 2))]
    early, late = int((lost < 0).sum()), int((lost == len(spans) - 1).sum())
    return known, Counter(
        {
            "samples of markers before the first input": early,
            "samples of markers in a gap of the inputs": len(lost) - early - late,
            "samples of markers after the last input": late,
        }
    )


def _row_starts(times: Array) -> Array:
    starts = [times[0]]
    for time in times.tolist():
        if time - starts[-1] >= SAME_TIME:
            starts.append(time)
    return np.array(starts)
