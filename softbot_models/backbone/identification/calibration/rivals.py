"""A short calibration of one explanation of the recordings, and its score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.calibration.arm_parameters import Scope
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.first_guess import Guess, plain_guess
from softbot_models.backbone.identification.first_guess.poses import marker_spread
from softbot_models.backbone.identification.first_guess.reading import AS_GIVEN, Reading
from softbot_models.backbone.identification.known_payload import payload_of
from softbot_models.backbone.identification.preparation import prepare
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

_SECONDS = 60.0  # of motion, on which a model is scored
_POSES = 2000
_KEPT = 97  # percent of the distances. The rest may be glitches, and are clipped


class _Outcome(NamedTuple):
    misfit: float
    departure: float
    reading: Reading


class Rival:
    """An explanation of the recordings. It is calibrated when it is first asked for a result.

    Args:
        drawing: The arm as this explanation describes it, with the recordings' known payload.
        guess: Where its calibration starts. The direction of its gravity stays.
        episodes: Prepared recordings, as it reads them.
        settled: Whether their rows are poses at rest.
        reading: That gave those episodes. Its gains and zeros are fitted further.
    """

    def __init__(
        self,
        drawing: Arm,
        guess: Guess,
        episodes: Sequence[Episode],
        settled: bool,
        reading: Reading = AS_GIVEN,
    ) -> None:
        self.drawing, self.guess = drawing, guess
        self._episodes, self._settled, self._reading = episodes, settled, reading

    @property
    def misfit(self) -> float:
        """As the function ``misfit`` gives it; infinite if the arm cannot be simulated."""
        return self._outcome.misfit

    @property
    def departure(self) -> float:
        """The greatest change of the description, in standard deviations of its prior."""
        return self._outcome.departure

    @property
    def reading(self) -> Reading:
        """With the fitted gains and zeros."""
        return self._outcome.reading

    def calibrated(self) -> tuple[BackboneModel, Calibration]:
        """Return the model after the first stage of a calibration, and that calibration."""
        if not np.isfinite(self.guess.error):
            raise InputError("the described arm finds no rest under these inputs")
        gravity, known = self.guess.arm.gravity, payload_of(self._episodes[0])
        # Were gravity free, each rival would drift towards the best, and their scores would tie.
        fixed = (*self.drawing.fixed, *["gravity"] * any(gravity))
        drawing, guessed = (
            replace(arm, gravity=gravity, fixed=fixed, payload=max(arm.payload - known, 0.0))
            for arm in (self.drawing, self.guess.arm)
        )
        scope = Scope(zeros=self._reading.zeros, gains=self._reading.gains)
        guess = self.guess._replace(arm=guessed)
        calibration = Calibration(drawing, guess, self._episodes, self._settled, scope=scope)
        calibration.start(self._episodes, brief=True)
        arm = replace(calibration.arm, payload=calibration.arm.payload + known)
        shapes, step, _ = calibration.resolution
        parts = arm, calibration.capture, arm.input_range, np.eye(3)
        return rod_model(*parts, {}, step, shapes, settled=self._settled), calibration

    @cached_property
    def _outcome(self) -> _Outcome:
        given = self._reading
        try:
            model, calibration = self.calibrated()
        except InputError:
            return _Outcome(np.inf, np.inf, given)
        gain, zero = calibration.setup.gain, calibration.setup.zero
        score = misfit(model, [Reading(gain, zero).of(episode) for episode in self._episodes])
        fitted = replace(given, gain=gain * given.gain, zero=gain * given.zero + zero)
        return _Outcome(score, calibration.departure, fitted)


def misfit(model: BackboneModel, episodes: Sequence[Episode]) -> float:
    """Return a free run's RMS distance from the markers, over their spread; infinite if it fails.

    The samples depend on the markers' stamps alone, so every rival is scored on the same ones.
    """
    sizes = [len(e.marker_times) if model.settled else np.ptp(e.marker_times) for e in episodes]
    share = min((_POSES if model.settled else _SECONDS) / sum(sizes), 1.0)
    runs, seen = [], []
    for episode in episodes:
        stamps = episode.marker_times[: int(np.ceil(share * len(episode.marker_times)))]
        rows = slice(np.searchsorted(episode.times, stamps[-1]) + 2)
        seen.append(episode.markers[: len(stamps)])
        try:
            runs.append(
                model.predict(episode.times[rows], episode.inputs[rows], stamps, model.settled)
            )
        except InputError:
            return np.inf
    markers = np.concatenate(seen)
    distances = np.linalg.norm(np.concatenate(runs) - markers, axis=-1)
    distances = distances[np.isfinite(markers[..., 0])]
    if not (len(distances) and np.isfinite(distances).all()):
        return np.inf
    clipped = np.minimum(distances, np.percentile(distances, _KEPT))
    return float(np.sqrt(np.mean(clipped**2))) / marker_spread(markers)


def rough_model(drawing: Arm, capture: Capture, episode: Episode) -> BackboneModel:
    """Return a description after a short calibration on one recording of motion, as it was read."""
    episodes = prepare([episode])[0]
    loaded = replace(drawing, payload=drawing.payload + payload_of(episode))
    guess = plain_guess(loaded, episodes, capture, False)
    return Rival(loaded, guess, episodes, False).calibrated()[0]
