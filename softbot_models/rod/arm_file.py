"""The YAML file that holds an arm. docs/arm.md lists its keys."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, fields, replace
from typing import Any

import yaml

from softbot_models.common import InputError
from softbot_models.files import PathLike, as_path, atomic_write
from softbot_models.rod.description import Arm
from softbot_models.rod.parts import Marker, Section, Tendon
from softbot_models.values import instance, integer, load_yaml, mapping, number

FORMAT_VERSION = 2
_UNIFORM = ["length", "radius", "youngs_modulus", "shear_modulus", "mass"]
_LOADS = ["damping", "drag", "payload"]
_FORMAT_2 = ["drive", "friction", "sections", "markers", "compression"]


def load_arm(path: PathLike | None = None) -> Arm:
    """Read an arm file; without a path, the reference arm."""
    path = as_path(path, "config/reference_arm.yaml")
    data = load_yaml(path)
    try:
        return from_dict(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def save_arm(arm: Arm, path: PathLike) -> None:
    """Write an arm file."""
    data = to_dict(instance("arm", arm, Arm))
    with atomic_write(path) as scratch:
        scratch.write_text(yaml.safe_dump(data, sort_keys=False, default_flow_style=None))


def to_dict(arm: Arm) -> dict[str, Any]:
    """Return the plain data of an arm's file, in the oldest format that can hold the arm."""
    shared = {"gravity": list(arm.gravity), "tendons": [_plain(tendon) for tendon in arm.tendons]}
    shared |= {name: getattr(arm, name) for name in _LOADS}
    if arm.is_ideal:
        return {"format_version": 1, **{name: getattr(arm, name) for name in _UNIFORM}, **shared}
    return {
        "format_version": 2,
        "drive": arm.drive,
        "friction": arm.friction,
        **({"compression": arm.compression} if arm.compression else {}),
        "sections": [_plain(section) for section in arm.sections],
        **shared,
        "markers": [_plain(marker) for marker in arm.markers],
    }


def from_dict(data: object) -> Arm:
    """Return the arm that the plain data of a file describes."""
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
    values = dict(mapping("the arm", data, required, ["format_version", *_LOADS, *_FORMAT_2]))
    values.pop("format_version", None)
    builders = {"tendon": _record(Tendon), "section": _section, "marker": _record(Marker)}
    for name, build in builders.items():
        if f"{name}s" in values:
            values[f"{name}s"] = _parts(name, values[f"{name}s"], build)
    arm = Arm.of_sections(**values) if "sections" in values else Arm(**values)
    if version == 1 and not arm.is_ideal:
        newer = [key for key in _FORMAT_2 if key in keys] or ["a tendon's further keys"]
        raise InputError(f"format_version must be 2 for {', '.join(newer)}")
    return arm


def _plain(part: Any) -> dict[str, Any]:
    """Return a part's fields, without those that are at their defaults."""
    values = {
        f.name: getattr(part, f.name) for f in fields(part) if getattr(part, f.name) != f.default
    }
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


def _parts(name: str, entries: object, build: Callable[[object], Any]) -> tuple[Any, ...]:
    if not isinstance(entries, list):
        raise InputError(f"{name}s must be a list")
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


def _section(entry: object) -> Section:
    optional = [field.name for field in fields(Section) if field.name not in _UNIFORM]
    values = dict(mapping("the section", entry, _UNIFORM[:-1], ["mass", "density", *optional]))
    if ("mass" in values) == ("density" in values):
        raise InputError("give either mass or density")
    if "mass" in values:
        return Section(**values)
    density = number("density", values.pop("density"), least=5, most=1e7)
    section = Section(**values, mass=1.0)
    return replace(section, mass=density * section.volume)
