"""The stages of a calibration."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification import stretches
from softbot_models.backbone.identification.calibration.arm_parameters import (
    BARE,
    LEAST_FRICTION,
    Scope,
)
from softbot_models.backbone.identification.calibration.hardware import (
    simplest,
    with_room_for_faults,
    with_usual_faults,
    without_absent_faults,
)
from softbot_models.backbone.identification.calibration.level import SLOPE, is_level, with_slope
from softbot_models.backbone.identification.calibration.shooting import (
    Resolution,
    Shooting,
    shapes_for,
    tendon_inputs,
    time_step_for,
)
from softbot_models.backbone.identification.calibration.unknowns import Setup, Unknowns, whole_drive
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.identification.held_out import is_varied
from softbot_models.backbone.identification.learnt_force import LearntForce, cross_validate
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.preparation import marker_noise, rms
from softbot_models.backbone.sensors import LoadCells, Markers, Sensor
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.recordings.episode import Series
from softbot_models.rod import Arm, Rod, plain_arm

_SHORT = (40, 16)  # steps in a stretch, and stretches
_MIDDLE = (200, 4)  # likewise, for a brief calibration
_LONG = 500  # steps
_ADDED_SAMPLES = 500  # of each sensor that joins the markers, in all stretches
_LEAD = 60  # steps
_EFFORT = 1.5e6  # steps of one Jacobian, times the rod's coordinates
_EVIDENCE = (24.0, 8.0)  # in motion, whose errors are alike for long, and at rest
_LEAST_LAG = 0.05  # steps
_CAUCHY = (4.0, 10.0)  # median errors at which a weight is halved; poses have fewer glitches
_LEAST_NOISE = 2e-4  # of the length
_USUAL_NOISE = 1e-3  # of the length, which stands for that of other sensors if there are no markers
_EXPLAINED = 2.2  # times the noise on each axis: an error that is little more than that noise
_COARSE = 1e-3  # of the length, by which the fit's few shapes and long steps may be off
_FAULTS_EFFORT = 2.5  # times the effort, where the faults of hardware are fitted too
_FAULTS_STRETCHES = 6  # at least, for an effort of 1
_FAULTS_EVIDENCE = 8.0  # the plain arm has failed already, so a fault is likely beforehand
_TRIALS = 4  # of a descent, which together cost about half as much as its Jacobian
_LITTLE = 0.05  # of chi-square: after a descent that gains less, the next would gain nothing
_MAX_DOUBT = 4.0  # factor by which the priors of a rough drawing may widen
_FINE = 0.005  # of the length: beside a greater error, that of the integrator's step is nothing
_AT_BASE = 0.003  # of the length, by which the rod's own errors shift the base of a faulty arm
_LIMITED = 1.2  # factor by which the errors' squares must grow without a rate limit, to keep it
_QUICKEST = 0.01  # s. A shorter lag is no sign of a servo: fits of measured inputs find as much
_LATEST = 0.025  # s, a latency that cameras seldom exceed
_GAIN = 0.9  # of the held-out error, below which a learnt force is worth having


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
        self._shared_delay = unknowns.among("motors[].delay") & ~unknowns.departures
        held |= unknowns.pinned | unknowns.departures | self._shared_delay
        self._values, self._free = np.where(held, unknowns.nominal, 0.0), ~held
        self._least = unknowns.lower_bounds.copy()
        if self._one_motion:
            row = unknowns.among("capture.lag").argmax()
            lead = max(float(np.median(np.diff(e.times))) for e in episodes)  # of sampled inputs
            self._least[row] = min(unknowns.parameters[row].deviations(guess.capture.lag, -lead), 0)
        self._starts: dict[bytes, Array] = {}  # of stretches that were fitted before
        # Gravity and the masses are what a user knows, and the data cannot tell the forces' scale.
        self._doubted = unknowns.physical & ~unknowns.among("gravity", "sections[].mass")
        self._doubt = 1.0  # the factor on their priors' spreads
        self._fit: Fit  # the last stage's result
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
            ("_shared_delay", False),
        ):
            widened = np.full(len(added), value)
            widened[~added] = getattr(self, name)
            setattr(other, name, widened)
        other._free &= ~(other._unknowns.among("sensors[].latency") & added & self._settled)
        other._starts = dict(self._starts)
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
            self._starts.clear()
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
        self._stage(_thinned(chosen, sensors, 1 + len(self._described)), descents)

    def let_motors_differ(self) -> None:
        """Free each motor's own values. Until ``prune`` has tested them, a stage costs more."""
        self._free = self._free | (self._unknowns.departures & ~self._unknowns.pinned)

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
        # A linearisation cannot tell what a rate limit is worth.
        shared_limit = unknowns.among("motors[].max_rate") & ~unknowns.departures
        # No built arm is mounted squarely. If its tilt were dropped, a bent backbone and the
        # markers' offsets would stand in for it, and the backbone would lie beside the true one.
        tilt = unknowns.among("capture.turn", "gravity")
        tilt &= self.scope.faults or not self._has_markers
        tested = ~(shared_limit | tilt)
        groups = [np.pad(group & tested, starts) for group in unknowns.optional_groups()]
        nominal = np.pad(unknowns.nominal, starts)
        evidence = _FAULTS_EVIDENCE if self.scope.faults else _EVIDENCE[self._settled]
        # Those errors are alike throughout a recording, so chi-square takes them for evidence.
        near = math.hypot(*self.setup.capture.shift) < _AT_BASE * self._drawing.length
        unseen = np.pad(unknowns.among("capture.shift"), starts) & (near and self.scope.faults)
        needed = [np.inf if (group & unseen).any() else evidence for group in groups]
        self._values, self._free = (x[own] for x in self._fit.pruned(groups, nominal, needed))
        setup = self.setup
        negligible = {
            "friction": not unknowns.drawing.friction and setup.arm.friction < LEAST_FRICTION,
            "capture.lag": abs(setup.capture.lag) < _LEAST_LAG * self.resolution.step,
        }
        for rows in (unknowns.among(path) for path in negligible if negligible[path]):
            self._values[rows], self._free[rows] = unknowns.nominal[rows], False
        self.settle_drive()
        if self._turns_freely():
            self._free[unknowns.among("tendons[0].angle_deg")] = False  # keeps it aligned
        fine = not self._settled and self.error < _FINE * setup.arm.length
        if self.setup.arm.friction and fine:  # slip makes the step's error first order
            self.resolution = self.resolution._replace(substeps=2)

    def settle_drive(self) -> None:
        """Decide what a descent cannot: whether motors have a rate limit, and their dead time."""
        limit = self._unknowns.among("motors[].max_rate")
        if self._free[limit].any() and not self._shows_limit(limit):
            self._values = np.where(limit, self._unknowns.nominal, self._values)
            self._free = self._free & ~limit
        self._share_delay()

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
            if self._settled or held_out_error() < _GAIN * without:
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

    def _share_delay(self) -> None:
        """Split the markers' lag T between the cameras and the dead time of servos that state none.

        A dead time of all motors looks exactly like the cameras' latency. Where the inputs are
        commands there are both. The servos get max(T / 2, T - 25 ms, 0): equal shares halve the
        greatest possible error, but cameras are seldom later than that. Each other sensor's latency
        loses as much. Without markers, T is the least of those. Load cells are taken to be read
        with the inputs, so where there are any, the servos get all of their latency, up to T.
        """
        unknowns, setup = self._unknowns, self.setup
        stated = any(motor.delay for motor in unknowns.drawing.motors)
        pinned = unknowns.pinned[unknowns.among("motors[].delay")].any()
        late = unknowns.among("sensors[].latency", *["capture.lag"] * self._has_markers)
        if self._shared_delay.any() and late.any() and not (stated or pinned):
            delay, rows = self._shared_delay.argmax(), np.flatnonzero(late)
            lags = [setup.value(unknowns.parameters[row].path) for row in rows]
            before = self._values[delay] * unknowns.parameters[delay].spread
            whole = before + (setup.capture.lag if self._has_markers else min(lags))
            servo = max(motor.lag for motor in setup.arm.motors) > _QUICKEST
            cells = [each.latency for each in setup.sensors if isinstance(each, LoadCells)]
            dead = min(before + cells[0], whole) if cells else max(whole / 2, whole - _LATEST)
            change = servo * max(dead, 0.0) - before
            self._values[delay] += change / unknowns.parameters[delay].spread
            self._values[rows] -= [change / unknowns.parameters[row].spread for row in rows]

    def _shows_limit(self, limit: Array) -> bool:
        """Return whether the last stage is clearly worse with the drawing's values of ``limit``.

        A false limit spoils every quick motion, so the evidence must hold in plain squares too: a
        robust loss takes the few moments at which the arm outruns the limit for glitches.
        """
        fit = self._fit
        values = fit.values.copy()
        values[: len(limit)][limit] = self._unknowns.nominal[limit]
        both = fit.problem.errors(values), fit.errors
        loss, least_loss = (np.square(fit.weighed(errors)).sum() for errors in both)
        squares, least_squares = (
            sum(np.nansum(each**2) for each in (errors[:1] if self._has_markers else errors))
            for errors in both
        )
        return bool(loss > least_loss + _FAULTS_EVIDENCE and squares > _LIMITED * least_squares)

    def _turns_freely(self) -> bool:
        unknowns, setup = self._unknowns, self.setup
        turning = unknowns.among("tendons[].angle_deg", "capture.turn")
        change = unknowns.moved(self._values, setup, setup.turned(0.1)) - self._values
        pinned = np.abs(change[unknowns.pinned]).max(initial=0) > 1e-9
        return bool(self._free[turning].all()) and not (self._described or pinned)

    def _stage(self, chosen: Sequence[stretches.Stretch], descents: int) -> None:
        """Descend until little is gained, each time with one Jacobian and the noise found anew."""
        unknowns = self._unknowns
        shooting = Shooting(
            unknowns, self._force, chosen, self.resolution, self._settled, self._drawing
        )
        problem, extra = Problem(shooting.errors, shooting.jacobians), shooting.size - unknowns.size
        if level := self.scope.faults and self._has_markers and is_level(self.setup):
            problem = with_slope(problem, unknowns)
        keys = [_key(stretch) for stretch in chosen]
        blank = np.zeros(extra // len(keys))
        values = np.concatenate([self._values, *(self._starts.get(key, blank) for key in keys)])
        starts = np.arange(shooting.size) >= unknowns.size
        free = starts | np.pad(self._free, (0, extra))
        spreads = np.where(np.pad(self._weights, (0, extra)), self.force_spread or 1.0, 1.0)
        doubted = np.pad(self._doubted, (0, extra))
        least = np.pad(self._least, (0, extra), constant_values=-np.inf)
        shooting.remember(values)
        errors: Sequence[Array] = problem.errors(values)

        def linearised(moving: Array) -> Fit:
            noises = [Noise.of(each, 1.0, _CAUCHY[self._settled]) for each in errors]
            if level:
                noises[-1] = SLOPE
            return Fit(problem, values, moving, np.where(doubted, self._doubt, spreads), noises)

        if extra and set(keys) - set(self._starts):
            fit = linearised(starts).minimised(3, least, secant=True)
            values, errors = fit.values, fit.errors
        for _ in range(max(descents, 1)):
            self._fit = fit = linearised(free)
            if self.scope.faults and not self._one_motion and values[doubted & free].any():
                self._doubt = float(np.clip(fit.likeliest_spread(doubted), 1.0, _MAX_DOUBT))
                self._fit = fit = linearised(free)
            if descents:
                self._fit = fit.minimised(_TRIALS, least, secant=True)
            values, errors = self._fit.values, self._fit.errors
            if fit.chi_square - self._fit.chi_square < _LITTLE * fit.chi_square:
                break
        self._values = values[: unknowns.size].copy()
        self._starts.update(zip(keys, values[starts].reshape(len(keys), -1), strict=True))


def _thinned(
    chosen: Sequence[stretches.Stretch], sensors: Sequence[Sensor], first: int
) -> list[stretches.Stretch]:
    """Return the stretches with fewer samples of the sensors from ``first`` on, and only used ones.

    Their errors are alike for long, so all samples would cost much and tell no more.
    """
    thinned = [stretch._replace(measured=list(stretch.measured)) for stretch in chosen]
    for index, sensor in enumerate(sensors[first:], start=first):
        count = sum(len(stretch.measured[index].times) for stretch in chosen)
        for stretch in thinned:
            times, values = stretch.measured[index]
            kept = np.random.default_rng(0).random(len(times)) * count < _ADDED_SAMPLES
            if len(times):
                stretch.measured[index] = Series(times[kept], sensor.masked(values[kept]))
    return thinned


def _key(stretch: stretches.Stretch) -> bytes:
    """Return what tells a stretch from others: the first sample of the first sensor with any."""
    return next(values[:1].tobytes() for _, values in stretch.measured if len(values))
