"""Keeping corrections from shaking a resting model's tendons loose."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.estimation.kalman.belief import Belief
from softbot_models.backbone.estimation.kalman.filter import Filter
from softbot_models.common import Array


class Stiction:
    """Keeps the model's tendons stuck while the arm stands still.

    Noise makes every correction shake the model a little. Like any dither, that would let its
    tendons creep through their guides, until outside forces had to stand in for the real arm's
    friction. So while the arm stays near one state, the anchor, each step finds the tendons' slip
    from the anchor's. A stuck arm is so stiff that only a large force would mend the model's own
    small error of shape, so the forces fade meanwhile, unless they are those of a touch.

    Args:
        filter: Of a model whose tendons have friction.
        still: Standard deviations of its noise, by which a sensor's groups may move meanwhile.
        steady: The share of their range, by which the inputs may change.
        fade_time: In s.
    """

    def __init__(
        self, filter: Filter, still: float = 5.0, steady: float = 0.01, fade_time: float = 0.5
    ) -> None:
        model = filter.model
        self._mechanics, self._layout, self._still = model.mechanics, model.readout.layout, still
        self._steady = (steady * np.ptp(model.input_limits(), axis=0).mean()) ** 2
        self._kept = math.exp(-model.time_step / fade_time)
        self._groups = {name: each.sensor.group_size for name, each in filter.channels.items()}

    def start(
        self, state: Array, anchor: Array | None, belief: Belief, touched: bool
    ) -> tuple[Array, Array]:
        """Return the state from which to take a step, and the anchor for the step after it."""
        coordinates = self._layout.coordinates
        if anchor is None or belief.jacobians is None:
            return state, state
        change = state - anchor
        inputs = change[self._layout.inputs]
        if inputs.dot(inputs) > self._steady:
            return state, state
        for name, track in belief.tracks.items():
            moves = belief.jacobians.sensors[name][0][:, coordinates].dot(change[coordinates])
            if moves.dot(moves) * self._groups[name] > self._still**2 * track.noise.scale * len(
                moves
            ):
                return state, state
        stuck = self._mechanics.with_slip_of(state, anchor) if self._mechanics else state.copy()
        if not touched:
            stuck[self._layout.forces] *= self._kept
        return stuck, anchor
