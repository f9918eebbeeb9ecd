"""Euler-Bernoulli's closed forms, for small deflections."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array, InputError, unknown
from softbot_models.deflection.curves import Curves
from softbot_models.values import array, number

LOAD_TYPES = ("tip", "uniform")
#: The linear tip deflection, over L, up to which the formula is within about 1 % of the elastica.
ENVELOPE = 0.1


def load_index(load_type: str | int) -> int:
    """Return 0 for a tip load and 1 for a uniform one, given by name or by that number."""
    if isinstance(load_type, str) and load_type in LOAD_TYPES:
        return LOAD_TYPES.index(load_type)
    if not np.ndim(load_type == 0) and load_type in (0, 1):
        return int(load_type)
    raise unknown("load type", load_type, LOAD_TYPES)


def check_stations(stations: object) -> Array:
    """Return places along the beam, over its length, as floats."""
    places = array("stations", stations, finite=False)
    bad = places[~((places >= 0) & (places <= 1 + 1e-12))]
    if bad.size:
        raise InputError(f"stations are fractions of the length, from 0 to 1; got {bad[0]:g}")
    return places


def unit_shapes(xi: Array) -> Array:
    """Return the deflections (2, stations) under a unit tip load and a unit uniform load."""
    return np.array([xi**2 * (3 - xi) / 6, xi**2 * (xi**2 - 4 * xi + 6) / 24])


def analytical_deflection(xi: Array, load_param: float, load_type: str | int = "tip") -> Array:
    """Return w / L at x / L = ``xi`` under one load, ``"tip"`` or ``"uniform"``."""
    return number("load_param", load_param) * unit_shapes(check_stations(xi))[load_index(load_type)]


def curves(tip: Array, uniform: Array, stations: Array) -> Curves:
    """Return both loads' deflections added up. In this theory the beam does not shorten."""
    deflection = np.column_stack([tip, uniform]) @ unit_shapes(stations)
    axial = np.tile(stations, (len(tip), 1))
    return Curves(axial, deflection, tip / 2 + uniform / 6, np.full(len(tip), 1 / 3))


def in_envelope(tip: Array, uniform: Array) -> Array:
    """Return whether the loads are small enough for this theory."""
    return np.abs(tip) / 3 + np.abs(uniform) / 8 <= ENVELOPE * (1 + 1e-12)
