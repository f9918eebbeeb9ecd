"""The orders of the inputs under which the static shapes come nearest to the poses."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np

from softbot_models.backbone.identification.first_guess.poses import Poses
from softbot_models.backbone.identification.first_guess.static_arm import StaticArm
from softbot_models.backbone.identification.first_guess.static_fit import scan_stiffness
from softbot_models.common import Array

Order = tuple[int, ...]  # for each tendon of the drawing, the input that drives it

_STARTS = 60  # random orders from which the linear model is searched
_CHECKED = 24  # of the linear model's best orders, on the rod
_MAX_TRIALS = 300  # on the rod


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
    stiffness = scan_stiffness(arm, _reordered(poses, orders[0]), arm.gravity).stiffness
    errors: dict[Order, float] = {}

    def misfit(order: Order) -> float:
        if order not in errors:
            errors[order] = arm.trial(_reordered(poses, order), stiffness, arm.gravity).error
        return errors[order]

    for start in sorted([starts[0], *orders], key=misfit)[:3]:
        _descend(misfit, start, _MAX_TRIALS - len(errors))
    for order in _turned(arm, min(errors, key=misfit)):
        misfit(order)
    return sorted(errors, key=misfit)


def _reordered(poses: Poses, order: Order) -> Poses:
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
