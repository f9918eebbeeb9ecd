"""The tip controller as a plain class. Stamps are in ns."""

from __future__ import annotations

import math
from collections import deque
from contextlib import suppress
from functools import lru_cache
from statistics import median_low

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.estimation.lag import runs_ahead
from softbot_models.backbone.estimation.load import Load
from softbot_models.backbone.stream import checked_stamp
from softbot_models.common import Array
from softbot_models.control.drive import Drive
from softbot_models.control.drive_model import part_ahead, part_behind
from softbot_models.control.easing import easing_step
from softbot_models.control.errors import ControlError, OscillationError
from softbot_models.control.loop import Loop
from softbot_models.control.options import ControlOptions, limits_of
from softbot_models.control.oscillation import OscillationWatch
from softbot_models.control.plant import LEVER, Plant, can_turn_tip
from softbot_models.control.posture import Posture
from softbot_models.control.progress import IDLE, Progress, Scorer
from softbot_models.control.reference import Reference
from softbot_models.control.statics import Statics
from softbot_models.control.target import Target, TimedPath, checked_target
from softbot_models.control.way import WayFinder
from softbot_models.control.workspace import Workspace
from softbot_models.values import array, instance, number

_INTERVALS = 9  # between states; once all differ from the control period, their median becomes it
_COSTLY_STEPS = 2  # of the model in a period, if it integrates a rod or has a motor or a slow drive
_SLOW_DRIVE = 10  # steps of the model: a longer lag makes the plan long, and smooths quick commands
_EARLY = 0.4  # of a period, by which a state may come before its time
_MAX_SKIPPED = 5  # periods without a state, after which the plan is void
_LONGEST_PERIOD = 1.0  # s
_CALM = 0.003  # of the arm's size
_CALMER = 3.0  # times the cost of changing a command, each time that the loop rings
_MOST_CALMING = _CALMER**2
_FASTEST_PATH = 1.2  # m/s, unless max_speed is greater
_RAMP = 0.2  # s, at least, in which the reference speeds up


def shortest_period(model: BackboneModel) -> float:
    """Return the least time in s between two commands for this model."""
    lag = part_ahead(model, 0.0, 0.0).lag + part_behind(model.system).lag
    slow = lag.min() > _SLOW_DRIVE * model.time_step
    costly = model.motor_driven or slow or model.system.relative_cost > 1
    return (_COSTLY_STEPS if costly else 1) * model.time_step


