"""The size of the estimated forces: how far they would move the markers of an arm at rest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


class Sensitivity(NamedTuple):
    """How a state's forces are judged, for as long as the filter keeps its linearisation."""

    signs: Array  # from the forces to their sign y
    of_signs: Array  # from y to the markers' moves at rest, over the root of their number
    moves: Array  # the product of those two
    of_weight: Array | None  # the moves that 1 kg at the tip would give
    across: float  # m/N, the size of the moves under a push across the tip; NaN without a rod


class Sizes(NamedTuple):
    """What is held against each of the ``Thresholds``, in their units."""

    sudden: float = 0.0
    lasting: float = 0.0
    onset: float = 0.0
    weight: float = 0.0
    pace: float = 0.0
    tension: float = 0.0


@dataclass(eq=False)
class MoveGauge:
    """Turns forces into moves of the markers, and smooths those.

    Args:
        model: Whose markers move.
        port: Its forces.
        smoothing: In s, the time constants: smoothed, for the onset, and of the recent mean.
    """

    model: BackboneModel
    port: ForcePort
    smoothing: tuple[float, float, float] = (0.15, 0.04, 0.4)

    def __post_init__(self) -> None:
        self._per_second = 1 / np.array(self.smoothing)[:, None]
        if self.port.physics:
            rod = self.port.physics.rod
            self._markers_and_tip = rod.stations([*self.model.capture.arc_lengths, rod.length])

    def sensitivity(self, state: Array) -> Sensitivity:
        """Return how the forces of a state move the markers."""
        physics, signs = self.port.physics, self.port.matrix(state)
        if physics is None:
            return Sensitivity(signs, np.eye(len(signs)), signs, None, math.nan)
        levers = self._markers_and_tip.jacobians(physics.strains(state))[0]
        markers, tip = levers[:-1].reshape(-1, levers.shape[-1]), levers[-1]
        of_signs = markers.dot(physics.bends) / math.sqrt(len(levers) - 1)
        of_tip = of_signs.dot(physics.of_force.dot(tip.T))
        across = math.sqrt(0.5 * np.vdot(of_tip, of_tip) + 1e-300)  # two directions show
        of_weight = of_tip.dot(physics.rod.body.gravity)
        return Sensitivity(signs, of_signs, of_signs.dot(signs), of_weight, across)

    def smoothed(self, before: Array | None, moves: Array, elapsed: float, touched: bool) -> Array:
        """Return the moves over each time (3, moves). In a touch their mean hardly follows them."""
        if before is None:
            return np.array([0 * moves, moves, moves])
        shares = np.minimum(elapsed * self._per_second, 1.0)
        if touched:
            shares[2] *= 0.2
        return before + shares * (moves - before)


def norm(vector: Array) -> float:
    """Return a vector's length. For a short one this is quicker than numpy's."""
    return math.sqrt(vector.dot(vector))


def onset(smoothed: Array) -> float:
    """Return how far the moves have left their recent mean. A return towards zero is no onset."""
    return min(norm(smoothed[1] - smoothed[2]), norm(smoothed[1]))
