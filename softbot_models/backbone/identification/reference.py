"""The shipped model of the reference arm, made the way that a lab makes its own."""

from __future__ import annotations

from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.fitting import fit_model
from softbot_models.backbone.identification.held_out import Progress
from softbot_models.backbone.model import BackboneModel
from softbot_models.rod import load_arm, simulate

MARKERS = 10


def fit_reference_model(seed: int, progress: Progress) -> BackboneModel:
    """Simulate a minute of excitation over the whole range of tensions, and fit that."""
    arm = load_arm()
    script = excitation(arm, 60.0, 0.0, float(arm.max_tensions.min()), seed=seed)
    progress("simulating", 0.0)
    markers = simulate(arm, script.times, script.inputs, arm.even_arc_lengths(MARKERS))
    return fit_model([script.with_markers(markers)], arm, seed=seed, progress=progress)
