"""A recording as the messages that a player would send, one at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from softbot_models.recordings.csv_reader import read_rows
from softbot_models.recordings.options import ReadOptions

TENSIONS, MARKERS, TWIST, PLATE = "tendon_tensions", "markers", "carrier_twist", "plate_pose"
TF, TF_STATIC = "/tf", "/tf_static"  # a sample is one transform: x, y, z, qx, qy, qz, qw
MAX_LATE = 250_000_000  # ns; a stamp further back than this starts a new pass, as after a loop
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
    """Yield each row's markers and tensions.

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
            yield Sample(MARKERS, stamp, stamp, row.markers, "base_link")
        yield Sample(TENSIONS, stamp, stamp, row.inputs)
