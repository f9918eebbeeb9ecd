"""Making a readable copy of a bag file that was cut off while it was being written."""

from __future__ import annotations

import bz2
import contextlib
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from softbot_models.common import InputError, require

MCAP_MAGIC = b"\x89MCAP0\r\n"
SQLITE_MAGIC = b"SQLite format 3\0"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_RECORD_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 200_000_000_000

_HEADER, _FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 1, 2, 3, 4, 5, 6, 15


def unpack(source: BinaryIO, target: BinaryIO, compression: str, limit: int) -> bool:
    """Decompress as much as there is, and return whether that was all."""
    if compression == "lz4":
        unpacker: Any = require("lz4.frame", "reading this bag").LZ4FrameDecompressor()
    elif compression == "bz2":
        unpacker = bz2.BZ2Decompressor()
    else:
        unpacker = require("zstandard", "reading this bag").ZstdDecompressor().decompressobj()
    while block := source.read(4096):
        try:
            data = unpacker.decompress(block)
        except Exception:  # each library has its own class for damaged data
            return False
        limit -= target.write(data)
        if limit < 0:
            raise InputError(
                "it unpacks to more than the limit on size, or than the disk has room for"
            )
    return bool(unpacker.eof)


def is_whole(path: Path) -> bool:
    """Return whether an MCAP or SQLite file was closed properly."""
    size, log = path.stat().st_size, Path(f"{path}-wal")
    with open(path, "rb") as stream:
        head = stream.read(32).ljust(32, b"\0")
        stream.seek(max(size - len(MCAP_MAGIC), 0))
        if head.startswith(MCAP_MAGIC):
            return size > len(MCAP_MAGIC) and stream.read() == MCAP_MAGIC
    page_size, pages = struct.unpack(">H10xI", head[16:])
    return size >= page_size * pages and not (log.is_file() and log.stat().st_size)


def salvage_mcap(source: Path, target: Path) -> None:
    """Copy every complete message, also from a last chunk that is cut, to a plain MCAP file."""
    with open(source, "rb") as stream, open(target, "wb") as copy:

        def write(kind: int, body: bytes) -> None:
            copy.write(struct.pack("<BQ", kind, len(body)) + body)

        copy.write(stream.read(len(MCAP_MAGIC)))
        latest = 0
        for kind, body in _records(stream, nested=False):
            if kind == _MESSAGE and len(body) >= 22:
                # A file without an index is read only if its times are in order.
                latest = max(latest, int.from_bytes(body[6:14], "little"))
                write(kind, body[:6] + latest.to_bytes(8, "little") + body[14:])
            elif kind in (_HEADER, _SCHEMA, _CHANNEL):
                write(kind, body)
        write(_DATA_END, bytes(4))
        write(_FOOTER, bytes(20))
        copy.write(MCAP_MAGIC)


def _records(stream: BinaryIO, nested: bool) -> Iterator[tuple[int, bytes]]:
    while len(head := stream.read(9)) == 9:
        kind, size = struct.unpack("<BQ", head)
        if kind in (0, _DATA_END) or size > MAX_RECORD_BYTES:
            return
        body = stream.read(size)
        if kind == _CHUNK and not nested:
            name_end = 32 + int.from_bytes(body[28:32], "little")
            records = BytesIO(body[name_end + 8 :])
            if compression := body[32:name_end].decode(errors="replace"):
                unpack(records, records := BytesIO(), compression, MAX_RECORD_BYTES)
                records.seek(0)
            yield from _records(records, nested=True)
        elif len(body) == size:
            yield kind, body


def salvage_sqlite(source: Path, target: Path) -> None:
    """Copy every row that can be read, also from the write-ahead log, to a new database."""
    damaged = target.with_suffix(".damaged")  # SQLite writes as it recovers, so it gets a copy
    for suffix in ("", "-wal"):
        if Path(f"{source}{suffix}").is_file():
            shutil.copyfile(f"{source}{suffix}", f"{damaged}{suffix}")
    with open(damaged, "r+b") as stream:
        page = int.from_bytes(stream.read(18)[16:], "big")
        size = stream.seek(0, 2)
        stream.truncate(size - size % (page if page > 1 else 65536))
    with (
        contextlib.closing(sqlite3.connect(damaged)) as old,
        contextlib.closing(sqlite3.connect(target)) as new,
    ):
        old.execute("PRAGMA writable_schema = ON")  # accepts a file shorter than its header says
        for table in ("schema", "topics", "message_definitions", "messages"):
            columns = [row[1] for row in old.execute(f"PRAGMA table_info({table})")]
            if columns:
                names = ", ".join('"' + name.replace('"', '""') + '"' for name in columns)
                new.execute(f"CREATE TABLE {table} ({names})")
                insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
                with contextlib.suppress(sqlite3.DatabaseError):
                    for row in old.execute(f"SELECT * FROM {table} NOT INDEXED"):
                        new.execute(insert, row)
        new.commit()
