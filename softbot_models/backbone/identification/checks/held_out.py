"""The last fifth of the data, which tests a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

HELD_OUT = 0.2
_LEAD = 1000  # steps before the held-out part, in which a run forgets its start
_MAX_STEPS = 6000  # that are scored
_EARLIER = 0.25  # s, about the time in which an arm's swing and its drive's lag show
_VARIED = 0.08  # the least ratio of the spreads in ``is_varied``


def held_out(episodes: Sequence[Episode]) -> list[Array]:
    """Return, for each episode, which marker samples are kept back: the last fifth of the tips.

    Where there are no markers, each of the ``marker_times`` counts.
    """
    counts = np.cumsum(np.concatenate([_tip_is_seen(episode) for episode in episodes]))
    cuts = np.cumsum([len(episode.marker_times) for episode in episodes])[:-1]
    return np.split(counts > (1 - HELD_OUT) * counts[-1], cuts)


def _tip_is_seen(episode: Episode) -> Array:
    return np.asarray(np.isfinite(episode.markers[:, -1:, 0]).all(axis=1))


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


def tip_spread(episodes: Sequence[Episode]) -> float:
    """Return the RMS distance (m) of the last marker from its mean place."""
    tips = np.vstack([episode.markers[:, -1] for episode in episodes])
    return float(np.sqrt(np.nanvar(tips, axis=0).sum()))


def is_varied(episodes: Sequence[Episode]) -> bool:
    """Return whether the motion is so varied that its held-out part stands for other motions.

    The tip's places on its two main axes, now and a moment earlier, must spread in all four
    directions. On a circle, or in any slow motion, the earlier place follows from the present one.
    Without markers, the inputs stand for the tip.
    """
    pairs = []
    for episode in episodes:
        times, tips = episode.times, np.pad(episode.inputs, ((0, 0), (0, 1)))
        if episode.markers.size:
            seen = _tip_is_seen(episode)
            times, tips = episode.marker_times[seen], episode.markers[seen, -1]
        earlier = np.searchsorted(times, times - _EARLIER, "right") - 1
        pairs.append(np.stack([tips, tips[earlier]], axis=1)[earlier >= 0])
    both = np.concatenate(pairs)
    if len(both) < 5:
        return False
    axes = np.linalg.eigh(np.cov(both[:, 0].T))[1][:, -2:]
    variances = np.linalg.eigvalsh(np.cov((both @ axes).reshape(-1, 4).T))
    return bool(variances[0] > _VARIED**2 * variances[-1])


def second_moment(errors: Array) -> Array:
    """Return the mean of e e' (3, 3) over the rows of errors (samples, 3) that are not NaN."""
    seen = errors[np.isfinite(errors[:, 0])]
    return seen.T @ seen / len(seen)
