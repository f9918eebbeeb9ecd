"""The CSV export of Vicon Nexus and Tracker.

A section has a title, its rate, a row that names groups of columns, a header that starts with
Frame and Sub Frame, and a row of units. Frames are the cameras', and count from 1.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np

from softbot_models.common import InputError
from softbot_models.recordings.csv.column_names import unit_name
from softbot_models.recordings.csv.text import is_number
from softbot_models.recordings.exports.capture import Channel, Export, Point
from softbot_models.recordings.exports.table import Table, axis_columns, side_by_side, stripped
from softbot_models.recordings.options import METRES, ReadOptions
from softbot_models.recordings.selection.point_names import Kind, Label, marker_label


def read_vicon(table: Table, options: ReadOptions) -> Export:
    """Return the channels of Devices, and the positions of every other section."""
    capture, title = Export(), (0, "")

    def section(cells: list[str]) -> tuple[int, str]:
        nonlocal title
        if cells[0].strip()[:1].isalpha() and not "".join(cells[1:]).strip():
            title = (title[0] + 1, cells[0].strip().casefold())
        return title

    for (_, name), rows in groupby(table.rows, section):
        _read_section(table, name, rows, capture)
    return capture


def _read_section(table: Table, title: str, rows: Iterator[list[str]], capture: Export) -> None:
    rate, groups = "", []
    for cells in rows:
        if cells[0].strip().casefold() == "frame":
            break
        if is_number(cells[0]) and len(stripped(cells)) > 1 and cells[1].strip().isdigit():
            raise table.refusal("these frames have no header above them")
        if is_number(cells[0]):
            rate = cells[0]
        elif not cells[0].strip():
            groups = cells
    else:
        return  # such as Events
    names = stripped(cells)
    if not rate or len(names) < 2:
        raise table.refusal("Vicon's title and rate must stand above this header")
    owners = stripped(groups, len(names))
    for at in range(1, len(owners)):
        owners[at] = owners[at] or owners[at - 1]
    titles = [f"{owner}:{name}".lstrip(":") for owner, name in zip(owners, names, strict=False)]
    first = next(rows, None)
    if first is None:
        return
    has_units = not is_number(first[0])
    units = [unit_name(cell) for cell in stripped(first if has_units else [], len(names))]
    starts = [] if title == "devices" else axis_columns(names) + axis_columns(names, "T")
    starts = [at for at in starts if title == "trajectories" or units[at] in ("", *METRES)]
    places = [at + axis for at in starts for axis in range(3)]
    if title == "devices":
        places = [at for at in range(2, len(names)) if names[at]]
    elif title == "trajectories" and len(places) != sum(
        n.upper() in ("X", "Y", "Z") for n in names
    ):
        raise table.refusal("not every trajectory has the columns X, Y and Z, in this order")
    stops = {2, *(at for at in range(2, len(names)) if owners[at] != owners[at - 1])}
    rows = rows if has_units else chain([first], rows)
    turns = {  # three angles may be of any convention, so only a quaternion is taken
        at + 4: range(at, at + 4)
        for at in axis_columns(names, "R", "XYZW")
        if at + 4 in starts and owners[at] == owners[at + 4]
    }
    extra = [at for span in turns.values() for at in span]
    columns = table.read(
        rows, titles, [0, 1, *places, *extra], stops, set(extra if starts else places)
    )
    frames, sub_frames = columns[0], np.nan_to_num(columns[1])
    if not np.all((np.abs(frames) < 1e12) & (sub_frames >= 0) & (sub_frames < 1e6)):
        raise InputError(f"a row of {title} has no valid frame number")
    samples = (frames - 1) * (sub_frames.max(initial=0) + 1) + sub_frames
    if np.any(np.diff(samples) == 0):
        raise InputError(f"two rows of {title} have the same frame and sub frame")
    times = samples / table.number(f"the rate of {title}", rate)
    default = "" if title == "devices" else "mm"
    channels = {
        at: Channel(titles[at], units[at] or default, times, columns[at], table.faults.get(at, ""))
        for at in places
    }
    if title == "devices":
        capture.channels += channels.values()
    for at in starts:
        name = owners[at].removeprefix("Global Angle ").removeprefix("(Quaternion) ")
        label = Label(name, Kind.BODY if names[at].upper() == "TX" else Kind.OTHER)
        label = marker_label(name) if title == "trajectories" else label
        axes = [channels[at + axis] for axis in range(3)]
        capture.points.append(Point(label, axes, side_by_side(columns, turns.get(at))))
