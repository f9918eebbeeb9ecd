"""Telling a bag from other files, and finding and opening the files that hold its messages."""

from __future__ import annotations

import re
import shutil
import warnings
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from softbot_models.common import InputError, require
from softbot_models.recordings.bags import salvage
from softbot_models.recordings.bags.ros1 import ROS1_MAGIC, open_ros1

_STORAGE = re.compile(r".*\.(mcap|db3)(\.zstd)?")
_ROS1_STORAGE = re.compile(r".*\.bag(\.active)?")
_MAGICS = (salvage.MCAP_MAGIC, salvage.SQLITE_MAGIC, salvage.ZSTD_MAGIC, ROS1_MAGIC)


def is_bag(path: Path) -> bool:
    """Return whether a path is a bag or a file of one, by its name or by its first bytes."""
    if path.is_dir() or _STORAGE.fullmatch(path.name) or path.name == "metadata.yaml":
        return True
    if _ROS1_STORAGE.fullmatch(path.name):
        return True
    return path.is_file() and _head(path).startswith(_MAGICS)


def is_ros1_bag(path: Path) -> bool:
    """Return whether a path is a ROS 1 bag or a folder of them, which `ros2 bag` cannot play."""
    if path.is_dir():
        return not _names(path, _STORAGE) and bool(_names(path, _ROS1_STORAGE))
    return path.is_file() and _head(path).startswith(ROS1_MAGIC)


def open_file(file: Path, scratch: Path) -> AbstractContextManager[Any]:
    """Return rosbags' reader of one file. ``scratch`` is a free path, for a mended copy."""
    if is_ros1_bag(file):
        return open_ros1(file, scratch)
    return require("rosbags.rosbag2", "reading a bag").Reader(_readable(file, scratch))


def storage_files(path: Path) -> list[Path]:
    """Return the files of a bag, in the order in which they were recorded."""
    folder = path.parent if path.name == "metadata.yaml" else path
    if not folder.is_dir():
        if not path.is_file():
            raise InputError("it does not exist")
        return [path]
    names = _names(folder, _STORAGE) or _names(folder, _ROS1_STORAGE)
    if not names:
        raise InputError("this folder is not a bag: it holds no .mcap or .db3 file, and no .bag")
    with suppress(OSError), open(folder / "metadata.yaml", errors="replace") as metadata:
        listed = re.findall(r"([^\s/'\"\[,]+\.(?:mcap|db3))", metadata.read(1_000_000))
        for name in sorted({n for n in listed if not any(n in present for present in names)}):
            warnings.warn(f"{folder}: {name} is listed in metadata.yaml, but missing", stacklevel=4)
    # While a file is being compressed, both forms exist.
    names -= {f"{name}.zstd" for name in names}
    # `rosbag compress` and `rosbag reindex` keep the original.
    names -= {f"{name.removesuffix('.bag')}.orig.bag" for name in names}
    in_order = sorted(
        names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
    )
    return [folder / name for name in in_order]


def _names(folder: Path, pattern: re.Pattern[str]) -> set[str]:
    files = (file for file in folder.iterdir() if file.name[0] != "." and not file.is_dir())
    return {file.name for file in files if pattern.fullmatch(file.name)}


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
        raise InputError("it is empty, or neither MCAP nor SQLite nor a ROS 1 bag")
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
