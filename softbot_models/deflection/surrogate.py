"""The elastica's surrogate: a quintic in the two loads on each unit square of them.

The polynomials give the slope, as a mix of seven shapes, and the tip's compliance. The curve is
the slope's integral, so it has the beam's length and is exactly zero at the wall. The square
around no load has Euler-Bernoulli's shapes as its linear terms, and no constant.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from softbot_models.common import Array, InputError
from softbot_models.deflection import elastica
from softbot_models.deflection.curves import Curves
from softbot_models.deflection.elastica import from_slopes, grid
from softbot_models.deflection.linear import check_stations
from softbot_models.files import shipped

ENVELOPE = 10
POINTS = 17
_EDGE = ENVELOPE * (1 + 1e-12)
_SAMPLES = 8  # Chebyshev points each way in a square; they are irrational, so no round load is one
_SHAPES = 7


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


def training_loads() -> Array:
    """Return the loads (tip squares, uniform squares, samples, 2) that the table is fitted on."""
    inside = chebyshev.chebpts1(_SAMPLES) / 2
    offsets = np.stack(np.meshgrid(inside, inside), axis=-1).reshape(-1, 2)
    centres = np.moveaxis(np.mgrid[: ENVELOPE + 1, -ENVELOPE : ENVELOPE + 1], 0, -1)
    return centres[:, :, None] + offsets


def fit_table() -> tuple[Array, Array]:
    """Return the slope's shapes, and each square's coefficients for tip loads from 0 up."""
    loads = training_loads()
    fine, places = elastica.grid(2 * POINTS - 1), elastica.grid(POINTS).points
    solved = [elastica.solve(row[..., 0].ravel(), row[..., 1].ravel(), fine) for row in loads]
    slopes = np.concatenate([row[0][:, ::2] for row in solved])
    compliance = np.concatenate([row[1] for row in solved])

    linear = np.array([places - places**2 / 2, (1 - (1 - places) ** 3) / 6])
    rest = slopes - slopes @ np.linalg.pinv(linear) @ linear
    shapes = np.vstack([linear, np.linalg.svd(rest, full_matrices=False)[2][: _SHAPES - 2]])
    shapes[:, 0] = 0.0
    values = np.column_stack([slopes @ np.linalg.pinv(shapes), compliance])
    values = values.reshape(*loads.shape[:3], -1)
    terms = np.array(monomials(*loads[0, ENVELOPE].T)).T
    patches = (np.linalg.pinv(terms) @ values).swapaxes(-1, -2).copy()

    # Around no load the lowest terms are beam theory's own, and only the rest is fitted.
    degrees = np.log2(np.array(monomials(2.0, 2.0)))
    centre = patches[0, ENVELOPE]
    centre[:] = 0.0
    centre[0, 1] = centre[1, 2] = 1.0
    centre[-1, 0] = 1 / 3
    left = values[0, ENVELOPE] - terms @ centre.T
    for output in range(_SHAPES + 1):
        free = np.isin(degrees, (2, 4) if output == _SHAPES else (3, 5))
        centre[output, free] = np.linalg.pinv(terms[:, free]) @ left[:, output]
    return shapes, patches
