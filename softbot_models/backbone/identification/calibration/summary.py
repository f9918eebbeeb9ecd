"""Which of an arm's values the data fixed, and how well."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration.unknowns import Unknowns
from softbot_models.common import Array
from softbot_models.rod import Arm

_PROBE = 1e-4
_FIXED = 0.5  # of the prior's standard deviation


def summary(unknowns: Unknowns, values: Array, covariance: Array) -> list[dict[str, Any]]:
    """Return, as plain data, each value beside the drawing's, with its standard deviation.

    Args:
        unknowns: What was calibrated.
        values: (unknowns.size,), the result.
        covariance: (unknowns.size, unknowns.size), of the result.
    """

    def listed(at: Array) -> dict[tuple[str, str], float]:
        return dict(_values(unknowns.arm(at), unknowns.capture(at), unknowns.drawing))

    found = listed(values)
    moved = [listed(values + probe) for probe in _PROBE * np.eye(len(values))[unknowns.applies]]
    jacobian = np.array([[other[key] - found[key] for other in moved] for key in found]) / _PROBE
    known = covariance[np.ix_(unknowns.applies, unknowns.applies)]
    deviations = np.sqrt(np.abs(((jacobian @ known) * jacobian).sum(axis=1)))
    priors = np.linalg.norm(jacobian, axis=1)
    drawn = dict(_values(unknowns.drawing, unknowns.capture(0 * values), unknowns.drawing))
    return [
        {
            "name": name,
            "unit": unit,
            "drawing": drawn[name, unit],
            "value": value,
            "std": float(deviation),
            "fixed_by_data": bool(deviation < _FIXED * prior),
        }
        for ((name, unit), value), deviation, prior in zip(
            found.items(), deviations, priors, strict=True
        )
        if prior > 1e-12 * abs(value)
    ]


def _values(arm: Arm, capture: Capture, drawing: Arm) -> Iterator[tuple[tuple[str, str], float]]:
    def rows(
        prefix: str, *entries: tuple[str, str, Any]
    ) -> Iterator[tuple[tuple[str, str], float]]:
        return (((prefix + name, unit), float(value or 0)) for name, unit, value in entries)

    for index, section in enumerate(arm.sections, start=1):
        yield from rows(
            f"section {index} " * (len(arm.sections) > 1),
            ("youngs_modulus", "Pa", section.youngs_modulus),
            ("shear_modulus", "Pa", section.shear_modulus),
            ("mass", "kg", section.mass),
            ("end_radius", "m", section.end_radius),
            ("rest_curvature x", "rad/m", section.rest_curvature[0]),
            ("rest_curvature y", "rad/m", section.rest_curvature[1]),
            ("damping", "N m^2 s", arm.damping if section.damping is None else section.damping),
        )
    yield from rows(
        "",
        ("drag", "kg/m^2", arm.drag),
        ("payload", "kg", arm.payload),
        ("friction", "", arm.friction),
        ("compression", "", arm.compression),
        *((f"gravity {axis}", "m/s^2", g) for axis, g in zip("xyz", arm.gravity, strict=True)),
    )
    for index, tendon in enumerate(arm.tendons):
        stretches = arm.friction or drawing.motor_driven
        yield from rows(
            f"tendon {index + 1} ",
            ("offset", "m", tendon.offset),
            ("angle_deg", "deg", tendon.angle_deg),
            ("end_offset", "m", tendon.end_offset),
            ("stiffness", "N/m", (arm if stretches else drawing).tendon_stiffnesses[index]),
            ("pull_offset", "m", tendon.pull_offset),
        )
    for index, offset in enumerate(capture.offsets, start=1):
        yield from rows(
            f"marker {index} offset ", *((x, "m", v) for x, v in zip("xyz", offset, strict=True))
        )
