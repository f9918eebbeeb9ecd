"""softbot excite"""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace

import numpy as np

from softbot_models.backbone.identification.excitation import excitation
from softbot_models.cli import arguments
from softbot_models.pipeline.simulator.script_pace import (
    ALLOWED_BOUND,
    MONITOR,
    paced_script,
    peak_bound,
)
from softbot_models.recordings import write_csv
from softbot_models.rod import load_arm


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="OUT", help="the CSV file to write")
    add("--duration", type=float, default=60.0, metavar="S", help="seconds (default: 60)")
    arguments.add_arm(parser)
    add("--pretension", type=float, metavar="N", help="least tension (default: 3 %% of the limit)")
    add(
        "--amplitude",
        type=float,
        metavar="N|M",
        help="span above it in N (default: up to 80 %% of the rest); for motors, the greatest"
        " move from there in m or their own unit (default: up to 90 %% of their range)",
    )
    add(
        "--rate-limit",
        type=float,
        metavar="RATE",
        help="in the inputs' unit a second (default: as fast as keeps the simulated arm well under"
        " the default monitor's limit)",
    )
    add("--seed", type=int, default=0, metavar="N")


def run(options: Namespace) -> None:
    arguments.check_output(options.output, [options.arm])
    arm = load_arm(options.arm, strict=True)
    asked = arm, options.duration, options.pretension, options.amplitude
    if options.rate_limit is None:
        script, bound = paced_script(*asked, options.seed)
    else:
        script = excitation(*asked, options.rate_limit, options.seed)
        bound = peak_bound(arm, script)
    write_csv([script], options.output)
    fastest = np.abs(np.diff(script.inputs, axis=0) / np.diff(script.times)[:, None]).max()
    kind = {"N": "tensions of up", "m": "pulls from {:.3g}"}.get(
        arm.input_unit, "inputs from {:.3g}"
    )
    print(
        f"wrote {script.duration:g} s to {options.output}: {kind.format(script.inputs.min())} to "
        f"{script.inputs.max():.3g} {arm.input_unit}, changing by up to {fastest:.3g} "
        f"{arm.input_unit}/s"
    )
    print(
        f"simulated, the default monitor's bound reaches {bound:.0f} N of {MONITOR.force_limit:g} N"
    )
    if bound > ALLOWED_BOUND:
        warnings.warn(
            "this script may raise the monitor's alarm; leave out --rate-limit for a slower one",
            stacklevel=1,
        )
