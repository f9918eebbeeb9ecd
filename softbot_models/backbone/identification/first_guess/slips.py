"""Naming the slip in a recording that keeps a drawing from fitting it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess.guess import Guess
from softbot_models.backbone.identification.first_guess.poses import Poses, pick_poses
from softbot_models.backbone.identification.first_guess.static_arm import StaticArm, Trial
from softbot_models.backbone.identification.first_guess.static_fit import (
    StaticFit,
    scan_gravity,
    scan_stiffness,
)
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

_LENGTH_UNITS = {"mm": 1e-3, "cm": 1e-2, "inches": 0.0254}
_FORCE_UNITS = {"mN": 1e-3, "gf": 9.80665e-3, "lbf": 4.44822, "kgf": 9.80665, "kN": 1e3}
_ANGLE_UNITS = {"degrees": np.pi / 180, "radians": 180 / np.pi}  # each in the other
_PLAUSIBLE = (0.03, 3.0)  # the greatest input, as a share of the drive's range
_SAME_UNIT = (1.5, 1.25)  # factor from a unit that a fit may be off, by tensions and by motors
_SCREENED = 40  # poses, on which every correction is tried
_FINALISTS = 3  # which get a full fit
_MAX_ORDERS = 8
_CLEARLY_BETTER = 0.6  # of the score without a correction
_GOOD = 0.45  # of the markers' spread: a correction that leaves more explains nothing
_AS_GOOD = 1.12  # times the best score
Order = tuple[int, ...]  # for each tendon of the drawing, the input that drives it

_STARTS = 60  # random orders from which the linear model is searched
_CHECKED = 24  # of the linear model's best orders, on the rod
_MAX_TRIALS = 300  # on the rod


class Correction(NamedTuple):
    """Poses with one slip undone, and that slip in words."""

    kind: str
    cause: str
    poses: Poses


def find_slip(
    drawing: Arm, episodes: Sequence[Episode], capture: Capture, settled: bool, guess: Guess
) -> str:
    """Return in words the slip that explains a poor fit, or "" if none of the usual ones does.

    These are tried, one at a time: the order, sign and unit of the inputs, and the order, unit and
    handedness of the markers. Of corrections that fit alike, the one that needs no turn of the
    frame is named. A cyclic order of a symmetric, hanging arm fits as it is, and is not named.

    Args:
        drawing: The arm as described.
        episodes: From ``prepare``, or from ``prepare_settled``.
        capture: Gives the markers' arc lengths and offsets.
        settled: Whether each row is a pose at rest.
        guess: What ``first_guess`` made of the same arguments, which a correction must beat.
    """
    arm, poses = StaticArm(drawing, capture), pick_poses(episodes, settled)[0]
    corrections = [*_of_inputs(arm, poses), *_of_markers(poses)]
    if guess.error < drawing.length:
        corrections += _of_tendon_order(arm, poses)
    screened = [(scan_stiffness(arm, _fewer(c.poses), arm.gravity), c) for c in corrections]
    screened.sort(key=lambda pair: _score(arm, pair[0], pair[0].error, pair[1].poses))
    finalists: dict[str, tuple[float, str]] = {}
    for trial, (kind, cause, corrected) in screened:
        if kind not in finalists and len(finalists) < _FINALISTS:
            finalists[kind] = _judge(arm, corrected, trial, _GOOD), cause
    stiffness, gravity = guess.arm.youngs_modulus / drawing.youngs_modulus, guess.arm.gravity
    uncorrected = _judge(arm, poses, arm.trial(poses, stiffness, np.array(gravity)), np.inf)
    best = min((score for score, _ in finalists.values()), default=np.inf)
    if not best < _CLEARLY_BETTER * uncorrected:
        return ""
    # A mirror fits a symmetric arm as well as two swapped tendons do, and is the rarer slip.
    kinds = sorted(finalists, key=lambda kind: (kind == "handedness", finalists[kind]))
    return "; or else ".join(finalists[k][1] for k in kinds if finalists[k][0] < _AS_GOOD * best)


def _judge(arm: StaticArm, poses: Poses, start: Trial, limit: float) -> float:
    """Return the score of a full fit; infinite if it leaves over ``limit`` of the spread."""
    scanned = scan_gravity(arm, poses, arm.trial(poses, start.stiffness, start.gravity))
    if not scanned.error < arm.drawing.length:
        return np.inf
    fit = StaticFit(arm, poses, scanned)
    if fit.noise > limit * _spread(poses):
        return np.inf
    return _score(arm, fit.freest, fit.noise, poses)


def _score(arm: StaticArm, trial: Trial, error: float, poses: Poses) -> float:
    """Return an error (m) over the markers' spread, raised for each departure from the drawing."""
    turned = Rotation.from_matrix(trial.frame[:3, :3]).magnitude() > np.radians(25)
    tilted = trial.gravity @ arm.gravity < np.cos(np.radians(50)) * arm.gravity @ arm.gravity
    stiffness = max(trial.stiffness, 1 / trial.stiffness, 1.5) / 1.5
    return error / _spread(poses) * 1.3**turned * 1.5**tilted * stiffness


