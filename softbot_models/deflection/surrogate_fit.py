"""Fitting the elastica's surrogate to the exact solver."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import chebyshev

from softbot_models.common import Array
from softbot_models.deflection import elastica
from softbot_models.deflection.surrogate import ENVELOPE, POINTS, monomials

_SAMPLES = 8  # Chebyshev points each way in a square; they are irrational, so no round load is one
_SHAPES = 7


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
