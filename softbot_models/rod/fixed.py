"""The paths by which an arm file pins values, such as ``gravity`` or ``sections[0].mass``."""

from __future__ import annotations

import re
from dataclasses import fields, is_dataclass
from typing import Any

from softbot_models.common import InputError, unknown
from softbot_models.rod.elements import ELEMENTS

_PATH = re.compile(r"[a-z_]+(\[\d{1,3}\])?(\.[a-z_]+(\[\d{1,3}\])?)*")
_OF_SECTIONS = ("length", "radius", "youngs_modulus", "shear_modulus", "mass")


def pinned_paths(arm: Any, path: str) -> list[str]:
    """Return the paths through an ``Arm``'s attributes that one entry of its ``fixed`` stands for.

    A key without an index means every entry of its list, as in ``tendons.stiffness``. ``mass`` and
    the like mean that of each section, and a force element's key means its place in ``elements``.
    """
    if not _PATH.fullmatch(path):
        raise InputError(f"fixed: {path[:60]!r} is no path such as gravity or sections[0].mass")
    steps = re.findall(r"\w+", f"sections.{path}" if path in _OF_SECTIONS else path)
    try:
        if steps[0] not in [kind.key for kind in ELEMENTS]:
            return _followed(arm, "", steps)
        places = [i for i, element in enumerate(arm.elements) if element.key == steps[0]]
        rest = steps[1:]
        if rest and rest[0].isdigit():
            places = [_entry(places, steps[0], rest.pop(0))]
        return [p for i in places for p in _followed(arm.elements[i], f"elements[{i}]", rest)]
    except InputError as error:
        raise InputError(f"fixed: {path}: {error}") from None


def _followed(part: Any, at: str, steps: list[str]) -> list[str]:
    if not steps:
        return [at]
    step, *rest = steps
    if isinstance(part, tuple) and step.isdigit():
        return _followed(_entry(part, at, step), f"{at}[{int(step)}]", rest)
    if isinstance(part, tuple):
        return [p for i, each in enumerate(part) for p in _followed(each, f"{at}[{i}]", steps)]
    if not is_dataclass(part):
        raise InputError(f"{at} is a single value")
    keys = [entry.name for entry in fields(part) if entry.name not in ("_summary", "fixed")]
    step = "mass" if step == "density" else step
    if step not in keys:
        raise unknown("key", step, keys)
    return _followed(getattr(part, step), f"{at}.{step}".lstrip("."), rest)


def _entry(entries: Any, name: str, index: str) -> Any:
    if int(index) >= len(entries):
        raise InputError(f"{name} has {len(entries)} entries, and an index counts from 0")
    return entries[int(index)]
