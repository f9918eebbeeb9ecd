"""Finding the files that ship with the package, and writing files whole or not at all."""

from __future__ import annotations

import json
import os
import reprlib
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softbot_models.common import InputError

PathLike = str | os.PathLike[str]

_unfinished: set[Path] = set()  # the scratch folders of the writes under way


def shipped(relative: str) -> Path:
    """Return the path of a shipped file, such as ``config/reference_arm.yaml``.

    Works in a source tree, a colcon install and a pip install, without the ament index.
    """
    here = Path(__file__).absolute()
    folders = [here.parents[1], *(p / "share" / "softbot_models" for p in here.parents)]
    for folder in [*folders, here.resolve().parents[1]]:
        if (folder / "package.xml").is_file() and (folder / relative).exists():
            return folder / relative
    raise InputError(f"this installation of softbot_models lacks {relative}; install it again")


def as_path(path: object, default: str = "") -> Path:
    """Return the path that a caller gave; for None or "", the shipped file ``default``."""
    if default and (path is None or (isinstance(path, str) and not path)):
        return shipped(default)
    if not isinstance(path, (str, os.PathLike)) or "\0" in str(path):
        raise InputError(f"a file's path is needed, got {reprlib.repr(path)}")
    return Path(path)


def check_writable(path: PathLike) -> None:
    """Refuse an output path before the work that would fill it has been spent."""
    folder = as_path(path).parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only")
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"cannot write {path}: it exists and is not a regular file")


def same_file(first: PathLike, second: PathLike) -> bool:
    """Return whether two paths lead to one file, by any spelling or link. It need not exist."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` only if the block ends without an error."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".softbot-{uuid.uuid4().hex}")
    with _cleaning_up_on_signals():
        try:
            _unfinished.add(scratch)
            scratch.mkdir()
            yield scratch / target.name
            os.replace(scratch / target.name, target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            _unfinished.discard(scratch)


@contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """Catch the signals that would end Python with no ``finally``. A program's own handlers stay.

    Python lets only the main thread set a handler.
    """
    main = threading.current_thread() is threading.main_thread()
    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in fatal if main else ():
        signal.signal(number, _clean_up_and_end)
    try:
        yield
    finally:
        for number in fatal if main else ():
            signal.signal(number, signal.SIG_DFL)


def _clean_up_and_end(number: int, _: object) -> None:
    for scratch in list(_unfinished):
        shutil.rmtree(scratch, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signal


def read_text(path: PathLike, max_bytes: int) -> str:
    """Read a small text file in UTF-8, or as its byte-order mark says."""
    try:
        with open(as_path(path), "rb") as stream:
            data = stream.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    return data.decode(json.detect_encoding(data), errors="replace")
