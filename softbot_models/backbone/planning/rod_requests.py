"""The planning calls that the rod behind a model answers: loaded shapes and impacts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from softbot_models.backbone.dynamics.actuated import last_inputs, steady_tendon_inputs
from softbot_models.backbone.dynamics.base import Mechanics
from softbot_models.backbone.model import MAX_PAYLOAD, BackboneModel
from softbot_models.backbone.planning.inverse_statics import found_rest
from softbot_models.backbone.planning.request_checks import checked_state, one_row
from softbot_models.backbone.readout.base import POINTS
from softbot_models.common import Array, InputError
from softbot_models.contact import forces
from softbot_models.rod import Arm, Rod, Wrench
from softbot_models.rod.encounter import Encounter, encounter
from softbot_models.rod.loaded_shape import LoadedShape, loaded_shape
from softbot_models.rod.loads import Plate
from softbot_models.values import array, instance, listed, number, vector

MAX_WRENCHES = 1000
IMPACT_DURATION = 0.4  # s
FRICTION_LEFT_OUT = "friction is left out, since there is no state to start from"
_OUTSIDE = "inputs or state lie outside the model's range, so the answer is an extrapolation"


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
        tensions: (tendons,) in N; with a motor drive, the pulls in m.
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
        tensions: (tendons,) in N, or a motor drive's pulls in m; by default the state's.
        touching: Move the plate along its normal until it just touches the arm.
        carrier_mass: In kg, of a carrier that slides the base along the normal; 0 for a fixed base.
        carrier_speed: In m/s, towards the plate.
        drive_force: In N. With up to this force the carrier tries to keep its speed.
        duration: In s, from the first contact on.
    """
    state = checked_state(model, state)
    check_has_arm(model)
    inputs = one_row(model, last_inputs(model.system, state) if tensions is None else tensions)
    normal, offset = forces.Plate.from_pose(vector("plate_pose", plate_pose), np.zeros(3))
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
    held = steady_tendon_inputs(model.system, inputs)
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
