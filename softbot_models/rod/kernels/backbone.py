"""The passive rod: its inertia, weight, drag and dead loads, by a Newton-Euler pass.

A rod on a carrier has one more coordinate, the last: the base's travel towards the plate.
"""

from __future__ import annotations

import math

from softbot_models.common import Array
from softbot_models.compiling import inner
from softbot_models.rod.kernels.algebra import add_scaled, fill, inner_product
from softbot_models.rod.kernels.kinematics import (
    ACCELERATION,
    FORCE,
    GRADIENT,
    MOMENT,
    SCRATCH,
    SHEAR,
    SPIN,
    SWEEP,
    TANGENT,
    VELOCITY,
    add_moment,
    in_base_frame,
    integrate,
    integrate_transposed,
    set_in_motion,
)
from softbot_models.rod.kernels.tables import Body, Grid, Pose
from softbot_models.rod.kernels.vectors import add, column, cross, dot, get, put

# The rows of Newton.jacobians: the rates of these vectors per rate of q.
ANGULAR, OF_TANGENT, LINEAR, WORK = range(4)


@inner
def _accelerate(grid: Grid, pose: Pose, rates: Array, accelerations: Array) -> None:
    """Fill in each point's velocity and acceleration."""
    vectors = pose.vectors
    spins, scratch, result = vectors[SPIN], vectors[SCRATCH], vectors[ACCELERATION]
    set_in_motion(grid, pose, rates)
    in_base_frame(grid, pose, accelerations, scratch)
    for j in range(len(spins)):
        put(scratch, j, add(get(scratch, j), cross(get(spins, j), get(vectors[GRADIENT], j)), 1.0))
    integrate(grid.integral, scratch, result)
    for j in range(len(spins)):
        turning = cross(get(result, j), get(vectors[TANGENT], j))
        put(scratch, j, add(turning, cross(get(spins, j), get(vectors[SWEEP], j)), 1.0))
    integrate(grid.integral, scratch, result)
    integrate(grid.integral, vectors[SWEEP], vectors[VELOCITY])


@inner
def shear_forces(
    grid: Grid, body: Body, pose: Pose, rates: Array, accelerations: Array, moving: bool, out: Array
) -> None:
    """Fill in the force that passes through each point, from m (g - a) - drag |v| v beyond it."""
    vectors, carrier = pose.vectors, body.carrier
    forces, shear, normal = vectors[FORCE], vectors[SHEAR], (carrier[0], carrier[1], carrier[2])
    gravity = body.gravity[0], body.gravity[1], body.gravity[2]
    travel = accelerations[-1] if carrier[3] > 0 else 0.0
    if moving:
        _accelerate(grid, pose, rates, accelerations)
    for j in range(len(forces)):
        mass = body.points[j, 0]
        force = add((0.0, 0.0, 0.0), gravity, mass)
        if moving:
            velocity = get(vectors[VELOCITY], j)
            acceleration = add(get(vectors[ACCELERATION], j), normal, -travel)
            force = add(force, acceleration, -mass)
            force = add(force, velocity, -body.points[j, 1] * math.sqrt(dot(velocity, velocity)))
            if carrier[3] > 0:  # the carrier's own drive bears the weight
                out[-1] += mass * dot(acceleration, normal)
        put(forces, j, force)
    out[-1] -= carrier[3] * travel
    integrate_transposed(grid.integral, forces, shear)
    for j in range(len(forces)):
        put(shear, j, add(get(shear, j), get(body.dead[0], j), 1.0))


@inner
def add_bending(grid: Grid, body: Body, pose: Pose, out: Array) -> None:
    """Add the generalised force of the shear forces and the dead moments."""
    vectors, frames = pose.vectors, pose.frames
    scratch, moments = vectors[SCRATCH], vectors[MOMENT]
    for j in range(len(moments)):
        put(scratch, j, cross(get(vectors[TANGENT], j), get(vectors[SHEAR], j)))
    integrate_transposed(grid.integral, scratch, moments)
    elements, count = grid.integral.shape[:2]
    for element in range(elements):
        for j in range(element * count, (element + 1) * count - 1):
            moment = add(get(moments, j), get(body.dead[1], j), 1.0)
            put(moments, j, moment)
            local = (
                dot(column(frames, j, 0), moment),
                dot(column(frames, j, 1), moment),
                dot(column(frames, j, 2), moment),
            )
            add_moment(grid.bend, grid.twist, grid.basis[j, 0], local, out, element)


