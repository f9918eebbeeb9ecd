"""From recordings to a model that is fit to save, or to the reason why there is none."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration.procedure import calibrate as calibrate_rod
from softbot_models.backbone.identification.calibration.rivals import rough_model
from softbot_models.backbone.identification.checks.data_rival import against_data_alone
from softbot_models.backbone.identification.checks.final_run import check_run
from softbot_models.backbone.identification.checks.held_out import is_varied
from softbot_models.backbone.identification.checks.verdict import check_held_out, judged
from softbot_models.backbone.identification.clock_offset import Synchronisation
from softbot_models.backbone.identification.data_only.from_data import fit_from_data
from softbot_models.backbone.identification.data_only.from_edmd import fit_by_edmd
from softbot_models.backbone.identification.data_only.residuals import with_residuals
from softbot_models.backbone.identification.data_only.settled import fit_settled
from softbot_models.backbone.identification.from_rod import (
    completed,
    drawing_error,
    with_koopman_terms,
)
from softbot_models.backbone.identification.known_payload import with_payloads
from softbot_models.backbone.identification.onboard.procedure import calibrate_onboard
from softbot_models.backbone.identification.onboard.usable import has_only_sensors
from softbot_models.backbone.identification.preparation import prepare, prepare_settled
from softbot_models.backbone.identification.progress import Progress, part_of
from softbot_models.backbone.identification.sensors.marker_places import marker_capture, tip_alone
from softbot_models.backbone.identification.servo import (
    fit_servo,
    inputs_are_measured,
    without_servos,
)
from softbot_models.backbone.identification.tuning.thresholds import with_thresholds
from softbot_models.backbone.io.parts import part_to_dict
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Sensor
from softbot_models.backbone.sensors.blind_spots import blind_spots
from softbot_models.common import InputError, unknown
from softbot_models.recordings import Episode
from softbot_models.recordings.input_check import checked_inputs
from softbot_models.recordings.markers import check_length_unit
from softbot_models.recordings.streams import ORIENTATIONS
from softbot_models.rod import Arm
from softbot_models.rod.plausibility import check_calibrated, check_physics
from softbot_models.values import function, instance, integer, listed

METHODS = ("pi-edmdc", "filter-bank", "linear", "bilinear", "rod")
_WITH_ARM = ("pi-edmdc", "rod")
_STAND_INS = 4  # for markers, if neither the recordings nor the arm file have any
_ONE_MOTION = (
    "the recording is slow or repeats one motion, so the held-out error holds only for such motion;"
    " a script of softbot excite shows the others"
)


def fit_model(
    episodes: Sequence[Episode],
    arm: Arm | None = None,
    arc_lengths: Sequence[float] | None = None,
    method: str | None = None,
    seed: int = 0,
    calibrate: bool = True,
    learn: bool = True,
    progress: Progress = lambda stage, fraction: None,
    settled: bool = False,
    actuator: Actuator | None = None,
    sensors: Sequence[Sensor] = (),
    payloads: Sequence[float] | None = None,
) -> BackboneModel:
    """Fit a backbone model, or raise an InputError that says why the data gives none.

    Args:
        episodes: Recordings of inputs and markers. With an arm, IMUs or load cells do instead.
        arm: The arm's description; None to fit from data alone. Its ``fixed`` pins values, and with
            "creep", "hysteresis" or "motors" it keeps the fit from adding those.
        arc_lengths: (markers,) in m. By default the description's, or evenly spaced up to the tip.
        method: One of ``METHODS``. By default "filter-bank" without an arm; with one "pi-edmdc",
            or "rod" for settled poses. The default fit with an arm gives way to "filter-bank" if
            that predicts the held-out data clearly better.
        seed: Of the random choices.
        calibrate: Whether the description may change.
        learn: Whether a learnt force and a learnt term may be added.
        progress: Called with a stage's name and the fraction that is done.
        settled: Whether each row is a pose at rest under its own inputs.
        actuator: What lies between the inputs and the arm's own. Its parameters are fitted.
        sensors: Those beside the markers, whose ``measurements`` the episodes hold by their names.
            Their parameters are fitted. Load cells, orientations and IMUs need not be given: a fit
            with an arm takes those that the episodes hold, and warns of any that it leaves out.
        payloads: For each episode, the known mass in kg at the tip, beyond the description's. The
            model is that of the arm without them. Different masses show the scale of forces.
    """
    episodes, progress = listed("episodes", episodes, Episode), function("progress", progress)
    arm = None if arm is None else instance("arm", arm, Arm)
    default, method = method is None, _method(method, arm, instance("settled", settled, bool))
    if method not in _WITH_ARM and not (calibrate and learn):
        raise InputError(f"{method} has no calibration and no learnt term to switch off")
    if actuator is not None:
        instance("actuator", actuator, Actuator)  # type: ignore[type-abstract]
    sensors = listed("sensors", sensors, Sensor)  # type: ignore[type-abstract]
    if method not in _WITH_ARM and (actuator or sensors):
        raise InputError(f"{method} fits no actuator and no sensors; that needs pi-edmdc or rod")
    if arm is not None:
        check_physics(arm)
    episodes = checked_inputs(episodes, settled)
    if payloads is not None:
        if method not in _WITH_ARM:
            raise InputError(
                f"{method} knows no masses; a payload needs --arm, and pi-edmdc or rod"
            )
        episodes = with_payloads(episodes, payloads)
    rng = np.random.default_rng(integer("seed", seed))
    for episode in episodes:
        if episode.markers.size:
            check_length_unit(episode.markers, arm.length if arm else None)
    onboard = None
    if arm and method in _WITH_ARM and not settled and has_only_sensors(episodes, arm, sensors):
        _check_parts(arm, actuator, sensors, episodes)
        count = len(arm.markers) or _STAND_INS if arc_lengths is None else np.size(arc_lengths)
        capture, part = marker_capture(arc_lengths, count, arm), part_of(progress, 0, 0.8)
        onboard = calibrate_onboard(
            arm, actuator, sensors, capture, episodes, adjust=calibrate, progress=part
        )
        episodes, learn = onboard.episodes, False  # stand-ins would only teach it the rod's shapes
    given, clocks = episodes, Synchronisation([] if settled or onboard else episodes)
    glitches = 0
    if not onboard:
        episodes, glitches = (prepare_settled(episodes), 0) if settled else prepare(clocks.episodes)
    inputs = np.vstack([episode.inputs for episode in episodes])
    if arc_lengths is None and arm and not actuator and tip_alone(arm, episodes, settled):
        capture = Capture(arm.marker_arc_lengths[-1:], arm.marker_offsets[-1:])
    else:
        capture = marker_capture(arc_lengths, episodes[0].markers.shape[1], arm)
    places = capture.arc_lengths
    measured = not settled and inputs_are_measured(episodes)
    if arm is not None and method in _WITH_ARM:
        drawing = without_servos(arm) if measured else arm
        _check_parts(arm, actuator, sensors, episodes)
        calibrated = partial(calibrate_rod, drawing, actuator, sensors, capture, settled=settled)

        def first_model(episode: Episode) -> BackboneModel:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the fit proper gives them
                first = calibrated(
                    prepare([episode])[0],
                    adjust=True,
                    learn=False,
                    progress=part_of(progress, 0, 0),
                )[0]
            return first.whole(first.model)

        dropped = not actuator and clocks.contest(partial(rough_model, drawing, capture))
        if clocks.refine(first_model) or dropped:
            episodes, glitches = prepare(clocks.episodes)
        rod, before = (
            (onboard.rod, onboard.before)
            if onboard
            else calibrated(
                episodes,
                adjust=calibrate,
                learn=learn,
                progress=part_of(progress, 0, 0.8),
                join=True,
            )
        )
        check_held_out(rod.model, episodes)
        check_calibrated(rod.arm, drawing)
        model = with_koopman_terms(rod, before, method == "pi-edmdc", learn, rng, progress)
        if calibrate and not (settled or actuator):
            model.report["drawing_held_out_error"] = drawing_error(drawing, before.model, episodes)
        model = completed(model, rod, len(sensors), episodes, progress)
    elif settled:
        model = fit_settled(episodes, places, rng, progress)
        check_held_out(model, episodes)
    else:
        if method == "filter-bank":
            model = fit_from_data(episodes, places, rng, part_of(progress, 0, 0.85))
        else:
            progress("choosing delays and the penalty", 0.0)
            model = fit_by_edmd(episodes, places, method == "bilinear")
        check_held_out(model, episodes)
    needs_rod = actuator or sensors or payloads is not None or not (calibrate and learn)
    if default and method == "pi-edmdc" and not needs_rod:

        def from_data() -> BackboneModel:
            check_run(model, episodes)  # a rival must not hide what is wrong with the recording
            return fit_from_data(episodes, places, rng, part_of(progress, 0.95, 1))

        model = against_data_alone(model, episodes, from_data)
        if model.mechanics is None:
            method = "filter-bank"
    if not (settled or method in _WITH_ARM):
        progress("tuning the correction", 1.0 if arm and default else 0.85)
        model = with_thresholds(with_residuals(model, episodes), episodes)
    if not (settled or is_varied(episodes)):
        model.report["notes"] = [*model.report.get("notes", ()), _ONE_MOTION]
    carried = [sensor.name for sensor in model.sensors if sensor.name != ORIENTATIONS]
    if unseen := [f"without cameras, {text}" for text in blind_spots(model, carried)]:
        model.report["notes"] = [*model.report["notes"], *unseen]
    report = {
        **model.report,
        "seed": seed,
        "rows": len(inputs),
        "seconds": sum(episode.duration for episode in episodes),
        "episodes": len(episodes),
        "glitches": glitches,
        "recorded_range": [inputs.min(axis=0).tolist(), inputs.max(axis=0).tolist()],
    }
    described = arm if method in _WITH_ARM and not actuator else None
    if measured and (servo := fit_servo(episodes, model.time_step, described)):
        report["servo"] = part_to_dict(servo, Actuator)
    model = replace(model, report=report)
    model = judged(model, clocks, episodes if settled else given, episodes)
    return onboard.finished(model) if onboard else model


def _check_parts(
    arm: Arm, actuator: Actuator | None, sensors: Sequence[Sensor], episodes: Sequence[Episode]
) -> None:
    needed = episodes[0].inputs.shape[1], arm.input_count
    if actuator and (actuator.input_size, actuator.output_size) != needed:
        raise InputError(
            f"the actuator turns {actuator.input_size} inputs into {actuator.output_size}, but the"
            f" recordings have {needed[0]} inputs and the arm takes {needed[1]}"
        )
    recorded = {
        name
        for episode in episodes
        for name, series in episode.measurements.items()
        if np.isfinite(series.values).any()
    }
    for sensor in sensors:
        if sensor.name not in recorded:
            raise InputError(
                f"the recordings have no measurements of the sensor '{sensor.name}'; they have"
                f" {', '.join(sorted(recorded)) or 'only markers'}"
            )


def _method(given: str | None, arm: Arm | None, settled: bool) -> str:
    if given is None and settled:
        return "rod" if arm else "regression"
    method = given or ("filter-bank" if arm is None else "pi-edmdc")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if settled and method != "rod":
        raise InputError(f"{method} fits dynamics, which settled poses do not show")
    if method in _WITH_ARM and arm is None:
        raise InputError(f"{method} needs the arm's description as its known term; set --arm")
    return method
