"""What every deflection model returns.

Models work without units. The loads are P L^2 / EI at the tip and q L^3 / EI along the beam, both
along +w, and lengths are over L.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from softbot_models.common import Array


class Solver(IntEnum):
    """What answered a case, as in PredictDeflection."""

    SURROGATE = 0
    EXACT = 1
    FORMULA = 2


class Curves(NamedTuple):
    """For rows of cases; for a single one, without that first dimension."""

    axial: Array  # (cases, stations)
    deflection: Array  # (cases, stations)
    tip_angle: Array  # (cases,) rad
    tip_compliance: Array  # (cases,) tip deflection per further tip load
