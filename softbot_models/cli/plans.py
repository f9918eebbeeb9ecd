"""What the commands of the planner's services share: where the arm starts, and the output."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from softbot_models.backbone import BackboneModel, planning
from softbot_models.cli import output
from softbot_models.common import Array
from softbot_models.values import array, load_yaml


def add_start(parser: ArgumentParser, remark: str) -> None:
    """Add --start and --state."""
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--start",
        nargs="+",
        type=float,
        metavar="U",
        help=f"inputs of a rest to start from ({remark})",
    )
    add("--state", metavar="FILE", help="or a BackboneState's `state`, as a JSON or YAML list")


def add_tensions(parser: ArgumentParser, default: str) -> None:
    """Add --tensions."""
    text = f"N, or a motor drive's pulls in m or in its motors' unit (default: {default})"
    parser.add_argument("--tensions", nargs="+", type=float, metavar="U", help=text)


def start(model: BackboneModel, options: Namespace) -> Array | None:
    """Return the state that --start or --state gives."""
    if options.state:
        size = model.system.state_size
        return array(f"the state in {options.state}", load_yaml(options.state), (size,))
    return planning.rest_state(model, options.start) if options.start else None


def numbers(values: Array, unit: str) -> str:
    """Return a row of numbers with their unit, without the noise of rounding."""
    return " ".join([*(f"{value + 0.0:.6g}" for value in values.round(9)), unit])


def show(result: dict[str, Any], rows: Sequence[Sequence[str]], options: Namespace) -> None:
    """Print the whole result as JSON, or the rows and the result's notes as text."""
    if options.json:
        output.print_json({name: np.asarray(value).tolist() for name, value in result.items()})
    else:
        print(output.table(rows), *(f"Note: {note}." for note in result["notes"]), sep="\n")