def _spread(poses: Poses) -> float:
    """Return the mean distance (m) of the markers from their medians, with outliers clipped."""
    markers = poses.markers[:, np.isfinite(poses.markers[..., 0]).any(axis=0)]
    distances = np.linalg.norm(markers - np.nanmedian(markers, axis=0), axis=-1)
    return max(float(np.nanmean(np.minimum(distances, np.nanpercentile(distances, 95)))), 1e-12)


def _fewer(poses: Poses) -> Poses:
    stride = -(-len(poses.inputs) // _SCREENED)
    return Poses(poses.inputs[::stride], poses.markers[::stride])


def _of_inputs(arm: StaticArm, poses: Poses) -> Iterator[Correction]:
    motors = arm.drawing.motor_driven
    unit, units = ("m", _LENGTH_UNITS) if motors else ("N", _FORCE_UNITS)
    if arm.drawing.input_unit != unit:
        unit, units = "the arm file's unit", _ANGLE_UNITS
    positive = f"{'pulling a tendon in' if motors else 'a tension'} must be positive"
    share = np.abs(poses.inputs).max() / np.abs(arm.drawing.input_range).max(initial=1e-12)
    for sign in (1, -1):
        factor = _fitted_factor(arm, _fewer(poses._replace(inputs=sign * poses.inputs)), share)
        misses = {name: abs(np.log(factor / size)) for name, size in {unit: 1.0, **units}.items()}
        name = min(misses, key=misses.__getitem__)
        if misses[name] < np.log(_SAME_UNIT[motors]):
            factor = units.get(name, 1.0)
            faults, advice = [f"are in {name}, not {unit}"] * (name != unit), f"{sign * factor:g}"
        elif _PLAUSIBLE[0] < share < _PLAUSIBLE[1] and abs(np.log(factor)) < np.log(2):
            factor, faults, advice = 1.0, [], f"{sign}"  # a rough drawing explains that much
        else:
            faults, advice = [f"are not in {unit}"], f"about {sign * factor:.2g}, as fitted"
        faults += [f"have the wrong sign ({positive})"] * (sign < 0)
        if faults:
            cause = f"the inputs {' and '.join(faults)}: multiply them by {advice}"
            yield Correction("inputs", cause, poses._replace(inputs=sign * factor * poses.inputs))
    if share < _PLAUSIBLE[1]:
        for index, signs in enumerate(1 - 2 * np.eye(poses.inputs.shape[1]), start=1):
            cause = f"input {index} has the wrong sign ({positive})"
            yield Correction("inputs", cause, poses._replace(inputs=signs * poses.inputs))


def _fitted_factor(arm: StaticArm, poses: Poses, share: float) -> float:
    """Return the factor on the inputs that fits best, given their size over the drive's range."""

    def error(log_factor: float) -> float:
        scaled = poses._replace(inputs=np.exp(log_factor) * poses.inputs)
        return min(arm.trial(scaled, 1.0, arm.gravity).error, arm.drawing.length)

    least, most = np.log(np.divide(_PLAUSIBLE, share))
    grid, step = np.linspace(least, most, 8, retstep=True)
    start = min(grid, key=error)
    bounds, options = (start - step, start + step), {"xatol": 0.01}
    return float(np.exp(minimize_scalar(error, bounds=bounds, method="bounded", options=options).x))


def _of_tendon_order(arm: StaticArm, poses: Poses) -> Iterator[Correction]:
    for order in likely_orders(arm, _fewer(poses))[:_MAX_ORDERS]:
        if list(order) != sorted(order):
            cause = (
                "the inputs are not in the order of the arm file's tendons: "
                f"give them in the order {_counted(order)}, "
                f"as with --tendon-order {' '.join(map(str, order))}"
            )
            yield Correction("tendon order", cause, reordered(poses, order))


def _of_markers(poses: Poses) -> Iterator[Correction]:
    markers = poses.markers
    for name, factor in _LENGTH_UNITS.items():
        cause = f"the markers are in {name}, not m"
        yield Correction("marker unit", cause, poses._replace(markers=factor * markers))
        cause = f"the markers are {1 / factor:g} times too small: they are in m, not {name}"
        yield Correction("marker unit", cause, poses._replace(markers=markers / factor))
    for axis, signs in zip("xyz", 1 - 2 * np.eye(3), strict=True):
        cause = f"the markers' frame is left-handed: turn the sign of their {axis}"
        yield Correction("handedness", cause, poses._replace(markers=signs * markers))
    for order in _marker_orders(poses):
        cause = f"the markers do not run from base to tip: give them in the order {_counted(order)}"
        yield Correction("marker order", cause, poses._replace(markers=markers[:, order]))


def _marker_orders(poses: Poses) -> list[list[int]]:
    """Return the order by distance moved, that with neighbours swapped, and the reverse order."""
    given = list(range(poses.markers.shape[1]))
    seen = [index for index in given if np.isfinite(poses.markers[:, index, 0]).any()]
    moving = iter(
        sorted(seen, key=lambda i: _spread(poses._replace(markers=poses.markers[:, [i]])))
    )
    by_motion = [next(moving) if index in seen else index for index in given]
    orders = [by_motion, given[::-1]]
    for i, j in pairwise(given):
        orders.append([*by_motion[:i], by_motion[j], by_motion[i], *by_motion[j + 1 :]])
    return [order for order in orders if order != given]


def _counted(order: Sequence[int]) -> str:
    return ", ".join(str(index + 1) for index in order)


def likely_orders(arm: StaticArm, poses: Poses) -> list[Order]:
    """Return the orders of the inputs that were tried on the rod, the best first.

    Nine tendons have too many orders to try. So pairs are swapped while that helps: first on a
    linear model of the rod, from many starts, then on the rod itself.
    """
    count, random = poses.inputs.shape[1], np.random.default_rng(0)
    linear = cache(_linear_misfit(arm, poses, random))
    starts = [tuple(range(count)), *(tuple(random.permutation(count)) for _ in range(_STARTS))]
    optima = {_descend(linear, start, 20 * count**2) for start in starts[: 1 + 5000 // count**2]}
    orders = sorted(optima, key=linear)[:_CHECKED]
    stiffness = scan_stiffness(arm, reordered(poses, orders[0]), arm.gravity).stiffness
    errors: dict[Order, float] = {}

    def misfit(order: Order) -> float:
        if order not in errors:
            errors[order] = arm.trial(reordered(poses, order), stiffness, arm.gravity).error
        return errors[order]

    for start in sorted([starts[0], *orders], key=misfit)[:3]:
        _descend(misfit, start, _MAX_TRIALS - len(errors))
    for order in _turned(arm, min(errors, key=misfit)):
        misfit(order)
    return sorted(errors, key=misfit)


def reordered(poses: Poses, order: Order) -> Poses:
    """Return the poses with their inputs in another order."""
    return poses._replace(inputs=poses.inputs[:, list(order)])


def _descend(misfit: Callable[[Order], float], order: Order, budget: int) -> Order:
    """Take the best swap of two inputs while one helps, for about ``budget`` evaluations."""
    pairs = list(combinations(range(len(order)), 2))
    for _ in range(budget // max(len(pairs), 1)):
        swapped = [
            tuple(order[{i: j, j: i}.get(k, k)] for k in range(len(order))) for i, j in pairs
        ]
        best = min([order, *swapped], key=misfit)
        if best == order:
            break
        order = best
    return order


def _turned(arm: StaticArm, order: Order) -> list[Order]:
    """Return the orders that differ from one by a turn about z which maps tendons onto tendons."""
    holes, ends = arm.drawing.holes @ [1, 1j], arm.drawing.tendon_ends
    orders: list[Order] = []
    if not np.array_equal(arm.drawing.tendon_motors, range(len(order))):
        return orders
    for angle in np.angle(holes) - np.angle(holes[0]):
        gaps = abs(holes[:, None] * np.exp(1j * angle) - holes) + abs(ends[:, None] - ends)
        if len(set(nearest := gaps.argmin(axis=1))) == len(order):
            orders.append(tuple(order[index] for index in nearest))
    return orders


def _linear_misfit(
    arm: StaticArm, poses: Poses, random: np.random.Generator
) -> Callable[[Order], float]:
    """Return the squared error of an order, less a constant, in the best frame for that order.

    With the markers taken as linear in the inputs, this is an orthogonal Procrustes problem.
    """
    shuffled = random.permuted(np.tile(poses.inputs, (4, 1)), axis=1)
    predicted = _centred(arm.markers(shuffled, 1.0, arm.gravity))
    gains = np.tensordot(np.linalg.pinv(_centred(shuffled), 1e-6), predicted, 1)
    inputs = _centred(poses.inputs)
    products = np.einsum("tmx,pi,pmy->tixy", gains, inputs, _centred(poses.markers), optimize=True)
    overlaps, covariance = np.einsum("tmx,umx->tu", gains, gains), inputs.T @ inputs

    def misfit(order: Order) -> float:
        rows = list(order)
        cross = products[range(len(rows)), rows].sum(axis=0)
        # A reflection is allowed, since markers near a plane cannot tell it from a half turn.
        matched = np.linalg.svd(cross, compute_uv=False).sum()
        return float((overlaps * covariance[rows][:, rows]).sum() - 2 * matched)

    return misfit


def _centred(rows: Array) -> Array:
    """Return rows less their mean, with 0 for NaN."""
    counts = np.maximum(np.isfinite(rows).sum(axis=0), 1)
    return np.nan_to_num(rows - np.nansum(rows, axis=0) / counts)
