"""Arguments that several commands share."""

from __future__ import annotations

import os
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from softbot_models.common import InputError
from softbot_models.files import PathLike, check_writable, same_file, shipped
from softbot_models.recordings import Episode, ReadOptions, TensionMap, read_recording
from softbot_models.recordings.bags.files import is_bag
from softbot_models.recordings.messages.fields import load_cell_map
from softbot_models.recordings.options import METRES, NANOSECONDS

# The options of all commands that name files, and the shipped files that stand in for two of them.
_OUTPUTS = ("output", "calibrated_arm", "report", "plot")
_RECORDINGS = ("recording", "marker_file", "expect")
_INPUTS = (*_RECORDINGS, "arm", "model", "old_model", "params", "state", "msg_path")
_DEFAULTS = {"arm": "config/reference_arm.yaml", "model": "resource/reference_arm.npz"}


def add_recording(parser: ArgumentParser, several: bool = False) -> None:
    """Add RECORDING, and the flags that say how to read it."""
    parser.add_argument(
        "recording",
        nargs="+" if several else None,
        metavar="RECORDING",
        help="a bag, or a CSV, TSV, C3D or MAT file",
    )
    group = parser.add_argument_group("reading a recording")
    add = group.add_argument
    add("--columns", nargs="+", default=[], metavar="OURS=THEIRS", help="such as t=Time u1=T_A")
    add("--time-unit", choices=list(NANOSECONDS), default="", help="of a CSV or MAT file's time")
    add(
        "--length-unit",
        choices=list(METRES),
        default="",
        help="of the markers (default: the file's, or m)",
    )
    add("--tension-topic", action="append", metavar="TOPIC", help="may be repeated, in order")
    add(
        "--tension-field",
        default="",
        metavar="PATH",
        help="in a lab's own type, such as motors.force",
    )
    add("--tendon-order", nargs="+", default=[], metavar="I", help="indices from 0, or joint names")
    add("--tension-scale", nargs="+", type=float, default=[], metavar="X", help="one, or one each")
    add(
        "--tension-offset",
        nargs="+",
        type=float,
        default=[],
        metavar="N",
        help="added after the scale",
    )
    add("--marker-topic", action="append", metavar="TOPIC", help="or none; may be repeated")
    add("--marker-names", nargs="+", default=[], metavar="NAME", help="from base to tip")
    add("--marker-field", default="", metavar="PATH", help="in a lab's own type")
    add("--marker-file", default="", metavar="FILE", help="a second recording, with the markers")
    add("--marker-delay", type=float, metavar="S", help="from the first tensions to its start")
    add("--no-orientations", action="store_true", help="take only the bodies' positions")
    add("--load-cell-topic", action="append", metavar="TOPIC", help="or none; may be repeated")
    add("--load-cell-field", default="", metavar="PATH", help="in a lab's own type")
    add("--load-cell-order", nargs="+", default=[], metavar="I", help="as --tendon-order")
    add("--load-cell-scale", nargs="+", type=float, default=[], metavar="X", help="to N")
    add("--load-cell-offset", nargs="+", type=float, default=[], metavar="N", help="added after it")
    add("--imu-topic", action="append", metavar="TOPIC", help="or none; repeated from base to tip")
    for name in ("twist", "plate"):
        add(f"--{name}-topic", default="", metavar="TOPIC", help="or none")
    add(
        "--recorded-commands",
        default="",
        metavar="TOPIC",
        help="what the drive was told, or none (default: tension_commands)",
    )
    add("--msg-path", action="append", default=[], metavar="PATH", help="a .msg file or its folder")
    add("--receive-time", action="store_true", help="ignore a bag's header stamps")


def read_options(
    options: Namespace, markers: bool = True, motor_driven: bool = False
) -> ReadOptions:
    """Return what the flags of ``add_recording`` say, for an arm with or without a motor drive."""
    for pair in options.columns:
        if "=" not in pair:
            raise InputError(f"--columns takes pairs such as t=Time, got '{pair}'")
    if options.marker_delay is not None and not options.marker_file:
        raise InputError("--marker-delay needs --marker-file")
    columns = dict(pair.split("=", 1) for pair in options.columns)
    tensions = TensionMap(
        options.tension_field, options.tendon_order, options.tension_scale, options.tension_offset
    )
    cells = (getattr(options, f"load_cell_{entry.name}") for entry in fields(TensionMap))
    plain = {entry.name for entry in fields(ReadOptions)} & vars(options).keys() - {
        "columns",
        "markers",
    }
    return ReadOptions(
        columns,
        tensions=tensions,
        load_cells=load_cell_map(*cells),
        markers=markers,
        motor_driven=motor_driven,
        **{name: getattr(options, name) for name in plain},
    )


def read_all(options: Namespace, motor_driven: bool = False) -> list[Episode]:
    """Return the episodes of several recordings."""
    reading = read_options(options, motor_driven=motor_driven)
    if reading.marker_file and len(options.recording) > 1:
        raise InputError(
            "--marker-file belongs to one RECORDING; join each pair with `softbot convert` first"
        )
    return [episode for path in options.recording for episode in read_recording(path, reading)]


def add_model(parser: ArgumentParser) -> None:
    """Add --model."""
    parser.add_argument("--model", help="a model file (default: the reference arm's)")


def add_settled(parser: ArgumentParser) -> None:
    """Add --settled, which ``read_options`` passes on to the readers."""
    parser.add_argument(
        "--settled",
        action="store_true",
        help="each row is a pose at rest under its own inputs; time gives only the order",
    )


def warn_if_not_settled(fitted_settled: bool, options: Namespace) -> None:
    """Warn if a model of settled poses is about to be run through time."""
    if fitted_settled and not options.settled:
        warnings.warn(
            "the model was fitted on settled poses; if these rows are such poses too, set"
            " --settled, or each is taken before the arm has moved to it",
            stacklevel=2,
        )


def add_arm(parser: ArgumentParser) -> None:
    """Add --arm."""
    parser.add_argument(
        "--arm", metavar="ARM.yaml", help="an arm file (default: the reference arm)"
    )


def check_outputs(options: Namespace) -> None:
    """Refuse any command's output that cannot be written, or is an input or another output."""

    def given(names: Iterable[str]) -> list[PathLike]:
        values = [getattr(options, name, None) for name in names]
        return [path for v in values for path in (v if isinstance(v, list) else [v]) if path]

    outputs, inputs = given(_OUTPUTS), given(_INPUTS)
    inputs += [shipped(file) for name, file in _DEFAULTS.items() if not getattr(options, name, 1)]
    for place in map(Path, given(["msg_path"])):
        inputs += [*place.glob("*.msg"), *place.glob("*/*.msg")]
    folders = [folder for path in given(_RECORDINGS) if (folder := _bag_folder(Path(path)))]
    inputs += [file for folder in folders for file in folder.iterdir()]
    for index, output in enumerate(outputs):
        check_output(output, inputs)
        for other in outputs[:index]:
            if same_file(output, other):
                raise InputError(f"the outputs {other} and {output} are the same file")
        for folder in folders:
            if same_file(os.path.dirname(os.path.realpath(output)), folder):
                raise InputError(f"the output {output} would lie inside the input bag {folder}")


def check_output(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    check_writable(output)
    for source in filter(None, inputs):
        if same_file(output, source):
            raise InputError(f"the output {output} would replace the input {source}")


def _bag_folder(path: Path) -> Path | None:
    """Return the folder of the bag that a recording is, or is one file of."""
    if path.is_dir():
        return path
    folder = Path(os.path.realpath(path)).parent
    return folder if (folder / "metadata.yaml").is_file() and is_bag(path) else None