@inner
def set_linear(body: Body, q: Array, rates: Array, inputs: Array, out: Array) -> None:
    """Set ``out`` to the linear forces: elasticity, damping, the learnt force and the port's."""
    size = len(out)
    for i in range(size):
        row = body.linear[i]
        total = row[-1] + body.force[i] + inner_product(inputs, row[2 * size :])
        out[i] = total + inner_product(q, row) + inner_product(rates, row[size:])


@inner
def _integrate_columns(integral: Array, values: Array, out: Array) -> None:
    """Do as ``integrate``, for (N, 3 n)."""
    elements, count = integral.shape[:2]
    for element in range(elements):
        first = element * count
        for i in range(count):
            row = out[first + i]
            fill(row, 0.0)
            if element:
                add_scaled(row, out[first - 1], 1.0)
            for j in range(count - 1):
                add_scaled(row, values[first + j], integral[element, i, j])


@inner
def linearize_backbone(
    grid: Grid, body: Body, pose: Pose, jacobians: Array, mass: Array, stiffness: Array
) -> None:
    """Set the mass matrix, and the geometric stiffness of the present shear forces and moments.

    ``jacobians`` is (4, N, 3 n), with x of every coordinate first, then y, then z.
    """
    size, frames, vectors, carrier = len(mass), pose.frames, pose.vectors, body.carrier
    count = grid.integral.shape[1]
    bend, per = grid.bend, 2 * grid.bend + grid.twist
    work, angular, linear = jacobians[WORK], jacobians[ANGULAR], jacobians[LINEAR]
    for j in range(len(frames)):
        fill(work[j], 0.0)
        for axis in range(3):
            local = get(frames[j], axis)
            add_moment(
                bend, grid.twist, grid.basis[j, 0], local, work[j, axis * size :], j // count
            )
    _integrate_columns(grid.integral, work, angular)
    for j in range(len(frames)):
        _cross_columns(angular[j], get(vectors[TANGENT], j), jacobians[OF_TANGENT, j])
    _integrate_columns(grid.integral, jacobians[OF_TANGENT], linear)
    for i in range(size):
        fill(mass[i], 0.0)
        fill(stiffness[i], 0.0)
    if carrier[3] > 0:
        mass[-1, -1] = carrier[3]
    for j in range(len(frames)):
        element = j // count
        reach = (element + 1) * per
        if carrier[3] > 0:
            reach = size
            for axis in range(3):
                linear[j, (axis + 1) * size - 1] = -carrier[axis]
        _add_products(mass, linear[j], linear[j], body.points[j, 0], 0, reach)
        if j % count < count - 1:
            # dQ_a/dq_b = J_a . ((J_b x t) x shear) + S_a . (moment x J_b), with S = R shapes.
            scratch = work[element * count + count - 1]  # an element's end carries no weight
            _cross_columns(jacobians[OF_TANGENT, j], get(vectors[SHEAR], j), scratch)
            _add_products(stiffness, angular[j], scratch, -1.0, 0, (element + 1) * per)
            _cross_columns(angular[j], get(vectors[MOMENT], j), scratch)
            _add_products(stiffness, work[j], scratch, 1.0, element * per, (element + 1) * per)


@inner
def _cross_columns(columns: Array, v: tuple[float, float, float], out: Array) -> None:
    """Set each of the vectors in ``out`` (3 n,) to that of ``columns`` x v."""
    size = len(out) // 3
    y, z, out_y, out_z = columns[size:], columns[2 * size :], out[size:], out[2 * size :]
    for i in range(size):
        out[i], out_y[i], out_z[i] = cross((columns[i], y[i], z[i]), v)


@inner
def _add_products(
    matrix: Array, left: Array, right: Array, factor: float, first: int, last: int
) -> None:
    """Add factor left_a . right_b for rows a from ``first`` to ``last``, and b up to ``last``."""
    size = len(matrix)
    y, z = right[size:], right[2 * size :]
    for a in range(first, last):
        u, v, w = factor * left[a], factor * left[size + a], factor * left[2 * size + a]
        row = matrix[a]
        for b in range(last):
            row[b] += u * right[b] + v * y[b] + w * z[b]
