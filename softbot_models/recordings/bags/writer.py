"""Writing an MCAP bag, with type definitions and hashes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from softbot_models.common import Array, InputError, require
from softbot_models.files import PathLike, as_path, atomic_write
from softbot_models.recordings.bags.commands import OWN_TYPE
from softbot_models.recordings.bags.message_types import known_types
from softbot_models.recordings.episode import COMMANDS, Episode, Series, stream_sizes
from softbot_models.recordings.messages.bodies import POSE_ARRAY
from softbot_models.recordings.messages.imu_reader import IMU
from softbot_models.recordings.samples import BASE_FRAME, MARKERS, RECORDED_COMMANDS, TENSIONS
from softbot_models.recordings.streams import ORIENTATIONS, imu_number, sensor_streams
from softbot_models.values import listed

_PAUSE = 10_000_000  # ns of receive time between a run and the next
_UNTURNED = (0.0, 0.0, 0.0, 1.0)  # which is read as no orientation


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
    """Write episodes as a bag whose stamps start at 1 s or later.

    Its topics are ``tendon_tensions``, and as far as there are any ``markers``, ``load_cells``,
    ``imu1``, ... and ``recorded_commands``. Orientations are those of the markers' poses, or on
    ``orientations`` if some come without their marker.
    """
    if not (episodes := listed("episodes", episodes, Episode)):
        raise InputError("there are no episodes to write")
    stream_sizes(episodes)
    with new_bag(path) as bag:
        start = max(episodes[0].origin + round(episodes[0].times[0] * 1e9), 10**9)
        for episode in episodes:
            streams = _streams(episode)
            times = np.concatenate([each.times for each in streams.values()])
            places = [(topic, row) for topic, each in streams.items() for row in each.values]
            for index in np.argsort(times, kind="stable"):
                stamp = start + round((times[index] - episode.times[0]) * 1e9)
                _write(bag, stamp, *places[index])


def _streams(episode: Episode) -> dict[str, Series]:
    """Return each topic's values, in their order within one stamp. Poses are (markers, 7)."""
    streams = {}
    for name in sensor_streams(episode.measurements):
        times, values = episode.measurements[name]
        known = np.isfinite(values).any(axis=1)
        streams[name] = Series(times[known], values[known])
    poses = np.full((*episode.markers.shape[:2], 7), np.nan)
    poses[..., :3] = episode.markers
    if ORIENTATIONS in streams:
        times, values = streams.pop(ORIENTATIONS)
        turns = values.reshape(len(times), values.shape[1] // 4, 4)
        rows = np.searchsorted(episode.marker_times, times)
        if np.array_equal(times, episode.marker_times):  # which may repeat
            rows = np.arange(len(times))
        beside = poses.size and np.isin(times, episode.marker_times).all()
        if beside and np.all(np.isfinite(poses[rows, :, 0]) | np.isnan(turns[..., 0])):
            poses[rows, :, 3:] = turns
        else:
            streams[ORIENTATIONS] = Series(times, np.dstack([turns[..., :3] * np.nan, turns]))
    markers = {MARKERS: Series(episode.marker_times, poses)} if poses.size else {}
    told = episode.measurements.get(COMMANDS)
    commands = {RECORDED_COMMANDS: told} if told else {}
    return {**markers, **streams, TENSIONS: Series(episode.times, episode.inputs), **commands}


def _write(bag: BagWriter, stamp: int, topic: str, values: Array) -> None:
    def geometry(kind: str, *parts: Any) -> Any:
        return bag.make(f"geometry_msgs/msg/{kind}", *parts)

    if topic in (MARKERS, ORIENTATIONS):
        poses = [
            geometry(
                "Pose",
                geometry("Point", *row[:3]),
                geometry("Quaternion", *(_UNTURNED if math.isnan(row[3]) else row[3:])),
            )
            for row in values.tolist()
        ]
        bag.write(topic, POSE_ARRAY, stamp, stamp, BASE_FRAME, poses=poses)
    elif imu_number(topic):
        fields = {"orientation": geometry("Quaternion", *values.tolist())}
        fields["orientation_covariance"] = np.zeros(9)
        for absent in ("angular_velocity", "linear_acceleration"):
            fields[absent] = geometry("Vector3", 0.0, 0.0, 0.0)
            fields[f"{absent}_covariance"] = np.array([-1.0] + [0.0] * 8)
        bag.write(topic, IMU, stamp, stamp, topic, **fields)
    else:
        bag.write(topic, OWN_TYPE, stamp, stamp, "", tensions=np.array(values, dtype=float))
