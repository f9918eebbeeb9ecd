"""The last fifth of the data, which tests a fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

Progress = Callable[[str, float], object]

HELD_OUT = 0.2
_LEAD = 1000  # steps before the held-out part, in which a run forgets its start
_MAX_STEPS = 6000  # that are scored


def held_out(episodes: Sequence[Episode]) -> list[Array]:
    """Return, for each episode, which marker samples are kept back: the last fifth of the tips."""
    counts = np.cumsum(np.concatenate([np.isfinite(e.markers[:, -1, 0]) for e in episodes]))
    cuts = np.cumsum([len(episode.marker_times) for episode in episodes])[:-1]
    return np.split(counts > (1 - HELD_OUT) * counts[-1], cuts)


def before_held_out(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes without the part that is kept back."""
    parts = []
    for episode, kept_back in zip(episodes, held_out(episodes), strict=True):
        if (~kept_back).sum() >= 2:
            times, markers = episode.marker_times[~kept_back], episode.markers[~kept_back]
            rows = slice(max(2, np.searchsorted(episode.times, times[-1], side="right")))
            part = replace(episode, times=episode.times[rows], inputs=episode.inputs[rows])
            parts.append(replace(part, marker_times=times, markers=markers))
    return parts


def held_out_errors(model: BackboneModel, episodes: Sequence[Episode]) -> Array:
    """Return the tip's errors (samples, 3) in m in free runs through the part that is kept back."""
    errors, left = [], _MAX_STEPS * model.time_step
    for episode, kept_back in zip(episodes, held_out(episodes), strict=True):
        kept_back = kept_back & np.isfinite(episode.markers[:, -1, 0])
        if kept_back.any() and left > 0:
            first = episode.marker_times[kept_back][0]
            kept_back &= episode.marker_times <= first + left
            at = episode.marker_times[kept_back]
            start, end = np.searchsorted(episode.times, [first - _LEAD * model.time_step, at[-1]])
            rows = slice(max(start - 1, 0), end + 2)
            tips = model.predict(episode.times[rows], episode.inputs[rows], at)[:, -1]
            errors.append(tips - episode.markers[kept_back, -1])
            left -= at[-1] - first
    if not errors:
        raise InputError("the tip is not seen in the last fifth of the data, which tests the fit")
    return np.concatenate(errors)


def second_moment(errors: Array) -> Array:
    """Return the mean of e e' (3, 3) over the rows of errors (samples, 3) that are not NaN."""
    seen = errors[np.isfinite(errors[:, 0])]
    return seen.T @ seen / len(seen)
