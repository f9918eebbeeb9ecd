"""The one implicit step, for motion and for rest, and runs of it.

In motion the unknowns x are the accelerations at the stages of a Radau IIA step of length h, with
rates v + h A x and coordinates q + c h v + (h A)^2 x. At rest there is one stage, without inertia
and damping, and x is the change of q. Newton's method makes the net force zero at every stage.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from softbot_models.common import Array
from softbot_models.compiling import compiled, outlined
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
from softbot_models.rod.kernels.backbone import (
    OF_TANGENT,
    add_bending,
    linearize_backbone,
    set_linear,
    shear_forces,
)
from softbot_models.rod.kernels.kinematics import place_frames
from softbot_models.rod.kernels.tables import Blocks, Body, Newton, Pull, RodWorkspace, Tables, Tape
from softbot_models.rod.kernels.tendons import (
    ANEW,
    FROZEN,
    GUARDED,
    NONE,
    OVERRULED,
    TENSION,
    add_pull,
    add_tendon_stiffness,
    find_tensions,
    measure,
    remember,
)

UNKNOWNS, COORDINATES, RATES, UPDATE, LAST_UPDATE = range(5)  # the rows of Newton.stages
MASS, COMMON, OWN = range(3)  # of Newton.matrices
TAPE_FULL = -1
_MAX_TURN = 0.4  # rad in one iteration
_ITERATIONS = (300, 24)  # at rest, and in motion
_LEAST_SHARE = 1 / 256  # of a step, down to which it is halved


class Scheme(NamedTuple):
    """How to step."""

    tableau: Array  # (2 stages + 1, stages): A, A^2 and c
    moving: bool
    relaxed: bool  # whether friction and the force elements that have a state are left out
    tolerance: float  # of the coordinates
    radian: float  # the size of a change of q that turns the backbone by up to 1 rad
    corrections: int  # Newton iterations of each step along a tape; 0 to solve the steps anew


@outlined
def _motion(work: RodWorkspace, start: Array, stage: int, elapsed: float) -> Motion:
    """Return the way from the coordinates ``start`` to a stage, as force elements see it."""
    stages, jacobians = work.newton.stages, work.newton.jacobians[OF_TANGENT]
    q, rates = stages[COORDINATES, stage], stages[RATES, stage]
    return Motion(start, q, rates, elapsed, work.pose.vectors, jacobians)


@outlined
def _net_force(
    rod: Tables,
    work: RodWorkspace,
    scheme: Scheme,
    state: Array,
    inputs: Array,
    stage: int,
    elapsed: float,
    search: int,
) -> tuple[int, bool]:
    """Set a stage's UPDATE to the net generalised force, ``elapsed`` s after a state.

    Return the tendons' ``ActiveSetChange``, and whether an element's stiffness changes abruptly.
    """
    grid, body, tendons, elements, blocks = rod
    pose, pull, newton = work
    stages, abrupt = newton.stages, False
    q, rates, out = stages[COORDINATES, stage], stages[RATES, stage], stages[UPDATE, stage]
    set_linear(body, q, rates, inputs, out)
    place_frames(grid, pose, q)
    shear_forces(grid, body, pose, rates, stages[UNKNOWNS, stage], scheme.moving, out)
    if len(elements.entries):
        motion = _motion(work, block(state, blocks.coordinates), stage, elapsed)
        abrupt = add_elements(elements, state, newton.trials[stage], motion, scheme.relaxed, out)
    add_bending(grid, body, pose, out)
    measure(grid.bend, grid.twist, tendons, q, pull.turns[stage], pull.strands[stage])
    friction = 0.0 if scheme.relaxed else tendons.friction
    change = find_tensions(tendons, pull, stage, inputs, friction, search)
    add_pull(grid.bend, grid.twist, tendons, pull.strands[stage], out)
    return change, abrupt


@outlined
def _stage_stiffness(
    rod: Tables, work: RodWorkspace, relaxed: bool, state: Array, stage: int, elapsed: float
) -> None:
    """Set a stage's own tangent stiffness, which holds that of all the forces."""
    grid, body, tendons, elements, blocks = rod
    newton, friction = work.newton, 0.0 if relaxed else tendons.friction
    own = newton.matrices[OWN + stage]
    for row in range(len(own)):
        copy(own[row], newton.matrices[COMMON, row])
        add_scaled(own[row], body.linear[row], -1.0)
    add_tendon_stiffness(grid.bend, grid.twist, tendons, work.pull, stage, friction, own)
    if len(elements.entries):
        motion = _motion(work, block(state, blocks.coordinates), stage, elapsed)
        add_elements(elements, state, newton.trials[stage], motion, relaxed, own)


