"""The zeros and the scales of the inputs under which static shapes come nearest to the poses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from softbot_models.backbone.identification.first_guess.poses import Poses
from softbot_models.backbone.identification.first_guess.reading import Reading
from softbot_models.backbone.identification.first_guess.static_arm import StaticArm
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.registration import best_frame, moved
from softbot_models.common import Array

_SHARES = np.geomspace(0.03, 3.0, 8)  # the greatest input, as a share of the drive's range
_ZERO = 0.3  # of an input's range: the spread of the prior
_GAIN = 0.7  # of the logarithm
_STIFFNESS = 0.3  # of the logarithm
_PRECISION = 0.02  # of the length, to which static shapes are right
_EVALUATIONS = 5
_SCALE = 100.0  # of the finite differences


def starts_of_all(arm: StaticArm, poses: Poses) -> Iterator[list[Reading]]:
    """Yield, for each slip of all inputs together, the readings that a fit might start from."""
    count, limits = poses.inputs.shape[1], arm.drawing.input_range
    together, each = (tuple(range(count)),), tuple((index,) for index in range(count))
    factors = (1.0, *(_SHARES * np.abs(limits).max() / np.abs(poses.inputs).max()))
    for sign in (1, -1):
        yield [Reading(sign * factor, gains=together) for factor in factors]
    usual = poses.inputs.mean(axis=0) if arm.drawing.motor_driven else poses.inputs.min(axis=0)
    yield [Reading(zero=zero, zeros=together) for zero in (0.0, -usual.mean())]
    yield [Reading(zero=zero, zeros=each) for zero in (0.0, -usual)]


def starts_of_one(arm: StaticArm, poses: Poses, known: Reading) -> Iterator[list[Reading]]:
    """Yield the same for a slip of one input, beyond those that a reading has undone.

    Such an input is likely to have the level and the travel of the others.
    """
    inputs, spans = known.of(poses).inputs, np.ptp(arm.drawing.input_range, axis=0)
    levels, travels = inputs.mean(axis=0) / spans, inputs.std(axis=0) / spans
    for index, own in enumerate(np.eye(len(spans), dtype=bool)):
        if (index,) in (*known.gains, *known.zeros) or not travels[index] or own.all():
            continue
        shift = (np.median(levels[~own]) - levels[index]) * spans * own
        zeros, gains = (*known.zeros, (index,)), (*known.gains, (index,))
        yield [replace(known, zero=known.zero + k * shift, zeros=zeros) for k in (0, 1)]
        sizes = (1.0, np.median(travels[~own]) / travels[index] or 1.0)
        factors = [np.where(own, sign * size, 1.0) for sign in (1, -1) for size in sizes]
        yield [replace(known, gain=known.gain * each, gains=gains) for each in factors]


def fitted_levels(arm: StaticArm, poses: Poses, start: Reading) -> Reading:
    """Return a reading with its gains and zeros fitted to poses, beside the stiffness and frame."""
    spans, length = np.ptp(arm.drawing.input_range, axis=0), arm.drawing.length
    gains, zeros = (
        np.array([np.isin(range(len(spans)), group) for group in groups]).reshape(-1, len(spans))
        for groups in (start.gains, start.zeros)
    )
    zeros = zeros * (zeros @ spans / zeros.sum(axis=1))[:, None]
    seen = np.isfinite(poses.markers[..., 0])

    def reading(values: Array) -> Reading:
        gain = start.gain * np.exp(_GAIN * values[1 : 1 + len(gains)] @ gains)
        return replace(start, gain=gain, zero=start.zero + _ZERO * values[1 + len(gains) :] @ zeros)

    def errors(values: Array) -> Array:
        inputs = reading(values).of(poses).inputs
        shapes = arm.markers(inputs, float(np.exp(_STIFFNESS * values[0])), arm.gravity)
        misses = moved(best_frame(shapes, poses.markers, 1), shapes) - poses.markers
        return np.nan_to_num(misses[seen], nan=length)[:, None]

    values = np.zeros(1 + len(gains) + len(zeros))
    free = (np.arange(len(values)) > 0) | (not arm.drawing.motor_driven)
    noise = Noise(3 * _PRECISION * length, _PRECISION * length)
    fit = Fit(Problem.differenced(errors, _SCALE), values, free, np.ones(len(values)), [noise])
    return reading(fit.minimised(_EVALUATIONS, -6.0, 6.0).values)
