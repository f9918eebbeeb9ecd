"""softbot predict"""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace

from softbot_models.backbone import load_model
from softbot_models.cli import arguments
from softbot_models.common import InputError
from softbot_models.recordings import read_recording, write_csv
from softbot_models.recordings.csv.header import MAX_MARKERS
from softbot_models.recordings.input_check import checked_inputs
from softbot_models.values import integer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="the CSV file to write"
    )
    arguments.add_model(parser)
    parser.add_argument(
        "--markers",
        type=int,
        metavar="N",
        help="evenly spaced points (default: the model's markers)",
    )
    arguments.add_settled(parser)
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    model = load_model(options.model)
    if options.markers is not None:
        model = model.with_even_markers(
            integer("--markers", options.markers, least=1, most=MAX_MARKERS)
        )
    arguments.warn_if_not_settled(model.settled, options)
    capture = model.capture
    results, outside = [], 0
    reading = arguments.read_options(options, markers=False, motor_driven=model.motor_driven)
    for episode in checked_inputs(read_recording(options.recording, reading), options.settled):
        try:
            states, in_range = (
                model.settle(episode.inputs)
                if options.settled
                else model.run(episode.times, episode.inputs, episode.times - capture.lag)
            )
        except InputError as error:
            raise InputError(f"{options.recording}: {error}") from None
        results.append(episode.with_markers(model.markers(states)))
        outside += int((~in_range).sum())
    write_csv(results, options.output)
    rows = sum(len(result.times) for result in results)
    if outside:
        warnings.warn(f"{outside} of {rows} rows are outside the model's range", stacklevel=1)
    print(f"wrote {rows} rows of {len(capture.offsets)} markers to {options.output}")
