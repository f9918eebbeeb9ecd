"""A rod that swings under gravity, and the search for a solver's cheapest setting for it."""

import time
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from softbot_models.rod import Rod, load_arm
from softbot_models.rod.integrator import Integrator

ARM = replace(load_arm(), damping=0, drag=0, tendons=())
SAMPLES, SAMPLE_TIME = 100, 0.01
WITHIN = 0.5  # mm RMS at the tip
_STEPS = np.unique(np.round(1.1 ** np.arange(75)).astype(int)).tolist()


class Setting(NamedTuple):
    """What trades our accuracy for our time. An infinite tolerance is one iteration a step."""

    shapes: int
    stages: int
    tolerance: float
    steps: int  # in each SAMPLE_TIME


FAMILIES = list(product((2, 3, 4, 5), (2, 3), (1e-6, np.inf)))


def swing(arm, setting):
    """Return a function that gives the tip (samples, 3) in m, from a straight rod let go."""
    rod = Rod(arm, shapes=setting.shapes)
    integrator = Integrator(rod, SAMPLE_TIME / setting.steps, setting.stages, setting.tolerance)
    tip = rod.stations([arm.length])

    def run(samples):
        states = integrator.run(np.zeros(rod.layout.size), np.zeros((samples, 0)), SAMPLE_TIME)
        return tip.positions(states[:, rod.layout.q])[:, 0]

    return run


def error(tips, true):
    """Return the RMS distance in mm."""
    return 1e3 * np.sqrt(((tips - true[: len(tips)]) ** 2).sum(axis=1).mean())


def cheapest(solver, families, true):
    """Return the solver's quickest setting whose tips are within WITHIN of the true ones.

    In each family the step shrinks by 10 % at a time, until the run is accurate, or is slower than
    the best so far, or gains nothing from it.
    """
    best, least = None, np.inf
    for family in families:
        before = np.inf
        for steps in _STEPS:
            run = solver.swing(ARM, setting := solver.Setting(*family, steps))
            if not error(run(3), true) < 20 * WITHIN:  # most steps that are too long fail at once
                continue
            start, off = time.process_time(), error(run(SAMPLES), true)
            seconds = time.process_time() - start
            if off <= WITHIN and seconds < least:
                best, least = setting, seconds
            stable = off < 20 * WITHIN
            if stable and (off <= WITHIN or seconds > least or off > 0.99 * before):
                break
            before = off if stable else np.inf
    if best is None:
        raise ValueError(f"no setting of {solver.__name__} comes within {WITHIN} mm")
    return best
