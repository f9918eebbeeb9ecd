"""By how much the markers' clock is ahead of the inputs', and removing that for a fit."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize_scalar
from scipy.signal import fftconvolve

from softbot_models.backbone.identification.first_guess.poses import MAX_LAG
from softbot_models.backbone.identification.registration import typical_distance
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.recordings.episode import Series
from softbot_models.recordings.streams import ORIENTATIONS

_STEP = 0.05  # s, of the grid on which the streams are compared
_SMOOTHING = 3  # steps, over which a swing averages out
_SHORTEST = 5.0  # s; in less, a wrong offset can fit by chance
_MAX_STEPS = 200_000
_COMPONENTS = 8
_CLEAR = 0.5  # of the unexplained variance, that an offset must leave to be believed
_NEGLIGIBLE = 0.01  # of the variance, which friction and creep leave on any clock
_ALIKE = 1.1  # fits within this factor are equally good
_RIVAL = 0.6  # of the tip's variance: a stated clock that leaves more is no rival
_OVERWHELMING = 0.6  # of the stated clock's error in a short calibration
_SEARCH = 0.25  # s either way, around an offset that is roughly known


def shifted(episode: Episode, offset: float) -> Episode:
    """Return the episode with the stamps of its markers and their bodies less an offset (s)."""
    measured = {
        name: Series(times - offset * (name == ORIENTATIONS), values)
        for name, (times, values) in episode.measurements.items()
    }
    return replace(episode, marker_times=episode.marker_times - offset, measurements=measured)


def rough_offset(episode: Episode, unrelated: bool = False) -> float | None:
    """Return the offset (s) at which the markers are most nearly an affine map of the inputs.

    It includes the arm's own delay. It is None if the recording is too short to tell, or if no
    offset is clearly better than a lag of up to ``MAX_LAG``, on the samples that the offset uses.
    So a periodic motion, which fits as well half a period later, stays on the stated clock.

    Args:
        episode: Its markers may lie anywhere in time.
        unrelated: Whether the two clocks are known to be unrelated, so that any offset will do.
    """
    if (streams := _on_grid(episode)) is None:
        return None
    offsets, left = _unexplained(*streams)
    start = episode.marker_times[0] - episode.times[0]
    near = np.abs(offsets + start) <= MAX_LAG + _STEP
    if left.min() > _CLEAR * (1.0 if unrelated else left[near].min(initial=1.0)):
        return None
    # A script that repeats fits at each period. Of those, take the least offset.
    dips = np.flatnonzero(left <= np.minimum(np.roll(left, 1), np.roll(left, -1)))
    dips = dips[left[dips] <= _ALIKE * left.min()]
    best = dips[np.abs(offsets[dips] + start).argmin()]
    if not unrelated and near.any():
        # An offset leaves out one end of each stream, and with it whatever went wrong there.
        inputs, tips, seen = streams
        rows, shift = np.arange(len(tips)), offsets[best] / _STEP
        its_markers = (rows >= shift) & (rows < shift + len(inputs))
        beside_its_inputs = np.isin(rows + round(shift + start / _STEP), rows)
        for shared in (seen * its_markers, seen * beside_its_inputs):
            if shared.sum() * _STEP >= 0.9 * _SHORTEST:
                stated = _unexplained(inputs, tips, shared)[1][near].min()
                if left[best] + _NEGLIGIBLE > _CLEAR * (stated + _NEGLIGIBLE):
                    return None
    return float(offsets[best] + start)


def warn_of_offsets(episodes: Sequence[Episode]) -> None:
    """Warn of each recording whose markers are clearly on another clock than its inputs."""
    for episode in episodes:
        if (offset := rough_offset(episode)) is not None:
            warnings.warn(
                f"the markers seem to be stamped {described(offset, 1)} the inputs, and are taken"
                " as they are. `softbot fit` prints the exact offset; set --marker-delay for two"
                " files, or --receive-time for a bag",
                stacklevel=2,
            )


def described(offset: float, digits: int = 3) -> str:
    """Return an offset (s) in words."""
    return f"{abs(offset):.{digits}f} s {'ahead of' if offset > 0 else 'behind'}"


def exact_offset(model: BackboneModel, episode: Episode) -> float:
    """Return the further offset (s) at which a free run of a model is nearest to the markers."""
    times = np.arange(episode.times[0], episode.times[-1], model.time_step)
    predicted = model.predict(episode.times, episode.inputs, times)
    run = replace(episode, marker_times=times, markers=predicted)
    inside = np.abs(episode.marker_times - times.mean()) < np.ptp(times) / 2 - _SEARCH
    stamps, seen = episode.marker_times[inside], episode.markers[inside]

    def miss(offset: float) -> float:
        distances = np.linalg.norm(run.markers_at(stamps - offset) - seen, axis=-1)
        return float(np.nansum(distances))

    start = min(np.arange(-_SEARCH, _SEARCH, _STEP / 2), key=miss)
    bounds = start - _STEP / 2, start + _STEP / 2
    return float(minimize_scalar(miss, bounds=bounds, method="bounded").x)


def _stated_clock_holds(
    episode: Episode, offset: float, calibrate: Callable[[Episode], BackboneModel]
) -> bool:
    """Return whether a short calibration fits nearly as well without an offset (s) as with it."""
    if episode.unrelated_clocks or (streams := _on_grid(episode)) is None:
        return False
    offsets, left = _unexplained(*streams)
    stamps, (first, last) = episode.marker_times, episode.times[[0, -1]]
    near = np.abs(offsets + stamps[0] - first) <= MAX_LAG + _STEP
    shared = (stamps >= first + max(offset, 0.0)) & (stamps <= last + min(offset, 0.0))
    if left[near].min(initial=1.0) > _RIVAL or not shared.any():
        return False

    def miss(ahead: float) -> float:
        own = replace(episode, marker_times=stamps[shared] - ahead, markers=episode.markers[shared])
        try:
            run = calibrate(own).predict(own.times, own.inputs, own.marker_times)
        except InputError:
            return np.inf
        return typical_distance(run, own.markers)

    return np.isfinite(stated := miss(0.0)) and miss(offset) >= _OVERWHELMING * stated


def _inputs_at(episode: Episode, times: Array) -> Array:
    return episode.inputs[np.maximum(np.searchsorted(episode.times, times, "right") - 1, 0)]


def _on_grid(episode: Episode) -> tuple[Array, Array, Array] | None:
    """Return smoothed inputs and tips, each from its own start, and where the tip was seen."""
    if not episode.markers.size:
        return None
    spans = np.ptp(episode.times), np.ptp(episode.marker_times)
    if min(spans) < _SHORTEST or max(spans) > _MAX_STEPS * _STEP:
        return None
    inputs = _inputs_at(episode, episode.times[0] + np.arange(0, spans[0], _STEP))
    tips = episode.markers_at(episode.marker_times[0] + np.arange(0, spans[1], _STEP))[:, -1]
    seen = np.isfinite(tips[:, 0])
    if seen.sum() * _STEP < _SHORTEST:
        return None
    rows = np.arange(len(tips))
    tips = np.column_stack([np.interp(rows, rows[seen], axis[seen]) for axis in tips.T])
    inputs, tips = (gaussian_filter1d(values, _SMOOTHING, axis=0) for values in (inputs, tips))
    return _components(inputs), tips - tips[seen].mean(axis=0), seen.astype(float)


def _components(values: Array) -> Array:
    """Return the first principal components (rows, components), each of unit variance."""
    basis = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)[0]
    return basis[:, :_COMPONENTS] * np.sqrt(len(values))


def _unexplained(inputs: Array, tips: Array, seen: Array) -> tuple[Array, Array]:
    """Return each offset (s) of the grids, and the share of the tip's variance that is left there.

    The sums of the regression over the rows that overlap are cross-correlations, found by FFT.
    """

    def sums(of_inputs: Array, of_tips: Array) -> Array:
        return fftconvolve(of_inputs[::-1], of_tips, axes=0)

    terms, tips = np.column_stack([inputs, np.ones(len(inputs))]), tips * seen[:, None]
    counts = sums(terms[:, -1], seen)
    rows = np.flatnonzero(counts >= max(0.5 * counts.max(), 0.9 * _SHORTEST / _STEP))
    normal = np.stack([sums(terms * term[:, None], seen[:, None])[rows] for term in terms.T], 1)
    moments = np.stack([sums(terms, axis[:, None])[rows] for axis in tips.T], axis=2)
    squares = sums(terms[:, -1], (tips**2).sum(axis=1))[rows]
    weights = np.linalg.solve(normal + 1e-6 * np.eye(terms.shape[1]), moments)
    variance = squares - (moments[:, -1] ** 2).sum(axis=1) / counts[rows]
    left = (squares - (weights * moments).sum(axis=(1, 2))) / np.maximum(variance, 1e-12)
    # Smooth signals have few free values, so a short overlap fits better by chance.
    free = counts[rows] / (4 * _SMOOTHING)
    left = (np.maximum(left, 0.0) + 1e-3) * free / np.maximum(free - terms.shape[1], 1e-3)
    left[variance < 0.01 * variance.max(initial=0.0) + 1e-10] = np.inf
    everywhere = np.ones(len(counts))
    everywhere[rows] = np.minimum(left, 1.0)
    return (np.arange(len(counts)) - len(inputs) + 1) * _STEP, everywhere


class Synchronisation:
    """The clock offsets of some recordings. They are no property of the arm, or of its model.

    Args:
        episodes: As they were read.
    """

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._given = episodes
        found = (rough_offset(episode, episode.unrelated_clocks) for episode in episodes)
        self._offsets = {index: offset for index, offset in enumerate(found) if offset is not None}
        self._seen = [index for index, episode in enumerate(episodes) if episode.markers.size]
        self._lag_known = False

    @property
    def episodes(self) -> list[Episode]:
        """The recordings, less the offsets that are known so far."""
        return [shifted(e, self._offsets.get(i, 0.0)) for i, e in enumerate(self._given)]

    def contest(self, calibrate: Callable[[Episode], BackboneModel]) -> bool:
        """Drop each offset that does not beat the stated clock, and return whether any was dropped.

        Args:
            calibrate: Makes a rough model of one recording. Both clocks get the same markers.
        """
        proposed = self._offsets
        self._offsets = {
            index: offset
            for index, offset in proposed.items()
            if not _stated_clock_holds(self._given[index], offset, calibrate)
        }
        return self._offsets != proposed

    def refine(self, calibrate: Callable[[Episode], BackboneModel]) -> bool:
        """Leave all recordings the same lag, and return whether any offset has changed.

        Args:
            calibrate: Makes a model of one recording, with which the others are compared.
        """
        if not self._offsets or len(self._seen) < 2:
            return False
        episodes = self.episodes
        best = max(self._seen, key=lambda i: (i not in self._offsets, episodes[i].duration))
        model = calibrate(episodes[best])
        for index in self._offsets.keys() - {best}:
            self._offsets[index] += exact_offset(model, episodes[index])
        return True

    def match(self, known: Callable[[Episode], BackboneModel]) -> None:
        """Leave each recording that has an offset the lag of an earlier model, which then stays.

        Args:
            known: Gives that model in a recording's frame.
        """
        self._lag_known = True
        for index in 2 * list(self._offsets):  # the arm's own delay may be beyond one search
            episode = self.episodes[index]
            self._offsets[index] += exact_offset(known(episode), episode)

    def finished(self, model: BackboneModel) -> BackboneModel:
        """Warn of the offsets, and return the model with them in its report.

        Where every recording has an offset, the model's lag cannot be told from it and joins it.
        """
        if not self._offsets:
            return model
        joins = len(self._offsets) == len(self._seen) and not self._lag_known
        lag = model.capture.lag if joins else 0.0
        offsets = {index: offset + lag for index, offset in self._offsets.items()}
        for index, offset in offsets.items():
            which = f" of episode {index + 1}" * (len(self._given) > 1)
            doubt = "" if model.mechanics or self._lag_known else _OWN_DELAY
            warnings.warn(
                f"the markers{which} are stamped {described(offset)} the inputs. The fit took"
                f" that for a clock's offset and removed it, so the model does not hold it{doubt}",
                stacklevel=3,
            )
        return replace(
            model,
            capture=replace(model.capture, lag=model.capture.lag - lag),
            report={**model.report, "clock_offsets": [offsets.get(i, 0.0) for i in self._seen]},
        )


_OWN_DELAY = (
    ". Without --arm it includes the arm's own delay; set --marker-delay if you know the true one"
)
