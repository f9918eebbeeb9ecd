"""Finding the pulls under which a motor-driven rod's tip rests nearest to a target.

A slack tendon has no effect, so a search over pulls gets stuck wherever one is slack. This search
runs over the tensions, and then finds the pulls that give them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from softbot_models.backbone.dynamics.rest_search import EFFORT_WEIGHT
from softbot_models.common import Array, InputError
from softbot_models.rod.integrator import Integrator

if TYPE_CHECKING:
    from softbot_models.backbone.dynamics.base import Dynamics, Mechanics
    from softbot_models.backbone.readout.base import Readout

#: In turn, lambda as a share of the length, and the weight of a pull beyond its limit.
_WEIGHTS = ((30 * EFFORT_WEIGHT, 10.0), (EFFORT_WEIGHT, 300.0))
_TAUT = 1e-3  # of its usual tension, with which each tendon starts
_PROBE = 1e-6
_MAX_EVALUATIONS = 40
_LEARNT_ROUNDS = 6
_GUESSES = 32
_REACHED = 3e-4  # of the length: a greater miss may be a local minimum


def nearest_pulls(
    dynamics: Dynamics,
    mechanics: Mechanics,
    readout: Readout,
    goal: Array,
    low: Array,
    high: Array,
    near: Array,
) -> Array:
    """Minimise |tip - goal|^2 + lambda^2 |(u - near) / range|^2 over 0 <= T <= max_tension.

    The pull u that gives a tension T at the shape q is T / stiffness - extension(q) - pull_offset,
    so no tendon is slack. A penalty keeps it between ``low`` and ``high``. All are (tendons,) in m.
    The search starts at ``near``, and if that misses, also at the best of some random tensions.
    """
    search, length = (
        _Search(dynamics, mechanics, readout, goal, low, high, near),
        mechanics.arm.length,
    )
    found = [search.descend(search.shares_under(np.clip(near, low, high)[None])[0])]
    if search.miss(found[0][1]) > _REACHED * length:
        draws = np.random.default_rng(0).uniform(-0.5, 1.0, (_GUESSES, len(low)))
        found.append(search.descend(min(np.maximum(draws, 0) * search.usual, key=search.miss)))
    cost, shares = min(found, key=lambda each: each[0])
    if not np.isfinite(cost):
        raise InputError("the model finds no rest within these limits")
    return np.clip(search.rest(shares)[1] / search.scales, low, high)


class _Search:
    """The same rod under given tensions, as shares of ``max_tension``."""

    def __init__(
        self,
        dynamics: Dynamics,
        mechanics: Mechanics,
        readout: Readout,
        goal: Array,
        low: Array,
        high: Array,
        near: Array,
    ) -> None:
        self._dynamics, self._readout, self._goal = dynamics, readout, goal
        rod, arm = mechanics.rod, mechanics.arm
        self._most, self._stiffnesses = arm.max_tensions, arm.tendon_stiffnesses
        self._offsets, scales = np.array([(t.pull_offset, t.pull_scale) for t in arm.tendons]).T
        self.scales, self._near = scales, near * scales
        self._low, self._high = np.sort([low * scales, high * scales], axis=0)
        self._spans = np.maximum(np.ptp(arm.input_range, axis=0) * np.abs(scales), 1e-9)
        learnt = None if rod.learnt is None else rod.learnt.copy()
        self._by_pull = np.zeros((rod.size, len(low)))  # the learnt force of a unit of each pull
        if learnt is not None:
            self._by_pull = learnt[:, dynamics.layout.inputs] / scales
            learnt[:, dynamics.layout.inputs] = 0.0
        tendons = tuple(
            replace(each, pull_range=None, pull_offset=0.0, pull_scale=1.0) for each in arm.tendons
        )
        self._rod = rod.varied(replace(arm, drive="tension", friction=0.0, tendons=tendons), learnt)
        self._integrator = Integrator(self._rod, 1.0, 1)
        self._probes = _PROBE * np.eye(rod.size + 1, rod.size, -1)
        self._rests: dict[bytes, tuple[Array, Array]] = {}
        self._last = rod.rest_shape, np.clip(self._near, self._low, self._high)
        # Far more tension than a pull can give would curl the rod up, where a rest is hard to find.
        alone = np.where(np.eye(len(low)), self._high, -arm.length) / scales
        self.usual = np.clip(self.shares_under(alone).diagonal(), 1e-3, 1.0)

    def shares_under(self, inputs: Array) -> Array:
        """Return the tensions (rows, tendons) at the rests under rows of inputs."""
        q = self._dynamics.rest(inputs)[:, self._dynamics.layout.coordinates]
        stretches = inputs * self.scales + self._offsets + self._rod.extensions(q)
        return np.clip(stretches * self._stiffnesses / self._most, 0, 1)

    def rest(self, shares: Array) -> tuple[Array, Array]:
        """Return the coordinates at rest and the pulls (m); both are NaN if there is no rest."""
        if (key := shares.tobytes()) not in self._rests:
            (q, pulls), tensions = self._last, shares * self._most
            try:
                for _ in range(_LEARNT_ROUNDS):
                    before = pulls
                    self._integrator.force[:] = self._by_pull @ pulls.clip(self._low, self._high)
                    q = self._integrator.rest(tensions, q)[self._rod.layout.coordinates]
                    pulls = tensions / self._stiffnesses - self._rod.extensions(q) - self._offsets
                    if not self._by_pull.any() or np.abs(pulls - before).max() < 1e-8:
                        break
                self._rests[key] = q, pulls
            except InputError:
                self._rests[key] = np.nan * q, np.nan * pulls
        return self._rests[key]

    def miss(self, shares: Array) -> float:
        """Return the tip's distance (m) from the goal."""
        q = self.rest(shares)[0]
        return (
            np.inf if np.isnan(q[0]) else float(np.linalg.norm(self._readout.tip(q) - self._goal))
        )

    def descend(self, shares: Array) -> tuple[float, Array]:
        """Return the least cost near these tensions, and its tensions."""
        from scipy.optimize import least_squares  # 14 MB, which only the planner needs

        cost, shares = np.inf, np.clip(shares, _TAUT * self.usual, 1 - _PROBE)
        self._last = self._rod.rest_shape, self._last[1]
        for weights in _WEIGHTS if self.miss(shares) < np.inf else ():
            fit = least_squares(
                self._residual,
                shares,
                self._jacobian,
                (0, 1),
                x_scale=self.usual,
                max_nfev=_MAX_EVALUATIONS,
                ftol=1e-5,
                gtol=1e-14,
                args=weights,
            )
            cost, shares = fit.cost, fit.x
        return cost, shares

    def _residual(self, shares: Array, effort: float, weight: float) -> Array:
        q, pulls = self.rest(shares)
        # A tendon that ``high`` leaves slack is within its limits, once its tension is zero.
        over = np.minimum(np.maximum(pulls - self._high, 0), shares * self._spans)
        beyond = weight * (over + np.maximum(self._low - pulls, 0))
        moved = effort * self._rod.length * (pulls - self._near) / self._spans
        return np.concatenate([self._readout.tip(q) - self._goal, moved, beyond])

    def _jacobian(self, shares: Array, effort: float, weight: float) -> Array:
        """(K + B E) dq = (B / k - E') dT, for E = d(extension)/dq and a pull's learnt force B."""
        q, pulls = self._last = self.rest(shares)
        rod, give = self._rod, self._most / self._stiffnesses
        paths, tips = rod.extensions(q + self._probes), self._readout.tip(q + self._probes)
        by_path, by_tip = ((each[1:] - each[0]).T / _PROBE for each in (paths, tips))
        learnt = self._by_pull * ((pulls > self._low) & (pulls < self._high))
        stiffness = rod.terms(rod.layout.still(q, shares * self._most)).stiffness
        bends = np.linalg.solve(
            stiffness + learnt @ by_path, learnt * give - by_path.T * self._most
        )
        by_share = np.diag(give) - by_path @ bends
        beyond = by_share * (1.0 * (pulls > self._high) - (pulls < self._low))[:, None]
        slack = pulls - self._high > shares * self._spans
        beyond[slack] = np.diag(self._spans)[slack]
        moved = effort * rod.length * by_share / self._spans[:, None]
        return np.vstack([by_tip @ bends, moved, weight * beyond])
