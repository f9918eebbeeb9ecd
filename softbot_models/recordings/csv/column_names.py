"""The names and units of a file's columns, and which column a flag means."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from softbot_models.common import InputError
from softbot_models.recordings.options import METRES, ReadOptions

MAX_INPUTS = 64
MAX_MARKERS = 200
OURS = re.compile(r"t|episode|[uxyz][1-9]\d{0,3}")
OPTIONAL = re.compile(r"(command|tension|q[xyzw])[1-9]\d{0,3}|imu[1-9]\d{0,3}_q[xyzw]")

_UNITS = {
    "s": "secs?|seconds?",
    "ms": "msec|milliseconds?",
    "us": "\u03bcs|usec|microseconds?",
    "ns": "nsec|nanoseconds?",
    "m": "met(er|re)s?",
    "cm": "centimet(er|re)s?",
    "mm": "millimet(er|re)s?",
    "n": "newtons?",
    "": "-|utc|iso.*|date.*",
}


def plain(name: str) -> str:
    """Return a name without its letter case and spare spaces."""
    return " ".join(name.strip("'\ufeff").casefold().split())


def unit_name(text: str) -> str:
    """Return a unit's symbol in lower case, such as mm for ``[Millimeters]``."""
    text = plain(text).strip("#()[] ")
    return next((unit for unit, words in _UNITS.items() if re.fullmatch(words, text)), text)


def metres(name: str, unit: str, options: ReadOptions) -> float:
    """Return the m in one unit of a marker's column; ``--length-unit`` beats the stated one."""
    unit = options.length_unit or unit or "m"
    if unit not in METRES:
        raise InputError(f"'{name}' is in none of {', '.join(METRES)}, but in {unit[:20]}")
    return METRES[unit]


def check_input_units(path: Path, units: Iterable[str], options: ReadOptions) -> None:
    """Warn of inputs that are neither in N nor in m, and have no scale."""
    if (odd := sorted(set(units) - {"", "n", "m"})) and not options.tensions.scale:
        warnings.warn(
            f"{path}: the inputs are in {listing(odd)}, and are taken as they stand; set"
            " --tension-scale to make them N, or m for pulls",
            stacklevel=2,
        )


def listing(names: Sequence[str], most: int = 20) -> str:
    """Return names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more if names else "none"


def natural(name: str) -> list[tuple[int, str]]:
    """Return a key that sorts disk2 before disk10."""
    return [(int(number or -1), text) for number, text in re.findall(r"(\d{1,18})|(\D+)", name)]


def numbered(names: Collection[str], letters: str, limit: int) -> list[str]:
    """Return u1, u2, ... or x1, y1, z1, x2, ... up to the highest among ``names``."""
    ours = [name for name in names if OURS.fullmatch(name) and name[0] in letters]
    count = max((int(name[1:]) for name in ours), default=0)
    if count > limit:
        raise InputError(f"{letters[0]}{count} is over the limit of {limit}")
    wanted = [f"{letter}{index + 1}" for index in range(count) for letter in letters]
    if missing := [name for name in wanted if name not in names]:
        raise InputError(f"the header lacks {', '.join(missing[:9])}")
    return wanted


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """Return the places of the names that fit best: whole, or apart from a prefix or a path."""
    given, parts = _parts(wanted), [_parts(name) for name in names]
    bare = _parts(wanted.rpartition(":")[2])
    tests = (
        lambda index: names[index] == wanted,
        lambda index: parts[index] == given,
        lambda index: parts[index].endswith(given),
        lambda index: parts[index] == bare,
        lambda index: given in parts[index],
    )
    return next(filter(None, (list(filter(test, range(len(names)))) for test in tests)), [])


def _parts(name: str) -> str:
    return "/" + re.sub(r" ?[:/.] ?| - ", "/", plain(name)).strip("/") + "/"


def find(wanted: str, names: Sequence[str], flag: str) -> int:
    """Return the place of the one name that a flag means."""
    return only(wanted, matches(wanted, names), names, flag)


def only(wanted: str, found: list[int], names: Sequence[str], flag: str) -> int:
    """Return the one place that was ``found`` for a flag's name, or say why there is not one."""
    if not found:
        raise InputError(f"{flag} names '{wanted}', and the file has {listing(names, 40)}")
    if len(found) > 1:
        several = listing([names[index] for index in found])
        raise InputError(f"{flag} names '{wanted}', which could be any of {several}")
    return found[0]
