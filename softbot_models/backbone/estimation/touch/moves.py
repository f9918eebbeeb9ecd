"""The size of the estimated forces: how far they would move the markers of an arm at rest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

SMOOTHING = 0.15, 0.04, 0.4  # s, the time constants: smoothed, for the onset, of the recent mean
_PER_SECOND = 1 / np.array(SMOOTHING)[:, None]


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
    """Turns forces into moves of the markers.

    Args:
        model: Whose markers move.
        port: Its forces.
    """

    model: BackboneModel
    port: ForcePort

    def __post_init__(self) -> None:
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

    def across_through(self, seen: Array, sensitivity: Sensitivity) -> float:
        """Return ``Sensitivity.across`` as far as a filter finds the push with some sensors.

        With H = ``seen`` dq/df at rest, it estimates Q H' (H Q H' + I / N^2)^-1 H f for forces f
        that have acted for N steps, where Q is their process noise. Of the two directions across
        the tip, the one that shows less counts.

        Args:
            seen: (rows, n), the sensors' Jacobian by the coordinates, over their noise.
            sensitivity: At the same state.
        """
        physics, errors, count = self.port.physics, self.model.errors, sensitivity.signs.shape[1]
        if physics is None or errors is None:
            return math.nan
        of_forces = seen.dot(physics.bends).dot(sensitivity.signs)
        cross = errors.process_noise[-count:, -count:].dot(of_forces.T)
        total = of_forces.dot(cross) + (self.model.time_step / SMOOTHING[0]) ** 2 * np.eye(
            len(seen)
        )
        found = sensitivity.moves.dot(cross).dot(np.linalg.solve(total, of_forces[:, -3:]))
        return float(np.linalg.svd(found, compute_uv=False)[1]) + 1e-300


def smoothed_after(before: Array | None, moves: Array, elapsed: float, touched: bool) -> Array:
    """Return the moves over each time (3, moves). In a touch their mean hardly follows them."""
    if before is None:
        return np.array([0 * moves, moves, moves])
    return before + _shares(elapsed, touched) * (moves - before)


@lru_cache
def _shares(elapsed: float, touched: bool) -> Array:
    shares = np.minimum(elapsed * _PER_SECOND, 1.0)
    shares[2] *= 0.2 if touched else 1.0
    return shares


def norm(vector: Array) -> float:
    """Return a vector's length. For a short one this is quicker than numpy's."""
    return math.sqrt(vector.dot(vector))


def lasting_and_onset(smoothed: Array) -> tuple[float, float]:
    """Return the size of the smoothed moves, and how far they have left their recent mean.

    A return towards zero is no onset. ``smoothed`` is what ``smoothed_after`` gives.
    """
    lasting, quick, mean = smoothed.tolist()
    return math.hypot(*lasting), min(math.dist(quick, mean), math.hypot(*quick))
