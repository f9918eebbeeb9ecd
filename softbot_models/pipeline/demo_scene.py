"""The arm, the model and the script that `softbot demo` and demo.launch.py run."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel, save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.disturbances import with_disturbances
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.rod_dynamics import rod_model
from softbot_models.common import InputError
from softbot_models.files import shipped
from softbot_models.recordings import Episode, ReadOptions, read_recording, write_csv
from softbot_models.rod import Arm, load_arm, simulate

EXAMPLE = "two_sections"
_SCRIPT_TIME = 12.0  # s
_TIME_STEP = 0.01  # s
_SHAPES = 4  # one fewer than the simulator's
_TUNING_TIME = 0.5  # s
_TIP_SPREAD = 2e-4  # of the arm's length, on each axis: assumed, as no data is held out


class DemoScene(NamedTuple):
    """Absolute paths. An empty one stands for the reference arm's file."""

    arm: str
    model: str
    script: str
    raises_alarm: bool  # whether the script is made to raise an alarm and let it clear


def demo_scene(arm: str, folder: Path, model: str = "", script: str = "") -> DemoScene:
    """Return the files of a demo, and write those that do not exist yet.

    Args:
        arm: An arm file, ``EXAMPLE`` for the shipped arm of two sections, or empty for the
            reference arm.
        folder: Takes the files that are made. It must last as long as the demo.
        model: A model file; empty for the arm's own rod, or the reference arm's model.
        script: A recording of inputs; empty for a shipped arm's own, or else an excitation.
    """
    if not arm:
        return DemoScene("", model, script or str(shipped("config/demo_tensions.csv")), not script)
    raises_alarm = arm == EXAMPLE and not script
    if arm == EXAMPLE:
        arm = str(shipped(f"config/{EXAMPLE}.yaml"))
        script = script or str(shipped(f"config/{EXAMPLE}_pulls.csv"))
    path = Path(arm).expanduser().absolute()
    description = load_arm(path)
    if not script:
        script = str(folder / "script.csv")
        write_csv([excitation(description, _SCRIPT_TIME)], script)
    inputs = read_recording(script, ReadOptions(markers=False))[0]
    if (found := inputs.inputs.shape[1]) != len(description.tendons):
        raise InputError(
            f"{script} has {found} inputs, and the arm {len(description.tendons)} tendons"
        )
    if not model:
        model = str(folder / "model.npz")
        save_model(_drawing_model(description, inputs), model)
    return DemoScene(str(path), model, script, raises_alarm)


def _drawing_model(arm: Arm, script: Episode) -> BackboneModel:
    """Return the uncalibrated rod, with a marker correction tuned on the script's middle."""
    capture = Capture.ideal(arm.even_arc_lengths(5))
    if arm.markers:
        capture = Capture(arm.marker_arc_lengths, arm.marker_offsets)
    covariance = (_TIP_SPREAD * arm.length) ** 2 * np.eye(3)
    model = rod_model(arm, capture, arm.input_range, covariance, {}, _TIME_STEP, _SHAPES)
    times = script.times.mean() + np.arange(0, _TUNING_TIME, _TIME_STEP)
    columns = [np.interp(times, script.times, column) for column in script.inputs.T]
    inputs = np.clip(np.column_stack(columns), *arm.input_range)
    markers = simulate(arm, times, inputs, capture.arc_lengths, offsets=capture.offsets)
    return with_disturbances(model, [Episode.from_rows(times, inputs, markers)])
