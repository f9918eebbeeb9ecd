"""Values that an arm file's bounds allow and no real arm has, mostly from a wrong unit."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator
from typing import Any

from softbot_models.common import InputError

_GRAVITY = 9.81  # m/s^2
_DENSEST = 25e3  # kg/m^3; osmium has 22,600
_STIFFEST = 1.3e12  # Pa; diamond has 1.2e12
# Factors by which a fit may depart from a drawing, however rough that is.
_DEPARTURES = {"youngs_modulus": 300.0, "mass": 100.0, "offset": 30.0}


def check_physics(arm: Any) -> None:
    """Raise an InputError that names the first of an ``Arm``'s values that no real arm has."""
    for fault in impossible_values(arm):
        raise InputError(fault)


def check_calibrated(arm: Any, drawing: Any) -> None:
    """Raise an InputError if a fit has taken an ``Arm`` far outside physics, or its drawing."""
    faults = [*_impossible_bodies(arm), *_departures(arm, drawing)]
    if faults:
        raise InputError(
            f"the calibration ends far outside physics: {faults[0]}. Check the units of the inputs"
            " (--tension-scale), of the markers (--length-unit) and of the arm file"
        )


def impossible_values(arm: Any) -> Iterator[str]:
    """Yield a sentence for each value of an ``Arm`` that no real arm has."""
    yield from _impossible_bodies(arm)
    angles = [tendon.angle_deg for tendon in arm.tendons]
    if (doubt := doubt_about_angles(arm)) and max(angles) - min(angles) > 1:
        balanced = abs(sum(cmath.exp(1j * angle) for angle in angles)) < 0.03 * len(angles)
        if balanced or _round_as_radians(angles):
            yield doubt


def doubt_about_angles(arm: Any) -> str:
    """Return a warning if the tendons' angles may be radians, or else nothing.

    Tendons may all lie on one side of the backbone, so this alone is no reason to refuse an arm.
    """
    angles = [tendon.angle_deg for tendon in arm.tendons]
    if not angles or not 0.5 < max(map(abs, angles)) < 6.3:
        return ""
    if max(angles) - min(angles) < 1 and not _round_as_radians(angles):
        return ""
    given, meant = (", ".join(f"{k * a:.4g}" for a in angles) for k in (1, 180 / math.pi))
    return (
        f"angle_deg is in degrees, so {given} puts every tendon on the same side of the backbone."
        f" If these are radians, write {meant}"
    )


def _round_as_radians(angles: list[float]) -> bool:
    return all(abs(math.remainder(angle, math.pi / 12)) < 0.006 for angle in angles)


def _impossible_bodies(arm: Any) -> Iterator[str]:
    """Most need two signs, since a drawing's limits may be guesses and its values effective."""
    tension = min((tendon.max_tension for tendon in arm.tendons), default=math.inf)
    width = max([s.radius for s in arm.sections] + [t.offset for t in arm.tendons])
    if arm.length > max(5.0, 1e3 * width):
        yield f"the arm is {arm.length:g} m long and {2 * width:g} m wide; length is in m"
    for index, section in enumerate(arm.sections, start=1):
        young, shear = section.youngs_modulus, section.shear_modulus
        per_length = section.mass / section.length
        if per_length > max(5.0, _DENSEST * math.pi * width**2):
            yield (
                f"section {index}: a mass of {section.mass:g} kg is more than any solid of its size"
                " has; mass is in kg"
            )
        outer, inner = section.radius**2, section.inner_radius**2
        axial = young * math.pi * (outer - inner)  # EA
        sag = per_length * _GRAVITY * arm.length**3 / (axial * (outer + inner) / 4)  # w L^3 / EI
        if tension > 2 * axial and sag > 1e3:
            yield (
                f"section {index}: with a youngs_modulus of {young:g} it bears neither its own"
                " weight nor its tendons; moduli are in Pa, so 200 MPa is written 200e6"
            )
        if young > 1e4 * shear:
            yield (
                f"section {index}: no material has a shear_modulus of {shear:g} beside a"
                f" youngs_modulus of {young:g}; both are in Pa"
            )
    if arm.payload > 100 * arm.mass and arm.payload * _GRAVITY > 2 * sum(arm.max_tensions) > 0:
        yield f"an arm of {arm.mass:g} kg cannot carry a payload of {arm.payload:g}; it is in kg"
    if (gravity := math.hypot(*arm.gravity)) > 20 * _GRAVITY:
        yield f"gravity has the size {gravity:g}; it is in m/s^2"


def _departures(arm: Any, drawing: Any) -> Iterator[str]:
    for key in ("sections", "tendons"):
        for index, parts in enumerate(zip(getattr(arm, key), getattr(drawing, key), strict=True)):
            for name, factor in _DEPARTURES.items():
                value, drawn = (getattr(part, name, 0.0) for part in parts)
                most = min(factor * drawn, max(_STIFFEST, 2 * drawn))
                if drawn and not drawn / factor <= value <= most:
                    yield f"{key}[{index}].{name} is {value:.3g}, and was drawn as {drawn:.3g}"
