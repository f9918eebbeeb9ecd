"""A fit from data alone, as the rival of a model that was fitted with a drawing."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

from softbot_models.backbone.identification.checks.held_out import is_varied, tip_spread
from softbot_models.backbone.model import BackboneModel
from softbot_models.recordings import Episode

_OUT_OF_REACH = 0.04  # of the tip's spread: no fit from data alone was seen to get far below it
_CLEARLY_WORSE = 1.15  # times the rival's held-out error


def against_data_alone(
    model: BackboneModel, episodes: Sequence[Episode], fit: Callable[[], BackboneModel]
) -> BackboneModel:
    """Return the model, or one from data alone if that predicts the held-out data clearly better.

    The report gets the other's error. There is no contest if the model's error is small, or if the
    recordings repeat one motion: data alone learns that by heart, and knows no other.

    Args:
        model: Fitted with a drawing.
        episodes: What it was fitted on.
        fit: Fits the same episodes from data alone.
    """
    error = model.held_out_error
    if error < _OUT_OF_REACH * tip_spread(episodes) or not is_varied(episodes):
        return model
    rival = fit()
    if error <= _CLEARLY_WORSE * rival.held_out_error:
        return replace(model, report={**model.report, "data_held_out_error": rival.held_out_error})
    unused = ", and uses no sensor but the markers" * bool(model.sensors)
    note = (
        f"with the arm file the held-out error is {1e3 * error:.3g} mm, and from data alone"
        f" {1e3 * rival.held_out_error:.3g} mm, so the model is the one from data alone. It has no"
        f" mechanics for the contact monitor{unused}. Check the arm file, or keep its model with"
        " --method pi-edmdc"
    )
    warnings.warn(note, stacklevel=3)
    return replace(rival, report={**rival.report, "notes": [note]})
