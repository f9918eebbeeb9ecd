"""What commands show: tables, progress, JSON and pictures."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softbot_models.common import InputError, require
from softbot_models.files import PathLike, atomic_write

if TYPE_CHECKING:
    pass


def table(rows: Sequence[Sequence[object]]) -> str:
    """Return rows in aligned columns."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def printable(text: str, width: int = 60) -> str:
    """Return a name from a file as one short line, without a terminal's control characters."""
    line = "".join(letter if letter.isprintable() else "?" for letter in text[: width + 1])
    return line if len(line) <= width else f"{line[: width - 3]}..."


def print_json(data: object) -> None:
    """Print strict JSON: a number that is not finite becomes null."""

    def strict(value: object) -> object:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(data), indent=2))


class ProgressBar:
    """A bar on a terminal, and one line for each stage in a log."""

    def __init__(self) -> None:
        self._stage = ""
        self._bar: Any = None
        if sys.stderr.isatty():
            style = "{percentage:3.0f}%|{bar:30}| {elapsed} {desc}"
            self._bar = require("tqdm", "a progress bar").tqdm(
                total=1.0, bar_format=style, leave=False
            )

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, stage: str, fraction: float) -> None:
        if self._bar is not None:
            self._bar.set_description_str(stage, refresh=stage != self._stage)
            self._bar.update(max(0.0, min(fraction, 0.999) - self._bar.n))
        elif stage != self._stage:
            print(f"{100 * fraction:3.0f} % {stage}", file=sys.stderr, flush=True)
        self._stage = stage


def figure(width: float, height: float) -> Any:
    """Return a matplotlib figure of this size in inches. It needs no screen."""
    module = require("matplotlib.figure", "drawing a picture")
    return module.Figure(figsize=(width, height), dpi=110, constrained_layout=True)


def save_figure(picture: Any, path: PathLike) -> None:
    """Write a figure in the format that the path's suffix names."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot write {path}: a picture is a .png, an .svg or a .pdf")
    with atomic_write(path) as scratch:
        picture.savefig(scratch, format=suffix[1:])
