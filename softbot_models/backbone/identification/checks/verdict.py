"""Refusing a model that explains too little, and finishing one that passes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.estimation.ageing.drift import with_drift
from softbot_models.backbone.identification.checks.final_run import check_run, check_stated_clock
from softbot_models.backbone.identification.checks.held_out import tip_spread
from softbot_models.backbone.identification.checks.stability import comes_to_rest
from softbot_models.backbone.identification.clock_offset import Synchronisation
from softbot_models.backbone.identification.preparation import RECORD_INSTEAD
from softbot_models.backbone.identification.sensors.choice import with_placed_sensors
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import InputError
from softbot_models.recordings import Episode

_USELESS = 0.8  # of the tip's own spread: a model with this error explains nothing


def check_held_out(model: BackboneModel, episodes: Sequence[Episode]) -> None:
    """Refuse a model whose held-out error is near the tip's motion, and warn of a poor one."""
    spread, error = tip_spread(episodes), model.held_out_error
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
    system, feedback = model.system, model.report.get("method") in ("linear", "bilinear")
    core = system.core if isinstance(system, ActuatedDynamics) else system
    if feedback and not comes_to_rest(LiftedDynamics.of(core), model.input_range):
        warnings.warn(
            "after violent inputs this model stays bounded but does not come to rest, so the "
            "predictor would need a reset",
            stacklevel=3,
        )


def judged(
    model: BackboneModel,
    clocks: Synchronisation,
    given: Sequence[Episode],
    prepared: Sequence[Episode],
) -> BackboneModel:
    """Return the model to save, with its errors on the recordings as given, or refuse it."""
    finished = with_drift(with_placed_sensors(clocks.finished(model)))
    if any(finished.report.get("clock_offsets", ())):
        runs = {
            "synchronised_run": check_run(model, prepared),
            "final_run": check_stated_clock(finished, given),
        }
    else:
        runs = {"final_run": check_run(finished, given)}
        if model.report["glitches"]:
            check_run(model, prepared)  # large glitches add to both errors, and make them alike
    return replace(finished, report={**finished.report, **{k: v for k, v in runs.items() if v}})
