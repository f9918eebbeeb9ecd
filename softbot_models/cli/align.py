"""softbot align"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.identification.alignment import find_move, in_moved_frame
from softbot_models.backbone.identification.clock_offset import warn_of_offsets
from softbot_models.cli import arguments
from softbot_models.common import Array, InputError
from softbot_models.recordings import read_recording
from softbot_models.recordings.input_check import checked_inputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="the model file to write"
    )
    arguments.add_model(parser)
    arguments.add_settled(parser)
    arguments.add_recording(parser)


def run(options: Namespace) -> None:
    model = load_model(options.model)
    arguments.warn_if_not_settled(model.settled, options)
    reading = arguments.read_options(options, motor_driven=model.motor_driven)
    episodes = checked_inputs(read_recording(options.recording, reading), options.settled)
    if not options.settled:
        warn_of_offsets(episodes)
    try:
        found = find_move(model, episodes, options.settled)
    except InputError as error:
        raise InputError(f"{options.recording}: {error}") from None
    aligned = in_moved_frame(model, found.move)
    save_model(aligned, options.output)
    turn = np.degrees(Rotation.from_matrix(found.move[:3, :3]).as_rotvec())
    print(
        f"In the capture frame, the markers have turned by {np.linalg.norm(turn):.2f} degrees"
        f" (rotation vector {_listed(turn)}) about its origin, and then shifted by"
        f" {_listed(1e3 * found.move[:3, 3])} mm\n"
        f"Error of the markers: {1e3 * found.error_before:.2f} mm RMS before,"
        f" {1e3 * found.error_after:.2f} mm after; {found.outliers} of {found.points} positions"
        " were left out as outliers"
    )
    if aligned.id == model.id:
        print(f"wrote {options.output}, which keeps the id {model.id}: only the predictor needs it")
    else:
        print(
            f"wrote {options.output}, with the new id {aligned.id}: give it to every node. Its"
            " shapes are in the new capture frame, and so must be the plate and any targets"
        )


def _listed(vector: Array) -> str:
    return "[" + ", ".join(f"{value:.2f}" for value in vector.round(2) + 0.0) + "]"
