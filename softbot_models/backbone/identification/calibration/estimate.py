"""Robust least squares on markers' errors, with a standard normal prior on the values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import least_squares

from softbot_models.common import Array, InputError


class Problem(Protocol):
    """Markers' errors as a function of some values."""

    def errors(self, values: Array) -> Array:
        """Return (samples, markers, 3) in m, NaN where hidden; or raise an InputError."""

    def jacobian(self, values: Array, free: Array) -> Array:
        """Return (samples, markers, 3, free values)."""


class Noise(NamedTuple):
    """What the markers' errors are weighed by."""

    scale: float  # m, of the Cauchy loss
    deviation: float  # m, of the white noise that would mislead a fit as much as the errors do

    @classmethod
    def of(cls, errors: Array, least: float, block: int, outlier: float) -> Noise:
        """Judge errors (samples, markers, 3) in m.

        Args:
            errors: NaN where hidden.
            least: In m, the least noise.
            block: The number of samples for which the model's own errors are alike.
            outlier: The multiple of the median error at which a marker's weight is halved.
        """
        typical = max(float(np.nanmedian(np.linalg.norm(errors, axis=-1))), least)
        clipped = np.clip(errors, -3 * typical, 3 * typical)
        sums = [np.nansum(part, axis=(0, 1)) for part in _blocks(clipped, block)]
        variance = np.square(sums).sum() / np.isfinite(errors).sum()
        return cls(outlier * typical, max(float(np.sqrt(variance)), least))

    def residuals(self, errors: Array) -> tuple[Array, Array]:
        """Return residuals whose squares sum to the Cauchy loss, and their Jacobians' weights."""
        squares = np.maximum((errors * errors).sum(axis=-1, keepdims=True) / self.scale**2, 1e-12)
        shrunk = np.sqrt(np.log1p(squares) / squares)
        slopes = 1 / ((1 + squares) * shrunk * self.deviation)
        return np.nan_to_num(errors * shrunk / self.deviation), np.nan_to_num(slopes)


class Linearized(NamedTuple):
    """Gauss-Newton model of the errors near some values."""

    values: Array  # (size,)
    free: Array  # (size,) bool
    errors: Array  # (samples, markers, 3)
    jacobian: Array  # (samples, markers, 3, free values)
    noise: Noise

    def normal(self, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return J'J and J'r of these samples, without the prior."""
        residuals, factors = self.noise.residuals(self.errors[rows])
        weighted = (self.jacobian[rows] * factors[..., None]).reshape(residuals.size, -1)
        return weighted.T @ weighted, weighted.T @ residuals.ravel()

    def covariance(self, spreads: Array) -> Array:
        """Return the posterior covariance of the free values, for priors of spreads (size,)."""
        return np.linalg.inv(self.normal()[0] + np.diag(spreads[self.free] ** -2.0))

    def left_out(self, folds: Sequence[Array], spreads: Sequence[Array]) -> list[Array]:
        """Return, for each prior, the errors of each fold's samples in a fit to all the others."""
        gram, moments = self.normal()
        results: list[list[Array]] = [[] for _ in spreads]
        for rows in folds:
            own = self.normal(rows)
            for result, spread in zip(results, spreads, strict=True):
                prior = spread[self.free] ** -2.0
                gradient = moments - own[1] + prior * self.values[self.free]
                move = np.linalg.solve(gram - own[0] + np.diag(prior), -gradient)
                result.append(self.errors[rows] + self.jacobian[rows] @ move)
        return [np.concatenate(result) for result in results]


def estimate(
    problem: Problem,
    values: Array,
    free: Array,
    noise: Noise,
    evaluations: int,
    spreads: Array,
    lower_bounds: Array,
) -> Linearized:
    """Minimise the Cauchy loss of the errors plus |values / spreads|^2, by scipy's trust region.

    Args:
        problem: Gives the errors.
        values: (size,), the start.
        free: (size,), which values may change.
        noise: Weighs the errors against the prior.
        evaluations: The most trials.
        spreads: (size,), the prior's standard deviations.
        lower_bounds: (size,), the least values.
    """
    start, prior, last = values[free], 1 / spreads[free], {}
    count = problem.errors(values).size + len(start)

    def moved(move: Array) -> Array:
        result = values.copy()
        result[free] = start + move
        return result

    def residuals(move: Array) -> Array:
        try:
            errors = problem.errors(moved(move))
        except InputError:  # not an arm, or one that cannot be simulated
            return np.full(count, np.inf)
        return np.append(noise.residuals(errors)[0], prior * (start + move))

    def jacobian(move: Array) -> Array:
        here = moved(move)
        slopes = np.nan_to_num(problem.jacobian(here, free), posinf=0.0, neginf=0.0)
        last["fit"] = fit = Linearized(here, free, problem.errors(here), slopes, noise)
        weighted = slopes * noise.residuals(fit.errors)[1][..., None]
        return np.vstack([weighted.reshape(-1, len(start)), np.diag(prior)])

    bounds = np.minimum(lower_bounds[free] - start, -1e-6), np.inf
    options = {"x_scale": 2 / prior, "ftol": 2e-3, "max_nfev": evaluations}
    least_squares(residuals, 0 * start, jacobian, bounds, **options)
    return last["fit"]


def without_evidence(
    fit: Linearized, groups: Sequence[Array], nominal: Array, spreads: Array, evidence: float
) -> tuple[Array, Array]:
    """Return values and which are free, with each group nominal if the rest make up for it.

    Args:
        fit: A converged fit.
        groups: Masks (size,), in the order in which to try them.
        nominal: (size,).
        spreads: (size,), the prior's standard deviations.
        evidence: The rise of chi-square for three values, from which a group is kept.
    """
    covariance, free = fit.covariance(spreads), fit.free.copy()
    gradient = fit.normal()[1] + (fit.values / spreads**2)[free]
    best, values = fit.values[free] - covariance @ gradient, fit.values.copy()
    for group in groups:
        rows = np.flatnonzero((group & free)[fit.free])
        miss = best[rows] - nominal[group & free]
        gain = np.linalg.solve(covariance[np.ix_(rows, rows)], covariance[rows]).T
        weighed = np.linalg.solve(covariance[np.ix_(rows, rows)], miss)
        if len(rows) and miss @ weighed < evidence * max(len(rows) / 3, 1):
            best, covariance = best - gain @ miss, covariance - gain @ covariance[rows]
            values[fit.free] -= gain @ (values[fit.free][rows] - nominal[group & free])
            free[group] = False
    return np.where(free == fit.free, values, nominal), free


def _blocks(errors: Array, block: int) -> list[Array]:
    return np.array_split(errors, -(-len(errors) // block))
