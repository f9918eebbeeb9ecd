"""What a backbone's material adds to its elasticity: creep and hysteresis.

Each is a spring beside the rod's own, with the force -share K z and the energy share z' K z / 2,
where K is the rod's elastic stiffness. Its stretch z follows the strain q and leaks away: with time
for creep, and with the distance moved for hysteresis. A share of 0 stands for none.

Both solve dz = dq - z ds over a step, along which q moves in a straight line:
z1 = exp(-s) z0 + (1 - exp(-s)) / s (q1 - q0).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from softbot_models.common import Array
from softbot_models.compiling import inner
from softbot_models.parameters import Parameter
from softbot_models.rod.elements.base import ForceElement, Motion
from softbot_models.rod.mesh import Mesh
from softbot_models.values import number

MAX_SHARE = 100.0
# A table holds the size of the mesh's elements, the rows of share K within them, and the leaks.
_WIDTH, _ROWS = 0, 1


@inner
def _stretch(
    values: Array, before: Array, after: Array, motion: Motion, first: int, leak: float, out: Array
) -> float:
    """Move on z in the mesh's element that starts at ``first``, add its force, and return dz/dq."""
    width, lost = int(values[_WIDTH]), -math.expm1(-leak)
    gain = lost / leak if leak > 1e-12 else 1.0
    for i in range(first, first + width):
        after[i] = (1 - lost) * before[i] + gain * (motion.q[i] - motion.start[i])
    for i in range(first, first + width):
        row, force = values[_ROWS + i * width :], 0.0
        for k in range(width):
            force += row[k] * after[first + k]
        out[i] -= force
    return gain


@dataclass(frozen=True)
class _Branch(ForceElement):
    share: float

    def __post_init__(self) -> None:
        share = number(f"the share of {self.key}", self.share, least=0, most=MAX_SHARE)
        object.__setattr__(self, "share", share)

    @property
    def state_rows(self) -> int:
        return 1

    def energy(self, mesh: Mesh, elastic: Array, q: Array, state: Array) -> Array:
        return 0.5 * self.share * (state @ elastic * state).sum(axis=-1)

    def _springs(self, mesh: Mesh, elastic: Array) -> Array:
        """Return the start of the table. K couples no two elements of the mesh."""
        within = mesh.element[:, None] == mesh.element
        return np.append(within[0].sum(), self.share * elastic[within])


@dataclass(frozen=True)
class Creep(_Branch):
    """A Maxwell branch: z' = q' - z / time. The sections' moduli are those after all creep.

    Args:
        share: Of the rod's stiffness, by which it is stiffer at first.
        time: In s, in which that falls to 1/e.
    """

    time: float

    key = "creep"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "time", number("the time of creep", self.time, above=0))

    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("share", 0.15, least=0.0, optional="creep"),
            Parameter("time", 0.8, True, optional="creep", unit="s"),
        )

    def scratch_size(self, size: int) -> int:
        return 1  # dz/dq

    def table(self, mesh: Mesh, elastic: Array) -> Array:
        return np.append(self._springs(mesh, elastic), self.time)

    @staticmethod
    def add_force(values: Array, before: Array, after: Array, motion: Motion, out: Array) -> bool:
        leak = motion.elapsed / values[-1]
        for first in range(0, len(before), int(values[_WIDTH])):
            after[-1] = _stretch(values, before, after, motion, first, leak, out)
        return False

    @staticmethod
    def add_stiffness(
        values: Array, before: Array, after: Array, motion: Motion, out: Array
    ) -> bool:
        width = int(values[_WIDTH])
        for i in range(len(before)):
            row, target = values[_ROWS + i * width :], out[i, i - i % width :]
            for k in range(width):
                target[k] += after[-1] * row[k]
        return False


@dataclass(frozen=True)
class Hysteresis(_Branch):
    """Dahl's friction within the backbone: dz = dq - z |dq| / reach.

    |dq| is the RMS change of curvature and twist over each element of the mesh. So a long bend
    meets a moment that is worth the curvature share * reach, however slow it is.

    Args:
        share: Of the rod's stiffness, by which it is stiffer when it starts from relaxed.
        reach: In rad/m, the bend that builds 63 % of the full moment.
    """

    reach: float

    key = "hysteresis"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "reach", number("the reach of hysteresis", self.reach, above=0))

    @property
    def hysteretic(self) -> bool:  # type: ignore[override]
        return self.share > 0

    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("share", 0.3, least=0.0, optional="hysteresis"),
            Parameter("reach", 0.8, True, optional="hysteresis", unit="rad/m"),
        )

    def scratch_size(self, size: int) -> int:
        return size  # each element's s, at its first coordinate

    def table(self, mesh: Mesh, elastic: Array) -> Array:
        per_move = 1 / (self.reach * np.sqrt(np.diff(mesh.breaks)))
        return np.append(self._springs(mesh, elastic), per_move[mesh.element])

    @staticmethod
    def add_force(values: Array, before: Array, after: Array, motion: Motion, out: Array) -> bool:
        size, width = len(before), int(values[_WIDTH])
        for first in range(0, size, width):
            squares = 0.0
            for i in range(first, first + width):
                squares += (motion.q[i] - motion.start[i]) ** 2
            after[size + first] = leak = math.sqrt(squares) * values[first - size]
            # Without a spring nothing is remembered, so that such dynamics forget their start.
            leak = leak if values[_ROWS] > 0 else math.inf
            _stretch(values, before, after, motion, first, leak, out)
        return False

    @staticmethod
    def add_stiffness(
        values: Array, before: Array, after: Array, motion: Motion, out: Array
    ) -> bool:
        size, width = len(before), int(values[_WIDTH])
        for first in range(0, size, width):
            leak = after[size + first]
            # s has a kink where nothing has moved. Its gradient is taken as zero there.
            gain, kept, slope, per_move = 1.0, 1.0, 0.0, 0.0
            if leak > 1e-9:
                gain, kept = -math.expm1(-leak) / leak, math.exp(-leak)
                slope, per_move = (kept - gain) / leak, values[first - size] ** 2 / leak
            for i in range(first, first + width):
                row, per_leak = values[_ROWS + i * width :], 0.0
                for k in range(width):
                    move = motion.q[first + k] - motion.start[first + k]
                    per_leak += row[k] * (slope * move - kept * before[first + k])
                for k in range(width):
                    move = motion.q[first + k] - motion.start[first + k]
                    out[i, first + k] += gain * row[k] + per_leak * per_move * move
        return False


def starting_elements(length: float) -> tuple[ForceElement, ...]:
    """Return quick creep, slow creep and hysteresis, from which the fit of an arm can start.

    Args:
        length: Of the arm, in m.
    """
    return Creep(0.03, 0.4), Creep(0.03, 5.0), Hysteresis(0.1, 0.12 / length)
