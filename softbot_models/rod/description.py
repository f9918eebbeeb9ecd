"""An arm as its drawing gives it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import yaml

from softbot_models.common import Array, InputError, unknown
from softbot_models.files import PathLike, as_path, atomic_write
from softbot_models.rod.arm_file import arguments, plain_data
from softbot_models.rod.elements import ELEMENTS, ForceElement
from softbot_models.rod.fixed import pinned_paths
from softbot_models.rod.parts import Imu, Marker, Motor, Section, Tendon, coerce
from softbot_models.rod.plausibility import doubt_about_angles, impossible_values
from softbot_models.rod.winding import (
    LEAST_SCALE,
    check_motors,
    check_pulls,
    motor_ranges,
    pulled,
    winding_motors,
)
from softbot_models.values import instance, integer, listed, load_yaml, number, vector

DRIVES = ("tension", "displacement")
MAX_TENDONS = 32
MAX_SECTIONS = 12
LEAD = 0.2  # m of tendon between a motor and the base
SAME_PLACE = 1e-6  # of the length: arc lengths that differ by less are one
_RIGID_STRAIN = 0.005  # of a tendon without a stiffness, at its max_tension
_SUMMARY = ("length", "radius", "youngs_modulus", "shear_modulus", "mass")


class Profile(NamedTuple):
    """The backbone's properties at some arc lengths."""

    mass_per_length: Array  # kg/m
    bending_stiffness: Array  # EI, N m^2
    twist_stiffness: Array  # GJ, N m^2
    axial_stiffness: Array  # EA, N
    damping: Array  # N m^2 s
    radius: Array  # m
    rest_curvature: Array  # (points, 2) rad/m


