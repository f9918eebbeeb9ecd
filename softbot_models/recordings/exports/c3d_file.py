"""C3D files, with their points and analog channels."""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from softbot_models.common import InputError, require
from softbot_models.recordings.csv.column_names import unit_name
from softbot_models.recordings.exports.capture import Channel, Export, Point
from softbot_models.recordings.options import MAX_VALUES, ReadOptions
from softbot_models.recordings.selection.point_names import Kind, Label, marker_label

# Parameters that list the "points" which are a model's outputs.
_COMPUTED = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS", "MODELED_MARKERS")

_VECTORS = ("ANALOG:OFFSET", "ANALOG:SCALE", "TRIAL:ACTUAL_START_FIELD", "TRIAL:ACTUAL_END_FIELD")


def read_c3d(path: Path, options: ReadOptions) -> Export:
    """Return a file's points and channels: from integers or floats, of Intel, DEC or MIPS."""
    c3d = require("c3d", "reading a C3D file")
    with open(path, "rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the library warns of every optional parameter
        try:
            capture, notes = _capture(_open(c3d, stream), options)
        except InputError:
            raise
        except Exception as error:  # damage shows as any error of the library's parsing
            raise InputError(f"this C3D file is damaged ({type(error).__name__})") from None
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return capture


def _open(c3d: Any, stream: BinaryIO) -> Any:
    class Reader(c3d.Reader):
        @property
        def analog_per_frame(self) -> int:
            return int(self.header.analog_count) // max(int(self.analog_used), 1)

        def _check_metadata(self) -> None:
            """The library's own check wants an exact ratio of rates, which 59.94 Hz has not."""
            header, analog = self.header, self.analog_per_frame * float(self.point_rate)
            if (
                header.point_count != self.point_used
                or header.analog_count != self.analog_per_frame * int(self.analog_used)
                or not 1e-3 < self.point_rate < 1e6
                or not math.isclose(header.frame_rate, self.point_rate, rel_tol=1e-3)
                or not math.isclose(header.scale_factor, self.point_scale, rel_tol=1e-3)
                or (analog and not math.isclose(analog, self.analog_rate, rel_tol=1e-3))
            ):
                raise InputError("this C3D file is damaged: its header and parameters disagree")

    reader = Reader(stream)
    for key in _VECTORS:  # some programs write these as scalars or matrices
        if (parameter := reader.get(key)) is not None:
            parameter.dimensions = [parameter.num_elements]
    return reader


def _capture(reader: Any, options: ReadOptions) -> tuple[Export, list[str]]:
    points, channels = int(reader.point_used), int(reader.analog_used)
    per_frame, stated = (
        reader.analog_per_frame,
        int(reader.last_frame) - int(reader.first_frame) + 1,
    )
    size = 3 * points + channels * per_frame
    if size * stated > MAX_VALUES:
        raise InputError(f"it has over {MAX_VALUES:,} values, the limit; split it")
    positions = np.empty((stated if size else 0, points, 3))
    analog = np.empty((len(positions), per_frame, channels))
    count = 0
    for _, seen, sampled in reader.read_frames(copy=False) if size else ():
        positions[count] = np.where(seen[:, 3:4] < 0, np.nan, seen[:, :3])
        analog[count] = sampled.T if analog.size else 0
        count += 1
    if not count:
        raise InputError("this C3D file has no frames")
    notes = [f"it is cut off after {count} of {stated} frames"] * (count < stated)
    unit = unit_name("".join(_texts(reader, "POINT:UNITS")[:1]))
    if points and options.markers and not unit and not options.length_unit:
        notes.append("it states no unit of length, so mm is assumed; set --length-unit")
    rate, first = float(reader.point_rate), int(reader.first_frame) - 1
    capture, times = Export(), (first + np.arange(count)) / rate
    computed = {name for key in _COMPUTED for name in _texts(reader, f"POINT:{key}")}
    for index, name in enumerate(_texts(reader, "POINT:LABELS", points)):
        axes = [
            Channel(f"{name} {axis}", unit or "mm", times, positions[:count, index, at])
            for at, axis in enumerate("XYZ")
        ]
        label = Label(name, Kind.OTHER) if name in computed else marker_label(name)
        capture.points.append(Point(label, axes))
    if per_frame:
        times = (first + np.arange(count * per_frame) / per_frame) / rate
        names, units = (_texts(reader, f"ANALOG:{key}", channels) for key in ("LABELS", "UNITS"))
        for index, values in enumerate(analog[:count].reshape(-1, channels).T):
            name = names[index] or f"channel {index + 1}"
            capture.channels.append(Channel(name, unit_name(units[index]), times, values))
    return capture, notes


def _texts(reader: Any, key: str, count: int | None = None) -> list[str]:
    """Return a parameter's strings; ``count`` of them if given. LABELS2 goes on after 255."""
    texts: list[str] = []
    suffix = 1
    while (parameter := reader.get(f"{key}{suffix if suffix > 1 else ''}")) is not None:
        if parameter.num_elements:
            texts += [str(text).strip(" \0") for text in parameter.string_array.ravel()]
        suffix += 1
    return texts if count is None else (texts + [""] * count)[:count]
