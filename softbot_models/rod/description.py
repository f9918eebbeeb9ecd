"""An arm as its drawing gives it, and the YAML file that holds it."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import yaml

from softbot_models.common import Array, InputError
from softbot_models.files import PathLike, as_path, atomic_write
from softbot_models.values import instance, integer, listed, load_yaml, mapping, number, vector

FORMAT_VERSION = 1
MAX_TENDONS = 32

# Least and greatest value of each number. Wide enough for any arm; they catch wrong units.
_ARM_BOUNDS = {
    "length": (1e-3, 20.0),
    "radius": (1e-6, 0.5),
    "youngs_modulus": (1e3, 1e13),
    "shear_modulus": (1e2, 1e13),
    "mass": (1e-7, 1e3),
    "damping": (0.0, 1e4),
    "drag": (0.0, 1e4),
    "payload": (0.0, 1e3),
}
_TENDON_BOUNDS = {"offset": (0.0, 1.0), "angle_deg": (-720.0, 720.0), "max_tension": (1e-6, 1e5)}


def _coerce(record: object, bounds: dict[str, tuple[float, float]]) -> None:
    for name, (least, most) in bounds.items():
        value = number(name, getattr(record, name), least=least, most=most)
        object.__setattr__(record, name, value)


@dataclass(frozen=True)
class Tendon:
    """A frictionless tendon that runs parallel to the backbone and ends at the tip."""

    offset: float  # m from the backbone
    angle_deg: float  # from +x towards +y
    max_tension: float  # N

    def __post_init__(self) -> None:
        _coerce(self, _TENDON_BOUNDS)


@dataclass(frozen=True)
class Arm:
    """A straight, round backbone along base +z, clamped at the origin. SI units."""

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

    def __post_init__(self) -> None:
        _coerce(self, _ARM_BOUNDS)
        object.__setattr__(self, "gravity", vector("gravity", self.gravity, 3))
        object.__setattr__(self, "tendons", tuple(listed("tendons", self.tendons, Tendon)))
        number("the size of gravity", math.hypot(*self.gravity), most=1e3)
        integer("the number of tendons", len(self.tendons), most=MAX_TENDONS)
        widest = max([self.radius, *(tendon.offset for tendon in self.tendons)])
        if widest > self.length / 2:
            raise InputError(
                f"a radius or tendon offset of {widest:g} m is too wide for a rod "
                f"{self.length:g} m long; all lengths are in metres"
            )

    @property
    def bending_stiffness(self) -> float:
        """EI in N m^2."""
        return self.youngs_modulus * math.pi * self.radius**4 / 4

    @property
    def twist_stiffness(self) -> float:
        """GJ in N m^2."""
        return self.shear_modulus * math.pi * self.radius**4 / 2

    @property
    def holes(self) -> Array:
        """Where each tendon crosses a section: (tendons, 2), x and y in m."""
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

    def even_arc_lengths(self, count: int) -> Array:
        """Return ``count`` evenly spaced arc lengths, the last at the tip."""
        count = integer("the count of arc lengths", count, most=10**7)
        return self.length * np.arange(1, count + 1) / count

    def to_dict(self) -> dict[str, Any]:
        """Return the plain data of an arm file."""
        data = {"format_version": FORMAT_VERSION, **asdict(self)}
        return {**data, "gravity": list(self.gravity), "tendons": list(data["tendons"])}

    @classmethod
    def from_dict(cls, data: object) -> Arm:
        """Build an arm from the plain data of an arm file."""
        if isinstance(data, dict):
            version = integer("format_version", data.get("format_version", 1), least=1)
            if version > FORMAT_VERSION:
                raise InputError(
                    f"arm format {version} is newer than {FORMAT_VERSION}, the latest that "
                    "this release reads; upgrade softbot_models"
                )
        optional = ["format_version", "damping", "drag", "payload"]
        required = [name for name in [*_ARM_BOUNDS, "gravity", "tendons"] if name not in optional]
        fields = dict(mapping("the arm", data, required, optional))
        fields.pop("format_version", None)
        if not isinstance(fields["tendons"], list):
            raise InputError("tendons must be a list")
        fields["tendons"] = tuple(
            Tendon(**mapping(f"tendon {index}", entry, _TENDON_BOUNDS))
            for index, entry in enumerate(fields["tendons"], start=1)
        )
        return cls(**fields)


def load_arm(path: PathLike | None = None) -> Arm:
    """Read an arm file; without a path, the reference arm."""
    path = as_path(path, "config/reference_arm.yaml")
    data = load_yaml(path)
    try:
        return Arm.from_dict(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def save_arm(arm: Arm, path: PathLike) -> None:
    """Write an arm file."""
    instance("arm", arm, Arm)
    with atomic_write(path) as scratch:
        scratch.write_text(yaml.safe_dump(arm.to_dict(), sort_keys=False, default_flow_style=None))
