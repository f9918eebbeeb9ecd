"""The receding horizon: predict, improve the plan, and send its first command."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import toeplitz

from softbot_models.actuators import Servo
from softbot_models.common import Array
from softbot_models.control.drive import Drive
from softbot_models.control.energy_guard import EnergyGuard
from softbot_models.control.optimiser import Optimiser
from softbot_models.control.options import ControlOptions, limits_of
from softbot_models.control.plant import Plant

_HORIZON = (0.2, 0.6)  # s, the least and the greatest that is chosen
_LEAST_PERIODS = 5
_OUTGROWN = 1.25  # factor by which the horizon may be off that for the drive as it is learnt
_SMOOTHING = 3  # periods of a lag, at most, for which the changes of a command get cheaper
_FRESH = 10  # solves for which a step response is used, at least
_INTEGRAL_TIME = 0.7  # s
_MOST_INTEGRAL = 0.01  # of the arm's size
_SOFT_START = 0.3  # s in which the limit of the inputs' rate rises from 0
_ENTRY = 0.12  # of its range a second, at which an input from outside the limits comes into them


class Loop:
    """One real-time iteration a period: the model itself predicts, and its step response corrects.

    Args:
        plant: The model, at the control period.
        options: Of the controller.
        last: (inputs,), the command that it starts from.
        rise_time: In s, of the arm's response.
        size: Of the arm, in m.
        drive: From the commands to the model's inputs, as learnt so far.
        early: The share of a period for which a command acts before the next period.
    """

    def __init__(
        self,
        plant: Plant,
        options: ControlOptions,
        last: Array,
        rise_time: float,
        size: float,
        drive: Drive,
        early: float,
    ) -> None:
        self.plant, self.limits = plant, limits_of(plant.model, options)
        period, seconds = plant.period, options.horizon or float(np.clip(rise_time, *_HORIZON))
        self._arm_periods = max(round(seconds / period), _LEAST_PERIODS)
        self._drive, self._early = drive, early
        drive.restart(last)
        self._new_optimiser = partial(Optimiser, plant, options, self.limits, size=size)
        self._set_horizon()
        self.plan, self.last = last[None], last
        self.caution = 1.0  # factor of the cost of changing a command
        self._entry = period * np.minimum(_ENTRY * plant.spans, self.limits.rate / 2)
        self._running = 0.0  # s
        self._integral, self._most_integral = np.zeros(3), _MOST_INTEGRAL * size
        self.guard = EnergyGuard(plant, last) if plant.model.energy else None

    def integral(self, error: Array, seconds: float) -> Array | float:
        """Add the tip's error (3,) in m, and return by how much to aim the other way.

        A model with an arm needs none: its estimated forces last, and so leave no steady error.
        """
        if self.plant.model.mechanics:
            return 0.0
        self._integral += min(seconds / _INTEGRAL_TIME, 0.3) * error
        self._integral /= max(math.hypot(*self._integral) / self._most_integral, 1.0)
        return self._integral

    def step(
        self,
        state: Array,
        inputs: Array,
        periods: int,
        reference: Array,
        energy_limit: float,
        calm: float,
    ) -> Array:
        """Return the next command (inputs,), or raise a ControlError.

        Args:
            state: (n,), the model's.
            inputs: (inputs,), which act from now on.
            periods: Since the last command.
            reference: (horizon, tracked outputs) in m, for the end of each period.
            energy_limit: In J.
            calm: In m; corrections that move the tip by less are made slowly.
        """
        plant, drive, optimiser = self.plant, self._drive, self.optimiser
        drive.read(inputs, periods)
        plan = self._shifted(periods)
        acting = self._in_periods(drive.readings(plan))
        states = plant.rollout(state, acting)
        # Behind a slow drive, a correction meets the arm where the plan will have taken it.
        row = min(2 * (self.horizon - self._arm_periods), self.horizon - 2)
        self._refresh(states[row], acting[row + 1], energy_limit)
        (low, high, rate), last = self.limits, self.last
        self._running += periods * plant.period
        ramp = (self._running + plant.period * np.arange(self.horizon)) / _SOFT_START
        changes = np.outer(np.minimum(ramp, 1.0), rate * plant.period)
        # After a skipped period, catching up with the plan costs nothing.
        before, outputs = self.plan[min(periods, len(self.plan)) - 1], plant.outputs(states[1:])
        better = optimiser.improved(plan, before, changes, outputs, reference, calm)
        command = np.minimum(np.maximum(better[0], last - changes[0]), last + changes[0])
        if self.guard and energy_limit < math.inf:
            settling = 1 + math.ceil(round((drive.delay + 2 * drive.lag) / plant.period, 6))
            ahead = min(settling, self.horizon - 1)
            change, row = command - last, (ahead + self.horizon) // 2
            # A command that acts early is half absorbed by the next state, which hides its jolt.
            effect = partial(self._effect, states[0 if self._early else 1], ahead, change)
            share = self.guard.share(change, effect, (states[row], acting[row]), energy_limit)
            if share < 1:
                command, better = last + share * change, last + share * (better - last)
        entry = self._entry
        command = np.clip(command, np.minimum(low, last + entry), np.maximum(high, last - entry))
        better[0] = command
        drive.send(command)
        self.plan, self.last = better, command
        if not 1 / _OUTGROWN <= self._needed_horizon() / self.horizon <= _OUTGROWN:
            self._set_horizon()
        return command

    def _needed_horizon(self) -> int:
        drive, behind = self._drive, self.plant.behind
        seconds = drive.lag + drive.delay + float(behind.lag.mean() + behind.delay.mean())
        return self._arm_periods + round(seconds / self.plant.period)

    def _set_horizon(self) -> None:
        self.horizon, behind = self._needed_horizon(), self.plant.behind
        self.optimiser = self._new_optimiser(self.horizon)
        self._probing: Iterator[Array] | None = None
        self._runs: list[Array] = []
        self._age = 0
        servo = Servo((float(behind.delay.mean()),), (float(behind.lag.mean()),), (0.0,))
        impulse = servo.response(np.eye(self.horizon + 1, 1, -1), self.plant.period)[1:, 0]
        self._behind = toeplitz(impulse, 0 * impulse)  # from the model's inputs to what acts

    def _in_periods(self, readings: Array) -> Array:
        """Return the inputs that act in each period, given those at its start and its end."""
        return (1 - self._early) * readings[:-1] + self._early * readings[1:]

    def _refresh(self, state: Array, inputs: Array, energy_limit: float) -> None:
        """Work on the next step response, one run in each solve so that none comes late."""
        plant, count, first = self.plant, len(inputs) + 1, self._probing is None
        self._age += 1
        if self._probing is None or (self._age >= _FRESH - count and not self._runs):
            self._probing = plant.probed(state, inputs, self.horizon)
        elif not self._runs:
            return
        if first:
            self._runs = list(self._probing)
        if len(self._runs) < count:
            self._runs.append(next(self._probing))
            return
        step = self.guard.greatest_step(energy_limit) if self.guard else math.inf
        matrix = self._behind.dot(self._in_periods(self._drive.matrix(self.horizon)))
        # Late markers call for smaller changes. A lag smooths them too, but only one that the
        # readings confirm is relied on.
        late = max(plant.model.capture.lag, 0.0)
        lag = min(self._drive.lag, _SMOOTHING * plant.period)
        caution = self.caution * math.sqrt((plant.period + late) / (plant.period + lag))
        self.optimiser.linearize(plant.response_of(self._runs), matrix, step, caution)
        self._runs, self._age = [], 0

    def _shifted(self, periods: int) -> Array:
        """Return the last plan from now on. It ends in held inputs, which go into the limits."""
        low, high, _ = self.limits
        kept = self.plan[min(periods, len(self.plan) - 1) :][: self.horizon]
        end, outside = kept[-1], np.minimum(np.maximum(kept[-1], low), high) - kept[-1]
        reach = np.outer(np.arange(1, self.horizon - len(kept) + 1), self._entry)
        return np.vstack([kept, end + np.minimum(np.maximum(outside, -reach), reach)])

    def _effect(
        self, next_state: Array, ahead: int, change: Array, share: float
    ) -> tuple[Array, Array]:
        """Return the state and the inputs some periods after a share of a change of command."""
        commands = np.tile(self.last + share * change, (ahead + 1, 1))
        held = self._in_periods(self._drive.readings(commands))
        return self.plant.rollout(next_state, held[1:-1])[-1] if ahead > 1 else next_state, held[-1]
