"""The stages of a calibration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification import stretches
from softbot_models.backbone.identification.calibration.arm_parameters import LEAST_FRICTION
from softbot_models.backbone.identification.calibration.shooting import (
    Resolution,
    Shooting,
    shapes_for,
    tendon_inputs,
    time_step_for,
)
from softbot_models.backbone.identification.calibration.unknowns import Setup, Unknowns
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.identification.learnt_force import LearntForce, cross_validate
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.preparation import marker_noise, rms
from softbot_models.backbone.sensors import Markers, Sensor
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
_GAIN = 0.9  # of the held-out error, below which a learnt force is worth having


class Calibration:
    """Least squares on the sensors' errors, with the description as the prior.

    Args:
        drawing: The arm as it was described.
        guess: Where to start.
        episodes: Prepared recordings, which give the range of inputs and the markers' noise.
        settled: Whether their rows are poses at rest.
        adjust: Whether the arm and its actuator may change, and not only how they are seen.
        actuator: As it was described.
        sensors: Those beside the markers, as they were described.
    """

    def __init__(
        self,
        drawing: Arm,
        guess: Guess,
        episodes: Sequence[Episode],
        settled: bool,
        adjust: bool = True,
        actuator: Actuator | None = None,
        sensors: Sequence[Sensor] = (),
    ) -> None:
        inputs = tendon_inputs(actuator, np.vstack([episode.inputs for episode in episodes]), None)
        self.resolution = Resolution(shapes_for(guess.arm, inputs), time_step_for(guess.arm))
        self._settled, self._rod = settled, Rod(guess.arm, shapes=self.resolution.shapes)
        self._force = LearntForce(self._rod, not settled)
        self._noise = max(_LEAST_NOISE * drawing.length, 0.0 if settled else marker_noise(episodes))
        markers = Markers(capture=guess.capture, noise_std=self._noise)
        unknowns = Unknowns(drawing, guess.arm, markers, actuator, sensors, self._force.size)
        self._unknowns, self._weights = unknowns, unknowns.parts == "learnt"
        held = unknowns.among("damping", "sections[].damping", "drag", "capture.lag") & settled
        held |= self._weights | (unknowns.physical & (not adjust))
        self._values, self._free = np.where(held, unknowns.nominal, 0.0), ~held
        self._starts: dict[bytes, Array] = {}  # of stretches that were fitted before
        self._fit: Fit  # the last stage's result
        #: The standard deviation of the learnt weights' prior; None without a learnt force.
        self.force_spread: float | None = None

    @property
    def setup(self) -> Setup:
        """The calibrated arm, actuator and sensors."""
        return self._unknowns.setup(self._values)

    @property
    def capture(self) -> Capture:
        """The capture system that was found."""
        return self._unknowns.capture(self.setup)

    @property
    def learnt(self) -> Array | None:
        """The learnt force, as a ``Rod`` takes it."""
        return self._force.matrix(self._values[self._weights])

    @property
    def error(self) -> float:
        """The markers' RMS error (m) in the last stage."""
        return self._noise * rms(self._fit.errors[0])

    @property
    def departure(self) -> float:
        """The greatest change of the description, in standard deviations of its prior."""
        return float(np.abs(self._values[self._unknowns.physical]).max())

    def start(self, episodes: Sequence[Episode]) -> None:
        """Find rough values. Short stretches have no false minima, whatever the arm's frequency."""
        sensors = self._unknowns.sensors(self.setup)
        if self._settled:
            self._stage(stretches.of_poses(episodes, sensors, 400, 25), 8, 8)
        else:
            self._stage(stretches.of_motion(episodes, sensors, self.resolution.step, *_SHORT), 5, 5)
            self._starts.clear()

    def refine(self, episodes: Sequence[Episode], *evaluations: int, effort: float = 1.0) -> None:
        """Improve the values on long stretches, which show frequency, damping and friction."""
        values, sensors = int(self._free.sum()) + 6, self._unknowns.sensors(self.setup)
        steps = int(effort * _EFFORT / values / self._rod.size / self.resolution.substeps)
        if self._settled:
            chosen = stretches.of_poses(episodes, sensors, 2 * steps, 50)
        else:
            count, step = int(np.clip(steps // _LONG, 3, 24)), self.resolution.step
            chosen = stretches.of_motion(episodes, sensors, step, _LONG, count, _LEAD)
        self._stage(chosen, *evaluations)

    def align(self) -> None:
        """Turn the base frame about its axis to where the values are nearest to the drawing's.

        Markers cannot tell such a turn, and a descent drifts along it. Another sensor may.
        """
        unknowns, setup = self._unknowns, self.setup

        def turned(angle: float) -> Array:
            return unknowns.moved(self._values, setup, setup.turned(angle))

        if self._turns_freely():
            best = minimize_scalar(
                lambda angle: np.square(turned(angle)).sum(), bounds=(-1, 1), method="bounded"
            )
            self._values = turned(best.x)

    def prune(self) -> None:
        """Give each optional group its nominal values, unless the last fit shows a need for it."""
        unknowns, own = self._unknowns, slice(self._unknowns.size)
        starts = (0, len(self._fit.values) - unknowns.size)
        groups = [np.pad(group, starts) for group in unknowns.optional_groups()]
        nominal, evidence = np.pad(unknowns.nominal, starts), _EVIDENCE[self._settled]
        self._values, self._free = (x[own] for x in self._fit.pruned(groups, nominal, evidence))
        setup = self.setup
        negligible = {
            "friction": not unknowns.drawing.friction and setup.arm.friction < LEAST_FRICTION,
            "capture.lag": abs(setup.capture.lag) < _LEAST_LAG * self.resolution.step,
        }
        for rows in (unknowns.among(path) for path in negligible if negligible[path]):
            self._values[rows], self._free[rows] = unknowns.nominal[rows], False
        if self._turns_freely():
            self._free[unknowns.among("tendons[0].angle_deg")] = False  # keeps it aligned
        if self.setup.arm.friction and not self._settled:  # slip makes the step's error first order
            self.resolution = self.resolution._replace(substeps=2)

    def learn(self, episodes: Sequence[Episode]) -> None:
        """Add a learnt force, if cross-validation finds one worth having."""
        if self.error < 2.2 * self._noise:
            return
        before, self._free = (self._values, self._free, self._fit), self._free | self._weights
        self.refine(episodes, 1, effort=1.5)
        starts = len(self._fit.values) - len(self._values)
        spread, share = cross_validate(self._fit, np.pad(self._weights, (0, starts)))
        if share > _GAIN:
            self._values, self._free, self._fit = before
        else:
            self.force_spread = spread
            self.refine(episodes, 5, 4, effort=1.5)

    def left_out(self) -> Array:
        """Return the tip's errors (samples, 3) in m, in linearised fits that leave out a fold."""
        return self._noise * self._fit.left_out([self._fit.spreads])[0][0][:, -1]

    def summary(self) -> list[dict[str, Any]]:
        """Return each value beside the drawing's, and whether the data fixed it."""
        fit, own = self._fit, slice(self._unknowns.size)
        covariance = np.eye(len(fit.values))
        covariance[np.ix_(fit.free, fit.free)] = fit.covariance()
        return self._unknowns.summary(self._values, covariance[own, own])

    def _turns_freely(self) -> bool:
        turning = self._unknowns.among("tendons[].angle_deg", "capture.turn")
        return bool(self._free[turning].all()) and not self.setup.sensors

    def _stage(self, chosen: Sequence[stretches.Stretch], *evaluations: int) -> None:
        """Descend several times, and estimate the noise anew before each."""
        unknowns = self._unknowns
        shooting = Shooting(unknowns, self._force, chosen, self.resolution, self._settled)
        problem, extra = Problem(shooting.errors, shooting.jacobians), shooting.size - unknowns.size
        keys = [stretch.measured[0].values[:1].tobytes() for stretch in chosen]
        blank = np.zeros(extra // len(keys))
        values = np.concatenate([self._values, *(self._starts.get(key, blank) for key in keys)])
        starts = np.arange(shooting.size) >= unknowns.size
        free = starts | np.pad(self._free, (0, extra))
        spreads = np.where(np.pad(self._weights, (0, extra)), self.force_spread or 1.0, 1.0)
        least = np.pad(unknowns.lower_bounds, (0, extra), constant_values=-np.inf)
        rounds = [(starts, 3)] * bool(extra and set(keys) - set(self._starts))
        errors: Sequence[Array] = problem.errors(values)
        for moving, count in rounds + [(free, count) for count in evaluations]:
            noises = [Noise.of(each, 1.0, _CAUCHY[self._settled]) for each in errors]
            self._fit = Fit(problem, values, moving, spreads, noises).minimised(count, least)
            values, errors = self._fit.values, self._fit.errors
        self._values = values[: unknowns.size].copy()
        self._starts.update(zip(keys, values[starts].reshape(len(keys), -1), strict=True))
