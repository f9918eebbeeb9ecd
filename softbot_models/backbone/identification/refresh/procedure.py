"""From a fitted model and a short run to a model that is fit to save."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softbot_models.actuators import Actuator, Chain
from softbot_models.backbone.identification.alignment import (
    check_spread,
    in_moved_frame,
    marker_tolerance,
)
from softbot_models.backbone.identification.checks.final_run import FinalRun
from softbot_models.backbone.identification.checks.held_out import (
    held_out,
    is_varied,
    second_moment,
)
from softbot_models.backbone.identification.checks.verdict import check_held_out, judged
from softbot_models.backbone.identification.clock_offset import Synchronisation
from softbot_models.backbone.identification.data_only.residuals import with_residuals
from softbot_models.backbone.identification.data_only.settled import with_offset_errors
from softbot_models.backbone.identification.free_run import FreeRun
from softbot_models.backbone.identification.preparation import prepare, prepare_settled
from softbot_models.backbone.identification.progress import Progress
from softbot_models.backbone.identification.refresh.adjustment import Adjustment
from softbot_models.backbone.identification.refresh.parts import described_arm, without_correction
from softbot_models.backbone.identification.refresh.samples import fitted_samples
from softbot_models.backbone.identification.refresh.sensors import with_renewed_sensors
from softbot_models.backbone.identification.refresh.weights import with_new_weights
from softbot_models.backbone.identification.registration import best_frame
from softbot_models.backbone.identification.servo import fit_servo, inputs_are_measured
from softbot_models.backbone.identification.tuning.disturbances import with_disturbances
from softbot_models.backbone.identification.tuning.thresholds import with_thresholds
from softbot_models.backbone.io.parts import part_to_dict
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.recordings.input_check import checked_inputs
from softbot_models.recordings.markers import check_length_unit
from softbot_models.values import function, instance, integer, listed

_SHORTEST = 5.0  # s
_FAR_WORSE = 1.5  # times the distance by which the old model, if right, might miss a marker
_OF_THE_OLD_FIT = ("calibration", "notes", "clock_offsets", "synchronised_run", "final_run")
_ONE_MOTION = (
    "the run is slow or repeats one motion, so the learnt weights were left as they are, and the"
    " held-out error holds only for such motion; a script of softbot excite shows the others"
)
_NO_BETTER = "the old model fits this run at least as well, so it is kept as it is"


def refresh_model(
    model: BackboneModel,
    episodes: Sequence[Episode],
    seed: int = 0,
    progress: Progress = lambda stage, fraction: None,
) -> BackboneModel:
    """Bring a model up to date from a short run, or raise an InputError that says why not.

    The old model is the prior of the capture frame, the markers' offsets and latency, the zeros,
    the stiffness, the losses, the servo and the learnt weights. The run's other sensors are
    calibrated anew, and all else stays. If the result is no nearer to the run's markers and no
    sensor has changed, the old model is returned, with its id. ``report["refresh"]`` has the
    ``changes`` in words, and the old model's RMS error in m as ``error_before``.

    Args:
        model: Of the same arm, with the same inputs and markers.
        episodes: Recordings in which nothing touches the arm, with markers in m in any frame. They
            are poses at rest if the model is ``settled``. Of long ones, the end is used.
        seed: Of the random choices.
        progress: Called with a stage's name and the fraction that is done.
    """
    old = instance("model", model, BackboneModel)
    episodes, progress = listed("episodes", episodes, Episode), function("progress", progress)
    rng, settled = np.random.default_rng(integer("seed", seed)), old.settled
    bare = without_correction(old.with_payload(0.0))
    given = checked_inputs(episodes, settled)
    _check_recordings(bare, given)
    clocks = Synchronisation([] if settled else given)
    clocks.contest(partial(_registered, bare))
    clocks.match(partial(_registered, bare))
    episodes, glitches = (prepare_settled(given), 0) if settled else prepare(clocks.episodes)
    if (seconds := sum(episode.duration for episode in episodes)) < _SHORTEST and not settled:
        raise InputError(f"the run lasts {seconds:.3g} s, and a refresh needs {_SHORTEST:g} s")
    learn = settled or is_varied(episodes)
    new, changes = _adjusted(bare, fitted_samples(bare, episodes), learn, rng, progress)
    check_held_out(new, episodes)
    new, of_sensors = with_renewed_sensors(new, episodes)

    progress("tuning the correction", 0.85)
    if new.mechanics:
        new = with_disturbances(new, episodes)
    else:
        new = with_offset_errors(new) if settled else with_residuals(new, episodes)
    new = with_thresholds(new, episodes)
    report = {key: value for key, value in new.report.items() if key not in _OF_THE_OLD_FIT}
    report.update(glitches=glitches, notes=[_ONE_MOTION] * (not learn))
    if not settled and inputs_are_measured(episodes) and (servo := _servo(old, episodes)):
        report["servo"] = part_to_dict(servo, Actuator)
        changes += _servo_changes(old.servo, servo)
    new = judged(replace(new, report=report), clocks, episodes if settled else given, episodes)

    before, after = (_error(each, episodes) for each in (old, new))
    summary: dict[str, Any] = {
        "from": old.id,
        "rows": sum(len(episode.times) for episode in episodes),
        "seconds": seconds,
        "glitches": glitches,
        "error_before": before,
        "error_after": min(after, before),
        "changes": [*(changes if after < before else []), *of_sensors],
    }
    if not after < before:
        if of_sensors:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they were given above
                kept = with_renewed_sensors(old, episodes)[0]
            return replace(kept, report={**kept.report, "notes": [], "refresh": summary})
        report = {**old.report, "notes": [_NO_BETTER], "refresh": summary}
        return replace(old, report=report).with_id(old.id)
    return replace(new, report={**new.report, "refresh": summary})


def _check_recordings(model: BackboneModel, episodes: Sequence[Episode]) -> None:
    for episode in episodes:
        model.check_inputs(episode.inputs)
        if episode.markers.size:
            if (count := episode.markers.shape[1]) != model.marker_count:
                raise InputError(
                    f"the model has {model.marker_count} markers, and the recording {count}; choose"
                    " the same ones with --marker-names, or fit without --from"
                )
            check_length_unit(episode.markers, model.readout.length)


def _registered(model: BackboneModel, episode: Episode) -> BackboneModel:
    """Return the model in the frame that brings it nearest to an episode's markers."""
    predicted = model.predict(episode.times, episode.inputs, episode.marker_times)
    return in_moved_frame(model, best_frame(predicted, episode.markers))


