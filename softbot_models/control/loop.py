"""The receding horizon: predict, improve the plan, and send its first command."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.common import Array
from softbot_models.control import energy_guard
from softbot_models.control.drive import Drive
from softbot_models.control.errors import OscillationError
from softbot_models.control.optimiser import Optimiser
from softbot_models.control.options import ControlOptions, limits_of
from softbot_models.control.oscillation import OscillationWatch
from softbot_models.control.plant import Plant

_HORIZON = (0.2, 0.6)  # s, the least and the greatest that is chosen
_LEAST_PERIODS = 5
_FRESH = 8  # periods for which a step response is used
_ENTRY = 0.03  # of the rate's limit, at which inputs from outside the limits come into them


class Loop:
    """One real-time iteration a period: the model itself predicts, and its step response corrects.

    Args:
        plant: The model, at the control period.
        options: Of the controller.
        last: (inputs,), the command that it starts from.
        rise_time: In s, of the arm's response.
        size: Of the arm, in m.
    """

    def __init__(
        self, plant: Plant, options: ControlOptions, last: Array, rise_time: float, size: float
    ) -> None:
        self.plant, self._limits = plant, limits_of(plant.model, options)
        period, lag, delay = plant.period, options.drive_lag, options.drive_delay
        seconds = options.horizon or float(np.clip(rise_time, *_HORIZON))
        self.horizon = max(round(seconds / period), _LEAST_PERIODS) + round((lag + delay) / period)
        self._drive = Drive(last, period, lag, delay, self.horizon, plant.spans)
        self._optimiser = Optimiser(plant, options, self._limits, self._drive.matrix, size)
        self.watch = OscillationWatch(period, size)
        self._plan, self.last, self._age = last[None], last, _FRESH
        self.energy = 0.0  # J, the greatest in the first half of the plan

    def step(
        self, state: Array, inputs: Array, periods: int, reference: Array, energy_limit: float
    ) -> Array:
        """Return the next command (inputs,), or raise a ControlError.

        Args:
            state: (n,), the model's.
            inputs: (inputs,), which act from now on.
            periods: Since the last command.
            reference: (horizon, tracked outputs) in m, for the end of each period.
            energy_limit: In J.
        """
        plant, drive, optimiser = self.plant, self._drive, self._optimiser
        plan, free = self._shifted(periods), drive.free_response(inputs, periods)
        acting = free + drive.matrix.dot(plan)
        states = plant.rollout(state, acting)
        self._age += periods
        if self._age >= _FRESH:
            optimiser.linearize(plant.step_response(state, acting[1], self.horizon))
            self._age = 0
        better = optimiser.improved(plan, self.last, plant.outputs(states[1:]), reference)
        (low, high, rate), last = self._limits, self.last
        least = np.maximum(np.minimum(low, plan[0]), last - rate * plant.period)
        most = np.minimum(np.maximum(high, plan[0]), last + rate * plant.period)
        command = np.minimum(np.maximum(better[0], least), most)
        if energy_limit < math.inf and plant.model.energy:
            share = self._safe_share(states, acting, free, command, energy_limit)
            if share < 1:
                command, better = last + share * (command - last), last + share * (better - last)
        better[0] = command
        if self.watch.oscillates(better, optimiser.gain):
            raise OscillationError(
                "the loop oscillates; the drive may lag more than drive_lag and drive_delay say,"
                " or the model may not fit the arm. A greater move_weight calms it"
            )
        drive.send(command, free[1] + drive.matrix[1, 0] * command)
        self._plan, self.last = better, command
        return command

    def _shifted(self, periods: int) -> Array:
        """Return the last plan from now on. It ends in held inputs, which go into the limits."""
        low, high, rate = self._limits
        kept = self._plan[min(periods, len(self._plan) - 1) :]
        if periods > 1:  # the drive has kept the last command, and may not jump to the plan
            kept = kept + np.outer(
                np.linspace(1, 0, len(kept)),
                self.last - self._plan[min(periods, len(self._plan)) - 1],
            )
        end, outside = kept[-1], np.minimum(np.maximum(kept[-1], low), high) - kept[-1]
        reach = np.outer(
            np.arange(1, self.horizon - len(kept) + 1), _ENTRY * rate * self.plant.period
        )
        return np.vstack([kept, end + np.minimum(np.maximum(outside, -reach), reach)])

    def _safe_share(
        self, states: Array, acting: Array, free: Array, command: Array, limit: float
    ) -> float:
        """Return the share of the command's change that is safe, and note the plan's energy."""
        plant, ahead = self.plant, self._drive.response
        effect = self._drive.matrix[: ahead + 1].sum(axis=1)[:, None]

        def after(share: float) -> tuple[Array, Array]:
            held = free[: ahead + 1] + effect * (self.last + share * (command - self.last))
            return (states[1] if ahead == 1 else plant.rollout(states[1], held[1:-1])[-1]), held[-1]

        def energy_at(share: float) -> float:
            return float(energy_guard.energies(plant, *(each[None] for each in after(share)))[0])

        row, (state, inputs) = (ahead + self.horizon) // 2, after(1.0)
        both = np.array([state, states[row]]), np.array([inputs, acting[row]])
        found = energy_guard.energies(plant, *both)
        self.energy = float(found.max())
        return energy_guard.allowed_share(float(found[0]), limit, energy_at)
