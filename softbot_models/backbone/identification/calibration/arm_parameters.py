"""What a calibration may change in an arm's description, by the paths of the arm file."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from softbot_models.parameters import Parameter, components, declared, with_values
from softbot_models.rod import Arm, Rod, plain_arm
from softbot_models.rod.parts import BOUNDS

LEAST_FRICTION = 0.002  # less counts as none
MISALIGNMENT = 0.03  # rad by which a base is off the way that it was meant to be mounted
_UNSEEN_BEND = 0.03  # rad from base to tip, by which a backbone that looks straight is bent
_FIRST_FRICTION = 0.06  # where the search starts, if the drawing gives none
_FIRST_COMPRESSION = 0.3
_UNKNOWN_GRAVITY = 6.0  # m/s^2 on each axis, if the drawing gives none
_VISIBLE_STRAIN = 0.002
_LEAST_SIZE = 1e-9


@dataclass(frozen=True)
class Scope:
    """What a calibration looks for, beyond the values that every arm has."""

    faults: bool = False  # those of hardware: the motors' values, their drift, and the material's
    servo: bool = True  # whether the inputs may be commands, which a servo follows
    weighed: bool = False  # whether known payloads show the scale of forces, in the masses' stead
    zeros: tuple[tuple[int, ...], ...] = ()  # groups of inputs, each with a zero that is in doubt
    gains: tuple[tuple[int, ...], ...] = ()  # and likewise with a scale
    cameras: bool = True  # whether markers show where the backbone is


BARE = Scope()


def arm_parameters(start: Arm, drawing: Arm, scope: Scope) -> Iterator[Parameter]:
    """Yield the parameters, with priors for a built arm's usual departures from its drawing.

    If they were always fitted, the optional ones would soak up noise and forces that the rod lacks.

    Args:
        start: From ``starting_arm``.
        drawing: The arm as it was described.
        scope: What else the calibration looks for.
    """
    for index, section in enumerate(start.sections):
        # To IMUs a bend at rest is a tilt of the base and of their mountings, which is likelier.
        bend = 0.1 / section.length if scope.cameras else _UNSEEN_BEND / start.length
        own = [
            Parameter("youngs_modulus", 0.3, True, unit="Pa", along=("shear_modulus",)),
            Parameter("shear_modulus", 0.25, True, unit="Pa"),
            Parameter("mass", 0.5 if scope.weighed else 0.05, True, unit="kg"),
            *components("rest_curvature", 2, bend, "rad/m"),
        ]
        if section.end_radius is not None:
            wall = 1 - section.inner_radius / section.end_radius
            own.append(Parameter("end_radius", 0.12 * wall, True, unit="m"))
        if section.damping is not None:
            own.append(Parameter("damping", 0.8, True, unit="N m^2 s"))
        yield from (parameter.below(f"sections[{index}]") for parameter in own)
    if start.sections[0].damping is None:
        yield Parameter("damping", 0.8, True, unit="N m^2 s")
    yield Parameter("drag", 0.8, True, unit="kg/m^2")
    yield Parameter("payload", 0.15 * (start.mass + start.payload), unit="kg")
    as_drawn = start.gravity == drawing.gravity
    # Gravity along the arm stiffens it, so a wide prior would let it stand in for other faults.
    tilt = MISALIGNMENT if as_drawn and scope.faults else 0.15
    spread = tilt * math.hypot(*start.gravity) or _UNKNOWN_GRAVITY
    yield from components("gravity", 3, spread, "m/s^2", "gravity" * as_drawn)
    optional = "" if drawing.friction else "friction"
    yield Parameter("friction", 0.15, least=LEAST_FRICTION / 2, optional=optional)
    if _may_compress(start):
        yield Parameter("compression", 0.5, least=0.0, optional="compression")
    if scope.faults and start.motor_driven:
        yield from _of_all_tendons(start)
    for index, tendon in enumerate(start.tendons):
        converges = tendon.end_offset is not None
        own = [
            Parameter("offset", 0.08, True, unit="m", along=("end_offset",) * converges),
            Parameter("angle_deg", 5.0, unit="deg"),
            Parameter("stiffness", 0.8, True, unit="N/m"),
        ]
        if converges and tendon.offset:
            own.append(Parameter("end_offset", 0.15 * tendon.offset, least=0.0, unit="m"))
        if start.motor_driven and tendon.offset:
            own.append(Parameter("pull_offset", 0.15 * tendon.offset, unit="m"))
        yield from (parameter.below(f"tendons[{index}]") for parameter in own)
    for index, element in enumerate(start.elements):
        earlier = sum(other.key == element.key for other in start.elements[:index])
        for parameter in declared(element, f"{element.key}[{earlier}]"):
            # An element of no size is left out of the rod, which a descent must not do midway.
            yield replace(parameter, least=parameter.least or _LEAST_SIZE)


def _of_all_tendons(arm: Arm) -> Iterator[Parameter]:
    """Yield what is wrong with all tendons alike if a pulley, a cable or a preload was guessed."""
    offset = max(tendon.offset for tendon in arm.tendons)
    for kind, keys in (
        (Parameter("offset", 0.2, True, unit="m"), ("offset", "end_offset")),
        (Parameter("stiffness", 0.8, True, unit="N/m"), ("stiffness",)),
        (Parameter("pull_offset", 0.15 * offset, unit="m"), ("pull_offset",)),
    ):
        first, *others = (
            f"tendons[{index}].{key}"
            for index, tendon in enumerate(arm.tendons)
            for key in keys
            if getattr(tendon, key) is not None
        )
        yield replace(kind, path=first, along=tuple(others))


def attribute_path(arm: Arm, path: str) -> str:
    """Return a path of the arm file as one from the ``Arm``, which has all elements in one list."""
    key, _, rest = path.partition("[")
    if places := [index for index, element in enumerate(arm.elements) if element.key == key]:
        index, _, rest = rest.partition("]")
        return f"elements[{places[int(index)]}]{rest}"
    return path


def starting_arm(guess: Arm) -> Arm:
    """Return an arm with the losses that a real one has, since a logarithm cannot leave zero."""
    rate = Rod(plain_arm(guess), shapes=3).modes()[0][0]
    mean_stiffness = guess.profile(guess.even_arc_lengths(20)).bending_stiffness.mean()
    lossy = replace(
        guess,
        damping=guess.damping or 0.04 * mean_stiffness / rate,
        drag=guess.drag or 0.02 * guess.mass / guess.length**2,
        friction=guess.friction or _FIRST_FRICTION,
        compression=guess.compression or _FIRST_COMPRESSION * _may_compress(guess),
    )
    return stated(lossy)


def stated(arm: Arm) -> Arm:
    """Return the same arm, with a number at each path that its file may leave to a default."""
    values = {f"tendons[{i}].stiffness": value for i, value in enumerate(arm.tendon_stiffnesses)}
    for index, section in enumerate(arm.sections):
        if section.damping is None and len(arm.sections) > 1:
            values[f"sections[{index}].damping"] = arm.damping
    return with_values(arm, values)


def changed_arm(
    start: Arm, drawing: Arm, changes: Mapping[str, float], pinned: Mapping[str, float]
) -> Arm:
    """Return ``start`` with new values at these paths, as far as they are physical.

    Gravity keeps its size, if it has one. A payload below zero means a lighter backbone. The
    ``pinned`` values stand whatever else changes.
    """
    values: dict[str, float | None] = dict(changes)
    if (payload := changes.get("payload", 0.0)) < 0:
        values["payload"] = 0.0
        for index, section in enumerate(start.sections):
            path = f"sections[{index}].mass"
            values[path] = changes.get(path, section.mass) * math.exp(4 * payload / start.mass)
    gravity = {
        f"gravity[{i}]": changes.get(f"gravity[{i}]", g) for i, g in enumerate(start.gravity)
    }
    if any(start.gravity):
        factor = math.hypot(*start.gravity) / math.hypot(*gravity.values())
        values.update({path: factor * value for path, value in gravity.items()})
    values["friction"] = min(changes.get("friction", start.friction), BOUNDS["friction"][1])
    if not (values["friction"] or start.motor_driven):  # a tendon's stretch then has no effect
        values.update(
            {f"tendons[{i}].stiffness": t.stiffness for i, t in enumerate(drawing.tendons)}
        )
    values.update(pinned)
    return with_values(start, {attribute_path(start, path): v for path, v in values.items()})


def _may_compress(arm: Arm) -> bool:
    """Return whether the tendons at their greatest tensions could shorten the backbone visibly."""
    places = arm.even_arc_lengths(20)
    loads = (arm.tendon_ends > places[:, None] - arm.length / 40) @ arm.max_tensions
    strain = np.mean(loads / arm.profile(places).axial_stiffness)
    return not arm.motor_driven and bool(strain > _VISIBLE_STRAIN)
