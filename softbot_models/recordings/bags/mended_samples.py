"""A bag's tensions and markers, with what only the whole recording can put right."""

from __future__ import annotations

import warnings
from array import array
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from softbot_models.common import InputError
from softbot_models.recordings.bags.samples import bag_samples
from softbot_models.recordings.episode import COMMANDS
from softbot_models.recordings.messages.marker_tracks import label
from softbot_models.recordings.messages.repeats import hide_repeats
from softbot_models.recordings.options import MAX_VALUES, ReadOptions
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample


def mended_samples(path: Path, options: ReadOptions) -> Iterator[Sample]:
    """Yield samples on one clock, with each marker in its place and lost ones hidden.

    A replay takes ``bag_samples`` instead, to see these faults as the nodes would.
    """
    heads, tensions, points = array("q"), array("d"), array("d")
    frame = ""
    commands: deque[tuple[int, Sample]] = deque()  # each with the number of samples before it
    for sample in bag_samples(path, options, any_lead=True, commands=True):
        topic, stamp, clock, values, frame_id, _ = sample
        if topic == TENSIONS:
            heads.fromlist([stamp, clock, len(values)])
            tensions.fromlist([*values])
        elif topic == MARKERS and values:
            heads.fromlist([stamp, clock, -len(values)])
            points.fromlist([*values])
            frame = frame_id
        elif topic == COMMANDS and values:
            commands.append((len(heads) // 3, sample))
        if len(tensions) + len(points) + len(heads) // 3 > MAX_VALUES:
            raise InputError(f"{path} has over {MAX_VALUES:,} values, the limit; split it")
    sizes, width = np.frombuffer(heads, np.int64)[2::3], 0
    if points:
        with np.errstate(invalid="ignore", over="ignore"):
            markers, notes = label(np.frombuffer(points).reshape(-1, 3), sizes[sizes < 0] // -3)
            notes += hide_repeats(markers)
        for note in notes:
            warnings.warn(f"{path}: {note}", stacklevel=2)
        points, width = array("d", markers.tobytes()), markers[0].size
        del markers
    taken = seen = 0
    for count, (stamp, clock, size) in enumerate(zip(*[iter(heads)] * 3, strict=True)):
        while commands and commands[0][0] == count:
            yield commands.popleft()[1]
        if size < 0:
            yield Sample(MARKERS, stamp, clock, points[seen : (seen := seen + width)], frame)
        else:
            yield Sample(TENSIONS, stamp, clock, tensions[taken : (taken := taken + size)])
    yield from (sample for _, sample in commands)
