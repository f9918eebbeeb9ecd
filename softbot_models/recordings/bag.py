"""Opening a rosbag2 recording in whatever state it is.

Each storage file is read by itself, so ``metadata.yaml`` is not needed.
"""

from __future__ import annotations

import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from softbot_models.common import InputError, require
from softbot_models.recordings import salvage
from softbot_models.recordings.bag_types import known_types, types_for

_STORAGE = re.compile(r".*\.(mcap|db3)(\.zstd)?")
_MAGICS = (salvage.MCAP_MAGIC, salvage.SQLITE_MAGIC, salvage.ZSTD_MAGIC)


class Topic(NamedTuple):
    """What a bag holds on one topic."""

    name: str
    type: str
    messages: int


def is_bag(path: Path) -> bool:
    """Return whether a path is a bag or a file of one, by its name or by its first bytes."""
    if path.is_dir() or _STORAGE.fullmatch(path.name) or path.name == "metadata.yaml":
        return True
    return path.is_file() and _head(path).startswith(_MAGICS)


class Bag:
    """An open bag."""

    def __init__(self, path: Path, readers: list[Any], msg_path: Sequence[str]) -> None:
        self.path, self._readers, self._msg_path = path, readers, msg_path
        self._stores: dict[str, Any] = {}
        counts: dict[tuple[str, str], int] = {}
        for connection in (each for reader in readers for each in reader.connections):
            key = (connection.topic, connection.msgtype)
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
            chosen = [c for c in reader.connections if (c.topic, c.msgtype) in wanted]
            decoders = {connection.id: self._decoder(connection) for connection in chosen}
            try:
                for connection, time, data in reader.messages(chosen) if chosen else ():
                    try:
                        message = decoders[connection.id](data)
                    except Exception:  # rosbags raises several kinds for bad bytes
                        unreadable += 1
                        continue
                    yield connection.topic, int(time), message
            except Exception as error:  # and so do MCAP, SQLite and zstd
                warnings.warn(
                    f"{self.path} is damaged; read what came before ({error})", stacklevel=2
                )
        if unreadable:
            warnings.warn(f"{self.path}: left out {unreadable} unreadable messages", stacklevel=2)

    def _decoder(self, connection: Any) -> Callable[[bytes], Any]:
        name = connection.msgtype
        if name not in self._stores:
            self._stores[name] = types_for(connection, self._msg_path)
        deserialize = self._stores[name].deserialize_cdr

        def decode(data: bytes) -> Any:
            if data[:4] == salvage.ZSTD_MAGIC:
                salvage.unpack(BytesIO(data), plain := BytesIO(), "zstd", salvage.MAX_RECORD_BYTES)
                data = plain.getvalue()
            try:
                return deserialize(data, name)
            except Exception:  # some bags hold only a stub of a standard type's definition
                return known_types().deserialize_cdr(data, name)

        return decode


@contextmanager
def open_bag(path: Path, msg_path: Sequence[str] = ()) -> Iterator[Bag]:
    """Open a bag's folder or one of its files. Errors inside the block get the path in front."""
    rosbag2 = require("rosbags.rosbag2", "reading a bag")
    with ExitStack() as stack:
        try:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="softbot-")))
            readers, failures = [], []
            for index, file in enumerate(_files(path)):
                try:
                    readers.append(
                        stack.enter_context(rosbag2.Reader(_readable(file, scratch / str(index))))
                    )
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
    if not path.is_dir():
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


def _files(path: Path) -> list[Path]:
    folder = path.parent if path.name == "metadata.yaml" else path
    if not folder.is_dir():
        if not path.is_file():
            raise InputError("it does not exist")
        return [path]
    names = {
        file.name
        for file in folder.iterdir()
        if _STORAGE.fullmatch(file.name) and file.name[0] != "."
    }
    if not names:
        raise InputError("this folder is not a bag: it holds no .mcap or .db3 file")
    with suppress(OSError), open(folder / "metadata.yaml", errors="replace") as metadata:
        listed = re.findall(r"([^\s/'\"\[,]+\.(?:mcap|db3))", metadata.read(1_000_000))
        for name in sorted({n for n in listed if not any(n in present for present in names)}):
            warnings.warn(f"{folder}: {name} is listed in metadata.yaml, but missing", stacklevel=4)
    # While a file is being compressed, both forms exist.
    names -= {f"{name}.zstd" for name in names}
    in_order = sorted(
        names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
    )
    return [folder / name for name in in_order]


def _readable(file: Path, scratch: Path) -> Path:
    """Return a whole, uncompressed file under the plain name and the suffix that rosbags needs."""
    source, whole = file.absolute(), True
    if _head(source).startswith(salvage.ZSTD_MAGIC):
        room = min(salvage.MAX_UNPACKED_BYTES, shutil.disk_usage(scratch.parent).free // 2)
        with open(source, "rb") as packed, open(scratch, "wb") as plain:
            whole = salvage.unpack(packed, plain, "zstd", room)
        source = scratch
    mcap = _head(source).startswith(salvage.MCAP_MAGIC)
    if not mcap and not _head(source).startswith(salvage.SQLITE_MAGIC):
        raise InputError("it is empty, or neither MCAP nor SQLite")
    target = scratch.with_suffix(".mcap" if mcap else ".db3")
    if whole and salvage.is_whole(source):
        target.symlink_to(source)
    else:
        warnings.warn(
            f"{file} was cut off while being written; reading what is there", stacklevel=4
        )
        (salvage.salvage_mcap if mcap else salvage.salvage_sqlite)(source, target)
    return target


def _head(path: Path) -> bytes:
    try:
        with open(path, "rb") as stream:
            return stream.read(16)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
