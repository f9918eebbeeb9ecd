"""The arm at rest near given inputs, in pieces of work that each fit into a control period."""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array
from softbot_models.control.errors import ControlError
from softbot_models.control.options import Limits
from softbot_models.control.plant import Plant
from softbot_models.control.qp import QuadraticProgramme

_PROBE = 0.1  # of the plant's probes
_OVERSTEP = 0.5  # of the arm's size: the miss that costs as much as a whole range beyond a limit
_DAMPING = 0.03  # of the arm's size: at first, the miss that costs as much as an input's range
_LEAST_GAIN = 1e-4  # of the cost, that a step must save for a search to go on


class Rest(NamedTuple):
    """A rest without friction or outside load, and those under a small step of each input."""

    inputs: Array  # (inputs,)
    states: Array  # (1 + inputs, n)
    outputs: Array  # (outputs,) of the plant
    gain: Array  # (outputs, inputs), for a step of each input by its range


class Statics:
    """Gauss-Newton steps on the inputs, within their limits and those of the tensions.

    Args:
        plant: Gives the model and its outputs.
        limits: Of the inputs.
        pretension: In N, the least tension.
        size: Of the arm, in m.
    """

    def __init__(self, plant: Plant, limits: Limits, pretension: float, size: float) -> None:
        self.plant, self.size, self.limits = plant, size, limits
        mechanics = plant.model.mechanics
        self.most = mechanics.arm.max_tensions if mechanics and plant.has_tensions else np.empty(0)
        self._least = np.full(len(self.most), pretension)

    def rest(self, inputs: Array) -> Rest:
        """Return the rest under inputs (inputs,), or raise a ControlError."""
        system, steps = self.plant.model.system, np.diag(_PROBE * self.plant.probes)
        states = system.rest(inputs + np.vstack([0 * inputs, steps]))
        if system.failed(states).any() or not np.isfinite(states).all():
            raise ControlError("the model finds no rest")
        outputs = self.plant.outputs(states)
        return Rest(inputs, states, outputs[0], self.gain(outputs))

    def gain(self, values: Array) -> Array:
        """Return the gain (..., inputs) of values (1 + inputs, ...) at the states of a ``Rest``."""
        shares = _PROBE * self.plant.probes / self.plant.spans
        return np.moveaxis(values[1:] - values[0], 0, -1) / shares

    def step(self, rest: Rest, move: Array, tensions: Array, damping: float, room: float) -> Array:
        """Return the change (inputs,) that minimises |J du - move|^2 + |damping du / range|^2.

        Args:
            rest: Gives the gain J, and the inputs to change.
            move: (tracked outputs,) in m.
            tensions: (tendons,) in N before the change; empty unless the plant has them.
            damping: In m.
            room: The share of its range that an input keeps from its limits, or comes no nearer.
        """
        (low, high, _), spans = self.limits, self.plant.spans
        gain, pulls = rest.gain[: len(move)], rest.gain[self.plant.tracked :] / self.most[:, None]
        count, tendons = len(spans), len(self.most)
        hessian = np.diag([damping**2] * count + [(_OVERSTEP * self.size) ** 2] * tendons)
        hessian[:count, :count] += gain.T.dot(gain)
        own, soft = np.eye(count, count + tendons), -np.eye(tendons)
        rows = np.vstack([own, -own, np.hstack([pulls, soft]), np.hstack([-pulls, soft])])
        hard = np.concatenate([(high - rest.inputs) / spans, (rest.inputs - low) / spans]) - room
        bounds = np.append(np.maximum(hard, 0.0), -self._beyond(tensions))
        gradient = np.append(-move.dot(gain), np.zeros(tendons))
        return spans * QuadraticProgramme(hessian, rows).solve(gradient, bounds)[:count]

    def within_limits(self, tensions: Array) -> Array:
        """Return the nearest tensions (tendons,) in N that keep their limits."""
        return np.clip(tensions, self._least, self.most)

    def nearest(
        self, goal: Array, inputs: Array, room: float, enough: float, steps: int
    ) -> Generator[None, None, tuple[Rest, float]]:
        """Search by Levenberg-Marquardt, and yield before each step.

        Args:
            goal: (tracked outputs,) in m.
            inputs: (inputs,) to start from.
            room: The share of its range that each input keeps from its limits.
            enough: In m, the miss at which it ends.
            steps: At most.

        Returns:
            The best rest, and its miss in m, to which tensions beyond their limits add.
        """
        (low, high, _), tracked = self.limits, self.plant.tracked
        margin = np.minimum(room * self.plant.spans, (high - low) / 2)
        yield
        best = self.rest(np.clip(inputs, low + margin, high - margin))
        miss, damping = self._miss(best, goal), _DAMPING * self.size
        for _ in range(steps):
            if miss <= enough:
                break
            yield
            move, tensions = goal - best.outputs[:tracked], best.outputs[tracked:]
            try:
                tried = self.rest(best.inputs + self.step(best, move, tensions, damping, room))
                gained = miss - self._miss(tried, goal)
            except ControlError:
                gained = -np.inf
            if gained < 0:
                damping *= 3
                continue
            best, miss, damping = tried, miss - gained, damping / 1.5
            if gained < _LEAST_GAIN * miss:
                break
        return best, miss

    def _beyond(self, tensions: Array) -> Array:
        """Return the shares (2 tendons,) by which tensions are too great, and then too small."""
        return np.append((tensions - self.most) / self.most, (self._least - tensions) / self.most)

    def _miss(self, rest: Rest, goal: Array) -> float:
        tracked, tensions = np.split(rest.outputs, [self.plant.tracked])
        beyond = _OVERSTEP * self.size * np.maximum(self._beyond(tensions), 0.0)
        return float(np.linalg.norm(np.append(tracked - goal, beyond)))
