"""The compiled step of an arm's split Koopman model. docs/backbone.md has its equations.

The rod has n coordinates and N points, and the change of inertia counts in m modes. The unknown of
a step is d, by how much the port's force moves the coordinates beyond the operator's free response.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from softbot_models.common import Array
from softbot_models.compiling import compiled, inner
from softbot_models.rod.elements.base import Motion, add_elements, advance_elements
from softbot_models.rod.kernels.algebra import (
    add_scaled,
    block,
    copy,
    factorize,
    fill,
    inner_product,
    solve,
)
from softbot_models.rod.kernels.backbone import add_bending, shear_forces
from softbot_models.rod.kernels.kinematics import TANGENT, place_frames
from softbot_models.rod.kernels.stepping import recall_tensions
from softbot_models.rod.kernels.tables import Body, Pose, Pull, Tables
from softbot_models.rod.kernels.tendons import (
    ANEW,
    GUARDED,
    NONE,
    OVERRULED,
    TENSION,
    add_pull,
    add_tendon_stiffness,
    find_tensions,
    measure,
)
from softbot_models.rod.kernels.vectors import add, cross, get, put, rotated

DIVERGED = -1.0  # stands for the count of invalid steps in a state that is no longer any use
# The rows of SplitWorkspace.vectors.
MIDDLE, RATES, FORCE, MOVE, UPDATE, SPARE, ZERO = range(7)
_ITERATIONS = 12
_MAX_MISS = 0.015  # rad by which a step may miss its expected move, or the forces are found anew
_MAX_TURN = 3.0  # rad in one step, beyond which it has diverged
_SATURATION = 1.0  # rad in one step, to which the rates in the observables are limited


class SplitBlocks(NamedTuple):
    """Where the state's further blocks start and stop.

    The three that a step remembers are differences from the state, so all are zero at rest.
    """

    forces: tuple[int, int]
    expected_rates: tuple[int, int]  # over the next step
    mean_rates: tuple[int, int]  # over the last step
    tension_shape: tuple[int, int]  # the coordinates at which the tensions were found
    invalid_steps: tuple[int, int]


class Port(NamedTuple):
    """The known operator as its port sees it. Matrices marked ' are stored transposed."""

    free: Array  # (2 n + 1, 2 n + m)': [q; v; 1] to the move, rates and modal accelerations
    impedance: Array  # (n, n): the held force for a unit of d
    rates: Array  # (n, n)': the change of the final rates for a unit of d
    accelerations: Array  # (m, n): that of the modes' mean accelerations
    forces: Array  # (n, m): the generalised force of a unit force on each mode
    shapes: Array  # (N, m, 3): the modes' strains
    integrals: Array  # (2, N, N) up to each point; the second times the root of its mass
    linear: Array  # (2 n + tendons + 1, n)': the linear forces that the operator lacks
    unknown: Array  # (forces, n)': the generalised force of each unknown force
    loads: Array  # (load points, N) that integrate up to where the outside forces act
    restoring: Array  # (n, n)': the part of the impedance that is not inertia
    step: float  # s
    substeps: int
    passes: int  # the most times that a step's forces are found
    implicit: bool  # whether the tendons' stiffness is solved for
    radian: float  # the size of a change of q that turns the backbone by up to 1 rad
    tolerance: float  # of the coordinates
    max_bend: float  # of |q|, up to which the model is in range
    max_move: float  # of a step's change of q
    invalid_steps: float  # for which the model stays out of range
    fade: float  # the share of the unknown forces that is left after a step
    blocks: SplitBlocks


class SplitWorkspace(NamedTuple):
    """Scratch. Each thread needs its own."""

    pose: Pose
    pull: Pull
    trial: Array  # (Elements.width,): the force elements' states
    vectors: Array  # (7, n)
    free: Array  # (2 n + m,)
    matrices: Array  # (2, n, n): the impedance with all but the tendons, and the factors
    jacobians: Array  # (2, N, 3 m)
    mass: Array  # (m, m)
    coupling: Array  # (m, n + 1)


@inner
def _add_image(out: Array, transposed: Array, values: Array) -> None:
    """Add matrix times vector. Four columns go in one pass, since short loops are dear."""
    last = min(len(transposed), len(values)) - 1
    for j in range(0, last + 1, 4):
        a, b = transposed[j], transposed[min(j + 1, last)]
        c, d = transposed[min(j + 2, last)], transposed[min(j + 3, last)]
        p, q = values[j], values[j + 1] if j + 1 <= last else 0.0
        r, s = values[j + 2] if j + 2 <= last else 0.0, values[j + 3] if j + 3 <= last else 0.0
        for i in range(len(out)):
            out[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]


