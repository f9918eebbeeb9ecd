"""Finding a CSV recording's header row, and which column is which."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from softbot_models.common import InputError
from softbot_models.recordings.csv import column_names
from softbot_models.recordings.csv.column_names import (
    MAX_INPUTS,
    MAX_MARKERS,
    OPTIONAL,
    OURS,
    listing,
    numbered,
    plain,
    unit_name,
)
from softbot_models.recordings.csv.sensor_columns import Places, sensor_columns
from softbot_models.recordings.csv.text import MAX_TITLE_ROWS, Lines, is_number, split
from softbot_models.recordings.options import METRES, NANOSECONDS, ReadOptions
from softbot_models.recordings.selection import point_names
from softbot_models.recordings.selection.point_names import Kind
from softbot_models.recordings.streams import LOAD_CELLS

MARKERS_ALONE = (
    "it has markers but no inputs. Give the tensions' file as RECORDING, and this one with"
    " --marker-file"
)
_TIMES = ("t", "time", "timestamp", "time_stamp", "stamp", "datetime", "date_time")
_COMMAND = re.compile(r"command\d{1,4}")
_WITH_UNIT = re.compile(r"(.*?)\s*(?:[(\[]\s*(\S*?)\s*[)\]]|_(s|ms|us|ns|m|cm|mm|n))")

_Columns = list[tuple[str, str]]  # of each: our name or its own, and its unit


@dataclass(frozen=True)
class Header:
    """The layout of a file. Columns are indices into a row's cells."""

    delimiter: str
    names: list[str]
    time: int
    time_unit: str
    inputs: list[int]
    markers: list[int]  # x1, y1, z1, x2, ...
    marker_scales: list[float]  # to metres
    episode: int | None
    commands: list[int]  # one for each input, or none
    sensors: dict[str, Places]  # of each stream of load cells, orientations or an IMU
    next_line: str = ""  # was read in search of units, and holds none


def find_header(path: Path, lines: Lines, options: ReadOptions, inputs: bool = True) -> Header:
    """Consume lines up to the header, and its row of units if it has one.

    The header is the first row that names time and an input, or without ``inputs``, a marker.
    """
    for ours in options.columns:
        if not (OURS.fullmatch(ours) or OPTIONAL.fullmatch(ours)):
            raise InputError(f"--columns names '{ours}', which is none of t, episode, u1, x1, ...")
    widest: list[str] = []
    markers_alone = has_words = False
    for line in islice(lines, MAX_TITLE_ROWS):
        for delimiter in ",;\t| ":
            names = [cell.strip() for cell in next(split(iter([line.lstrip("#")]), delimiter), [])]
            columns, given = _identify(names, options)
            found = {name: index for index, (name, _) in enumerate(columns)}
            timed = not found.keys().isdisjoint(_TIMES)
            marked = timed and ("x1" in found or bool(point_names.positions(found)))
            if (timed and "u1" in found) if inputs else marked:
                number = lines.number
                columns, next_line = _with_units(columns, lines, delimiter)
                try:
                    header = _layout(path, delimiter, names, columns, given, inputs)
                except InputError as error:
                    raise InputError(f"row {number}: {error}") from None
                return replace(header, next_line=next_line)
            markers_alone |= marked
            if delimiter != " " and len(names) > len(widest):
                widest = names
        has_words |= bool(line.strip()) and not line.startswith("#") and not is_number(line)
    if not any(widest):
        raise InputError("the file is empty")
    if not has_words and is_number(widest[0]):
        raise InputError(
            "it has no header row, so its columns are unknown. Add one such as t,u1,u2,x1,y1,z1;"
            " in place of `ros2 topic echo --csv`, record a bag"
        )
    wanted, example = ("u1", "u1=NAME") if inputs else ("x1", "x1=NAME y1=NAME z1=NAME")
    raise InputError(
        (f"{MARKERS_ALONE}. There is " if markers_alone else "")
        + f"no header with the columns t and {wanted} in the first {MAX_TITLE_ROWS} rows. The "
        f"widest row has {listing(widest, 12)}. "
        f"Name your own columns with --columns t=NAME {example} ..."
    )


def _identify(names: list[str], options: ReadOptions) -> tuple[_Columns, ReadOptions]:
    """Return each column's name and unit, and the options that hold for a file with this header."""
    whole = [plain(name) for name in names]
    stated = [_WITH_UNIT.fullmatch(name[:300]) for name in whole]
    bases = [match[1] if match else name for match, name in zip(stated, whole, strict=True)]
    if options.marker_file:  # of two files, only one may have the column that is named
        kept = {
            ours: name
            for ours, name in options.columns.items()
            if ours not in ("t", "episode") or plain(name) in (*whole, *bases)
        }
        options = replace(options, columns=kept)
    theirs = {plain(name): ours for ours, name in options.columns.items()}
    columns = []
    for name, base, match in zip(whole, bases, stated, strict=True):
        ours = theirs.get(name) or theirs.get(base)
        if ours is None:
            ours = re.sub(r"^([uxyz]|command|tension|q[xyzw])[ _](?=\d+$)", r"\1", base)
            ours = re.sub(r"^imu[ _]?(\d+)[ _./]?q[ _]?([xyzw])$", r"imu\1_q\2", ours)
            if ours in options.columns:
                ours = ""  # the flag gave this role to another column
        columns.append((ours, unit_name(match[2] or match[3] or "") if match else ""))
    return columns, options


