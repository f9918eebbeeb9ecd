"""softbot convert"""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from softbot_models.backbone.identification.clock_offset import warn_of_offsets
from softbot_models.cli import arguments
from softbot_models.cli.convert_summary import describe
from softbot_models.recordings import Episode, ReadOptions, read_recording, write_csv
from softbot_models.recordings.bags.bag import is_bag
from softbot_models.recordings.markers import check_length_unit
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.rows import on_common_rows
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.selection.sources import find_sources

_IN_NO_EPISODE = "samples of markers in no episode, as before the first input or after the last"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT.csv", help="the CSV file to write"
    )
    arguments.add_settled(parser)
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    path, reading = Path(options.recording), arguments.read_options(options)
    episodes = read_recording(path, reading)
    if not options.settled:
        warn_of_offsets(episodes)
    tables, left_out = [], Counter[str]()
    for episode in episodes:
        if episode.markers.size:
            check_length_unit(episode.markers, None)
        if options.settled:
            tables.append(episode.as_poses())
        else:
            table, lost = on_common_rows(episode)
            tables.append(table)
            left_out += lost
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # reading it gave the same ones
        sources = find_sources(path, reading)
        if is_bag(path) and not reading.marker_file:
            left_out[_IN_NO_EPISODE] = _markers_in_no_episode(path, reading, episodes)
    write_csv(tables, options.output)
    print(describe(sources, episodes, options.settled), end="\n\n")
    for what, count in (+left_out).items():
        print(f"left out {count} {what}")
    print(f"wrote {sum(len(table.times) for table in tables)} rows to {options.output}")


def _markers_in_no_episode(path: Path, reading: ReadOptions, episodes: Sequence[Episode]) -> int:
    """Count what a bag's reader drops without a warning, since nearly every bag has some."""
    samples = read_samples(path, reading)
    recorded = sum(sample.topic == MARKERS and len(sample.values) > 0 for sample in samples)
    return recorded - sum(len(episode.marker_times) for episode in episodes)
