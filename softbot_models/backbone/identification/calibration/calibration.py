"""The stages of a calibration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration import stretches
from softbot_models.backbone.identification.calibration.estimate import (
    Linearized,
    Noise,
    estimate,
    without_evidence,
)
from softbot_models.backbone.identification.calibration.learnt_force import LearntForce
from softbot_models.backbone.identification.calibration.resolution import (
    Resolution,
    shapes_for,
    time_step_for,
)
from softbot_models.backbone.identification.calibration.shooting import Shooting
from softbot_models.backbone.identification.calibration.summary import summary
from softbot_models.backbone.identification.calibration.unknowns import LEAST_FRICTION, Unknowns
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.identification.preparation import marker_noise, rms
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Rod

_SHORT = (40, 16)  # steps in a stretch, and stretches
_LONG = 500  # steps
_LEAD = 60  # steps
_EFFORT = 1.5e6  # steps of one Jacobian, times the rod's coordinates
_EVIDENCE = (24.0, 8.0)  # in motion, whose errors are alike for long, and at rest
_LEAST_LAG = 0.05  # steps
_CAUCHY = (4.0, 10.0)  # median errors at which a weight is halved; poses have fewer glitches
_LEAST_NOISE = 2e-4  # of the length
_FORCE_SPREADS = (1e-6, 0.01, 0.03, 0.1, 0.3, 1.0)  # the first stands for no learnt force
_GAIN = 0.9  # of the held-out error, below which a learnt force is worth having
_FOLDS = 20
# Groups that keep their nominal values unless the data clearly asks for others. Else they would
# soak up noise, and forces that the rod lacks.
_OPTIONAL = (
    ("marker_offset",),
    ("lag",),
    ("turn", "shift"),
    ("compression",),
    ("friction",),
    ("gravity",),
)


class Calibration:
    """Least squares on the markers' error, with the drawing as the prior.

    Args:
        drawing: The arm as it was described.
        guess: Where to start.
        episodes: Prepared recordings, which give the range of inputs and the markers' noise.
        settled: Whether their rows are poses at rest.
        adjust: Whether the description may change, and not only the capture system.
    """

    def __init__(
        self,
        drawing: Arm,
        guess: Guess,
        episodes: Sequence[Episode],
        settled: bool,
        adjust: bool = True,
    ) -> None:
        self.unknowns = unknowns = Unknowns(drawing, guess.arm, guess.capture)
        self._settled, self._remounted = settled, guess.arm.gravity != drawing.gravity
        shapes = shapes_for(guess.arm, np.vstack([episode.inputs for episode in episodes]))
        self.resolution = Resolution(shapes, time_step_for(guess.arm))
        self._rod = Rod(guess.arm, shapes=shapes)
        self._force = LearntForce(self._rod, not settled)
        self._noise = _LEAST_NOISE * drawing.length
        self._noise = max(self._noise, 0.0 if settled else marker_noise(episodes))
        held = unknowns.among("damping", "drag", "lag") & settled
        if not adjust:
            held |= unknowns.physical
        self._values = np.pad(np.where(held, unknowns.nominal(), 0.0), (0, self._force.size))
        self._free = np.pad(unknowns.applies & ~held, (0, self._force.size))
        self._force_spread = 1.0
        self._starts: dict[bytes, Array] = {}  # of stretches that were fitted before
        #: The last stage's result.
        self.fit: Linearized | None = None

    @property
    def arm(self) -> Arm:
        """The calibrated description."""
        return self.unknowns.arm(self._values)

    @property
    def capture(self) -> Capture:
        """The capture system that was found."""
        return self.unknowns.capture(self._values)

    @property
    def learnt(self) -> Array | None:
        """The learnt force, as a ``Rod`` takes it."""
        return self._force.matrix(self._values[self.unknowns.size :])

    @property
    def force_spread(self) -> float | None:
        """The standard deviation of the learnt weights' prior; None without a learnt force."""
        return None if self.learnt is None else self._force_spread

    @property
    def departure(self) -> float:
        """The greatest change of the description, in standard deviations of its prior."""
        return float(np.abs(self._values[: self.unknowns.size][self.unknowns.physical]).max())

    def start(self, episodes: Sequence[Episode]) -> None:
        """Find rough values. Short stretches have no false minima, whatever the arm's frequency."""
        if self._settled:
            self._stage(stretches.of_poses(episodes, 400, 25), 8, 8)
        else:
            lag, step = self.capture.lag, self.resolution.step
            self._stage(stretches.of_motion(episodes, lag, step, *_SHORT), 5, 5)
            self._starts.clear()

    def refine(self, episodes: Sequence[Episode], *evaluations: int, effort: float = 1.0) -> None:
        """Improve the values on long stretches, which show frequency, damping and friction."""
        values = int(self._free.sum()) + 6
        steps = int(effort * _EFFORT / values / self._rod.size / self.resolution.substeps)
        if self._settled:
            chosen = stretches.of_poses(episodes, 2 * steps, 50)
        else:
            count = int(np.clip(steps // _LONG, 3, 24))
            lag, step = self.capture.lag, self.resolution.step
            chosen = stretches.of_motion(episodes, lag, step, _LONG, count, _LEAD)
        self._stage(chosen, *evaluations)

    def align(self) -> None:
        """Turn the base frame about its axis to where the values are nearest to the drawing's.

        Markers cannot tell such a turn, and a descent drifts along it.
        """
        unknowns, own = self.unknowns, slice(self.unknowns.size)
        if self._free[own][unknowns.among("hole_angle", "turn")].all():
            best = minimize_scalar(
                lambda angle: np.square(unknowns.turned(self._values[own], angle)).sum(),
                bounds=(-1, 1),
                method="bounded",
            )
            self._values[own] = unknowns.turned(self._values[own], best.x)

    def prune(self) -> None:
        """Give each optional group its nominal values, unless the last fit shows a need for it."""
        assert self.fit is not None
        unknowns, fit = self.unknowns, self.fit
        spare = (0, len(fit.values) - unknowns.size)
        needed = {"friction": unknowns.drawing.friction > 0, "gravity": self._remounted}
        optional = [names for names in _OPTIONAL if not needed.get(names[0])]
        groups = [np.pad(unknowns.among(*names), spare) for names in optional]
        nominal = np.pad(unknowns.nominal(), spare)
        spreads, evidence = self._spreads(fit.values), _EVIDENCE[self._settled]
        values, free = without_evidence(fit, groups, nominal, spreads, evidence)
        self._values, self._free = values[: len(self._values)], free[: len(self._values)]
        negligible = {
            "friction": not unknowns.drawing.friction and self.arm.friction < LEAST_FRICTION,
            "lag": abs(self.capture.lag) < _LEAST_LAG * self.resolution.step,
        }
        rows = np.flatnonzero(unknowns.among(*(name for name in negligible if negligible[name])))
        self._values[rows], self._free[rows] = nominal[rows], False
        if self._free[: unknowns.size][unknowns.among("turn")].all():
            self._free[np.argmax(unknowns.among("hole_angle"))] = False  # keeps it aligned
        if self.arm.friction and not self._settled:  # slip makes the step's error first order
            self.resolution = self.resolution._replace(substeps=2)

    def learn(self, episodes: Sequence[Episode]) -> bool:
        """Add a learnt force if cross-validation finds one worth having, and return whether."""
        assert self.fit is not None
        if rms(self.fit.errors) < 2.2 * self._noise:
            return False
        before, weights = (
            (self._values, self._free.copy(), self.fit),
            slice(self.unknowns.size, None),
        )
        self._free[weights] = True
        self.refine(episodes, 1, effort=1.5)
        fit = self.fit
        priors = [self._spreads(fit.values, spread) for spread in _FORCE_SPREADS]
        scores = [fit.noise.residuals(e)[0].std() for e in fit.left_out(self._folds(), priors)]
        if min(scores) > _GAIN * scores[0]:
            self._values, self._free, self.fit = before
            return False
        self._force_spread = _FORCE_SPREADS[int(np.argmax(scores <= 1.02 * np.min(scores)))]
        self.refine(episodes, 5, 4, effort=1.5)
        return True

    def left_out(self) -> Array:
        """Return the tip's errors (samples, 3) in linearised fits that each leave out a fold."""
        assert self.fit is not None
        return self.fit.left_out(self._folds(), [self._spreads(self.fit.values)])[0][:, -1]

    def summary(self) -> list[dict[str, Any]]:
        """Return each value beside the drawing's, and whether the data fixed it."""
        assert self.fit is not None
        fit, result = self.fit, np.eye(len(self.fit.values))
        result[np.ix_(fit.free, fit.free)] = fit.covariance(self._spreads(fit.values))
        own = slice(self.unknowns.size)
        return summary(self.unknowns, self._values[own], result[own, own])

    def _folds(self) -> list[Array]:
        assert self.fit is not None
        count = len(self.fit.errors)
        return np.array_split(np.arange(count), count if count < 3 * _FOLDS else _FOLDS)

    def _spreads(self, values: Array, force: float | None = None) -> Array:
        spreads = np.ones(len(values))
        spreads[self.unknowns.size : len(self._values)] = force or self._force_spread
        return spreads

    def _stage(self, chosen: Sequence[stretches.Stretch], *evaluations: int) -> None:
        """Descend several times, and judge the noise anew before each."""
        problem = Shooting(self.unknowns, self._force, chosen, self.resolution, self._settled)
        keys = [stretch.markers[:1].tobytes() for stretch in chosen]
        blank = np.zeros((problem.size - problem.shared) // len(keys))
        values = np.concatenate([self._values, *(self._starts.get(key, blank) for key in keys)])
        starts = np.arange(problem.size) >= problem.shared
        free = starts | np.pad(self._free, (0, starts.sum()))
        least = np.full(problem.size, -np.inf)
        least[: self.unknowns.size] = self.unknowns.lower_bounds()
        rounds = [(starts, 3)] * bool(len(blank) and set(keys) - set(self._starts))
        for moving, count in rounds + [(free, count) for count in evaluations]:
            errors = problem.errors(values)
            block = int(np.clip(len(errors) // 30, 1, 40))
            noise = Noise.of(errors, self._noise, block, _CAUCHY[self._settled])
            self.fit = estimate(problem, values, moving, noise, count, self._spreads(values), least)
            values = self.fit.values
        self._values = values[: problem.shared]
        self._starts.update(zip(keys, values[starts].reshape(len(keys), -1), strict=True))