def _with_units(columns: _Columns, lines: Lines, delimiter: str) -> tuple[_Columns, str]:
    """Return the columns with the units of the next row, or else that row's line."""
    line = next((line for line in lines if line.strip(f'\r\n\t "{delimiter}')), "")
    cells = next(split(iter([line.lstrip("#")]), delimiter), [])
    units = [unit_name(cell) for cell in cells[: len(columns)]]
    known = {*NANOSECONDS, *METRES, "n"}
    too_short = line.startswith("#") and len(cells) < len(columns)
    stating = not known.isdisjoint(units) or "-" in cells
    if not stating or too_short or any(map(is_number, cells)):
        return columns, line
    units += [""] * (len(columns) - len(units))
    for (name, stated), unit in zip(columns, units, strict=True):
        if stated in known and unit and unit != stated:
            raise InputError(f"row {lines.number}: {name} is in {unit}, and above in {stated}")
    return [(name, unit or stated) for (name, stated), unit in zip(columns, units, strict=True)], ""


def _layout(
    path: Path,
    delimiter: str,
    names: list[str],
    columns: _Columns,
    options: ReadOptions,
    with_inputs: bool,
) -> Header:
    time_name = next(time for time in _TIMES if any(name == time for name, _ in columns))
    place: dict[str, int] = {}
    others: dict[str, int] = {}
    for index, (name, _) in enumerate(columns):
        if name in ("u0", "x0"):
            raise InputError(f"columns count from 1, but there is a {name}")
        ours = name == time_name or OURS.fullmatch(name)
        if name in place:
            raise InputError(f"the column {name} appears twice")
        if name:
            (place if ours else others)[name] = index
    for role, name in options.columns.items():
        if role not in place and not (OPTIONAL.fullmatch(role) and role in others):
            raise InputError(f"there is no column '{name}' to take as {role}")
    time_unit = options.time_unit or columns[place[time_name]][1]
    if time_unit and time_unit not in NANOSECONDS:
        raise InputError(f"'{names[place[time_name]]}' is in none of {', '.join(NANOSECONDS)}")
    inputs = [place[name] for name in numbered(place, "u", MAX_INPUTS)] if with_inputs else []
    column_names.check_input_units(path, (columns[index][1] for index in inputs), options)
    commands = _commands(path, [name for name, _ in columns], len(inputs))
    others = {name: index for name, index in others.items() if not OPTIONAL.fullmatch(name)}
    markers = _markers(path, columns, place, others, options) if options.with_markers else []
    scales = [column_names.metres(names[index], columns[index][1], options) for index in markers]
    time, episode = place[time_name], place.get("episode")
    own = [_without_unit(plain(names[index])) for index in markers[::3]]
    sensors = sensor_columns(path, [name for name, _ in columns], len(inputs), own, options)
    units = {columns[at][1] for at in sensors.get(LOAD_CELLS, ()) if at is not None} - {"", "n"}
    if units and not options.load_cells.scale:
        text = f"the load cells are in {listing(sorted(units))}; --load-cell-scale makes them N"
        warnings.warn(f"{path}: {text}", stacklevel=2)
    return Header(
        delimiter, names, time, time_unit, inputs, markers, scales, episode, commands, sensors
    )


def _without_unit(name: str) -> str:
    return match[1] if (match := _WITH_UNIT.fullmatch(name[:300])) else name


def _commands(path: Path, names: list[str], inputs: int) -> list[int]:
    """Return the columns command1, command2, ..., if there is just one for each input."""
    found = [name for name in names if _COMMAND.fullmatch(name)]
    wanted = [f"command{index + 1}" for index in range(inputs)]
    if sorted(found) == sorted(wanted):
        return [names.index(name) for name in wanted]
    if found and inputs:
        warnings.warn(
            f"{path}: left out {listing(found)}, since the commands need one column for each input:"
            f" command1 to command{inputs}",
            stacklevel=2,
        )
    return []


def _markers(
    path: Path,
    columns: _Columns,
    ours: dict[str, int],
    others: dict[str, int],
    options: ReadOptions,
) -> list[int]:
    """Return the columns x1, y1, z1, ..., or else those of points with names of their own."""
    markers = [ours[name] for name in numbered(ours, "xyz", MAX_MARKERS)]
    points = point_names.positions(others)
    labels = [
        label if columns[axes[0]][1] in ("", *METRES) else label._replace(kind=Kind.OTHER)
        for label, axes in points
    ]
    point_names.warn_of_stray_axes(path, others)
    if markers and not (points and options.marker_names):
        point_names.check_unnamed(path, len(markers) // 3, options)
        point_names.warn_left_out(path, [label.name for label in labels])
        return markers
    if not points and not options.marker_names and len(others) >= 3:
        warnings.warn(
            f"{path}: found no markers among {listing(list(others))}; name any with --columns"
            " x1=NAME y1=NAME z1=NAME ...",
            stacklevel=2,
        )
    point_names.warn_left_out(path, [f"x{index + 1}" for index in range(len(markers) // 3)])
    chosen = point_names.choose_markers(path, labels, options)
    markers = [column for index in chosen for column in points[index][1]]
    counts = Counter(name for name, _ in columns)
    if twice := [columns[at][0] for at in markers if counts[columns[at][0]] > 1]:
        raise InputError(f"the column {twice[0]} appears twice")
    return markers
