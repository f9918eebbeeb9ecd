"""How much of an arm's energy can reach a plate, judged by the motion that lies ahead of it.

A plate's force takes from a moving arm at most the kinetic energy that the arm would have had
without it. On an arm with friction that is far less than what is stored.
"""

from __future__ import annotations

from typing import NamedTuple

from softbot_models.common import Array

#: A spring of compliance c that slowly unloads into a plate of stiffness k leaves the share
#: k c / (1 + k c)^2 of its energy in the plate, which is at most this.
_PRESSED = 0.25
#: The share of the energy of a turn about the plate's normal that counts, since a blow couples it.
_TURN = 0.1
_NEAR_AXIS = 0.1  # rad from the normal, within which a point's turn cannot be told from a push


class Swing(NamedTuple):
    """The arm's motion in the base frame under held inputs, with nothing in its way."""

    positions: Array  # (steps, points, 3) m, the present first
    velocities: Array  # (steps, points, 3) m/s
    free_energy: float  # J that the arm can still release after the last step
    margin: float  # the factor for the model's error, which free energies already include
    buckling_load: float  # N, beyond which the arm cannot press slowly


def reaching_energy(
    swing: Swing,
    masses: Array,
    base_velocities: Array,
    free_energy: float,
    stiffness: float,
    normal: Array | None,
) -> float:
    """Return the energy (J) of the arm that can reach a plate, now or later.

    With the kinetic energy K at each step, less most of a turn about the normal, it is

        max(margin max K,  K[0] + P,  all that is left after the last step),

    for a blow during the swing, a slow push, and any later contact. P is the lesser of
    free_energy / (4 margin) and buckling_load^2 / (2 stiffness).

    Args:
        swing: The motion ahead.
        masses: (points,) in kg.
        base_velocities: (points, 3) or (3,) in m/s, which the carrier adds to the swing's.
        free_energy: In J, at present and with the margin.
        stiffness: Of the plate, in N/m.
        normal: (3,), the plate's in the base frame; None if it may point anywhere.
    """
    velocities = swing.velocities + base_velocities
    kinetic = 0.5 * (velocities * velocities).sum(axis=-1).dot(masses)
    left = kinetic[-1] + swing.free_energy
    if normal is not None:  # a turn about the normal through the base brings no point nearer
        x, y, z = normal.tolist()
        levers = swing.positions - swing.positions[:, :1]
        around = levers.dot([[0, z, -y], [-z, 0, x], [y, -x, 0]])
        size = (around * around + (_NEAR_AXIS * levers) ** 2).sum(axis=-1) + 1e-300
        turning = 0.5 * ((velocities * around).sum(axis=-1) ** 2 / size).dot(masses)
        kinetic = kinetic - (1 - _TURN) * turning
    pressed = min(_PRESSED * free_energy / swing.margin, swing.buckling_load**2 / (2 * stiffness))
    return float(max(swing.margin * kinetic.max(), kinetic[0] + pressed, left))
