"""Learning from recordings without a touch how large the sign of one must be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.estimation.touch.moves import Sizes
from softbot_models.backbone.estimation.touch.sensor_sets import cautious, set_name
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.preparation import marker_noise
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Markers
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.recordings.streams import LOAD_CELLS, imu_number

_MAX_STEPS = 12_000
_ENOUGH = 20.0  # s; fewer show too little of what the model misses, and get a wider margin
_LEAST = np.array([0.005, 0.002, 0.002, 0.002])  # of the length
_LEAST_DEVIATIONS = np.array([6.0, 4.0, 3.0, 0.0])  # the same for load cells
_BLOCK = 1.0  # s, after which the sizes are about independent
_QUIET = 36_000.0  # s between false alarms, in motion like the recordings'
# For other motion, in the order of ``Sizes``: without friction, and with its rare slips.
_MARGINS = np.array([[1.15, 1.15, 1.15, 1.5], [1.5, 1.5, 1.15, 1.5]])
_WILD = 10.0  # upper quartiles, at which peaks are cut, so that one upset cannot blind the watch
_USUAL = 20.0  # s between moves that count as quicker or tighter than the recordings'
_LEAST_PACE = 0.5  # of the inputs' range a second


def with_thresholds(model: BackboneModel, episodes: Sequence[Episode]) -> BackboneModel:
    """Return the model with thresholds of a touch; as it is, if the recordings show too little.

    They are learnt for the markers, the IMUs and the load cells, each alone. Markers lead the
    filter's other sensors, so theirs hold for any mix; without them, those others are run together.
    """
    if model.errors is None or model.settled:
        return model
    recorded = {name for episode in episodes for name in episode.measurements}
    names = {sensor.name for sensor in model.sensors} & recorded
    markers = {Markers.name} if any(np.isfinite(each.markers).any() for each in episodes) else set()
    sets = markers or names - {LOAD_CELLS}, set(filter(imu_number, names)), names & {LOAD_CELLS}
    asked = {set_name(each): each for each in sets if each}
    found = {key: own for key, each in asked.items() if (own := _learnt(model, episodes, each))}
    if not found:
        return model
    of_markers = found.pop(Markers.name, None) or cautious(model)
    return replace(model, thresholds=replace(of_markers, others=found))


def _learnt(
    model: BackboneModel, episodes: Sequence[Episode], names: set[str]
) -> Thresholds | None:
    sizes = _sizes(model, episodes, names)
    seconds = len(sizes) * model.time_step
    if seconds < 2:
        return None
    blocks = np.array_split(np.array(sizes), int(seconds / _BLOCK))
    peaks = np.array([block.max(axis=0) for block in blocks])
    peaks = np.minimum(peaks, _WILD * np.percentile(np.abs(peaks), 75, axis=0))
    margins = _MARGINS[int(model.system.has_friction)] * max(_ENOUGH / seconds, 1.0) ** 0.3
    limits = margins * _return_level(peaks[:, :4], _QUIET)
    # A fit from data alone is far closer to its own recordings than to any other.
    length = model.readout.length
    least = _LEAST * length if length else 3 * model.held_out_error + 1e-6
    least = _LEAST_DEVIATIONS if LOAD_CELLS in names else least
    pace, tension = _return_level(peaks[:, 4:], _USUAL).tolist()
    sudden, lasting, onset, weight = np.maximum(limits, least).tolist()
    return Thresholds(
        sudden, lasting, onset, weight or None, max(pace, _LEAST_PACE), tension or None
    )


def _sizes(model: BackboneModel, episodes: Sequence[Episode], names: set[str]) -> list[Sizes]:
    """Return what the watch sees after each step, with these sensors alone."""
    assert model.errors is not None
    sizes: list[Sizes] = []

    def note(stream: CorrectedStream) -> None:
        watch = stream.cell_watch or (stream.estimate.watch if stream.estimate else None)
        if watch and stream.load.watched:
            sizes.append(watch.sizes)

    deaf = Thresholds(1e30, 1e30)  # it never searches for a cause
    sensors = tuple(each for each in model.sensors if each.name in names)
    model = replace(
        model, thresholds=replace(deaf, others={set_name(names): deaf}), sensors=sensors
    )
    steps = _MAX_STEPS if names == {Markers.name} else _MAX_STEPS // 4
    left, rng = steps * model.time_step / model.system.relative_cost**0.5, np.random.default_rng(0)
    missing = math.nan  # the noise that markers get, which hides them if they are not asked for
    if Markers.name in names and model.errors:
        missing = math.sqrt(max(model.errors.marker_noise**2 - marker_noise(episodes) ** 2, 0.0))
    for episode in episodes:
        rows = episode.times <= episode.times[0] + left
        if rows.sum() > 1:
            noisy = episode.markers + missing * rng.standard_normal(episode.markers.shape)
            part = replace(
                episode, times=episode.times[rows], inputs=episode.inputs[rows], markers=noisy
            )
            corrected_states(model, part, note)
        left -= episode.duration
    return sizes


def _return_level(peaks: Array, period: float) -> Array:
    """Return what is passed once in a period (s), by a Gumbel fit of the blocks' peaks.

    By the method of moments it is mean + sqrt(6) / pi (ln(period / block) - gamma) deviation.
    """
    deviations = np.sqrt(6) / np.pi * (np.log(period / _BLOCK) - np.euler_gamma)
    return peaks.mean(axis=0) + deviations * peaks.std(axis=0)
