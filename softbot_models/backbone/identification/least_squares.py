"""Robust least squares on sensors' errors, with a normal prior on the values.

It minimises sum(cauchy(|e| / scale)) (scale / deviation)^2 + |values / spreads|^2 by scipy's trust
region. Each e is one group of a sensor's errors, such as a marker's x, y and z.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from softbot_models import differences
from softbot_models.common import Array, InputError

_FOLDS = 20
_FIXED_POINT_ROUNDS = 5
_RETRIES = 3  # further trials with one Jacobian, as long as none has gained anything
_FREE_STEP = 0.3  # the trust region's first size, for a value without a prior


class Problem(NamedTuple):
    """Errors as a function of values (size,)."""

    #: Returns (samples, groups, group size) of each sensor, NaN where unseen; or an InputError.
    errors: Callable[[Array], Sequence[Array]]
    #: Takes a mask of the free values too, and returns (samples, groups, group size, free values).
    jacobians: Callable[[Array, Array], Sequence[Array]]

    @classmethod
    def differenced(
        cls,
        errors: Callable[[Array], Array],
        scale: float,
        each: Callable[..., Iterable[Any]] = map,
    ) -> Problem:
        """Return the problem of one sensor's errors, with finite differences.

        Args:
            errors: Gives (samples, groups, group size).
            scale: As ``differences.jacobian`` takes it.
            each: Maps a function over values, perhaps on several threads.
        """

        def jacobians(values: Array, free: Array) -> list[Array]:
            def moved(moves: Array) -> Array:
                return np.array(list(each(errors, values + moves @ np.eye(len(free))[free])))

            return [differences.jacobian(moved, np.zeros(free.sum()), scale)]

        return cls(lambda values: [errors(values)], jacobians)


class Noise(NamedTuple):
    """What a sensor's errors are weighed by, in their unit."""

    scale: float  # of the Cauchy loss
    deviation: float  # of the white noise that would mislead a fit as much as the errors do

    @classmethod
    def of(cls, errors: Array, least: float, outlier: float) -> Noise:
        """Estimate the noise. A model's errors are alike for long, so they are summed in blocks.

        Args:
            errors: (samples, groups, group size), NaN where unseen.
            least: The least noise.
            outlier: The multiple of the median error at which a group's weight is halved.
        """
        if np.isnan(errors).all():
            return cls(outlier * least, least)
        typical = max(float(np.nanmedian(np.linalg.norm(errors, axis=-1))), least)
        clipped = np.clip(errors, -3 * typical, 3 * typical)
        blocks = np.array_split(clipped, -(-len(errors) // np.clip(len(errors) // 30, 1, 40)))
        sums = [np.nansum(block, axis=(0, 1)) for block in blocks]
        variance = np.square(sums).sum() / np.isfinite(errors).sum()
        return cls(outlier * typical, max(float(np.sqrt(variance)), least))

    def residuals(self, errors: Array) -> tuple[Array, Array]:
        """Return residuals whose squares sum to the Cauchy loss, and their Jacobians' weights."""
        squares = np.maximum((errors * errors).sum(axis=-1, keepdims=True) / self.scale**2, 1e-12)
        shrunk = np.sqrt(np.log1p(squares) / squares)
        weights = 1 / ((1 + squares) * shrunk * self.deviation)
        return np.nan_to_num(errors * shrunk / self.deviation), np.nan_to_num(weights)


@dataclass(frozen=True, eq=False)
class Fit:
    """A problem at some values. Its errors and their Jacobians are found when first needed.

    Args:
        problem: Gives the errors.
        values: (size,).
        free: (size,), which values may change.
        spreads: (size,), the standard deviations of the prior around 0; infinite for none.
        noises: One for each sensor.
    """

    problem: Problem
    values: Array
    free: Array
    spreads: Array
    noises: Sequence[Noise]

    @cached_property
    def errors(self) -> Sequence[Array]:
        """Of each sensor."""
        return self.problem.errors(self.values)

    @cached_property
    def jacobians(self) -> Sequence[Array]:
        """Of each sensor's errors, by the free values."""
        found = self.problem.jacobians(self.values, self.free)
        return [np.nan_to_num(each, copy=False, posinf=0.0, neginf=0.0) for each in found]

    @cached_property
    def chi_square(self) -> float:
        """What is minimised."""
        residuals = np.append(self.weighed(self.errors), (self.values / self.spreads)[self.free])
        return float(np.square(residuals).sum())

    def minimised(
        self, evaluations: int, lower: Any = -np.inf, upper: Any = np.inf, secant: bool = False
    ) -> Fit:
        """Return the best fit of so many trials.

        Args:
            evaluations: The greatest number of trials, the start included.
            lower: Bounds the values: a number or (size,).
            upper: Likewise.
            secant: Whether this fit's Jacobians serve throughout, with Broyden's update after each
                step. The result then keeps them, as they were, for its covariance.
        """
        start, prior = self.values[self.free], 1 / self.spreads[self.free]
        trials, best, latest, slopes = 0, self, self, self.jacobians

        # scipy gets r and J in the n + 1 directions that they span, which spares it a tall SVD.
        def residuals(move: Array) -> Array:
            nonlocal latest, trials
            values, trials = self.values.copy(), trials + 1
            values[self.free] += move
            if trials > evaluations and best is not self:
                return np.append(np.inf, 0 * start)
            latest = replace(self, values=values) if move.any() else self
            try:
                return np.append(np.sqrt(latest.chi_square), 0 * start)
            except InputError:  # not an arm, or one that cannot be simulated
                return np.append(np.inf, 0 * start)

        def jacobian(move: Array) -> Array:
            nonlocal best, slopes
            before, best = best, latest  # scipy asks at each trial that it accepts,
            if trials >= evaluations:  # also at the last, where it makes no use of the answer
                return np.zeros((len(start) + 1, len(start)))
            slopes = best._updated(slopes, before) if secant else best.jacobians
            gram, gradient = best._normal(jacobians=slopes)
            along = (gradient + prior**2 * best.values[self.free]) / (best.chi_square**0.5 or 1.0)
            squares, axes = np.linalg.eigh(gram + np.diag(prior**2) - np.outer(along, along))
            return np.vstack([along, (axes * np.sqrt(np.maximum(squares, 0.0))).T])

        below, above = ((bound - self.values)[self.free] for bound in (lower, upper))
        bounds = np.minimum(below, -1e-6), np.maximum(above, 1e-6)
        scales = np.where(prior, 2 * self.spreads[self.free], _FREE_STEP)
        most = evaluations + _RETRIES * secant
        least_squares(
            residuals, 0 * start, jacobian, bounds, x_scale=scales, ftol=2e-3, max_nfev=most
        )
        if secant:
            vars(best)["jacobians"] = self.jacobians
        return best

    def covariance(self) -> Array:
        """Return the posterior covariance of the free values."""
        return np.linalg.inv(self._normal()[0] + np.diag(self.spreads[self.free] ** -2.0))

    def likeliest_spread(self, group: Array) -> float:
        """Return the spread of a group's prior under which the linearised errors are likeliest.

        It is the fixed point of s^2 = |values|^2 / sum(1 - variance / s^2), over the free values of
        the group (size,): MacKay's evidence approximation.
        """
        gram, gradient = self._normal()
        own, spread = group[self.free], float(self.spreads[group].mean())
        for _ in range(_FIXED_POINT_ROUNDS):
            spreads = np.where(group, spread, self.spreads)
            values = self.values[self.free] + self._move(gram, gradient, spreads)
            variances = np.linalg.inv(gram + np.diag(spreads[self.free] ** -2.0)).diagonal()
            shown = (1 - variances[own] / spread**2).sum()
            spread = float(np.sqrt((np.square(values[own]).sum() + 1e-6) / max(shown, 1e-6)))
        return spread

    def newton_step(self, spreads: Array) -> Array:
        """Return the best values (size,) for linearised errors, under a prior of these spreads."""
        values = self.values.copy()
        values[self.free] += self._move(*self._normal(), spreads)
        return values

    def left_out(self, priors: Sequence[Array]) -> list[list[Array]]:
        """Return each sensor's errors in linearised fits that each leave out a fold of the samples.

        Args:
            priors: Spreads (size,). There is one result for each.
        """
        samples = next(len(errors) for errors in self.errors if len(errors))
        count = samples if samples < 3 * _FOLDS else _FOLDS
        folds = [np.array_split(np.arange(len(errors)), count) for errors in self.errors]
        gram, gradient = self._normal()
        results = [[errors.copy() for errors in self.errors] for _ in priors]
        for fold in zip(*folds, strict=True):
            own = self._normal(fold)
            for result, spreads in zip(results, priors, strict=True):
                move = self._move(gram - own[0], gradient - own[1], spreads)
                for errors, jacobian, rows in zip(result, self.jacobians, fold, strict=True):
                    errors[rows] += jacobian[rows] @ move
        return results

    def weighed(self, errors: Sequence[Array]) -> Array:
        """Return the flat residuals of each sensor's errors."""
        pairs = zip(self.noises, errors, strict=True)
        return np.concatenate([noise.residuals(each)[0].ravel() for noise, each in pairs])

    def pruned(
        self, groups: Sequence[Array], nominal: Array, evidence: float | Sequence[float]
    ) -> tuple[Array, Array]:
        """Return values and which are free, with each group nominal if the rest make up for it.

        Args:
            groups: Masks (size,), in the order in which to try them.
            nominal: (size,).
            evidence: The rise of chi-square for three values, from which a group is kept. One
                number, or one for each group.
        """
        covariance, free, values = self.covariance(), self.free.copy(), self.values.copy()
        best = self.newton_step(self.spreads)[free]
        for group, needed in zip(groups, np.broadcast_to(evidence, len(groups)), strict=True):
            rows = np.flatnonzero((group & free)[self.free])
            miss, own = best[rows] - nominal[group & free], covariance[np.ix_(rows, rows)]
            if len(rows) and miss @ np.linalg.solve(own, miss) < needed * max(len(rows) / 3, 1):
                gain = np.linalg.solve(own, covariance[rows]).T
                best, covariance = best - gain @ miss, covariance - gain @ covariance[rows]
                values[self.free] -= gain @ (values[self.free][rows] - nominal[group & free])
                free[group] = False
        return np.where(free == self.free, values, nominal), free

    def _updated(self, jacobians: Sequence[Array], before: Fit) -> Sequence[Array]:
        """Return J + (de - J dx) dx' / |dx|^2, for the step dx from another fit to this one."""
        if not (step := (self.values - before.values)[self.free]).any():
            return jacobians
        return [
            own + np.nan_to_num(new - old - own @ step)[..., None] * (step / (step @ step))
            for own, new, old in zip(jacobians, self.errors, before.errors, strict=True)
        ]

    def _normal(
        self, fold: Sequence[Array] | None = None, jacobians: Sequence[Array] | None = None
    ) -> tuple[Array, Array]:
        """Return J'J and J'r without the prior, of all samples or each sensor's rows of a fold."""
        size = self.free.sum()
        gram, gradient = np.zeros((size, size)), np.zeros(size)
        for index, jacobian in enumerate(jacobians or self.jacobians):
            rows = slice(None) if fold is None else fold[index]
            own, weights = self.noises[index].residuals(self.errors[index][rows])
            weighted = (jacobian[rows] * weights[..., None]).reshape(own.size, size)
            gram += weighted.T @ weighted
            gradient += own.ravel() @ weighted
        return gram, gradient

    def _move(self, gram: Array, gradient: Array, spreads: Array) -> Array:
        prior = spreads[self.free] ** -2.0
        return np.linalg.solve(gram + np.diag(prior), -gradient - prior * self.values[self.free])
