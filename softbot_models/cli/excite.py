"""softbot excite"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

import numpy as np

from softbot_models.backbone.identification.excitation import excitation
from softbot_models.cli import arguments
from softbot_models.recordings import write_csv
from softbot_models.rod import load_arm


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="OUT", help="the CSV file to write")
    add("--duration", type=float, default=60.0, metavar="S", help="seconds (default: 60)")
    arguments.add_arm(parser)
    add("--pretension", type=float, metavar="N", help="least tension (default: 3 %% of the limit)")
    add("--amplitude", type=float, metavar="N", help="span above it (default: 80 %% of the rest)")
    add("--rate-limit", type=float, metavar="N/S", help="(default: twice the limit each second)")
    add("--seed", type=int, default=0, metavar="N")


def run(options: Namespace) -> None:
    arguments.check_output(options.output, [options.arm])
    script = excitation(
        load_arm(options.arm),
        options.duration,
        options.pretension,
        options.amplitude,
        options.rate_limit,
        options.seed,
    )
    write_csv([script], options.output)
    fastest = np.abs(np.diff(script.inputs, axis=0) / np.diff(script.times)[:, None]).max()
    print(
        f"wrote {script.duration:g} s to {options.output}: tensions of up to "
        f"{script.inputs.max():.3g} N, changing by up to {fastest:.3g} N/s"
    )
