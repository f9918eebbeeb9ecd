"""Reading a CSV recording row by row, in the forms that people and spreadsheets save."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from operator import itemgetter, mul
from pathlib import Path
from typing import NamedTuple

from softbot_models.common import InputError
from softbot_models.recordings.csv.header import Header, find_header
from softbot_models.recordings.csv.text import (
    Lines,
    Numbers,
    date_stamp,
    naming,
    open_lines,
    split,
    tick_of,
)
from softbot_models.recordings.messages.fields import TensionMap
from softbot_models.recordings.options import NANOSECONDS, ReadOptions

MAX_INTERVAL = 3600  # s between two rows of one episode
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")


class Row(NamedTuple):
    """One row. ``first`` is true where an episode starts."""

    stamp: int  # ns
    inputs: list[float]
    markers: list[float]  # x1, y1, z1, ... in m; NaN for an empty cell
    episode: str
    first: bool
    commands: Sequence[float] = ()  # in the inputs' order and unit; NaN for an empty cell


def read_rows(path: Path, options: ReadOptions, inputs: bool = True) -> Iterator[Row]:
    """Yield a file's rows, in constant memory. Without ``inputs``, read time and markers only."""
    with naming(path), open_lines(path) as lines:
        header = find_header(path, lines, options, inputs)
        rows = _Parser(header, lines, path, options.settled).rows()
        if inputs and options.tensions != TensionMap(options.tensions.field):
            rows = (_mapped(row, options.tensions) for row in rows)
        yield from rows


def _mapped(row: Row, tensions: TensionMap) -> Row:
    commands = row.commands and tensions.apply(row.commands)
    return row._replace(inputs=list(tensions.apply(row.inputs)), commands=commands)


class _Parser:
    def __init__(self, header: Header, lines: Lines, path: Path, settled: bool) -> None:
        self._header, self._lines, self._path, self._settled = header, lines, path, settled
        self._columns = [header.time, *header.inputs, *header.markers, *header.commands]
        if len(self._columns) == 1:
            raise InputError("no column was taken as a marker; set --marker-names")
        self._pick = itemgetter(*self._columns)
        self._width = max(index + 1 for index, name in enumerate(header.names) if name)
        self._tick = NANOSECONDS.get(header.time_unit)
        self._numbers = Numbers()
        self._dates = False  # whether time is in ISO 8601

    def rows(self) -> Iterator[Row]:
        last: Row | None = None
        for cells in split(chain([self._header.next_line], self._lines), self._header.delimiter):
            if not "".join(cells).strip() or ("#" in cells[0] and self._is_comment(cells)):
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
        time = cells[self._header.time].strip()
        return not time[-1:].isdigit() and date_stamp(time) is None

    def _unfinished(self, cells: list[str]) -> bool:
        ending = cells[-1].strip()[-1:]
        return len(cells) < self._width or (len(cells) == self._width and ending in "+-.eE")

    def _row(self, cells: list[str], last: Row | None) -> Row:
        header, count = self._header, len(self._header.inputs)
        if len(cells) < self._width or "".join(cells[len(header.names) :]).strip():
            raise InputError(f"it has {len(cells)} cells, and the header {len(header.names)}")
        texts: Sequence[str] = self._pick(cells)
        if last is None:
            self._dates = date_stamp(texts[0]) is not None
        if self._dates:
            texts = ["0", *texts[1:]]
        joined = "".join(texts)
        try:
            values = list(map(float, texts))
            if "_" in joined or not math.isfinite(sum(values)):
                raise ValueError
        except ValueError:
            texts = [self._clean(place, text) for place, text in enumerate(texts)]
            values = list(map(float, texts))
        self._numbers.check_marks(joined)
        episode = "" if header.episode is None else cells[header.episode].strip()
        episode = episode or (last.episode if last else "")
        stamp = self._date(cells[header.time]) if self._dates else self._stamp(texts[0], values[0])
        first = last is None or episode != last.episode
        if last and not first and not 0 <= stamp - last.stamp <= MAX_INTERVAL * 10**9:
            check_interval((stamp - last.stamp) / 1e9, self._settled)
        markers = list(map(mul, values[count + 1 :], header.marker_scales))
        return Row(
            stamp,
            values[1 : count + 1],
            markers,
            episode,
            first,
            values[count + 1 + len(markers) :],
        )

    def _clean(self, place: int, text: str) -> str:
        """Return a cell as Python spells a number."""
        name = self._header.names[self._columns[place]]
        if place == 0 and ":" in text:
            self._date(text)
        plain = self._numbers.clean(name, text)
        if plain == "nan" and place <= len(self._header.inputs):
            raise InputError(f"{name} is {text.strip() or 'empty'}; only a marker may be missing")
        return plain

    def _date(self, text: str) -> int:
        stamp = date_stamp(text)
        if stamp is None:
            raise InputError(
                f"the time {text.strip()[:40]!r} is not an ISO 8601 date-time, such as"
                " 2025-03-04T09:30:00.010Z; give every time so, or as a number"
            )
        return stamp

    def _stamp(self, text: str, value: float) -> int:
        if self._tick is None:
            self._tick = tick_of(value)
        if abs(value) * self._tick > 4e18:
            raise InputError(f"the time {text.strip()} is out of range; set --time-unit")
        return round(value * self._tick) if abs(value) < 1e6 else round(Decimal(text) * self._tick)


def check_interval(seconds: float, settled: bool) -> None:
    """Refuse the seconds from one row to the next, if no recording can have them."""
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
