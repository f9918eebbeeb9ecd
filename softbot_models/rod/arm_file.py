"""The plain data of the YAML file that holds an arm. docs/arm.md lists its keys."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import MISSING, astuple, fields, replace
from typing import Any

from softbot_models.common import InputError
from softbot_models.rod.elements import ELEMENTS
from softbot_models.rod.parts import Imu, Marker, Motor, Section, Tendon
from softbot_models.values import integer, mapping, number

FORMAT_VERSION = 3
_UNIFORM = ["length", "radius", "youngs_modulus", "shear_modulus", "mass"]
_LOADS = ["damping", "drag", "payload"]
_FORMAT_2 = ["drive", "friction", "sections", "markers", "compression"]
_FORMAT_3 = ["motors", "imus", "fixed"]
_UNITS = {
    **dict.fromkeys(("length", "radius", "end_radius", "inner_radius"), "m"),
    **dict.fromkeys(("youngs_modulus", "shear_modulus"), "Pa, so 200 GPa is written 200e9"),
    "mass": "kg",
}
_LIGHT = 25.0  # kg/m^3 of the lightest foams; in g/cm^3, no material reaches it
_FASTEST_SOUND = 2e4  # m/s, sqrt(E / density); diamond has 18,000


def plain_data(arm: Any) -> dict[str, Any]:
    """Return the plain data of an arm's file."""
    newer = {
        "motors": [_plain(motor) for motor in arm.motors],
        "imus": [_plain(imu) for imu in arm.imus],
        "fixed": list(arm.fixed),
    }
    data = {
        "format_version": FORMAT_VERSION,
        "drive": arm.drive,
        "friction": arm.friction,
        **({"compression": arm.compression} if arm.compression else {}),
        "sections": [_plain(section) for section in arm.sections],
        "gravity": list(arm.gravity),
        "tendons": [_plain(tendon) for tendon in arm.tendons],
        **{name: getattr(arm, name) for name in _LOADS},
        "markers": [_plain(marker) for marker in arm.markers],
        **{key: entries for key, entries in newer.items() if entries},
    }
    for element in arm.elements:
        data.setdefault(element.key, []).append(_plain(element))
    return data


def arguments(data: object) -> dict[str, Any]:
    """Return the arguments of ``Arm.of_sections`` that the plain data of a file describes."""
    keys = data if isinstance(data, dict) else {}
    version = integer("format_version", keys.get("format_version", FORMAT_VERSION), least=1)
    if version > FORMAT_VERSION:
        raise InputError(
            f"arm format {version} is newer than {FORMAT_VERSION}, the latest that "
            "this release reads; upgrade softbot_models"
        )
    if "sections" in keys and (misplaced := [key for key in _UNIFORM if key in keys]):
        raise InputError(f"{misplaced[0]} belongs in each of the sections, not beside them")
    required = ["gravity", "tendons", *([] if "sections" in keys else _UNIFORM)]
    kinds = {kind.key: kind for kind in ELEMENTS if kind.key}
    optional = ["format_version", *_LOADS, *_FORMAT_2, *_FORMAT_3, *kinds]
    values = dict(mapping("the arm", data, required, optional))
    values.pop("format_version", None)
    if "drive" in values:
        if values["drive"] in (None, ""):
            raise InputError("drive is empty; write tension or displacement")
        values["drive"] = str(values["drive"]).strip().lower()
    builders = {"tendon": _record(Tendon), "section": _section, "marker": _record(Marker)}
    builders |= {"motor": _record(Motor), "imu": _record(Imu)}
    for name, build in builders.items():
        if f"{name}s" in values:
            values[f"{name}s"] = _parts(f"{name}s", name, values[f"{name}s"], build)
    values["elements"] = [
        element
        for key, kind in kinds.items()
        for element in _parts(key, key, values.pop(key, []), _record(kind))
    ]
    if "sections" not in values:  # as in format 1
        values["sections"] = [_section({name: values.pop(name) for name in _UNIFORM})]
    if version < 3:
        _check_format_2(values)
    if version == 1:
        _check_format_1(values)
    return values


def _check_format_2(values: dict[str, Any]) -> None:
    """Refuse a file that says it has an older format, and has keys of format 3."""
    newer = [key for key in _FORMAT_3 if values.get(key)]
    newer += sorted({element.key for element in values["elements"]})
    newer += ["a tendon's motor"] * any(tendon.motor for tendon in values["tendons"])
    if newer:
        raise InputError(f"format_version must be 3 for {', '.join(newer)}")


def _check_format_1(values: dict[str, Any]) -> None:
    """Refuse a file that says it has format 1, and describes more than that can."""
    first, tendons = values["sections"][:1], values["tendons"]
    beyond = {key: values.get(key) for key in ("friction", "markers", "compression")}
    beyond["drive"] = values.get("drive", "tension") != "tension"
    beyond["sections"] = list(values["sections"]) != [Section(*astuple(s)[:5]) for s in first]
    beyond["a tendon's further keys"] = any(t != Tendon(*astuple(t)[:3]) for t in tendons)
    if newer := [key for key, used in beyond.items() if used]:
        raise InputError(f"format_version must be 2 for {', '.join(newer)}")


def _plain(part: Any) -> dict[str, Any]:
    """Return a part's fields, without those that are at their defaults."""
    values = {
        f.name: getattr(part, f.name) for f in fields(part) if getattr(part, f.name) != f.default
    }
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


def _parts(key: str, name: str, entries: object, build: Callable[[object], Any]) -> tuple[Any, ...]:
    if not isinstance(entries, list):
        raise InputError(f"{key} must be a list")
    parts = []
    for index, entry in enumerate(entries, start=1):
        try:
            parts.append(build(entry))
        except InputError as error:
            raise InputError(f"{name} {index}: {error}") from None
    return tuple(parts)


def _record(kind: Any) -> Callable[[object], Any]:
    required = [field.name for field in fields(kind) if field.default is MISSING]
    optional = [field.name for field in fields(kind) if field.default is not MISSING]
    return lambda entry: kind(**mapping(f"the {kind.__name__.lower()}", entry, required, optional))


def _in_si_units(values: dict[str, Any]) -> Section:
    """Build a section, and add the unit to the refusal of a value that is out of bounds."""
    try:
        return Section(**values)
    except InputError as error:
        key, _, why = str(error).partition(" must be at ")
        if why and key in _UNITS:
            raise InputError(f"{error}; it is in {_UNITS[key]}") from None
        raise


def _section(entry: object) -> Section:
    optional = [field.name for field in fields(Section) if field.name not in _UNIFORM]
    values = dict(mapping("the section", entry, _UNIFORM[:-1], ["mass", "density", *optional]))
    if ("mass" in values) == ("density" in values):
        raise InputError("give either mass or density")
    if "mass" in values:
        return _in_si_units(values)
    density = number("density", values.pop("density"), above=0, most=1e7)
    section = _in_si_units({**values, "mass": 1.0})
    if density < _LIGHT:
        unit = f"density is in kg/m^3, so {density:g} g/cm^3 is written {1000 * density:g}"
        if density < 5 or section.youngs_modulus / density > _FASTEST_SOUND**2:
            raise InputError(f"no material of this stiffness has a density of {density:g}; {unit}")
        warnings.warn(f"a section is as light as the lightest foam; {unit}", stacklevel=2)
    return replace(section, mass=density * section.volume)
