"""Learning from recordings without a touch how large the sign of one must be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.preparation import marker_noise
from softbot_models.backbone.model import BackboneModel
from softbot_models.recordings import Episode

_MAX_STEPS = 12_000
_ENOUGH = 20.0  # s; fewer show too little of what the model misses, and get a wider margin
_LEAST = np.array([0.005, 0.002])  # of the length
# Of a threshold over the greatest value seen. With friction, rare slips go far beyond the rest.
_MARGINS = (1.6, 2.8)


def with_thresholds(model: BackboneModel, episodes: Sequence[Episode]) -> BackboneModel:
    """Return the model with thresholds of a touch; as it is, if the recordings show too little."""
    if model.errors is None or model.settled:
        return model
    sizes: list[tuple[float, float]] = []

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
    margin = _MARGINS[model.system.has_friction]
    limits = margin * max(_ENOUGH / seconds, 1.0) ** 0.3 * np.percentile(sizes, 99.98, axis=0)
    # A fit from data alone is far closer to its own recordings than to any other.
    length = model.readout.length
    least = _LEAST * length if length else np.full(2, 3 * model.held_out_error + 1e-6)
    return replace(model, thresholds=Thresholds(*np.maximum(limits, least).tolist()))
