"""Is a sensor that departs from the model wrong, or has something bent the arm?"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array

_SCALES = 10.0 ** np.arange(0, 5.5, 0.5)[:, None]

#: A sensor's name and the index of one of its groups: a marker, a body, or all of an IMU.
Part = tuple[str, int]


class Suspicion(NamedTuple):
    """The parts whose fault would best explain the departures."""

    parts: frozenset[Part]
    evidence: float  # -2 log likelihood of "a load bends the arm", less that of this fault


@dataclass(frozen=True)
class SuspectTest:
    """A generalised likelihood-ratio test between a load of any size and wrong sensors.

    Under a load the departures are d ~ N(0, s B B' + R), where the columns of B are the readings
    of the bends that forces give, and the size s is searched in half decades. A wrong part is left
    out of that, and reads noise of whatever size suits it best.

    Args:
        inexact: The share of a sensor's departure that linearising a bend gets wrong.
        coincidence_cost: -2 log of the probability that a further sensor is wrong as well.
        axis_cost: That of a fault in the last row alone, as when an IMU's heading jumps.
    """

    inexact: float = 0.15
    coincidence_cost: float = 8.0
    axis_cost: float = 3.0

    def __call__(
        self, departures: Mapping[Part, Array], bends: Mapping[Part, Array], far: frozenset[Part]
    ) -> Suspicion:
        """Return the likeliest fault: of a far part, of a sensor's far parts, or of all of them.

        Args:
            departures: Of each part (3,), in units of the model's usual error.
            bends: Of each part (3, bends), B in the same unit.
            far: The parts that may be wrong; at least one.
        """

        def cost(wrong: frozenset[Part]) -> float:
            right = [part for part in departures if part not in wrong]
            total = self._of_load(right, departures, bends) if right else 0.0
            for part in wrong:
                squares = departures[part] ** 2
                turned = _of_noise(squares[:2]) + _of_noise(squares[2:]) + self.axis_cost
                total += min(_of_noise(squares), turned)
            return total + self.coincidence_cost * max(len({name for name, _ in wrong}) - 1, 0)

        worst = sorted(far, key=lambda part: -float(np.linalg.norm(departures[part])))
        faults = [frozenset([part]) for part in worst[:3]] + [far]
        for name in dict.fromkeys(name for name, _ in worst):
            faults.append(frozenset(part for part in far if part[0] == name))
        costs = {wrong: cost(wrong) for wrong in dict.fromkeys(faults)}
        best = min(costs, key=costs.__getitem__)
        return Suspicion(best, cost(frozenset()) - costs[best])

    def _of_load(
        self, parts: list[Part], departures: Mapping[Part, Array], bends: Mapping[Part, Array]
    ) -> float:
        """Return -2 log likelihood of these parts' departures, under the likeliest size."""
        values = np.array([departures[part] for part in parts])
        names = np.array([name for name, _ in parts])
        same = names[:, None] == names
        squares = same.dot(np.mean(values**2, axis=1)) / same.sum(axis=1)
        noise = np.repeat(np.sqrt(1 + self.inexact**2 * squares), 3)
        shapes = np.vstack([bends[part] for part in parts]) / noise[:, None]
        gains, axes = np.linalg.eigh(shapes.dot(shapes.T))
        variances = 1 + _SCALES * np.abs(gains)
        costs = (values.ravel() / noise).dot(axes) ** 2 / variances + np.log(variances)
        return float(costs.sum(axis=1).min() + 2 * np.log(noise).sum())


def _of_noise(squares: Array) -> float:
    """Return -2 log likelihood of values, as noise of the likeliest variance from 1 up."""
    mean = float(squares.mean())
    return len(squares) * (min(mean, 1.0) + math.log(max(mean, 1.0)))
