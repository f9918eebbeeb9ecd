"""Reading a CSV recording row by row, in the forms that people and spreadsheets save."""

from __future__ import annotations

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from operator import itemgetter, mul
from pathlib import Path
from typing import NamedTuple

from softbot_models.common import InputError
from softbot_models.recordings.csv.header import Header, find_header
from softbot_models.recordings.csv.text import (
    LastCells,
    Lines,
    Numbers,
    date_stamp,
    is_number,
    naming,
    open_lines,
    split,
    tick_of,
    warn_cut_off,
)
from softbot_models.recordings.messages.fields import TensionMap, of_load_cells
from softbot_models.recordings.options import NANOSECONDS, ReadOptions
from softbot_models.recordings.streams import LOAD_CELLS

MAX_INTERVAL = 3600  # s between two rows of one episode
_MAX_HOLD = 250_000_000  # ns for which the inputs before stand in for missing ones
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")


class Row(NamedTuple):
    """One row. ``first`` is true where an episode starts."""

    stamp: int  # ns
    inputs: list[float]  # none if one is missing
    markers: list[float]  # x1, y1, z1, ... in m; NaN for an empty cell
    episode: str
    first: bool
    commands: Sequence[float] = ()  # in the inputs' order and unit; NaN for an empty cell
    sensors: Mapping[str, Sequence[float]] = {}  # the streams that have a value in this row


def read_rows(path: Path, options: ReadOptions, inputs: bool = True) -> Iterator[Row]:
    """Yield a file's rows, in constant memory. Without ``inputs``, read time and markers only."""
    with naming(path), open_lines(path) as lines:
        header = find_header(path, lines, options, inputs)
        rows = _Parser(header, lines, path, options.settled).rows()
        if inputs and options.tensions != TensionMap(options.tensions.field):
            rows = (_mapped(row, options.tensions) for row in rows)
        cells = replace(options.load_cells, field="")
        cells = replace(cells, order=cells.order or options.tensions.order)
        if LOAD_CELLS in header.sensors and cells != TensionMap():
            rows = (_with_mapped_cells(row, cells) for row in rows)
        yield from rows


def _with_mapped_cells(row: Row, cells: TensionMap) -> Row:
    if LOAD_CELLS not in row.sensors:
        return row
    try:
        values = cells.apply(row.sensors[LOAD_CELLS])
    except InputError as error:
        raise InputError(of_load_cells(str(error))) from None
    if row.inputs and len(values) != len(row.inputs):
        raise InputError(f"--load-cell-order picks {len(values)} for {len(row.inputs)} inputs")
    return row._replace(sensors={**row.sensors, LOAD_CELLS: values})


def _mapped(row: Row, tensions: TensionMap) -> Row:
    commands = row.commands and tensions.apply(row.commands)
    return row._replace(inputs=row.inputs and list(tensions.apply(row.inputs)), commands=commands)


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
        self._left_out: Counter[str] = Counter()  # rows, by cause
        self._first_left_out: dict[str, int] = {}

    def rows(self) -> Iterator[Row]:
        """Yield the rows. One that lacks an input gives its markers, if inputs came just before."""
        known: int | None = None  # the stamp of this episode's latest inputs
        found = False
        for row in self._every_row():
            known = None if row.first else known
            if not math.isnan(sum(row.inputs)):
                yield row._replace(first=True) if known is None else row
                known, found = row.stamp, True
                continue
            lacking = self._header.inputs[list(map(math.isnan, row.inputs)).index(True)]
            held = known is not None and row.stamp - known <= _MAX_HOLD and not self._settled
            if not (held and row.sensors and all(map(math.isnan, row.inputs))):  # a faster sensor
                self._leave_out(f"samples in which {self._header.names[lacking]} is empty or NaN")
            if held:
                yield row._replace(inputs=[])
        notes = [
            f"left out {count} {what}, the first in row {self._first_left_out[what]}"
            for what, count in self._left_out.items()
        ]
        if not found:
            cause = "no row has every input: " + "; ".join(notes)
            raise InputError(cause if notes else "there are no rows below the header")
        for note in notes:
            warnings.warn(f"{self._path}: {note}", stacklevel=2)

    def _leave_out(self, what: str) -> None:
        self._left_out[what] += 1
        self._first_left_out.setdefault(what, self._lines.number)

    def _every_row(self) -> Iterator[Row]:
        last: Row | None = None
        ending, below_header = LastCells(self._path, self._lines), False
        used = {*self._columns, self._header.episode, *chain(*self._header.sensors.values())}
        for cells in split(chain([self._header.next_line], self._lines), self._header.delimiter):
            if not "".join(cells).strip() or ("#" in cells[0] and self._is_comment(cells)):
                continue
            if len(cells) == self._width and len(cells) - 1 in used and ending.cut_off(cells):
                return
            try:
                last = self._row(cells, last, below_header)
            except InputError as error:
                if self._is_header(cells):
                    self._leave_out("repeated headers")
                    below_header = True
                    continue
                if below_header and not any(map(is_number, cells)):  # its row of units
                    continue
                if self._lines.ended or last is None or not self._unfinished(cells):
                    raise InputError(f"row {self._lines.number}: {error}") from None
                warn_cut_off(self._path, self._lines)
                return
            below_header = False
            yield last

    def _is_header(self, cells: list[str]) -> bool:
        names = [cell.lstrip("\ufeff").strip().strip('"') for cell in cells[: self._width]]
        return names == self._header.names[: self._width]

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

    def _row(self, cells: list[str], last: Row | None, below_header: bool) -> Row:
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
            first = below_header  # where a logger began anew, or two files were joined
            if not first:
                check_interval((stamp - last.stamp) / 1e9, self._settled)
        markers = list(map(mul, values[count + 1 :], header.marker_scales))
        return Row(
            stamp,
            values[1 : count + 1],
            markers,
            episode,
            first,
            values[count + 1 + len(markers) :],
            self._sensors(cells) if header.sensors else {},
        )

    def _sensors(self, cells: list[str]) -> dict[str, list[float]]:
        streams = {}
        for name, places in self._header.sensors.items():
            texts = ["" if at is None else cells[at] for at in places]
            joined = "".join(texts)
            if not joined:
                continue
            try:
                values = list(map(float, texts))
                if "_" in joined or not math.isfinite(sum(values)):
                    raise ValueError
            except ValueError:
                values = [self._reading(name, text) for text in texts]
                if all(map(math.isnan, values)):
                    continue
            streams[name] = values
        return streams

    def _reading(self, stream: str, text: str) -> float:
        """A sensor's fault, such as a logger's ERR, does not cost the recording."""
        try:
            return float(Numbers().clean(stream, text))
        except InputError:
            self._leave_out(f"values of {stream} that are no finite numbers")
            return math.nan

    def _clean(self, place: int, text: str) -> str:
        """Return a cell as Python spells a number."""
        name = self._header.names[self._columns[place]]
        if place == 0 and ":" in text:
            self._date(text)
        plain = self._numbers.clean(name, text)
        if plain == "nan" and place == 0:
            raise InputError(f"{name} is {text.strip() or 'empty'}; every row needs its time")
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
