"""What a planner asks of a model: rollouts, inputs for a target, loaded shapes and impacts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.actuated import last_inputs, steady_gain, steady_tendon_inputs
from softbot_models.backbone.dynamics.base import Mechanics
from softbot_models.backbone.model import MAX_PAYLOAD, BackboneModel
from softbot_models.backbone.planning.inverse_statics import (
    found_rest,
    inputs_for_tip,
    tip_jacobian,
)
from softbot_models.backbone.readout.base import POINTS
from softbot_models.common import Array, InputError
from softbot_models.contact import forces
from softbot_models.rod import Arm, Rod, Wrench
from softbot_models.rod.elements import Plate
from softbot_models.rod.encounter import Encounter, encounter
from softbot_models.rod.loaded_shape import LoadedShape, loaded_shape
from softbot_models.values import array, instance, listed, number, vector

MAX_STEPS = 10_000
MAX_CANDIDATE_STEPS = 250_000
MAX_POINTS = 1_000_000  # in one answer
_CHUNK = 256  # candidates; their features then stay in the processor's cache
MAX_WRENCHES = 1000
IMPACT_DURATION = 0.4  # s
FRICTION_LEFT_OUT = "friction is left out, since there is no state to start from"
_OUTSIDE = "inputs or state lie outside the model's range, so the answer is an extrapolation"


class Trajectories(NamedTuple):
    """The result of ``predict_trajectory``."""

    positions: Array  # (candidates, steps, points, 3) m, after each step
    final_states: Array  # (candidates, state)
    in_range: Array  # (candidates,) bool


class Solution(NamedTuple):
    """The result of ``solve_tensions``."""

    tensions: Array  # N
    tip: Array  # m, at rest under them
    distance: float  # m to the target


class Linearization(NamedTuple):
    """x[k+1] = a x[k] + b u[k] + state_offset, and the tip y[k] = c x[k] + output_offset."""

    a: Array
    b: Array
    c: Array
    state_offset: Array
    output_offset: Array
    time_step: float


def rest_state(model: BackboneModel, tensions: Sequence[float] | Array) -> Array:
    """Return the model's state at rest under these tensions, as it would be without friction."""
    inputs = one_row(instance("model", model, BackboneModel), tensions)
    return found_rest(model.system, inputs[0])


