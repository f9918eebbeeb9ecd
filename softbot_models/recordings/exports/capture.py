"""What another program's file holds, and which of it are the arm's inputs and markers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.csv import column_names
from softbot_models.recordings.csv.column_names import find, listing, numbered
from softbot_models.recordings.csv.header import MARKERS_ALONE
from softbot_models.recordings.csv.reader import check_interval
from softbot_models.recordings.episode import Series
from softbot_models.recordings.markers import hide_unseen
from softbot_models.recordings.messages.fields import TensionMap
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.quaternions import recorded_turns
from softbot_models.recordings.selection import point_names
from softbot_models.recordings.selection.point_names import Kind, Label
from softbot_models.recordings.streams import ORIENTATIONS

_FORCE_PLATE = re.compile(r"(?<![a-z])[fmc][xyz]\d*$|force[ _.]?[xyz]$", re.IGNORECASE)


class Channel(NamedTuple):
    """One number over time."""

    name: str
    unit: str  # as ``unit_name`` gives it; empty if the file states none
    times: Array  # (samples,), in s after the capture's origin
    values: Array  # (samples,), NaN where there is none
    fault: str = ""  # why it cannot be used, such as text in its column


class Point(NamedTuple):
    """A position over time."""

    label: Label
    axes: Sequence[Channel]  # x, y and z, with the same times
    turns: Array | None = None  # (samples, 4): a rigid body's x, y, z, w at those times


@dataclass
class Export:
    """All that a reader found in a file."""

    channels: list[Channel] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    origin: int = 0  # ns since the epoch, if the file has a date
    inputs: list[Channel] | None = None  # if the format tells which channels they are
    markers: list[Point] | None = None  # if the format numbers them, in place of names

    def named(self, options: ReadOptions, letters: str, limit: int) -> list[Channel]:
        """Return the channels that ``--columns`` names as u1, u2, ... or as x1, y1, z1, ..."""
        every = self.channels + [axis for point in self.points for axis in point.axes]
        every = list({id(channel): channel for channel in every}.values())
        names = [channel.name for channel in every]
        roles = numbered(options.columns, letters, limit)
        return [every[find(options.columns[role], names, "--columns")] for role in roles]


def inputs_of(path: Path, capture: Export, options: ReadOptions) -> tuple[Array, Array]:
    """Return times (rows,) and inputs (rows, inputs). Each channel holds until its next value."""
    channels = capture.named(options, "u", column_names.MAX_INPUTS)
    channels = channels or capture.inputs or likely_inputs(path, capture, options)
    if len(channels) > column_names.MAX_INPUTS:
        raise InputError(f"{len(channels)} inputs are over the limit of {column_names.MAX_INPUTS}")
    column_names.check_input_units(path, (channel.unit for channel in channels), options)
    known = []
    for channel in channels:
        _check(channel, options)
        given = np.isfinite(channel.values)
        if not given.any():
            raise InputError(f"'{channel.name}' has no values")
        if not given.all():
            text = f"'{channel.name}' lacks {np.sum(~given)} values; the one before holds there"
            warnings.warn(f"{path}: {text}", stacklevel=2)
        known.append((channel.times[given], channel.values[given]))
    times = known[0][0]
    if all(np.array_equal(times, own) for own, _ in known):
        inputs = np.column_stack([values for _, values in known])
    else:
        times = np.unique(np.concatenate([own for own, _ in known]))
        times = times[times >= max(own[0] for own, _ in known)]
        held = [values[np.searchsorted(own, times, side="right") - 1] for own, values in known]
        inputs = np.column_stack(held)
    mapping, names = options.tensions, [channel.name for channel in channels]
    order = [find(e, names, "--tendon-order") if isinstance(e, str) else e for e in mapping.order]
    mapping = TensionMap("", order, mapping.scale, mapping.offset)
    if mapping != TensionMap():
        inputs = np.array([mapping.apply(row.tolist()) for row in inputs])
    return times, inputs


def likely_inputs(path: Path, capture: Export, options: ReadOptions) -> list[Channel]:
    """Return the channels u1, u2, ..., or else those in N that are not a force plate's."""
    channels = capture.channels
    short = {re.split("[:./]", channel.name)[-1].casefold(): channel for channel in channels}
    if ours := numbered(short, "u", column_names.MAX_INPUTS):
        return [short[name] for name in ours]
    if any(isinstance(entry, str) for entry in options.tensions.order):
        return channels
    forces = [c for c in channels if c.unit == "n" and not _FORCE_PLATE.search(c.name)]
    advice = "with --columns u1=NAME u2=NAME ..."
    if forces:
        if others := [c.name for c in channels if not any(c is force for force in forces)]:
            warnings.warn(
                f"{path}: took {listing([force.name for force in forces])} as the tensions, and"
                f" left out {listing(others)}; choose others {advice}",
                stacklevel=2,
            )
        return forces
    if not channels:
        raise InputError(MARKERS_ALONE if capture.points else "it has neither inputs nor markers")
    raise InputError(
        f"it is unclear which of {listing([channel.name for channel in channels], 40)} are the"
        f" inputs. Name them {advice}; if they are in another file, give that as RECORDING and"
        " this one with --marker-file"
    )


