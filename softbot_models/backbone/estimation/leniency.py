"""Raising the thresholds of a touch while the arm moves more roughly than in the recordings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.actuated import steady_tendon_inputs
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


class Agitation(NamedTuple):
    """How the tendons' inputs have moved lately."""

    inputs: Sequence[float] = ()
    rates: Sequence[float] = ()  # smoothed
    speed: float = 0.0  # the size of those, in their range a second
    pace: float = 0.0  # its peak, which fades
    jolt: float = 0.0  # their greatest recent change in one step, as a share of their range


@dataclass(eq=False)
class Leniency:
    """Gives the factor of the thresholds. Times are in s.

    Args:
        model: Whose inputs are followed.
        pace: The inputs' range a second, up to which the thresholds hold.
        smooth: The share of the inputs' range in one step, from which they are a jolt, and shake
            modes that the model lacks.
        fast: The bending (rad) in one step that counts as much.
        jolt_time: In which a jolt fades.
        pace_times: Over which the inputs' rates are smoothed, and in which their peak fades.
        most_noise: The scale of the markers' variance, up to which the thresholds follow it.
    """

    model: BackboneModel
    pace: float
    smooth: float = 0.05
    fast: float = 0.09
    jolt_time: float = 0.6
    pace_times: tuple[float, float] = (0.05, 3.5)
    most_noise: float = 100.0

    def __post_init__(self) -> None:
        model = self.model
        self._step, self._layout = model.time_step, model.readout.layout
        low, high = (steady_tendon_inputs(model.system, each) for each in model.input_limits())
        self._span = float(np.abs(high - low).mean()) + 1e-12
        length = model.mechanics.rod.length if model.mechanics else 0.0
        self._per_square_rate = self.smooth * length * (self._step / self.fast) ** 2

    def after(self, before: Agitation, state: Array, elapsed: float, swings: bool) -> Agitation:
        """Return the agitation ``elapsed`` s later. With ``swings``, the rod's speed counts too."""
        inputs = state[self._layout.inputs].tolist()
        jolt = before.jolt * math.exp(-elapsed / self.jolt_time)
        rates = [0.0] * len(inputs)
        if before.inputs:
            jolt = max(jolt, math.dist(inputs, before.inputs) / self._span * self._step / elapsed)
            time = self.pace_times[0]
            rates = [
                (rate * time + new - old) / (time + elapsed)
                for rate, new, old in zip(before.rates, inputs, before.inputs, strict=True)
            ]
        if swings:
            bending = state[self._layout.rates]
            jolt = max(jolt, self._per_square_rate * float(bending.dot(bending)))
        speed = math.hypot(*rates) / self._span
        pace = max(speed, before.pace * math.exp(-elapsed / self.pace_times[1]))
        return Agitation(inputs, rates, speed, pace, jolt)

    def factor(self, agitation: Agitation, noise: float) -> float:
        """Return the factor, given the scale of the markers' variance."""
        rough = max(agitation.jolt / self.smooth, (agitation.pace / self.pace) ** 2, 1.0)
        return rough * min(noise, self.most_noise) ** 0.4
