"""The rows of an export in text, and the numbers in them."""

from __future__ import annotations

import math
from array import array
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.csv.text import LastCells, Lines, Numbers, split, warn_cut_off
from softbot_models.recordings.options import MAX_VALUES

MAX_EXPORT_LINE = 5_000_000  # characters; every reflection in a take adds three columns


class Table:
    """The rows of a file, apart from empty ones and comments."""

    def __init__(self, path: Path, lines: Lines, delimiter: str) -> None:
        self.path, self._lines, self._numbers, self._count = path, lines, Numbers(), 0
        self.faults: dict[int, str] = {}  # of the optional columns that were read last
        self.rows: Iterator[list[str]] = (
            cells
            for cells in split(lines, delimiter)
            if "".join(cells).strip() and not _is_comment(cells[0])
        )

    def refusal(self, reason: object) -> InputError:
        """Return an error about the row that was read last."""
        return InputError(f"row {self._lines.number}: {reason}")

    def number(self, name: str, text: str) -> float:
        """Return a positive number that a header states, such as a rate."""
        value = float(self._numbers.clean(name, text))
        if not 1e-6 < value < 1e12:
            raise InputError(f"{name} is {text.strip()[:40]!r}, which is not a positive number")
        return value

    def read(
        self,
        rows: Iterable[list[str]],
        names: Sequence[str],
        columns: Sequence[int],
        stops: Container[int] = (),
        optional: Container[int] = (),
    ) -> dict[int, Array]:
        """Return some columns of the rows, with NaN for an empty cell.

        Args:
            rows: Cells, from ``self.rows``.
            names: Of every column.
            columns: The places of those to read.
            stops: The columns before which a row may end, as when its last markers are hidden.
            optional: The columns that may not be needed. Text in one is noted in ``faults``.
        """
        values, needed, self.faults = array("d"), max(columns) + 1, {}
        ending = LastCells(self.path, self._lines)
        for cells in rows:
            short = len(cells) < needed
            if short and not self._lines.ended and values:
                warn_cut_off(self.path, self._lines)
                break
            if len(cells) == needed and ending.cut_off(cells):
                break
            at_stop = len(cells) in stops or (len(cells) - 1 in stops and not cells[-1])
            if (short and not at_stop) or "".join(cells[len(names) :]).strip():
                raise self.refusal(f"it has {len(cells)} cells, and the header {len(names)}")
            cells += [""] * (needed - len(cells))
            try:
                row = self._plain_values([cells[at] for at in columns])
                values.extend(row or [self._value(cells, names, at, optional) for at in columns])
            except InputError as error:
                raise self.refusal(error) from None
            self._count += len(columns)
            if self._count > MAX_VALUES:
                raise InputError(f"it has over {MAX_VALUES:,} values, the limit; split it")
        return dict(zip(columns, np.frombuffer(values).reshape(-1, len(columns)).T, strict=True))

    def _plain_values(self, texts: list[str]) -> list[float]:
        """Return cells that Python reads as they are, or else nothing."""
        try:
            values = [float(text) if text else math.nan for text in texts]
        except ValueError:
            return []
        self._numbers.check_marks(joined := "".join(texts))
        return [] if "_" in joined or math.inf in values or -math.inf in values else values

    def _value(
        self, cells: list[str], names: Sequence[str], at: int, optional: Container[int]
    ) -> float:
        if at in self.faults:
            return math.nan
        try:
            value = float(self._numbers.clean(names[at], cells[at]))
        except InputError as error:
            if at not in optional:
                raise
            self.faults[at] = str(self.refusal(error))
            return math.nan
        self._numbers.check_marks(cells[at])
        return value


def _is_comment(first: str) -> bool:
    """A spreadsheet's error, such as #REF!, is a damaged row."""
    return first.startswith("#") and not (
        first.isupper() and first[-1] in "!?A" and first[1] != " "
    )


def stripped(cells: Iterable[str], width: int = 0) -> list[str]:
    """Return a header's cells without the empty ones at its end, but at least ``width``."""
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names + [""] * (width - len(names))


def axis_columns(names: Sequence[str], prefix: str = "", axes: str = "XYZ") -> list[int]:
    """Return each place from which the columns are named as the ``axes``, after ``prefix``."""
    upper, wanted = [name.upper() for name in names], [prefix + axis for axis in axes]
    return [at for at in range(len(names)) if upper[at : at + len(axes)] == wanted]


def side_by_side(columns: Mapping[int, Array], places: Sequence[int] | None) -> Array | None:
    """Return the columns at some places as (rows, places), or None if there are no places."""
    return np.column_stack([columns[at] for at in places]) if places else None
