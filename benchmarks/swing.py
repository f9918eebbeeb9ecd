"""A rod that swings under gravity, and the search for a solver's cheapest setting for it.

A solver is a module with a ``Setting``, whose last field is its steps in a second, and a function
``swing`` like this one's. This module is our own.
"""

import math
import time
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from softbot_models.rod import Rod, load_arm
from softbot_models.rod.integrator import Integrator

ARM = replace(load_arm(), damping=0, drag=0, tendons=())
TIMES = np.arange(1, 101) / 100  # s, at which the tips are compared
WITHIN = 0.5  # mm RMS at the tip
_STABLE = 20 * WITHIN
_RATES = np.round(10 * 1.1 ** np.arange(100)).astype(int).tolist()


class Setting(NamedTuple):
    """What trades our accuracy for our time. An infinite tolerance is one iteration a step."""

    shapes: int
    stages: int
    tolerance: float
    rate: int  # steps in a second


FAMILIES = list(product((2, 3, 4, 5), (2, 3, 4), (1e-6, np.inf)))


def swing(arm, setting):
    """Return a function that lets a straight rod go, and gives its tip (frames, 3) in m.

    Its arguments are the number of frames, and the steps from one frame to the next.
    """
    rod = Rod(arm, shapes=setting.shapes)
    integrator = Integrator(rod, 1 / setting.rate, setting.stages, setting.tolerance)
    tip = rod.stations([arm.length])

    def run(frames, steps):
        start, inputs = np.zeros(rod.layout.size), np.zeros((frames, 0))
        states = integrator.run(start, inputs, steps / setting.rate)
        return tip.positions(states[:, rod.layout.coordinates])[:, 0]

    return run


class Trial:
    """One solver at one setting. It gives a tip about every 10 ms, or after each longer step."""

    def __init__(self, solver, setting):
        self.setting, self._run = setting, solver.swing(ARM, setting)
        self._steps = max(1, setting.rate // len(TIMES))

    def run(self, duration=TIMES[-1]):
        """Return the solver's own tips. This is the work that is timed."""
        return self._run(math.ceil(duration * self.setting.rate / self._steps), self._steps)

    def resampled(self, tips):
        """Return a spline through those tips, at the TIMES that they cover."""
        times = np.arange(len(tips) + 1) * self._steps / self.setting.rate
        return CubicSpline(times, [(0, 0, ARM.length), *tips])(TIMES[times[-1] + 1e-9 > TIMES])

    def error(self, tips, true):
        """Return their RMS distance from the true tips at the TIMES, in mm."""
        if not np.isfinite(tips).all():
            return np.inf
        tips = self.resampled(tips)
        return 1e3 * np.sqrt(((tips - true[: len(tips)]) ** 2).sum(axis=1).mean())


def cheapest(solver, families, true):
    """Return the solver's quickest trial whose tips are within WITHIN of the true ones.

    In each family the step shrinks by 10 % at a time, until the run is accurate, or is slower than
    the best so far, or gains nothing from it.
    """
    best, least = None, np.inf
    for family in families:
        before = np.inf
        for rate in _RATES:
            trial = Trial(solver, solver.Setting(*family, rate))
            if trial.error(trial.run(0.03), true) > _STABLE:  # most long steps fail at once
                continue
            start, tips = time.process_time(), trial.run()
            seconds, off = time.process_time() - start, trial.error(tips, true)
            if off <= WITHIN and seconds < least:
                best, least = trial, seconds
            if off < _STABLE and (off <= WITHIN or seconds > least or off > 0.99 * before):
                break
            before = off if off < _STABLE else np.inf
    if best is None:
        raise ValueError(f"no setting of {solver.__name__} comes within {WITHIN} mm")
    return best