@dataclass(frozen=True)
class Arm:
    """A round backbone that leaves the base's origin along +z, with its tendons and markers.

    The first five values make an arm of one uniform section; ``of_sections`` makes any other. They
    then sum the sections up: the whole length and mass, and the rest as at the base. In an arm of
    one section, ``dataclasses.replace`` of one sets that section's. With several it is refused.

    Args:
        length: In m.
        radius: In m.
        youngs_modulus: In Pa.
        shear_modulus: In Pa.
        mass: Of backbone and disks, in kg.
        gravity: (3,) in m/s^2 in the base frame.
        tendons: In the order of the inputs, unless they name their ``motor``.
        damping: Moment per rate of curvature and of twist, in N m^2 s.
        drag: Force per length and speed squared, in kg/m^2.
        payload: A point mass at the tip, in kg.
        sections: From the base to the tip.
        drive: "tension" for inputs in N at the motor, "displacement" for m of tendon pulled in.
        friction: Capstan coefficient between a tendon and its guides.
        markers: From the base to the tip; may be empty.
        compression: The share of the strain T / EA by which tensions shorten the backbone.
        elements: Further forces, each of a kind in ``rod.elements.ELEMENTS``.
        motors: In the order of the inputs. Tendons that name a motor imply ideal ones.
        imus: In the order of a recording's columns; may be empty.
        fixed: Paths of the values that a fit must not change; ask ``is_fixed``.
    """

    length: float
    radius: float
    youngs_modulus: float
    shear_modulus: float
    mass: float
    gravity: tuple[float, ...]
    tendons: tuple[Tendon, ...]
    damping: float = 0.0
    drag: float = 0.0
    payload: float = 0.0
    sections: tuple[Section, ...] = ()
    drive: str = "tension"
    friction: float = 0.0
    markers: tuple[Marker, ...] = ()
    compression: float = 0.0
    # The first five values as they were, which tells what a call of `replace` has changed.
    _summary: tuple[float, ...] = field(default=(), repr=False, compare=False)
    elements: tuple[ForceElement, ...] = ()
    motors: tuple[Motor, ...] = ()
    imus: tuple[Imu, ...] = ()
    fixed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        coerce(self, " ".join(_SUMMARY) + " damping drag payload friction compression")
        self._set(gravity=vector("gravity", self.gravity, 3))
        lists = {"tendons": Tendon, "sections": Section, "markers": Marker, "motors": Motor}
        for name, kind in {**lists, "imus": Imu, "fixed": str}.items():
            self._set(**{name: tuple(listed(name, getattr(self, name), kind))})
        if not self.motors:
            self._set(motors=(Motor(),) * max((t.motor or 0 for t in self.tendons), default=0))
        elements = listed("elements", self.elements, ForceElement)  # type: ignore[type-abstract]
        for element in elements:
            if not (element.key and type(element) in ELEMENTS):
                raise InputError(f"a {type(element).__name__} cannot be a part of an arm")
        self._set(elements=tuple(sorted(elements, key=lambda each: ELEMENTS.index(type(each)))))
        if not self.sections:
            self._set(sections=(Section(*(getattr(self, name) for name in _SUMMARY)),))
        self._take_summary()
        summary = _summarise(self.sections)
        self._set(_summary=summary, **dict(zip(_SUMMARY, summary, strict=True)))
        self._check()
        check_pulls(self.tendons, self.length, self.motor_driven, self.plain)
        if self.motors:
            check_motors(self.motors, self.tendons, self.length, self.motor_driven)
        self._set(_pinned=[own for path in self.fixed for own in pinned_paths(self, path)])

    @classmethod
    def of_sections(
        cls,
        sections: Sequence[Section],
        gravity: Sequence[float],
        tendons: Sequence[Tendon],
        **others: Any,
    ) -> Arm:
        """Return an arm of these sections, base to tip. The other arguments are the class's."""
        parts = tuple(listed("sections", sections, Section))
        integer("the number of sections", len(parts), least=1)
        given: tuple[Any, ...] = (*_summarise(parts), gravity, tendons)
        return cls(*given, sections=parts, **others)  # type: ignore[misc]

    @property
    def bending_stiffness(self) -> float:
        """EI at the base, in N m^2."""
        inner = self.sections[0].inner_radius
        return self.youngs_modulus * math.pi * (self.radius**4 - inner**4) / 4

    @property
    def twist_stiffness(self) -> float:
        """GJ at the base, in N m^2."""
        inner = self.sections[0].inner_radius
        return self.shear_modulus * math.pi * (self.radius**4 - inner**4) / 2

    @property
    def holes(self) -> Array:
        """Where each tendon crosses the base: (tendons, 2), x and y in m."""
        angles = np.radians([tendon.angle_deg for tendon in self.tendons])
        offsets = np.array([tendon.offset for tendon in self.tendons])
        return np.stack([offsets * np.cos(angles), offsets * np.sin(angles)], axis=-1)

    @property
    def max_tensions(self) -> Array:
        """The greatest tension of each tendon in N."""
        return np.array([tendon.max_tension for tendon in self.tendons])

    @property
    def tension_range(self) -> Array:
        """The least and the greatest tensions in N: (2, tendons)."""
        return np.array([0 * self.max_tensions, self.max_tensions])

    @property
    def motor_driven(self) -> bool:
        """Whether the inputs are the positions of motors, and not tensions in N."""
        return self.drive == "displacement"

    @property
    def plain(self) -> bool:
        """Whether it has no ``motors``, so that each tendon follows an input of its own at once."""
        return not self.motors

    @property
    def input_count(self) -> int:
        """The number of inputs: that of the motors, or else of the tendons."""
        return len(self.motors or self.tendons)

    @property
    def input_summary(self) -> str:
        """The inputs, for people: such as "3 tendons" or "6 motors"."""
        return f"{self.input_count} {'tendons' if self.plain else 'motors'}"

    @property
    def input_unit(self) -> str:
        """The inputs' unit, for people: N, m, or "motor units" for an angle or a count."""
        if not self.motor_driven:
            return "N"
        lengths = all(abs(t.pull_scale) >= LEAST_SCALE for t in self.tendons)
        return "m" if lengths else "motor units"

    @property
    def tendon_motors(self) -> Array:
        """The input (tendons,) that winds each tendon, from 0."""
        return winding_motors(self.tendons)

    def is_fixed(self, path: str) -> bool:
        """Return whether ``fixed`` pins the value at a path, such as ``tendons[2].offset``."""
        pinned: list[str] = vars(self)["_pinned"]
        return any(path == own or path.startswith((f"{own}.", f"{own}[")) for own in pinned)

    @property
    def hysteretic(self) -> bool:
        """Whether the rest under given inputs depends on the way there."""
        play = any(motor.backlash for motor in self.motors)
        return self.friction > 0 or play or any(element.hysteretic for element in self.elements)

    @property
    def input_range(self) -> Array:
        """The least and the greatest inputs (2, inputs), in their own unit.

        A motor stays within its ``range``, and its tendons' ``pull_range`` or ``max_tension``. With
        no range it gets the pull that bends the arm by 90 degrees, either way.
        """
        if self.motors:
            return self._motor_ranges.copy()
        if not self.motor_driven:
            return self.tension_range
        quarter = np.array([-1, 1]) * np.pi / 2
        return np.array([t.pull_range or t.offset * quarter for t in self.tendons]).reshape(-1, 2).T

    @property
    def section_ends(self) -> Array:
        """The arc length (sections,) of each section's end, in m."""
        return np.append(np.cumsum([section.length for section in self.sections[:-1]]), self.length)

    @property
    def tendon_ends(self) -> Array:
        """The arc length (tendons,) of each tendon's anchor, in m."""
        return np.minimum([tendon.ends_at or self.length for tendon in self.tendons], self.length)

    @property
    def tendon_stiffnesses(self) -> Array:
        """Each tendon's stiffness (tendons,) from motor to anchor, in N/m."""
        rigid = self.max_tensions / _RIGID_STRAIN / (self.tendon_ends + LEAD * self.motor_driven)
        return np.array([t.stiffness or k for t, k in zip(self.tendons, rigid, strict=True)])

    def pulled(self, inputs: Array) -> Array:
        """Return the lengths (..., tendons) in m that a motor drive's inputs (..., inputs) pull in.

        That is at rest, and in the middle of any backlash. Tensions are only shared out.
        """
        return pulled(self.tendons, inputs)

    @property
    def marker_arc_lengths(self) -> Array:
        """The markers' arc lengths (markers,) in m."""
        return np.minimum([marker.arc_length for marker in self.markers], self.length)

    @property
    def marker_offsets(self) -> Array:
        """The markers' offsets (markers, 3) in m, each in the frame of its cross-section."""
        return np.array([marker.offset for marker in self.markers]).reshape(-1, 3)

    def even_arc_lengths(self, count: int) -> Array:
        """Return ``count`` evenly spaced arc lengths, the last at the tip."""
        count = integer("the count of arc lengths", count, most=10**7)
        return self.length * np.arange(1, count + 1) / count

    def profile(self, arc_lengths: Array) -> Profile:
        """Return the backbone's properties at arc lengths (points,) in m.

        A section's end belongs to that section.
        """
        ends = self.section_ends
        owners = np.minimum(np.searchsorted(ends, arc_lengths), len(ends) - 1)
        table = np.empty((len(owners), 8))
        for index, section in enumerate(self.sections):
            rows = owners == index
            radius = section.radius_at(1 - (ends[index] - arc_lengths[rows]) / section.length)
            area = np.pi * (radius**2 - section.inner_radius**2)
            moment = np.pi / 4 * (radius**4 - section.inner_radius**4)
            table[rows, 0] = section.mass / section.volume * area
            table[rows, 1] = section.youngs_modulus * moment
            table[rows, 2] = section.shear_modulus * 2 * moment
            table[rows, 3] = section.youngs_modulus * area
            table[rows, 4] = self.damping if section.damping is None else section.damping
            table[rows, 5], table[rows, 6:] = radius, section.rest_curvature
        return Profile(*table.T[:6], table[:, 6:])  # type: ignore[call-arg]

    def to_dict(self) -> dict[str, Any]:
        """Return the plain data of an arm file."""
        return plain_data(self)

    @classmethod
    def from_dict(cls, data: object) -> Arm:
        """Build an arm from the plain data of an arm file."""
        return cls.of_sections(**arguments(data))

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @cached_property
    def _motor_ranges(self) -> Array:
        return motor_ranges(self.motors, self.tendons, self.motor_driven)

    def _take_summary(self) -> None:
        """Give the one section those of the first five values that were changed, or refuse them."""
        actual = _summarise(self.sections)
        changed = {
            name: getattr(self, name)
            for name, *known in zip(_SUMMARY, actual, self._summary or actual, strict=True)
            if getattr(self, name) not in known
        }
        if changed and len(self.sections) > 1:
            raise InputError(
                f"an arm's {min(changed)} follows from its sections; change it in them"
            )
        if changed:
            self._set(sections=(replace(self.sections[0], **changed),))

    def _check(self) -> None:
        number("the size of gravity", math.hypot(*self.gravity), most=1e3)
        integer("the number of tendons", len(self.tendons), most=MAX_TENDONS)
        integer("the number of sections", len(self.sections), most=MAX_SECTIONS)
        if self.drive not in DRIVES:
            raise unknown("drive", self.drive, DRIVES)
        if self.compression and self.motor_driven:
            raise InputError("compression needs `drive: tension`")
        widths = [max(s.radius, s.end_radius or 0) for s in self.sections]
        widths += [max(t.offset, t.end_offset or 0) for t in self.tendons]
        widths += [math.hypot(*marker.offset) for marker in self.markers]
        if max(widths) > self.length / 2:
            raise InputError(
                f"a radius or an offset of {max(widths):g} m is too wide for a rod "
                f"{self.length:g} m long; all lengths are in metres"
            )
        beyond = f"is beyond the arm's length of {self.length:g} m"
        for index, tendon in enumerate(self.tendons, start=1):
            if (tendon.ends_at or 0) > self.length * (1 + SAME_PLACE):
                raise InputError(f"tendon {index}: ends_at {tendon.ends_at:g} {beyond}")
        places = [marker.arc_length for marker in self.markers]
        if places != sorted(places):
            raise InputError("markers: arc_length must rise from the base to the tip")
        if places and places[-1] > self.length * (1 + SAME_PLACE):
            raise InputError(f"marker {len(places)}: arc_length {places[-1]:g} {beyond}")
        for index, imu in enumerate(self.imus, start=1):
            if imu.arc_length > self.length * (1 + SAME_PLACE):
                raise InputError(f"imu {index}: arc_length {imu.arc_length:g} {beyond}")


def load_arm(path: PathLike | None = None, strict: bool = False) -> Arm:
    """Read an arm file; without a path, the reference arm.

    Args:
        path: The file.
        strict: Whether a value far outside physics is refused, as by every command. Otherwise it
            gives a warning, so that any file that was saved can be opened and corrected.
    """
    path = as_path(path, "config/reference_arm.yaml")
    data = load_yaml(path)
    try:
        arm = Arm.from_dict(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    fault = next(impossible_values(arm), "")
    if instance("strict", strict, bool) and fault:
        raise InputError(f"{path}: {fault}")
    if doubt := fault or doubt_about_angles(arm):
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    return arm


def save_arm(arm: Arm, path: PathLike) -> None:
    """Write an arm file."""
    data = instance("arm", arm, Arm).to_dict()
    with atomic_write(path) as scratch:
        scratch.write_text(yaml.safe_dump(data, sort_keys=False, default_flow_style=None))


def _summarise(sections: Sequence[Section]) -> tuple[float, ...]:
    first = sections[0]
    length, mass = (math.fsum(getattr(s, name) for s in sections) for name in ("length", "mass"))
    return length, first.radius, first.youngs_modulus, first.shear_modulus, mass