def predict_trajectory(
    model: BackboneModel, state: Array, tensions: Array, tip_only: bool = False
) -> Trajectories:
    """Roll out tensions (candidates, steps, tendons), each row held for one model step."""
    state, tensions = checked_state(model, state), array("tensions", tensions, finite=False)
    model = model.for_state(state)
    if tensions.ndim != 3 or not tensions.size:
        raise InputError("tensions must be candidates x steps x tendons, with at least one of each")
    candidates, steps = tensions.shape[:2]
    points = 1 if tip_only else model.readout.point_count
    most_steps = MAX_CANDIDATE_STEPS // model.system.relative_cost
    if steps > MAX_STEPS or candidates * steps > min(most_steps, MAX_POINTS // points):
        raise InputError(
            f"{candidates:,} candidates of {steps:,} steps and {points} points are over the limits:"
            f" {MAX_STEPS:,} steps, {most_steps:,} in all candidates, {MAX_POINTS:,}"
            " points in all"
        )
    model.check_inputs(tensions[0, 0])
    least, most = model.input_limits()
    flat = tensions.reshape(candidates, -1)
    allowed: Array = (flat >= np.tile(least, steps)) & (flat <= np.tile(most, steps))
    in_range = np.all(allowed, axis=1)
    if not in_range.all():
        model.check_inputs(tensions)
    readout, final = model.readout, np.empty((candidates, len(state)))
    positions = np.empty((candidates, steps, points, 3))
    chunk = _CHUNK // model.system.relative_cost
    for first in range(0, candidates, chunk):
        rows, count = slice(first, first + chunk), min(chunk, candidates - first)
        shapes = np.moveaxis(np.empty((readout.size, steps, count)), 0, -1)  # laid out as a walk's
        inside = np.empty((steps, count), dtype=bool)
        walk = model.system.walk(state, tensions.swapaxes(0, 1)[:, rows if candidates > 1 else 0])
        for step, (states, within) in enumerate(walk):
            shapes[step], inside[step] = states[..., : readout.size], within
        final[rows] = states
        in_range[rows] &= inside.all(axis=0)
        seen = readout.tip(shapes)[:, :, None] if tip_only else readout.positions(shapes)
        positions[rows] = seen.swapaxes(0, 1)
    return Trajectories(positions, final, in_range)


def solve_tensions(
    model: BackboneModel,
    target: Sequence[float] | Array,
    min_tensions: Sequence[float] | Array | float | None = None,
    max_tensions: Sequence[float] | Array | float | None = None,
    state: Array | None = None,
    present: Sequence[float] | Array | None = None,
) -> Solution:
    """Return the tensions within the limits that bring the tip, at rest, nearest to a target.

    Of several that do, it takes those nearest to ``min_tensions``, the pretension. The limits
    default to the model's range, and cannot go beyond it.

    For a motor drive, the limits and the answer are pulls in m. It takes those nearest to the
    present ones that leave no tendon slack and none over its ``max_tension``, if the limits allow
    that. An arm that already rests at the target keeps its pulls. A model from data alone counts as
    motor-driven if its inputs go well below zero. Behind an actuator, they are its inputs.

    Args:
        model: The arm's model.
        target: (3,) in m, in the frame of the model's shapes.
        min_tensions: One for all or (inputs,), in the model's unit.
        max_tensions: The same.
        state: Where the arm starts. With it, the answer allows for its drifted zeros, and for
            friction and backlash on a slow, even ramp from its inputs. Without it, these are left
            out.
        present: (inputs,), a motor drive's present inputs. By default the state's, and if it holds
            none, or without a state, zero. A drive by tension ignores them.
    """
    instance("model", model, BackboneModel)
    state = None if state is None else checked_state(model, state)
    model = model if state is None else model.for_state(state)
    goal = np.array(vector("target", target, 3))
    if np.abs(goal).max() > 1e4:
        raise InputError(f"the target {goal.tolist()} is not in metres")
    low = np.maximum(_limit(model, "min_tensions", min_tensions, 0), model.input_range[0])
    high = np.minimum(_limit(model, "max_tensions", max_tensions, 1), model.input_range[1])
    if np.any(low > high):
        raise InputError(
            "no tensions lie between min_tensions and max_tensions within the model's range, "
            f"{model.input_range[0].tolist()} to {model.input_range[1].tolist()}"
        )
    near = None if present is None else one_row(model, present)[0]
    if not motor_driven(model):
        near = None
    elif near is None:
        near = np.zeros(0) if state is None else last_inputs(model.system, state)
        near = near if near.size else np.zeros(model.input_count)
    inputs, rest = inputs_for_tip(model, goal, np.array([low, high]), state, near)
    tip = model.readout.tip(rest)
    return Solution(inputs, tip, float(np.linalg.norm(tip - goal)))


def linearize(
    model: BackboneModel, state: Array, tensions: Sequence[float] | Array
) -> Linearization:
    """Return the linear model that is exact at this state and these tensions."""
    state, inputs = checked_state(model, state), one_row(model, tensions)
    model = model.for_state(state)
    a, b = np.hsplit(model.system.jacobians(state[None], inputs)[0], [len(state)])
    c = tip_jacobian(model.readout, state)
    after = model.system.step(state, inputs[0])[0]
    offsets = after - a @ state - b @ inputs[0], model.readout.tip(state) - c @ state
    return Linearization(a, b, c, *offsets, model.time_step)


def motor_driven(model: BackboneModel) -> bool:
    """Return whether the inputs are motors' positions. No tension goes well below zero."""
    low, high = model.input_range
    return model.motor_driven if model.mechanics else bool(np.all(low < -0.1 * (high - low)))


def input_unit(model: BackboneModel) -> str:
    """Return the inputs' unit for people, as ``Arm.input_unit`` does; empty without an arm."""
    if model.mechanics is None:
        return ""
    gains = np.abs(steady_gain(model.system, model.input_range.mean(axis=0))).max(axis=0)
    return (
        model.mechanics.arm.input_unit
        if np.all(np.abs(np.log10(gains + 1e-30)) <= 1)
        else "motor units"
    )


def _limit(
    model: BackboneModel, name: str, given: Sequence[float] | Array | float | None, side: int
) -> Array:
    values = array(name, model.input_range[side] if given is None else given).ravel()
    if len(values) not in (1, model.input_count):
        raise InputError(f"{name} needs one value or {model.input_count}, got {len(values)}")
    return values


def one_row(model: BackboneModel, tensions: Sequence[float] | Array) -> Array:
    """Return checked inputs as (1, inputs)."""
    return model.check_inputs(array("tensions", tensions, finite=False).reshape(1, -1))


def checked_state(model: BackboneModel, state: Array) -> Array:
    """Return a copy of one state of the model, or say what is wrong with it."""
    instance("model", model, BackboneModel)
    state = array("state", state, finite=False)
    if state.shape != (model.system.state_size,):
        raise InputError(
            f"the model's state has {model.system.state_size} values, got {state.size}"
        )
    if not np.abs(state).max() < 1e12:
        raise InputError("the state is not finite, or far too large")
    return state


def predict_loaded_shape(
    model: BackboneModel | Arm,
    tensions: Sequence[float] | Array,
    payload: float = 0.0,
    wrenches: Sequence[Wrench] = (),
    state: Array | None = None,
) -> LoadedShape:
    """Return the arm at rest under inputs and outside loads, with the tip's compliance.

    Args:
        model: A model with an arm, or an arm's description alone.
        tensions: (inputs,) in N; with a motor drive, the pulls in m, or in the motors' own unit.
        payload: In kg at the tip, beyond the arm's and the state's.
        wrenches: Forces and moments that keep their direction in the base frame.
        state: Of the model, from which the arm creeps to its rest. Friction counts from there.
            Without it the arm starts unloaded, and friction is left out.
    """
    if isinstance(model, Arm):
        if state is not None:
            raise InputError("a state belongs to a model, and this is an arm's description")
        rod, notes = Rod(model), list[str]()
        inputs = rod.check_tensions(array("tensions", tensions, (None,), finite=False))
        inputs = rod.steady_inputs(inputs)
        start = rod.layout.still(rod.rest_shape, inputs)
    else:
        check_has_arm(instance("model", model, BackboneModel))
        state = None if state is None else checked_state(model, state)
        rod, start, inputs, notes = _rod_of(model, state, one_row(model, tensions)[0])
    if rod.arm.friction and state is None:
        rod, notes = (
            rod.varied(replace(rod.arm, friction=0.0), rod.learnt),
            [*notes, FRICTION_LEFT_OUT],
        )
    loads = listed("wrenches", wrenches, Wrench)
    if len(loads) > MAX_WRENCHES:
        raise InputError(f"{len(loads):,} wrenches are over the limit of {MAX_WRENCHES:,}")
    for each in loads:
        number("a wrench's arc_length", each.arc_length, most=rod.length * (1 + 1e-9))
        number("a wrench's force or moment", np.abs([each.force, each.moment]).max(), most=1e9)
    loads = [replace(each, arc_length=min(each.arc_length, rod.length)) for each in loads]
    if mass := number("payload", payload, least=0, most=MAX_PAYLOAD):
        loads.append(Wrench(rod.length, [mass * each for each in rod.arm.gravity]))
    places = np.linspace(0, rod.length, POINTS)
    shape = loaded_shape(rod, start[: rod.layout.size], inputs, loads, places)
    return shape._replace(notes=(*shape.notes, *notes))


def simulate_impact(
    model: BackboneModel,
    state: Array,
    plate_pose: Sequence[float] | Array,
    stiffness: float,
    tensions: Sequence[float] | Array | None = None,
    *,
    touching: bool = False,
    carrier_mass: float = 0.0,
    carrier_speed: float = 0.0,
    drive_force: float = 0.0,
    duration: float = IMPACT_DURATION,
) -> Encounter:
    """Return the force on a plate over time, as the arm runs on from a state with held inputs.

    The arm first moves freely until it reaches the plate. A plate that the backbone is already
    inside is moved back until it just touches. An actuator is taken to come to rest at once.

    Args:
        model: A model with an arm.
        state: Of the model.
        plate_pose: x, y, z in m and a quaternion x, y, z, w in the base frame, whose z axis is the
            plate's normal. The free side is the base's.
        stiffness: Of the plate, in N/m.
        tensions: (inputs,), in the model's unit; by default the state's.
        touching: Move the plate along its normal until it just touches the arm.
        carrier_mass: In kg, of a carrier that slides the base along the normal; 0 for a fixed base.
        carrier_speed: In m/s, towards the plate.
        drive_force: In N. With up to this force the carrier tries to keep its speed.
        duration: In s, from the first contact on.
    """
    state = checked_state(model, state)
    check_has_arm(model)
    inputs = one_row(model, last_inputs(model.system, state) if tensions is None else tensions)
    normal, offset = forces.PlateFace.from_pose(vector("plate_pose", plate_pose), np.zeros(3))
    mass = number("carrier_mass", carrier_mass, least=0, most=1e6)
    plate = Plate(normal.tolist(), offset, number("stiffness", stiffness, above=0, most=1e9), mass)
    speed = number("carrier_speed", carrier_speed, least=-100, most=100)
    drive = number("drive_force", drive_force, least=0, most=1e9)
    if (speed or drive) and not mass:
        raise InputError("carrier_speed and drive_force need a carrier_mass")
    duration = number("duration", duration, above=0, most=10)
    rod, start, held, notes = _rod_of(model, state, inputs[0])
    instance("touching", touching, bool)
    result = encounter(rod, start, held, plate, touching, speed, drive, duration)
    return result._replace(notes=(*result.notes, *notes))


def _rod_of(
    model: BackboneModel, state: Array | None, inputs: Array
) -> tuple[Rod, Array, Array, list[str]]:
    """Return the model's rod, its state and its tendons' inputs, with a note if out of range."""
    least, most = model.input_limits()
    inside = np.all((inputs >= least) & (inputs <= most))
    if state is not None:
        model = model.for_state(state)
        inside &= model.system.in_range(state[None], inputs[None])[0]
    held = steady_tendon_inputs(model.system, inputs, state)
    return *described_rod(model, state, inputs), held, [] if inside else [_OUTSIDE]


def check_has_arm(model: BackboneModel) -> Mechanics:
    """Return the model's mechanics, or refuse one that was fitted from data alone."""
    if model.mechanics is None:
        raise InputError(
            "a model fitted from data alone knows no stiffness and no mass; fit one with --arm"
        )
    return model.mechanics


def described_rod(model: BackboneModel, state: Array | None, inputs: Array) -> tuple[Rod, Array]:
    """Return the model's rod under held inputs, and the state, or else its rest, in its layout."""
    mechanics, rest = check_has_arm(model), partial(found_rest, model.system, inputs)
    return mechanics.described_rod(rest() if state is None else state, rest)
