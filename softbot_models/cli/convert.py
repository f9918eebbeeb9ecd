"""softbot convert"""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np

from softbot_models.backbone.identification.clock_offset import warn_of_offsets
from softbot_models.cli import arguments, output
from softbot_models.common import Array
from softbot_models.recordings import Episode, ReadOptions, read_recording, write_bag, write_csv
from softbot_models.recordings.bags.bag import is_bag
from softbot_models.recordings.csv.text import EARLIEST_DATE
from softbot_models.recordings.csv.writer import on_common_rows
from softbot_models.recordings.episode import COMMANDS, stream_sizes
from softbot_models.recordings.input_check import checked_inputs
from softbot_models.recordings.markers import check_length_unit
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.selection.sources import Source, find_sources
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS

_IN_NO_EPISODE = "samples of markers in no episode, as before the first input or after the last"
_MAX_LISTED = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT.csv",
        help="the CSV file to write, or OUT.mcap for a bag",
    )
    arguments.add_settled(parser)
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    path, reading = Path(options.recording), arguments.read_options(options)
    episodes = checked_inputs(read_recording(path, reading), options.settled)
    if not options.settled:
        warn_of_offsets(episodes)
    tables, left_out = [], Counter[str]()
    to_bag = Path(options.output).suffix == ".mcap"
    for episode in episodes:
        if episode.markers.size:
            check_length_unit(episode.markers, None)
        if options.settled:
            tables.append(episode.as_poses())
        elif to_bag:
            tables.append(episode)
        else:
            table, lost = on_common_rows(episode)
            tables.append(table)
            left_out += lost
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # reading it gave the same ones
        sources = find_sources(path, reading)
        if is_bag(path) and not reading.marker_file:
            left_out[_IN_NO_EPISODE] = _markers_in_no_episode(path, reading, episodes)
    (write_bag if to_bag else write_csv)(tables, options.output)
    print(describe(sources, episodes, options.settled), end="\n\n")
    for what, count in (+left_out).items():
        print(f"left out {count} {what}")
    print(f"wrote {sum(len(table.times) for table in tables)} rows to {options.output}")


def _markers_in_no_episode(path: Path, reading: ReadOptions, episodes: Sequence[Episode]) -> int:
    """Count what a bag's reader drops without a warning, since nearly every bag has some."""
    samples = read_samples(path, reading)
    recorded = sum(sample.topic == MARKERS and len(sample.values) > 0 for sample in samples)
    return recorded - sum(len(episode.marker_times) for episode in episodes)


def describe(sources: Sequence[Source], episodes: Sequence[Episode], settled: bool) -> str:
    """Return tables of the sources, the episodes, and each input and sensor, and then the gaps.

    Args:
        sources: What was read from where.
        episodes: A recording as it was read.
        settled: Whether time gives only the order, so that rates and gaps mean nothing.
    """
    if settled:
        episodes = [episode.as_poses() for episode in episodes]
    origins = [[output.printable(cell, 100) for cell in source] for source in sources]
    parts = [
        output.table([["stream", "read from", "in"], *origins]),
        _episodes(episodes),
        _streams(episodes, settled),
    ]
    return "\n\n".join(parts if settled else [*parts, _gaps(episodes)])


def _episodes(episodes: Sequence[Episode]) -> str:
    rows = [
        [output.printable(episode.name) or number, _start(episode), f"{episode.duration:.6g} s"]
        for number, episode in enumerate(episodes[:_MAX_LISTED], start=1)
    ]
    return output.table([["episode", "starts at", "lasts"], *rows]) + _more(len(episodes))


def _start(episode: Episode) -> str:
    seconds = episode.origin / 1e9 + episode.times[0]
    if seconds * 1e9 < EARLIEST_DATE:
        return f"{seconds:.9g} s"
    date = datetime(1970, 1, 1) + timedelta(seconds=round(seconds, 3))
    return f"{date.isoformat(' ', 'milliseconds')} UTC"


