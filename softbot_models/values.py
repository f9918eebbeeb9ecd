"""Turning what people give, in YAML, as a parameter or in a call, into checked values."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import yaml

from softbot_models.common import Array, InputError, unknown
from softbot_models.files import PathLike, read_text

MAX_YAML_BYTES = 200_000
_Kind = TypeVar("_Kind")


def number(
    name: str,
    value: object,
    *,
    above: float | None = None,
    least: float | None = None,
    most: float | None = None,
) -> float:
    """Return ``value`` as a finite float within the bounds. ``50`` and ``"1e5"`` are numbers."""
    try:
        if isinstance(value, bool) or not isinstance(value, (numbers.Real, str)):
            raise ValueError
        result = float(value)
    except (ValueError, OverflowError):
        raise InputError(f"{name} must be a number, got {reprlib.repr(value)}") from None
    if not math.isfinite(result):
        raise InputError(f"{name} must be finite, got {result}")
    if above is not None and result <= above:
        raise InputError(f"{name} must be above {above:g}, got {result:g}")
    if least is not None and result < least:
        raise InputError(f"{name} must be at least {least:g}, got {result:g}")
    if most is not None and result > most:
        raise InputError(f"{name} must be at most {most:g}, got {result:g}")
    return result


def integer(name: str, value: object, *, least: int = 0, most: int | None = None) -> int:
    """Return ``value`` as a whole number within the bounds."""
    result = number(name, value, least=least, most=most)
    if not result.is_integer():
        raise InputError(f"{name} must be a whole number, got {result:g}")
    return int(result)


def vector(name: str, value: object, length: int | None = None) -> tuple[float, ...]:
    """Return a list of finite numbers as a tuple."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, (str, bytes)) or not isinstance(value, Sequence):
        raise InputError(f"{name} must be a list of numbers, got {reprlib.repr(value)}")
    if length is not None and len(value) != length:
        raise InputError(f"{name} must have {length} values, got {len(value)}")
    return tuple(number(f"{name}[{index}]", item) for index, item in enumerate(value))


def array(
    name: str, value: object, shape: Sequence[int | None] | None = None, *, finite: bool = True
) -> Array:
    """Return an array, or nested lists of numbers, as a new array of floats.

    In ``shape``, None is an axis of any size; without a ``shape``, any will do. With ``finite``
    false, NaN and infinity are left for the caller to judge.
    """
    try:
        given = np.asarray(value)
        if value is None or given.dtype.kind in "cmM":  # these would be cast without an error
            raise ValueError
        result = given.astype(float)
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f"{name} must be numbers, in rows of equal length; got {reprlib.repr(value)}"
        ) from None
    if shape is not None and result.shape != shape:
        fits = all(want in (None, got) for want, got in zip(shape, result.shape, strict=False))
        if result.ndim != len(shape) or not fits:
            wanted = str(tuple(shape)).replace("None", "any")
            raise InputError(f"{name} must have the shape {wanted}, got {result.shape}")
    if finite and np.count_nonzero(good := np.isfinite(result)) < result.size:
        place = "".join(f"[{index}]" for index in np.argwhere(~good)[0])
        raise InputError(f"{name}{place} must be finite, got {result[~good][0]}")
    return result


def rows(name: str, value: object, width: int, *, finite: bool = True) -> Array:
    """Return one row of ``width`` numbers, or any batch of them, as a new array (..., width)."""
    result = array(name, value, finite=finite)
    if result.shape[-1:] != (width,):
        raise InputError(f"{name} must have {width} values in a row, got the shape {result.shape}")
    return result


def function(name: str, value: _Kind) -> _Kind:
    """Return ``value``, which must be callable."""
    if not callable(value):
        raise InputError(f"{name} must be a function, got {reprlib.repr(value)}")
    return value


def instance(name: str, value: object, kind: type[_Kind]) -> _Kind:
    """Return ``value``, which must be of the class ``kind``."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, got {reprlib.repr(value)}")
    return value


def listed(name: str, value: object, kind: type[_Kind]) -> list[_Kind]:
    """Return the items of a list, or of any iterable but text, which must all be of ``kind``."""
    if isinstance(value, (str, bytes)) or not np.iterable(value):
        raise InputError(f"{name} must be a list, got {reprlib.repr(value)}")
    return [instance(f"{name}[{index}]", item, kind) for index, item in enumerate(value)]


def mapping(
    name: str, value: object, required: Iterable[str], optional: Iterable[str] = ()
) -> dict[str, Any]:
    """Return ``value`` as a dict that has every required key and no unknown one."""
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a mapping of keys to values, got {reprlib.repr(value)}")
    needed = list(required)
    known = [*needed, *optional]
    for key in value:
        if key not in known:
            raise unknown(f"key of {name}", key, known)
    missing = [key for key in needed if key not in value]
    if missing:
        raise InputError(f"{name} lacks {', '.join(missing)}")
    return value


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which PyYAML would let overwrite the first one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise ValueError(f"the key '{key.value}' is given again on line {line}")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 030 as octal and 1:30 as ninety. Leave such forms to `number`.
_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: int(node.value) if node.value.lstrip("+-").isdigit() else node.value,
)


def yaml_text(path: PathLike) -> str:
    """Return a YAML file's text. Text copied from a web page has no-break spaces for spaces."""
    return read_text(path, MAX_YAML_BYTES).replace("\N{NO-BREAK SPACE}", " ")


def load_yaml(path: PathLike) -> object:
    """Read a YAML file of plain data."""
    text = yaml_text(path)
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
