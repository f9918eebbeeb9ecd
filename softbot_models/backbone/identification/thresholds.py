"""Learning from recordings without a touch how large the sign of one must be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.moves import Sizes
from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.preparation import marker_noise
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.recordings import Episode

_MAX_STEPS = 12_000
_ENOUGH = 20.0  # s; fewer show too little of what the model misses, and get a wider margin
_LEAST = np.array([0.005, 0.002, 0.002, 0.002])  # of the length
_BLOCK = 1.0  # s, after which the sizes are about independent
_QUIET = 36_000.0  # s between false alarms, in motion like the recordings'
# For other motion, in the order of ``Sizes``: without friction, and with its rare slips.
_MARGINS = np.array([[1.15, 1.15, 1.15, 1.5], [1.5, 1.5, 1.15, 1.5]])
_WILD = 10.0  # upper quartiles, at which peaks are cut, so that one upset cannot blind the watch
_USUAL = 20.0  # s between moves that count as quicker or tighter than the recordings'
_LEAST_PACE = 0.5  # of the inputs' range a second


def with_thresholds(model: BackboneModel, episodes: Sequence[Episode]) -> BackboneModel:
    """Return the model with thresholds of a touch; as it is, if the recordings show too little."""
    if model.errors is None or model.settled:
        return model
    sizes: list[Sizes] = []

    def note(stream: CorrectedStream) -> None:
        if stream.estimate and stream.load.watched:
            sizes.append(stream.estimate.watch.sizes)

    deaf = replace(model, thresholds=Thresholds(1e30, 1e30))  # it never searches for a cause
    missing = np.sqrt(max(model.errors.marker_noise**2 - marker_noise(episodes) ** 2, 0.0))
    left, rng = (
        _MAX_STEPS * model.time_step / model.system.relative_cost**0.5,
        np.random.default_rng(0),
    )
    for episode in episodes:
        rows = episode.times <= episode.times[0] + left
        if rows.sum() > 1:
            noisy = episode.markers + rng.normal(0, missing, episode.markers.shape)
            part = replace(
                episode, times=episode.times[rows], inputs=episode.inputs[rows], markers=noisy
            )
            corrected_states(deaf, part, note)
        left -= episode.duration
    seconds = len(sizes) * model.time_step
    if seconds < 2:
        return model
    blocks = np.array_split(np.array(sizes), int(seconds / _BLOCK))
    peaks = np.array([block.max(axis=0) for block in blocks])
    peaks = np.minimum(peaks, _WILD * np.percentile(np.abs(peaks), 75, axis=0))
    margins = _MARGINS[int(model.system.has_friction)] * max(_ENOUGH / seconds, 1.0) ** 0.3
    limits = margins * _return_level(peaks[:, :4], _QUIET)
    # A fit from data alone is far closer to its own recordings than to any other.
    length = model.readout.length
    least = _LEAST * length if length else 3 * model.held_out_error + 1e-6
    pace, tension = _return_level(peaks[:, 4:], _USUAL).tolist()
    sudden, lasting, onset, weight = np.maximum(limits, least).tolist()
    found = Thresholds(sudden, lasting, onset, weight, max(pace, _LEAST_PACE), tension or None)
    return replace(model, thresholds=found)


def _return_level(peaks: Array, period: float) -> Array:
    """Return what is passed once in a period (s), by a Gumbel fit of the blocks' peaks.

    By the method of moments it is mean + sqrt(6) / pi (ln(period / block) - gamma) deviation.
    """
    deviations = np.sqrt(6) / np.pi * (np.log(period / _BLOCK) - np.euler_gamma)
    return peaks.mean(axis=0) + deviations * peaks.std(axis=0)
