"""PI-EDMDc for an arm: from its calibrated rod to a split Koopman model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.identification.calibration.procedure import Calibrated
from softbot_models.backbone.identification.held_out import (
    Progress,
    before_held_out,
    held_out_errors,
    second_moment,
)
from softbot_models.backbone.identification.preparation import rms
from softbot_models.backbone.identification.split.known_term import fit_known_term
from softbot_models.backbone.identification.split.learnt_term import LearntTerm
from softbot_models.backbone.identification.split.trials import (
    comes_to_rest,
    trial_inputs,
    with_range,
)
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

_PENALTIES = (10.0, 1.0, 0.1, 0.01, 1e-3)
_AS_GOOD = 1.05  # a cheaper setting within this factor of the best held-out error is taken
_GAIN = 0.93  # of the held-out error, below which the learnt term is worth having
_ROD_BETTER = 1.5  # factor of the held-out errors, from which the fit says so
_MAX_STEPS = 20_000  # of the recordings, that show which shapes the arm takes


class Terms(NamedTuple):
    """What a split model holds."""

    pairs: int  # of bending modes whose change of inertia counts
    spare_nodes: int
    implicit: bool
    substeps: int = 1


def fit_split(
    rod: Calibrated, learn: bool, rng: np.random.Generator, progress: Progress
) -> BackboneModel:
    """Return the split model of a calibrated rod, with its terms chosen by held-out free runs.

    Args:
        rod: The calibration, with and without the held-out data.
        learn: Whether to try a learnt term beyond the rod's.
        rng: Draws the collocation points and the trials.
        progress: Called with a stage's name and the fraction that is done.
    """
    progress("fitting the known term", 0.0)
    episodes, step = rod.episodes, rod.model.time_step
    recorded = _held_inputs(episodes, step)
    exact = rod.model.system
    assert exact.mechanics is not None
    shapes = exact.rest(recorded[:: len(recorded) // 200 + 1])[:, exact.layout.coordinates]

    def built(model: BackboneModel, terms: Terms) -> SplitDynamics:
        assert model.mechanics is not None
        own = model.mechanics.rod
        return SplitDynamics(
            *(own.arm, step, own.shapes, terms.substeps, own.learnt),
            passive=fit_known_term(own, shapes, terms.pairs, rng),
            spare_nodes=terms.spare_nodes,
            implicit=terms.implicit,
        )

    def score(system: SplitDynamics) -> Array:
        return held_out_errors(replace(rod.before, system=system), episodes)

    tried: list[tuple[float, Terms, SplitDynamics]] = []
    for terms in _candidates(exact.mechanics.arm):
        if tried and (terms.spare_nodes > 1 or tried[-1][0] < _AS_GOOD * rod.model.held_out_error):
            break
        system = built(rod.before, terms)
        if comes_to_rest(system, trial_inputs(system, recorded, rng)):
            tried.append((rms(score(system)), terms, system))
    if not tried:
        raise InputError("no Koopman model of the calibrated arm comes to rest; use --method rod")
    least = min(error for error, *_ in tried)
    error, terms, system = next(each for each in tried if each[0] <= _AS_GOOD * least)

    final, penalty = built(rod.model, terms), None
    trials = trial_inputs(final, recorded, rng)
    if learn and _GAIN * error > rod.model.held_out_error:
        progress("learning what the split misses", 0.3)
        term = LearntTerm(rod.before, system, before_held_out(episodes))
        errors = [rms(score(term.system(each))) for each in _PENALTIES]
        if min(errors) < _GAIN * error:
            best = _PENALTIES[int(np.argmax(np.array(errors) <= 1.02 * min(errors)))]
            learnt = LearntTerm(rod.model, final, episodes).system(best)
            if comes_to_rest(learnt, trials):
                system, final, penalty = term.system(best), learnt, best
    progress("finding the model's range", 0.9)
    final = with_range(final, trials, final.rollout(final.rest(recorded[:1])[0], recorded)[0])
    model = replace(rod.model, system=final, tip_covariance=second_moment(score(system)))
    return replace(model, report=_report(model, rod.model, final, penalty))


def _candidates(arm: Arm) -> Iterator[Terms]:
    """Yield settings, the cheapest first. The last three are resorts against limit cycles."""
    elastic, pairs = arm.motor_driven or arm.friction > 0, len(arm.sections) + 1
    for count in (pairs - 1, pairs, pairs + 1):
        yield Terms(count, 0, elastic)
    for substeps in (1, 2, 4):
        yield Terms(pairs + 1, 2, True, substeps)


def _held_inputs(episodes: Sequence[Episode], step: float) -> Array:
    """Return each step's inputs in the longest episode, up to a limit."""
    episode = max(episodes, key=lambda each: each.duration)
    steps = int(np.clip(episode.duration / step, 2, _MAX_STEPS))
    return grid_inputs(episode.times, episode.inputs, step, steps)


def _report(
    model: BackboneModel, rod: BackboneModel, system: SplitDynamics, penalty: float | None
) -> dict[str, object]:
    notes = list(rod.report["notes"])
    if model.held_out_error > _ROD_BETTER * rod.held_out_error:
        notes.append(
            "--method rod would serve this arm better, with steps that cost several times more"
        )
    varying, solved = system.passive.varying, "solved for" if system.implicit else "left out"
    terms = (
        f"{system.rod.size} modes, {varying} with changing inertia; tendons' stiffness {solved};"
        f" steps of {1e3 * system.time_step / system.substeps:g} ms"
    )
    return {
        **rod.report,
        "method": "pi-edmdc",
        "penalty": rod.report["penalty"] or penalty,
        "rod_held_out_error": rod.held_out_error,
        "terms": terms,
        "range": [system.max_bend, system.max_speed],
        "notes": notes,
    }
