"""The CSV export of PlotJuggler.

The first column is ``__time`` or ``time``, and each other one a series named by its topic and
field. A row holds what came at one time, so most of its cells are empty.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.csv.column_names import natural
from softbot_models.recordings.exports.capture import Channel, Export, Point
from softbot_models.recordings.exports.table import Table, stripped
from softbot_models.recordings.messages.tension_reader import FOR_PULLS
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.selection.point_names import (
    Kind,
    Label,
    positions,
    warn_of_stray_axes,
)

_CLOCKS = ("__time", "time")
_MAX_SKEW = 2.0  # s from a stamp to its receipt, beyond which it is on another clock
_INDEX = re.compile(r"(?:\[\d+\]|\.\d+)(?=/|$)")


def read_plotjuggler(table: Table, options: ReadOptions) -> Export:
    """Return every series as a channel, and those that are positions as points too."""
    rows = (stripped(cells) for cells in table.rows)
    names = next((row for row in rows if {*_CLOCKS} & {*map(str.casefold, row)}), [])
    if not names:
        raise InputError("PlotJuggler's header, with its time, is missing")
    if len(set(names)) < len(names):
        raise table.refusal("a series appears twice")
    lower_names = [name.casefold() for name in names]
    clock = next(lower_names.index(name) for name in _CLOCKS if name in lower_names)
    places = [at for at, name in enumerate(names) if not name.endswith("/frame_id")]
    columns = table.read(table.rows, names, places, optional=set(places) - {clock})
    faults = {names[at]: fault for at, fault in table.faults.items()}
    received = columns.pop(clock)
    if not len(received) or not np.all(np.abs(received) < 4e9):
        raise InputError(f"{names[clock]} must be a time in s in every row, and there must be rows")
    series = {names[at]: columns[at] for at in sorted(columns, key=lambda at: natural(names[at]))}
    origin = np.floor(received[0])
    stamps = {} if options.receive_time else _stamps(series, received)
    # The elements of an array come together, so one that is empty beside the others is hidden.
    came: dict[str, Array] = {}
    for name, values in series.items():
        came[_array(name)] = came.get(_array(name), False) | np.isfinite(values)
    channels = []
    for name, values in series.items():
        times = next((own for topic, own in stamps.items() if name.startswith(topic)), received)
        rows_of = came[_array(name)]
        times = np.round(times[rows_of] - origin, 6)
        channels.append(Channel(name, "", times, values[rows_of], faults.get(name, "")))
    points, lower = [], {channel.name.casefold(): at for at, channel in enumerate(channels)}
    if options.markers:
        warn_of_stray_axes(table.path, lower)
    by_name = {name: channels[at] for name, at in lower.items()}
    for label, axes in positions(lower):
        name = re.sub(r"(/pose|/transform)?/(position|translation|point)$", "", label.name)
        name = re.sub(r"\.(\d+)(?=/|$)", r"[\1]", name)
        kind = Kind.BODY if label.kind == Kind.MARKER and "[" not in name else label.kind
        turns = _turns(channels[axes[0]], by_name)
        points.append(Point(Label(name, kind), [channels[at] for at in axes], turns))
    inputs = _inputs(channels, options)
    return Export(channels, _on_topics(points, options), int(origin) * 10**9, inputs)


def _turns(x: Channel, channels: dict[str, Channel]) -> Array | None:
    """Return the quaternions (samples, 4) of the pose that a series x is a part of."""
    stem = x.name.casefold().replace("/position/x", "/orientation/")
    parts = [channels.get(stem.replace("/translation/x", "/rotation/") + axis) for axis in "xyzw"]
    found = [part.values for part in parts if part and np.array_equal(part.times, x.times)]
    return np.column_stack(found) if len(found) == 4 else None


def _array(name: str) -> str:
    return _INDEX.sub("[]", re.sub("/[xyzw]$", "/", name))


def _stamps(series: dict[str, Array], received: Array) -> dict[str, Array]:
    """Return the times of each topic whose header stamps were exported and are on this clock."""
    found = {}
    for name, values in series.items():
        if match := re.fullmatch("(.*/)header/stamp(/sec)?", name):
            stamps = values + series.get(f"{match[1]}header/stamp/nanosec", 0.0) * 1e-9
            given = np.isfinite(stamps)
            if np.all(np.abs(stamps - received)[given] < _MAX_SKEW):
                found[match[1]] = np.where(given, stamps, received)
    return found


def _is_on(name: str, topic: str) -> bool:
    return f"/{name.strip('/')}/".casefold().startswith(f"/{topic.strip('/')}/".casefold())


def _inputs(channels: Sequence[Channel], options: ReadOptions) -> list[Channel]:
    """Return the series of a field that holds tensions, if one topic has them or some are named."""
    field = options.tensions.field.replace("[]", "").replace(".", "/").replace(",", "|")
    usual = f"{'position' if options.motor_driven else 'effort'}|tensions|data"
    fields = "|".join(map(re.escape, field.split("|"))) if field else usual
    found = [c for c in channels if re.search(f"/({fields})$", _INDEX.sub("", c.name), re.I)]
    found = [
        c._replace(fault=f"'{c.name}' has no values; {FOR_PULLS}")
        if c.name.endswith("/effort") and not c.fault and np.isnan(c.values).all()
        else c
        for c in found
    ]
    if options.tension_topics:
        return [c for topic in options.tension_topics for c in found if _is_on(c.name, topic)]
    ours = [channel for channel in found if "/tendon_tensions/" in channel.name]
    topics = {
        re.sub(r"(/[^/]+/(effort|position)|/[^/]+)$", "", channel.name, flags=re.I)
        for channel in ours or found
    }
    by_name = any(isinstance(entry, str) for entry in options.tensions.order)
    return (ours or found) if len(topics) == 1 or by_name else []


def _on_topics(points: list[Point], options: ReadOptions) -> list[Point]:
    """Put the points of ``--marker-topic``, or else of a topic named markers, before all others."""
    topics = options.marker_topics
    chosen = [p for topic in topics for p in points if _is_on(p.axes[0].name, topic)]
    if topics and not chosen and topics != ("none",):
        raise InputError(f"--marker-topic {topics[0]} has no series with x, y and z")
    if not topics:
        chosen = [point for point in points if "/markers/" in point.label.name]
    if not chosen:
        return points
    rest = [point for point in points if not any(point is other for other in chosen)]
    return chosen + [p._replace(label=p.label._replace(kind=Kind.OTHER)) for p in rest]
