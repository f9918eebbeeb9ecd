"""From a drawing and recordings without markers to a calibrated rod, with a frank error."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration.arm_parameters import Scope
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.hypothesis import (
    check_preload,
    input_fault,
    reversed_limits,
)
from softbot_models.backbone.identification.calibration.procedure import (
    Calibrated,
    driven_by,
    result_of,
)
from softbot_models.backbone.identification.calibration.shooting import time_step_for
from softbot_models.backbone.identification.calibration.stretches import ages
from softbot_models.backbone.identification.checks.held_out import (
    before_held_out,
    held_out_errors,
    second_moment,
)
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.identification.known_payload import payload_of, with_least_payload
from softbot_models.backbone.identification.onboard.first_look import (
    Look,
    busiest_runs,
    first_look,
    misfit,
    misplaced,
)
from softbot_models.backbone.identification.onboard.stand_ins import stand_ins
from softbot_models.backbone.identification.onboard.unseen import unseen_covariance, unseen_note
from softbot_models.backbone.identification.onboard.usable import (
    onboard_sensors,
    usable_episodes,
    usable_sensors,
)
from softbot_models.backbone.identification.preparation import upsampled
from softbot_models.backbone.identification.progress import Progress
from softbot_models.backbone.identification.sensors.matching import matched
from softbot_models.backbone.identification.sensors.square_mounting import to_square
from softbot_models.backbone.identification.servo import inputs_are_measured, without_servos
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, LoadCells, Sensor
from softbot_models.common import Array, InputError
from softbot_models.parameters import with_values
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, plain_arm, with_motors

_GUESS_STEP = 0.01  # s, at which the actuator runs for the first look
_HOPELESS = 0.9  # the drawing's misfit, from which it is not calibrated at all
_REFUSED, _POOR = 0.35, 0.2  # a sensor's misfit after the calibration
_ELSEWHERE = 0.3  # of an IMU's misfit. A calibration would bend the arm to suit a wrong place
_SERVO = 0.05  # s. A shorter lag may be the sensors' own
_TOWARDS_SQUARE = 2 / 3  # of the way, since a board sits less exactly than a hole is drilled
_CHECK = (
    "Check that the recording is of this arm, the order, unit and sign of its inputs and load"
    " cells, that all are on one clock, and gravity and imus[].arc_length in the arm file"
)


class Onboard(NamedTuple):
    """A calibration without cameras."""

    rod: Calibrated  # on all the data. Its ``episodes`` have stand-ins for markers
    before: Calibrated  # without the held-out data
    episodes: list[Episode]  # with the recorded inputs, and the same stand-ins
    unseen: Array  # (3, 3) in m^2, of the tip's error that the sensors cannot show

    def finished(self, model: BackboneModel) -> BackboneModel:
        """Return the model that was made from ``rod``, with the unseen error included."""
        size, errors = math.sqrt(np.trace(self.unseen)), model.errors
        if errors is not None:
            errors = replace(errors, tip_floor=math.hypot(errors.tip_floor, size / math.sqrt(3)))
        note = unseen_note(self.rod, model.held_out_error, size)
        report = {**model.report, "unseen_error": size, "notes": [*model.report["notes"], note]}
        report.pop("final_run", None)  # its markers were stand-ins
        for key in ("rod_held_out_error", "drawing_held_out_error"):
            if key in report:
                report[key] = math.hypot(report[key], size)
        covariance = model.tip_covariance + self.unseen
        # No sensor is early. One that seems so shows that the model trails the arm.
        capture = replace(model.capture, lag=min(0.0, *(each.latency for each in model.sensors)))
        return replace(
            model, capture=capture, tip_covariance=covariance, errors=errors, report=report
        )


def calibrate_onboard(
    drawing: Arm,
    actuator: Actuator | None,
    sensors: Sequence[Sensor],
    capture: Capture,
    episodes: Sequence[Episode],
    *,
    adjust: bool,
    progress: Progress,
) -> Onboard:
    """Calibrate a description on its own sensors, or name the reason why it does not fit.

    Args:
        drawing: The arm as it was described.
        actuator: As it was described; None if the inputs are the arm's own.
        sensors: Any beside the recordings' own IMUs, which may be mounted any way round, and
            load cells.
        capture: Gives the arc lengths of the stand-ins, which lie on the backbone.
        episodes: Recordings of motion, as they were read.
        adjust: Whether the arm and the actuator may change. The sensors are always calibrated.
        progress: Called with a stage's name and the fraction that is done.
    """
    progress("finding how the sensors are mounted", 0.0)
    given, capture = len(sensors), Capture.ideal(capture.arc_lengths)
    episodes = usable_episodes(episodes, onboard_sensors(episodes, drawing, sensors))
    sensors, episodes, notes = usable_sensors(sensors, episodes, drawing)
    episodes.sort(key=payload_of, reverse=True)  # the lightest are held out
    if measured := inputs_are_measured(episodes):
        drawing, step = without_servos(drawing), time_step_for(plain_arm(drawing))
        if np.median(np.concatenate([np.diff(e.times) for e in episodes])) >= 1.5 * step:
            episodes = [upsampled(episode, step) for episode in episodes]
            capture = replace(capture, sampled_inputs=True)
    driven = driven_by(with_least_payload(episodes), actuator, _GUESS_STEP)
    if fault := input_fault(drawing, driven):
        raise InputError(fault.cause)
    look = first_look(drawing, sensors, driven, adjust)
    if look.misfit > _HOPELESS or (look.misfit > _POOR and misplaced(look, _ELSEWHERE)):
        _refuse(look, f"the described arm misses the sensors by {look.misfit:.0%} of their motion")
    guessed = look.arm
    if guessed.tendons[0].pull_scale != drawing.tendons[0].pull_scale:
        limits, note = reversed_limits(drawing, guessed, driven)
        drawing = guessed = with_values(guessed, limits)
        notes.append(note)
    if adjust and not measured and look.lag > _SERVO:
        guessed = _with_lag(guessed, look.lag)
    sensors = [_starting(*pair) for pair in zip(sensors, look.sensors, strict=True)]
    lightest, training = with_least_payload(episodes), before_held_out(episodes)
    scope = Scope(adjust, not measured, len(lightest) < len(episodes), cameras=False)
    guess = Guess(guessed, capture, 0.0, ())

    def checked(result: Calibrated) -> dict[str, float]:
        runs = busiest_runs(result.model, result.sensors, result.episodes)
        misfits = {s.name: misfit(run, s) for run, s in zip(runs, result.sensors, strict=True)}
        if missed := [f"{n} by {share:.0%}" for n, share in misfits.items() if share > _REFUSED]:
            _refuse(look, f"the calibrated arm misses {' and '.join(missed)} of the motion")
        return misfits

    def started(used: Sequence[Sensor]) -> Calibration:
        first = Calibration(drawing, guess, episodes, False, adjust, actuator, used, scope)
        first.start(training)
        progress("calibrating the drive and the material", 0.3)
        first.refine(training, 4)
        return first

    progress("calibrating the description", 0.1)
    calibration = started(sensors)
    checked(first := result_of(calibration, episodes, False))
    kept, faults = matched(first.model, first.sensors[given:], first.episodes)
    if faults:
        if not (kept or given) or _has_imu(sensors) > _has_imu([*sensors[:given], *kept]):
            _refuse(look, "; ".join(faults))  # nothing would be left that sees the shape
        described = {sensor.name: sensor for sensor in sensors}
        notes += faults
        calibration = started([*sensors[:given], *(_starting(described[s.name], s) for s in kept)])
    calibration.let_motors_differ()
    calibration.refine(training, 0)  # linearises there
    calibration.prune()
    progress("refining what the data asks for", 0.55)
    calibration.refine(training, 2)
    before = result_of(calibration, episodes, False, ages(episodes)[0] - ages(training)[0])
    progress("calibrating on all the data", 0.8)
    calibration.refine(episodes, 1, effort=2.0)
    calibration.settle_drive()
    final = result_of(calibration, episodes, False)
    for name, share in checked(final).items():
        if share > _POOR:
            causes = "".join(f"{cause}. " for cause in misplaced(look))
            warnings.warn(
                f"the model misses {name} by {share:.0%} of its motion. {causes}{_CHECK}",
                stacklevel=2,
            )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    check_preload(final.model, final.episodes)
    points = [stand_ins(final.model, final.sensors, episode) for episode in final.episodes]

    def marked(own: Sequence[Episode]) -> list[Episode]:
        pairs = zip(own, points, strict=True)
        return [replace(e, marker_times=times, markers=markers) for e, (times, markers) in pairs]

    covariance = second_moment(held_out_errors(before.model, marked(before.episodes)))
    summary = calibration.summary() if adjust else []
    report: dict[str, Any] = {
        "method": "rod",
        "penalty": None,
        "calibration": [
            row for row in summary if not row["name"].startswith(("capture", "markers"))
        ],
        "notes": notes,
    }
    final, before = (
        each._replace(
            model=replace(each.model, tip_covariance=covariance, report=report),
            episodes=marked(each.episodes),
        )
        for each in (final, before)
    )
    return Onboard(final, before, marked(lightest), unseen_covariance(calibration, lightest))


def _starting(described: Sensor, aligned: Sensor) -> Sensor:
    """Return where a sensor's calibration starts, which is also the middle of its prior.

    The drawing's tensions are far less certain than a load cell's own gain and zero. An IMU whose
    axes nearly lie along its cross-section's was meant to sit squarely, and that is the only sign,
    beside the tendons' angles, of how the base is turned about gravity.
    """
    if isinstance(aligned, Imu):
        mounting = Rotation.from_rotvec(aligned.mounting)
        if (miss := to_square(mounting)) is not None:
            mounting = mounting * Rotation.from_rotvec(_TOWARDS_SQUARE * miss)
            return replace(aligned, mounting=tuple(mounting.as_rotvec().tolist()))
    return (
        replace(described, unused=aligned.unused) if isinstance(described, LoadCells) else aligned
    )


def _has_imu(sensors: Sequence[Sensor]) -> bool:
    return any(isinstance(sensor, Imu) for sensor in sensors)


def _with_lag(arm: Arm, lag: float) -> Arm:
    """Return the arm with motors that trail by a further lag (s), unless theirs is fixed."""
    arm = with_motors(arm)
    lags = {f"motors[{i}].lag": motor.lag + lag for i, motor in enumerate(arm.motors)}
    return with_values(arm, {path: each for path, each in lags.items() if not arm.is_fixed(path)})


def _refuse(look: Look, symptom: str) -> NoReturn:
    if causes := misplaced(look):
        raise InputError(
            f"{'; '.join(causes)}. Give the IMUs' places, in their order, as imus[].arc_length in"
            f" the arm file. As it is, {symptom}"
        )
    raise InputError(f"{symptom}. {_CHECK}")
