"""What an arm is made of: sections, tendons, motors and sensors. SI units."""

from __future__ import annotations

import math
from dataclasses import dataclass

from softbot_models.common import Array, InputError
from softbot_models.values import integer, number, vector

MAX_DISKS = 100

# Least and greatest value of each number. Wide enough for any arm; they catch wrong units.
BOUNDS = {
    "length": (1e-3, 20.0),
    "radius": (1e-6, 0.5),
    "end_radius": (1e-6, 0.5),
    "inner_radius": (0.0, 0.5),
    "youngs_modulus": (1e3, 1e13),
    "shear_modulus": (1e2, 1e13),
    "mass": (1e-7, 1e3),
    "damping": (0.0, 1e4),
    "drag": (0.0, 1e4),
    "payload": (0.0, 1e3),
    "friction": (0.0, 2.0),
    "offset": (0.0, 1.0),
    "end_offset": (0.0, 1.0),
    "angle_deg": (-720.0, 720.0),
    "max_tension": (1e-6, 1e5),
    "ends_at": (1e-3, 20.0),
    "stiffness": (1.0, 1e9),
    "pull_offset": (-1.0, 1.0),
    "pull_scale": (-10.0, 10.0),
    "compression": (0.0, 10.0),
    "arc_length": (0.0, 20.0),
    "lag": (0.0, 5.0),
    "delay": (0.0, 1.0),
    "max_rate": (1e-9, 1e12),
    "backlash": (0.0, 1e9),
}


def coerce(record: object, required: str, optional: str = "") -> None:
    """Turn the named fields of a frozen record into checked floats. Optional ones may be None."""
    given = [name for name in optional.split() if getattr(record, name) is not None]
    for name in required.split() + given:
        least, most = BOUNDS[name]
        value = number(name, getattr(record, name), least=least, most=most)
        object.__setattr__(record, name, value)


def _coerce_range(record: object, name: str) -> None:
    if getattr(record, name) is not None:
        least, most = vector(name, getattr(record, name), 2)
        if least >= most:
            raise InputError(f"{name} must rise, got [{least:g}, {most:g}]")
        object.__setattr__(record, name, (least, most))


@dataclass(frozen=True)
class Section:
    """A length of round backbone.

    Args:
        length: In m.
        radius: At the section's start, in m.
        youngs_modulus: In Pa.
        shear_modulus: In Pa.
        mass: Of backbone and disks, in kg. It is spread in proportion to the cross-section's area.
        end_radius: At the section's end, in m, for a linear taper.
        inner_radius: Of a tube, in m.
        disks: Evenly spaced guides of the tendons, the last at the end; 0 for a continuous channel.
        rest_curvature: About x and y of the section's own frame, in rad/m.
        damping: Moment per rate of curvature, in N m^2 s; None for the arm's.
    """

    length: float
    radius: float
    youngs_modulus: float
    shear_modulus: float
    mass: float
    end_radius: float | None = None
    inner_radius: float = 0.0
    disks: int = 0
    rest_curvature: tuple[float, ...] = (0.0, 0.0)
    damping: float | None = None

    def __post_init__(self) -> None:
        required = "length radius youngs_modulus shear_modulus mass inner_radius"
        coerce(self, required, "end_radius damping")
        object.__setattr__(self, "disks", integer("disks", self.disks, most=MAX_DISKS))
        curvature = vector("rest_curvature", self.rest_curvature, 2)
        object.__setattr__(self, "rest_curvature", curvature)
        if math.hypot(*curvature) * self.length > 2 * math.pi:
            raise InputError("rest_curvature coils the section by over a full turn; it is in rad/m")
        if self.inner_radius >= min(self.radius, self.end_radius or self.radius):
            raise InputError("inner_radius must be below radius and end_radius")

    @property
    def volume(self) -> float:
        """Of the backbone's material, in m^3."""
        start, end = self.radius, self.end_radius or self.radius
        return (
            math.pi * self.length * ((start**2 + start * end + end**2) / 3 - self.inner_radius**2)
        )

    def radius_at(self, fractions: Array) -> Array:
        """Return the outer radius (m) at fractions (points,) of the section's length."""
        return self.radius + fractions * ((self.end_radius or self.radius) - self.radius)


@dataclass(frozen=True)
class Tendon:
    """A tendon that runs from the base along the backbone.

    Args:
        offset: From the backbone's centre at the base, in m.
        angle_deg: Around the backbone, from +x towards +y, in degrees.
        max_tension: In N.
        ends_at: Arc length of its anchor, in m; None for the tip.
        end_offset: The offset at the anchor, in m, for a tendon that converges linearly.
        stiffness: From the motor to the anchor, in N/m; None for a nearly rigid tendon.
        pull_range: Least and greatest pull of a motor drive, in m. It bounds the input, or in an
            arm with ``motors``, ``pull_scale`` times the input.
        pull_offset: The pull at an input of 0, in m.
        pull_scale: The pull in m for a unit of the input; negative if that lets the tendon out.
        motor: The input that winds it, from 1; None if each tendon has its own, in their order.
    """

    offset: float
    angle_deg: float
    max_tension: float
    ends_at: float | None = None
    end_offset: float | None = None
    stiffness: float | None = None
    pull_range: tuple[float, ...] | None = None
    pull_offset: float = 0.0
    pull_scale: float = 1.0
    motor: int | None = None

    def __post_init__(self) -> None:
        required = "offset angle_deg max_tension pull_offset pull_scale"
        coerce(self, required, "ends_at end_offset stiffness")
        number("the size of pull_scale", abs(self.pull_scale), least=1e-12)
        _coerce_range(self, "pull_range")
        if self.motor is not None:
            object.__setattr__(self, "motor", integer("motor", self.motor, least=1, most=999))


@dataclass(frozen=True)
class Motor:
    """What one input drives. The input has any unit, which its tendons' ``pull_scale`` converts.

    Args:
        range: The least and the greatest input; None for what its tendons allow.
        lag: The time constant with which it follows the input, in s.
        delay: The dead time before that, in s.
        max_rate: Its greatest speed, in the input's unit per s; None for no limit.
        backlash: The move that a reversal loses, in the input's unit.
    """

    range: tuple[float, ...] | None = None
    lag: float = 0.0
    delay: float = 0.0
    max_rate: float | None = None
    backlash: float = 0.0

    def __post_init__(self) -> None:
        coerce(self, "lag delay backlash", "max_rate")
        _coerce_range(self, "range")


@dataclass(frozen=True)
class Marker:
    """A point that a capture system sees.

    Args:
        arc_length: Of the cross-section that carries it, in m.
        offset: (3,) from the backbone, in m in the frame of that cross-section.
    """

    arc_length: float
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        coerce(self, "arc_length")
        object.__setattr__(self, "offset", vector("offset", self.offset, 3))


@dataclass(frozen=True)
class Imu:
    """A sensor of the orientation of a cross-section.

    Args:
        arc_length: Of the cross-section that carries it, in m.
    """

    arc_length: float

    def __post_init__(self) -> None:
        coerce(self, "arc_length")
