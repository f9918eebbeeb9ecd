"""The part of the recordings on which a refresh is fitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.recordings import Episode

_MAX_STEPS = 6000  # that are simulated for each trial
_MAX_POSES = 300
_MAX_SAMPLES = 1000  # neighbouring samples say much the same
_STILL = 0.015  # of the tip's spread: its RMS motion at the start of a run from rest
_FIRST = 0.1  # s, that start
_MOST_SKIPPED = 0.2  # of an episode that starts in motion


def fitted_samples(model: BackboneModel, episodes: Sequence[Episode]) -> list[Episode]:
    """Return the end of the recordings, with the samples of markers that are worth fitting.

    A model starts at rest. Where the arm does not, the markers count once that is forgotten.
    """
    parts: list[Episode] = []
    left: float = (
        _MAX_POSES
        if model.settled
        else _MAX_STEPS * model.time_step / model.system.relative_cost**0.5
    )
    for episode in reversed(episodes):
        clock = np.arange(len(episode.times)) if model.settled else episode.times
        rows = clock >= clock[-1] - left
        if rows.sum() < 2:
            continue
        left -= np.ptp(clock)
        times, stamps = episode.times[rows], episode.marker_times
        start = times[0]
        if not model.settled and not (rows.all() and _starts_at_rest(episode)):
            start += min(model.settling_time, _MOST_SKIPPED * np.ptp(times))
        kept = (stamps >= start) & (stamps <= times[-1]) & np.isfinite(episode.markers).any((1, 2))
        part = replace(episode, times=times, inputs=episode.inputs[rows])
        parts.insert(0, replace(part, marker_times=stamps[kept], markers=episode.markers[kept]))
    thin = slice(None, None, sum(len(part.markers) for part in parts) // _MAX_SAMPLES + 1)
    return [replace(p, marker_times=p.marker_times[thin], markers=p.markers[thin]) for p in parts]


def _starts_at_rest(episode: Episode) -> bool:
    seen = np.isfinite(episode.markers[:, -1, 0])
    tips = episode.markers[seen, -1]
    first = tips[episode.marker_times[seen] <= episode.times[0] + _FIRST]
    return len(first) > 1 and first.var(axis=0).sum() < _STILL**2 * tips.var(axis=0).sum()
