"""Opening a bag of ROS 2 or ROS 1 in whatever state it is.

Each storage file is read by itself, so ``metadata.yaml`` is not needed.
"""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from softbot_models.common import InputError, require
from softbot_models.recordings.bags import salvage
from softbot_models.recordings.bags.files import is_bag, is_ros1_bag, open_file, storage_files
from softbot_models.recordings.bags.message_types import is_ros1, known_types, types_for
from softbot_models.recordings.bags.ros1 import ros2_names, with_ros2_frames

__all__ = ["Bag", "Topic", "is_bag", "is_ros1_bag", "list_topics", "open_bag"]


class Topic(NamedTuple):
    """What a bag holds on one topic."""

    name: str
    type: str
    messages: int


class Bag:
    """An open bag."""

    def __init__(self, path: Path, readers: list[Any], msg_path: Sequence[str]) -> None:
        self.path, self._readers, self._msg_path = path, readers, msg_path
        self._stores: dict[tuple[str, str], Any] = {}
        counts: dict[tuple[str, str], int] = {}
        for connection in (each for reader in readers for each in reader.connections):
            key = _names(connection)
            counts[key] = counts.get(key, 0) + connection.msgcount
        self.topics = [Topic(*key, count) for key, count in sorted(counts.items())]

    @classmethod
    def of_topics(cls, path: Path, topics: Sequence[Topic]) -> Bag:
        """Return a bag that lists these topics, and gives no messages."""
        bag = cls(path, [], ())
        bag.topics = sorted(topics)
        return bag

    def messages(self, topics: Collection[Topic]) -> Iterator[tuple[str, int, Any]]:
        """Yield topic, time of receipt (ns) and message. Damage is skipped, with a warning."""
        wanted, unreadable = {topic[:2] for topic in topics}, 0
        for reader in self._readers:
            chosen = [c for c in reader.connections if _names(c) in wanted]
            names = {connection.id: _names(connection)[0] for connection in chosen}
            decoders = {connection.id: self._decoder(connection) for connection in chosen}
            try:
                for connection, time, data in reader.messages(chosen) if chosen else ():
                    try:
                        message = decoders[connection.id](data)
                    except Exception:  # rosbags raises several kinds for bad bytes
                        unreadable += 1
                        continue
                    yield names[connection.id], int(time), message
            except Exception as error:  # and so do MCAP, SQLite and zstd
                warnings.warn(
                    f"{self.path} is damaged; read what came before ({error})", stacklevel=2
                )
        if unreadable:
            warnings.warn(f"{self.path}: left out {unreadable} unreadable messages", stacklevel=2)

    def _decoder(self, connection: Any) -> Callable[[bytes], Any]:
        name = connection.msgtype
        key = (name, connection.msgdef.data)  # two publishers may differ in a type's version
        if key not in self._stores:
            self._stores[key] = types_for(connection, self._msg_path)
        store = self._stores[key]
        if is_ros1(connection):
            kind = ros2_names(connection)[1]
            return lambda data: with_ros2_frames(store.deserialize_ros1(data, name), kind)

        def decode(data: bytes) -> Any:
            if data[:4] == salvage.ZSTD_MAGIC:
                salvage.unpack(BytesIO(data), plain := BytesIO(), "zstd", salvage.MAX_RECORD_BYTES)
                data = plain.getvalue()
            try:
                return store.deserialize_cdr(data, name)
            except Exception:  # some bags hold only a stub of a standard type's definition
                return known_types().deserialize_cdr(data, name)

        return decode


@contextmanager
def open_bag(path: Path, msg_path: Sequence[str] = ()) -> Iterator[Bag]:
    """Open a bag's folder or one of its files. Errors inside the block get the path in front."""
    require("rosbags.rosbag2", "reading a bag")
    with ExitStack() as stack:
        try:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="softbot-")))
            readers, failures = [], []
            for index, file in enumerate(storage_files(path)):
                try:
                    readers.append(stack.enter_context(open_file(file, scratch / str(index))))
                except Exception as error:  # rosbags, MCAP and SQLite raise many kinds
                    failures.append(f"{file.name} cannot be read ({error})")
            if not readers:
                raise InputError("; ".join(failures[:3]))
            for failure in failures:
                warnings.warn(f"{path}: {failure}, and was left out", stacklevel=3)
            yield Bag(path, readers, msg_path)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def list_topics(path: Path) -> Bag:
    """Return a bag's topics as rosbag2 finds them: a folder's are those in its metadata.yaml.

    So a folder needs no rosbags, which a ROS workspace may lack.
    """
    if not path.is_dir() or is_ros1_bag(path):
        with open_bag(path) as bag:
            return Bag.of_topics(path, bag.topics)
    try:
        metadata = yaml.safe_load((path / "metadata.yaml").read_bytes())
        topics = []
        for entry in metadata["rosbag2_bagfile_information"]["topics_with_message_count"]:
            about = entry["topic_metadata"]
            topics.append(
                Topic(str(about["name"]), str(about["type"]), int(entry["message_count"]))
            )
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{path}: its metadata.yaml is missing or damaged. `ros2 bag reindex` rebuilds it, and"
            " player:=softbot needs none"
        ) from None
    return Bag.of_topics(path, topics)


def _names(connection: Any) -> tuple[str, str]:
    """Return a connection's topic and type."""
    return ros2_names(connection) if is_ros1(connection) else (connection.topic, connection.msgtype)
