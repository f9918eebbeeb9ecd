"""Reading a CSV recording row by row, in the forms that people and spreadsheets save."""

from __future__ import annotations

import csv
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from operator import itemgetter, mul
from pathlib import Path
from typing import NamedTuple, TextIO

from softbot_models.common import InputError
from softbot_models.files import text_encoding
from softbot_models.recordings.csv_header import Header, find_header, split
from softbot_models.recordings.messages import TensionMap
from softbot_models.recordings.options import NANOSECONDS, ReadOptions

MAX_LINE = 100_000  # characters
MAX_INTERVAL = 3600  # s between two rows of one episode
_HIDDEN = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")


class Row(NamedTuple):
    """One row. ``first`` is true where an episode starts."""

    stamp: int  # ns
    inputs: list[float]
    markers: list[float]  # x1, y1, z1, ... in m; NaN for an empty cell
    episode: str
    first: bool


def read_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    """Yield a file's rows, in constant memory."""
    try:
        with open(path, "rb") as raw:
            head = raw.read(200)
        encoding = text_encoding(head)
        if head.startswith((b"PK\x03\x04", b"\x1f\x8b")) or ("8" in encoding and 0 in head):
            raise InputError("this is neither text nor a bag; save a spreadsheet as CSV")
        with open(path, encoding=encoding, errors="replace", newline="") as stream:
            lines = _Lines(stream)
            rows = _Parser(find_header(lines, options), lines, path, options.settled).rows()
            if options.tensions != TensionMap(options.tensions.field):
                rows = (
                    row._replace(inputs=list(options.tensions.apply(row.inputs))) for row in rows
                )
            yield from rows
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


class _Lines:
    """Counts lines, and refuses one that is too long before it fills the memory."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.number = 0
        self.ended = True  # whether the last line had its line break

    def __iter__(self) -> _Lines:
        return self

    def __next__(self) -> str:
        line = self._stream.readline(MAX_LINE)
        if not line:
            raise StopIteration
        self.number += 1
        if len(line) >= MAX_LINE:
            raise InputError(f"row {self.number} is over the limit of {MAX_LINE:,} characters")
        self.ended = line[-1] in "\r\n"
        return line.rstrip("\x1a\0")


class _Parser:
    def __init__(self, header: Header, lines: _Lines, path: Path, settled: bool) -> None:
        self._header, self._lines, self._path, self._settled = header, lines, path, settled
        self._columns = [header.time, *header.inputs, *header.markers]
        self._pick = itemgetter(*self._columns)
        self._width = max(index + 1 for index, name in enumerate(header.names) if name)
        self._tick = NANOSECONDS.get(header.time_unit)
        self._decimal_mark = ""

    def rows(self) -> Iterator[Row]:
        last: Row | None = None
        for cells in split(self._lines, self._header.delimiter):
            if not "".join(cells).strip() or self._is_comment(cells):
                continue
            try:
                last = self._row(cells, last)
            except InputError as error:
                where = f"row {self._lines.number}"
                if self._lines.ended or last is None or not self._unfinished(cells):
                    raise InputError(f"{where}: {error}") from None
                warnings.warn(f"{self._path}: {where} is cut off and was left out", stacklevel=2)
                return
            yield last
        if last is None:
            raise InputError("there are no rows below the header")

    def _is_comment(self, cells: list[str]) -> bool:
        """A full row may start with # too: in a spreadsheet's error, or in a column of text."""
        first = cells[0].strip()
        if not first.startswith("#") or len(cells) < self._width:
            return first.startswith("#")
        if 0 in self._columns:
            return not _SHEET_ERROR.fullmatch(first)
        return not cells[self._header.time].strip()[-1:].isdigit()

    def _unfinished(self, cells: list[str]) -> bool:
        ending = cells[-1].strip()[-1:]
        return len(cells) < self._width or (len(cells) == self._width and ending in "+-.eE")

    def _row(self, cells: list[str], last: Row | None) -> Row:
        header, count = self._header, len(self._header.inputs)
        if len(cells) < self._width or "".join(cells[len(header.names) :]).strip():
            raise InputError(f"it has {len(cells)} cells, and the header {len(header.names)}")
        texts: Sequence[str] = self._pick(cells)
        joined = "".join(texts)
        try:
            values = list(map(float, texts))
            if "_" in joined or not math.isfinite(sum(values)):
                raise ValueError
        except ValueError:
            texts = [self._clean(place, text) for place, text in enumerate(texts)]
            values = list(map(float, texts))
        self._check_decimal_marks(joined)
        episode = "" if header.episode is None else cells[header.episode].strip()
        episode = episode or (last.episode if last else "")
        stamp = self._stamp(texts[0], values[0])
        first = last is None or episode != last.episode
        if last and not first:
            _check_interval((stamp - last.stamp) / 1e9, self._settled)
        markers = list(map(mul, values[count + 1 :], header.marker_scales))
        return Row(stamp, values[1 : count + 1], markers, episode, first)

    def _check_decimal_marks(self, text: str) -> None:
        for mark in ".,":
            if mark in text and mark != self._decimal_mark:
                if self._decimal_mark:
                    raise InputError(
                        "the file has both points and commas in its numbers, so it is unclear "
                        "which is the decimal mark; save it without thousands separators"
                    )
                self._decimal_mark = mark

    def _clean(self, place: int, text: str) -> str:
        """Return a cell as Python spells a number."""
        name = self._header.names[self._columns[place]]
        plain = text.strip().lstrip("'").replace("\u2212", "-").replace(",", ".")
        if plain.casefold() in _HIDDEN or plain.casefold() == "-nan":
            if place > len(self._header.inputs):
                return "nan"
            raise InputError(f"{name} is {text.strip() or 'empty'}; only a marker may be missing")
        try:
            if "_" not in plain and math.isfinite(float(plain)):
                return plain
        except ValueError:
            self._check_decimal_marks(text)
        raise InputError(f"{name} is {text.strip()[:40]!r}, which is not a finite number")

    def _stamp(self, text: str, value: float) -> int:
        if self._tick is None:
            # A date since 1973 has a different size in each unit.
            sizes = zip((1e17, 1e14, 1e11, 0), ("ns", "us", "ms", "s"), strict=True)
            self._tick = NANOSECONDS[next(unit for size, unit in sizes if abs(value) >= size)]
        if abs(value) * self._tick > 4e18:
            raise InputError(f"the time {text.strip()} is out of range; set --time-unit")
        return round(value * self._tick) if abs(value) < 1e6 else round(Decimal(text) * self._tick)


def _check_interval(seconds: float, settled: bool) -> None:
    if seconds < 0:
        raise InputError(
            f"time goes back by {-seconds:g} s; sort the rows, or number separate runs in a "
            "column named episode"
        )
    if seconds > MAX_INTERVAL and not settled:
        raise InputError(
            f"time jumps by {seconds:g} s; if it is not in seconds set --time-unit, or else "
            "number separate runs in a column named episode"
        )
