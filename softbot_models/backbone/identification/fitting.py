"""From recordings to a model that is fit to save, or to the reason why there is none."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softbot_models.backbone.identification.data_only.from_data import fit_from_data
from softbot_models.backbone.identification.data_only.from_edmd import fit_by_edmd
from softbot_models.backbone.identification.data_only.residuals import with_residuals
from softbot_models.backbone.identification.data_only.settled import fit_settled
from softbot_models.backbone.identification.disturbances import with_disturbances
from softbot_models.backbone.identification.learnt_term import modal_kicks
from softbot_models.backbone.identification.preparation import (
    RECORD_INSTEAD,
    prepare,
    prepare_settled,
)
from softbot_models.backbone.identification.stability import comes_to_rest
from softbot_models.backbone.identification.with_arm import Progress, fit_with_arm
from softbot_models.backbone.lifted_dynamics import LiftedDynamics
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError, unknown
from softbot_models.recordings import Episode
from softbot_models.recordings.markers import check_length_unit
from softbot_models.rod import Arm
from softbot_models.values import function, instance, integer, listed, vector

METHODS = ("pi-edmdc", "filter-bank", "linear", "bilinear")
_USELESS = 0.8  # of the tip's own spread: a model with this error explains nothing
_NEAR = 0.1  # of the length: a place of the tip that is this near a recorded one is covered


def fit_model(
    episodes: Sequence[Episode],
    arm: Arm | None = None,
    arc_lengths: Sequence[float] | None = None,
    method: str | None = None,
    seed: int = 0,
    calibrate: bool = True,
    learn: bool = True,
    progress: Progress = lambda stage, fraction: None,
    settled: bool = False,
) -> BackboneModel:
    """Fit a backbone model: with an ``arm`` by PI-EDMDc, and without from data alone.

    ``arc_lengths`` (m) are the markers'; by default they are evenly spaced up to the tip.
    ``calibrate`` and ``learn`` switch those two parts of PI-EDMDc off. With ``settled``, each row
    is a pose at rest under its own inputs.
    """
    episodes, progress = listed("episodes", episodes, Episode), function("progress", progress)
    arm = None if arm is None else instance("arm", arm, Arm)
    if settled and method in METHODS:
        raise InputError(f"{method} fits dynamics, which settled poses do not show")
    method = method or METHODS[arm is None]
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if method == "pi-edmdc" and arm is None:
        raise InputError("pi-edmdc needs the arm's description as its known term; set --arm")
    if method != "pi-edmdc" and not (calibrate and learn):
        raise InputError(f"{method} has no calibration and no learnt term to switch off")
    rng = np.random.default_rng(integer("seed", seed))
    for episode in episodes:
        if episode.markers.size:
            check_length_unit(episode.markers, arm.length if arm else None)
    episodes, glitches = (prepare_settled(episodes), 0) if settled else prepare(episodes)
    inputs = np.vstack([episode.inputs for episode in episodes])
    places = _arc_lengths(arc_lengths, episodes[0].markers.shape[1], arm)
    if settled:
        model = fit_settled(episodes, places, rng, progress)
        _check(model, episodes)
    elif arm is not None and method == "pi-edmdc":
        model, known = fit_with_arm(
            episodes, _covering(arm, inputs), places, rng, progress, calibrate, learn
        )
        _check(model, episodes)
        progress("tuning the correction", 0.93)
        model = with_disturbances(model, episodes, modal_kicks(known))
    else:
        if method == "filter-bank":
            model = fit_from_data(
                episodes, places, rng, lambda stage, done: progress(stage, 0.85 * done)
            )
        else:
            progress("choosing delays and the penalty", 0.0)
            model = fit_by_edmd(episodes, places, method == "bilinear")
        _check(model, episodes)
        progress("tuning the correction", 0.85)
        model = with_residuals(model, episodes)
    report = {
        **model.report,
        "seed": seed,
        "rows": len(inputs),
        "seconds": sum(episode.duration for episode in episodes),
        "episodes": len(episodes),
        "glitches": glitches,
        **_coverage(model, inputs),
    }
    return replace(model, report=report)


def _arc_lengths(given: Sequence[float] | None, markers: int, arm: Arm | None) -> Array:
    if given is None:
        return arm.even_arc_lengths(markers) if arm else np.empty(0)
    places = np.array(vector("arc_lengths", given))
    if len(places) != markers:
        raise InputError(f"got {len(places)} arc lengths for the recording's {markers} markers")
    if places[0] < 0 or places[-1] <= 0 or np.any(np.diff(places) < 0):
        raise InputError("arc lengths must rise from the base to the tip, as the markers do")
    if arm and places[-1] > arm.length * (1 + 1e-9):
        raise InputError(
            f"the arc length {places[-1]:g} is beyond the arm's length of {arm.length:g} m"
        )
    return places


def _covering(arm: Arm, inputs: Array) -> Arm:
    """Return the arm with tension limits that cover the recorded ones."""
    if inputs.shape[1] != len(arm.tendons):
        raise InputError(
            f"the recordings have {inputs.shape[1]} inputs, and the arm {len(arm.tendons)} tendons"
        )
    least, most = np.percentile(inputs, (0.5, 99.5), axis=0)
    if np.any(most > 3 * arm.max_tensions) or np.any(least < -0.25 * arm.max_tensions):
        raise InputError(
            f"the inputs run from {least.min():g} to {most.max():g}, and the arm's tensions from 0"
            f" to {arm.max_tensions.max():g} N. Convert them with --tension-scale, or fit without"
            " --arm"
        )
    if np.all(most <= 1.05 * arm.max_tensions):
        return arm
    warnings.warn(
        f"tensions reach {most.max():.3g} N, so the arm's max_tension was raised", stacklevel=3
    )
    pairs = zip(arm.tendons, np.maximum(most, arm.max_tensions), strict=True)
    return replace(
        arm, tendons=tuple(replace(tendon, max_tension=limit) for tendon, limit in pairs)
    )


def _check(model: BackboneModel, episodes: Sequence[Episode]) -> None:
    tips = np.vstack([episode.markers[:, -1] for episode in episodes])
    spread, error = float(np.sqrt(np.nanvar(tips, axis=0).sum())), model.held_out_error
    if not error < _USELESS * spread:
        raise InputError(
            f"the model diverges from held-out data: its tip is {1e3 * error:.3g} mm off, and the"
            f" tip only moves by {1e3 * spread:.3g} mm RMS. Check that inputs and markers belong"
            " together. " + RECORD_INSTEAD
        )
    if error > 0.2 * spread:
        warnings.warn(
            f"the held-out error is {100 * error / spread:.0f} % of the tip's motion; record for"
            " longer, and check the order of tendons and markers",
            stacklevel=3,
        )
    feedback = model.report["method"] not in ("filter-bank", "regression")
    if feedback and not comes_to_rest(LiftedDynamics.of(model.system), model.input_range):
        warnings.warn(
            "after violent inputs this model stays bounded but does not come to rest, so the "
            "predictor would need a reset",
            stacklevel=3,
        )


def _coverage(model: BackboneModel, inputs: Array) -> dict[str, Any]:
    recorded = np.array([inputs.min(axis=0), inputs.max(axis=0)])
    report: dict[str, Any] = {"recorded_range": recorded.tolist()}
    if model.arm:
        limits = model.arm.max_tensions
        anywhere = np.random.default_rng(0).random((500, len(limits))) * limits
        visited = inputs[:: len(inputs) // 1500 + 1]
        possible, seen = (model.readout.tip(model.system.rest(u)) for u in (anywhere, visited))
        nearest = np.linalg.norm(possible[:, None] - seen, axis=-1).min(axis=1)
        report["tension_coverage"] = (
            np.ptp(np.clip(recorded, 0, limits), axis=0) / limits
        ).tolist()
        report["workspace_coverage"] = float(np.mean(nearest < _NEAR * model.arm.length))
    return report
