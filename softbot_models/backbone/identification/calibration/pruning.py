"""Which optional values a calibration keeps: those that its errors show a need for."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from softbot_models.backbone.identification.calibration.arm_parameters import LEAST_FRICTION
from softbot_models.backbone.identification.calibration.unknowns import Unknowns
from softbot_models.backbone.identification.least_squares import Fit
from softbot_models.common import Array

_EVIDENCE = (24.0, 8.0)  # in motion, whose errors are alike for long, and at rest
_FAULTS_EVIDENCE = 8.0  # the plain arm has failed already, so a fault is likely beforehand
_LEAST_LAG = 0.05  # steps
_AT_BASE = 0.003  # of the length, by which the rod's own errors shift the base of a faulty arm
#: The factor by which the errors' squares must grow without a rate limit or a doubtful lag.
CLEARLY_WORSE = 1.2


def pruned(
    unknowns: Unknowns, fit: Fit, shift: Sequence[float], step: float | None, has_markers: bool
) -> tuple[Array, Array]:
    """Return values (size,) and which are free, with each optional group nominal if it may be.

    Args:
        unknowns: Whose values the fit's begin with.
        fit: The last stage's result.
        shift: (3,) in m, the base's place in the capture frame.
        step: Of the rod in s; None for poses at rest.
        has_markers: Whether the fit's errors include any.
    """
    faults, starts = unknowns.scope.faults, (0, len(fit.values) - unknowns.size)
    # A linearisation cannot tell what a rate limit is worth.
    shared_limit = unknowns.among("motors[].max_rate") & ~unknowns.departures
    # No built arm is mounted squarely. If its tilt were dropped, a bent backbone and the
    # markers' offsets would stand in for it, and the backbone would lie beside the true one.
    tilt = unknowns.among("capture.turn", "gravity") & (faults or not has_markers)
    tested = ~(shared_limit | tilt)
    groups = [np.pad(group & tested, starts) for group in unknowns.optional_groups()]
    evidence = _FAULTS_EVIDENCE if faults else _EVIDENCE[step is None]
    # The rod's own errors are alike throughout a recording, so chi-square takes them for evidence.
    near = math.hypot(*shift) < _AT_BASE * unknowns.drawing.length
    unseen = np.pad(unknowns.among("capture.shift"), starts) & (near and faults)
    needed = [np.inf if (group & unseen).any() else evidence for group in groups]
    both = fit.pruned(groups, np.pad(unknowns.nominal, starts), needed)
    values, free = (each[: unknowns.size] for each in both)
    setup = unknowns.setup(values)
    negligible = {
        "friction": not unknowns.drawing.friction and setup.arm.friction < LEAST_FRICTION,
        "capture.lag": step is None or abs(setup.capture.lag) < _LEAST_LAG * step,
    }
    for rows in (unknowns.among(path) for path in negligible if negligible[path]):
        values[rows], free[rows] = unknowns.nominal[rows], False
    return values, free


def shows_rate_limit(unknowns: Unknowns, fit: Fit, has_markers: bool) -> bool:
    """Return whether a fit is clearly worse with the drawing's rate limits; see ``pruned``.

    A false limit spoils every quick motion, so the evidence must hold in plain squares too: a
    robust loss takes the few moments at which the arm outruns the limit for glitches.
    """
    values, limit = fit.values.copy(), unknowns.among("motors[].max_rate")
    values[: len(limit)][limit] = unknowns.nominal[limit]
    both = fit.problem.errors(values), fit.errors
    loss, least_loss = (np.square(fit.weighed(errors)).sum() for errors in both)
    squares, least_squares = (
        sum(np.nansum(each**2) for each in (errors[:1] if has_markers else errors))
        for errors in both
    )
    return bool(loss > least_loss + _FAULTS_EVIDENCE and squares > CLEARLY_WORSE * least_squares)
