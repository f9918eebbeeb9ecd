"""From a drawing and recordings to a calibrated rod, with its held-out error."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.hypothesis import Hypothesis
from softbot_models.backbone.identification.held_out import (
    Progress,
    before_held_out,
    held_out_errors,
    second_moment,
)
from softbot_models.backbone.identification.preparation import rms, upsampled
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

_POOR = 0.1  # of the markers' spread: a fit with this error is searched for slips
_UNLIKELY = 6.0  # standard deviations of the prior, from which a value is a sign of one too


class Calibrated(NamedTuple):
    """The result of ``calibrate``."""

    model: BackboneModel  # the rod, fitted to all the data
    before: BackboneModel  # the rod without the held-out data; ``model`` itself for settled poses
    episodes: Sequence[Episode]  # as the model takes them: sampled inputs are interpolated


def calibrate(
    drawing: Arm,
    episodes: Sequence[Episode],
    capture: Capture,
    settled: bool,
    adjust: bool,
    learn: bool,
    progress: Progress,
) -> Calibrated:
    """Calibrate a description and its capture system, or name the reason why it does not fit.

    Args:
        drawing: The arm as it was described.
        episodes: From ``prepare``, or from ``prepare_settled``.
        capture: Gives the markers' arc lengths and offsets.
        settled: Whether each row is a pose at rest.
        adjust: Whether the description may change. The capture system is always found.
        learn: Whether to add a learnt force, if cross-validation asks for one.
        progress: Called with a stage's name and the fraction that is done.
    """
    progress("finding the frame and gravity", 0.0)
    hypothesis = Hypothesis(drawing, episodes, capture, settled, adjust)
    progress("calibrating the description", 0.1)
    try:
        calibration, episodes = _started(hypothesis, episodes, settled, adjust)
        training = episodes if settled else before_held_out(episodes)
        progress("calibrating the description", 0.25)
        calibration.refine(training, 5, 4)
        calibration.align()
        calibration.refine(training, 1)  # linearises there
        calibration.prune()
        progress("refining what the data asks for", 0.55)
        calibration.refine(training, 4, effort=2.0 if settled else 1.0)
    except InputError as error:
        hypothesis.refuse(str(error))
    _check(hypothesis, calibration, episodes)
    if learn:
        progress("trying a learnt force", 0.7)
        calibration.learn(training)
    before = _model(calibration, settled)
    errors = calibration.left_out() if settled else held_out_errors(before, episodes)
    if not settled:
        progress("calibrating on all the data", 0.8)
        calibration.refine(episodes, 3, effort=2.0)
    for note in hypothesis.guess.notes:
        if "capture frame" not in note:
            warnings.warn(note, stacklevel=2)
    report: dict[str, Any] = {
        "method": "rod",
        "penalty": calibration.force_spread and calibration.force_spread**-2,
        "calibration": calibration.summary() if adjust else [],
        "notes": list(hypothesis.guess.notes),
    }
    results = {"tip_covariance": second_moment(errors), "report": report}
    model = replace(_model(calibration, settled), **results)  # type: ignore[arg-type]
    return Calibrated(model, replace(before, **results), episodes)  # type: ignore[arg-type]


def _started(
    hypothesis: Hypothesis, episodes: Sequence[Episode], settled: bool, adjust: bool
) -> tuple[Calibration, Sequence[Episode]]:
    """Start a calibration. Interpolate the inputs, if holding them made the markers lead."""

    def start(capture: Capture, data: Sequence[Episode]) -> Calibration:
        guess = hypothesis.guess._replace(capture=capture)
        calibration = Calibration(hypothesis.drawing, guess, data, settled, adjust)
        calibration.start(data if settled else before_held_out(data))
        return calibration

    calibration = start(hypothesis.guess.capture, episodes)
    step, lag = calibration.resolution.step, calibration.capture.lag
    delay = (float(np.median(np.concatenate([np.diff(e.times) for e in episodes]))) - step) / 2
    if settled or delay < step / 4 or lag > -delay / 2:
        return calibration, episodes
    episodes = [upsampled(episode, step) for episode in episodes]
    capture = replace(hypothesis.guess.capture, lag=lag + delay, sampled_inputs=True)
    return start(capture, episodes), episodes


def _check(hypothesis: Hypothesis, calibration: Calibration, episodes: Sequence[Episode]) -> None:
    assert calibration.fit is not None
    markers = np.concatenate([episode.markers for episode in episodes])
    markers = markers[:, np.isfinite(markers[..., 0]).any(axis=0)]
    error, spread = rms(calibration.fit.errors), rms(markers - np.nanmean(markers, axis=0))
    if error > _POOR * spread:
        hypothesis.check_slips(f"the calibrated arm misses the markers by {1e3 * error:.3g} mm RMS")
    elif calibration.departure > _UNLIKELY:
        hypothesis.check_slips("the calibrated arm is far from its description")


def _model(calibration: Calibration, settled: bool) -> BackboneModel:
    arm, (shapes, step, substeps) = calibration.arm, calibration.resolution
    return rod_model(
        arm,
        calibration.capture,
        arm.input_range,
        np.zeros((3, 3)),
        {},
        step,
        shapes,
        substeps=substeps,
        learnt=calibration.learnt,
        settled=settled,
    )
