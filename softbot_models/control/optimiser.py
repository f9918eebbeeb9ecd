"""One Gauss-Newton step on a plan of commands."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.common import Array
from softbot_models.control.options import ControlOptions, Limits
from softbot_models.control.plant import Plant
from softbot_models.control.qp import QuadraticProgramme
from softbot_models.control.statics import EFFORT, OVERSTEP, sections

_KNOTS = 8
_MOVE = 0.4  # of the tip's response to an input: the miss that costs as much as changing it
_DATA_ALONE = 7.5  # times that, for a model that has seen only smooth inputs and no physics
_MOTORS = 3.0  # times that, for motors: a jolt of theirs goes into the stiff tendons' stretch
_JOLT = 0.008  # of the arm's size: the miss that costs as much as the greatest step
_CO_CONTRACTION = 2.5  # times the weight of a tension, for what all of a section's have to spare
_ANSWERED = 0.5  # of a step of the commands, from which the drive can make up for a slack tendon
_ROBUST = 0.03  # of the arm's size: a greater mean miss pulls no harder than this one


class Optimiser:
    """Minimises sum |y - r|^2 + |w du|^2 + |v (T - T0)|^2 over a plan, within the limits.

    y are the tracked outputs, r their reference, du the commands' changes, and T the tensions with
    the pretension T0. The plan changes by a correction that is linear between a few knots. Tensions
    that are not the inputs have soft limits, since a motor's also depend on the arm's motion. Their
    co-contraction, which is the least T - T0 among the tendons of a section, costs extra.

    Args:
        plant: Gives the outputs' layout.
        options: Give the weights and the pretension.
        limits: Of the commands.
        periods: In a plan.
        size: Of the arm, in m.
    """

    def __init__(
        self, plant: Plant, options: ControlOptions, limits: Limits, periods: int, size: float
    ) -> None:
        self._plant, self._options, self._limits, self._size = plant, options, limits, size
        knots = np.unique(np.rint(np.geomspace(2, periods + 1, _KNOTS) - 2))
        self._hats = hats = np.column_stack(
            [np.interp(np.arange(periods), knots, each) for each in np.eye(len(knots))]
        )
        # Each variable is a share of its input's range.
        self._basis = np.kron(hats, np.diag(plant.spans))
        self._changes = np.kron(np.diff(hats, axis=0, prepend=0), np.diag(plant.spans))
        ages = np.arange(periods)[:, None] - np.arange(periods)
        self._ages = np.where(ages >= 0, ages, -1)
        self._sampled = np.unique(np.minimum(knots + 2, periods - 1).astype(int))
        self._ranges, self._idle = plant.spans, (limits.low + limits.high) / 2
        if plant.model.mechanics:
            self._ranges = plant.model.mechanics.arm.max_tensions
            self._idle = np.full(len(self._ranges), options.pretension)
        self._sections = sections(plant.model)
        self.gain = 0 * plant.spans  # m of the tip for a unit of each input, over the horizon

    def linearize(
        self, response: Array, drive: Array, greatest_step: Array | float, caution: float
    ) -> None:
        """Prepare the steps to come.

        Args:
            response: (horizon, outputs, inputs), of the outputs to a step of the inputs.
            drive: (horizon, horizon), from commands to the inputs that act.
            greatest_step: (inputs,) that the energy's limit allows. A tight one makes changes dear.
            caution: Factor of the cost of a change, beside ``move_weight``.
        """
        plant, (periods, outputs, count) = self._plant, response.shape
        self.gain = np.sqrt((response[:, :3] ** 2).sum(axis=1).mean(axis=0))
        steps = np.diff(drive.dot(self._hats), axis=0, prepend=0)
        # (period, knot, age): the step of the acting inputs that a period's outputs see at an age.
        steps = np.vstack([steps, 0 * steps[0]])[self._ages].swapaxes(1, 2)
        jacobian = steps.dot((response * plant.spans).reshape(periods, -1))
        jacobian = jacobian.reshape(periods, -1, outputs, count).swapaxes(1, 2)
        jacobian = jacobian.reshape(periods, outputs, -1)
        variables = jacobian.shape[2]
        self._tracking = jacobian[:, : plant.tracked].reshape(-1, variables)
        tensions = self._basis.reshape(periods, count, -1)
        if plant.has_tensions:
            tensions = jacobian[:, plant.tracked :]
        swing = float(np.sqrt(np.mean((self.gain * plant.spans) ** 2))) + 1e-3 * self._size
        weights = _MOVE * caution * self._options.move_weight * swing / plant.spans
        weights *= 1.0 if plant.model.mechanics else _DATA_ALONE
        weights *= _MOTORS if plant.model.motor_driven else 1.0
        move = np.tile(np.maximum(weights, _JOLT * self._size / greatest_step), periods)
        effort = np.tile(EFFORT * self._size / self._ranges, periods)
        self._moving = self._changes * move[:, None] ** 2
        self._pulling = tensions.reshape(-1, variables) * effort[:, None] ** 2
        hessian = self._tracking.T.dot(self._tracking) + self._changes.T.dot(self._moving)
        hessian += tensions.reshape(-1, variables).T.dot(self._pulling)
        rows = np.vstack([self._basis, -self._basis, self._changes, -self._changes])
        if plant.has_tensions:
            means = self._sections / self._sections.sum(axis=1, keepdims=True)
            common = (means @ tensions).reshape(-1, variables)
            dear = (
                _CO_CONTRACTION * EFFORT * self._size * self._sections.dot(self._ranges**-2) ** 0.5
            )
            self._tightening = common * np.tile(dear, periods)[:, None] ** 2
            hessian += common.T.dot(self._tightening)
            self._too_soon = drive.sum(axis=1)[self._sampled] < _ANSWERED * drive[-1].sum()
            # Each tendon gets a variable by which it may pass its limits.
            soft, tendons = tensions[self._sampled].reshape(-1, variables), len(self._ranges)
            slack = np.tile(-np.diag(self._ranges), (2 * len(self._sampled), 1))
            rows = np.block(
                [[rows, np.zeros((len(rows), tendons))], [np.vstack([soft, -soft]), slack]]
            )
            hessian = np.pad(hessian, (0, tendons))
            hessian[variables:, variables:] = (
                periods * (OVERSTEP * self._size) ** 2 * np.eye(tendons)
            )
        self._programme = QuadraticProgramme(hessian, rows)

    def improved(
        self,
        plan: Array,
        last: Array,
        most_changes: Array,
        outputs: Array,
        reference: Array,
        calm: float,
    ) -> Array:
        """Return a better plan (horizon, inputs).

        Args:
            plan: (horizon, inputs). Where it is beyond a limit, it gets no worse.
            last: (inputs,), the command before it.
            most_changes: (horizon, inputs), from each command to the next.
            outputs: (horizon, outputs), predicted for the end of each period under that plan.
            reference: (horizon, tracked outputs), for the same times.
            calm: In m. A correction that moves the tip by e is scaled by e^2 / (e^2 + calm^2), so
                that noise does not keep an arm at rest busy.
        """
        plant, (low, high, _) = self._plant, self._limits
        misses = outputs[:, : plant.tracked] - reference
        # Only the mean miss is limited, so that a swing about it is damped with the full gain.
        mean = misses.mean(axis=0)
        misses -= mean * max(1 - _ROBUST * self._size / (math.hypot(*mean.tolist()) + 1e-300), 0.0)
        tensions = outputs[:, plant.tracked :] if plant.has_tensions else plan
        changes = plan.ravel() - np.concatenate([last, plan[:-1].ravel()])
        gradient = misses.ravel().dot(self._tracking) + changes.dot(self._moving)
        gradient += (tensions - self._idle).ravel().dot(self._pulling)
        most = most_changes.ravel()
        hard = (high - plan).ravel(), (plan - low).ravel()
        bounds = np.concatenate([*hard, most - changes, most + changes])
        bounds = np.maximum(bounds, 0.0)
        if plant.has_tensions:
            spare = tensions - self._idle
            least = np.where(self._sections, spare[:, None], np.inf).min(axis=2)
            gradient += np.maximum(least, 0.0).ravel().dot(self._tightening)
            # To tighten a tendon sooner than the drive answers takes a command that overshoots.
            spare = spare[self._sampled]
            spare[self._too_soon] = np.maximum(spare[self._too_soon], 0.0)
            soft = (self._ranges - tensions[self._sampled]).ravel(), spare.ravel()
            bounds, gradient = np.concatenate([bounds, *soft]), np.append(gradient, 0 * self._idle)
        correction = self._programme.solve(gradient, bounds)[: self._basis.shape[1]]
        if calm and not (plant.has_tensions and np.any(tensions > self._ranges)):
            moves = self._tracking.dot(correction)
            correction *= 1 / (1 + len(plan) * calm**2 / (moves.dot(moves) + 1e-300))
        return plan + self._basis.dot(correction).reshape(plan.shape)
