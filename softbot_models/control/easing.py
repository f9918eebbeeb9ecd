"""A slow step towards a goal under a touch, if it lets the touched place give way."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.estimation.load import Load
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.control.statics import Statics

_AHEAD = 0.02  # of the arm's size, the move of the tip for which a direction is found
_DAMPING = 0.1  # of the arm's size, so that no input moves for what the tip hardly answers to
_LEAST_COSINE = 0.5  # between the force and the move of its place
_LEAST_SHARE = 0.1  # of that move of the tip, that the inputs can bring about
# Of the force along the move, by which it must be positive. A touch ends at about this size.
_DEVIATIONS = 0.5


def force_across(model: BackboneModel, state: Array, touch: Load) -> Array:
    """Return a touch's force (3,) in N without its part along the rod, which markers miss."""
    tangent = model.readout.frames(state, np.array([touch.arc_length]))[0, :, 2]
    return touch.force - touch.force.dot(tangent) * tangent


def easing_step(
    statics: Statics, state: Array, last: Array, touch: Load, goal: Array, speed: float
) -> Array | None:
    """Return the change (inputs,) of the command for one period; None unless it eases the touch.

    The step is that of the free arm's statics, and has no feedback but its direction, so nothing
    winds up against an obstacle. It eases a force F if it moves the touched place along F.

    Args:
        statics: Of a plant whose model has a rod.
        state: (n,), the model's.
        last: (inputs,), the last command.
        touch: With its force and place.
        goal: (3,) in m, of the tip.
        speed: In m/s, that no point of the free arm exceeds.
    """
    plant, model = statics.plant, statics.plant.model
    readout, outputs = model.readout, plant.outputs(state)
    way = goal - outputs[:3]
    move = way * min(_AHEAD * statics.size / (math.hypot(*way) + 1e-12), 1.0)
    rest, tensions = statics.rest(last), statics.within_limits(outputs[plant.tracked :])
    change = statics.step(rest, move, tensions, _DAMPING * statics.size, 0.0)
    doubt = touch.arc_length + touch.arc_length_deviation * np.array([-1.0, 0.0, 1.0])
    places = np.append(np.clip(doubt, *readout.arc_lengths[[1, -1]]), readout.arc_lengths)
    moves = statics.gain(readout.positions(rest.states, places)).dot(change / plant.spans)
    lengths, force = np.linalg.norm(moves, axis=1), force_across(model, state, touch)
    spreads = np.sqrt(np.abs((moves[:3].dot(touch.force_covariance) * moves[:3]).sum(axis=1)))
    least = np.maximum(_LEAST_COSINE * math.hypot(*force) * lengths[:3], _DEVIATIONS * spreads)
    if not (
        np.all(moves[:3].dot(force) > least) and lengths[-1] > _LEAST_SHARE * math.hypot(*move)
    ):
        return None
    quickest = np.max(np.abs(change) / statics.limits.rate)
    return change * min(plant.period / max(lengths.max() / speed, quickest), 1.0)
