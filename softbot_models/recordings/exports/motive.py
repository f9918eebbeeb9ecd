"""The CSV export of OptiTrack Motive.

A row of settings comes first. Then each column has a type, a name, an id, a quantity (Position,
Rotation, ...) and an axis, each in a row of its own.
"""

from __future__ import annotations

import re
import warnings
from itertools import pairwise

import numpy as np

from softbot_models.common import InputError
from softbot_models.recordings.csv.column_names import matches, unit_name
from softbot_models.recordings.csv.text import date_stamp
from softbot_models.recordings.exports.capture import Channel, Export, Point
from softbot_models.recordings.exports.table import Table, axis_columns, side_by_side, stripped
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.selection.point_names import Kind, Label, marker_label

_START = re.compile(r"(\S+) (\d\d?)[.:](\d\d)[.:](\d\d(?:[.,]\d+)?) ?([AP]M)?", re.IGNORECASE)
_TYPES = {"marker", "rigid body", "rigid body marker", "bone", "bone marker"}


def read_motive(table: Table, options: ReadOptions) -> Export:
    """Return the positions of a take's markers and rigid bodies, and the bodies' quaternions."""
    above: list[list[str]] = []
    for cells in table.rows:
        if cells[0].strip().casefold() == "frame":
            break
        above.append(cells)
    else:
        raise InputError("Motive's row that starts with Frame is missing")
    width = max(len(stripped(row)) for row in (cells, *above[-1:]))
    axes, above = stripped(cells, width), [stripped(row, width) for row in above]
    typed = [at for at, row in enumerate(above[:-2]) if _TYPES & {c.casefold() for c in row[2:]}]
    if not typed:
        raise InputError("Motive's rows of types and names are missing; export with the header")
    types, names, quantities = above[typed[0]], above[typed[0] + 1], above[-1]
    settings = {key.casefold(): value for row in above[: typed[0]] for key, value in pairwise(row)}
    starts = [at for at in axis_columns(axes) if quantities[at].casefold() == "position"]
    if len(starts) * 3 != sum(cell.casefold() == "position" for cell in quantities):
        raise table.refusal("not every position has the columns X, Y and Z, in this order")
    bodies = {names[at] for at in starts if types[at].casefold() == "rigid body"}
    labels = {at: _label(types[at].casefold(), names[at], bodies) for at in starts}
    needed = _worth_reading(labels, options)
    titles = [f"{name} {axis}".strip() for name, axis in zip(names[:width], axes, strict=True)]
    stops = {at for at in range(2, width) if names[at] != names[at - 1]}
    places = [1, *(at + axis for at in needed for axis in range(3))]
    turns = {
        at + 4: range(at, at + 4)
        for at in axis_columns(axes, axes="XYZW")
        if at + 4 in needed and names[at] == names[at + 4]
    }
    optional = [at for span in turns.values() for at in span]
    columns = table.read(table.rows, titles, places + optional, stops, set(optional))
    unit = unit_name(settings.get("length units", ""))
    if not unit and not options.length_unit:
        text = "it states no unit of length, so m is assumed; set --length-unit"
        warnings.warn(f"{table.path}: {text}", stacklevel=2)
    times = columns[1]
    unread = np.full(len(times), np.nan)
    points = [
        Point(
            label,
            [Channel(titles[c], unit, times, columns.get(c, unread)) for c in span],
            side_by_side(columns, turns.get(at)),
        )
        for at, label in labels.items()
        for span in [range(at, at + 3)]
    ]
    return Export([], points, _start(settings.get("capture start time", "")))


def _label(kind: str, name: str, bodies: set[str]) -> Label:
    if kind != "marker":
        return Label(name, Kind.BODY if kind == "rigid body" else Kind.OTHER)
    if re.sub(r":[^:]*$|[_ -]Marker ?\d+$", "", name) in bodies:
        return Label(name, Kind.OTHER)
    return marker_label(name)


def _worth_reading(labels: dict[int, Label], options: ReadOptions) -> list[int]:
    """Pass over unlabelled markers that cannot be chosen; a long take has thousands."""
    places, names = list(labels), [label.name for label in labels.values()]
    if options.columns or all(label.kind >= Kind.UNLABELLED for label in labels.values()):
        return places
    named = {places[index] for name in options.marker_names for index in matches(name, names)}
    return [at for at in places if labels[at].kind != Kind.UNLABELLED or at in named]


def _start(text: str) -> int:
    """Return a local time such as 2025-03-04 09.30.00.000 AM in ns since the epoch, or 0."""
    match = _START.fullmatch(text)
    if not match:
        return 0
    day, hour, minute, second, half = match.groups("")
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    return date_stamp(f"{day}T{hours:02d}:{minute}:{second}") or 0
