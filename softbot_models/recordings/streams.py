"""The names of what an arm's sensors give, beside its markers.

A name is a key of ``Episode.measurements``, the topic of a ``Sample``, and a model's ``Sensor``.
Missing values are NaN.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

LOAD_CELLS = "load_cells"  # (tendons,) in N, at the motors of a drive by position
ORIENTATIONS = "orientations"  # x, y, z, w of each marker's body, in the capture frame
_IMU = re.compile(r"imu([1-9]\d{0,3})")


def imu_name(number: int) -> str:
    """Return the name of an IMU, counted from 1. It gives x, y, z, w in a world with z up."""
    return f"imu{number}"


def imu_number(name: str) -> int:
    """Return the number of the IMU with this name; 0 if it is another stream's."""
    return int(match[1]) if (match := _IMU.fullmatch(name)) else 0


def sensor_streams(names: Iterable[str]) -> list[str]:
    """Return those of the names that are streams of this module, in the order of their columns."""
    ours = [name for name in names if name in (LOAD_CELLS, ORIENTATIONS) or imu_number(name)]
    return sorted(ours, key=lambda name: (imu_number(name), name))
