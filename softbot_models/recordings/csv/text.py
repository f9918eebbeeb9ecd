"""Lines, cells, numbers and dates, as people and programs write them."""

from __future__ import annotations

import csv
import json
import math
import re
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TextIO

from softbot_models.common import InputError
from softbot_models.recordings.options import NANOSECONDS

MAX_LINE = 100_000  # characters
MAX_TITLE_ROWS = 100
EARLIEST_DATE = 10**17  # ns since the epoch, in 1973; a smaller stamp is on a clock of its own

_HIDDEN = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-"}
_DATE = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)[.,](\d+))?"
    r" ?(?:(Z|UTC)|([+-]\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name into any error of reading it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def open_lines(path: Path, limit: int = MAX_LINE) -> Iterator[Lines]:
    """Open a text file whose lines have at most ``limit`` characters."""
    with open(path, "rb") as raw:
        head = raw.read(200)
    encoding = json.detect_encoding(head)
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")) or ("8" in encoding and 0 in head):
        raise InputError("this is not text, a bag, C3D or MAT; save a spreadsheet as CSV")
    with open(path, encoding=encoding, errors="replace", newline="") as stream:
        yield Lines(stream, limit)


class Lines:
    """Counts lines, and refuses one that is too long before it fills the memory."""

    def __init__(self, stream: TextIO, limit: int) -> None:
        self._stream, self._limit = stream, limit
        self.number = 0
        self.ended = True  # whether the last line had its line break

    def __iter__(self) -> Lines:
        return self

    def __next__(self) -> str:
        line = self._stream.readline(self._limit)
        if not line:
            raise StopIteration
        self.number += 1
        if len(line) >= self._limit:
            raise InputError(f"row {self.number} is over the limit of {self._limit:,} characters")
        self.ended = line[-1] in "\r\n"
        return line.rstrip("\x1a\0")


class LastCells:
    """Tells whether a file without a final line break ends inside a number.

    Editors save whole files so too. The evidence is the decimals in the rows above.
    """

    def __init__(self, path: Path, lines: Lines) -> None:
        self._path, self._lines = path, lines
        self._above: deque[str] = deque(maxlen=200)

    def cut_off(self, cells: Sequence[str]) -> bool:
        """Return whether to leave out a row whose last cell is in use. Any doubt gets a warning."""
        if self._lines.ended:
            self._above.append(cells[-1])
            return False
        above = [_decimals(cell) for cell in self._above if is_number(cell)]
        own = _decimals(cells[-1])
        if not above or own >= max(above) or not any(map(is_number, cells[-2:])):
            return False
        rare = sum(each <= own for each in above) < 0.05 * len(above)
        if rare and max(above)[0] >= 3:
            warn_cut_off(self._path, self._lines)
            return True
        warnings.warn(
            f"{self._path}: row {self._lines.number} ends in {cells[-1].strip()!r} with no line"
            " break, and was read so; if the file is cut off there, delete that row",
            stacklevel=2,
        )
        return False


def _decimals(cell: str) -> tuple[int, int]:
    """Return how many characters follow the decimal mark, and without one, how many digits."""
    whole, mark, rest = cell.strip().replace(",", ".").partition(".")
    return (len(rest), 0) if mark else (-1, len(whole.lstrip("+-")))


def warn_cut_off(path: Path, lines: Lines) -> None:
    """Say that the line which was read last is left out."""
    warnings.warn(f"{path}: row {lines.number} is cut off and was left out", stacklevel=3)


def split(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    """Split lines into cells. A space stands for any run of white space."""
    if delimiter == " ":
        return (line.split() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


class Numbers:
    """One file's numbers, which have decimal points or decimal commas, but not both."""

    def __init__(self) -> None:
        self._decimal_mark = ""

    def check_marks(self, text: str) -> None:
        """Refuse cells whose decimal mark is not that of the cells before."""
        for mark in ".,":
            if mark in text and mark != self._decimal_mark:
                if self._decimal_mark:
                    raise InputError(
                        "the file has both points and commas in its numbers, so it is unclear "
                        "which is the decimal mark; save it without thousands separators"
                    )
                self._decimal_mark = mark

    def clean(self, name: str, text: str) -> str:
        """Return a cell of the column ``name`` as Python spells a number; "nan" if it has none."""
        plain = text.strip().lstrip("'").replace("\u2212", "-").replace(",", ".")
        if plain.casefold() in _HIDDEN:
            return "nan"
        try:
            if "_" not in plain and math.isfinite(float(plain)):
                return plain
        except ValueError:
            self.check_marks(text)
        raise InputError(f"{name} is {text.strip()[:40]!r}, which is not a finite number")


def is_number(text: str) -> bool:
    """Return whether a cell starts as a number or a date does."""
    return re.match(r"\s*'?[-+\u2212]?[.,]?\d", text) is not None


def tick_of(time: float) -> int:
    """Return the ns in one unit of time: a date since 1973 has a different size in each unit."""
    sizes = zip((1e17, 1e14, 1e11), ("ns", "us", "ms"), strict=True)
    return NANOSECONDS[next((unit for size, unit in sizes if abs(time) >= size), "s")]


def date_stamp(text: str) -> int | None:
    """Return an ISO 8601 date-time in ns since the epoch, or None. Without a zone, it is local."""
    match = _DATE.fullmatch(text.strip().lstrip("'"))
    if not match:
        return None
    # Python 3.10 reads neither Z nor every number of decimals.
    whole, decimals, utc, hours, minutes = match.groups("")
    zone = "+00:00" if utc else hours and f"{hours}:{minutes or '00'}"
    try:
        seconds = round(datetime.fromisoformat(whole + zone).timestamp())
    except (ValueError, OverflowError):
        return None
    return seconds * 10**9 + int(decimals[:9].ljust(9, "0")) if abs(seconds) < 4e9 else None
