"""Arguments that several commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from softbot_models.common import InputError
from softbot_models.files import PathLike, check_writable
from softbot_models.recordings import Episode, ReadOptions, read_recording
from softbot_models.recordings.options import METRES, NANOSECONDS


def add_recording(parser: ArgumentParser, several: bool = False) -> None:
    """Add RECORDING, and the flags that say how to read it."""
    parser.add_argument(
        "recording", nargs="+" if several else None, metavar="RECORDING", help="a CSV file or a bag"
    )
    group = parser.add_argument_group("reading a recording")
    add = group.add_argument
    add("--columns", nargs="+", default=[], metavar="OURS=THEIRS", help="such as t=Time u1=T_A")
    add("--time-unit", choices=list(NANOSECONDS), default="", help="of a CSV file's time")
    add("--length-unit", choices=list(METRES), default="", help="of the markers (default: m)")


def read_options(options: Namespace, markers: bool = True) -> ReadOptions:
    """Return what the flags of ``add_recording`` say."""
    for pair in options.columns:
        if "=" not in pair:
            raise InputError(f"--columns takes pairs such as t=Time, got '{pair}'")
    columns = dict(pair.split("=", 1) for pair in options.columns)
    return ReadOptions(columns, options.time_unit, options.length_unit, markers)


def read_all(options: Namespace) -> list[Episode]:
    """Return the episodes of several recordings."""
    reading = read_options(options)
    return [episode for path in options.recording for episode in read_recording(path, reading)]


def add_model(parser: ArgumentParser) -> None:
    """Add --model."""
    parser.add_argument("--model", help="a model file (default: the reference arm's)")


def add_arm(parser: ArgumentParser) -> None:
    """Add --arm."""
    parser.add_argument(
        "--arm", metavar="ARM.yaml", help="an arm file (default: the reference arm)"
    )


def check_output(output: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    check_writable(output)
    target = Path(output).resolve()
    for source in filter(None, inputs):
        place = Path(source).resolve()
        if place == target or (place == target.parent and target.exists()):
            raise InputError(f"the output {output} would replace the input {source}")
