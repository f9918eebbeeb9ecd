"""A recording as the messages that a player would send, one at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from softbot_models.common import Array
from softbot_models.recordings.csv.reader import read_rows
from softbot_models.recordings.episode import Episode
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.quaternions import unit_turns
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, sensor_streams

TENSIONS, MARKERS, TWIST, PLATE = "tendon_tensions", "markers", "carrier_twist", "plate_pose"
RECORDED_COMMANDS = "recorded_commands"  # in a bag that we write, so that no drive obeys them
TF, TF_STATIC = "/tf", "/tf_static"  # a sample is one transform: x, y, z, qx, qy, qz, qw
MAX_LATE = 250_000_000  # ns; a stamp further back than this starts a new pass, as after a loop
BASE_FRAME = "base_link"  # of the markers of a file, which names no frame
_FIRST_STAMP = 1_000_000_000


class Sample(NamedTuple):
    """One message. Times are in ns, and go back where a new run starts."""

    topic: str  # our name for it
    stamp: int
    clock: int  # when it was recorded
    values: Sequence[float]
    frame_id: str = ""  # of its header
    child_frame_id: str = ""  # of a transform


def csv_samples(path: Path, options: ReadOptions) -> Iterator[Sample]:
    """Yield each row's markers, other sensors and tensions.

    A zero stamp means "unstamped" in ROS, so a file that starts at or before 0 is moved to start
    at 1 s. Every later episode starts at the same stamp as the first, like a pass of a loop.
    """
    start = shift = 0
    for row in read_rows(path, options):
        if row.first:
            start = start or (row.stamp if row.stamp > 0 else _FIRST_STAMP)
            shift = start - row.stamp
        stamp = row.stamp + shift
        if row.markers:
            yield Sample(MARKERS, stamp, stamp, row.markers, BASE_FRAME)
        for name in _in_order(row.sensors) if row.sensors else ():
            yield from _sensor_sample(name, stamp, row.sensors[name], BASE_FRAME)
        if row.inputs:
            yield Sample(TENSIONS, stamp, stamp, row.inputs)


def episode_samples(episodes: Sequence[Episode], frame_id: str = BASE_FRAME) -> Iterator[Sample]:
    """Yield the sensors and tensions of episodes, with the stamps that a CSV file of them gets."""
    start = first_stamp(episodes[0])
    start = start if start > 0 else _FIRST_STAMP
    for episode in episodes:
        origin = episode.origin + start - first_stamp(episode)
        stamps = (origin + round(float(time) * 1e9) for time in episode.times)
        tensions = (
            Sample(TENSIONS, stamp, stamp, inputs.tolist())
            for stamp, inputs in zip(stamps, episode.inputs, strict=True)
        )
        others = [
            _stream_samples(episode, name, origin, "")
            for name in sensor_streams(episode.measurements)
            if name != ORIENTATIONS
        ]
        markers = marker_samples(episode, origin, frame_id)
        yield from merge(markers, *others, tensions, key=attrgetter("stamp"))


def marker_samples(episode: Episode, origin: int, frame_id: str) -> Iterator[Sample]:
    """Yield an episode's markers and their orientations, ``origin`` being its time 0 in ns."""
    positions = (
        Sample(MARKERS, stamp, stamp, values, frame_id)
        for stamp, values in _during(episode, origin, episode.marker_times, episode.markers)
    )
    if ORIENTATIONS not in episode.measurements:
        return positions
    turns = _stream_samples(episode, ORIENTATIONS, origin, frame_id)
    return iter(merge(positions, turns, key=attrgetter("stamp")))


def _stream_samples(episode: Episode, name: str, origin: int, frame_id: str) -> Iterator[Sample]:
    for stamp, values in _during(episode, origin, *episode.measurements[name]):
        yield from _sensor_sample(name, stamp, values, frame_id)


def _during(
    episode: Episode, origin: int, times: Array, rows: Array
) -> Iterator[tuple[int, list[float]]]:
    """Yield the stamps and values from an episode's first inputs to its last."""
    first, last = (round(float(time) * 1e9) for time in episode.times[[0, -1]])
    for time, row in zip(times, rows, strict=True):
        if row.size and first <= (at := round(float(time) * 1e9)) <= last:
            yield origin + at, row.ravel().tolist()


def _in_order(streams: Iterable[str]) -> list[str]:
    """The orientations follow their markers at once, as they do in a message."""
    return sorted(streams, key=ORIENTATIONS.__ne__)


def _sensor_sample(name: str, stamp: int, values: Sequence[float], frame_id: str) -> list[Sample]:
    values = values if name == LOAD_CELLS else unit_turns(values)
    if all(map(math.isnan, values)):
        return []
    return [Sample(name, stamp, stamp, values, frame_id if name == ORIENTATIONS else "")]


def first_stamp(episode: Episode) -> int:
    """Return the stamp of an episode's first inputs, in ns."""
    return episode.origin + round(float(episode.times[0]) * 1e9)


def last_stamp(episode: Episode) -> int:
    """Return the stamp of an episode's last inputs, in ns."""
    return episode.origin + round(float(episode.times[-1]) * 1e9)
