"""Chooses the subcommand, and turns errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence

COMMANDS = {
    "demo": "run the nodes on a simulated arm, on this machine only",
    "simulate": "run the rod model under a recording's inputs",
    "excite": "write a script of tensions or pulls that shows an arm's dynamics",
    "convert": "write a recording as it was read, as a CSV file in metres",
    "fit": "fit a backbone model to recordings",
    "align": "find a moved capture frame, and write the model for it",
    "predict": "run a backbone model under a recording's inputs",
    "evaluate": "score a backbone model on recordings",
    "replay": "run a recording through the predictor and the monitor, without ROS",
    "play": "publish a recording on ROS topics",
    "solve": "find the inputs that bring the tip to a target",
    "shape": "find the arm's rest under inputs, a payload and wrenches",
    "strike": "simulate the arm's impact on a plate",
    "deflect": "bend a cantilever",
    "impact": "analyse an impact against a latch or a body region",
    "train": "rebuild a shipped model",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 if all is fine, 1 if a check failed, and 2 for bad input."""
    # Threads only slow these small products down, and would make a fit depend on the machine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from softbot_models.cli.arguments import check_outputs
    from softbot_models.common import InputError, MissingNumba

    words = list(sys.argv[1:] if arguments is None else arguments)
    cut = words.index("--ros-args") if "--ros-args" in words else len(words)
    parser = argparse.ArgumentParser(
        prog="softbot", description="Models of tendon-driven soft arms."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary.capitalize() + "."
        )
        subparser._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1e-3 is a value
        if words[:1] == [name]:
            command = importlib.import_module(f"softbot_models.cli.{name}")
            command.add_arguments(subparser)
    options = parser.parse_args(words[:cut])
    options.ros_arguments = words[cut:]
    prefix = f"softbot {options.command}"
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: print(
            f"{prefix}: warning: {text}", file=sys.stderr
        )
        try:
            check_outputs(options)
            status = int(command.run(options) or 0)
            sys.stdout.flush()
            return status
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (InputError, MissingNumba, OSError) as error:
            print(f"{prefix}: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print(f"{prefix}: interrupted", file=sys.stderr)
            return 130


if __name__ == "__main__":
    sys.exit(main())