def _streams(episodes: Sequence[Episode], settled: bool) -> str:
    inputs = np.vstack([episode.inputs for episode in episodes])
    rate = _rate([episode.times for episode in episodes])
    rows = [["stream", "samples", "rate", "hidden", "longest gap", "range"]]
    pause = _longest([np.diff(episode.times) for episode in episodes])
    for index, values in enumerate(inputs.T, start=1):
        span = f"{values.min():.4g} to {values.max():.4g}"
        rows.append([f"u{index}", str(len(values)), rate, "", pause, span])
    if told := [e.measurements[COMMANDS] for e in episodes if COMMANDS in e.measurements]:
        stamps, commands = [each.times for each in told], np.vstack([each.values for each in told])
        for index, values in enumerate(commands.T if len(commands) else (), start=1):
            span = f"{values.min():.4g} to {values.max():.4g}"
            rows.append([f"command{index}", str(len(values)), _rate(stamps), "", "", span])
    # A sample without any marker is a row of the inputs alone, or else shows in the longest gap.
    seen = [np.isfinite(episode.markers[..., 0]) for episode in episodes]
    frames = sum(int(each.any(axis=1).sum()) for each in seen)
    for index in range(episodes[0].markers.shape[1]):
        times = [e.marker_times[each[:, index]] for e, each in zip(episodes, seen, strict=True)]
        points = np.vstack([episode.markers[:, index] for episode in episodes])
        points = points[np.isfinite(points[:, 0])]
        pauses = [
            np.diff(each, prepend=episode.times[0], append=episode.times[-1])
            for episode, each in zip(episodes, times, strict=True)
        ]
        hidden = f"{100 * (1 - len(points) / max(frames, 1)):.3g} %"
        cells = [str(len(points)), _rate(times), hidden, _longest(pauses), _box(points)]
        rows.append([f"marker {index + 1}", *cells])
    rows += _sensor_rows(episodes)
    if settled:
        rows = [[row[0], row[1], row[3], row[5]] for row in rows]
    return output.table(rows) + ("" if episodes[0].markers.shape[1] else "\nno markers")


def _sensor_rows(episodes: Sequence[Episode]) -> Iterator[list[str]]:
    """Yield a row for each load cell, body with an orientation, and IMU."""
    for name, size in stream_sizes(episodes).items():
        runs = [(e, *e.measurements[name]) for e in episodes if name in e.measurements]
        step = 1 if name == LOAD_CELLS else 4
        for number, column in enumerate(range(0, size, step), start=1):
            seen = [np.isfinite(values[:, column]) for _, _, values in runs]
            times = [run[1][each] for run, each in zip(runs, seen, strict=True)]
            pauses = [
                np.diff(each, prepend=run[0].times[0], append=run[0].times[-1])
                for run, each in zip(runs, times, strict=True)
            ]
            values = np.vstack([run[2][:, column : column + step] for run in runs])
            values = values[np.concatenate(seen)]
            if not len(values):
                span = "never read"
            elif name == LOAD_CELLS:
                span = f"{values.min():.4g} to {values.max():.4g} N"
            else:
                turn = 2 * np.degrees(np.arccos(min(np.abs(values @ values[0]).min(), 1)))
                span = f"up to {turn:.1f} degrees from the first"
            label = {LOAD_CELLS: f"load cell {number}", ORIENTATIONS: f"orientation {number}"}
            yield [
                label.get(name, name),
                str(len(values)),
                _rate(times),
                "",
                _longest(pauses),
                span,
            ]


def _rate(runs: Sequence[Array]) -> str:
    """Return the mean rate, leaving pauses out. A median alone is misled by jitter."""
    intervals = np.concatenate([np.diff(times) for times in runs])
    if not intervals.any():
        return "-"
    usual = intervals[intervals <= 1.5 * np.quantile(intervals[intervals > 0], 0.75)]
    return f"{1 / usual.mean():.4g} Hz"


def _longest(intervals: Sequence[Array]) -> str:
    return f"{np.concatenate(intervals).max(initial=0):.3g} s"


def _box(points: Array) -> str:
    if not len(points):
        return "never seen"
    ends = zip("xyz", points.min(axis=0), points.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.3f} to {high:.3f}" for axis, low, high in ends) + " m"


def _gaps(episodes: Sequence[Episode]) -> str:
    """List the pauses of the inputs that end a run. A bag's reader has split it at them."""
    parts = [part for episode in episodes for part in episode.split_at_gaps()]
    lines = [
        f"a gap of {after.times[0] - before.times[-1]:.4g} s in the inputs before {_start(after)}"
        for before, after in pairwise(parts)
        if (before.name, before.origin) == (after.name, after.origin)
        and after.times[0] > before.times[-1]
    ]
    return "\n".join(lines[:_MAX_LISTED]) + _more(len(lines)) or "no gaps in the inputs"


def _more(count: int) -> str:
    return f"\nand {count - _MAX_LISTED} more" if count > _MAX_LISTED else ""
