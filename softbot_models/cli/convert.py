"""softbot convert"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter

from softbot_models.cli import arguments
from softbot_models.cli.convert_summary import describe
from softbot_models.recordings import read_recording, write_csv
from softbot_models.recordings.markers import check_length_unit
from softbot_models.recordings.rows import on_common_rows


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT.csv", help="the CSV file to write"
    )
    arguments.add_settled(parser)
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    arguments.check_output(options.output, [options.recording, options.marker_file])
    episodes = read_recording(options.recording, arguments.read_options(options))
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
    write_csv(tables, options.output)
    print(describe(episodes, options.settled), end="\n\n")
    for what, count in left_out.items():
        print(f"left out {count} {what}")
    print(f"wrote {sum(len(table.times) for table in tables)} rows to {options.output}")