class TipController:
    """Model-predictive control of the tip. docs/steer_the_tip.md gives the method.

    Positions are in m, in the frame of the model's shapes. One thread at a time may use it.

    Args:
        model: Any fitted model. The states must be of the same one.
        options: By default those of ``ControlOptions()``.
    """

    progress: Progress  # as of the last command
    _last: Array | None  # that command
    _target: Target | None
    _reference: Reference | None
    _loop: Loop | None  # None while it holds
    _drive: Drive | None  # as learnt; it outlasts a hold
    calming: float  # factor by which it has raised ``move_weight`` against ringing, until ``reset``
    _is_new: bool  # whether the reference has yet to take up the target

    def __init__(self, model: BackboneModel, options: ControlOptions | None = None) -> None:
        self.model = instance("model", model, BackboneModel)
        self.period = shortest_period(model)
        self._least_steps = round(self.period / model.time_step)
        middle = model.input_range.mean(axis=0)
        if model.motor_driven:
            middle = np.clip(0.0, *model.input_range)
        self._plant = lru_cache(maxsize=4)(Plant)  # building one can take many periods
        plant = self._plant(model, self._least_steps, False, 0.0, 0.0)
        rest = model.system.rest(middle[None])[0]
        self._rise_time = plant.rise_time(rest, middle)
        response = plant.step_response(rest, middle, round(1 / self.period) + 1)
        swing = np.linalg.norm(response[-1, :3] * plant.spans)
        self._size = model.readout.length or float(swing) + 1e-3
        self._workspace, self._posture = Workspace(model, middle), Posture()
        self.options = options or ControlOptions()
        self._intervals: deque[int] = deque(maxlen=_INTERVALS)
        self._stride = 1  # the control period, in shortest ones
        self.reset()
        self.go_to(model.readout.tip(rest))
        with suppress(ControlError):  # a first solve loads the compiled code, and would come late
            self.command(0, rest, middle, 1.0, 1.0)
        self.reset()

    @property
    def options(self) -> ControlOptions:
        """Setting ones that do not suit the model raises an InputError, and changes nothing."""
        return self._options

    @options.setter
    def options(self, options: ControlOptions) -> None:
        limits_of(self.model, instance("options", options, ControlOptions))
        if options != vars(self).get("_options"):
            self._options, self._way = options, WayFinder(self._workspace, self._size)
            self._loop, self._drive, self.calming = None, None, 1.0

    @property
    def can_hold_direction(self) -> bool:
        """Whether ``hold_direction`` has an effect, for which tendons must end at two places."""
        return can_turn_tip(self.model)

    @property
    def unstated_delay(self) -> float:
        """In s, by how much later the readings follow than the model or the options say."""
        return self._drive.unexpected_delay if self._drive else 0.0

    def go_to(self, position: Array, direction: Array | None = None) -> None:
        """Go to a position (3,), and with ``hold_direction`` point along a direction (3,).

        A position far out of reach raises an InputError, and the last target stays.
        """
        directions = None if direction is None else array("direction", direction, (3,))[None]
        self.follow(np.zeros(1), array("position", position, (3,))[None], directions)

    def follow(self, times: Array, positions: Array, directions: Array | None = None) -> None:
        """Follow a timed path. Its clock starts now, and waits at the first point for the tip.

        A path that goes far out of reach, or is far too fast, raises an InputError, and the last
        target stays.

        Args:
            times: (points,) in s, rising from 0 or later.
            positions: (points, 3).
            directions: (points, 3) of the tip's tangent, for ``hold_direction``.
        """
        target = checked_target(times, positions, directions)
        self._workspace.check(target)
        target.check_speed(max(_FASTEST_PATH, self._options.max_speed))
        self._target, self._is_new = target, True
        self.progress = self.progress._replace(finished=False, path_time=0.0, out_of_reach=0.0)

    def stop(self) -> None:
        """Brake, and keep the tip where it then is."""
        if self._reference and self._loop and not self._is_new:
            self._reference.brake()
            self._target = Target.of(self._reference.path.at(0.0))
            self._scorer = Scorer(self._target.positions[0])
        else:
            self._target, self._reference, self.progress = None, None, IDLE

    def reset(self) -> None:
        """Forget the commands and the target. The next call starts from the present inputs."""
        self._last = self._target = self._reference = None
        self._loop, self._is_new, self._stamp = None, False, 0
        self._scorer = Scorer(np.zeros(3))
        self._watch = OscillationWatch(self._rise_time, self._size)
        self.progress, self.calming = IDLE, 1.0

    def hold(self, inputs: Array) -> Array:
        """Pause, and return the last command; before the first, the present inputs (inputs,)."""
        if self._last is None:
            self._last = self.model.check_inputs(array("inputs", inputs, (None,)))
        self._loop = None
        return self._last.copy()

    def ease(
        self, state: Array, inputs: Array, touch: Load, goal: Array, speed: float
    ) -> Array | None:
        """Pause, and return the command of a period's ``easing_step``, or None if there is none."""
        last, options = self.hold(inputs), self._options
        plant = self._plant(self.model.for_state(state), self._least_steps, False, 0.0, 0.0)
        statics = Statics(plant, limits_of(self.model, options), options.pretension, self._size)
        if (change := easing_step(statics, state, last, touch, goal, speed)) is None:
            return None
        self._last = last + change
        return self._last.copy()

    def command(
        self,
        stamp: int,
        state: Array,
        inputs: Array,
        speed_scale: float = 1.0,
        energy_limit: float = math.inf,
        loaded: bool = False,
    ) -> Array:
        """Return the inputs (inputs,) to send, or raise a ControlError and pause as ``hold`` does.

        Without a target, they are those of ``hold``. It solves at most once a ``period``.

        Args:
            stamp: Of the state, in ns.
            state: (n,), the model's, as ``BackboneState.state`` or a ``Stream`` gives it.
            inputs: (inputs,), which act from the stamp on.
            speed_scale: From 0 to 1, the share of the full speed that is allowed.
            energy_limit: In J, of kinetic and free energy, that the arm is to stay under.
            loaded: Whether markers show an outside load, whose stored energy then counts in full.
        """
        state = array("state", state, (self.model.system.state_size,))
        inputs = array("inputs", inputs, (self.model.input_count,))
        speed_scale = number("speed_scale", speed_scale, least=0, most=1)
        if energy_limit != math.inf:
            energy_limit = number("energy_limit", energy_limit, least=0)
        late = (checked_stamp(stamp) - self._stamp) / 1e9 / self.period
        elapsed = math.floor(late + _EARLY)
        if self._loop and not elapsed:
            return self._loop.last.copy()
        # The periods keep to a grid, which drifts towards the stamps.
        self._stamp = stamp - round(0.95e9 * self.period * (late - elapsed) * bool(self._loop))
        if 0 < elapsed * self.period <= _LONGEST_PERIOD or self.model.settled:
            self._intervals.append(min(max(elapsed, 1), round(_LONGEST_PERIOD / self.period)))
            # A new period starts the plan anew, so states that are lost or bunched must not do it.
            fits = min(self._intervals) <= self._stride <= max(self._intervals)
            if not fits or len(self._intervals) < _INTERVALS:
                self._stride = median_low(self._intervals)
        if self._target is None:
            return self.hold(inputs)
        try:
            self._last = self._solve(state, inputs, elapsed, speed_scale, energy_limit, loaded)
        except ControlError:
            self._loop = None
            raise
        return self._last.copy()

    def _solve(
        self,
        state: Array,
        inputs: Array,
        elapsed: int,
        scale: float,
        energy_limit: float,
        loaded: bool,
    ) -> Array:
        loop, periods = self._running(state, inputs, elapsed)
        options, plant, reference = self._options, loop.plant, self._reference
        assert reference is not None and self._target is not None
        here, seconds = plant.outputs(state, False), periods * plant.period
        goal = self._target.positions[-1]
        if self._is_new:
            self._scorer, self._is_new = Scorer(goal), False
            reference.set_path(self._path(plant), options.tolerance)
        if reference.arrived:
            self._target = self._target.last()
        statics = Statics(plant, loop.limits, options.pretension, self._size)
        self._way.work(statics, reference, loop.last, self.progress.error, seconds)
        if not self.progress.finished:
            paced, guide = seconds * reference.pace, self._way.guide()
            loop.plan = loop.plan + self._posture.change(statics, loop.last, paced, guide)
        if loop.guard:
            loop.guard.untouched = not loaded
            scale = min(scale, loop.guard.pace(reference.pace, energy_limit))
        ahead = reference.advance(periods, options.max_speed, scale, loop.horizon)
        self.progress = self._scorer.update(reference, here[:3], seconds, options.tolerance)
        calm = _CALM * self._size * reference.arrived
        error = (here - reference.now)[:3]
        ahead = ahead - loop.integral(error * reference.arrived, seconds)
        loop.caution = self.calming
        command = loop.step(state, inputs, periods, ahead, energy_limit, calm)
        if self._watch.oscillates(loop.plan, loop.optimiser.gain, error, plant.period):
            self._calm_down()
        return command

    def _calm_down(self) -> None:
        if self.calming >= _MOST_CALMING:
            raise OscillationError(
                "the loop oscillates, although it has lowered its gains; the drive may lag more"
                " than the model or drive_lag and drive_delay say, or the model may not fit the"
                " arm. Fit it again"
            )
        self.calming *= _CALMER
        self._watch.give_time()

    def _running(self, state: Array, inputs: Array, elapsed: int) -> tuple[Loop, int]:
        """Return the loop and its periods since the last call. After a break it starts anew."""
        assert self._target is not None
        options, model, loop = self._options, self.model.for_state(state), self._loop
        steps = self._stride
        periods = max(round(elapsed / steps), 1)
        turning = options.hold_direction and self._target.has_directions and can_turn_tip(model)
        form = model, steps * self._least_steps, turning, options.drive_lag, options.drive_delay
        unbroken = elapsed > 0 and (periods <= _MAX_SKIPPED or model.settled)
        if loop and unbroken and loop.plant is self._plant(*form):
            return loop, periods
        plant, before = self._plant(*form), self._reference
        early = 1 - 1 / self._least_steps if steps == 1 else 0.0
        early = 0.5 if runs_ahead(model) else early  # the mean of a smooth signal
        if not self._drive or self._drive.period != plant.period:
            expected = part_ahead(model, options.drive_lag, options.drive_delay)
            self._drive = Drive(expected, plant.spans, plant.period)
        last, drive = self.hold(inputs), self._drive
        self._loop = loop = Loop(plant, options, last, self._rise_time, self._size, drive, early)
        here = plant.outputs(state, False)
        ramp = max(round(max(self._rise_time, _RAMP) / plant.period), 1)
        self._reference = Reference(
            here, plant.period, ramp, self._size, model.mechanics is not None
        )
        if before and not self._is_new:
            self._reference.resume(self._path(plant), before.clock)
        self._watch.pause()
        return loop, 1

    def _path(self, plant: Plant) -> TimedPath:
        assert self._target is not None
        return self._way.aim(self._target).path(LEVER * self._size * (plant.tracked > 3))
