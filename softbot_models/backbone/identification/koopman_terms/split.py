"""PI-EDMDc for an arm: from its calibrated rod to a split Koopman model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.passive_operator import PassiveOperator, mean_modes
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.identification.calibration.procedure import Calibrated
from softbot_models.backbone.identification.checks.held_out import held_out_errors, second_moment
from softbot_models.backbone.identification.koopman_terms.split_trials import (
    comes_to_rest,
    trial_inputs,
    with_range,
)
from softbot_models.backbone.identification.preparation import rms
from softbot_models.backbone.identification.progress import Progress
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.common import Array, InputError
from softbot_models.koopman import Monomials, fit_generator
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Rod

_AS_GOOD = 1.05  # a cheaper setting within this factor of the best held-out error is taken
_ROD_BETTER = 1.5  # factor of the held-out errors, from which the fit says so
_MAX_STEPS = 20_000  # of the recordings, that show which shapes the arm takes
_POINTS = 30  # for each coordinate
_SCATTER = 0.05  # rad by which each mode is moved from a shape that the arm takes


class SplitSettings(NamedTuple):
    """What a split model holds."""

    pairs: int  # of bending modes whose change of inertia counts
    spare_nodes: int
    implicit: bool
    substeps: int = 1


def fit_split(
    rod: Calibrated, before: Calibrated, rng: np.random.Generator, progress: Progress
) -> tuple[BackboneModel, BackboneModel]:
    """Return the split models of both calibrations, with the terms that held-out free runs choose.

    Args:
        rod: The calibration on all the data.
        before: The calibration without the held-out data.
        rng: Draws the collocation points and the trials.
        progress: Called with a stage's name and the fraction that is done.
    """
    progress("fitting the known term", 0.0)
    episodes, step = rod.episodes, rod.model.time_step
    recorded = _held_inputs(episodes, step)
    exact = rod.model.system
    assert exact.mechanics is not None
    shapes = exact.rest(recorded[:: len(recorded) // 200 + 1])[:, exact.layout.coordinates]

    def built(model: BackboneModel, terms: SplitSettings) -> SplitDynamics:
        assert model.mechanics is not None
        own = model.mechanics.rod
        return SplitDynamics(
            *(own.arm, step, own.shapes, terms.substeps, own.learnt),
            passive=fit_known_term(own, shapes, terms.pairs, rng),
            spare_nodes=terms.spare_nodes,
            implicit=terms.implicit,
        )

    def score(system: SplitDynamics) -> Array:
        return held_out_errors(replace(before.model, system=system), before.episodes)

    tried: list[tuple[float, SplitSettings, SplitDynamics]] = []
    for terms in _candidates(exact.mechanics.arm):
        if tried and (terms.spare_nodes > 1 or tried[-1][0] < _AS_GOOD * rod.model.held_out_error):
            break
        system = built(before.model, terms)
        if comes_to_rest(system, trial_inputs(system, recorded, rng)):
            tried.append((rms(score(system)), terms, system))
    if not tried:
        raise InputError("no Koopman model of the calibrated arm comes to rest; use --method rod")
    least = min(error for error, *_ in tried)
    _, terms, system = next(each for each in tried if each[0] <= _AS_GOOD * least)

    final = built(rod.model, terms)
    trials = trial_inputs(final, recorded, rng)
    progress("finding the model's range", 0.9)
    final = with_range(final, trials, final.rollout(final.rest(recorded[:1])[0], recorded)[0])
    model = replace(rod.model, system=final, tip_covariance=second_moment(score(system)))
    report = _report(model, rod.model, final)
    return replace(model, report=report), replace(before.model, system=system)


def _candidates(arm: Arm) -> Iterator[SplitSettings]:
    """Yield settings, the cheapest first. The last three are resorts against limit cycles."""
    elastic, pairs = arm.motor_driven or arm.friction > 0, len(arm.sections) + 1
    for count in (pairs - 1, pairs, pairs + 1):
        yield SplitSettings(count, 0, elastic)
    for substeps in (1, 2, 4):
        yield SplitSettings(pairs + 1, 2, True, substeps)


def _held_inputs(episodes: Sequence[Episode], step: float) -> Array:
    """Return each step's inputs in the longest episode, up to a limit."""
    episode = max(episodes, key=lambda each: each.duration)
    steps = int(np.clip(episode.duration / step, 2, _MAX_STEPS))
    return grid_inputs(episode.times, episode.inputs, step, steps)


def _report(model: BackboneModel, rod: BackboneModel, system: SplitDynamics) -> dict[str, object]:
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
        "rod_held_out_error": rod.held_out_error,
        "terms": terms,
        "range": [system.max_bend, system.max_speed],
        "notes": notes,
    }


def fit_known_term(
    rod: Rod, shapes: Array, pairs: int, rng: np.random.Generator
) -> PassiveOperator:
    """Fit L to the field a'' = modes' (weight(q) - K (q - q_rest) - D v + f) of the passive rod.

    Args:
        rod: The calibrated rod. Its tendons and its learnt force are left out.
        shapes: (samples, n), coordinates that the arm takes. They give its mean inertia.
        pairs: The number of pairs of bending modes whose inertia changes with the shape.
        rng: Scatters the collocation points.
    """
    size = rod.size
    bare = rod.varied(replace(rod.arm, friction=0.0))
    slack = np.full(rod.tendon_count, -1e3) / bare.tendons.drives[:, 2]
    chosen = shapes[rng.integers(len(shapes), size=_POINTS * size)]
    terms = [bare.terms(bare.layout.still(q, slack)) for q in chosen[:100]]
    modes, varying = mean_modes(rod, np.mean([each.mass for each in terms], axis=0), pairs)
    damping = modes.T @ terms[0].damping @ modes

    def field(states: Array, forces: Array) -> Array:
        amplitudes, rates = np.hsplit(states, 2)
        still = bare.layout.still(amplitudes @ modes.T, slack)
        static = np.array([bare.terms(state).force for state in still])
        return np.hstack([rates, static @ modes - rates @ damping.T + forces])

    unit = _SCATTER / np.sqrt(rod.length) / np.linalg.norm(modes, axis=0)
    scatter, rates, forces = unit * rng.normal(size=(3, *chosen.shape))
    states = np.hstack([np.linalg.solve(modes, chosen.T).T + scatter, rates])
    generator = fit_generator(field, Monomials.up_to(2 * size, 1), states, forces)
    # The damping and the port are exactly linear. What the fit has there beside them is scatter.
    generator[1 + size : -size, 1 + size :] = np.hstack([-damping, np.eye(size)])
    return PassiveOperator(modes, generator, varying)
