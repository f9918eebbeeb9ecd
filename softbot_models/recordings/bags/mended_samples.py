"""A bag's samples, with what only the whole recording can put right."""

from __future__ import annotations

import math
import warnings
from array import array
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.bags.samples import bag_samples
from softbot_models.recordings.episode import COMMANDS
from softbot_models.recordings.messages.marker_tracks import label
from softbot_models.recordings.messages.repeats import hide_repeats
from softbot_models.recordings.options import MAX_VALUES, ReadOptions
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample
from softbot_models.recordings.streams import ORIENTATIONS, sensor_streams


def mended_samples(path: Path, options: ReadOptions) -> Iterator[Sample]:
    """Yield samples on one clock, with each marker in its place and lost ones hidden.

    A replay takes ``bag_samples`` instead, to see these faults as the nodes would.
    """
    heads, tensions, points = array("q"), array("d"), array("d")
    frame = ""
    others: deque[tuple[int, Sample]] = deque()  # each with the number of samples before it
    turns, kept, last = array("d"), 0, None  # a quaternion for each point, up to the last with one
    for sample in bag_samples(path, options, any_lead=True, commands=True):
        topic, stamp, clock, values, frame_id, _ = sample
        if topic == TENSIONS:
            heads.fromlist([stamp, clock, len(values)])
            tensions.fromlist([*values])
        elif topic == MARKERS and values:
            heads.fromlist([stamp, clock, -len(values)])
            points.fromlist([*values])
            frame = frame_id
        elif topic == ORIENTATIONS and last == (MARKERS, stamp, 3 * len(values) // 4):
            turns.fromlist([math.nan] * (4 * len(points) // 3 - len(values) - len(turns)))
            turns.fromlist([*values])
        elif values and (topic == COMMANDS or sensor_streams([topic])):
            others.append((len(heads) // 3, sample))
            kept += 4 * len(values) + 40  # as Python's objects take that much more room
        last = topic, stamp, len(values)
        if kept + len(turns) + len(tensions) + len(points) + len(heads) // 3 > MAX_VALUES:
            raise InputError(f"{path} has over {MAX_VALUES:,} values, the limit; split it")
    sizes, width = np.frombuffer(heads, np.int64)[2::3], 0
    placed = np.empty((0, 0))
    if points:
        with np.errstate(invalid="ignore", over="ignore"):
            markers, notes = label(np.frombuffer(points).reshape(-1, 3), sizes[sizes < 0] // -3)
            notes += hide_repeats(markers)
        for note in notes:
            warnings.warn(f"{path}: {note}", stacklevel=2)
        if turns:
            turns.fromlist([math.nan] * (4 * len(points) // 3 - len(turns)))
            placed = _placed_turns(markers, points, turns, sizes[sizes < 0] // -3)
        points, width = array("d", markers.tobytes()), markers[0].size
        del markers
    taken = seen = 0
    for count, (stamp, clock, size) in enumerate(zip(*[iter(heads)] * 3, strict=True)):
        while others and others[0][0] == count:
            yield others.popleft()[1]
        if size < 0:
            yield Sample(MARKERS, stamp, clock, points[seen : (seen := seen + width)], frame)
            if turns:
                yield Sample(ORIENTATIONS, stamp, clock, placed[seen // width - 1].tolist(), frame)
        else:
            yield Sample(TENSIONS, stamp, clock, tensions[taken : (taken := taken + size)])
    yield from (sample for _, sample in others)


def _placed_turns(
    markers: Array, points: array[float], turns: array[float], counts: Array
) -> Array:
    """Return (messages, 4 markers): for each marker, the orientation of the point that it became.

    Args:
        markers: (messages, markers, 3), each in its own place; NaN if hidden.
        points: x, y, z of all the messages' points, end to end.
        turns: x, y, z, w of each of them.
        counts: How many each message has.
    """
    positions, quaternions = (
        np.frombuffer(points).reshape(-1, 3),
        np.frombuffer(turns).reshape(-1, 4),
    )
    starts, placed = np.cumsum(counts) - counts, np.full((*markers.shape[:2], 4), np.nan)
    for place in range(counts.max()):
        rows = np.flatnonzero(counts > place)
        sources = starts[rows] + place
        found, marker = np.nonzero((markers[rows] == positions[sources, None]).all(axis=2))
        placed[rows[found], marker] = quaternions[sources[found]]
    return placed.reshape(len(markers), -1)
