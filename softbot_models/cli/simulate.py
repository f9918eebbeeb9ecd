"""softbot simulate"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from itertools import count

from softbot_models.cli import arguments
from softbot_models.cli.output import Progress
from softbot_models.common import InputError
from softbot_models.recordings import read_recording, write_bag, write_csv
from softbot_models.recordings.csv_header import MAX_MARKERS
from softbot_models.rod import load_arm, simulate
from softbot_models.values import integer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="the CSV file to write"
    )
    arguments.add_arm(parser)
    parser.add_argument("--markers", type=int, default=10, metavar="N", help="points (default: 10)")
    parser.add_argument("--bag", action="store_true", help="write OUT as a bag")
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    arguments.check_output(options.output, [options.recording, options.arm])
    arm = load_arm(options.arm)
    places = arm.even_arc_lengths(integer("--markers", options.markers, least=1, most=MAX_MARKERS))
    episodes = read_recording(options.recording, arguments.read_options(options, markers=False))
    if (found := episodes[0].inputs.shape[1]) != len(arm.tendons):
        raise InputError(
            f"{options.recording} has {found} inputs, and the arm {len(arm.tendons)} tendons"
        )
    total, done = sum(len(episode.times) for episode in episodes), count(1)
    with Progress() as progress:
        results = [
            episode.with_markers(
                simulate(
                    arm,
                    episode.times,
                    episode.inputs,
                    places,
                    progress=lambda: progress("simulating", next(done) / total),
                )
            )
            for episode in episodes
        ]
    (write_bag if options.bag else write_csv)(results, options.output)
    print(f"wrote {total} rows of {len(places)} markers to {options.output}")