@outlined
def _elapsed(scheme: Scheme, stage: int, step: float) -> float:
    return step * scheme.tableau[-1, stage] if scheme.moving else math.inf


@outlined
def _factorize(body: Body, newton: Newton, scheme: Scheme, step: float) -> None:
    """Factorize M + h A D + (h A)^2 K. At rest, stiffen an unstable K so that steps go downhill."""
    count, size = newton.stages.shape[1:]
    matrices, factors, shift = newton.matrices, newton.factors, 0.0
    for _ in range(30):
        for i in range(count):
            for j in range(count):
                first = step * scheme.tableau[i, j] if scheme.moving else 0.0
                second = step * step * scheme.tableau[count + i, j] if scheme.moving else 1.0
                inertia = 1.0 if scheme.moving and i == j else 0.0
                for row in range(size):
                    out = factors[i * size + row, j * size :]
                    mass, stiffness = matrices[MASS, row], matrices[OWN + i, row]
                    per_rate = body.linear[row, size:]
                    for k in range(size):
                        out[k] = inertia * mass[k] - first * per_rate[k] + second * stiffness[k]
        for row in range(size):
            factors[row, row] += shift * abs(body.linear[row, row])
        if factorize(factors) or scheme.moving:
            return
        shift = max(0.05, 2.5 * shift)


@outlined
def _place_stages(
    blocks: Blocks, newton: Newton, scheme: Scheme, state: Array, step: float
) -> None:
    """Set the stages' coordinates and rates from the unknowns."""
    stages, tableau = newton.stages, scheme.tableau
    count = stages.shape[1]
    for i in range(count):
        q, rates = stages[COORDINATES, i], stages[RATES, i]
        copy(q, block(state, blocks.coordinates))
        if not scheme.moving:
            add_scaled(q, stages[UNKNOWNS, i], 1.0)
            fill(rates, 0.0)
            continue
        copy(rates, block(state, blocks.rates))
        add_scaled(q, rates, step * tableau[-1, i])
        for j in range(count):
            add_scaled(rates, stages[UNKNOWNS, j], step * tableau[i, j])
            add_scaled(q, stages[UNKNOWNS, j], step * step * tableau[count + i, j])


@outlined
def _change(newton: Newton, scheme: Scheme, step: float) -> float:
    """Return the greatest norm of the change that the update makes to a stage's coordinates."""
    update = newton.stages[UPDATE]
    count, size = update.shape
    greatest = 0.0
    for i in range(count):
        total = 0.0
        for k in range(size):
            change = 0.0
            for j in range(count):
                change += scheme.tableau[count + i, j] * update[j, k]
            total += change * change
        if not total <= greatest:
            greatest = total
    return math.sqrt(greatest) * (step * step if scheme.moving else 1.0)


