"""The stages of a calibration."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration import stretches
from softbot_models.backbone.identification.calibration.ambiguities import (
    SERVO,
    aligned,
    lag_as_latency,
    turns_freely,
    with_shared_delay,
)
from softbot_models.backbone.identification.calibration.arm_parameters import BARE, Scope
from softbot_models.backbone.identification.calibration.descent import Prior, descended
from softbot_models.backbone.identification.calibration.hardware import (
    simplest,
    with_room_for_faults,
    with_usual_faults,
    without_absent_faults,
)
from softbot_models.backbone.identification.calibration.learnt_force import (
    LearntForce,
    cross_validate,
)
from softbot_models.backbone.identification.calibration.level import is_level
from softbot_models.backbone.identification.calibration.pruning import (
    CLEARLY_WORSE,
    pruned,
    shows_rate_limit,
)
from softbot_models.backbone.identification.calibration.shooting import (
    Resolution,
    Shooting,
    shapes_for,
    tendon_inputs,
    time_step_for,
)
from softbot_models.backbone.identification.calibration.unknowns import Setup, Unknowns, whole_drive
from softbot_models.backbone.identification.checks.held_out import is_varied
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.identification.least_squares import Fit
from softbot_models.backbone.identification.preparation import marker_noise, rms
from softbot_models.backbone.sensors import Markers, Sensor
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Rod, plain_arm

_SHORT = (40, 16)  # steps in a stretch, and stretches
_MIDDLE = (200, 4)  # likewise, for a brief calibration
_LONG = 500  # steps
_LEAD = 60  # steps
_EFFORT = 1.5e6  # steps of one Jacobian, times the rod's coordinates
_LEAST_NOISE = 2e-4  # of the length
_USUAL_NOISE = 1e-3  # of the length, which stands for that of other sensors if there are no markers
_EXPLAINED = 2.2  # times the noise on each axis: an error that is little more than that noise
_COARSE = 1e-3  # of the length, by which the fit's few shapes and long steps may be off
_FAULTS_EFFORT = 2.5  # times the effort, where the faults of hardware are fitted too
_FAULTS_STRETCHES = 6  # at least, for an effort of 1
_FINE = 0.005  # of the length: beside a greater error, that of the integrator's step is nothing
_ANCHOR = "tendons[0].angle_deg"  # is held, so that descents do not turn the base frame
_GAIN = 0.9  # of the held-out error, below which a learnt force is worth having
# The same for a free run. A force can stand in for a bend at rest or a stiffness, and so move the
# fitted base. A small gain is left to the learnt term, which comes after the calibration.
_GAIN_IN_MOTION = 2 / 3


class Calibration:
    """Least squares on the sensors' errors, with the description as the prior.

    Args:
        drawing: The arm as it was described.
        guess: Where to start.
        episodes: Prepared recordings, which give the range of inputs and the markers' noise. If
            they have no markers, the capture stays the guess's.
        settled: Whether their rows are poses at rest.
        adjust: Whether the arm and its actuator may change, and not only how they are seen.
        actuator: As it was described.
        sensors: Those beside the markers, as they were described.
        scope: What else to look for.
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
        scope: Scope = BARE,
    ) -> None:
        self._drawing, self.scope, arm = drawing, scope, plain_arm(guess.arm)
        inputs = np.vstack([episode.inputs for episode in episodes])
        inputs = tendon_inputs(whole_drive(actuator, guess.arm), inputs, None)
        self.resolution = Resolution(shapes_for(arm, inputs), time_step_for(arm))
        self._settled, self._rod = settled, Rod(arm, shapes=self.resolution.shapes)
        # One slow motion shows only the sum of all that makes the arm trail. A negative lag would
        # let damping, creep and servos grow beyond that sum, and spoil every quicker motion.
        self._one_motion = not (settled or is_varied(episodes))
        self._has_markers = any(np.isfinite(episode.markers).any() for episode in episodes)
        if self._one_motion:
            guess = guess._replace(capture=replace(guess.capture, lag=0.0))
        if scope.faults:
            drawing = with_room_for_faults(drawing)
            faulty = with_usual_faults(guess, episodes, scope.servo)
            guess = faulty if self._has_markers else faulty._replace(capture=guess.capture)
        self._force = LearntForce(self._rod, not settled)
        self._noise = (_LEAST_NOISE if self._has_markers else _USUAL_NOISE) * drawing.length
        if self._has_markers and not settled:
            self._noise = max(self._noise, marker_noise(episodes))
        markers = Markers(capture=guess.capture, noise_std=self._noise)
        self._unknowns_with = partial(
            Unknowns, drawing, guess.arm, markers, actuator, weights=self._force.size, scope=scope
        )
        self._described = tuple(sensors)
        self._unknowns = unknowns = self._unknowns_with(sensors)
        self._weights = unknowns.parts == "learnt"
        held = unknowns.among("damping", "sections[].damping", "drag", "capture.lag") & settled
        held |= self._weights | (unknowns.physical & (not adjust))
        held |= unknowns.among("capture", "markers") & (not self._has_markers)
        held |= unknowns.pinned | unknowns.departures | unknowns.shared_delay
        self._values, self._free = np.where(held, unknowns.nominal, 0.0), ~held
        self._least = unknowns.lower_bounds.copy()
        if self._one_motion:
            row = unknowns.among("capture.lag").argmax()
            lead = max(float(np.median(np.diff(e.times))) for e in episodes)  # of sampled inputs
            self._least[row] = min(unknowns.parameters[row].deviations(guess.capture.lag, -lead), 0)
        self._starts: dict[bytes, Array] = {}  # of stretches that were fitted before
        # Gravity and the masses are what a user knows, and the data cannot tell the forces' scale.
        self._doubted = unknowns.physical & ~unknowns.among("gravity", "sections[].mass")
        self._anchored = False  # whether _ANCHOR is held for that reason alone
        self._doubt = 1.0  # the factor on their priors' spreads
        self._fit: Fit  # the last stage's result
        self._stretches: Sequence[stretches.Stretch] = ()  # and what it was fitted on
        #: The standard deviation of the learnt weights' prior; None without a learnt force.
        self.force_spread: float | None = None

    @property
    def setup(self) -> Setup:
        """The calibrated arm, actuator and sensors."""
        return self._unknowns.setup(self._values)

    @property
    def arm(self) -> Arm:
        """The calibrated arm, without the faults that it turned out not to have."""
        setup = self.setup
        arm = replace(setup.arm, markers=setup.markers if setup.arm.markers else ())
        return simplest(arm, self._drawing) if self.scope.faults else arm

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
        """The markers' RMS error (m) in the last stage.

        Without markers, it is that of usual ones which are as far beyond their noise as the worst
        of the other sensors.
        """
        if self._has_markers:
            return self._noise * rms(self._fit.errors[0])
        squares = [np.nanmean(each**2) for each in self._fit.errors if np.isfinite(each).any()]
        return self._noise * math.sqrt(3 * max(squares))

    @property
    def excess(self) -> float:
        """The last stage's error over the greatest one that noise and a coarse rod explain."""
        return self.error / math.hypot(_EXPLAINED * self._noise, _COARSE * self._drawing.length)

    @property
    def departure(self) -> float:
        """The greatest change of the description, in standard deviations of its prior."""
        return float(np.abs(self._values[self._unknowns.physical & self._free]).max(initial=0))

    def with_sensors(self, sensors: Sequence[Sensor]) -> Calibration:
        """Return a copy that also has these sensors, whose values are about right already."""
        other = copy.copy(self)
        other._unknowns = self._unknowns_with((*self._described, *sensors))
        added = other._added
        for name, value in (
            ("_values", 0.0),
            ("_free", True),
            ("_least", other._unknowns.lower_bounds),
            ("_weights", False),
            ("_doubted", False),
        ):
            widened = np.full(len(added), value)
            widened[~added] = getattr(self, name)
            setattr(other, name, widened)
        other._free &= ~(other._unknowns.among("sensors[].latency") & added & self._settled)
        return other

    def start(self, episodes: Sequence[Episode], brief: bool = False) -> None:
        """Find rough values. Short stretches have no false minima, whatever the arm's frequency.

        Args:
            episodes: Prepared recordings.
            brief: Whether the values need only be good enough to compare rival explanations.
        """
        sensors, step = self._unknowns.sensors(self.setup), self.resolution.step
        if self._settled:
            poses, descents = (200, 4) if brief else (400, 8)
            self._stage(stretches.of_poses(episodes, sensors, poses, 25), descents)
        else:
            self._stage(stretches.of_motion(episodes, sensors, step, *_SHORT), 2 if brief else 6)
            self._starts = {}
            if brief:  # a free start can hide what a rival gets wrong in a short stretch
                self._stage(stretches.of_motion(episodes, sensors, step, *_MIDDLE), 2)

    def refine(self, episodes: Sequence[Episode], descents: int, effort: float = 1.0) -> None:
        """Improve the values on long stretches, which show frequency, damping and friction.

        Args:
            episodes: Prepared recordings.
            descents: Their greatest number. With 0, the errors are only linearised.
            effort: A factor on the number of steps.
        """
        values, least = int(self._free[~self._added].sum()) + 6, 3
        sensors = self._unknowns.sensors(self.setup)
        if self.scope.faults:
            effort /= 2 if self._free[self._weights].any() else 1  # they double a Jacobian's cost
            least, effort = int(_FAULTS_STRETCHES * effort), _FAULTS_EFFORT * effort
        steps = int(effort * _EFFORT / values / self._rod.size / self.resolution.substeps)
        if self._settled:
            chosen = stretches.of_poses(episodes, sensors, 2 * steps, 50)
        else:
            count, step = int(np.clip(steps // _LONG, least, 24)), self.resolution.step
            chosen = stretches.of_motion(episodes, sensors, step, _LONG, count, _LEAD)
        self._stage(stretches.thinned(chosen, sensors, 1 + len(self._described)), descents)

    def let_motors_differ(self) -> None:
        """Free each motor's own values. Until ``prune`` has tested them, a stage costs more."""
        self._free = self._free | (self._unknowns.departures & ~self._unknowns.pinned)

    def align(self) -> None:
        """Turn the base frame about its axis to where the values are nearest to the drawing's.

        Markers cannot tell such a turn, and a descent drifts along it. Another sensor may, and a
        learnt force does not turn. After ``prune`` one tendon's angle holds the frame, so the frame
        turns with every correction of that angle, and needs this again at the end.
        """
        if self.force_spread is None and self._turns_freely():
            self._values = aligned(self._unknowns, self._values, self._turning)

    def prune(self) -> None:
        """Give each optional group its nominal values, unless the last fit shows a need for it."""
        unknowns, shift = self._unknowns, self.setup.capture.shift
        step = None if self._settled else self.resolution.step
        self._values, self._free = pruned(unknowns, self._fit, shift, step, self._has_markers)
        self.settle_drive()
        if self._turns_freely():
            self._free[unknowns.among(_ANCHOR)], self._anchored = False, True
        fine = not self._settled and self.error < _FINE * self._drawing.length
        if self.setup.arm.friction and fine:  # slip makes the step's error first order
            self.resolution = self.resolution._replace(substeps=2)

    def settle_drive(self) -> None:
        """Decide what a descent cannot: whether motors have a rate limit, and their dead time."""
        unknowns, limit = self._unknowns, self._unknowns.among("motors[].max_rate")
        if self._free[limit].any() and not shows_rate_limit(unknowns, self._fit, self._has_markers):
            self._values = np.where(limit, unknowns.nominal, self._values)
            self._free = self._free & ~limit
        self._values = with_shared_delay(unknowns, self._values, self._has_markers)

    def without_false_lag(self) -> Calibration:
        """Return a copy with a short lag of the motors as latency, unless that is clearly worse.

        A little of what the rod lacks is enough to make up such a lag. The latency then falls by as
        much, even below zero, so the model follows the markers and trails the arm. Chi-square takes
        such lasting errors for evidence, so the last stage is repeated without the lag instead.
        """
        if (values := lag_as_latency(self._unknowns, self._values)) is None:
            return self
        other, among = copy.copy(self), self._unknowns.among
        other._values = values
        other._free = (self._free | among("capture.lag")) & ~among(*SERVO)
        try:
            other._stage(self._stretches, 2)
        except InputError:  # the arm cannot be simulated without the lag
            return self
        return other if other.error**2 < CLEARLY_WORSE * self.error**2 else self

    def learn(self, episodes: Sequence[Episode], held_out_error: Callable[[], float]) -> None:
        """Add a learnt force, if cross-validation finds one worth having, and a free run agrees.

        Args:
            episodes: Prepared recordings.
            held_out_error: Gives that of the present values, in m. Poses at rest have none.
        """
        if self._one_motion or self.error < _EXPLAINED * self._noise:  # nothing fades a force
            return
        before, self._free = (self._values, self._free, self._fit), self._free | self._weights
        self.refine(episodes, 0, effort=1.5)
        starts = len(self._fit.values) - len(self._values)
        spread, share = cross_validate(self._fit, np.pad(self._weights, (0, starts)))
        if share <= _GAIN:
            without = math.inf if self._settled else held_out_error()
            self.force_spread = spread
            self.refine(episodes, 5, effort=1.5)
            if self._settled or held_out_error() < _GAIN_IN_MOTION * without:
                return
        (self._values, self._free, self._fit), self.force_spread = before, None

    def left_out(self) -> Array:
        """Return the tip's errors (samples, 3) in m, in linearised fits that leave out a fold."""
        return self._noise * self._fit.left_out([self._fit.spreads])[0][0][:, -1]

    def summary(self) -> list[dict[str, Any]]:
        """Return each value beside the drawing's, and whether the data fixed it."""
        fit, own = self._fit, slice(self._unknowns.size)
        covariance = np.eye(len(fit.values))
        covariance[np.ix_(fit.free, fit.free)] = fit.covariance()
        rows = self._unknowns.summary(self._values, covariance[own, own])
        added = {self._unknowns.parameters[row].path for row in np.flatnonzero(self._added)}
        return without_absent_faults([r for r in rows if r["name"] not in added], self._drawing)

    def draws(self, count: int, rng: np.random.Generator) -> list[Setup]:
        """Return setups that are drawn from the last stage's posterior, taken as normal."""
        fit, own = self._fit, slice(self._unknowns.size)
        moves = np.zeros((count, len(fit.values)))
        root = np.linalg.cholesky(fit.covariance())
        moves[:, fit.free] = rng.normal(size=(count, len(root))) @ root.T
        drawn = np.maximum(self._values + moves[:, own], np.minimum(self._least, self._values))
        return [self._unknowns.setup(values) for values in drawn]

    @property
    def _added(self) -> Array:
        """Which values (size,) belong to the sensors of ``with_sensors``."""
        described = [f"sensors[{index}]" for index in range(len(self._described))]
        return (self._unknowns.parts == "sensors") & ~self._unknowns.among(*described)

    @property
    def _turning(self) -> Array:
        """Which values (size,) may change in a turn of the base frame."""
        return self._free | (self._unknowns.among(_ANCHOR) & self._anchored)

    def _turns_freely(self) -> bool:
        return not self._described and turns_freely(self._unknowns, self._values, self._turning)

    def _stage(self, chosen: Sequence[stretches.Stretch], descents: int) -> None:
        self._stretches = chosen
        shooting = Shooting(
            self._unknowns, self._force, chosen, self.resolution, self._settled, self._drawing
        )
        prior = Prior(
            np.where(self._weights, self.force_spread or 1.0, 1.0),
            self._least,
            self._doubted,
            self._doubt,
            widens=self.scope.faults and not self._one_motion,
            level=self.scope.faults and self._has_markers and is_level(self.setup),
        )
        self._fit, self._doubt, self._starts = descended(
            shooting, self._values, self._free, prior, self._starts, descents
        )
        self._values = self._fit.values[: self._unknowns.size].copy()
