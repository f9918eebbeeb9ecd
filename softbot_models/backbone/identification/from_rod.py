"""From a calibrated rod to a whole model: Koopman terms, sensors, correction and report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.calibration.procedure import Calibrated
from softbot_models.backbone.identification.checks.held_out import held_out_errors
from softbot_models.backbone.identification.known_payload import payload_of, with_least_payload
from softbot_models.backbone.identification.koopman_terms.learnt_term import with_learnt_term
from softbot_models.backbone.identification.koopman_terms.split import fit_split
from softbot_models.backbone.identification.preparation import rms
from softbot_models.backbone.identification.progress import Progress, part_of
from softbot_models.backbone.identification.sensors.matching import suited
from softbot_models.backbone.identification.tuning.disturbances import with_disturbances
from softbot_models.backbone.identification.tuning.thresholds import with_thresholds
from softbot_models.backbone.model import BackboneModel
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

_NEAR = 0.1  # of the length: a place of the tip that is this near a recorded one is covered


def with_koopman_terms(
    rod: Calibrated,
    before: Calibrated,
    split: bool,
    learn: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> BackboneModel:
    """Return the model of the rod alone, whose inputs are the tendons'.

    Args:
        rod: The calibration on all the data.
        before: The calibration without the held-out data.
        split: Whether a split Koopman model takes the rod's place.
        learn: Whether a learnt term may be added.
        rng: Makes the random choices.
        progress: Of the whole fit.
    """
    model, earlier = rod.model, before.model
    if split:
        model, earlier = fit_split(rod, before, rng, part_of(progress, 0.8, 0.9))
    if learn:
        progress("learning what the rod misses", 0.9)
        model = with_learnt_term(model, rod.episodes, earlier, before.episodes, rng)
    return model


def completed(
    model: BackboneModel,
    rod: Calibrated,
    described: int,
    episodes: Sequence[Episode],
    progress: Progress,
) -> BackboneModel:
    """Return the model with its actuator, its sensors and a tuned correction.

    Args:
        model: From ``with_koopman_terms``.
        rod: The calibration that it was made from.
        described: How many of its first sensors the caller gave. Those stay as they are, and the
            recordings' own are calibrated once more on this model.
        episodes: Prepared recordings, with the recorded inputs.
        progress: Of the whole fit.
    """
    model = replace(model, sensors=rod.sensors)
    if own := rod.sensors[described:]:
        found, model.report["sensor_errors"] = suited(model, own, rod.episodes)
        model = replace(model, sensors=(*rod.sensors[:described], *found))
        rod = rod._replace(sensors=model.sensors)
    progress("tuning the correction", 0.95)
    model = rod.whole(with_thresholds(with_disturbances(model, rod.drifting), rod.drifting))
    return replace(model, report={**model.report, **_coverage(model, rod.arm, episodes)})


def drawing_error(drawing: Arm, calibrated: BackboneModel, episodes: Sequence[Episode]) -> float:
    """Return the held-out error (m) of the arm as it was described, in the calibrated frame."""
    assert calibrated.mechanics is not None
    inputs = np.percentile(np.vstack([episode.inputs for episode in episodes]), (0, 100), axis=0)
    episodes = with_least_payload(episodes)
    drawing = replace(drawing, payload=drawing.payload + payload_of(episodes[0]))
    sizes = calibrated.time_step, calibrated.mechanics.rod.shapes
    model = rod_model(drawing, calibrated.capture, inputs, np.eye(3), {}, *sizes)
    return rms(held_out_errors(model, episodes))


def _coverage(model: BackboneModel, arm: Arm, episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return how much of each input's range, and of the tip's, the recordings cover."""
    inputs = np.vstack([episode.inputs for episode in episodes])
    least, most = model.input_range
    anywhere = np.random.default_rng(0).uniform(least, most, (300, len(most)))
    if model.motor_driven and len(arm.tendons) == len(most):
        # Tendons that fight each other reach no further.
        anywhere -= anywhere.mean(axis=1, keepdims=True) - inputs.mean()
    visited = inputs[:: len(inputs) // 1000 + 1]
    possible, seen = (model.readout.tip(model.system.rest(u)) for u in (anywhere, visited))
    nearest = np.linalg.norm(possible[:, None] - seen, axis=-1).min(axis=1)
    return {
        "tension_coverage": (np.ptp(inputs.clip(least, most), axis=0) / (most - least)).tolist(),
        "workspace_coverage": float(np.mean(nearest < _NEAR * model.readout.arc_lengths[-1])),
    }
