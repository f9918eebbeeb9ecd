"""Writing an MCAP bag, with type definitions and hashes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from softbot_models.common import InputError, require
from softbot_models.files import PathLike, as_path, atomic_write
from softbot_models.recordings.bags.message_types import known_types
from softbot_models.recordings.episode import Episode
from softbot_models.recordings.samples import MARKERS, TENSIONS
from softbot_models.values import listed

_PAUSE = 10_000_000  # ns of receive time between a run and the next


class BagWriter:
    """Takes messages as their fields. Where the clock jumps back, the bag's time goes on."""

    def __init__(self, writer: Any) -> None:
        self._writer, self._store = writer, known_types()
        self._connections: dict[str, Any] = {}
        self._shift = self._latest = 0

    def make(self, kind: str, *values: Any, **fields: Any) -> Any:
        """Return a message of a type such as ``geometry_msgs/msg/Point``."""
        return self._store.types[kind](*values, **fields)

    def write(
        self, topic: str, kind: str, clock: int, stamp: int, frame_id: str, /, **fields: Any
    ) -> None:
        """Write a message that has a header. ``clock`` is its time of receipt in ns."""
        if not 0 <= stamp < 2**31 * 10**9:
            raise InputError(f"a bag cannot hold the stamp {stamp / 1e9:g} s")
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                f"/{topic}", kind, typestore=self._store
            )
        time = self.make("builtin_interfaces/msg/Time", *divmod(stamp, 10**9))
        message = self.make(kind, self.make("std_msgs/msg/Header", time, frame_id), **fields)
        if clock + self._shift < self._latest:
            self._shift = self._latest + _PAUSE - clock
        self._latest = clock + self._shift
        self._writer.write(
            self._connections[topic], self._latest, self._store.serialize_cdr(message, kind)
        )


@contextmanager
def new_bag(path: PathLike) -> Iterator[BagWriter]:
    """Write a bag, whole or not at all: a folder, or one file if the path ends in ``.mcap``."""
    rosbag2 = require("rosbags.rosbag2", "writing a bag")
    if as_path(path).exists():
        raise InputError(f"{path} exists, and a bag is never written over anything")
    with atomic_write(path) as scratch:
        bare = scratch.suffix == ".mcap"
        folder = scratch.with_name("bag") if bare else scratch
        with rosbag2.Writer(folder, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
            yield BagWriter(writer)
        if bare:
            (folder / "bag.mcap").rename(scratch)


def write_bag(episodes: Sequence[Episode], path: PathLike) -> None:
    """Write episodes as ``tendon_tensions`` and ``markers``. Stamps start at 1 s or later."""
    if not (episodes := listed("episodes", episodes, Episode)):
        raise InputError("there are no episodes to write")
    with new_bag(path) as bag:
        upright = bag.make("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0)
        start = max(episodes[0].origin + round(episodes[0].times[0] * 1e9), 10**9)
        for episode in episodes:
            seen = episode.marker_times if episode.markers.size else np.empty(0)
            times = np.concatenate([seen, episode.times])
            for index in np.argsort(times, kind="stable"):
                stamp = start + round((times[index] - episode.times[0]) * 1e9)
                if index >= len(seen):
                    held = np.array(episode.inputs[index - len(seen)], dtype=float)
                    bag.write(
                        TENSIONS,
                        "softbot_models/msg/TendonTensions",
                        stamp,
                        stamp,
                        "",
                        tensions=held,
                    )
                    continue
                points = [
                    bag.make("geometry_msgs/msg/Point", *row)
                    for row in episode.markers[index].tolist()
                ]
                poses = [bag.make("geometry_msgs/msg/Pose", point, upright) for point in points]
                bag.write(
                    MARKERS, "geometry_msgs/msg/PoseArray", stamp, stamp, "base_link", poses=poses
                )
