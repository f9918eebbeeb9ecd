"""The physical rod behind a model with an arm, for what the model's own step cannot answer."""

from __future__ import annotations

import numpy as np

from softbot_models.backbone.dynamics.rest_search import found_rest
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.readout.lifted import RodReadout
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.common import Array, InputError
from softbot_models.rod import Rod

_NUDGE = 1e-6  # s, of the difference that gives the strains' rates


def check_has_arm(model: BackboneModel) -> None:
    """Refuse a model that was fitted from data alone."""
    if model.arm is None:
        raise InputError(
            "a model fitted from data alone knows no stiffness and no mass; fit one with --arm"
        )


def described_rod(model: BackboneModel, state: Array | None, inputs: Array) -> tuple[Rod, Array]:
    """Return the calibrated rod with the model's learnt force, and a state in the rod's layout.

    A lifted operator keeps what it has learnt to itself. Its rod gets the constant force with which
    it rests where the model does. The unknown forces that markers estimate are left out.

    Args:
        model: With the state's payload.
        state: Of the model; None for its frictionless rest.
        inputs: (tendons,) in the drive's unit, which are to be held.
    """
    check_has_arm(model)
    readout = model.readout
    if isinstance(readout, StrainReadout):
        rod = Rod(readout.arm, shapes=readout.rod.shapes, learnt=vars(model.system)["learnt"])
        state = found_rest(model.system, inputs) if state is None else state
        return rod, state[: rod.layout.size].copy()
    assert isinstance(readout, RodReadout)
    rod, layout, rest = readout.rod, readout.layout, found_rest(model.system, inputs)
    learnt = np.zeros_like(rod.body.linear)
    learnt[:, -1] = -rod.terms(rod.layout.still(readout.strains(rest), inputs)).force
    state = rest if state is None else state
    moved = state[layout.coordinates] + np.outer([0, _NUDGE, -_NUDGE], state[layout.rates])
    now, after, before = readout.strains(moved)
    own = np.concatenate([now, (after - before) / (2 * _NUDGE), state[layout.inputs]])
    return rod.varied(rod.arm, learnt), own
