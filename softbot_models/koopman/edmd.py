"""Linear, bilinear and physics-informed EDMD with control.

The lifted vector is Theta = [phi(x); u]. A bilinear one goes on with u_i phi(x) for each input.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softbot_models.common import Array, InputError, unknown
from softbot_models.koopman.dictionaries import Monomials
from softbot_models.koopman.memory import check_memory
from softbot_models.koopman.regression import lasso, ridge
from softbot_models.koopman.split import Split
from softbot_models.koopman.theta import Theta
from softbot_models.koopman.trajectories import Field, Trajectory, transitions
from softbot_models.values import array, function, instance, number

SHRINKAGES = ("identity", "zero", "lasso")
_COPIES = 7  # of the regression's rows, which a fit holds at once


@dataclass(frozen=True)
class Operator:
    """phi(x[k+1]) = matrix Theta(x[k], u[k]). A rollout reads x out and lifts it again."""

    matrix: Array
    dictionary: Monomials
    bilinear: bool = False

    def __post_init__(self) -> None:
        size = instance("dictionary", self.dictionary, Monomials).size
        matrix = array("matrix", self.matrix, (None, None))
        object.__setattr__(self, "matrix", matrix)
        extra = matrix.shape[1] - size
        if (
            len(matrix) <= self.dictionary.variables
            or extra < 0
            or (self.bilinear and extra % size)
        ):
            raise InputError(f"a matrix {matrix.shape} does not fit a dictionary of {size} terms")

    @property
    def _input_count(self) -> int:
        size = self.dictionary.size
        return int(self.matrix.shape[1] - size) // (size if self.bilinear else 1)

    @cached_property
    def _theta(self) -> Theta:
        return Theta(self.dictionary, self._input_count, self.bilinear)

    def step(self, states: Array, inputs: Array) -> Array:
        """Return the next states for rows of states and inputs."""
        states = array("states", states, (None, self.dictionary.variables))
        inputs = array("inputs", inputs, (len(states), self._input_count))
        return self._theta.system(self.matrix, len(states)).step_many(states, inputs)[0]

    def rollout(self, start: Array, inputs: Array) -> Array:
        """Return the states (steps + 1, n) from ``start`` on. After a divergence they are NaN."""
        start = array("start", start, (self.dictionary.variables,))
        inputs = array("inputs", inputs)
        if inputs.shape != (0,):
            inputs = array("inputs", inputs, (None, self._input_count))
        states = np.full((len(inputs) + 1, len(start)), np.nan)
        states[0] = start
        system = self._theta.system(self.matrix)
        with np.errstate(all="ignore"):
            for index, held in enumerate(inputs):
                after = system.step(states[index], held)[0]
                if not np.abs(after).max() < 1e100:
                    break
                states[index + 1] = after
        return states


def fit_edmdc(
    trajectories: Sequence[Trajectory],
    dictionary: Monomials,
    bilinear: bool = False,
    penalty: float = 0.0,
    shrinkage: str = "identity",
) -> Operator:
    """Fit z' = A z + B u, or with ``bilinear`` z' = A z + B u + sum of u_i B_i z, to data alone.

    ``penalty`` and ``shrinkage`` are as in ``fit_pi_edmdc``.
    """
    penalty = number("penalty", penalty, least=0)
    before, after = _lifted_pairs(*transitions(trajectories), dictionary, bilinear)
    matrix = _shrunk(before, after[: dictionary.size], penalty, shrinkage)
    return Operator(matrix, dictionary, bilinear)


def fit_generator(
    field: Field, dictionary: Monomials, states: Array, inputs: Array, bilinear: bool = False
) -> Array:
    """Return L with d(Theta)/dt = L Theta under the known field, fitted at collocation points."""
    states, inputs = array("states", states), array("inputs", inputs)
    if states.ndim != 2 or inputs.ndim != 2 or len(states) != len(inputs) or not len(states):
        raise InputError("collocation points are rows of states, each with a row of inputs")
    theta = _theta_to_fit(dictionary, inputs, bilinear)
    lifted = theta(states, inputs)
    rates = array("the known field's rates", function("field", field)(states, inputs), finite=False)
    if rates.shape != states.shape or not np.isfinite(rates.sum() + lifted.sum()):
        raise InputError(f"the known field must return finite rates of the shape {states.shape}")
    return ridge(lifted, theta.rates(states, inputs, rates), 0.0)


def fit_pi_edmdc(
    trajectories: Sequence[Trajectory],
    dictionary: Monomials,
    generator: Array,
    time_step: float,
    bilinear: bool = False,
    penalty: float = 1e-3,
    shrinkage: str = "identity",
    input_penalty: float | None = None,
) -> Operator:
    """Fit the unknown term Kh of the Strang splitting Kf Kh Kf, where Kf = exp(L dt / 2).

    ``shrinkage`` is ``"identity"`` (a ridge on Kh - I: no unknown force), ``"zero"`` (a ridge on
    Kh) or ``"lasso"`` (the authors' L1 norm of Kh). The penalty is relative to features of unit
    RMS, and without one the result is plain EDMDc. ``input_penalty`` replaces it on the columns
    of u, so that an unknown forcing can be left free while the rest keeps to the physics.
    """
    states, inputs, next_states = transitions(trajectories)
    before, after = _lifted_pairs(states, inputs, next_states, dictionary, bilinear)
    generator = array("generator", generator)
    if generator.shape != (len(before), len(before)):
        raise InputError(f"the generator must be {len(before)} square, for this dictionary")
    split = Split.of(generator, number("time_step", time_step, above=0))
    penalties = np.full(len(before), number("penalty", penalty, least=0))
    if input_penalty is not None:
        columns = slice(dictionary.size, dictionary.size + inputs.shape[1])
        penalties[columns] = number("input_penalty", input_penalty, least=0)
    unknown_term = _shrunk(*split.at_the_middle(before, after), penalties, shrinkage)
    return Operator(split.whole(unknown_term)[: dictionary.size], dictionary, bilinear)


def _theta_to_fit(dictionary: Monomials, inputs: Array, bilinear: bool) -> Theta:
    size, (samples, count) = instance("dictionary", dictionary, Monomials).size, inputs.shape
    features = size + count * (size if bilinear else 1)
    check_memory(features, samples, _COPIES * features * (features + samples))
    return Theta(dictionary, count, bilinear)


def _lifted_pairs(
    states: Array, inputs: Array, after: Array, dictionary: Monomials, bilinear: bool
) -> tuple[Array, Array]:
    theta = _theta_to_fit(dictionary, inputs, bilinear)
    return theta(states, inputs), theta(after, inputs)


def _shrunk(before: Array, after: Array, penalty: float | Array, shrinkage: str) -> Array:
    if str(shrinkage) not in SHRINKAGES:
        raise unknown("shrinkage", shrinkage, SHRINKAGES)
    if shrinkage == "identity":
        return np.eye(len(after), len(before)) + ridge(
            before, after - before[: len(after)], penalty
        )
    return (lasso if shrinkage == "lasso" else ridge)(before, after, penalty)
