"""From a drawing and recordings to a calibrated rod, with its held-out error."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.rod import RodDynamics
from softbot_models.backbone.identification.calibration.arm_parameters import Scope
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.hypothesis import Hypothesis, check_preload
from softbot_models.backbone.identification.calibration.joint import joined
from softbot_models.backbone.identification.calibration.rivals import misfit
from softbot_models.backbone.identification.calibration.shooting import tendon_inputs
from softbot_models.backbone.identification.calibration.stretches import ages
from softbot_models.backbone.identification.calibration.unknowns import whole_drive
from softbot_models.backbone.identification.checks.held_out import (
    before_held_out,
    held_out_errors,
    second_moment,
)
from softbot_models.backbone.identification.known_payload import payload_of, with_least_payload
from softbot_models.backbone.identification.preparation import rms, upsampled
from softbot_models.backbone.identification.progress import Progress
from softbot_models.backbone.identification.sensors.choice import described_sensors
from softbot_models.backbone.identification.sensors.screening import screened
from softbot_models.backbone.identification.servo import inputs_are_measured
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Motor, plain_arm

_GUESS_STEP = 0.01  # s, at which the actuator runs for the first guess
_HOPELESS = 2.0  # the first stage's excess, from which the arm as drawn is not refined at all
_POOR = 0.05  # of the markers' spread: a fit with this error must stand against slips
_UNLIKELY = 3.0  # standard deviations of the prior, from which a value is a sign of one too


class Calibrated(NamedTuple):
    """A calibrated arm. Its actuator and sensors stay apart until the rest of a model is fitted."""

    model: BackboneModel  # of the rod alone, whose inputs are the tendons'
    #: As that model takes them: interpolated if sampled, without their zeros' drift, and driven.
    #: Of recordings with known payloads these are the lightest, and ``model`` carries theirs.
    episodes: Sequence[Episode]
    actuator: Actuator | None  # all that lies between the inputs and the tendons
    sensors: tuple[Sensor, ...]
    recorded_range: Array  # (2, inputs). It limits an input that the tendons' ranges leave open
    arm: Arm  # with its motors, and without a known payload
    drifting: Sequence[Episode]  # as ``episodes``, with the drift left in
    payload: float  # kg, the known one that ``model`` carries

    def whole(self, model: BackboneModel) -> BackboneModel:
        """Return the rod's model, or one made from it, with the actuator and the sensors."""
        if self.payload:
            mechanics: Any = model.mechanics
            bare = model.system.with_core(replace(mechanics, payload=self.payload).with_payload(0))
            model = replace(model, system=bare, arm=plain_arm(self.arm))
        if self.actuator is None:
            return replace(model, sensors=self.sensors)
        system = ActuatedDynamics(model.system, self.actuator, model.time_step)
        added, errors = system.state_size - model.system.state_size, model.errors
        limits = np.array(self.actuator.input_range(*model.input_range))
        return replace(
            model,
            system=system,
            arm=self.arm,
            input_range=np.where(np.isfinite(limits), limits, self.recorded_range),
            errors=errors and replace(errors, inject=np.pad(errors.inject, ((0, added), (0, 0)))),
            sensors=self.sensors,
        )


