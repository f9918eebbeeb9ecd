"""Finding the pulls under which a motor-driven rod's tip rests nearest to a target.

A slack tendon has no effect, so a search over pulls gets stuck wherever one is slack. This search
runs over the tensions, and then finds the pulls that give them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from softbot_models.backbone.rest_search import EFFORT_WEIGHT, nearest_inputs
from softbot_models.common import Array

if TYPE_CHECKING:
    from softbot_models.backbone.interfaces import Readout
    from softbot_models.backbone.rod_states import RodStates

_LIMIT_WEIGHTS = (10.0, 300.0)  # in turn, of a pull beyond its limit beside a miss of that length
_TAUT = 1e-3  # of its usual tension, with which each tendon starts
_PROBE = 1e-6  # of a tension's range
_MAX_EVALUATIONS = 40
_LEARNT_ROUNDS = 4


def nearest_pulls(
    dynamics: RodStates, readout: Readout, goal: Array, low: Array, high: Array
) -> Array:
    """Minimise |tip - goal|^2 + lambda^2 |T / max_tension|^2 over 0 <= T <= max_tension.

    The pull that gives a tension T at the shape q is T / stiffness - extension(q) - pull_offset.
    A penalty keeps it between ``low`` and ``high`` (tendons,), in m.
    """
    from scipy.optimize import least_squares  # 14 MB, which only the planner needs

    rod, arm, most = dynamics.rod, dynamics.arm, dynamics.arm.max_tensions
    offsets, scales = np.array([(each.pull_offset, each.pull_scale) for each in arm.tendons]).T
    limits, (low, high) = (low, high), np.sort([low * scales, high * scales], axis=0)
    learnt = None if dynamics.learnt is None else dynamics.learnt.copy()
    by_pull = np.zeros((rod.size, len(most)))  # the learnt force of a unit of each pull
    if learnt is not None:
        by_pull = learnt[:, dynamics.layout.inputs] / scales
        learnt[:, dynamics.layout.inputs] = 0.0
    tendons = tuple(
        replace(each, pull_range=None, pull_offset=0.0, pull_scale=1.0) for each in arm.tendons
    )
    # The same rod under given tensions. Its unknown forces stand in for the pulls' learnt force.
    tensioned = replace(
        dynamics,
        arm=replace(arm, drive="tension", friction=0.0, tendons=tendons),
        learnt=learnt,
        unknown_forces=np.eye(rod.size),
    )
    layout, spans = tensioned.layout, np.ptp(arm.input_range, axis=0) * np.abs(scales)

    def shape_and_pulls(shares: Array) -> tuple[Array, Array]:
        state = tensioned.rest((shares * most)[None])[0]
        for turn in range(1 if learnt is None else _LEARNT_ROUNDS):
            if turn:
                state = tensioned.rest_near(state, shares * most)
            q = state[layout.coordinates]
            pulls = shares * most / arm.tendon_stiffnesses - rod.extensions(q) - offsets
            state[layout.forces] = by_pull @ np.clip(pulls, low, high)
        return q, pulls

    def residual(shares: Array, weight: float) -> Array:
        q, pulls = shape_and_pulls(shares)
        # A tendon that ``high`` leaves slack is within its limits, once its tension is zero.
        over = np.minimum(np.maximum(pulls - high, 0), shares * spans)
        beyond = weight * (over + np.maximum(low - pulls, 0))
        return np.concatenate([readout.tip(q) - goal, EFFORT_WEIGHT * arm.length * shares, beyond])

    def jacobian(shares: Array, weight: float) -> Array:
        probes = _PROBE * np.eye(len(shares) + 1, len(shares), -1)
        varied = np.array([residual(shares + probe, weight) for probe in probes])
        return (varied[1:] - varied[0]).T / _PROBE

    # Far more tension than a pull can give would curl the rod up, where a rest is hard to find.
    alone = dynamics.rest(np.where(np.eye(len(most)), high, -arm.length) / scales)
    stretches = high + offsets + rod.extensions(alone[:, dynamics.layout.coordinates]).diagonal()
    usual = np.clip(stretches * arm.tendon_stiffnesses / most, 1e-3, 1.0)
    shares = nearest_inputs(tensioned, readout, goal, 0 * most, usual * most) / most
    for weight in _LIMIT_WEIGHTS:
        shares = least_squares(
            residual,
            np.maximum(shares, _TAUT * usual),
            jacobian,
            (0, 1),
            x_scale=usual,
            max_nfev=_MAX_EVALUATIONS,
            gtol=1e-12,
            args=(weight,),
        ).x
    return np.clip(shape_and_pulls(shares)[1] / scales, *limits)
