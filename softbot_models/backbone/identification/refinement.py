"""Refining the known term on the error of free runs.

A lightly damped arm turns a 0.2 % error of frequency, which no one-step fit notices, into 5 % of
its swing. Runs of the rod show that error, and like collocation points they cost no experiment.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.collocation import free_runs
from softbot_models.backbone.identification.descent import descend
from softbot_models.backbone.identification.known_term import KnownTerm
from softbot_models.backbone.identification.learnt_term import LearntTerm, Run
from softbot_models.backbone.identification.stability import comes_to_rest

_RUNS, _STEPS, _STRIDE = 40, 300, 3
_PENALTIES = (4e-6, 4e-4, 4e-2)  # of the length squared; the first that keeps the model stable


def refine(known: KnownTerm, rng: np.random.Generator) -> KnownTerm:
    """Return the known term with its whole step refined, or as it is if that is unstable."""
    arm = known.arm
    capture = Capture.ideal(arm.even_arc_lengths(2))
    tensions, points = free_runs(arm, known.time_step, _STEPS, _RUNS, capture.arc_lengths, rng)
    places = np.arange(0.0, _STEPS, _STRIDE)
    runs = [Run(u, places, y[::_STRIDE], places < 0) for u, y in zip(tensions, points, strict=True)]
    term = LearntTerm(known, known.model(capture), runs)
    term.scale = 0.004 * arm.length
    zeros, free = np.zeros(term.size), np.arange(term.size) < term.weights
    start = term.evaluate(zeros)
    for penalty, evaluations in zip(_PENALTIES, (3, 2, 1), strict=True) if start else ():
        prior = np.full(term.size, penalty * arm.length**2)
        assert start is not None
        system = term.system(
            descend(term.evaluate, zeros, start, prior, free, evaluations, 0.02)[0]
        )
        if comes_to_rest(system, arm.tension_range):
            return replace(known, whole=system)
    return known
