"""A ROS 1 bag, made to look like a ROS 2 one. One that was not closed is indexed anew."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from softbot_models.common import InputError, require
from softbot_models.recordings.bags.salvage import MAX_RECORD_BYTES, unpack

ROS1_MAGIC = b"#ROSBAG V"

_FIRST_LINE = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"  # a record's `op`
_TF = "tf2_msgs/msg/TFMessage"
_Fields = dict[bytes, bytes]


@contextmanager
def open_ros1(file: Path, scratch: Path) -> Iterator[Any]:
    """Yield rosbags' reader of a file. ``scratch`` is a free path, for a mended copy."""
    rosbag1 = require("rosbags.rosbag1", "reading a bag")
    with ExitStack() as stack:
        try:
            reader = stack.enter_context(rosbag1.Reader(file))
        except Exception as error:  # rosbags raises several kinds for a bad index
            if not _reindex(file, scratch):
                raise InputError(f"no message was found in this ROS 1 bag: {error}") from None
            warnings.warn(
                f"{file} was cut off while being written, or its index is damaged; reading what"
                " is there",
                stacklevel=4,
            )
            reader = stack.enter_context(rosbag1.Reader(scratch))
        yield reader


def ros2_names(connection: Any) -> tuple[str, str]:
    """Return a connection's topic and type, as ROS 2 would name them."""
    kind = _TF if connection.msgtype == "tf/msg/tfMessage" else connection.msgtype
    return "/" + connection.topic.lstrip("/"), kind


def with_ros2_frames(message: Any, kind: str) -> Any:
    """Return the message without ROS 1's slash in front of its frames, which tf2 drops too."""
    for part in message.transforms if kind == _TF else [message]:
        for owner, name in ((getattr(part, "header", None), "frame_id"), (part, "child_frame_id")):
            if isinstance(frame := getattr(owner, name, None), str):
                setattr(owner, name, frame.removeprefix("/"))
    return message


def _reindex(source: Path, target: Path) -> int:
    """Copy every complete message to a new bag, as `rosbag reindex` does, and count them."""
    rosbag1, count = require("rosbags.rosbag1", "reading a bag"), 0
    normalize = require("rosbags.typesys.msg", "reading a bag").normalize_msgtype
    by_id: dict[bytes, Any] = {}
    by_content: dict[tuple[str, ...], Any] = {}  # the writer refuses a repeated connection
    with open(source, "rb") as stream, rosbag1.Writer(target) as writer:
        if stream.read(len(_FIRST_LINE)) != _FIRST_LINE:
            return 0
        for fields, data in _records(stream, nested=False):
            with suppress(KeyError, ValueError, struct.error):  # a damaged record
                if fields[b"op"] == _CONNECTION:
                    about = {**_fields(data), b"topic": fields[b"topic"]}
                    names = (b"topic", b"type", b"message_definition", b"md5sum")
                    key = topic, kind, text, digest = tuple(about[n].decode() for n in names)
                    if key not in by_content:
                        by_content[key] = writer.add_connection(
                            topic, normalize(kind), msgdef=text, md5sum=digest
                        )
                    by_id.setdefault(fields[b"conn"], by_content[key])
                elif fields[b"op"] == _MESSAGE:
                    seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                    writer.write(by_id[fields[b"conn"]], seconds * 10**9 + nanoseconds, data)
                    count += 1
    return count


def _records(stream: BinaryIO, nested: bool) -> Iterator[tuple[_Fields, bytes]]:
    """Yield each complete record's header and data, also from a last chunk that is cut."""
    while True:
        fields = _fields(_block(stream)[0])
        data, whole = _block(stream)
        if fields.get(b"op") == _CHUNK and not nested:
            # A chunk that the recorder had not closed still states a length of 0.
            records = BytesIO(data or stream.read(MAX_RECORD_BYTES))
            compression = fields.get(b"compression", b"").decode(errors="replace")
            if compression != "none":
                unpack(records, records := BytesIO(), compression, MAX_RECORD_BYTES)
                records.seek(0)
            yield from _records(records, nested=True)
        elif fields and whole:
            yield fields, data
        else:
            return


def _block(stream: BinaryIO) -> tuple[bytes, bool]:
    """Return the bytes that follow their own count, and whether all were there."""
    size = int.from_bytes(head := stream.read(4), "little")
    data = stream.read(size) if size <= MAX_RECORD_BYTES else b""
    return data, len(head) == 4 and len(data) == size


def _fields(header: bytes) -> _Fields:
    stream, fields = BytesIO(header), {}
    while field := _block(stream)[0]:
        name, _, value = field.partition(b"=")
        fields[name] = value
    return fields
