"""Keeping the model's tendons stuck while the arm stands still.

Noise makes every correction shake the model a little. Like any dither, that would let its tendons
creep through their guides, until outside forces had to stand in for the friction of the real arm.
"""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.estimation.belief import Belief
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_STILL = 5.0  # standard deviations of the markers' noise
_STEADY = 0.01  # of the inputs' range
_FADE_TIME = 0.5  # s


class Stiction:
    """While the arm stays near a state, each step finds the tendons' slip from that state's.

    A stuck arm is so stiff that only a large force would mend the model's own small error of shape.
    So the forces also fade meanwhile, unless they are those of a touch.

    Args:
        model: Whose tendons have friction.
        noise: Of the markers, in m on each axis.
    """

    def __init__(self, model: BackboneModel, noise: float) -> None:
        self._mechanics, self._layout = model.mechanics, model.readout.layout
        self._still = (_STILL * noise) ** 2 * model.marker_count
        self._steady = (_STEADY * np.ptp(model.input_limits(), axis=0).mean()) ** 2
        self._kept = math.exp(-model.time_step / _FADE_TIME)

    def start(
        self, state: Array, anchor: Array | None, belief: Belief, touched: bool
    ) -> tuple[Array, Array]:
        """Return the state from which to take a step, and the anchor for the step after it."""
        if anchor is None or belief.linear is None:
            return state, state
        change, coordinates = state - anchor, self._layout.coordinates
        inputs = change[self._layout.inputs]
        if inputs.dot(inputs) > self._steady:
            return state, state
        moves = belief.linear.markers[:, coordinates].dot(change[coordinates])
        if moves.dot(moves) > self._still * belief.tuning.noise:
            return state, state
        stuck = self._mechanics.with_slip_of(state, anchor) if self._mechanics else state.copy()
        if not touched:
            stuck[self._layout.forces] *= self._kept
        return stuck, anchor
