"""PI-EDMDc for an arm: calibrate its description, take that as the known term, learn the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.procedure import calibrate
from softbot_models.backbone.identification.descent import descend
from softbot_models.backbone.identification.held_out import Progress, held_out
from softbot_models.backbone.identification.known_term import (
    KnownTerm,
    fit_known_term,
    time_step_for,
)
from softbot_models.backbone.identification.learnt_term import LearntTerm, Run
from softbot_models.backbone.identification.preparation import marker_noise, spread_over_motion
from softbot_models.backbone.identification.refinement import refine
from softbot_models.backbone.identification.stability import comes_to_rest
from softbot_models.backbone.lifted_dynamics import LiftedDynamics
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

_PENALTIES = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)  # of the length squared
_NOT_IDEAL = ("curvature", "friction", "compression")
_MAX_STEPS = 16_000  # for the learnt term
_PIECE = 2000  # steps of each run, when the recordings are longer than that


def fit_with_arm(
    episodes: Sequence[Episode],
    drawing: Arm,
    capture: Capture,
    rng: np.random.Generator,
    progress: Progress,
    adjust: bool = True,
    learn: bool = True,
) -> tuple[BackboneModel, KnownTerm]:
    """Fit a model to prepared episodes. Its settings and its error come from their last fifth."""
    half = lambda stage, done: progress(stage, 0.3 * done)  # noqa: E731
    rod = calibrate(drawing, episodes, capture, False, adjust, False, half, _NOT_IDEAL)
    calibration, episodes = rod.calibration, rod.episodes
    progress("fitting the known term", 0.3)
    known, model, term = _known(calibration, episodes, rng)
    values, penalty, errors = _choose_penalty(term, model, marker_noise(episodes), learn, progress)

    if penalty:
        progress("learning from all the data", 0.85)
        term.use_kept_back = True
        refined = _learn(term, values, penalty * drawing.length**2, 4)
        if comes_to_rest(term.system(refined), model.input_range):
            values = refined
    penalty = penalty if values[: term.weights].any() else None
    report = {**rod.model.report, "method": "pi-edmdc", "penalty": penalty}
    covariance = errors.T @ errors / len(errors)
    return (
        replace(
            model,
            system=LiftedDynamics.of(term.system(values)),
            tip_covariance=covariance,
            report=report,
        ),
        known,
    )


def _known(
    calibration: Calibration, episodes: Sequence[Episode], rng: np.random.Generator
) -> tuple[KnownTerm, BackboneModel, LearntTerm]:
    arm = calibration.arm
    known = fit_known_term(arm, time_step_for(arm), rng)
    if known.whole.spectral_radius >= 1:
        raise InputError(
            "the model diverges: the calibrated arm is undamped, or buckles under its own weight. "
            "Check the description's gravity and the markers' arc lengths, and record a few "
            "seconds in which a swing dies away"
        )
    known = refine(known, rng)
    model = known.model(calibration.capture)
    return known, model, LearntTerm(known, model, _runs(episodes, model))


def _runs(episodes: Sequence[Episode], model: BackboneModel) -> list[Run]:
    """Return whole episodes or, where they are too long or too many, pieces spread over them."""
    piece, runs = _PIECE * model.time_step, []
    cost = sum(max(e.duration / model.time_step, 200) for e in episodes)
    count = round(
        _MAX_STEPS / np.mean([np.clip(e.duration / model.time_step, 200, _PIECE) for e in episodes])
    )
    picks = spread_over_motion(episodes, count)
    picks[-1] = np.append(picks[-1], len(episodes[-1].times) - 1)  # some of what is kept back
    for episode, kept_back, rows in zip(episodes, held_out(episodes), picks, strict=True):
        first, last = episode.times[[0, -1]]
        spans = [(first, last)]
        if cost > _MAX_STEPS:
            tiles = np.unique((last - episode.times[rows]) // piece)[::-1]
            spans = [(max(first, last - (tile + 1) * piece), last - tile * piece) for tile in tiles]
        for span in spans:
            run = Run.of(episode, kept_back, model, span)
            if span[0] > first:  # it starts in motion, so its first seconds are not a fair test
                settled = ~run.kept_back | (
                    run.places > min(model.settling_time / model.time_step, _PIECE / 2)
                )
                run = Run(run.inputs, *(column[settled] for column in run[1:]))
            runs += [run] * bool(len(run.places))
    return runs


def _choose_penalty(
    term: LearntTerm, model: BackboneModel, noise: float, learn: bool, progress: Progress
) -> tuple[Array, float | None, Array]:
    """Return the values, the penalty and the held-out tip errors; no penalty means no learning."""
    assert model.arm is not None
    kept_back = np.concatenate([run.kept_back for run in term.runs])

    def score(values: Array) -> tuple[float, Array]:
        errors = term.errors(values)
        term.scale = 8 * max(float(np.nanmedian(np.linalg.norm(errors, axis=-1))), noise)
        tips = errors[kept_back, -1]
        tips = tips[np.isfinite(tips[:, 0])]
        if not len(tips):
            raise InputError(
                "the tip is not seen in the last fifth of the data, which tests the fit"
            )
        return float(np.sqrt((tips * tips).sum(axis=1).mean())), tips

    values = np.zeros(term.size)
    least, tips = score(values)
    best: tuple[Array, float | None, Array] = (values, None, tips)
    # The shorter the test, the more a gain on it may be luck.
    needed = 1 - min(0.5, 40 / kept_back.sum() + 0.03)
    for index, penalty in enumerate(_PENALTIES if learn else ()):
        progress("learning the unknown term", 0.6 + 0.15 * index / len(_PENALTIES))
        values = _learn(term, values, penalty * model.arm.length**2, 2)
        error, tips = score(values)
        if error < needed * least and comes_to_rest(term.system(values), model.input_range):
            best, least, needed = (values, penalty, tips), error, 0.98
        elif error > (least if best[1] else 1.3 * least):
            break
    return best


def _learn(term: LearntTerm, values: Array, penalty: float, evaluations: int) -> Array:
    here = term.evaluate(values)
    if here is None:
        return values
    prior = np.full(term.size, penalty)
    prior[term.weights :] = term.scale**2
    return descend(term.evaluate, values, here, prior, prior > 0, evaluations, 5e-3)[0]
