"""The files of capture programs, MATLAB and PlotJuggler: one reader a format."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.csv.column_names import OURS
from softbot_models.recordings.csv.text import MAX_TITLE_ROWS, naming, open_lines
from softbot_models.recordings.episode import Episode, Series
from softbot_models.recordings.exports.c3d_file import read_c3d
from softbot_models.recordings.exports.capture import Export, inputs_of, markers_of
from softbot_models.recordings.exports.mat_file import read_mat
from softbot_models.recordings.exports.motive import read_motive
from softbot_models.recordings.exports.plotjuggler import read_plotjuggler
from softbot_models.recordings.exports.qualisys import read_qualisys
from softbot_models.recordings.exports.table import MAX_EXPORT_LINE, Table
from softbot_models.recordings.exports.vicon import read_vicon
from softbot_models.recordings.options import ReadOptions

Reader = Callable[[Path, ReadOptions], Export]

# How a line of each format's header starts, without its quotes. The group is the delimiter.
_SIGNS = [
    (re.compile(sign.replace("<>", r" *([,;\t|]) *"), re.IGNORECASE), read)
    for sign, read in (
        (r"Frame<>Sub ?Frame", read_vicon),
        (r"(?:NO_OF_FRAMES|NO_OF_SAMPLES|MARKER_NAMES|BODY_NAMES|CHANNEL_NAMES)<>", read_qualisys),
        (r"(?-i:Frame(\t)Time\t([^\t]+) X\t\2 Y\t\2 Z)", read_qualisys),
        (r"__time<>", read_plotjuggler),
        (r".*<>__time", read_plotjuggler),
        (r"time<>/\w+/", read_plotjuggler),
        (r"/\w+/.*<>time *(?:\1|$)", read_plotjuggler),
    )
]
_OUR_INPUT = re.compile(r"(^|[,;\t|]) *u1 *([,;\t|]|$)", re.IGNORECASE)


def reader_for(path: Path) -> Reader | None:
    """Return the reader of a file's format, as its content tells it; None for plain CSV."""
    with naming(path):
        with open(path, "rb") as stream:
            head = stream.read(512)
        binary, suffix = 0 in head, path.suffix.casefold()
        if head.startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")) or (binary and suffix == ".mat"):
            return read_mat
        if binary and (suffix == ".c3d" or (head[1:2] == b"P" and 0 < head[0] < 9)):
            return read_c3d
        with open_lines(path, MAX_EXPORT_LINE) as lines:
            above = ""
            for line in islice(lines, MAX_TITLE_ROWS):
                text = line.replace('"', "").strip(" \r\n\ufeff")
                read, delimiter = _sign(text, above)
                if read and (read is read_vicon or not _OUR_INPUT.search(text)):
                    return partial(_read_text, read, delimiter)
                if text[:2] in ("t,", "t;", "t\t") and _OUR_INPUT.search(text):
                    break
                above = text if text.strip(",;\t| ") else above
    return None


def export_episode(path: Path, read: Reader, options: ReadOptions) -> Episode:
    """Return the inputs and markers of a file that ``read`` reads."""
    with naming(path):
        capture = _capture(path, read, options)
        times, inputs = inputs_of(path, capture, options)
        seen_at, markers = np.empty(0), np.empty((0, 0, 3))
        measured: dict[str, Series] = {}
        if options.with_markers:
            seen_at, markers, measured = markers_of(path, capture, options)
        origin = capture.origin + round(float(times[0]) * 1e9)
        measured = {name: Series(np.round(t - times[0], 9), v) for name, (t, v) in measured.items()}
        times, seen_at = (np.round(each - times[0], 9) for each in (times, seen_at))
        return Episode(times, inputs, seen_at, markers, "", origin, measurements=measured)


def export_markers(
    path: Path, read: Reader, options: ReadOptions
) -> tuple[int, Array, Array, dict[str, Series]]:
    """Return a file's origin in ns, the times after it in s, its markers in m, and orientations."""
    with naming(path):
        capture = _capture(path, read, options)
        return capture.origin, *markers_of(path, capture, options)


def _capture(path: Path, read: Reader, options: ReadOptions) -> Export:
    for ours in options.columns:
        whole = ours in ("u", "y") and read is read_mat
        if not whole and (ours == "episode" or not OURS.fullmatch(ours)):
            raise InputError(f"--columns names '{ours}', which is none of t, u1, x1, ...")
    return read(path, options)


def _sign(text: str, above: str) -> tuple[Callable[[Table, ReadOptions], Export] | None, str]:
    match = re.match(r"Frame *([,;\t|]) *Time", text, re.IGNORECASE)
    if match and above.startswith(match[1]) and re.search("position|rotation", above, re.I):
        return read_motive, match[1]
    for sign, read in _SIGNS:
        if match := sign.match(text):
            return read, match[1]
    return None, ""


def _read_text(
    read: Callable[[Table, ReadOptions], Export], delimiter: str, path: Path, options: ReadOptions
) -> Export:
    with open_lines(path, MAX_EXPORT_LINE) as lines:
        return read(Table(path, lines, delimiter), options)
