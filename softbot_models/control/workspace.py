"""Where the tip can rest, and refusing a target that is far from there."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.control.target import MAX_POINTS, Target

_ROUNDS, _DRAWS = 8, 50  # draws for each input, in each round
_NEIGHBOURS = 5
_STEP = 0.15  # of an input's range, from a sample to those drawn beside it
_MARGIN = 0.25  # of the arm's size; above the gaps between the samples
_SPACING = 0.1  # of the margin, between the points at which a path is checked


class Workspace:
    """The tip at rest under inputs all over the model's range, in a k-d tree.

    A search of the statics takes several control periods, and a look-up a small part of one.

    Args:
        model: Any fitted model.
        home: (inputs,) in the model's unit, under which the model is known to find a rest.

    Attributes:
        margin: In m, the distance from the nearest sample beyond which a point is refused.
    """

    def __init__(self, model: BackboneModel, home: Array) -> None:
        from scipy.spatial import KDTree

        rng, (low, high) = np.random.default_rng(0), model.input_range
        shape = _DRAWS * len(low), len(low)
        inputs, tips = _rests(model, np.vstack([home, rng.uniform(low, high, shape)]))
        box = np.percentile(tips, [1, 99], axis=0)  # without a data model's wildest extrapolations
        # Even draws crowd in the middle, so later ones go beside the samples that lie most alone.
        for _ in range(_ROUNDS - 1):
            gaps = KDTree(tips).query(tips, [_NEIGHBOURS])[0].ravel()
            alone = inputs[rng.choice(np.argsort(-gaps)[: shape[0] // 2], shape[0])]
            more = _rests(model, np.clip(rng.normal(alone, _STEP * (high - low)), low, high))
            inputs, tips = np.vstack([inputs, more[0]]), np.vstack([tips, more[1]])
        self._inputs, self._tips = inputs, KDTree(tips)
        size = model.readout.length or math.dist(*box) + 1e-3
        self.margin = _MARGIN * size

    def check(self, target: Target) -> None:
        """Raise an InputError if a pose, or the path between two, is far out of reach."""
        times, positions = target.times, target.positions
        if found := self._first_far(positions):
            name = f"pose {found[0] + 1}" if len(times) > 1 else "the target"
            raise InputError(f"{name} {found[1]}. Is it in metres, and in the right frame?")
        if len(times) > 1:
            travel = target.travel()
            count = min(int(travel[-1] / (_SPACING * self.margin)) + 2, MAX_POINTS)
            between = np.interp(np.linspace(0, travel[-1], count), travel, times)
            if found := self._first_far(target.path(0.0).at(between)):
                pose = int(np.searchsorted(times, between[found[0]]))
                raise InputError(
                    f"between poses {pose} and {pose + 1}, the path {found[1]}."
                    " Add poses that lead round that place"
                )

    def inputs_near(self, point: Array) -> Array:
        """Return the inputs (inputs,) of the sample whose tip is nearest to a point (3,) in m."""
        return self._inputs[self._tips.query(point)[1]]

    def _first_far(self, points: Array) -> tuple[int, str] | None:
        """Return the index of the first of the points (points, 3) beyond the margin, and why."""
        distances = self._tips.query(points, distance_upper_bound=self.margin)[0]
        if not len(far := np.flatnonzero(np.isinf(distances))):
            return None
        point = points[far[0]]
        place = ", ".join(f"{value:.3g}" for value in point)
        return int(far[0]), (
            f"is far out of reach: ({place}) m is about {self._tips.query(point)[0]:.3g} m from"
            f" where the tip can go, and {self.margin:.3g} m is allowed"
        )


def _rests(model: BackboneModel, inputs: Array) -> tuple[Array, Array]:
    """Return the rows of inputs under which the model finds a rest, and the tips (rows, 3) in m."""
    rests = model.system.rest(inputs)
    found = ~model.system.failed(rests) & np.isfinite(rests).all(axis=1)
    return inputs[found], model.readout.tip(rests[found])
