"""Writing a CSV recording."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence

import numpy as np

from softbot_models.common import InputError
from softbot_models.files import PathLike, atomic_write
from softbot_models.recordings.episode import Episode
from softbot_models.values import listed

_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?$)[=+\-@\t\r]")


def write_csv(episodes: Sequence[Episode], path: PathLike) -> None:
    """Write episodes whose markers, if they have any, share the inputs' times."""
    episodes = listed("episodes", episodes, Episode)
    if not episodes:
        raise InputError("there are no episodes to write")
    if len({(e.inputs.shape[1], e.markers.shape[1]) for e in episodes}) != 1:
        raise InputError("a CSV file needs episodes with the same numbers of inputs and markers")
    inputs, markers = episodes[0].inputs.shape[1], episodes[0].markers.shape[1]
    if markers and not all(np.array_equal(e.times, e.marker_times) for e in episodes):
        raise InputError("a CSV file needs markers at the inputs' times")
    named = len(episodes) > 1 or bool(episodes[0].name)
    header = ["t", *(f"u{i + 1}" for i in range(inputs))]
    header += [f"{axis}{i + 1}" for i in range(markers) for axis in "xyz"]
    with atomic_write(path) as scratch, open(scratch, "w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header + ["episode"] * named)
        name = ""
        for number, episode in enumerate(episodes, start=1):
            previous, name = name, episode.name or str(number)
            if name == previous:  # the two would read back as one
                name = f"{name} ({number})"
            # A spreadsheet would run a name that looks like a formula.
            label = ["'" + name if _FORMULA.match(name) else name] * named
            for row, time in enumerate(episode.times):
                seen = episode.markers[row].ravel().tolist() if markers else []
                cells = ["" if np.isnan(value) else f"{value:.9g}" for value in seen]
                stamp = _seconds(episode.origin + round(time * 1e9))
                writer.writerow([stamp, *episode.inputs[row].tolist(), *cells, *label])


def _seconds(stamp: int) -> str:
    seconds, fraction = divmod(abs(stamp), 10**9)
    return f"{'-' * (stamp < 0)}{seconds}.{f'{fraction:09d}'.rstrip('0') or '0'}"