@inner
def _add_inertia(port: Port, work: SplitWorkspace) -> None:
    """Add the force -(M(q) - mean M) a of the modes: to the force, and to the impedance."""
    pose, count, mass, size = work.pose, len(work.mass), work.mass, len(port.forces)
    first, second, tangents = work.jacobians[0], work.jacobians[1], pose.vectors[TANGENT]
    for j in range(len(first)):
        for k in range(count):
            first[j, 3 * k], first[j, 3 * k + 1], first[j, 3 * k + 2] = rotated(
                pose.frames, j, get(port.shapes[j], k)
            )
    for j in range(len(first)):
        row, tangent = second[j], get(tangents, j)
        fill(row, 0.0)
        _add_image(row, first, port.integrals[0, j])
        for k in range(0, 3 * count, 3):
            row[k], row[k + 1], row[k + 2] = cross((row[k], row[k + 1], row[k + 2]), tangent)
    for j in range(len(first)):  # the points' velocities, times the roots of their masses
        fill(first[j], 0.0)
        _add_image(first[j], second, port.integrals[1, j])
    for a in range(count):
        for b in range(a + 1):
            total = -1.0 if a == b else 0.0
            for j in range(len(first)):
                row = first[j]
                total += row[3 * a] * row[3 * b] + row[3 * a + 1] * row[3 * b + 1]
                total += row[3 * a + 2] * row[3 * b + 2]
            mass[a, b] = mass[b, a] = total
    for a in range(count):
        fill(work.coupling[a], 0.0)
        _add_image(work.coupling[a, :size], port.accelerations, mass[a])
        work.coupling[a, size] = inner_product(mass[a], work.free[2 * size :])
    for i in range(size):
        _add_image(work.matrices[0, i], work.coupling, port.forces[i])
        for a in range(count):
            work.vectors[FORCE, i] -= port.forces[i, a] * work.coupling[a, size]


@inner
def _apply(body: Body, port: Port, forces: Array) -> None:
    """Put a state's unknown forces, and its outside forces in N, on the rod."""
    fill(body.force, 0.0)
    _add_image(body.force, port.unknown, forces)
    outside = forces[len(port.unknown) :]
    for j in range(port.loads.shape[1]):
        total = (0.0, 0.0, 0.0)
        for k in range(len(port.loads)):
            force = outside[3 * k], outside[3 * k + 1], outside[3 * k + 2]
            total = add(total, force, port.loads[k, j])
        put(body.dead[0], j, total)


@inner
def _motion(work: SplitWorkspace, start: Array, elapsed: float) -> Motion:
    """Return the way from the coordinates ``start`` to MIDDLE, as force elements see it."""
    q, rates, no_jacobians = work.vectors[MIDDLE], work.vectors[RATES], work.mass[:0]
    return Motion(start, q, rates, elapsed, work.pose.vectors, no_jacobians)


@inner
def _add_elements(rod: Tables, port: Port, work: SplitWorkspace, state: Array) -> None:
    """Add the force elements, linear about the expected move: to the force and the impedance."""
    motion = _motion(work, block(state, rod.blocks.coordinates), 0.5 * port.step)
    force, stiffness = work.vectors[FORCE], work.matrices[1]
    for i in range(len(force)):
        fill(stiffness[i], 0.0)
    add_elements(rod.elements, state, work.trial, motion, False, force)
    add_elements(rod.elements, state, work.trial, motion, False, stiffness)
    for i in range(len(force)):
        add_scaled(work.matrices[0, i], stiffness[i], 0.5)
        force[i] += 0.5 * inner_product(stiffness[i], work.vectors[MOVE])


@inner
def _find_forces(
    rod: Tables, port: Port, work: SplitWorkspace, state: Array, inputs: Array
) -> None:
    """Set all forces but the tendons', at the middle of a step that has the expected rates."""
    grid, body, pose, q = rod.grid, rod.body, work.pose, block(state, rod.blocks.coordinates)
    size, step, vectors = len(port.forces), port.step, work.vectors
    middle, rates, force, move = vectors[MIDDLE], vectors[RATES], vectors[FORCE], vectors[MOVE]
    excess = step * math.sqrt(inner_product(rates, rates)) / (_SATURATION * port.radian)
    for i in range(size):
        rates[i] /= max(excess, 1.0)
        middle[i], move[i] = q[i] + 0.5 * step * rates[i], step * rates[i] - work.free[i]
        force[i] = port.linear[-1, i] + body.force[i]
        copy(work.matrices[0, i], port.impedance[i])
    _add_image(force, port.linear, middle)
    _add_image(force, port.linear[size:], rates)
    _add_image(force, port.linear[2 * size :], inputs)
    place_frames(grid, pose, middle)
    shear_forces(grid, body, pose, rates, vectors[ZERO], True, force)
    if len(rod.elements.entries):
        _add_elements(rod, port, work, state)
    add_bending(grid, body, pose, force)
    _add_inertia(port, work)


