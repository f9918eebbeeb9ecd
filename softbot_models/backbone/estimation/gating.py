"""Which markers to believe: is a surprise a glitch, or has something acted on the arm?"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from softbot_models.common import Array

ALL = slice(None)
_GATE = 6.0  # standard deviations of one marker, given the others
_MISFIT = 400.0  # mean squared standard deviations, over which markers are no shape of this arm
_GLITCH_COST = 20.0  # -2 log of a glitch's probability
_FORCE_COST = 12.0  # the same of a sudden force
_COINCIDENCE_COST = 200.0  # the same, of several glitches that move together
_FACTORS = 10.0 ** np.arange(0.5, 11)  # of the covariance that a sudden force adds


class Gated(NamedTuple):
    """The markers that are believed."""

    rows: Array | slice  # of the innovation
    inverse: Array  # of their covariance
    square: float  # their innovation, squared in standard deviations
    dropped: tuple[int, ...]  # markers that were taken for glitches
    cost: float  # -2 log likelihood, up to a constant

    @property
    def ordinary(self) -> bool:
        """Whether the model and the markers agree as well as they usually do."""
        count = len(self.inverse)
        return not self.dropped and self.square < count + 5 * math.sqrt(2 * count) + 5


def gate(innovation: Array, covariance: Array, glitch: float) -> Gated | None:
    """Leave out markers that are far from where the model and the other markers put them.

    Args:
        innovation: (3 x markers,) in m; NaN where hidden.
        covariance: Of the innovation, in m^2.
        glitch: In m; a marker that is nearer than this is kept.

    Returns:
        None if fewer than half of those that are seen fit.
    """
    rows: Array | slice = ALL
    seen, cost = len(innovation), 0.0
    dropped: tuple[int, ...] = ()
    if not abs(innovation.sum()) < np.inf:
        rows = np.flatnonzero(np.isfinite(innovation))
        seen = len(rows)
    while 2 * (count := len(kept := innovation[rows])) >= max(seen, 1):
        root, inverse, failed = lapack.dposv(covariance[rows][:, rows], np.eye(count))
        if failed:
            return None
        pulls, weights = inverse.dot(kept), inverse.diagonal()
        excess = pulls * pulls / np.maximum(_GATE**2 * weights, (glitch * weights) ** 2)
        if excess.max() <= 1:
            square = float(pulls.dot(kept))
            cost += square + 2 * float(np.log(root.diagonal()).sum())
            return Gated(rows, inverse, square, dropped, cost) if square < _MISFIT * count else None
        indices, first = (
            np.arange(len(innovation))[rows],
            (pulls * pulls / weights).argmax() // 3 * 3,
        )
        worst = slice(first, first + 3)
        dropped += (int(indices[first]) // 3,)
        cost += _GLITCH_COST + 3 * math.log(kept[worst].dot(kept[worst]) + glitch**2)
        rows = np.delete(indices, worst)
    return None


def likeliest(
    innovation: Array,
    covariance: Array,
    sudden: Array,
    glitch: float,
    calm: Gated | None,
    growing: bool,
) -> tuple[Gated | None, float]:
    """Weigh glitches against sudden forces of any size. Markers that agree are evidence.

    Args:
        innovation: (3 x markers,) in m; NaN where hidden.
        covariance: Of the innovation, in m^2.
        sudden: What a sudden force adds to that, up to a factor.
        glitch: As for ``gate``.
        calm: What ``gate`` gave without such a force.
        growing: Whether the surprise goes on from an earlier one, as glitches do not.

    Returns:
        The likeliest gating, and its factor of ``sudden``.
    """
    best, best_factor, least = calm, 0.0, calm.cost if calm else math.inf
    if growing and calm and len(calm.dropped) > 1:
        least += _COINCIDENCE_COST
    most = 10 * np.nansum(innovation**2) / max(sudden.trace(), 1e-300)
    for factor in _FACTORS[: np.searchsorted(_FACTORS, most) + 1][-5:]:
        gated = gate(innovation, covariance + factor * sudden, glitch)
        if gated and gated.cost + _FORCE_COST < least:
            best, best_factor, least = gated, float(factor), gated.cost + _FORCE_COST
    return best, best_factor


def alike(innovation: Array, earlier: Array | None) -> bool:
    """Return whether two innovations point the same way."""
    if earlier is None or len(earlier) != len(innovation):
        return False
    now, before = np.nan_to_num(innovation), np.nan_to_num(earlier)
    return bool(now.dot(before) > 0.6 * np.linalg.norm(now) * np.linalg.norm(before))