def calibrate(
    drawing: Arm,
    actuator: Actuator | None,
    sensors: Sequence[Sensor],
    capture: Capture,
    episodes: Sequence[Episode],
    *,
    settled: bool,
    adjust: bool,
    learn: bool,
    progress: Progress,
    join: bool = False,
) -> tuple[Calibrated, Calibrated]:
    """Calibrate a description and its capture system, or name the reason why it does not fit.

    Args:
        drawing: The arm as it was described; ``without_servos`` if the inputs are measured.
        actuator: As it was described; None if the inputs are the tendons'.
        sensors: Those beside the markers, as they were described.
        capture: Gives the markers' arc lengths and offsets.
        episodes: From ``prepare``, or from ``prepare_settled``.
        settled: Whether each row is a pose at rest.
        adjust: Whether the arm and the actuator may change. How they are seen is always found.
        learn: Whether to add a learnt force, if cross-validation asks for one.
        progress: Called with a stage's name and the fraction that is done.
        join: Whether the recordings' own sensors join once the markers have given an arm. The
            results have those that belong to it, after the described ones.

    Returns:
        The fit to all the data, and the fit without the held-out data. For poses they are the same.
    """

    def started(capture: Capture, data: Sequence[Episode], faults: bool = False) -> Calibration:
        described, guessed = (
            replace(arm, payload=drawing.payload)
            for arm in (hypothesis.drawing, hypothesis.guess.arm)
        )
        guess = hypothesis.guess._replace(arm=guessed, capture=capture)
        scope = Scope(faults, not measured, len(lightest) < len(episodes))
        first = Calibration(described, guess, data, settled, adjust, actuator, sensors, scope)
        first.start(data if settled else before_held_out(data))
        return first

    progress("finding the frame and gravity", 0.0)
    named = {sensor.name for sensor in sensors}
    found = described_sensors(episodes, drawing, capture) if join else []
    found, episodes, unusable = screened([s for s in found if s.name not in named], episodes)
    measured = not settled and inputs_are_measured(episodes)
    episodes = sorted(episodes, key=payload_of, reverse=True)  # the lightest are held out
    lightest = with_least_payload(episodes)
    driven = driven_by(lightest, actuator, None if settled else _GUESS_STEP)
    loaded = replace(drawing, payload=drawing.payload + payload_of(lightest[0]))
    hypothesis = Hypothesis(loaded, driven, capture, settled, adjust)
    progress("calibrating the description", 0.1)
    try:
        simple = settled or not adjust
        stated = not simple and any(m != Motor(m.range) for m in drawing.motors)
        calibration = started(capture := hypothesis.guess.capture, episodes, stated)
        step, lag = calibration.resolution.step, calibration.capture.lag
        delay = (float(np.median(np.concatenate([np.diff(e.times) for e in episodes]))) - step) / 2
        if not settled and delay >= step / 4 and lag <= -delay / 2:
            # Holding the inputs made the markers lead, so they are samples of a smooth signal.
            episodes = [upsampled(episode, step) for episode in episodes]
            capture = replace(hypothesis.guess.capture, lag=lag + delay, sampled_inputs=True)
            calibration = started(capture, episodes, stated)
        training = episodes if settled else before_held_out(episodes)
        progress("calibrating the description", 0.25)
        if simple or stated or calibration.excess < _HOPELESS:
            calibration.refine(training, 4)
        if not (simple or stated or calibration.excess < 1):
            progress("calibrating the drive and the material", 0.3)
            calibration = started(capture, episodes, faults=True)
            calibration.refine(training, 4)
        calibration.align()
        calibration, apart, notes = joined(
            calibration, found, training, lambda each: result_of(each, episodes, settled)[:2]
        )
        calibration.let_motors_differ()
        calibration.refine(training, 0)  # linearises there
        calibration.prune()
        progress("refining what the data asks for", 0.55)
        calibration.refine(training, 2, effort=2.0 if settled else 1.0)
        calibration = calibration.without_false_lag()
    except InputError as error:
        hypothesis.refuse(str(error))
    _check(hypothesis, calibration, episodes)

    def so_far() -> Calibrated:
        return result_of(calibration, episodes, settled, ages(episodes)[0] - ages(training)[0])

    if learn:
        progress("trying a learnt force", 0.7)
        calibration.learn(training, lambda: rms(held_out_errors(*so_far()[:2])))
    before = so_far()
    errors = calibration.left_out() if settled else held_out_errors(before.model, before.episodes)
    if not settled:
        progress("calibrating on all the data", 0.8)
        calibration.refine(episodes, 1, effort=2.0)
        calibration.settle_drive()
        calibration.align()
    for note in (notes := [*hypothesis.guess.notes, *unusable, *notes]):
        if "capture frame" not in note:
            warnings.warn(note, stacklevel=2)
    report: dict[str, Any] = {
        "method": "rod",
        "penalty": calibration.force_spread and calibration.force_spread**-2,
        "calibration": calibration.summary() if adjust else [],
        "notes": notes,
    }
    final, before = (
        each._replace(
            model=replace(each.model, tip_covariance=second_moment(errors), report=report),
            sensors=(*each.sensors, *apart),
        )
        for each in (result_of(calibration, episodes, settled), before)
    )
    return final, before


def _check(hypothesis: Hypothesis, calibration: Calibration, episodes: Sequence[Episode]) -> None:
    markers = np.concatenate([episode.markers for episode in episodes])
    markers = markers[:, np.isfinite(markers[..., 0]).any(axis=0)]
    error, spread = calibration.error, rms(markers - np.nanmean(markers, axis=0))
    fitted = result_of(calibration, episodes, hypothesis.settled)
    if error > _POOR * spread or calibration.departure > _UNLIKELY or hypothesis.departs:
        symptom = f"the calibrated arm misses the markers by {1e3 * error:.3g} mm RMS"
        if calibration.departure > _UNLIKELY:
            symptom += ", and is far from its description"
        hypothesis.check_slips(symptom, misfit(fitted.model, fitted.episodes))
    check_preload(fitted.model, fitted.episodes)


def result_of(
    calibration: Calibration, episodes: Sequence[Episode], settled: bool, later: float = 0.0
) -> Calibrated:
    """Return the arm as it was ``later`` s before the episodes end, where the fitted data ends."""
    setup, (shapes, step, substeps) = calibration.setup, calibration.resolution
    described, payload = calibration.arm, payload_of(episodes[-1])
    arm = plain_arm(replace(described, payload=described.payload + payload))
    system = RodDynamics(arm, step, shapes, substeps, calibration.learnt)
    model = BackboneModel(
        system, step, arm, calibration.capture, arm.input_range, np.zeros((3, 3)), settled=settled
    )
    steady = [
        replace(
            e, inputs=setup.drifted(e.inputs, np.maximum(age - later - e.times + e.times[0], 0))
        )
        for e, age in zip(episodes, ages(episodes), strict=True)
    ]
    drive = whole_drive(setup.actuator, described)
    driven, drifting = (
        driven_by(with_least_payload(each), drive, None if settled else step)
        for each in (steady, episodes)
    )
    recorded = np.percentile(np.vstack([episode.inputs for episode in episodes]), (0, 100), axis=0)
    sensors = tuple(sensor.placed(arm, model.capture) for sensor in setup.sensors)
    return Calibrated(model, driven, drive, sensors, recorded, described, drifting, payload)


def driven_by(
    episodes: Sequence[Episode], actuator: Actuator | None, step: float | None
) -> Sequence[Episode]:
    """Return the episodes with the tendons' inputs, in steps (s); None for settled poses."""

    def driven(episode: Episode) -> Episode:
        times, inputs = episode.times, episode.inputs
        if step:
            count = int(np.ceil(episode.duration / step - 1e-6)) + 1
            times, inputs = (
                times[0] + step * np.arange(count),
                grid_inputs(times, inputs, step, count),
            )
        return replace(episode, times=times, inputs=tendon_inputs(actuator, inputs, step))

    return [driven(episode) for episode in episodes] if actuator else episodes
