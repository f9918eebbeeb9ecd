"""A model for a capture frame that has moved."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


def in_moved_frame(model: BackboneModel, move: Array) -> BackboneModel:
    """Return the model whose markers are this one's, moved rigidly.

    A model with an arm keeps its id, since its states and its shapes in the base frame are the
    same. One from data alone has only the capture frame, so its states move, and its id changes.

    Args:
        model: Any model.
        move: (4, 4) from its capture frame to the new one, in m.
    """
    rotation, errors = move[:3, :3], model.errors
    turn = np.kron(np.eye(model.marker_count), rotation)
    if errors is not None:
        jumps = turn @ errors.jump_covariance @ turn.T
        errors = replace(errors, jump=errors.jump @ turn.T, jump_covariance=jumps)
    if model.mechanics is not None:
        capture = replace(model.capture, capture_from_base=move @ model.capture.capture_from_base)
        return replace(model, capture=capture, errors=errors).with_id(model.id)
    layout, size = model.readout.layout, model.system.state_size
    matrix, shift = np.eye(size), np.zeros(size)
    matrix[layout.coordinates, layout.coordinates] = matrix[layout.rates, layout.rates] = turn
    shift[layout.coordinates] = np.tile(move[:3, 3], model.marker_count)
    return replace(
        model,
        system=model.system.transformed(matrix, shift),
        tip_covariance=rotation @ model.tip_covariance @ rotation.T,
        errors=errors and replace(errors, inject=matrix @ errors.inject),
    )
