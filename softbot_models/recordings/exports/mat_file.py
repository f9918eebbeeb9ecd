"""MATLAB's MAT files, up to version 7."""

from __future__ import annotations

import faulthandler
import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.csv import column_names
from softbot_models.recordings.csv.column_names import find, listing, matches
from softbot_models.recordings.csv.text import tick_of
from softbot_models.recordings.exports.capture import Channel, Export, Point, numbered_points
from softbot_models.recordings.options import MAX_VALUES, NANOSECONDS, ReadOptions
from softbot_models.recordings.selection import point_names
from softbot_models.recordings.selection.point_names import Kind, Label


def read_mat(path: Path, options: ReadOptions) -> Export:
    """Return the variables that have a value for each time, also those in structs.

    ``t`` is the time, ``u`` the inputs and ``y`` the markers; ``--columns`` names others. Column
    j of any matrix M is the channel ``M(j)``.
    """
    variables = _load(path)
    names = list(variables)

    def variable(role: str, *defaults: str) -> str:
        wanted = options.columns.get(role)
        if wanted and not (role == "t" and options.marker_file and not matches(wanted, names)):
            return names[find(wanted, names, "--columns")]
        own = [n for each in defaults for n in names if n.rpartition(".")[2] == each]
        return names[find(own[0].rpartition(".")[2], names, "--columns")] if own else ""

    time = variable("t", "t", "time", "Time", "tout", "T")
    if not time or variables[time].ndim != 1:
        raise InputError(
            f"it has no vector of times t; its numeric variables are {listing(names, 40)}. Name"
            " them with --columns t=NAME u=NAME y=NAME"
        )
    origin, times = _times(variables[time], options)
    inputs, markers = variable("u", "u", "U"), variable("y", "y", "Y")
    channels: dict[str, list[Channel]] = {}
    for name, values in variables.items():
        if len(times) in values.shape and values.ndim <= 3 and name != time:
            columns = _columns(path, name, values, len(times))
            titles = [f"{name}({index + 1})" for index in range(len(columns))]
            channels[name] = [
                Channel(title if len(columns) > 1 else name, "", times, column)
                for title, column in zip(titles, columns, strict=True)
            ]
        elif name == inputs or (name == markers and options.markers):
            raise InputError(
                f"{name} has the size {values.shape}, and there are {len(times)} times"
            )
    capture = Export([channel for each in channels.values() for channel in each], [], origin)
    capture.inputs = channels.get(inputs)
    vectors = [each[0] for each in channels.values() if len(each) == 1]
    places = {vector.name.rpartition(".")[2].casefold(): at for at, vector in enumerate(vectors)}
    if ours := column_names.numbered(places, "xyz", column_names.MAX_MARKERS) * ("x1" in places):
        capture.markers = numbered_points([vectors[places[name]] for name in ours])
    else:
        places = {vector.name.casefold(): at for at, vector in enumerate(vectors)}
        for label, axes in point_names.positions(places):
            capture.points.append(Point(label, [vectors[at] for at in axes]))
    if options.markers and len(channels.get(markers, ())) > 1:
        if len(channels[markers]) % 3:
            raise InputError(f"{markers} has {len(channels[markers])} columns, not three a marker")
        capture.markers = numbered_points(channels[markers])
    taken = (inputs, markers, *(name.partition("(")[0] for name in options.columns.values()))
    others = {name: each for name, each in channels.items() if name not in taken}
    capture.points += [Point(Label(n, Kind.OTHER), e) for n, e in others.items() if len(e) == 3]
    wide = [name for name, each in others.items() if len(each) > 3 and len(each) % 3 == 0]
    if wide and options.markers:
        text = f"left out {listing(wide)}; --columns y=NAME takes a variable as the markers"
        warnings.warn(f"{path}: {text}", stacklevel=2)
    return capture


def _load(path: Path) -> dict[str, Any]:
    """Return the numeric variables. scipy can crash on a damaged file, so a child reads it."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    from scipy.io import loadmat, whosmat

    pool = ProcessPoolExecutor(1, get_context("fork"), initializer=faulthandler.disable)
    with warnings.catch_warnings(), pool as child:
        warnings.simplefilter("ignore")
        try:
            return child.submit(_variables, path, whosmat, loadmat).result()
        except BrokenProcessPool:
            raise InputError("this MAT file is damaged") from None


def _variables(path: Path, whosmat: Callable[..., Any], loadmat: Callable[..., Any]) -> Any:
    with open(path, "rb") as stream:
        if stream.read(10) == b"MATLAB 7.3":
            raise InputError("MAT version 7.3 cannot be read; in MATLAB, save it again with '-v7'")
        try:
            size = sum(abs(math.prod(shape)) for _, shape, _ in whosmat(stream))
            content = loadmat(stream, simplify_cells=True) if size <= MAX_VALUES else {}
        except Exception as error:  # damage shows as any error of the library's parsing
            raise InputError(f"this MAT file is damaged ({type(error).__name__})") from None
    variables = dict(_numeric(content))
    if max(size, sum(values.size for values in variables.values())) > MAX_VALUES:
        raise InputError(f"it has over {MAX_VALUES:,} values, the limit; split it")
    return variables


def _numeric(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _numeric(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.size:
            yield prefix + name, value


def _times(values: Any, options: ReadOptions) -> tuple[int, Array]:
    """Return the first time in ns, and all in s after it."""
    tick = NANOSECONDS.get(options.time_unit) or tick_of(float(values[0]))
    if not np.all(np.abs(values.astype(float)) < 4e18 / tick):
        raise InputError("a time is missing or out of range; set --time-unit")
    values = values.astype(float if values.dtype.kind == "f" else np.int64)
    first = math.floor(values[0].item())
    return first * tick, (values - first) * (tick / 1e9)


def _columns(path: Path, name: str, values: Any, count: int) -> Array:
    """Return a variable as (columns, samples), with the axes of each marker side by side."""
    values = np.moveaxis(values, values.shape.index(count), -1)
    if values.shape[:-1] == (3, 3):
        text = f"{name} is taken as a marker's x, y and z along the later of its sizes of 3"
        warnings.warn(f"{path}: {text}", stacklevel=2)
    elif values.ndim == 3 and values.shape[0] == 3:
        values = values.swapaxes(0, 1)
    return np.asarray(values.reshape(-1, count), dtype=float)
