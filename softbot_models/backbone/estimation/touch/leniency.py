"""Raising the thresholds of a touch while the arm is driven harder than in the recordings."""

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
    tension: float = 0.0  # N, the fading peak of the sum of the tensions, if the tendons rub


@dataclass(eq=False)
class Leniency:
    """Gives the factor of the thresholds. Times are in s.

    Args:
        model: Whose inputs are followed.
        pace: The inputs' range a second, up to which the thresholds hold.
        tension: In N, the same for the sum of the tensions. Friction holds a share of each that
            grows with the bend, so what a slip releases grows with their square.
        smooth: The share of the inputs' range in one step, from which they are a jolt, and shake
            modes that the model lacks.
        fast: The bending (rad) in one step that counts as much.
        jolt_time: In which a jolt fades.
        pace_times: Over which the inputs' rates are smoothed, and in which their peak fades.
        tension_time: In which the peak of the tensions fades.
        most_tight: The greatest factor for the tensions.
        most_noise: The scale of the markers' variance, up to which the thresholds follow it.
    """

    model: BackboneModel
    pace: float
    tension: float
    smooth: float = 0.05
    fast: float = 0.09
    jolt_time: float = 0.6
    pace_times: tuple[float, float] = (0.05, 3.5)
    tension_time: float = 2.0
    most_tight: float = 5.0
    most_noise: float = 100.0

    def __post_init__(self) -> None:
        model = self.model
        self._step, self._layout = model.time_step, model.readout.layout
        low, high = (steady_tendon_inputs(model.system, each) for each in model.input_limits())
        self._span = float(np.abs(high - low).mean()) + 1e-12
        self._rubs = bool(model.mechanics and model.mechanics.arm.friction)
        length = model.mechanics.rod.length if model.mechanics else 0.0
        self._per_square_rate = self.smooth * length * (self._step / self.fast) ** 2

    def after(self, before: Agitation, state: Array, elapsed: float, of_rod: bool) -> Agitation:
        """Return the agitation ``elapsed`` s later.

        With ``of_rod`` the rod's own speed and tensions count too, which a touch would raise.
        """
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
        if of_rod:
            bending = state[self._layout.rates]
            jolt = max(jolt, self._per_square_rate * float(bending.dot(bending)))
        speed = math.hypot(*rates) / self._span
        pace = max(speed, before.pace * math.exp(-elapsed / self.pace_times[1]))
        tension = before.tension * math.exp(-elapsed / self.tension_time)
        if of_rod and self._rubs:
            tension = max(tension, float(self.model.readout.tensions(state).sum()))
        return Agitation(inputs, rates, speed, pace, jolt, tension)

    def is_tight(self, agitation: Agitation) -> bool:
        """Return whether the tendons pull harder than in the recordings."""
        return agitation.tension > self.tension

    def factor(self, agitation: Agitation, noise: float) -> float:
        """Return the factor, given the scale of the markers' variance."""
        tight = min((agitation.tension / self.tension) ** 2, self.most_tight)
        rough = max(agitation.jolt / self.smooth, (agitation.pace / self.pace) ** 2, tight, 1.0)
        return rough * min(noise, self.most_noise) ** 0.4
