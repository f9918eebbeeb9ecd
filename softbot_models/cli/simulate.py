"""softbot simulate"""

from __future__ import annotations

from argparse import Action, ArgumentParser, Namespace
from itertools import count
from typing import Any

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.model import MAX_STEPS
from softbot_models.cli import arguments
from softbot_models.cli.output import ProgressBar
from softbot_models.common import InputError
from softbot_models.pipeline.simulator.simulated_sensors import (
    KINDS,
    ideal_sensors,
    measured_run,
    sensor_kinds,
)
from softbot_models.recordings import read_recording, write_bag, write_csv
from softbot_models.recordings.csv.header import MAX_MARKERS
from softbot_models.recordings.input_check import checked_inputs
from softbot_models.recordings.samples import MARKERS
from softbot_models.rod import Arm, Rod, load_arm
from softbot_models.rod.integrator import Integrator
from softbot_models.values import integer, number


class _EvenMarkers(Action):
    """Notes that --markers was given, since it then beats the arm file's markers."""

    def __call__(self, _: ArgumentParser, options: Namespace, count: Any, *__: Any) -> None:
        options.markers, options.even = count, True


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="the CSV file to write"
    )
    arguments.add_arm(parser)
    points = parser.add_mutually_exclusive_group()
    points.add_argument(
        "--markers",
        type=int,
        default=10,
        action=_EvenMarkers,
        metavar="N",
        help="evenly spaced points (default: the arm file's markers, or 10)",
    )
    points.add_argument(
        "--arc-lengths", nargs="+", type=float, metavar="S", help="points on the backbone, in m"
    )
    parser.set_defaults(even=False)
    parser.add_argument(
        "--sensors",
        nargs="+",
        default=(),
        choices=KINDS,
        metavar="KIND",
        help=f"what to write, of {', '.join(KINDS)} (default: markers and the arm file's IMUs)",
    )
    parser.add_argument("--bag", action="store_true", help="write OUT as a bag")
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    arm = load_arm(options.arm, strict=True)
    kinds = sensor_kinds(arm, options.sensors)
    capture = _capture(arm, options) if MARKERS in kinds else Capture.ideal(np.empty(0))
    sensors = ideal_sensors(arm, kinds, capture)
    reading = arguments.read_options(options, markers=False, motor_driven=arm.motor_driven)
    episodes = checked_inputs(read_recording(options.recording, reading))
    if (found := episodes[0].inputs.shape[1]) != arm.input_count:
        raise InputError(f"{options.recording} has {found} inputs, and the arm {arm.input_summary}")
    longest, limit = max(e.duration for e in episodes), MAX_STEPS * Integrator(Rod(arm)).max_step
    if longest > limit:
        raise InputError(
            f"{options.recording}: a run of {longest:g} s is over the limit of {limit:.0f} s for"
            " this arm; if the time is not in seconds, give --time-unit"
        )
    total, done = sum(len(episode.times) for episode in episodes), count(1)
    with ProgressBar() as progress:
        results = [
            measured_run(
                arm, episode, capture, sensors, lambda: progress("simulating", next(done) / total)
            )
            for episode in episodes
        ]
    (write_bag if options.bag else write_csv)(results, options.output)
    written = [f"{len(capture.offsets)} markers"] * (MARKERS in kinds)
    written += [sensor.name for sensor in sensors]
    print(f"wrote {total} rows of {', '.join(written)} to {options.output}")


def _capture(arm: Arm, options: Namespace) -> Capture:
    if options.arc_lengths:
        integer("the count of --arc-lengths", len(options.arc_lengths), most=MAX_MARKERS)
        most = arm.length * (1 + 1e-9)
        places = [number("--arc-lengths", s, least=0, most=most) for s in options.arc_lengths]
        if places != sorted(places):
            raise InputError("--arc-lengths must rise from the base to the tip")
        return Capture.ideal(np.minimum(places, arm.length))
    if arm.markers and not options.even:
        return Capture(arm.marker_arc_lengths, arm.marker_offsets)
    markers = integer("--markers", options.markers, least=1, most=MAX_MARKERS)
    return Capture.ideal(arm.even_arc_lengths(markers))
