"""What a fit may change in a part of a model: a section, a tendon, an actuator or a sensor."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

_Part = TypeVar("_Part")
_LIMIT = 12.0  # standard deviations, beyond which a logarithm has no effect


@dataclass(frozen=True)
class Parameter:
    """One number of a part. Its prior is a normal distribution around the part's own value.

    Args:
        path: From the part to the number, such as ``lag`` or ``tendons[2].offset``.
        spread: The prior's standard deviation, in the number's unit or that of its logarithm.
        logarithmic: Whether the prior is on the logarithm, for a number that stays positive.
        least: The number's lower bound.
        optional: The name of a group that keeps the described values unless the data clearly asks
            for others; empty if the number is always fitted.
        unit: For people.
        along: The paths of further numbers that take the same change, as a shear modulus does with
            Young's. They may have parameters of their own too.
    """

    path: str
    spread: float
    logarithmic: bool = False
    least: float = -math.inf
    optional: str = ""
    unit: str = ""
    along: tuple[str, ...] = ()

    def below(self, prefix: str) -> Parameter:
        """Return the parameter as the part's owner sees it, where the part is at ``prefix``."""
        along = tuple(f"{prefix}.{path}" for path in self.along)
        return replace(self, path=f"{prefix}.{self.path}", along=along)

    def moved(self, value: float, deviations: float) -> float:
        """Return a value after a change of so many standard deviations of the prior."""
        if self.logarithmic:
            return value * math.exp(self.spread * min(max(deviations, -_LIMIT), _LIMIT))
        return max(value + self.spread * deviations, self.least)

    def deviations(self, value: float, moved: float) -> float:
        """Return the standard deviations of the prior from a value to another."""
        if self.logarithmic:
            return math.log(moved / value) / self.spread if moved > 0 else -math.inf
        return (moved - value) / self.spread


def components(
    path: str, size: int, spread: float, unit: str, optional: str = ""
) -> list[Parameter]:
    """Return a parameter for each of a vector's ``size`` numbers. See ``Parameter``."""
    return [Parameter(f"{path}[{i}]", spread, optional=optional, unit=unit) for i in range(size)]


def declared(part: Any, prefix: str) -> list[Parameter]:
    """Return a part's ``parameters()`` as its owner sees them. Its optional groups stay its own."""
    return [
        replace(own.below(prefix), optional=own.optional and f"{prefix}.{own.optional}")
        for own in part.parameters()
    ]


def value_at(part: object, path: str) -> Any:
    """Return what a path leads to."""
    found: Any = part
    for step in _steps(path):
        found = found[step] if isinstance(step, int) else getattr(found, step)
    return found


def with_values(part: _Part, values: Mapping[str, Any]) -> _Part:
    """Return a copy of nested dataclasses, tuples and arrays with new values at these paths."""
    return _changed(part, {_steps(path): value for path, value in values.items()})


@lru_cache(maxsize=4096)
def _steps(path: str) -> tuple[int | str, ...]:
    return tuple(int(step) if step.isdigit() else step for step in re.findall(r"\w+", path))


def _changed(part: Any, values: dict[tuple[int | str, ...], Any]) -> Any:
    if () in values:
        return values[()]
    children: dict[Any, dict[tuple[int | str, ...], Any]] = {}
    for (first, *rest), value in values.items():
        children.setdefault(first, {})[tuple(rest)] = value
    if all(isinstance(step, str) for step in children):
        return replace(part, **{k: _changed(getattr(part, k), v) for k, v in children.items()})
    items = list(part) if isinstance(part, tuple) else part.copy()
    for index, changes in children.items():
        items[index] = _changed(part[index], changes)
    return tuple(items) if isinstance(part, tuple) else items
