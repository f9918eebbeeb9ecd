"""The columns of load cells, bodies' orientations and IMUs in a CSV file."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from softbot_models.common import InputError
from softbot_models.recordings.csv.column_names import MAX_INPUTS, MAX_MARKERS, listing
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_name, imu_number

Places = list[int | None]  # of a stream's values among a row's cells; None if there is no column
_CELL = re.compile(r"tension([1-9]\d{0,3})")
_BODY = re.compile(r"q[xyzw]([1-9]\d{0,3})")
_IMU = re.compile(r"imu([1-9]\d{0,3})_q[xyzw]")


def column_names(stream: str, size: int) -> list[str]:
    """Return our names for the columns of a stream with ``size`` values."""
    if stream == LOAD_CELLS:
        return [f"tension{index + 1}" for index in range(size)]
    if imu_number(stream):
        return [f"{stream}_q{axis}" for axis in "xyzw"]
    return [f"q{axis}{index + 1}" for index in range(math.ceil(size / 4)) for axis in "xyzw"]


def sensor_columns(
    path: Path, names: Sequence[str], inputs: int, markers: Sequence[str], options: ReadOptions
) -> dict[str, Places]:
    """Return the columns of each stream, and warn of those that cannot be used.

    Args:
        path: The file.
        names: Of its columns: ours where one has a role, and else its own in lower case.
        inputs: How many it has; 0 if it gives only the markers of another file.
        markers: The file's own name for each marker's x, in lower case.
        options: The flags.
    """
    found = {}
    if options.markers and inputs and options.load_cell_topic != "none":
        found[LOAD_CELLS] = _load_cells(path, names, inputs, options)
    if options.with_markers and not options.no_orientations:
        found[ORIENTATIONS] = _orientations(path, names, markers, options)
    if options.markers and inputs and options.imu_topic != "none":
        for stream in map(imu_name, _numbers(_IMU, names)):
            found[stream] = _quaternion(path, names, column_names(stream, 4))
    return {name: places for name, places in found.items() if set(places) - {None}}


def _numbers(pattern: re.Pattern[str], names: Sequence[str]) -> list[int]:
    return sorted({int(match[1]) for name in names if (match := pattern.fullmatch(name))})


def _load_cells(path: Path, names: Sequence[str], inputs: int, options: ReadOptions) -> Places:
    """A tendon may lack its cell."""
    numbers, order = _numbers(_CELL, names), options.load_cells.order
    if not numbers:
        return []
    wanted = column_names(LOAD_CELLS, max(numbers[-1], inputs))
    if len(wanted) > (MAX_INPUTS if order else inputs):
        _leave_out(path, wanted, names, f"there are {inputs} inputs; --load-cell-order picks cells")
        return []
    if any(names.count(name) > 1 for name in wanted):
        _leave_out(path, wanted, names, "one of them appears twice")
        return []
    if any(isinstance(entry, str) for entry in order):
        raise InputError("--load-cell-order takes indices from 0 for a CSV file, not names")
    return [names.index(name) if name in names else None for name in wanted]


def _orientations(
    path: Path, names: Sequence[str], markers: Sequence[str], options: ReadOptions
) -> Places:
    """Each marker takes its body's columns along, however it was chosen."""
    numbers = _numbers(_BODY, names)
    count = len(markers) or min(max(numbers, default=0), MAX_MARKERS)
    places: Places = []
    for number in range(1, count + 1):
        choices = [[f"q{axis}{number}" for axis in "xyzw"]]
        if markers and f"qx{number}" not in options.columns:
            own = markers[number - 1]
            by_flag = f"x{number}" in options.columns and not re.fullmatch(r"x[ _]?\d+", own)
            choices = _beside(own) + choices * by_flag
        wanted = next((each for each in choices if each[-1] in names), [])
        places += _quaternion(path, names, wanted)
    if len(markers) > 0 and not options.columns and not options.marker_names:
        stray = [
            name for at, name in enumerate(names) if _BODY.fullmatch(name) and at not in places
        ]
        whole = [name for name in stray if all(f"q{axis}{name[2:]}" in names for axis in "xyzw")]
        _leave_out(path, whole, names, "no marker is known to be theirs; --columns says which is")
    return places


def _beside(x: str) -> list[list[str]]:
    """Return the names that a quaternion may have beside a position: tip_qx beside tip_x."""
    if numbered := re.fullmatch(r"x[ _]?(\d+)", x):
        return [[f"q{axis}{numbered[1]}" for axis in "xyzw"]]
    before, _, after = x.rpartition("x")
    stems = [f"{before}q"]
    for position, turn in (("position", "orientation"), ("translation", "rotation")):
        stems += [before.replace(position, turn)] * (position in before)
    return [[f"{stem}{axis}{after}" for axis in "xyzw"] for stem in stems]


def _quaternion(path: Path, names: Sequence[str], wanted: Sequence[str]) -> Places:
    if wanted and all(names.count(name) == 1 for name in wanted):
        return [names.index(name) for name in wanted]
    _leave_out(path, wanted, names, f"an orientation needs each of {', '.join(wanted)} once")
    return [None] * 4


def _leave_out(path: Path, wanted: Sequence[str], names: Sequence[str], why: str) -> None:
    if present := [name for name in wanted if name in names]:
        warnings.warn(f"{path}: left out {listing(present)}, since {why}", stacklevel=2)
