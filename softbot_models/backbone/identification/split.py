"""PI-EDMDc for an arm: from its calibrated rod to a split Koopman model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.passive_operator import PassiveOperator, mean_modes
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.identification import stretches
from softbot_models.backbone.identification.calibration.procedure import Calibrated
from softbot_models.backbone.identification.held_out import (
    Progress,
    before_held_out,
    held_out_errors,
    second_moment,
)
from softbot_models.backbone.identification.learnt_force import LearntForce, cross_validate
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.preparation import rms
from softbot_models.backbone.identification.split_trials import (
    comes_to_rest,
    trial_inputs,
    with_range,
)
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.backbone.sensors import Markers
from softbot_models.common import Array, InputError
from softbot_models.koopman import Monomials, fit_generator
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Rod

_STEPS, _LEAD = 1000, 300  # of a stretch, for the learnt force
_EFFORT = 4e6  # steps of its Jacobian, times the rod's coordinates
_SCALE = 2000.0  # of its finite differences, which must be far above the tolerance of a step
_CAUCHY = 4.0  # median errors at which a marker's weight is halved
_AS_GOOD = 1.05  # a cheaper setting within this factor of the best held-out error is taken
_GAIN = 0.93  # of the held-out error, below which the learnt force is worth having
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
    rod: Calibrated, before: Calibrated, learn: bool, rng: np.random.Generator, progress: Progress
) -> tuple[BackboneModel, BackboneModel]:
    """Return the split models of both calibrations, with the terms that held-out free runs choose.

    Args:
        rod: The calibration on all the data.
        before: The calibration without the held-out data.
        learn: Whether to try a learnt force beyond the rod's.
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
    error, terms, system = next(each for each in tried if each[0] <= _AS_GOOD * least)

    final, penalty = built(rod.model, terms), None
    trials = trial_inputs(final, recorded, rng)
    if learn and _GAIN * error > rod.model.held_out_error:
        progress("learning what the split misses", 0.3)
        tried_out, spread = with_learnt_force(
            system, before.model, before_held_out(before.episodes)
        )
        if rms(score(tried_out)) < _GAIN * error:
            learnt, spread = with_learnt_force(final, rod.model, episodes)
            if comes_to_rest(learnt, trials):
                system, final, penalty = tried_out, learnt, spread**-2
    progress("finding the model's range", 0.9)
    final = with_range(final, trials, final.rollout(final.rest(recorded[:1])[0], recorded)[0])
    model = replace(rod.model, system=final, tip_covariance=second_moment(score(system)))
    report = _report(model, rod.model, final, penalty)
    return replace(model, report=report), replace(before.model, system=system)


def with_learnt_force(
    system: SplitDynamics, model: BackboneModel, episodes: Sequence[Episode]
) -> tuple[SplitDynamics, float]:
    """Return the split with a further learnt force, and the spread of that force's prior.

    The force is the calibration's, fitted on the split's own free runs in one Gauss-Newton step.
    """
    force, readout = LearntForce(system.rod, True), system.readout(model.capture)
    markers, step = [Markers(capture=model.capture, noise_std=1e-6)], system.time_step
    count = int(np.clip(_EFFORT / force.size / system.rod.size / _STEPS, 2, 8))
    chosen = stretches.of_motion(episodes, markers, step, _STEPS, count, _LEAD)
    rests = system.rest(np.array([stretch.inputs[0] for stretch in chosen]))

    def with_force(weights: Array) -> SplitDynamics:
        forces = [each for each in (system.learnt, force.matrix(weights)) if each is not None]
        return replace(system, learnt=np.sum(forces, axis=0) if forces else None)

    def errors(weights: Array) -> Array:
        varied = with_force(weights)
        runs = [
            varied.rollout(varied.rest_near(rest, stretch.inputs[0]), stretch.inputs)[0]
            for rest, stretch in zip(rests, chosen, strict=True)
        ]
        return stretches.sensor_errors(markers, readout, chosen, runs, step)[0]

    none, every = np.zeros(force.size), np.ones(force.size, dtype=bool)
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        problem = Problem.differenced(errors, _SCALE, pool.map)
        fit = Fit(problem, none, every, none + 1, [Noise.of(errors(none), 1.0, _CAUCHY)])
        spread = cross_validate(fit, every)[0]
    return with_force(fit.newton_step(none + spread)), spread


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