def _adjusted(
    old: BackboneModel,
    episodes: Sequence[Episode],
    learn: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[BackboneModel, list[str]]:
    """Return the model that fits the samples, with its held-out error, and its changes in words."""
    measured = np.vstack([episode.markers for episode in episodes])
    if np.isfinite(measured[:, -1, 0]).sum() < 10:
        raise InputError("the last marker is hardly seen at the end of the recordings")
    seen = measured[np.isfinite(measured[..., 0])]
    tolerance = marker_tolerance(old, seen)
    check_spread(seen, tolerance / 2)
    adjustment, kept_back = Adjustment(old, episodes), np.concatenate(held_out(episodes))
    adjustment.find(~kept_back, lambda stage, done: progress(stage, 0.7 * done))
    tried = adjustment.model
    tried = with_new_weights(tried, episodes, ~kept_back, rng) if learn else tried
    covariance = second_moment((FreeRun(tried, episodes).markers() - measured)[kept_back, -1])
    if (error := np.sqrt(np.trace(covariance))) > _FAR_WORSE * tolerance:
        warnings.warn(
            f"the held-out error is {1e3 * error:.3g} mm, and was {1e3 * old.held_out_error:.3g} mm"
            " at the last fit. If nothing touched the arm, it has changed more than a refresh can"
            " follow: record for longer, and fit without --from",
            stacklevel=3,
        )
    # A few seconds cannot show that the model is better than a whole fit found it.
    covariance *= max(old.held_out_error / (error or 1.0), 1.0) ** 2

    progress("fitting on all the data", 0.7)
    adjustment.finish()
    adjusted = adjustment.model
    new = with_new_weights(adjusted, episodes, np.ones_like(kept_back), rng) if learn else adjusted
    weights = ["the learnt weights follow what these changes leave"] * (new is not adjusted)
    if new.mechanics and len((arm := described_arm(new)).markers) == new.marker_count:
        pairs = zip(arm.markers, new.capture.offsets, strict=True)
        markers = tuple(replace(marker, offset=tuple(offset)) for marker, offset in pairs)
        new = replace(new, arm=replace(arm, markers=markers))
    return replace(new, tip_covariance=covariance), adjustment.changes + weights


def _servo(old: BackboneModel, episodes: Sequence[Episode]) -> Chain | None:
    """Return the way from the commands to the inputs. A top speed that the run misses stays."""
    servo = fit_servo(episodes, old.time_step)
    if servo is None or old.servo is None:
        return servo
    loop: Any = servo.stages[0]
    known = vars(old.servo.stages[0])["max_rate"]
    rates = tuple(new or kept for new, kept in zip(loop.max_rate, known, strict=True))
    return Chain((replace(loop, max_rate=rates), *servo.stages[1:]))


def _servo_changes(old: Chain | None, new: Chain) -> list[str]:
    if old is None:
        return []
    loops = (vars(servo.stages[0]) for servo in (old, new))
    before, after = (1e3 * np.add(loop["delay"], loop["lag"]) for loop in loops)
    return [
        f"motor {i + 1} trails its command by {after[i]:.0f} ms, and did by {before[i]:.0f} ms"
        for i in np.flatnonzero(np.abs(after - before) > 0.1 * before + 2)
    ]


def _error(model: BackboneModel, episodes: Sequence[Episode]) -> float:
    run = FinalRun.of(model, episodes)
    assert run is not None  # the samples were seen while the inputs lasted
    return run.error
