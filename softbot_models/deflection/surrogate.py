"""The elastica's surrogate: a quintic in the two loads on each unit square of them.

The polynomials give the slope, as a mix of seven shapes, and the tip's compliance. The curve is
the slope's integral, so it has the beam's length and is exactly zero at the wall. The square
around no load has Euler-Bernoulli's shapes as its linear terms, and no constant.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.deflection.curves import Curves
from softbot_models.deflection.elastica import from_slopes, grid
from softbot_models.deflection.linear import check_stations
from softbot_models.files import shipped

ENVELOPE = 10
POINTS = 17
_EDGE = ENVELOPE * (1 + 1e-12)


def monomials(a: Array | float, b: Array | float) -> tuple[Array | float, ...]:
    """Return the products of up to five factors, by degree and then by the power of ``b``."""
    aa, ab, bb = a * a, a * b, b * b
    a3, b3 = aa * a, bb * b
    return (
        *(a * 0 + 1, a, b, aa, ab, bb, a3, aa * b, a * bb, b3),
        *(aa * aa, aa * ab, aa * bb, ab * bb, bb * bb),
        *(a3 * aa, a3 * ab, a3 * bb, aa * b3, ab * b3, bb * b3),
    )


def in_envelope(tip: Array, uniform: Array) -> Array:
    """Return whether the surrogate covers the loads."""
    return np.maximum(np.abs(tip), np.abs(uniform)) <= _EDGE


class ElasticaSurrogate:
    """Gives curves at fixed stations, for load parameters of up to 10 and of either sign."""

    def __init__(self, stations: Array, table: tuple[Array, Array] | None = None) -> None:
        self.stations = check_stations(stations).ravel()
        self._shapes, self._patches = table or _shipped()
        self._integral = grid(POINTS).integral(self.stations)
        self._turned = 1j * self._shapes.T
        self._complex_integral = self._integral.astype(complex)

    def one(self, tip: float, uniform: float) -> Curves:
        """Return the curve of one case."""
        if not (abs(tip) <= _EDGE and abs(uniform) <= _EDGE):
            raise _outside(tip, uniform)
        row, column = round(tip), round(uniform)
        patch = self._patches[row + ENVELOPE, column + ENVELOPE]
        values = patch.dot(monomials(tip - row, uniform - column))
        turns = self._turned.dot(values)
        curve = self._complex_integral.dot(np.expm1(turns))
        return Curves(self.stations + curve.real, curve.imag, turns.item(-1).imag, values[-1])

    def many(self, tip: Array, uniform: Array) -> Curves:
        """Return the curves of rows of cases."""
        if not (inside := in_envelope(tip, uniform)).all():
            raise _outside(tip[~inside][0], uniform[~inside][0])
        rows, columns = np.rint(tip), np.rint(uniform)
        terms = np.array(monomials(tip - rows, uniform - columns)).T.copy()
        patches = self._patches[rows.astype(int) + ENVELOPE, columns.astype(int) + ENVELOPE]
        values = (patches @ terms[..., None])[..., 0]
        return from_slopes(values @ self._shapes, values[:, -1], self.stations, self._integral)


def unfold(shapes: Array, half: Array) -> tuple[Array, Array]:
    """Complete a table of tip loads from 0 up: the slope is odd, and the compliance even."""
    parity = np.array(monomials(-1.0, -1.0)) * np.append(-np.ones(len(shapes)), 1.0)[:, None]
    patches = np.concatenate([half[:0:-1, ::-1] * parity, half])
    return np.vstack([shapes, np.zeros(POINTS)]), patches


@cache
def _shipped() -> tuple[Array, Array]:
    with np.load(shipped("resource/elastica.npz"), allow_pickle=False) as stored:
        return unfold(stored["shapes"], stored["patches"])


def _outside(tip: float, uniform: float) -> InputError:
    return InputError(
        f"the surrogate covers load parameters of up to {ENVELOPE}, got {tip:g} and {uniform:g}"
    )
