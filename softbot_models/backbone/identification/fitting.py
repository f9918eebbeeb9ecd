"""From recordings to a model that is fit to save, or to the reason why there is none."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.estimation.ageing.drift import with_drift
from softbot_models.backbone.identification.calibration.procedure import calibrate as calibrate_rod
from softbot_models.backbone.identification.calibration.rivals import rough_model
from softbot_models.backbone.identification.clock_offset import Synchronisation
from softbot_models.backbone.identification.data_only.from_data import fit_from_data
from softbot_models.backbone.identification.data_only.from_edmd import fit_by_edmd
from softbot_models.backbone.identification.data_only.residuals import with_residuals
from softbot_models.backbone.identification.data_only.settled import fit_settled
from softbot_models.backbone.identification.data_rival import against_data_alone
from softbot_models.backbone.identification.disturbances import with_disturbances
from softbot_models.backbone.identification.final_run import check_run, check_stated_clock
from softbot_models.backbone.identification.first_guess import plain_guess
from softbot_models.backbone.identification.held_out import (
    Progress,
    held_out_errors,
    is_varied,
    tip_spread,
)
from softbot_models.backbone.identification.known_payload import (
    payload_of,
    with_least_payload,
    with_payloads,
)
from softbot_models.backbone.identification.learnt_term import with_learnt_term
from softbot_models.backbone.identification.onboard.procedure import calibrate_onboard
from softbot_models.backbone.identification.onboard.usable import has_only_sensors
from softbot_models.backbone.identification.preparation import (
    RECORD_INSTEAD,
    prepare,
    prepare_settled,
    rms,
)
from softbot_models.backbone.identification.sensor_choice import with_placed_sensors
from softbot_models.backbone.identification.sensor_matching import suited
from softbot_models.backbone.identification.servo import (
    fit_servo,
    inputs_are_measured,
    without_servos,
)
from softbot_models.backbone.identification.split import fit_split
from softbot_models.backbone.identification.stability import comes_to_rest
from softbot_models.backbone.identification.thresholds import with_thresholds
from softbot_models.backbone.io.parts import part_to_dict
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Sensor
from softbot_models.backbone.sensors.blind_spots import blind_spots
from softbot_models.common import Array, InputError, unknown
from softbot_models.recordings import Episode
from softbot_models.recordings.input_check import checked_inputs
from softbot_models.recordings.markers import check_length_unit
from softbot_models.recordings.streams import ORIENTATIONS
from softbot_models.rod import Arm
from softbot_models.rod.plausibility import check_calibrated, check_physics
from softbot_models.values import function, instance, integer, listed, vector

METHODS = ("pi-edmdc", "filter-bank", "linear", "bilinear", "rod")
_WITH_ARM = ("pi-edmdc", "rod")
_STAND_INS = 4  # for markers, if neither the recordings nor the arm file have any
_USELESS = 0.8  # of the tip's own spread: a model with this error explains nothing
_NEAR = 0.1  # of the length: a place of the tip that is this near a recorded one is covered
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
        capture, part = _capture(arc_lengths, count, arm), _part(progress, 0, 0.8)
        onboard = calibrate_onboard(
            arm, actuator, sensors, capture, episodes, adjust=calibrate, progress=part
        )
        episodes, learn = onboard.episodes, False  # stand-ins would only teach it the rod's shapes
    given, clocks = episodes, Synchronisation([] if settled or onboard else episodes)
    glitches = 0
    if not onboard:
        episodes, glitches = (prepare_settled(episodes), 0) if settled else prepare(clocks.episodes)
    inputs = np.vstack([episode.inputs for episode in episodes])
    if arc_lengths is None and arm and not actuator and _tip_alone(arm, episodes, settled):
        capture = Capture(arm.marker_arc_lengths[-1:], arm.marker_offsets[-1:])
    else:
        capture = _capture(arc_lengths, episodes[0].markers.shape[1], arm)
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
                    prepare([episode])[0], adjust=True, learn=False, progress=_part(progress, 0, 0)
                )[0]
            return first.whole(first.model)

        dropped = not actuator and clocks.contest(partial(rough_model, drawing, capture))
        if clocks.refine(first_model) or dropped:
            episodes, glitches = prepare(clocks.episodes)
        rod, before = (
            (onboard.rod, onboard.before)
            if onboard
            else calibrated(
                episodes, adjust=calibrate, learn=learn, progress=_part(progress, 0, 0.8), join=True
            )
        )
        check_held_out(model := rod.model, episodes)
        check_calibrated(rod.arm, drawing)
        earlier = before.model
        if method == "pi-edmdc":
            model, earlier = fit_split(rod, before, rng, _part(progress, 0.8, 0.9))
        if learn:
            progress("learning what the rod misses", 0.9)
            model = with_learnt_term(model, rod.episodes, earlier, before.episodes, rng)
        if calibrate and not (settled or actuator):
            model.report["drawing_held_out_error"] = _drawing_error(drawing, before.model, episodes)
        model = replace(model, sensors=rod.sensors)
        if own := rod.sensors[len(sensors) :]:
            found, model.report["sensor_errors"] = suited(model, own, rod.episodes)
            model = replace(model, sensors=(*rod.sensors[: len(sensors)], *found))
            rod = rod._replace(sensors=model.sensors)
        progress("tuning the correction", 0.95)
        model = rod.whole(with_thresholds(with_disturbances(model, rod.drifting), rod.drifting))
        model = replace(model, report={**model.report, **_coverage(model, episodes)})
    elif settled:
        model = fit_settled(episodes, places, rng, progress)
        check_held_out(model, episodes)
    else:
        if method == "filter-bank":
            model = fit_from_data(episodes, places, rng, _part(progress, 0, 0.85))
        else:
            progress("choosing delays and the penalty", 0.0)
            model = fit_by_edmd(episodes, places, method == "bilinear")
        check_held_out(model, episodes)
    needs_rod = actuator or sensors or payloads is not None or not (calibrate and learn)
    if default and method == "pi-edmdc" and not needs_rod:

        def from_data() -> BackboneModel:
            check_run(model, episodes)  # a rival must not hide what is wrong with the recording
            return fit_from_data(episodes, places, rng, _part(progress, 0.95, 1))

        model = against_data_alone(model, episodes, from_data)
        if model.arm is None:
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


def judged(
    model: BackboneModel,
    clocks: Synchronisation,
    given: Sequence[Episode],
    prepared: Sequence[Episode],
) -> BackboneModel:
    """Return the model to save, with its errors on the recordings as given, or refuse it."""
    finished = with_drift(with_placed_sensors(clocks.finished(model)))
    if any(finished.report.get("clock_offsets", ())):
        runs = {
            "synchronised_run": check_run(model, prepared),
            "final_run": check_stated_clock(finished, given),
        }
    else:
        runs = {"final_run": check_run(finished, given)}
        if model.report["glitches"]:
            check_run(model, prepared)  # large glitches add to both errors, and make them alike
    return replace(finished, report={**finished.report, **{k: v for k, v in runs.items() if v}})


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


def _drawing_error(drawing: Arm, calibrated: BackboneModel, episodes: Sequence[Episode]) -> float:
    """Return the held-out error (m) of the arm as it was described, in the calibrated frame."""
    assert calibrated.mechanics is not None
    inputs = np.percentile(np.vstack([episode.inputs for episode in episodes]), (0, 100), axis=0)
    episodes = with_least_payload(episodes)
    drawing = replace(drawing, payload=drawing.payload + payload_of(episodes[0]))
    sizes = calibrated.time_step, calibrated.mechanics.rod.shapes
    model = rod_model(drawing, calibrated.capture, inputs, np.eye(3), {}, *sizes)
    return rms(held_out_errors(model, episodes))


def _part(progress: Progress, start: float, end: float) -> Progress:
    return lambda stage, done: progress(stage, start + (end - start) * done)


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


def _tip_alone(arm: Arm, episodes: Sequence[Episode], settled: bool) -> bool:
    """Return whether the recordings have one of the description's several markers: its last.

    That one's static shapes must explain them better than any other's.
    """
    if episodes[0].markers.shape[1] != 1 or len(arm.markers) < 2:
        return False
    if episodes[0].inputs.shape[1] != arm.input_count:
        return False
    lightest = with_least_payload(episodes)
    loaded = replace(arm, payload=arm.payload + payload_of(lightest[0]))
    places = zip(arm.marker_arc_lengths[:, None], arm.marker_offsets[:, None], strict=True)
    errors = [plain_guess(loaded, lightest, Capture(*each), settled).error for each in places]
    return errors[-1] < min(errors[:-1])


def _capture(given: Sequence[float] | None, markers: int, arm: Arm | None) -> Capture:
    """Return where the markers sit: as given, or as the description has them, or evenly spaced."""
    described = arm is not None and len(arm.markers) == markers
    offsets = arm.marker_offsets if arm and described else np.zeros((markers, 3))
    if given is not None:
        return Capture(_arc_lengths(given, markers, arm), offsets)
    if arm and arm.markers and not described:
        raise InputError(
            f"the arm file lists {len(arm.markers)} markers, and the recording has {markers};"
            " give the recorded ones' places with --arc-lengths"
        )
    if arm is None:
        return Capture(np.empty(0), offsets)
    return Capture(arm.marker_arc_lengths if described else arm.even_arc_lengths(markers), offsets)


def _arc_lengths(given: Sequence[float], markers: int, arm: Arm | None) -> Array:
    places = np.array(vector("arc_lengths", given))
    if len(places) != markers:
        raise InputError(f"got {len(places)} arc lengths for the recording's {markers} markers")
    if places[0] < 0 or places[-1] <= 0 or np.any(np.diff(places) < 0):
        raise InputError("arc lengths must rise from the base to the tip, as the markers do")
    if arm and places[-1] > arm.length * (1 + 1e-9):
        raise InputError(
            f"the arc length {places[-1]:g} is beyond the arm's length of {arm.length:g} m"
        )
    return places


def check_held_out(model: BackboneModel, episodes: Sequence[Episode]) -> None:
    """Refuse a model whose held-out error is near the tip's motion, and warn of a poor one."""
    spread, error = tip_spread(episodes), model.held_out_error
    if not error < _USELESS * spread:
        raise InputError(
            f"the model diverges from held-out data: its tip is {1e3 * error:.3g} mm off, and the"
            f" tip only moves by {1e3 * spread:.3g} mm RMS. Check that inputs and markers belong"
            " together. " + RECORD_INSTEAD
        )
    if error > 0.2 * spread:
        warnings.warn(
            f"the held-out error is {100 * error / spread:.0f} % of the tip's motion; record for"
            " longer, and check the order of tendons and markers",
            stacklevel=3,
        )
    system, feedback = model.system, model.report.get("method") in ("linear", "bilinear")
    core = system.core if isinstance(system, ActuatedDynamics) else system
    if feedback and not comes_to_rest(LiftedDynamics.of(core), model.input_range):
        warnings.warn(
            "after violent inputs this model stays bounded but does not come to rest, so the "
            "predictor would need a reset",
            stacklevel=3,
        )


def _coverage(model: BackboneModel, episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return how much of each input's range, and of the tip's, the recordings cover."""
    inputs = np.vstack([episode.inputs for episode in episodes])
    least, most = model.input_range
    anywhere = np.random.default_rng(0).uniform(least, most, (300, len(most)))
    if model.motor_driven and model.arm and len(model.arm.tendons) == len(most):
        # Tendons that fight each other reach no further.
        anywhere -= anywhere.mean(axis=1, keepdims=True) - inputs.mean()
    visited = inputs[:: len(inputs) // 1000 + 1]
    possible, seen = (model.readout.tip(model.system.rest(u)) for u in (anywhere, visited))
    nearest = np.linalg.norm(possible[:, None] - seen, axis=-1).min(axis=1)
    return {
        "tension_coverage": (np.ptp(inputs.clip(least, most), axis=0) / (most - least)).tolist(),
        "workspace_coverage": float(np.mean(nearest < _NEAR * model.readout.arc_lengths[-1])),
    }
