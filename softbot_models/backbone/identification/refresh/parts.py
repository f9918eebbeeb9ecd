"""Taking a fitted model apart, and putting it together with another arm, drive or operator."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from softbot_models.actuators import Actuator, Chain
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.backbone.dynamics.learnt import LearntDynamics
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.dynamics.play import PlayDynamics
from softbot_models.backbone.dynamics.rod_states import RodStates
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.identification.calibration.unknowns import whole_drive
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.koopman.system import LiftedSystem
from softbot_models.rod import Arm, arm_actuator, plain_arm


def core_of(model: BackboneModel) -> Dynamics:
    """Return the dynamics behind a model's actuator."""
    return model.system.core if isinstance(model.system, ActuatedDynamics) else model.system


def described_arm(model: BackboneModel) -> Arm:
    """Return the arm of a model with ``mechanics``. Unlike theirs, it has its motors."""
    assert model.arm is not None
    return model.arm


def further_actuator(model: BackboneModel) -> Actuator | None:
    """Return what lies between a model's inputs and its arm's motors. It undoes ``whole_drive``."""
    drive = _actuator(model)
    if model.mechanics is None or (motors := arm_actuator(described_arm(model))) is None:
        return drive
    assert isinstance(drive, Chain)
    return drive.stages[0] if len(drive.stages) > len(motors.stages) else None


def without_correction(model: BackboneModel) -> BackboneModel:
    """Return a model with the same free runs, and none of the states that markers correct."""
    core: Dynamics = core_of(model)
    if isinstance(core, LearntDynamics):
        core = replace(core, known=_unforced(core.known))
    elif isinstance(core, RodStates):
        core = _unforced(core)
    elif model.mechanics:
        raise InputError(
            "this model has format 1, which keeps no rod that could be adjusted. Fit it anew with"
            " --arm; if only the cameras moved, `softbot align` will do"
        )
    elif model.errors:
        core = _shortened(core, core.state_size - len(model.errors.transition))
    return replace(model, system=_behind(_actuator(model), core, model.time_step), errors=None)


def rebuilt(model: BackboneModel, arm: Arm | None, actuator: Actuator | None) -> BackboneModel:
    """Return a model ``without_correction`` with other values of its arm and further actuator."""
    core = core_of(model)
    if arm and isinstance(core, LearntDynamics):
        core = replace(core, known=_with_arm(core.known, plain_arm(arm)))
    elif arm and isinstance(core, RodStates):
        core = _with_arm(core, plain_arm(arm))
    drive = whole_drive(actuator, arm) if arm else actuator
    return replace(model, system=_behind(drive, core, model.time_step), arm=arm)


def lifted_of(core: Dynamics) -> LiftedDynamics:
    """Return the operator and the lift of dynamics from data alone."""
    return core.lifted if isinstance(core, PlayDynamics) else LiftedDynamics.of(core)


def with_marker_weights(model: BackboneModel, change: Array) -> BackboneModel:
    """Return a model from data alone whose next markers gain change (3 markers, F) Theta, in m."""
    core = core_of(model)
    operator = lifted_of(core).operator.copy()
    operator[: 2 * len(change)] += np.vstack([change, change / model.time_step])
    lifted = LiftedDynamics(operator, lifted_of(core).lift)
    if isinstance(core, PlayDynamics):
        core = PlayDynamics(lifted, core.arguments, core.radii, core.plays, core.hidden)
        return replace(model, system=model.system.with_core(core))
    return replace(model, system=model.system.with_core(lifted))


def with_slipped_markers(model: BackboneModel, slips: Array) -> BackboneModel:
    """Return the model whose markers are its read-out's ``slipped_markers``."""
    if model.mechanics:
        return replace(model, capture=replace(model.capture, offsets=model.capture.offsets + slips))
    lift = lifted_of(core_of(model)).lift
    change = np.zeros((slips.size, lift.size))
    change[:, lift.projection.shape[1] - 1] = slips.ravel()
    return with_marker_weights(model, change)


def _actuator(model: BackboneModel) -> Actuator | None:
    return model.system.actuator if isinstance(model.system, ActuatedDynamics) else None


def _behind(drive: Actuator | None, core: Dynamics, step: float) -> Dynamics:
    return ActuatedDynamics(core, drive, step) if drive else core


def _unforced(known: RodStates) -> RodStates:
    return replace(known, unknown_forces=None, force_fade=0.0, load_points=0)


def _shortened(core: Dynamics, size: int) -> Dynamics:
    """Return dynamics from data alone with their first states only. It undoes ``extended``."""
    lifted, dropped = lifted_of(core), np.s_[size : core.state_size]
    lift = replace(lifted.lift, projection=np.delete(lifted.lift.projection, dropped, axis=1))
    short = LiftedSystem(np.delete(lifted.operator[:size], dropped, axis=1), lift)
    if not isinstance(core, PlayDynamics):
        return LiftedDynamics.of(short)
    arguments, hidden = (np.delete(each, dropped, axis=1) for each in (core.arguments, core.hidden))
    return PlayDynamics(short, arguments, core.radii, core.plays, hidden)


def _with_arm(known: RodStates, arm: Arm) -> RodStates:
    """Return the dynamics of a plain arm of the same masses.

    A split's generator gains the change of the rod's linear force, and so keeps its mean inertia.
    """
    changed = known if arm == known.arm else replace(known, arm=arm)
    if changed is known or not isinstance(changed, SplitDynamics):
        return changed
    size, modes, generator = known.rod.size, changed.passive.modes, changed.passive.generator.copy()
    force = modes.T @ (changed.rod.body.linear - known.rod.body.linear)
    generator[1 + size : -size, :-size] += np.column_stack(
        [force[:, -1], force[:, :size] @ modes, force[:, size : 2 * size] @ modes]
    )
    return replace(changed, passive=replace(changed.passive, generator=generator))
