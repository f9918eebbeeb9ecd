"""The learnt term: a force at the port for what the split still misses, shrunk towards none."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.identification.calibration import stretches
from softbot_models.backbone.identification.calibration.estimate import Noise
from softbot_models.backbone.identification.calibration.learnt_force import LearntForce
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.koopman.regression import ridge
from softbot_models.recordings import Episode

_STEPS, _LEAD = 1000, 300  # of a stretch
_EFFORT = 4e6  # steps of one Jacobian, times the rod's coordinates
_PROBE = 2e-3
_CAUCHY = 4.0  # median errors at which a marker's weight is halved


class LearntTerm:
    """Ridge regression of the markers' free-run errors on their sensitivities to the weights.

    Args:
        model: Gives the capture system.
        system: The split, with whatever force the calibration has learnt.
        episodes: What to learn from.
    """

    def __init__(
        self, model: BackboneModel, system: SplitDynamics, episodes: Sequence[Episode]
    ) -> None:
        self._system, self._force = system, LearntForce(system.rod, True)
        self._capture, self._readout = model.capture, system.readout(model.capture)
        count = int(np.clip(_EFFORT / self._force.size / system.rod.size / _STEPS, 2, 8))
        lag, step = model.capture.lag, model.time_step
        self._stretches = stretches.of_motion(episodes, lag, step, _STEPS, count, _LEAD)
        self._rests = system.rest(np.array([stretch.inputs[0] for stretch in self._stretches]))
        probes = _PROBE * np.eye(self._force.size + 1, self._force.size, -1)
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            here, *varied = pool.map(self._errors, probes)
        noise = Noise.of(here, 1e-6, 1, _CAUCHY)
        residuals, factors = noise.residuals(here)
        sensitivities = np.nan_to_num((np.array(varied) - here) * factors / _PROBE)
        self._features, self._targets = sensitivities.reshape(len(varied), -1), -residuals.ravel()

    def system(self, penalty: float) -> SplitDynamics:
        """Return the split with the learnt term, for a penalty on features of unit RMS."""
        return self._with(ridge(self._features, self._targets[None], penalty)[0])

    def _with(self, weights: Array) -> SplitDynamics:
        added, learnt = self._force.matrix(weights), self._system.learnt
        if added is not None:
            learnt = added if learnt is None else learnt + added
        return replace(self._system, learnt=learnt)

    def _errors(self, weights: Array) -> Array:
        system, errors = self._with(weights), []
        for rest, stretch in zip(self._rests, self._stretches, strict=True):
            states = system.rollout(system.rest_near(rest, stretch.inputs[0]), stretch.inputs)[0]
            places = np.maximum(stretch.times - self._capture.lag, 0) / system.time_step
            rows = np.minimum(places.astype(int), len(states) - 2)
            seen = self._readout.between(
                states[rows], states[rows + 1], (places - rows)[:, None], system.time_step
            )
            errors.append(self._readout.markers(seen, self._capture) - stretch.markers)
        return np.concatenate(errors)
