"""Actuators and sensors as plain data: the name of the class under ``kind``, and its fields."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from softbot_models.common import InputError


def part_to_dict(part: object, family: type) -> dict[str, Any]:
    """Return a part, which is a dataclass and a subclass of ``family``, as JSON holds it."""
    kind = type(part).__name__

    def plain(name: str, value: object) -> Any:
        if isinstance(value, family):
            return part_to_dict(value, family)
        if isinstance(value, tuple | list):
            return [plain(name, item) for item in value]
        if isinstance(value, np.ndarray | np.generic):
            return {"array": value.tolist()} if value.ndim else value.item()
        if isinstance(value, bool | int | float | str | None):
            return value
        raise InputError(f"a model cannot hold {kind}.{name}, which is a {type(value).__name__}")

    if not is_dataclass(part):
        raise InputError(f"a model cannot hold a {kind}, which is no dataclass")
    names = [entry.name for entry in fields(part) if entry.init]
    if "kind" in names:
        raise InputError(f"a model cannot hold a {kind}; give its field 'kind' another name")
    return {"kind": kind, **{name: plain(name, getattr(part, name)) for name in names}}


def part_from_dict(data: Any, family: type) -> Any:
    """Undo ``part_to_dict``. The class must be defined already: a file never imports anything."""

    def built(value: Any) -> Any:
        if isinstance(value, dict):
            return np.array(value["array"]) if "array" in value else part_from_dict(value, family)
        return tuple(map(built, value)) if isinstance(value, list) else value

    what, name, known = family.__name__.lower(), data["kind"], list(_subclasses(family))
    kinds = {kind.__module__: kind for kind in known if kind.__name__ == name}
    if not kinds:
        raise InputError(
            f"its {what} is of the kind {name!r:.40}, and this program knows"
            f" {', '.join(sorted({kind.__name__ for kind in known}))}; import the module that"
            " defines that kind first, or upgrade softbot_models"
        )
    if len(kinds) > 1:
        raise InputError(f"{' and '.join(kinds)} each define a kind of {what} named {name}")
    return kinds.popitem()[1](**{key: built(data[key]) for key in data if key != "kind"})


def _subclasses(family: type[Any]) -> Iterator[type]:
    for kind in family.__subclasses__():
        yield from (kind, *_subclasses(kind))