@outlined
def _iterate(
    rod: Tables,
    work: RodWorkspace,
    scheme: Scheme,
    factors: Array,
    state: Array,
    inputs: Array,
    step: float,
) -> bool:
    """Iterate on the unknowns, and return whether they converged."""
    newton, replaying = work.newton, scheme.corrections > 0
    count, flat = newton.stages.shape[1], newton.flat
    limit, before, rate = _MAX_TURN * scheme.radian, math.inf, 1.0
    for iteration in range(scheme.corrections if replaying else _ITERATIONS[int(scheme.moving)]):
        _place_stages(rod.blocks, newton, scheme, state, step)
        search = FROZEN if replaying else GUARDED if iteration else ANEW
        renew = not replaying and (iteration == 0 or not scheme.moving or iteration % 4 == 3)
        switch, abrupt = NONE, False
        for i in range(count):
            elapsed = _elapsed(scheme, i, step)
            found = _net_force(rod, work, scheme, state, inputs, i, elapsed, search)
            switch, abrupt = max(switch, found[0]), abrupt or found[1]
            if renew and i == (count - 1) // 2:
                mass, common = newton.matrices[MASS], newton.matrices[COMMON]
                linearize_backbone(rod.grid, rod.body, work.pose, newton.jacobians, mass, common)
        if not replaying and (renew or switch or abrupt or (rate > 0.3 and iteration > 1)):
            for i in range(count):
                _stage_stiffness(rod, work, scheme.relaxed, state, i, _elapsed(scheme, i, step))
            _factorize(rod.body, newton, scheme, step)
        solve(factors, flat[UPDATE])
        if replaying:
            add_scaled(flat[UNKNOWNS], flat[UPDATE], 1.0)
            continue
        change = _change(newton, scheme, step)
        if not change < math.inf:
            return False
        if iteration > 5:  # an iteration that swings back and forth is reined in
            reverses = inner_product(flat[UPDATE], flat[LAST_UPDATE]) < 0
            limit = 0.6 * min(limit, before) if reverses else 1.5 * limit
            limit = min(limit, _MAX_TURN * scheme.radian)
        add_scaled(flat[UNKNOWNS], flat[UPDATE], min(1.0, limit / change) if change > 0 else 1.0)
        copy(flat[LAST_UPDATE], flat[UPDATE])
        rate, before = change / before, change
        steady = iteration > 0 and switch == NONE and not abrupt and rate < 0.5
        error = change * rate / (1 - rate) if steady else change
        if error <= scheme.tolerance and switch != OVERRULED:
            return True
    return replaying


@outlined
def recall_tensions(rod: Tables, pull: Pull, state: Array, q: Array) -> None:
    """Prepare a step from the tensions that a state remembers, which were found at q."""
    grid, tensions = rod.grid, block(state, rod.blocks.tensions)
    if len(tensions):
        measure(grid.bend, grid.twist, rod.tendons, q, pull.turns[0], pull.strands[0])
        remember(rod.tendons, pull.strands[0], tensions, pull.unslipped)


@outlined
def _take_step(
    rod: Tables,
    work: RodWorkspace,
    scheme: Scheme,
    tape: Tape,
    entry: int,
    state: Array,
    inputs: Array,
    step: float,
) -> bool:
    """Advance all of a state but its inputs in place, unless the step fails to converge.

    The step is written to the tape if that has an ``entry``, or is read from there.
    """
    grid, _, tendons, elements, blocks = rod
    _, pull, newton = work
    stages, replaying, factors = newton.stages, scheme.corrections > 0, newton.factors
    count, q = stages.shape[1], block(state, blocks.coordinates)
    recall_tensions(rod, pull, state, q)
    fill(newton.flat[UNKNOWNS], 0.0)
    if replaying:
        factors = tape.factors[entry]
        copy(newton.flat[UNKNOWNS], tape.unknowns[entry])
        for i in range(count):
            copy(pull.modes[i], tape.modes[entry, i])
    if not _iterate(rod, work, scheme, factors, state, inputs, step):
        return False
    if not replaying and entry < len(tape.ends):
        copy(tape.unknowns[entry], newton.flat[UNKNOWNS])
        for i in range(count):
            copy(tape.modes[entry, i], pull.modes[i])
        for row in range(len(factors)):
            copy(tape.factors[entry, row], factors[row])
    _place_stages(rod.blocks, newton, scheme, state, step)
    tensions, last = block(state, blocks.tensions), count - 1
    if len(elements.entries) and not scheme.relaxed:
        motion = _motion(work, q, last, _elapsed(scheme, last, step))
        advance_elements(elements, state, newton.trials[last], motion, stages[UPDATE, last])
    copy(q, stages[COORDINATES, last])
    copy(block(state, blocks.rates), stages[RATES, last])
    if len(tensions):
        friction = 0.0 if scheme.relaxed else tendons.friction
        measure(grid.bend, grid.twist, tendons, q, pull.turns[last], pull.strands[last])
        find_tensions(tendons, pull, last, inputs, friction, FROZEN if replaying else ANEW)
        for k in range(len(tensions)):
            tensions[k] = pull.strands[last, k, TENSION]
    return True


