"""From strains to frames, positions and velocities, in the base frame.

The backbone neither stretches nor shears: R' = R [kappa]x and p' = R e_z.
"""

from __future__ import annotations

from softbot_models.common import Array
from softbot_models.compiling import compiled, inner
from softbot_models.rod.kernels.tables import Grid, Pose
from softbot_models.rod.kernels.vectors import (
    Quaternion,
    Vector,
    add,
    column,
    cross,
    get,
    put,
    rotated,
    turned,
)

# The rows of Pose.vectors.
TANGENT, GRADIENT, SPIN, SWEEP, SCRATCH, VELOCITY, ACCELERATION, FORCE, SHEAR, MOMENT = range(10)


@inner
def strain(bend: int, twist: int, row: Array, q: Array, element: int) -> Vector:
    """Return the sum of an element's coordinates about each axis, weighted by ``row`` (B,)."""
    own = q[element * (2 * bend + twist) :]
    about_y, about_z = own[bend:], own[2 * bend :]
    x = y = z = 0.0
    for degree in range(bend):
        x += row[degree] * own[degree]
        y += row[degree] * about_y[degree]
    for degree in range(twist):
        z += row[degree] * about_z[degree]
    return x, y, z


@inner
def add_moment(bend: int, twist: int, row: Array, moment: Vector, out: Array, element: int) -> None:
    """Add the generalised force of a moment on that sum: the transpose of ``strain``."""
    own = out[element * (2 * bend + twist) :]
    about_y, about_z = own[bend:], own[2 * bend :]
    for degree in range(bend):
        own[degree] += row[degree] * moment[0]
        about_y[degree] += row[degree] * moment[1]
    for degree in range(twist):
        about_z[degree] += row[degree] * moment[2]


@inner
def _magnus(grid: Grid, rows: Array, q: Array, element: int, start: Quaternion) -> Quaternion:
    """Return the frame after a fourth-order Magnus step, whose two samples are rows 1 and 2."""
    early = strain(grid.bend, grid.twist, rows[1], q, element)
    late = strain(grid.bend, grid.twist, rows[2], q, element)
    return turned(start, add(add(early, late, 1.0), cross(early, late), 3**-0.5))


@inner
def place_frames(grid: Grid, pose: Pose, q: Array) -> None:
    """Fill in the frame and the tangent of each point."""
    frames, quaternions, tangents = pose.frames, pose.quaternions, pose.vectors[TANGENT]
    x, y, z, w = 0.0, 0.0, 0.0, 1.0
    quaternions[0, 0], quaternions[0, 1], quaternions[0, 2], quaternions[0, 3] = x, y, z, w
    elements, count = grid.integral.shape[:2]
    for element in range(elements):
        for j in range(element * count, (element + 1) * count):
            x, y, z, w = _magnus(grid, grid.basis[j], q, element, (x, y, z, w))
            put(quaternions, j + 1, (x, y, z))
            quaternions[j + 1, 3] = w
            put(frames[j], 0, (1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)))
            put(frames[j], 1, (2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)))
            put(frames[j], 2, (2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)))
            put(tangents, j, column(frames, j, 2))


@inner
def integrate(integral: Array, values: Array, out: Array) -> None:
    """Integrate vectors (N, 3) from the base to each point."""
    elements, count = integral.shape[:2]
    total = (0.0, 0.0, 0.0)
    for element in range(elements):
        start, own, result = total, values[element * count :], out[element * count :]
        for i in range(count):
            total = start
            for j in range(count - 1):
                total = add(total, get(own, j), integral[element, i, j])
            put(result, i, total)


@inner
def integrate_transposed(integral: Array, values: Array, out: Array) -> None:
    """Apply the transpose of ``integrate``: sum what acts beyond each point, times its weight."""
    elements, count = integral.shape[:2]
    beyond = (0.0, 0.0, 0.0)
    for back in range(elements):
        element = elements - 1 - back
        own, result, later = values[element * count :], out[element * count :], beyond
        for j in range(count):
            total = add((0.0, 0.0, 0.0), later, integral[element, count - 1, j])
            for i in range(count):
                total = add(total, get(own, i), integral[element, i, j])
            put(result, j, total)
            beyond = add(beyond, get(own, j), 1.0)


@inner
def in_base_frame(grid: Grid, pose: Pose, values: Array, out: Array) -> None:
    """Set ``out`` (N, 3) to R(s) shapes(s) values."""
    elements, count = grid.integral.shape[:2]
    for element in range(elements):
        for j in range(element * count, (element + 1) * count):
            local = strain(grid.bend, grid.twist, grid.basis[j, 0], values, element)
            put(out, j, rotated(pose.frames, j, local))


@inner
def set_in_motion(grid: Grid, pose: Pose, rates: Array) -> None:
    """Fill in each point's angular velocity, its gradient along the arc, and the tangent's rate."""
    vectors = pose.vectors
    in_base_frame(grid, pose, rates, vectors[GRADIENT])
    integrate(grid.integral, vectors[GRADIENT], vectors[SPIN])
    for j in range(vectors.shape[1]):
        put(vectors[SWEEP], j, cross(get(vectors[SPIN], j), get(vectors[TANGENT], j)))


@inner
def weighted_sum(row: Array, values: Array) -> Vector:
    """Return ``row @ values`` for vectors (N, 3)."""
    total = (0.0, 0.0, 0.0)
    for j in range(len(row)):
        total = add(total, get(values, j), row[j])
    return total


@compiled
def observe(
    grid: Grid,
    pose: Pose,
    rows: Array,
    leads: Array,
    points: Array,
    q: Array,
    rates: Array,
    poses: Array,
    twists: Array,
) -> None:
    """Give the poses and twists of stations along the backbone.

    Args:
        grid: The mesh.
        pose: Scratch.
        rows: (stations, N) that integrate up to each station.
        leads: (stations, 3, B), the Magnus samples from the point before each station.
        points: (stations,) index of the point at or after each station.
        q: (batch, n) coordinates.
        rates: (batch, motions, n) rates of the coordinates; there may be no motions.
        poses: (batch, stations, 7) receives position in m and quaternion x, y, z, w; or only 3.
        twists: (batch, motions, stations, 6) receives linear and angular velocity.
    """
    count, vectors = grid.integral.shape[1], pose.vectors
    for sample in range(len(q)):
        place_frames(grid, pose, q[sample])
        for station in range(len(rows)):
            before, out = pose.quaternions[points[station]], poses[sample, station]
            start = before[0], before[1], before[2], before[3]
            out[0], out[1], out[2] = weighted_sum(rows[station], vectors[TANGENT])
            if len(out) > 3:
                out[3], out[4], out[5], out[6] = _magnus(
                    grid, leads[station], q[sample], points[station] // count, start
                )
        for motion in range(rates.shape[1]):
            set_in_motion(grid, pose, rates[sample, motion])
            for station in range(len(rows)):
                out = twists[sample, motion, station]
                out[0], out[1], out[2] = weighted_sum(rows[station], vectors[SWEEP])
                out[3], out[4], out[5] = weighted_sum(rows[station], vectors[GRADIENT])
