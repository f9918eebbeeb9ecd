"""The TSV exports of Qualisys Track Manager: markers (3D), rigid bodies (6D) and analog channels.

Rows of keys come first. The row that names the columns is optional, and so are the columns of
frame and time. Lengths are in mm, which the file does not state.
"""

from __future__ import annotations

import re
import warnings
from itertools import chain

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.common import Array, InputError
from softbot_models.recordings.csv.column_names import unit_name
from softbot_models.recordings.csv.text import date_stamp, is_number
from softbot_models.recordings.exports.capture import Channel, Export, Point
from softbot_models.recordings.exports.table import Table, axis_columns, side_by_side, stripped
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.selection.point_names import Kind, Label, marker_label

_Keys = dict[str, list[str]]


def read_qualisys(table: Table, options: ReadOptions) -> Export:
    """Return the markers, bodies or channels of one file."""
    keys, names, first = _header(table)
    if _value(keys, "DATA_INCLUDED").upper() == "2D":
        raise InputError("it holds the cameras' 2D data; export 3D")
    if not keys and not options.length_unit:
        text = "it looks like an export of Qualisys, so mm is assumed; else set --length-unit"
        warnings.warn(f"{table.path}: {text}", stacklevel=2)
    names = _for_each_body(names, keys, first) or _implied_names(table, keys, first)
    lower = [name.casefold() for name in names]
    timed = "time" in lower[:2]
    analog = "CHANNEL_NAMES" in keys
    starts = [] if analog else axis_columns([name.rpartition(" ")[2] for name in names])
    places = [at + axis for at in starts for axis in range(3)]
    if analog:
        places = list(range(2 * timed, len(names)))
    if not places or ("MARKER_NAMES" in keys and len(starts) < len(keys["MARKER_NAMES"])):
        raise InputError("not every marker has the columns X, Y and Z, in this order")
    clock = [lower.index("time")] if timed else []
    residuals = [at + 6 for at in starts if lower[at + 6 : at + 7] == ["residual"]]
    matrix = [f"rot[{index}]" for index in range(9)]
    turns = {at: range(at + 7, at + 16) for at in starts if lower[at + 7 : at + 16] == matrix}
    turns = {at: span for at, span in turns.items() if span.stop <= len(first)}
    extra = [at for span in turns.values() for at in span]
    wanted = clock + places + residuals + extra
    columns = table.read(chain([first], table.rows), names, wanted, optional=set(extra))
    for at in residuals:  # a body that is not seen has -1
        columns[at - 6] = np.where(columns[at] < 0, np.nan, columns[at - 6])
    rates = keys.get("FREQUENCY") or keys.get("CHANNEL_FREQUENCIES") or [""]
    if analog and len(set(rates)) > 1:
        raise InputError("its channels differ in frequency; export them at one")
    count = len(columns[places[0]])
    if timed:
        times = columns[clock[0]] - columns[clock[0]][0]  # TIME_STAMP moves when a file is trimmed
    elif is_number(rates[0]):
        times = np.arange(count) / table.number("FREQUENCY", rates[0])
    else:
        raise InputError("it has neither a time column nor a FREQUENCY; export the time data")
    stated = _value(keys, "NO_OF_FRAMES") or _value(keys, "CHANNEL_SAMPLE_COUNTS")
    if stated.isdecimal() and stated != str(count):
        warnings.warn(f"{table.path}: it has {count} frames, and states {stated}", stacklevel=2)
    start = " ".join(keys.get("TIME_STAMP", [])).replace(", ", " ").split()[:2]
    capture = Export(origin=date_stamp(" ".join(start)) or 0)
    if analog:
        units = stripped(keys.get("CHANNEL_UNITS", []), len(places))
        for at, unit in zip(places, units, strict=False):
            capture.channels.append(Channel(names[at], unit_name(unit), times, columns[at]))
    bodies = stripped(keys.get("BODY_NAMES", []), len(starts))
    for at, body in zip(starts, bodies, strict=False):
        name = names[at][:-1].strip()
        label = Label(body, Kind.BODY) if body else marker_label(name)
        axes = [
            Channel(f"{label.name} {axis}", "mm", times, columns[at + index])
            for index, axis in enumerate("XYZ")
        ]
        capture.points.append(
            Point(label, axes, _quaternions(side_by_side(columns, turns.get(at))))
        )
    return capture


def _quaternions(elements: Array | None) -> Array | None:
    """Return x, y, z, w of rotation matrices (samples, 9), which are written column by column."""
    if elements is None:
        return None
    matrices = np.clip(np.nan_to_num(elements), -2, 2).reshape(-1, 3, 3).swapaxes(1, 2)
    turns = np.full((len(matrices), 4), np.nan)
    if (valid := np.abs(np.linalg.det(matrices) - 1) < 0.05).any():
        turns[valid] = Rotation.from_matrix(matrices[valid]).as_quat()
    return turns


def _value(keys: _Keys, key: str) -> str:
    return "".join(keys.get(key, [])[:1])


def _header(table: Table) -> tuple[_Keys, list[str], list[str]]:
    """Return the keys, the columns' names if they are given, and the first row of numbers."""
    keys: _Keys = {}
    names: list[str] = []
    for cells in table.rows:
        row = stripped(cells)
        key = row[0].upper()
        if key in ("FRAME", "SAMPLE") or (len(row) > 2 and re.search("(^| )X$", key)):
            names = row
        elif names or (keys and (is_number(key) or key in ("", "NULL", "NAN"))):
            return keys, names, cells
        elif re.fullmatch(r"[A-Z]+(_[A-Z]+)+|FREQUENCY", key):
            keys[key] = row[1:]
        elif len(row) > 1 and row == keys.get("CHANNEL_NAMES"):
            names = row
    raise InputError("there are no rows below the header")


def _for_each_body(names: list[str], keys: _Keys, first: list[str]) -> list[str]:
    """Repeat the columns that an older 6D file names once. An empty cell may part the bodies."""
    starts = axis_columns(names)
    count = len(keys.get("BODY_NAMES", []))
    if len(starts) != 1 or count < 2:
        return names
    clock, body = names[: starts[0]], names[starts[0] :]
    parted = len(first) >= len(clock) + count * (len(body) + 1) - 1
    return clock + (body + [""] * (parted and not first[len(names)].strip())) * count


def _implied_names(table: Table, keys: _Keys, first: list[str]) -> list[str]:
    """Return the columns' names as QTM would have written them."""
    markers = keys.get("MARKER_NAMES", [])
    if (count := _value(keys, "NO_OF_MARKERS")).isdecimal() and len(count) < 5:
        markers = stripped(markers, int(count))
    names = keys.get("CHANNEL_NAMES") or [f"{name} {axis}" for name in markers for axis in "XYZ"]
    spare = len(first) - len(names)  # a row may end in a tab
    if not names or not 0 <= spare <= 3 or len(stripped(first)) > len(names) + spare // 2 * 2:
        raise table.refusal("its columns are unknown; export with 'Write column header'")
    return ["Frame", "Time"] * (spare // 2) + names