@compiled
def run(
    rod: Tables,
    work: RodWorkspace,
    scheme: Scheme,
    tape: Tape,
    inputs: Array,
    rows: Array,
    states: Array,
) -> int:
    """Advance each member of a batch through rows of inputs.

    In motion a row's inputs are held. At rest they are approached along a straight line.

    Args:
        rod: The rod and its loads.
        work: Scratch.
        scheme: How to step.
        tape: Receives the steps if it has room for any, or gives them to ``scheme.corrections``.
        inputs: (batch, rows, tendons) in the drive's unit.
        rows: (rows, 2): each row's duration in s, and its number of steps.
        states: (batch, rows + 1, state): holds the starts, and receives the state after each row.

    Returns:
        The number of rows done in all, which is short if a step failed; or TAPE_FULL.
    """
    applied = work.pull.inputs
    for member in range(len(states)):
        entry = 0
        for row in range(len(rows)):
            state, goal = states[member, row + 1], inputs[member, row]
            copy(state, states[member, row])
            held = block(state, rod.blocks.inputs)
            done, usual = 0.0 if rows[row, 1] else 1.0, 1 / max(rows[row, 1], 1.0)
            share = usual
            while done < 1:
                end = 1.0 if done + share > 1 - 1e-9 else done + share
                if scheme.corrections:
                    end = tape.ends[entry]
                elif entry == len(tape.ends) > 0:
                    return TAPE_FULL
                for k in range(len(goal)):
                    applied[k] = goal[k] - (
                        0.0 if scheme.moving else (1 - end) * (goal[k] - held[k])
                    )
                step = (end - done) * rows[row, 0]
                if _take_step(rod, work, scheme, tape, entry, state, applied, step):
                    if entry < len(tape.ends):
                        tape.ends[entry] = end
                    done, entry, share = end, entry + 1, min(2 * share, usual)
                elif (share := share / 2) < _LEAST_SHARE * usual:
                    return member * len(rows) + row
            if rows[row, 1]:
                copy(held, goal)
    return len(states) * len(rows)


@compiled
def evaluate(
    rod: Tables, work: RodWorkspace, scheme: Scheme, start: Array, state: Array, elapsed: float
) -> None:
    """Leave the net force at ``state`` in the scratch, with its mass and its tangent stiffness.

    Tendons and elements come from ``start``, ``elapsed`` s before. The unknowns are accelerations.
    """
    blocks, newton = rod.blocks, work.newton
    recall_tensions(rod, work.pull, start, block(start, blocks.coordinates))
    copy(newton.stages[COORDINATES, 0], block(state, blocks.coordinates))
    copy(newton.stages[RATES, 0], block(state, blocks.rates))
    _net_force(rod, work, scheme, start, block(state, blocks.inputs), 0, elapsed, ANEW)
    mass, common = newton.matrices[MASS], newton.matrices[COMMON]
    linearize_backbone(rod.grid, rod.body, work.pose, newton.jacobians, mass, common)
    _stage_stiffness(rod, work, scheme.relaxed, start, 0, elapsed)
