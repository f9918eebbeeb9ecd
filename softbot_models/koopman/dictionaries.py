"""Dictionaries: the functions of the state that a Koopman operator acts on.

A dictionary maps variables (variables, ...) to features (features, ...). Samples run along the
last axis, which keeps a batch's products contiguous.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement

import numpy as np

from softbot_models.common import Array, InputError

Term = tuple[int, ...]


def terms_up_to(variables: Iterable[int], degree: int, least: int = 0) -> list[Term]:
    """Return every product of ``least`` to ``degree`` of the variables, as tuples of indices."""
    pool = tuple(variables)
    return [t for d in range(least, degree + 1) for t in combinations_with_replacement(pool, d)]


class Monomials:
    """Products of variables: the term (0, 0, 2) is w0^2 w2, and () is the constant."""

    def __init__(self, variables: int, terms: Iterable[Sequence[int]]) -> None:
        wanted = {tuple(sorted(term)) for term in terms}
        if any(not 0 <= index < variables for term in wanted for index in term):
            raise InputError(f"a monomial names a variable outside 0 to {variables - 1}")
        # With every leading part of a term present, each feature is one product of two others.
        closed = {term[:end] for term in wanted for end in range(len(term))} | wanted | {()}
        self.variables = variables
        self.terms = sorted(closed, key=lambda term: (len(term), term))
        self.size = len(self.terms)
        degree = max(1, len(self.terms[-1]))
        #: (degree, size): the variables of each term, padded with -1.
        self.table = np.array([(*t, *[-1] * (degree - len(t))) for t in self.terms]).T.copy()
        place = {term: index for index, term in enumerate(self.terms)}
        self._levels = []
        for level in range(1, len(self.terms[-1]) + 1):
            members = [term for term in self.terms if len(term) == level]
            rows = slice(place[members[0]], place[members[-1]] + 1)
            parents = np.array([place[term[:-1]] for term in members])
            self._levels.append((rows, parents, np.array([term[-1] for term in members])))

    @classmethod
    def up_to(cls, variables: int, degree: int) -> Monomials:
        """Return all monomials up to a degree: the constant, then the variables, then the rest."""
        return cls(variables, terms_up_to(range(variables), degree))

    def __call__(self, values: Array) -> Array:
        values = np.asarray(values, dtype=float)
        return self.fill(values, np.empty((self.size, *values.shape[1:])))

    def one(self, values: list[float]) -> Array:
        """Return the features of one sample, in the fewest calls."""
        return np.multiply.reduce(np.array([*values, 1.0]).take(self.table))

    def fill(self, values: Array, features: Array) -> Array:
        """Write the features of several samples into an array, and return it."""
        features[0] = 1.0
        for rows, parents, last in self._levels:
            level = values.take(last, 0, features[rows], "clip")  # "clip" spares numpy a copy
            level *= features.take(parents, 0)
        return features

    def derivative(self, values: Array, directions: Array) -> Array:
        """Return the features' rate of change when the variables move along ``directions``."""
        features = self(values)
        rates = np.zeros((self.size, *np.broadcast_shapes(values.shape, directions.shape)[1:]))
        for rows, parents, last in self._levels:
            rates[rows] = rates[parents] * values[last] + features[parents] * directions[last]
        return rates


class Ridges:
    """The hyperbolic tangent of each variable. It is bounded for any input."""

    def __init__(self, variables: int) -> None:
        self.variables = self.size = variables

    def __call__(self, values: Array) -> Array:
        return np.tanh(values)

    def one(self, values: list[float]) -> Array:
        """Return the features of one sample."""
        return np.tanh(values)

    def fill(self, values: Array, features: Array) -> Array:
        """Write the features of several samples into an array, and return it."""
        return np.tanh(values, out=features)

    def derivative(self, values: Array, directions: Array) -> Array:
        """Return the features' rate of change when the variables move along ``directions``."""
        return (1 - np.tanh(values) ** 2) * directions
