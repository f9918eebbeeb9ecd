"""Dictionaries: the functions of the state that a Koopman operator acts on.

A dictionary maps variables (variables, ...) to features (features, ...). Samples run along the
last axis, which keeps a batch's products contiguous.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.koopman.memory import check_memory
from softbot_models.values import array, integer

Term = tuple[int, ...]
MAX_TERMS = 1_000_000
MAX_FACTORS = 10_000_000  # terms times the greatest degree


def _check_size(terms: int, degree: int) -> None:
    if terms > MAX_TERMS or terms * degree > MAX_FACTORS:
        raise InputError(
            f"a dictionary of {terms:,} or more terms of degree {degree:,} is too large for "
            f"memory: the limits are {MAX_TERMS:,} terms, and {MAX_FACTORS:,} terms x degree"
        )


def _distinct_terms(terms: Iterable[Sequence[int]]) -> set[Term]:
    """Return the terms with all their leading parts. It stops as soon as they are too many."""
    found: set[Term] = {()}
    degree = 0
    try:
        for given in terms:
            term = tuple(sorted(map(operator.index, given)))
            degree = max(degree, len(term))
            while term not in found:
                found.add(term)
                _check_size(max(len(found), degree), degree)
                term = term[:-1]
    except TypeError:
        raise InputError("terms must be lists of whole numbers, the variables' indices") from None
    return found


class Monomials:
    """Products of variables: the term (0, 0, 2) is w0^2 w2, and () is the constant."""

    def __init__(self, variables: int, terms: Iterable[Sequence[int]]) -> None:
        variables = integer("variables", variables)
        # With every leading part of a term present, each feature is one product of two others.
        closed = _distinct_terms(terms)
        if any(not 0 <= index < variables for term in closed for index in term):
            raise InputError(f"a monomial names a variable outside 0 to {variables - 1}")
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
        variables = integer("variables", variables, most=MAX_TERMS)
        degree = integer("degree", degree, most=MAX_TERMS)
        # Degree 20 in 20 variables is far too large already, so the count can stop there.
        _check_size(math.comb(variables + degree, min(variables, degree, 20)), degree)
        # The lower degrees come with these, as their leading parts.
        return cls(variables, combinations_with_replacement(range(variables), degree))

    def __call__(self, values: Array) -> Array:
        """Return the features (size, ...) of values (variables, ...)."""
        values = self._columns("values", values)
        check_memory(self.size, values[:1].size, 2 * self.size * values[:1].size)
        return self.fill(values, np.empty((self.size, *values.shape[1:])))

    def _columns(self, name: str, given: Array) -> Array:
        # A rollout that diverges lifts values that are not finite.
        values = array(name, given, finite=False)
        if values.shape[:1] != (self.variables,):
            raise InputError(f"{name} needs {self.variables} rows, got the shape {values.shape}")
        return values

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
        values, directions = (
            self._columns("values", values),
            self._columns("directions", directions),
        )
        try:
            samples = np.broadcast_shapes(values.shape, directions.shape)[1:]
        except ValueError:
            raise InputError(
                f"directions {directions.shape} do not fit values {values.shape}"
            ) from None
        features, rates = self(values), np.zeros((self.size, *samples))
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