@inner
def _balance(rod: Tables, port: Port, work: SplitWorkspace, q: Array, inputs: Array) -> None:
    """Find the move d at which the impedance balances the force and the tendons' pull."""
    grid, tendons, pull = rod.grid, rod.tendons, work.pull
    middle, move, update = work.vectors[MIDDLE], work.vectors[MOVE], work.vectors[UPDATE]
    impedance, factors, friction = work.matrices[0], work.matrices[1], tendons.friction
    for iteration in range(_ITERATIONS):
        for i in range(len(q)):
            middle[i] = q[i] + 0.5 * (work.free[i] + move[i])
            update[i] = work.vectors[FORCE, i] - inner_product(impedance[i], move)
        measure(grid.bend, grid.twist, tendons, middle, pull.turns[0], pull.strands[0])
        switch = find_tensions(tendons, pull, 0, inputs, friction, GUARDED if iteration else ANEW)
        add_pull(grid.bend, grid.twist, tendons, pull.strands[0], update)
        if iteration == 0 or switch:
            for i in range(len(q)):
                fill(factors[i], 0.0)
            if port.implicit:
                add_tendon_stiffness(grid.bend, grid.twist, tendons, pull, 0, friction, factors)
            for i in range(len(q)):
                row, own = factors[i], impedance[i]
                for k in range(len(q)):
                    row[k] = own[k] + 0.5 * row[k]
            factorize(factors)
        solve(factors, update)
        change = math.sqrt(inner_product(update, update))
        add_scaled(move, update, 1.0 if iteration < 5 else 0.5)
        converged = change < port.tolerance and switch != OVERRULED
        if not port.implicit or (iteration and switch == NONE) or converged:
            return


@inner
def _step(rod: Tables, port: Port, work: SplitWorkspace, state: Array, inputs: Array) -> float:
    """Advance a state in place by one of its substeps, and return the size of its move."""
    size, step, vectors, free = len(port.forces), port.step, work.vectors, work.free
    q, v = block(state, rod.blocks.coordinates), block(state, rod.blocks.rates)
    tensions, stretched = block(state, rod.blocks.tensions), block(state, port.blocks.tension_shape)
    expected, mean = block(state, port.blocks.expected_rates), block(state, port.blocks.mean_rates)
    middle, rates, move = vectors[MIDDLE], vectors[RATES], vectors[MOVE]
    if len(tensions):
        for i in range(size):
            middle[i] = q[i] + stretched[i]
        recall_tensions(rod, work.pull, state, middle)

    copy(free, port.free[-1])
    _add_image(free, port.free, state[rod.blocks.coordinates[0] : rod.blocks.rates[1]])
    for i in range(size):
        rates[i] = v[i] + expected[i]
    for _ in range(port.passes):
        _find_forces(rod, port, work, state, inputs)
        _balance(rod, port, work, q, inputs)
        miss = 0.0
        for i in range(size):
            miss += (free[i] + move[i] - step * rates[i]) ** 2
            rates[i] = (free[i] + move[i]) / step
        if miss < (_MAX_MISS * port.radian) ** 2:
            break

    after, ringing, spare = free[size : 2 * size], vectors[UPDATE], vectors[SPARE]
    _add_image(after, port.rates, move)
    for i in range(size):
        ringing[i] = after[i] - rates[i]
    # Where the bent rod has no inertia, the final rates would ring about the mean ones for ever.
    for _ in range(2):
        fill(spare, 0.0)
        _add_image(spare, port.restoring, ringing)
        solve(work.matrices[1], spare)
        copy(ringing, spare)
    for i in range(size):
        before, end = v[i] + mean[i], q[i] + step * rates[i]
        stretched[i], middle[i] = middle[i] - end if len(tensions) else 0.0, end
        v[i] = after[i] - ringing[i]
        expected[i], mean[i] = 2 * rates[i] - before - v[i], rates[i] - v[i]
    if len(rod.elements.entries):
        advance_elements(rod.elements, state, work.trial, _motion(work, q, step), spare)
    copy(q, middle)
    for k in range(len(tensions)):
        tensions[k] = work.pull.strands[0, k, TENSION]
    return step * math.sqrt(inner_product(rates, rates))


@compiled
def run(rod: Tables, port: Port, work: SplitWorkspace, inputs: Array, states: Array) -> bool:
    """Advance each member of a batch, and return whether none diverged.

    Args:
        rod: The rod. The loads of its body are overwritten.
        port: The known operator.
        work: Scratch.
        inputs: (batch, steps, tendons) in the drive's unit.
        states: (batch, steps + 1, state): holds the starts, and receives the state after each step.
            A member's run ends at a state that is marked DIVERGED.
    """
    fine = True
    for member in range(len(states)):
        for row in range(inputs.shape[1]):
            state, held, move = states[member, row + 1], inputs[member, row], 0.0
            copy(state, states[member, row])
            q, forces = block(state, rod.blocks.coordinates), block(state, port.blocks.forces)
            invalid = block(state, port.blocks.invalid_steps)
            _apply(rod.body, port, forces)
            for _ in range(port.substeps):
                move += _step(rod, port, work, state, held)
            if not move < _MAX_TURN * port.radian * port.substeps:
                invalid[0], fine = DIVERGED, False
                break
            copy(block(state, rod.blocks.inputs), held)
            for k in range(len(forces)):
                forces[k] *= port.fade
            invalid[0] = max(math.floor(invalid[0] - 0.5), 0.0)
            if move > port.max_move or inner_product(q, q) > port.max_bend**2:
                invalid[0] = max(invalid[0], port.invalid_steps)
    return fine
