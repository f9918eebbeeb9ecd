"""Finding a CSV recording's header row, and which column is which."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from softbot_models.common import InputError
from softbot_models.recordings.options import METRES, NANOSECONDS, ReadOptions

MAX_TITLE_ROWS = 100
MAX_INPUTS = 64
MAX_MARKERS = 200

_OURS = re.compile(r"t|episode|[uxyz][1-9]\d{0,3}")
_WITH_UNIT = re.compile(r"(.*?)\s*(?:[(\[]\s*(\S*?)\s*[)\]]|_(s|ms|us|ns|m|cm|mm|n))")
_UNIT_NAMES = {"sec": "s", "seconds": "s", "\u03bcs": "us"}


@dataclass(frozen=True)
class Header:
    """The layout of a file. Columns are indices into a row's cells."""

    line: int
    delimiter: str
    names: list[str]
    time: int
    time_unit: str
    inputs: list[int]
    markers: list[int]  # x1, y1, z1, x2, ...
    marker_scales: list[float]  # to metres
    episode: int | None


def split(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    """Split lines into cells. A space stands for any run of white space."""
    if delimiter == " ":
        return (line.split() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def find_header(lines: Iterator[str], options: ReadOptions) -> Header:
    """Consume lines up to the header row, which is the first that names time and an input."""
    for ours in options.columns:
        if not _OURS.fullmatch(ours):
            raise InputError(f"--columns names '{ours}', which is none of t, episode, u1, x1, ...")
    theirs = {_plain(name): ours for ours, name in options.columns.items()}
    widest: list[str] = []
    for number, line in enumerate(islice(lines, MAX_TITLE_ROWS), start=1):
        for delimiter in ",;\t| ":
            names = [cell.strip() for cell in next(split(iter([line.lstrip("#")]), delimiter), [])]
            columns = [_identify(name, theirs) for name in names]
            found = {name for name, _ in columns}
            if "u1" in found and found & {"t", "time"}:
                return _layout(number, delimiter, names, columns, options)
            if delimiter != " " and len(names) > len(widest):
                widest = names
    if not any(widest):
        raise InputError("the file is empty")
    raise InputError(
        f"no header with the columns t and u1 in the first {MAX_TITLE_ROWS} rows. The widest row "
        f"has {', '.join(repr(name[:30]) for name in widest[:12])}. "
        "Name your own columns with --columns t=NAME u1=NAME ..."
    )


def _plain(name: str) -> str:
    return " ".join(name.strip("'\ufeff").casefold().split())


def _identify(name: str, theirs: dict[str, str]) -> tuple[str, str]:
    """Return our name for a column, or its own, and the unit that it states."""
    plain = _plain(name)
    match = _WITH_UNIT.fullmatch(plain)
    base, unit = (match[1], match[2] or match[3] or "") if match else (plain, "")
    ours = theirs.get(plain) or theirs.get(base)
    if ours is None:
        ours = re.sub(r"^([uxyz])[ _](?=\d+$)", r"\1", base)
        if ours in theirs.values():
            ours = ""  # the flag gave this role to another column
    return ours, _UNIT_NAMES.get(unit, unit)


def _layout(
    line: int,
    delimiter: str,
    names: list[str],
    columns: list[tuple[str, str]],
    options: ReadOptions,
) -> Header:
    time_name = "t" if any(name == "t" for name, _ in columns) else "time"
    place: dict[str, int] = {}
    for index, (name, _) in enumerate(columns):
        if name in ("u0", "x0"):
            raise InputError(f"row {line}: columns count from 1, but there is a {name}")
        if name == time_name or _OURS.fullmatch(name):
            if name in place:
                raise InputError(f"row {line}: the column {name} appears twice")
            place[name] = index
    for ours, name in options.columns.items():
        if ours not in place:
            raise InputError(f"row {line}: there is no column '{name}' to take as {ours}")

    def numbered(letters: str, limit: int) -> list[int]:
        count = max((int(name[1:]) for name in place if name[0] in letters), default=0)
        if count > limit:
            raise InputError(f"row {line}: {letters[0]}{count} is over the limit of {limit}")
        wanted = [f"{letter}{index + 1}" for index in range(count) for letter in letters]
        missing = [name for name in wanted if name not in place]
        if missing:
            raise InputError(f"row {line}: the header lacks {', '.join(missing[:9])}")
        return [place[name] for name in wanted]

    def unit(index: int, given: str, known: list[str]) -> str:
        stated = columns[index][1]
        if not given and stated and stated not in known:
            raise InputError(f"row {line}: '{names[index]}' is in none of {', '.join(known)}")
        return given or stated

    markers = numbered("xyz", MAX_MARKERS) if options.markers else []
    return Header(
        line,
        delimiter,
        names,
        place[time_name],
        unit(place[time_name], options.time_unit, list(NANOSECONDS)),
        numbered("u", MAX_INPUTS),
        markers,
        [METRES[unit(index, options.length_unit, list(METRES)) or "m"] for index in markers],
        place.get("episode"),
    )
