"""The rod at rest under outside loads, with its compliance and whether they buckle it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from softbot_models.common import Array, InputError
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.loads import Wrench
from softbot_models.rod.mechanics import Rod
from softbot_models.rod.refinement import carried_over

_MAX_BREAKS = 6  # the strongest wrenches end an element; the others act inside one
_MAX_COORDINATES = 260
_MORE_SHAPES = (0, 2, 4, 7, 10)
_RESOLVED = 1e-4  # of the length: how far a finer mesh may still move a point
_STAGES = 8  # in which a load is raised against friction, or where it fails at once
_UNSTABLE = -1e-3  # of the elastic stiffness
_NUDGE = 0.1  # rad, off an unstable rest


class LoadedShape(NamedTuple):
    """The result of ``predict_loaded_shape``. Vectors are in the base frame."""

    arc_lengths: Array  # (points,) in m, base to tip
    positions: Array  # (points, 3) in m
    orientations: Array  # (points, 4) as x, y, z, w
    tip_compliance: Array  # (3, 3) in m/N, with the inputs held and the tendons free to slide
    buckled: bool  # whether the load buckles the arm, so that this rest is one of several
    notes: tuple[str, ...]  # what a user should know of this answer


def loaded_shape(
    rod: Rod, state: Array, inputs: Array, wrenches: Sequence[Wrench], arc_lengths: Array
) -> LoadedShape:
    """Solve K (q - q_rest) = weight + tendons + sum of J' wrench, on ever finer meshes.

    The compliance is J K_t^-1 J', with the tangent stiffness K_t and the tip's Jacobian J.

    Args:
        rod: Of one arm, without wrenches of its own.
        state: (rod.layout.size,), from which the arm creeps to its rest.
        inputs: (tendons,) in the drive's unit.
        wrenches: They keep their direction in the base frame.
        arc_lengths: (points,) in m, at which to give the shape. The last is the tip.
    """
    ranked = sorted(wrenches, key=_greatest_moment, reverse=True)
    breaks = [Wrench(place) for place in dict.fromkeys(each.arc_length for each in ranked)]
    unloaded = _creep(rod, state, inputs)
    positions, change = np.empty((0, 3)), np.inf
    for more in _MORE_SHAPES:
        finer = Rod(rod.arm, breaks[:_MAX_BREAKS], min(rod.shapes + more, 40))
        if more and finer.size > _MAX_COORDINATES:
            break
        fine, origin = carried_over(rod, unloaded, finer)
        loaded = _loaded(fine, wrenches)
        rest, fell = _stable(loaded, _rest(fine, origin, wrenches))
        stations, q, before = fine.stations(arc_lengths), rest[fine.layout.coordinates], positions
        positions = fine.points(stations, q, inputs, np.zeros(3))
        share = _buckling_share(fine, loaded, origin)
        if more:
            change = _distance(before, positions, either_way=fell)
        if change < _RESOLVED * rod.length or not (wrenches or fell):
            change = 0.0
            break
    lever = stations.jacobians(q)[0][-1]
    compliance = lever @ np.linalg.lstsq(loaded.terms(rest).stiffness, lever.T, rcond=None)[0]
    notes, buckled = [], bool(fell or share < 1)
    if buckled:
        cause = f"from about {100 * share:.3g} % of this load" if 0 < share < 1 else "in this pose"
        notes.append(f"the arm buckles {cause}, so this rest is one of several")
    if 10 * _RESOLVED * rod.length < change < np.inf:
        notes.append(
            f"the last refinement of the mesh still moved the arm by {1e3 * change:.2g} mm"
        )
    turns = stations.shape(q, 0 * q)[1].copy()
    return LoadedShape(arc_lengths.copy(), positions, turns, compliance, buckled, tuple(notes))


def _greatest_moment(wrench: Wrench) -> float:
    return float(np.linalg.norm(wrench.moment) + wrench.arc_length * np.linalg.norm(wrench.force))


def _distance(first: Array, second: Array, either_way: bool) -> float:
    """Return how far two shapes are apart. A column may fall to any side of its base's axis."""
    if either_way:
        first, second = (np.c_[np.hypot(*each.T[:2]), each[:, 2]] for each in (first, second))
    return float(np.linalg.norm(first - second, axis=1).max())


def _loaded(rod: Rod, wrenches: Sequence[Wrench], share: float = 1.0) -> Rod:
    """Return the rod with a share of the wrenches, on the same mesh."""
    loaded = copy.copy(rod)
    if wrenches:
        loaded.body = rod.body._replace(dead=share * rod.dead_loads(wrenches))
    return loaded


def _creep(rod: Rod, state: Array, inputs: Array | None = None) -> Array:
    """Return the rest that a state creeps to, by default under its own inputs."""
    integrator = Integrator(rod, 1.0, 1)
    inputs = state[rod.layout.inputs] if inputs is None else inputs
    if rod.arm.hysteretic:
        return integrator.settle(state, inputs[None])[0]
    return integrator.rest(inputs, state[rod.layout.coordinates])


def _rest(rod: Rod, state: Array, wrenches: Sequence[Wrench]) -> Array:
    """Return the rest under the whole load at once; with friction or failing that, in stages."""
    if not rod.arm.hysteretic:
        with contextlib.suppress(InputError):
            return _creep(_loaded(rod, wrenches), state)
    for stage in range(_STAGES):
        try:
            state = _creep(_loaded(rod, wrenches, (stage + 1) / _STAGES), state)
        except InputError:
            raise InputError(
                f"the arm finds no rest under {100 * (stage + 1) / _STAGES:.0f} % of this load;"
                " check its units. A great moment can also keep an arm whirling"
            ) from None
    return state


def _stable(rod: Rod, rest: Array) -> tuple[Array, bool]:
    """Return the rest, or the one that the rod falls to from it; and whether it fell."""
    gains, modes = scipy.linalg.eig(rod.terms(rest, rest).stiffness, rod.elastic_stiffness)
    gains = np.where(np.abs(gains.imag) < -_UNSTABLE, gains.real, np.inf)
    if gains.min() > _UNSTABLE:
        return rest, False
    mode, nudged = modes[:, gains.argmin()].real, rest.copy()
    mode *= np.sign(mode[np.abs(mode).argmax()]) / np.linalg.norm(mode)
    nudged[rod.layout.coordinates] += _NUDGE * mode / np.sqrt(rod.length)
    try:
        return _creep(rod, nudged), True
    except InputError:
        raise InputError("this load buckles the arm, which then finds no rest") from None


def _buckling_share(rod: Rod, loaded: Rod, unloaded: Array) -> float:
    """Return the least s at which K_t + s K_load is singular in bending, at the unloaded rest."""
    bending = np.ix_(*[np.flatnonzero(rod.mesh.axis < 2)] * 2)
    before, after = (each.terms(unloaded).stiffness[bending] for each in (rod, loaded))
    losses = scipy.linalg.eigvals(before - after, before)
    greatest = losses.real[np.abs(losses.imag) < -_UNSTABLE].max(initial=0.0)
    return 1 / greatest if greatest > 0 else np.inf
