"""The arm at rest near given inputs, in pieces of work that each fit into a control period."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.common import Array
from softbot_models.control.errors import ControlError
from softbot_models.control.options import Limits
from softbot_models.control.plant import Plant
from softbot_models.control.qp import QuadraticProgramme

EFFORT = 0.01  # of the arm's size: the miss that costs as much as a tendon's whole range
OVERSTEP = 0.5  # the same, for a tension that is its whole range beyond a limit
_PROBE = 0.1  # of the plant's probes
_DAMPING = 0.03  # of the arm's size: at first, the miss that costs as much as an input's range
_LEAST_GAIN = 1e-4  # of the cost, that a step must save for a search to go on
_EASED = 0.1  # the same, once the tip is near enough and only the tensions can fall
_LOOSE = 0.3  # of the miss that is enough: a cost under which the tensions need not fall


def sections(model: BackboneModel) -> Array:
    """Return (sections, tendons): 1 where a tendon ends in a section, and else 0."""
    ends = model.mechanics.arm.tendon_ends if model.mechanics else np.empty(0)
    return 1.0 * (ends == np.unique(ends)[:, None])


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

    def step(
        self,
        rest: Rest,
        move: Array,
        tensions: Array,
        damping: float,
        room: float,
        effort: float = 0.0,
    ) -> Array:
        """Return the change du (inputs,) that minimises a cost within the limits.

        That is |J du - move|^2 + |damping du / range|^2 + |effort (T - T0) / max_tension|^2, for
        the tensions T after the change, and the pretension T0.

        Args:
            rest: Gives the gain J, and the inputs to change.
            move: (tracked outputs,) in m.
            tensions: (tendons,) in N before the change; empty unless the plant has them.
            damping: In m.
            room: The share of its range that an input keeps from its limits, or comes no nearer.
            effort: In m.
        """
        (low, high, _), spans = self.limits, self.plant.spans
        gain, pulls = rest.gain[: len(move)], rest.gain[self.plant.tracked :] / self.most[:, None]
        count, tendons = len(spans), len(self.most)
        hessian = np.diag([damping**2] * count + [(OVERSTEP * self.size) ** 2] * tendons)
        hessian[:count, :count] += gain.T.dot(gain) + effort**2 * pulls.T.dot(pulls)
        own, soft = np.eye(count, count + tendons), -np.eye(tendons)
        rows = np.vstack([own, -own, np.hstack([pulls, soft]), np.hstack([-pulls, soft])])
        hard = np.concatenate([(high - rest.inputs) / spans, (rest.inputs - low) / spans]) - room
        bounds = np.append(np.maximum(hard, 0.0), -self._beyond(tensions))
        tight = effort**2 * (tensions - self._least) / self.most
        gradient = np.append(tight.dot(pulls) - move.dot(gain), np.zeros(tendons))
        return spans * QuadraticProgramme(hessian, rows).solve(gradient, bounds)[:count]

    def within_limits(self, tensions: Array) -> Array:
        """Return the nearest tensions (tendons,) in N that keep their limits."""
        return np.clip(tensions, self._least, self.most)

    def nearest(
        self, goal: Array, inputs: Array, room: float, enough: float, steps: int
    ) -> Generator[None, None, tuple[Rest, float]]:
        """Search by Levenberg-Marquardt, and yield before each step.

        Tensions cost what they cost in a plan, so of the rests with one tip it finds a loose one.

        Args:
            goal: (tracked outputs,) in m.
            inputs: (inputs,) to start from.
            room: The share of its range that each input keeps from its limits.
            enough: In m, the miss at which it ends, unless the tensions are still falling.
            steps: At most.

        Returns:
            The best rest, and its miss in m, to which tensions beyond their limits add.
        """
        (low, high, _), tracked = self.limits, self.plant.tracked
        margin = np.minimum(room * self.plant.spans, (high - low) / 2)
        yield
        best = self.rest(np.clip(inputs, low + margin, high - margin))
        (miss, cost), damping = self._miss_and_cost(best, goal), _DAMPING * self.size
        for _ in range(steps):
            if cost <= _LOOSE * enough:
                break
            yield
            move, tensions = goal - best.outputs[:tracked], best.outputs[tracked:]
            try:
                change = self.step(best, move, tensions, damping, room, EFFORT * self.size)
                new_miss, new_cost = self._miss_and_cost(
                    tried := self.rest(best.inputs + change), goal
                )
            except ControlError:
                new_cost = np.inf
            if (gained := cost - new_cost) < 0:
                damping *= 3
                continue
            best, miss, cost, damping = tried, new_miss, new_cost, damping / 1.5
            if gained < (_EASED if miss <= enough else _LEAST_GAIN) * cost:
                break
        return best, miss

    def _beyond(self, tensions: Array) -> Array:
        """Return the shares (2 tendons,) by which tensions are too great, and then too small."""
        return np.append((tensions - self.most) / self.most, (self._least - tensions) / self.most)

    def _miss_and_cost(self, rest: Rest, goal: Array) -> tuple[float, float]:
        tracked, tensions = np.split(rest.outputs, [self.plant.tracked])
        beyond = OVERSTEP * self.size * np.maximum(self._beyond(tensions), 0.0)
        miss = float(np.linalg.norm(np.append(tracked - goal, beyond)))
        return miss, math.hypot(miss, *(EFFORT * self.size * (tensions - self._least) / self.most))
