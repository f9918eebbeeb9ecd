"""The parts of the recordings that a fit simulates, each from a start of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.preparation import spread_over_motion
from softbot_models.backbone.sampling import mean_inputs
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

_MAX_MARKERS = 12_000  # seen markers in all the stretches


class Stretch(NamedTuple):
    """Rows of inputs, and the markers that were seen meanwhile."""

    inputs: Array  # (rows, tendons), each held for a step; or those of settled poses
    times: Array  # (samples,) of the markers: s from the start, or the rows of settled poses
    markers: Array  # (samples, markers, 3)


def of_motion(
    episodes: Sequence[Episode], lag: float, step: float, steps: int, count: int, lead: int = 0
) -> list[Stretch]:
    """Return up to ``count`` stretches that do not overlap, where the arm moves most.

    Args:
        episodes: Recordings of motion.
        lag: In s, by which the markers trail the inputs.
        step: In s.
        steps: The length of a stretch.
        count: The greatest number of stretches.
        lead: Steps before each stretch, in which high modes and friction forget the start.
    """
    steps = max(3, min(steps, int(np.ceil(max(e.duration for e in episodes) / step))))
    length, stretches = steps * step, []
    stride = -(-steps * count * episodes[0].markers.shape[1] // _MAX_MARKERS)
    everything = sum(np.ceil(e.duration / length - 0.05) for e in episodes) <= count
    for episode, rows in zip(episodes, spread_over_motion(episodes, count), strict=True):
        times, covered = episode.times, -np.inf
        tiles = np.floor((times[rows] - times[0]) / length)
        if everything:
            tiles = np.arange(np.ceil(episode.duration / length - 0.05))
        since, seen = episode.marker_times - lag, np.isfinite(episode.markers[..., 0]).any(axis=1)
        for tile in np.unique(tiles):
            first = max(times[0], min(times[0] + tile * length, times[-1] - length), covered)
            covered = min(first + length, times[-1])
            inside = np.flatnonzero(seen & (since >= first) & (since < covered))
            slots = np.floor((since[inside] - first) / (stride * step) + 1e-6)
            inside = inside[np.unique(slots, return_index=True)[1]]
            if len(inside) >= 3:
                start = max(times[0], first - lead * step)
                edges = start + step * np.arange(np.ceil((covered - start) / step - 1e-6) + 2)
                inputs = mean_inputs(times, episode.inputs, edges[:-1], edges[1:])
                marker_times = episode.marker_times[inside] - start
                stretches.append(Stretch(inputs, marker_times, episode.markers[inside]))
    if not stretches:
        raise InputError("the markers are too sparse to follow the arm's swing; record them faster")
    return stretches


def of_poses(episodes: Sequence[Episode], most: int, piece: int) -> list[Stretch]:
    """Return stretches of settled poses: all of them, or ``most`` rows in even pieces."""
    total = sum(len(episode.times) for episode in episodes)
    spans = [(e, 0, len(e.times)) for e in episodes]
    if total > most:
        spans = [(e, a, min(a + piece, b)) for e, _, b in spans for a in range(0, b, piece)]
        count = max(1, round(len(spans) * most / total))
        spans = [spans[int((index + 0.5) * len(spans) / count)] for index in range(count)]
    stretches = []
    for episode, first, end in spans:
        start = max(0, first - 3)  # friction forgets its start within a few poses
        rows = first + np.flatnonzero(np.isfinite(episode.markers[first:end, :, 0]).any(axis=1))
        inputs = episode.inputs[start:end]
        if len(rows):
            stretches.append(Stretch(inputs, rows - start, episode.markers[rows]))
    return stretches
