"""Cantilevers in SI units, by any of the models."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from softbot_models import values
from softbot_models.common import Array, InputError, unknown
from softbot_models.deflection import deform_mlp, elastica, linear, surrogate
from softbot_models.deflection.curves import Curves, Solver

MODELS = ("elastica", "deform-mlp", "euler-bernoulli")
MAX_CASES = 10_000
MAX_STATIONS = 10_000
MAX_VALUES = 1_000_000  # cases times stations
_NAMES = ("length", "rigidity", "tip_load", "uniform_load")
_LEAST, _MOST = 1e-30, 1e30
_LISTS = (list, tuple, array)
_EVEN = np.linspace(0.0, 1.0, 21)

Values = float | Sequence[float] | Array


class Deflection(NamedTuple):
    """One row for each case. x runs along the unloaded beam from the wall, and w across it."""

    stations: Array  # (stations,) arc length over length
    axial: Array  # (cases, stations) x in m
    deflection: Array  # (cases, stations) w in m
    tip_angle: Array  # (cases,) rad
    tip_compliance: Array  # (cases,) m/N
    in_envelope: Array  # (cases,) bool
    solver: Array  # (cases,) a Solver


def deflect(
    length: Values,
    rigidity: Values,
    tip_load: Values = 0.0,
    uniform_load: Values = 0.0,
    stations: Sequence[float] | Array | None = None,
    model: str = "elastica",
) -> Deflection:
    """Bend cantilevers of a length (m) and an EI (N m^2) by dead loads along +w (N and N/m).

    Each of the four is one number for all cases, or one for each.
    """
    if str(model) not in MODELS:
        raise unknown("model", model, MODELS)
    given = (length, rigidity, tip_load, uniform_load)
    if model == "elastica" and stations is None and (quick := _ordinary(given)):
        return quick
    length, rigidity, tip_load, uniform_load = _cases(given)
    places = _EVEN if stations is None else linear.check_stations(stations).ravel()
    if not 0 < len(places) <= MAX_STATIONS or len(places) * len(length) > MAX_VALUES:
        raise InputError(
            f"got {len(length):,} cases of {len(places):,} stations; the limits are 1 to "
            f"{MAX_STATIONS:,} stations, and {MAX_VALUES:,} in all"
        )
    per_force = length * length / rigidity
    tip, uniform = tip_load * per_force, uniform_load * length * per_force
    if model == "elastica":
        inside = surrogate.in_envelope(tip, uniform)
        solver = (~inside).view(np.uint8)  # Solver.SURROGATE or Solver.EXACT
        curves = _elastica(tip, uniform, places, inside)
    else:
        theory = deform_mlp if model == "deform-mlp" else linear
        inside, curves = theory.in_envelope(tip, uniform), theory.curves(tip, uniform, places)
        solver = np.full(
            len(tip), Solver.FORMULA if theory is linear else Solver.SURROGATE, np.uint8
        )
    scale = length[:, None]
    return Deflection(
        places.copy(),
        curves.axial * scale,
        curves.deflection * scale,
        np.atleast_1d(curves.tip_angle),
        curves.tip_compliance * length * per_force,
        inside,
        solver,
    )


def _ordinary(given: Sequence[Any]) -> Deflection | None:
    """Answer one valid case inside the envelope in plain floats, which halves its time."""
    numbers = [each[0] if type(each) in _LISTS and len(each) == 1 else each for each in given]
    if not all(type(each) is float and abs(each) <= _MOST for each in numbers):
        return None
    length, rigidity, tip_load, uniform_load = numbers
    if min(length, rigidity) < _LEAST:
        return None
    per_force = length * length / rigidity
    tip, uniform = tip_load * per_force, uniform_load * length * per_force
    if max(abs(tip), abs(uniform)) > surrogate.ENVELOPE:
        return None
    curves = _surrogate_at(_EVEN.tobytes()).one(tip, uniform)
    return Deflection(
        _EVEN.copy(),
        curves.axial[None] * length,
        curves.deflection[None] * length,
        np.array([curves.tip_angle]),
        np.array([curves.tip_compliance * length * per_force]),
        np.array([True]),
        np.zeros(1, np.uint8),  # Solver.SURROGATE
    )


def _elastica(tip: Array, uniform: Array, stations: Array, inside: Array) -> Curves:
    quick = _surrogate_at(stations.tobytes())
    if len(tip) == 1 and inside[0]:
        return quick.one(tip.item(), uniform.item())
    curves = quick.many(tip * inside, uniform * inside)
    if not inside.all():
        exact = elastica.curves(tip[~inside], uniform[~inside], stations)
        for whole, part in zip(curves, exact, strict=True):
            whole[~inside] = part
    return curves


@lru_cache(maxsize=4)
def _surrogate_at(stations: bytes) -> surrogate.ElasticaSurrogate:
    return surrogate.ElasticaSurrogate(np.frombuffer(stations))


def _cases(given: Sequence[Values]) -> Array:
    """Return the four quantities as checked rows of one length."""
    columns = [
        values.array(name, each, finite=False).ravel()
        for name, each in zip(_NAMES, given, strict=True)
    ]
    sizes = [len(column) for column in columns]
    count = max(sizes)
    if count > MAX_CASES:
        raise InputError(f"a batch of {count:,} cases is over the limit of {MAX_CASES:,}")
    if 0 in sizes or not {1, count}.issuperset(sizes):
        found = ", ".join(f"{size} of {name}" for size, name in zip(sizes, _NAMES, strict=True))
        raise InputError(f"each array needs one value, or one for each case; got {found}")
    table = np.empty((4, count))
    for row, column in enumerate(columns):
        table[row] = column
    if not (table[:2].min() >= _LEAST and np.abs(table).max() <= _MOST):
        bad = ~(np.abs(table) <= _MOST)
        bad[:2] |= table[:2] < _LEAST
        row, case = np.argwhere(bad)[0]
        need = "positive and finite" if row < 2 else "finite"
        raise InputError(f"{_NAMES[row]} must be {need}, got {table[row, case]:g} in case {case}")
    return table
