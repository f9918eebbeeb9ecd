"""Which topics, columns or channels a recording's inputs and markers are read from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from softbot_models.recordings.bags.bag import is_bag, open_bag
from softbot_models.recordings.csv.column_names import MAX_INPUTS, find
from softbot_models.recordings.csv.header import find_header
from softbot_models.recordings.csv.text import open_lines
from softbot_models.recordings.exports import Reader, reader_for
from softbot_models.recordings.exports.capture import arm_points, likely_inputs
from softbot_models.recordings.marker_file import markers_alone, without_markers
from softbot_models.recordings.messages.fields import TensionMap
from softbot_models.recordings.options import METRES, ReadOptions
from softbot_models.recordings.samples import MARKERS, TENSIONS
from softbot_models.recordings.selection.topics import arm_topics
from softbot_models.recordings.streams import sensor_streams


class Source(NamedTuple):
    """One topic, column or point of a recording."""

    stream: str  # ours, such as "u1" or "marker 2"
    name: str  # the recording's
    unit: str  # in which it was taken to be


def find_sources(path: Path, options: ReadOptions) -> list[Source]:
    """Return the sources of a recording that ``read_recording`` has read, with its warnings again.

    Args:
        path: The recording.
        options: Those with which it was read.
    """
    if not options.marker_file:
        return _sources(path, options, inputs=True)
    first = _sources(path, without_markers(options), inputs=True)
    return first + _sources(Path(options.marker_file), markers_alone(options), inputs=False)


def _sources(path: Path, options: ReadOptions, inputs: bool) -> list[Source]:
    if is_bag(path):
        return list(_of_bag(path, options, inputs))
    if read := reader_for(path):
        return list(_of_export(path, read, options, inputs))
    with open_lines(path) as lines:
        header = find_header(path, lines, options, inputs)
    units = {scale: unit for unit, scale in METRES.items()}
    points = [
        (
            ", ".join(header.names[column] for column in header.markers[at : at + 3]),
            {units[scale] for scale in header.marker_scales[at : at + 3]},
        )
        for at in range(0, len(header.markers), 3)
    ]
    channels = [(header.names[column], "") for column in header.inputs]
    unit = header.time_unit or "s, unless it is a date"
    time = Source("t" if inputs else "t of markers", header.names[header.time], unit)
    sensors = [
        Source(name, ", ".join(header.names[at] for at in places if at is not None), "")
        for name, places in header.sensors.items()
    ]
    return [time, *_inputs(channels, options.tensions), *_markers(points), *sensors]


def _of_export(path: Path, read: Reader, options: ReadOptions, inputs: bool) -> Iterator[Source]:
    capture = read(path, options)
    if inputs:
        channels = capture.named(options, "u", MAX_INPUTS)
        channels = channels or capture.inputs or likely_inputs(path, capture, options)
        yield from _inputs([(each.name, each.unit) for each in channels], options.tensions)
    if options.with_markers:
        yield from _markers(
            (point.label.name, {options.length_unit or axis.unit or "m" for axis in point.axes})
            for point in arm_points(path, capture, options)
        )


def _of_bag(path: Path, options: ReadOptions, inputs: bool) -> Iterator[Source]:
    with open_bag(path, options.msg_path) as bag:
        chosen = arm_topics(bag, options)
    unit = options.length_unit or "m"
    for role, topics in chosen.roles.items():
        for topic in topics:
            name = f"{topic.name} ({topic.type.replace('/msg/', '/')})"
            if role == MARKERS:
                yield Source("markers", name, unit)
            elif sensor_streams([role]):
                yield Source(role, name, "")
            elif role != TENSIONS:
                yield Source("not written", name, "")
            elif inputs:
                yield Source("inputs", name, _input_unit("", options.tensions))
    yield from _markers((name, {unit}) for name in chosen.markers.names)


def _inputs(channels: Sequence[tuple[str, str]], mapping: TensionMap) -> Iterator[Source]:
    names = [name for name, _ in channels]
    order = [find(e, names, "--tendon-order") if isinstance(e, str) else e for e in mapping.order]
    for number, index in enumerate(order or range(len(channels)) if channels else (), start=1):
        yield Source(f"u{number}", names[index], _input_unit(channels[index][1], mapping))


def _input_unit(stated: str, mapping: TensionMap) -> str:
    unit = "N" if stated == "n" else stated or "as recorded"
    return unit + ", then scaled" * bool(mapping.scale) + ", then offset" * bool(mapping.offset)


def _markers(points: Iterable[tuple[str, set[str]]]) -> Iterator[Source]:
    for number, (name, units) in enumerate(points, start=1):
        yield Source(f"marker {number}", name, ", ".join(sorted(units)))
