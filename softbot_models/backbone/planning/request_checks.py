"""Checks of the state and the inputs that a planning call is given."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.values import array, instance


def one_row(model: BackboneModel, tensions: Sequence[float] | Array) -> Array:
    """Return checked inputs as (1, inputs)."""
    return model.check_inputs(array("tensions", tensions, finite=False).reshape(1, -1))


def checked_state(model: BackboneModel, state: Array) -> Array:
    """Return a copy of one state of the model, or say what is wrong with it."""
    instance("model", model, BackboneModel)
    state = array("state", state, finite=False)
    if state.shape != (model.system.state_size,):
        raise InputError(
            f"the model's state has {model.system.state_size} values, got {state.size}"
        )
    if not np.abs(state).max() < 1e12:
        raise InputError("the state is not finite, or far too large")
    return state
