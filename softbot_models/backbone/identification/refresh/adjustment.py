"""Least squares on a whole model's free run, for its wear and its view together."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from softbot_models import differences
from softbot_models.backbone.identification.free_run import FreeRun
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.preparation import marker_noise
from softbot_models.backbone.identification.progress import Progress
from softbot_models.backbone.identification.refresh.view import View
from softbot_models.backbone.identification.refresh.wear import Wear
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.recordings import Episode

_DIFFERENCE = 0.05  # standard deviations. A smaller step would show only how friction sticks
#: Median errors at which a weight is halved. Rests set the median, and wide bends are no outliers.
OUTLIER = 10.0
_LEAST_NOISE = 5e-5  # m
_DESCENTS = 3
_TRIALS = 6  # of a descent
_LITTLE = 0.3  # of chi-square: after a descent that gains less, the next would gain little
_EVIDENCE = 8.0  # the rise of chi-square for three values, from which a change is believed


class Adjustment:
    """Minimises sum rho(|markers - model's|) + |values|^2. The values are the view's, then wear's.

    Args:
        model: The old one, ``without_correction``.
        episodes: Prepared recordings.
    """

    def __init__(self, model: BackboneModel, episodes: Sequence[Episode]) -> None:
        self._measured = np.vstack([episode.markers for episode in episodes])
        self._noise = max(0.0 if model.settled else marker_noise(episodes), _LEAST_NOISE)
        self._wear = wear = Wear(model)
        self._run = lru_cache(maxsize=2)(lambda own: FreeRun(wear.model(np.array(own)), episodes))
        unworn = np.zeros(len(wear.parameters))
        self._view = view = View(model, self._run(tuple(unworn)).markers(), self._measured)
        self._seen, self._worn = slice(len(view.groups)), slice(len(view.groups), None)
        self._groups = np.append(view.groups, [parameter.optional for parameter in wear.parameters])
        self._unchanged = np.append(view.unchanged, unworn)
        self._least = np.append(view.lower_bounds, wear.lower_bounds)
        self._values, self._free = 0 * self._unchanged, np.append(view.free, unworn == 0)
        self._slopes = np.zeros((*self._measured.shape, len(self._free)))  # the last Jacobian

    @property
    def model(self) -> BackboneModel:
        """The model with the values that were found last."""
        worn = self._wear.model(self._values[self._worn])
        return self._view.applied(worn, self._values[self._seen])

    @property
    def changes(self) -> list[str]:
        """How that model differs from the old one, in words."""
        seen, worn = self._values[self._seen], self._values[self._worn]
        return self._view.in_words(seen) + self._wear.in_words(worn)

    def find(self, rows: Array, progress: Progress) -> None:
        """Fit some samples (samples,), and keep only the changes that they clearly show.

        The usual changes are fitted first, and the others must explain what those leave. Else a
        slack tendon would pass in part for a bent backbone.
        """
        viewing = np.arange(len(self._free)) < self._seen.stop
        usual = viewing | np.isin(self._groups, self._wear.usual_groups)
        progress("finding the frame", 0.0)
        self._converge(rows, self._free & viewing)
        progress("finding what has changed", 0.1)
        self._converge(rows, self._free & usual)
        progress("finding what has changed", 0.5)
        self._linearise(self._free)
        groups = [self._groups == name for name in dict.fromkeys(self._groups)]
        values, self._free = self._fit(rows, self._free).pruned(groups, self._unchanged, _EVIDENCE)
        self._values = np.maximum(values, self._least)
        progress("refining what the data asks for", 0.8)
        self._descend(rows, self._free)

    def finish(self) -> None:
        """Improve the values that ``find`` has left free, on all samples."""
        self._converge(np.ones(len(self._measured), bool), self._free)

    def _errors(self, values: Array) -> Array:
        run = self._run(tuple(values[self._worn]))
        return self._view.markers(run, values[self._seen]) - self._measured

    def _converge(self, rows: Array, free: Array) -> None:
        for _ in range(_DESCENTS if free.any() else 0):
            self._linearise(free)
            if self._descend(rows, free) < _LITTLE:
                break

    def _linearise(self, free: Array) -> None:
        problem = Problem.differenced(self._errors, _DIFFERENCE / differences.STEP)
        self._slopes[..., free] = problem.jacobians(self._values, free)[0]

    def _fit(self, rows: Array, free: Array) -> Fit:
        """Return the fit at the present values, with the last Jacobian and the noise found anew."""
        problem = Problem(
            lambda values: [self._errors(values)[rows]],
            lambda values, moving: [self._slopes[rows][..., moving]],
        )
        noise = Noise.of(self._errors(self._values)[rows], self._noise, OUTLIER)
        return Fit(problem, self._values, free, np.ones(len(free)), [noise])

    def _descend(self, rows: Array, free: Array) -> float:
        """Improve the values, and return the share of chi-square that this gained."""
        if not free.any():
            return 0.0
        start = self._fit(rows, free)
        fit = start.minimised(_TRIALS, self._least, secant=True)
        self._values = fit.values
        return 1 - fit.chi_square / (start.chi_square or 1.0)
