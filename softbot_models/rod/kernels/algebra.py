"""Dense linear algebra for matrices that are too small to repay a call to LAPACK."""

from __future__ import annotations

from softbot_models.common import Array
from softbot_models.compiling import inlined, inner


@inlined
def block(state: Array, span: tuple[int, int]) -> Array:
    """Return a block of a state, from one of ``StateLayout.spans``."""
    return state[span[0] : span[1]]


@inner
def fill(out: Array, value: float) -> None:
    """Set every entry of a vector."""
    for i in range(len(out)):
        out[i] = value


@inner
def copy(out: Array, values: Array) -> None:
    """Copy the start of a vector into ``out``."""
    for i in range(len(out)):
        out[i] = values[i]


@inner
def add_scaled(out: Array, values: Array, factor: float) -> None:
    """Add factor times the start of a vector to ``out``."""
    for i in range(len(out)):
        out[i] += factor * values[i]


@inner
def inner_product(first: Array, second: Array) -> float:
    """Return the product of a vector with the start of another."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inner
def factorize(matrix: Array) -> bool:
    """Overwrite a matrix with L and U, without pivoting. Return whether all pivots are positive.

    The diagonal receives the pivots' reciprocals.
    """
    positive = True
    for i in range(len(matrix)):
        row, blocked = matrix[i], i - i % 4
        for k in range(0, blocked, 4):  # four rows in one pass, which is twice as quick
            a, b, c, d = matrix[k, k:], matrix[k + 1, k:], matrix[k + 2, k:], matrix[k + 3, k:]
            own = row[k:]
            own[0] = p = own[0] * a[0]
            own[1] = q = (own[1] - p * a[1]) * b[1]
            own[2] = r = (own[2] - p * a[2] - q * b[2]) * c[2]
            own[3] = s = (own[3] - p * a[3] - q * b[3] - r * c[3]) * d[3]
            a, b, c, d, own = a[4:], b[4:], c[4:], d[4:], own[4:]
            for j in range(len(own)):
                own[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
        for k in range(blocked, i):
            row[k] *= matrix[k, k]
            add_scaled(row[k + 1 :], matrix[k, k + 1 :], -row[k])
        positive &= row[i] > 0
        row[i] = 1 / row[i]
    return positive


@inner
def solve(factors: Array, values: Array) -> None:
    """Overwrite the right-hand side with the solution, given what ``factorize`` left."""
    size = len(factors)
    for i in range(size):
        values[i] -= inner_product(factors[i, :i], values)
    for back in range(size):
        i = size - 1 - back
        values[i] = (values[i] - inner_product(factors[i, i + 1 :], values[i + 1 :])) * factors[
            i, i
        ]
