"""The arm, the model, the script and the path that `softbot demo` and demo.launch.py run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from softbot_models.backbone import BackboneModel, planning, save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.tuning.disturbances import with_disturbances
from softbot_models.common import Array, InputError
from softbot_models.control.plant import inputs_are_tensions
from softbot_models.files import shipped
from softbot_models.pipeline.simulator.simulated_sensors import ideal_sensors, sensor_kinds
from softbot_models.recordings import Episode, ReadOptions, read_recording, write_csv
from softbot_models.recordings.samples import MARKERS
from softbot_models.rod import Arm, Rod, Wrench, equilibrium, load_arm, plain_arm, simulate

EXAMPLE = "two_sections"
_SCRIPT_TIME = 12.0  # s
_TIME_STEP = 0.01  # s
_SHAPES = 4  # one fewer than the simulator's
_TUNING_STEPS = 150
_MARKER_NOISE = 2e-4  # m, that the correction is tuned for
_PUSH_PLACE = 0.8  # of the arm's length
_PUSH_BEND = 0.05  # of that distance, by which the push would bend the arm
_TIP_SPREAD = 2e-4  # of the arm's length, on each axis: assumed, as no data is held out
_RADIUS = 0.15  # of the arm's length
_KNOTS = 16
_LAP_TIME = 4.0  # s
_RAMP = 0.5  # s, the time constant of speeding up and slowing down
_STEP = 0.02  # s
_PRETENSION = 0.05  # of a tension's range, which leaves the controller room on both sides


class DemoScene(NamedTuple):
    """Absolute paths. An empty one stands for the reference arm's file."""

    arm: str
    model: str
    script: str
    raises_alarm: bool  # whether the script is made to raise an alarm and let it clear
    sensors: tuple[str, ...] = (MARKERS,)  # the kinds that the predictor gets


def demo_scene(
    arm: str, folder: Path, model: str = "", script: str = "", sensors: Sequence[str] = (MARKERS,)
) -> DemoScene:
    """Return the files of a demo, and write those that do not exist yet.

    Args:
        arm: An arm file, ``EXAMPLE`` for the shipped arm of two sections, or empty for the
            reference arm. Its model knows only markers, so other sensors take ``EXAMPLE``.
        folder: Takes the files that are made. It must last as long as the demo.
        model: A model file; empty for the arm's own rod, or the reference arm's model.
        script: A recording of inputs; empty for a shipped arm's own, or else an excitation.
        sensors: The kinds of sensor that the arm's own rod is to be corrected by.
    """
    sensors = tuple(dict.fromkeys(sensors))
    if not arm and sensors != (MARKERS,):
        arm = EXAMPLE
    if not arm:
        return DemoScene("", model, script or str(shipped("config/demo_tensions.csv")), not script)
    raises_alarm = arm == EXAMPLE and not script
    if arm == EXAMPLE:
        arm = str(shipped(f"config/{EXAMPLE}.yaml"))
        script = script or str(shipped(f"config/{EXAMPLE}_pulls.csv"))
    path = Path(arm).expanduser().absolute()
    description = load_arm(path, strict=True)
    further = ideal_sensors(description, sensor_kinds(description, sensors), _capture(description))
    if not script:
        script = str(folder / "script.csv")
        write_csv([excitation(description, _SCRIPT_TIME)], script)
    run = _rehearsed(description, script)
    if not model:
        model = str(folder / "model.npz")
        save_model(replace(_drawing_model(description, run), sensors=tuple(further)), model)
    return DemoScene(str(path), model, script, raises_alarm, sensors)


def demo_push(arm: Arm) -> Wrench:
    """Return a push along the base's y axis that suits an arm: F = deflection / (j' K^-1 j)."""
    rod, place = Rod(plain_arm(arm)), _PUSH_PLACE * arm.length
    # Pulled in a little, motors hold the arm as they do at the end of a script.
    idle = Rod(arm).steady_inputs(np.zeros(arm.input_count))
    inputs = np.clip(idle + 1e-4, *rod.arm.input_range)
    q = equilibrium(rod, inputs)
    sideways = rod.stations([place]).jacobians(q)[0][0, 1]
    stiffness = rod.linearized(rod.without_friction(q, inputs))[2]
    force = _PUSH_BEND * place / abs(sideways @ np.linalg.solve(stiffness, sideways))
    return Wrench(place, (0.0, float(f"{force:.2g}"), 0.0))


def _rehearsed(arm: Arm, script: str) -> Episode:
    """Simulate the script's start, and refuse an arm that cannot follow it."""
    given = read_recording(script, ReadOptions(markers=False))[0]
    if (found := given.inputs.shape[1]) != arm.input_count:
        raise InputError(f"{script} has {found} inputs, and the arm {arm.input_summary}")
    times = given.times[0] + np.arange(
        0, min(given.duration, _SCRIPT_TIME) + _TIME_STEP, _TIME_STEP
    )
    columns = [np.interp(times, given.times, column) for column in given.inputs.T]
    inputs, capture = np.clip(np.column_stack(columns), *arm.input_range), _capture(arm)
    try:
        markers = simulate(arm, times, inputs, capture.arc_lengths, offsets=capture.offsets)
    except InputError as error:
        if arm.damping or any(section.damping for section in arm.sections):
            raise
        raise InputError(
            f"{error}. The arm has no damping, so quick moves make it whip: give it some"
        ) from None
    return Episode.from_rows(times, inputs, markers)


def _capture(arm: Arm) -> Capture:
    if arm.markers:
        return Capture(arm.marker_arc_lengths, arm.marker_offsets)
    return Capture.ideal(arm.even_arc_lengths(5))


def _drawing_model(arm: Arm, run: Episode) -> BackboneModel:
    """Return the uncalibrated rod, with a marker correction tuned on the start of a run."""
    covariance = (_TIP_SPREAD * arm.length) ** 2 * np.eye(3)
    model = rod_model(arm, _capture(arm), arm.input_range, covariance, {}, _TIME_STEP, _SHAPES)
    seen = np.random.default_rng(0).normal(run.markers, _MARKER_NOISE)
    start = (part[:_TUNING_STEPS] for part in (run.times, run.inputs, seen))
    return with_disturbances(model, [Episode.from_rows(*start)])


def demo_path(model: BackboneModel, duration: float) -> tuple[Array, Array]:
    """Return times (points,) in s and positions (points, 3) in m, from rest to rest.

    It goes round the reachable points that are nearest to a circle about the tip at rest.
    """
    length, (low, high) = planning.check_has_arm(model).arm.length, model.input_range
    least = low + _PRETENSION * (high - low) if inputs_are_tensions(model) else None
    rest = planning.rest_state(model, np.clip(0.0, low, high))
    positions = model.readout.shape(rest)[0]
    tangent = positions[-1] - positions[-2]
    across = np.linalg.svd(tangent[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, _KNOTS + 1)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])[:-1] @ across
    # An arm that bends cannot keep its length along the tangent: on an arc it loses 2 r^2 / 3 L.
    centre = positions[-1] - tangent / np.linalg.norm(tangent) * length * _RADIUS**2 / 1.5
    targets = centre + _RADIUS * length * circle
    tips = [planning.solve_tensions(model, target, least).tip for target in targets]
    loop = CubicSpline(angles, [*tips, tips[0]], bc_type="periodic")
    times = np.arange(0, duration + _STEP / 2, _STEP)
    pace = (np.tanh(times / _RAMP) * np.tanh((times[-1] - times) / _RAMP)) ** 2
    return times, loop(2 * np.pi * np.cumsum(pace) * _STEP / _LAP_TIME)
