"""Finding the inputs under which a model's tip rests nearest to a target.

One Gauss-Newton search minimises |tip - goal|^2 + lambda^2 |(u - near) / range|^2 within the
limits of the inputs u. It runs over the inputs themselves, or over the tensions where each tendon
has its own motor. With friction it then goes on from that answer, on the miss that is left.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import numpy as np

from softbot_models import differences
from softbot_models.actuators import Chain
from softbot_models.actuators.zeros import Zeros
from softbot_models.backbone.dynamics.actuated import (
    ActuatedDynamics,
    steady_gain,
    steady_tendon_inputs,
)
from softbot_models.backbone.dynamics.base import Dynamics, Mechanics
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.readout.base import Readout
from softbot_models.common import Array, InputError
from softbot_models.rod.integrator import Integrator

_Result = TypeVar("_Result")
_NEAR_ENOUGH = 1e-5  # m
_ITERATIONS = 60
_LEAST_STEP = 1e-6  # of a variable's usual size
_LEAST_GAIN = 1e-5  # of the residual
_EFFORT = 3e-4  # lambda, as a share of the arm's size
_GUESSES = 128
#: In turn, lambda as a share of the length, and the weight of a pull beyond its limit.
_STAGES = ((30 * _EFFORT, 10.0), (_EFFORT, 300.0))
_TAUT = 1e-3  # of its usual tension, with which each tendon starts
_LEARNT_ROUNDS = 6
_REACHED = 3e-4  # of the length: a greater miss may be a local minimum
_FRICTION_DAMPING = 0.01  # of the greatest gain, so that no step goes where the tip hardly answers


def found_rest(system: Dynamics, inputs: Array) -> Array:
    """Return the frictionless rest under inputs (inputs,), or raise if there is none."""
    state = system.rest(inputs[None])[0]
    if system.failed(state):
        raise InputError(f"the model finds no rest under the inputs {inputs.tolist()}")
    return state


def tip_jacobian(readout: Readout, state: Array) -> Array:
    """Return d(tip)/d(state): (3, state)."""
    leading = differences.jacobian(readout.tip, state[: readout.size], central=True)
    return np.pad(leading, ((0, 0), (0, len(state) - readout.size)))


def inputs_for_tip(
    model: BackboneModel, goal: Array, limits: Array, start: Array | None, near: Array | None
) -> tuple[Array, Array]:
    """Return the inputs (inputs,) that bring the tip nearest to a goal, and the state at rest.

    Args:
        model: With the payload that the arm carries.
        goal: (3,) in m, in the frame of the model's shapes.
        limits: (2, inputs), the least and the greatest inputs.
        start: The state from which the inputs change slowly and evenly. None leaves out friction
            and the drift of the zeros.
        near: (inputs,), which are kept if the arm rests at the goal under them. Without them, the
            answer is nearest to the least inputs.
    """
    model = model if start is None else _with_zeros_of(model, start)
    system, problem = model.system, _OverInputs(model, goal, limits)
    inputs = None if near is None else problem.kept(start, np.clip(near, *limits))
    if inputs is None and near is not None and model.mechanics and model.motor_driven:
        inputs = _by_tensions(model, model.mechanics, goal, limits, near)
    if inputs is None:
        inputs = problem.nearest(near)
    if start is not None and system.has_friction:
        return problem.against_friction(start, inputs)
    return inputs, found_rest(system, inputs)


def _with_zeros_of(model: BackboneModel, state: Array) -> BackboneModel:
    """Return the model whose rests have the drifted zeros of a state (n,), and the same layout."""
    system, zeros = model.system, state[model.system.layout["drift"]]
    if not zeros.any():
        return model
    assert isinstance(system, ActuatedDynamics) and isinstance(system.drive, Chain)
    drive = Chain((*system.drive.stages[:-1], Zeros(len(zeros), tuple(zeros.tolist()))))
    return replace(model, system=replace(system, actuator=drive, drifts=False))


def _gauss_newton(
    residual: Callable[[Array], Array],
    jacobian: Callable[[Array], Array],
    x: Array,
    most: Array | float = 1.0,
    damping: float = 0.0,
    tolerance: float = 0.0,
) -> Array:
    """Minimise |residual(x)| over 0 <= x <= most, from a start x (n,).

    Each step is the best one within the bounds and a trust region, which shrinks until the step
    helps. Steps aim further while the residual answers much less than the Jacobian says, as it does
    while a tendon sticks.

    Args:
        residual: Not finite where x is refused.
        jacobian: Of the residual, at a point that has been accepted.
        x: The start.
        most: One for all or (n,).
        damping: The weight of a step's own length, beside the residual.
        tolerance: The residual that will do. A step may add a tenth of it.
    """
    from scipy.optimize import lsq_linear  # 14 MB, which only the planner needs

    here, length, radius, matrix = residual(x), 1.0, 1.0, None
    for _ in range(_ITERATIONS):
        if not tolerance < (size := np.linalg.norm(here)) < np.inf:
            break
        if matrix is None:
            matrix = np.vstack([jacobian(x), damping * np.eye(len(x))])
        wanted = np.pad(-length * here, (0, len(x)))
        unit = 1e-3 * size  # the solver's tolerances are absolute
        bounds = np.maximum(-x, -radius), np.minimum(most - x, radius)
        step = lsq_linear(matrix / unit, wanted / unit, bounds, "bvls").x
        if (moved := np.abs(step).max()) < _LEAST_STEP:
            break
        there = residual(tried := np.clip(x + step, 0, most))
        gained, expected = size - np.linalg.norm(there), matrix[: len(here)] @ step
        if not gained >= -tolerance / 10:
            length, radius = max(length / 3, 1.0), moved / 3
            continue
        swallowed = length * (there - here) @ expected < 0.4 * expected @ expected
        length = min(2 * length, 100.0) if swallowed else 1.0
        x, here, radius, matrix = tried, there, max(radius, 2 * moved), None
        if not tolerance and gained < _LEAST_GAIN * size:
            break
    return x


class _OverInputs:
    """The statics over the inputs, as shares of the way from the least to the greatest."""

    def __init__(self, model: BackboneModel, goal: Array, limits: Array) -> None:
        self._system, self._readout, self._goal = model.system, model.readout, goal
        self._limits, self._span = limits, np.maximum(limits[1] - limits[0], 1e-12)
        # Where the inputs are tensions, their limits already bound those.
        arm = model.mechanics.arm if model.mechanics and model.motor_driven else None
        self._max_tensions = arm and arm.max_tensions

    def kept(self, start: Array | None, inputs: Array) -> Array | None:
        """Return the inputs if the arm already rests at the goal under them."""
        system, row = self._system, inputs[None]
        rest = (system.rest(row) if start is None else system.settle(start, row))[0]
        there = np.linalg.norm(self._miss(rest)) < _NEAR_ENOUGH
        return inputs if there and not self._overloads(rest).any() else None

    def nearest(self, near: Array | None) -> Array:
        """Search without friction, from the best of some random inputs and from ``near``."""
        system, count = self._system, len(self._span)
        home = np.zeros(count) if near is None else self._shares(near)
        guesses = np.clip(np.random.default_rng(0).uniform(-0.3, 1.1, (_GUESSES, count)), 0, 1)
        guessed = system.rough_rest(self._inputs(guesses))
        size = np.ptp(self._readout.tip(guessed), axis=0).max() + 1e-9
        rest = _remembered(lambda shares: system.rest(self._inputs(shares)[None])[0])

        def errors(states: Array) -> Array:
            return np.concatenate([self._miss(states), 10 * size * self._overloads(states)], -1)

        def residual(shares: Array) -> Array:
            return np.concatenate([errors(rest(shares)), _EFFORT * size * (shares - home)])

        def jacobian(shares: Array) -> Array:
            gain = self._gain(errors, rest(shares), self._inputs(shares))
            return np.vstack([gain, _EFFORT * size * np.eye(count)])

        best = guesses[np.linalg.norm(errors(guessed), axis=1).argmin()]
        starts = [best] if near is None else [best, home]
        found = (_gauss_newton(residual, jacobian, start) for start in starts)
        return self._inputs(min(found, key=lambda each: float(np.linalg.norm(residual(each)))))

    def against_friction(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        """Return inputs near these that ``settle`` the tip nearest to the goal, and that rest.

        A stuck tendon has no gradient, so the steps are damped ones with the frictionless gain.
        """
        system, start, first = self._system, start.copy(), self._shares(inputs)
        start[system.layout.forces] = 0.0  # they fade on the way
        rest = _remembered(lambda shares: system.settle(start, self._inputs(shares)[None])[0])
        if system.failed(rest(first)):
            raise InputError(f"from this state the model finds no rest under {inputs.tolist()}")
        allowed = self._overloads(rest(first)).max(initial=0)

        def residual(shares: Array) -> Array:
            refused = self._overloads(rest(shares)).max(initial=0) > allowed
            return np.where(refused, np.inf, self._miss(rest(shares)))

        gain = self._gain(self._miss, found_rest(system, inputs), inputs)
        damping = _FRICTION_DAMPING * float(np.linalg.norm(gain, 2)) + 1e-12
        found = _gauss_newton(residual, lambda _: gain, first, 1.0, damping, _NEAR_ENOUGH)
        return inputs if found is first else self._inputs(found), rest(found)

    def _inputs(self, shares: Array) -> Array:
        return np.clip(self._limits[0] + shares * self._span, *self._limits)

    def _shares(self, inputs: Array) -> Array:
        return np.clip((inputs - self._limits[0]) / self._span, 0, 1)

    def _miss(self, states: Array) -> Array:
        """Return the tip less the goal (..., 3) in m; infinite for a rest that was not found."""
        failed = self._system.failed(states)[..., None]
        return np.where(failed, np.inf, self._readout.tip(states) - self._goal)

    def _overloads(self, states: Array) -> Array:
        """Return the shares (..., tendons) by which motors pull beyond ``max_tension``."""
        if self._max_tensions is None:
            return states[..., :0]
        return np.maximum(self._readout.tensions(states) / self._max_tensions - 1, 0)

    def _gain(self, values: Callable[[Array], Array], rest: Array, inputs: Array) -> Array:
        """Return d(values of the state at rest)/d(shares)."""
        moves = (self._system.rest_jacobian(rest, inputs) * self._span).T
        return differences.jacobian(lambda x: values(rest + x @ moves), 0 * inputs, central=True)


def _by_tensions(
    model: BackboneModel, mechanics: Mechanics, goal: Array, limits: Array, near: Array
) -> Array | None:
    """Return the inputs of a search over tensions, or None unless each tendon has its own motor.

    It starts at ``near``, and if that misses, also at the best of some random tensions.
    """
    tendon_inputs = partial(steady_tendon_inputs, model.system)
    gain = steady_gain(model.system, near)
    if not np.count_nonzero(gain) == len(gain) == len(near) == np.linalg.matrix_rank(gain):
        return None
    ends = np.sort(tendon_inputs(limits), axis=0)
    problem = _OverTensions(mechanics, model.readout, goal, ends, tendon_inputs(near))
    found = [problem.search(problem.first)]
    if problem.distance(found[0][1]) > _REACHED * mechanics.arm.length:
        draws = np.random.default_rng(0).uniform(-0.5, 1.0, (_GUESSES // 4, len(near)))
        found.append(problem.search(min(np.maximum(draws, 0), key=problem.distance)))
    cost, best = min(found, key=lambda each: each[0])
    if not np.isfinite(cost):
        raise InputError("the model finds no rest within these limits")
    for _ in range(_LEARNT_ROUNDS):
        # The search knows only the rod, so it aims off by what a learnt term adds at its answer.
        held = np.clip(problem.tendon_inputs(best), *ends)
        rest = model.system.rest((near + np.linalg.solve(gain, held - tendon_inputs(near)))[None])[
            0
        ]
        bare = mechanics.strains(rest)
        aim = goal - model.readout.tip(rest) + model.readout.tip(bare)
        if math.dist(aim, problem.goal) < _NEAR_ENOUGH:
            break
        problem.goal = aim
        best = problem.search(best)[1]
    wanted = np.clip(problem.tendon_inputs(best), *ends)
    inputs = np.clip(near + np.linalg.solve(gain, wanted - tendon_inputs(near)), *limits)
    return inputs if np.allclose(tendon_inputs(inputs), wanted) else None  # or it is not linear


class _OverTensions:
    """A motor-driven rod's statics over its tensions T, as multiples x of the usual ones.

    A slack tendon has no effect, so a search over pulls gets stuck wherever one is slack. The pull
    that gives T at the shape q is T / stiffness - extension(q) - pull_offset, which leaves none
    slack. T stays within 0 and ``max_tension``, and a penalty keeps the pull within its limits.

    Args:
        mechanics: Of the model.
        readout: Of its states.
        goal: (3,) in m.
        limits: (2, tendons), the least and the greatest inputs of the tendons.
        near: (tendons,), the inputs that the answer is to be near.
    """

    def __init__(
        self, mechanics: Mechanics, readout: Readout, goal: Array, limits: Array, near: Array
    ) -> None:
        rod, arm, count = mechanics.rod, mechanics.arm, len(near)
        self._readout, self.goal, self._stiffnesses = readout, goal, arm.tendon_stiffnesses
        self._offsets, scales = np.array([(t.pull_offset, t.pull_scale) for t in arm.tendons]).T
        self._scales, self._near = scales, near * scales
        self._low, self._high = np.sort(limits * scales, axis=0)
        self._spans = np.maximum(np.ptp(arm.input_range, axis=0) * np.abs(scales), 1e-9)
        learnt = None if rod.learnt is None else rod.learnt.copy()
        self._by_pull = np.zeros((rod.size, count))  # the learnt force of a unit of each pull
        if learnt is not None:
            self._by_pull = learnt[:, rod.layout.inputs] / scales
            learnt[:, rod.layout.inputs] = 0.0
        tendons = tuple(
            replace(each, pull_range=None, pull_offset=0.0, pull_scale=1.0) for each in arm.tendons
        )
        self._rod = rod.varied(replace(arm, drive="tension", friction=0.0, tendons=tendons), learnt)
        self._integrator, self._rest = Integrator(self._rod, 1.0, 1), _remembered(self._solved)
        self._last = rod.rest_shape, np.clip(self._near, self._low, self._high)
        # Far more tension than a pull can give would curl the rod up, where a rest is hard to find.
        inputs = (
            np.vstack([np.where(np.eye(count), self._high, -arm.length), self._last[1]]) / scales
        )
        q = mechanics.strains(mechanics.frictionless.rest(inputs))
        tensions = np.clip(rod.tensions(q, inputs), 0, arm.max_tensions)
        self._usual = np.maximum(tensions.diagonal(), 1e-3 * arm.max_tensions)
        self._most, self.first = arm.max_tensions / self._usual, tensions[-1] / self._usual

    def tendon_inputs(self, x: Array) -> Array:
        """Return the inputs (tendons,) that give these tensions."""
        return self._rest(x)[1] / self._scales

    def distance(self, x: Array) -> float:
        """Return the tip's distance (m) from the goal; infinite if there is no rest."""
        q = self._rest(x)[0]
        return np.inf if np.isnan(q[0]) else math.dist(self._readout.tip(q), self.goal)

    def search(self, x: Array) -> tuple[float, Array]:
        """Return the least cost near these tensions, and its tensions."""
        x, self._last = np.clip(x, _TAUT, self._most), (self._rod.rest_shape, self._last[1])
        if self.distance(x) == np.inf:
            return np.inf, x
        for weights in _STAGES:
            residual, jacobian = (
                partial(self._residual, *weights),
                partial(self._jacobian, *weights),
            )
            x = _gauss_newton(residual, jacobian, x, self._most)
        return float(np.linalg.norm(residual(x))), x

    def _solved(self, x: Array) -> tuple[Array, Array]:
        """Return the coordinates at rest and the pulls (m); both are NaN if there is no rest."""
        (q, pulls), tensions = self._last, x * self._usual
        try:
            for _ in range(_LEARNT_ROUNDS):
                before = pulls
                self._integrator.force[:] = self._by_pull @ pulls.clip(self._low, self._high)
                q = self._integrator.rest(tensions, q)[self._rod.layout.coordinates]
                pulls = tensions / self._stiffnesses - self._rod.extensions(q) - self._offsets
                if not self._by_pull.any() or np.abs(pulls - before).max() < 1e-8:
                    break
        except InputError:
            return np.nan * q, np.nan * pulls
        return q, pulls

    def _residual(self, effort: float, weight: float, x: Array) -> Array:
        q, pulls = self._rest(x)
        # A tendon that is slack at its greatest pull is within its limits, once T is zero.
        over = np.minimum(np.maximum(pulls - self._high, 0), x / self._most * self._spans)
        beyond = weight * (over + np.maximum(self._low - pulls, 0))
        moved = effort * self._rod.length * (pulls - self._near) / self._spans
        return np.concatenate([self._readout.tip(q) - self.goal, moved, beyond])

    def _jacobian(self, effort: float, weight: float, x: Array) -> Array:
        """(K + B E) dq = (B / k - E') dT, for E = d(extension)/dq and a pull's learnt force B."""
        q, pulls = self._last = self._rest(x)
        rod, give = self._rod, self._usual / self._stiffnesses
        by_path, by_tip = (differences.jacobian(f, q) for f in (rod.extensions, self._readout.tip))
        learnt = self._by_pull * ((pulls > self._low) & (pulls < self._high))
        stiffness = rod.terms(rod.layout.still(q, x * self._usual)).stiffness
        bends = np.linalg.solve(
            stiffness + learnt @ by_path, learnt * give - by_path.T * self._usual
        )
        by_x = np.diag(give) - by_path @ bends
        beyond = by_x * (1.0 * (pulls > self._high) - (pulls < self._low))[:, None]
        slack = pulls - self._high > x / self._most * self._spans
        beyond[slack] = np.diag(self._spans / self._most)[slack]
        moved = effort * rod.length * by_x / self._spans[:, None]
        return np.vstack([by_tip @ bends, moved, weight * beyond])


def _remembered(function: Callable[[Array], _Result]) -> Callable[[Array], _Result]:
    """Return a function of an array (n,) that computes each of its answers once."""
    of_values = cache(lambda values: function(np.array(values)))
    return lambda x: of_values(tuple(x.tolist()))
