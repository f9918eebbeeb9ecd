"""The payload's part of the watch for outside loads."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import RodSigns
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.touch.causes import carrying
from softbot_models.backbone.estimation.touch.moves import Sensitivity, Sizes
from softbot_models.backbone.estimation.touch.weighing import Weighing
from softbot_models.common import Array


class Payload(NamedTuple):
    """What has been weighed so far."""

    weighing: Weighing = Weighing()
    weighed: bool = False  # whether that shows a payload

    @property
    def size(self) -> float:
        """In m RMS, what is held against the threshold ``weight``."""
        return self.weighing.size


class Conditions(NamedTuple):
    """Those under which one sample of the moves was taken."""

    elapsed: float  # s since the last sample
    speed: float  # of the inputs, in their range a second
    leniency: float  # the factor by which the thresholds are raised
    touched: bool  # whether there is a touch, or the aftermath of one
    sound: bool  # whether the markers were used, and no sudden force has acted lately


@dataclass(frozen=True, eq=False)
class PayloadWatcher:
    """Weighs a mass at the tip from the part of the markers' moves that follows the pose.

    Args:
        physics: Of the arm's rod. Without it nothing is weighed.
        thresholds: The model's.
        resting: The inputs' range a second, under which friction could pass for a weight.
        small: The share of the length up to which moves are weighed, so that no glitch counts.
    """

    physics: RodSigns | None
    thresholds: Sizes
    resting: float = 0.1
    small: float = 0.12

    def update(
        self, before: Payload, sensitivity: Sensitivity, moves: Array, now: Conditions
    ) -> tuple[Payload, Array]:
        """Return what is weighed after a sample of the moves, and the moves that it leaves."""
        weighing, unit = before.weighing, sensitivity.of_weight
        if self.physics is None or unit is None:
            return before, moves
        telling = now.sound and (before.weighed or (now.speed > self.resting and not now.touched))
        if telling and math.sqrt(moves.dot(moves)) < self.small * self.physics.rod.length:
            weighing = weighing.after(unit, moves, now.elapsed)
        weighed = weighing.size > self.thresholds.weight * (0.5 if before.weighed else now.leniency)
        if weighed:
            moves = min(moves, moves - weighing.mass * unit, key=lambda each: each.dot(each))
        return Payload(weighing, weighed), moves

    def named(self, load: Load, payload: Payload, state: Array) -> Load:
        """Return the load of an untouched arm, with the payload if one has been weighed."""
        physics, weighing = self.physics, payload.weighing
        if physics is None or not payload.weighed:
            return load
        force = weighing.mass * physics.rod.body.gravity
        share = self.thresholds.weight / weighing.size / 3  # a threshold is about 3 deviations
        return carrying(load, weighing.mass)._replace(
            touched=True,
            force=force,
            force_covariance=share**2 * np.outer(force, force),
            arc_length=physics.rod.length,
            point=physics.tip.positions(physics.strains(state))[0],
        )

    def bears_out(
        self, load: Load, payload: Payload, sensitivity: Sensitivity, lasting: Array
    ) -> bool:
        """Return whether a touch that was named a payload still shows, or could not in this pose.

        ``lasting`` are the smoothed moves.
        """
        if load.cause != Cause.PAYLOAD or payload.weighed:
            return False
        assert sensitivity.of_weight is not None
        expected = load.payload * sensitivity.of_weight
        square = float(expected.dot(expected))
        hidden = square < (0.4 * self.thresholds.lasting) ** 2
        return hidden or bool(expected.dot(lasting) > 0.4 * square)