def markers_of(
    path: Path, capture: Export, options: ReadOptions
) -> tuple[Array, Array, dict[str, Series]]:
    """Return times (samples,), markers (samples, markers, 3) in m, and any orientations."""
    points = arm_points(path, capture, options)
    if not points:
        return np.empty(0), np.empty((0, 0, 3)), {}
    paths = []
    for point in points:
        for axis in point.axes:
            _check(axis, options)
        if not all(np.array_equal(axis.times, point.axes[0].times) for axis in point.axes):
            raise InputError(f"the axes of '{point.label.name}' have different times")
        scales = [column_names.metres(axis.name, axis.unit, options) for axis in point.axes]
        paths.append(hide_unseen(_positions(point) * scales))
        if np.isnan(paths[-1]).all():
            warnings.warn(f"{path}: the marker '{point.label.name}' is never seen", stacklevel=2)
    clocks = [point.axes[0].times for point in points]
    if all(np.array_equal(clocks[0], clock) for clock in clocks):
        times, rows = clocks[0], [np.arange(len(clocks[0]))] * len(points)
    else:
        times = _frame_times(clocks)
        rows = [np.searchsorted(times, clock, side="right") - 1 for clock in clocks]
    markers = np.full((len(times), len(points), 3), np.nan)
    for index, positions in enumerate(paths):
        markers[rows[index], index] = positions
    # By its x, since --columns makes new points of the file's channels.
    bodies = {id(each.axes[0]): each.turns for each in capture.points if each.turns is not None}
    if options.no_orientations or not bodies:
        return times, markers, {}
    turns = np.full((len(times), len(points), 4), np.nan)
    for index, point in enumerate(points):
        turns[rows[index], index] = bodies.get(id(point.axes[0]), np.nan)
    turns[np.isnan(markers[..., 0])] = np.nan
    turns = recorded_turns(turns.reshape(len(times), 4 * len(points)))
    known = np.isfinite(turns).any(axis=1)
    return times, markers, {ORIENTATIONS: Series(times[known], turns[known])} if known.any() else {}


def arm_points(path: Path, capture: Export, options: ReadOptions) -> list[Point]:
    axes = capture.named(options, "xyz", column_names.MAX_MARKERS)
    given = numbered_points(axes)
    if not given and not (options.marker_names and capture.points):
        given = capture.markers or []
    if given:
        point_names.check_unnamed(path, len(given), options)
        used = {id(axis) for point in given for axis in point.axes}
        unused = [point.label.name for point in capture.points if id(point.axes[0]) not in used]
        point_names.warn_left_out(path, unused)
        return given
    labels = [
        point.label._replace(kind=Kind.OTHER) if _is_reflection(point) else point.label
        for point in capture.points
    ]
    return [capture.points[index] for index in point_names.choose_markers(path, labels, options)]


def numbered_points(axes: Sequence[Channel]) -> list[Point]:
    """Return the points of the channels x1, y1, z1, x2, ..."""
    starts = range(0, len(axes), 3)
    return [Point(Label(axes[at].name, Kind.MARKER), axes[at : at + 3]) for at in starts]


def _positions(point: Point) -> Array:
    return np.column_stack([axis.values for axis in point.axes])


def _is_reflection(point: Point) -> bool:
    """An unlabelled point that is hidden in most frames is not on the arm."""
    values = point.axes[0].values
    seen = int(np.count_nonzero(np.nan_to_num(values)))
    return point.label.kind == Kind.UNLABELLED and seen <= len(values) / 2


def _frame_times(clocks: list[Array]) -> Array:
    """Return when each frame starts, for bodies that were stamped one after the other."""
    intervals = [float(np.median(np.diff(clock))) for clock in clocks if len(clock) > 1]
    width, starts = min(intervals, default=0.0) / 2, [-np.inf]
    for time in np.unique(np.concatenate(clocks)):
        if time > starts[-1] + width:
            starts.append(time)
    return np.array(starts[1:])


def _check(channel: Channel, options: ReadOptions) -> None:
    if channel.fault:
        raise InputError(channel.fault)
    times = channel.times
    if not np.all(np.abs(times) < 4e9):
        raise InputError("a time is missing or out of range")
    if len(times) > 1:
        intervals = np.diff(times)
        if intervals.min() < 0:
            at = int(intervals.argmin())
            raise InputError(f"time goes back by {-intervals[at]:g} s after sample {at + 1}")
        check_interval(float(intervals.max()), options.settled)
