"""One stage of a calibration: descents on the sensors' errors in some stretches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.calibration.level import SLOPE, with_slope
from softbot_models.backbone.identification.calibration.shooting import Shooting
from softbot_models.backbone.identification.calibration.stretches import Stretch
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.common import Array

_CAUCHY = (4.0, 10.0)  # median errors at which a weight is halved; poses have fewer glitches
_TRIALS = 4  # of a descent, which together cost about half as much as its Jacobian
_LITTLE = 0.05  # of chi-square: after a descent that gains less, the next would gain nothing
_MAX_DOUBT = 4.0  # factor by which the priors of a rough drawing may widen


class Prior(NamedTuple):
    """What is known of the values (size,) before the data."""

    spreads: Array  # (size,), their standard deviations around 0
    least: Array  # (size,), their lower bounds
    doubted: Array  # (size,), which of them have the spread ``doubt`` instead
    doubt: float  # above 1 for a rough drawing
    widens: bool  # whether each descent takes the likeliest ``doubt``
    level: bool  # whether the capture frame is taken to be level


class Descended(NamedTuple):
    """The result of ``descended``."""

    fit: Fit  # its values are the unknowns, and then each stretch's start
    doubt: float
    starts: dict[bytes, Array]  # of these stretches and the earlier ones


def descended(
    shooting: Shooting,
    values: Array,
    free: Array,
    prior: Prior,
    known_starts: Mapping[bytes, Array],
    descents: int,
) -> Descended:
    """Descend until little is gained, each time with one Jacobian and the noise found anew.

    Args:
        shooting: Gives the errors.
        values: (size,) of its unknowns, from which to start.
        free: (size,), which of them may change.
        prior: Of those values.
        known_starts: Of stretches that were fitted before. Those of new ones are fitted first.
        descents: Their greatest number. With 0, the errors are only linearised.
    """
    problem, extra = Problem(shooting.errors, shooting.jacobians), shooting.size - len(values)
    if prior.level:
        problem = with_slope(problem, shooting.unknowns)
    keys = [_key(stretch) for stretch in shooting.stretches]
    starts, blank = np.arange(shooting.size) >= len(values), np.zeros(extra // len(keys))
    values = np.concatenate([values, *(known_starts.get(key, blank) for key in keys)])
    free = starts | np.pad(free, (0, extra))
    spreads = np.pad(prior.spreads, (0, extra), constant_values=1.0)
    least = np.pad(prior.least, (0, extra), constant_values=-np.inf)
    doubted, doubt = np.pad(prior.doubted, (0, extra)), prior.doubt
    shooting.remember(values)
    errors: Sequence[Array] = problem.errors(values)

    def linearised(moving: Array) -> Fit:
        noises = [Noise.of(each, 1.0, _CAUCHY[shooting.settled]) for each in errors]
        if prior.level:
            noises[-1] = SLOPE
        return Fit(problem, values, moving, np.where(doubted, doubt, spreads), noises)

    if extra and set(keys) - set(known_starts):
        fit = linearised(starts).minimised(3, least, secant=True)
        values, errors = fit.values, fit.errors
    for _ in range(max(descents, 1)):
        before = linearised(free)
        if prior.widens and values[doubted & free].any():
            doubt = float(np.clip(before.likeliest_spread(doubted), 1.0, _MAX_DOUBT))
            before = linearised(free)
        fit = before.minimised(_TRIALS, least, secant=True) if descents else before
        values, errors = fit.values, fit.errors
        if before.chi_square - fit.chi_square < _LITTLE * before.chi_square:
            break
    found = zip(keys, values[starts].reshape(len(keys), -1), strict=True)
    return Descended(fit, doubt, {**known_starts, **dict(found)})


def _key(stretch: Stretch) -> bytes:
    """Return what tells a stretch from others: the first sample of the first sensor with any."""
    return next(values[:1].tobytes() for _, values in stretch.measured if len(values))
