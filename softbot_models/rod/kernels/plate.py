"""A flat plate on one spring, which pushes on whichever points of the backbone are in it.

With depths d_i of the points, its energy is k D^2 / 2 for D = |max(d, 0)|_p. The large exponent p
makes D the greatest depth, and shares the force smoothly between points that are equally deep.
"""

from __future__ import annotations

from softbot_models.common import Array
from softbot_models.compiling import inner
from softbot_models.rod.kernels.algebra import add_scaled, fill
from softbot_models.rod.kernels.kinematics import SHEAR, TANGENT, weighted_sum
from softbot_models.rod.kernels.tables import Body, Pose
from softbot_models.rod.kernels.vectors import add, dot, get, put

EXPONENT = 32


@inner
def add_plate(body: Body, pose: Pose, q: Array, depths: Array, out: Array) -> None:
    """Set the depths (m), and add the plate's force to the shear forces and to the carrier."""
    plate, rows, shear = body.plate, body.contacts, pose.vectors[SHEAR]
    normal, level = (plate[0], plate[1], plate[2]), plate[3] + (q[-1] if plate[5] > 0 else 0.0)
    deepest = total = 0.0
    for i in range(len(rows)):
        depths[i] = level - dot(normal, weighted_sum(rows[i], pose.vectors[TANGENT]))
        deepest = max(deepest, depths[i])
    for i in range(len(rows)):
        if depths[i] > 0:
            total += (depths[i] / deepest) ** EXPONENT
    depths[-1] = norm = deepest * total ** (1 / EXPONENT)
    for i in range(len(rows)):
        if depths[i] > 0.5 * norm > 0:  # the others' shares are below 1e-9
            force = plate[4] * norm * (depths[i] / norm) ** (EXPONENT - 1)
            for j in range(len(shear)):
                put(shear, j, add(get(shear, j), normal, force * rows[i, j]))
            if plate[5] > 0:
                out[-1] -= force


@inner
def add_plate_stiffness(
    body: Body, tangent_jacobians: Array, depths: Array, scratch: Array, stiffness: Array
) -> None:
    """Add the plate's tangent stiffness. ``scratch`` has two rows of n."""
    plate, norm, size = body.plate, depths[-1], len(stiffness)
    gradient, mean = scratch[0], scratch[1]
    fill(mean, 0.0)
    for i in range(len(body.contacts)):
        if depths[i] > 0.5 * norm > 0:
            fill(gradient, 0.0)
            for j in range(len(tangent_jacobians)):
                for axis in range(3):
                    factor = -plate[axis] * body.contacts[i, j]
                    add_scaled(gradient, tangent_jacobians[j, axis * size :], factor)
            if plate[5] > 0:
                gradient[-1] = 1.0
            weight = (depths[i] / norm) ** (EXPONENT - 2)
            add_scaled(mean, gradient, weight * depths[i] / norm)
            for a in range(size):
                add_scaled(stiffness[a], gradient, plate[4] * (EXPONENT - 1) * weight * gradient[a])
    for a in range(size):
        add_scaled(stiffness[a], mean, plate[4] * (2 - EXPONENT) * mean[a])
