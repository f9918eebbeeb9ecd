"""A node's parameters as a dataclass, coerced and then checked."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, TypeVar

from softbot_models.common import InputError, unknown
from softbot_models.values import integer, number, vector

Check = Callable[[str, Any], Any]
S = TypeVar("S", bound="Settings")


def _setting(default: Any, doc: str, check: Check, fixed: bool) -> Any:
    return field(default=default, metadata={"doc": doc, "check": check, "fixed": fixed})


def real(default: float, doc: str, fixed: bool = False, **bounds: float) -> Any:
    """Declare a number, from 0 to 1e12 unless bounds are given."""
    limits: dict[str, Any] = {"least": 0, "most": 1e12, **bounds}
    return _setting(default, doc, partial(number, **limits), fixed)


def count(default: int, doc: str, least: int, most: int) -> Any:
    """Declare a whole number that is fixed at the start."""
    return _setting(default, doc, partial(integer, least=least, most=most), True)


def flag(default: bool, doc: str, fixed: bool = False) -> Any:
    """Declare a truth value."""

    def check(name: str, value: object) -> bool:
        if str(value).lower() not in ("true", "false"):
            raise InputError(f"{name} must be true or false, got {reprlib.repr(value)}")
        return str(value).lower() == "true"

    return _setting(default, doc, check, fixed)


def text(default: str, doc: str, choices: Sequence[str] = (), fixed: bool = False) -> Any:
    """Declare a string, which may be limited to some choices beside its default."""

    def check(name: str, value: object) -> str:
        if not isinstance(value, str):
            raise InputError(f"{name} must be text, got {reprlib.repr(value)}")
        if choices and value != default and value not in choices:
            raise unknown(name, value, choices)
        return value

    return _setting(default, doc, check, fixed)


def listed(doc: str, numeric: bool = True, fixed: bool = False) -> Any:
    """Declare a list that is empty by default. One value stands for a list of one."""

    def check(name: str, value: object) -> tuple[Any, ...]:
        if isinstance(value, str):
            # `ros2 param dump` writes an unset list as null, which ROS hands back as text.
            value = [] if value == "null" else value.strip("[]").replace(",", " ").split()
        items = list(value) if isinstance(value, Sequence) else [value]
        return vector(name, items) if numeric else tuple(items)

    return _setting((), doc, check, fixed)


def model_path() -> Any:
    """Declare the parameter that names a model file."""
    return text("", "Model file; empty for the shipped reference arm.", fixed=True)


def reliability() -> Any:
    """Declare the parameter that overrides the subscriptions' reliability."""
    doc = "Of subscriptions: `auto` follows the publishers; or `reliable`, `best_effort`."
    return text("auto", doc, ("auto", "reliable", "best_effort"), fixed=True)


def merge_window() -> Any:
    """Declare how long one stream waits for the others under simulated time."""
    doc = "Under simulated time, seconds that an input waits for the other topics; 0 for none."
    return real(0.2, doc, True, most=5)


@dataclass(frozen=True)
class Settings:
    """The base of each node's settings, and those of a node that has none."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            value = entry.default if value is None else entry.metadata["check"](entry.name, value)
            object.__setattr__(self, entry.name, value)

    @classmethod
    def names(cls) -> list[str]:
        """Return the parameters' names."""
        return [entry.name for entry in fields(cls)]

    def changed(self: S, values: Mapping[str, Any]) -> S:
        """Return a copy with those of the values that are this node's."""
        return replace(self, **{name: values[name] for name in self.names() if name in values})
