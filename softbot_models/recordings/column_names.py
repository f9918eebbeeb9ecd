"""Telling from their names which of a file's columns and points are the arm's."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from softbot_models.common import InputError
from softbot_models.recordings.options import METRES, ReadOptions

MAX_INPUTS = 64
MAX_MARKERS = 200
OURS = re.compile(r"t|episode|[uxyz][1-9]\d{0,3}")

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
_UNLABELLED = re.compile(r"(.*:)?(\*\d*|new \d+|(unlabell?ed|unidentified|unnamed).*)|", re.I)
_NO_POSITION = re.compile(
    r"(?<![a-z])(quat|rot|orient|euler|ang|omega|gyr|vel|acc|linear|mag|force|torque|moment|grav)"
    r"|(^|[\W_])[qrvfw]$|^[qrvfw]\d+$|^[am]$"
)
_NOT_MEASURED = re.compile(r"target|desired|goal|setpoint|(?<![a-z])(cmd|ref|des|err|pred|plate)")


class Kind(IntEnum):
    """What a point is. Without names, the markers are the points of the first kind there is."""

    MARKER = 0
    BODY = 1
    UNLABELLED = 2
    OTHER = 3  # taken only by name: a marker of a rigid body, a model's output, a reflection


class Label(NamedTuple):
    """A point's name and kind."""

    name: str
    kind: Kind


def marker_label(name: str) -> Label:
    """Return the label of a marker, which a capture program may have left unlabelled."""
    return Label(name, Kind.UNLABELLED if _UNLABELLED.fullmatch(name) else Kind.MARKER)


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
    return _only(wanted, matches(wanted, names), names, flag)


def _only(wanted: str, found: list[int], names: Sequence[str], flag: str) -> int:
    if not found:
        raise InputError(f"{flag} names '{wanted}', and the file has {listing(names, 40)}")
    if len(found) > 1:
        several = listing([names[index] for index in found])
        raise InputError(f"{flag} names '{wanted}', which could be any of {several}")
    return found[0]


def positions(columns: Mapping[str, int]) -> list[tuple[Label, list[int]]]:
    """Return the points among columns whose names differ only in x, y and z, with their places."""
    found = []
    for name in columns:
        for axis in reversed(list(re.finditer("x", name[:200]))):
            before, after = name[: axis.start()], name[axis.end() :]
            x, y, z, w = (before + letter + after for letter in "xyzw")
            if y in columns and z in columns:
                stem = (before + after.lstrip(" _.") if after else before).strip(" _.:/-") or "xyz"
                if w not in columns and not _NO_POSITION.search(stem):
                    other = _NOT_MEASURED.search(stem)
                    label = Label(stem, Kind.OTHER) if other else marker_label(stem)
                    found.append((label, [columns[x], columns[y], columns[z]]))
                break
    return found


def warn_of_stray_axes(path: Path, columns: Collection[str]) -> None:
    """Warn of columns that end like an axis of a position whose other axes are missing."""
    stray = [
        name
        for name in columns
        if re.search(r"[\W\d_][xyz]$", name)
        and not all(name[:-1] + axis in columns for axis in "xyz")
        and not _NO_POSITION.search(name[:-1].strip(" _.:/-"))
    ]
    if stray:
        text = f"left out {listing(stray)}, since a marker needs x, y and z"
        warnings.warn(f"{path}: {text}", stacklevel=2)


def choose_markers(path: Path, labels: Sequence[Label], options: ReadOptions) -> list[int]:
    """Return the places of the arm's markers from base to tip, and warn of the other points."""
    names = [label.name for label in labels]
    chosen = []
    for wanted in options.marker_names:
        found = matches(wanted, names)
        if len({names[index] for index in found}) == 1:  # both measured and solved, in Motive
            best = min(labels[index].kind for index in found)
            found = [index for index in found if labels[index].kind == best]
        chosen.append(_only(wanted, found, names, "--marker-names"))
    if len(set(chosen)) < len(chosen):
        raise InputError("--marker-names names one marker twice")
    chosen = chosen or _likely_markers(path, labels)
    if len(chosen) > MAX_MARKERS:
        raise InputError(f"{len(chosen)} markers are over the limit of {MAX_MARKERS}")
    warn_left_out(path, [name for index, name in enumerate(names) if index not in chosen])
    return chosen


def check_unnamed(path: Path, count: int, options: ReadOptions) -> None:
    """Say that ``--marker-names`` cannot pick among markers that are only numbered."""
    if options.marker_names:
        text = f"its {count} markers have no names for --marker-names to pick from"
        if count != len(options.marker_names):
            raise InputError(text)
        warnings.warn(f"{path}: {text}, so they keep their order", stacklevel=2)


def warn_left_out(path: Path, names: Sequence[str]) -> None:
    """Warn of points that were not taken as markers."""
    if names:
        text = f"left out {listing(names)}; --marker-names picks the markers, from base to tip"
        warnings.warn(f"{path}: {text}", stacklevel=2)


def _likely_markers(path: Path, labels: Sequence[Label]) -> list[int]:
    kind = min((label.kind for label in labels), default=Kind.OTHER)
    if kind == Kind.OTHER:
        return []
    names = {index: label.name for index, label in enumerate(labels) if label.kind == kind}
    subjects = {re.sub(r":[^:]*$|\[\d+\].*|^[^:[]*$", "", name) for name in names.values()}
    if kind == Kind.MARKER and 1 < len(subjects) < len(names):
        raise InputError(
            f"it has markers of several subjects: {listing(list(names.values()), 40)}. Pick the"
            " arm's with --marker-names, from base to tip"
        )
    tips = [index for index in names if re.search(r"(?<![a-z])tip$", names[index], re.I)][:1]
    rest = [index for index in names if index not in tips]
    in_series = len({re.sub(r"\d+", "0", names[index]) for index in rest}) <= 1
    if in_series and kind != Kind.UNLABELLED:
        return sorted(rest, key=lambda index: natural(names[index])) + tips
    warnings.warn(
        f"{path}: took {listing(list(names.values()))} as the markers from base to tip; if that"
        " is wrong, set --marker-names",
        stacklevel=2,
    )
    return list(names)
