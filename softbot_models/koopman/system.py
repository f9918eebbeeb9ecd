"""The Koopman model that runs: lift the state, take one linear step, lift again."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.koopman.dictionaries import Monomials, Ridges

_ONE = np.ones(1)
_CHUNK = 256


@dataclass(frozen=True)
class Lift:
    """Theta(x, u) = [x; u; 1; phi(w)], with the variables w = projection [x; u; 1].

    If ``speed`` names some variables, their norm is one more variable, as quadratic drag needs.
    Beyond ``|w| = reach`` the variables are scaled back onto that sphere. So phi is bounded, and
    outside its range the model goes on linearly.
    """

    projection: Array
    dictionary: Monomials | Ridges
    reach: float = math.inf
    speed: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        count = len(self.projection)
        if self.projection.ndim != 2 or count + bool(self.speed) != self.dictionary.variables:
            raise InputError("the projection does not give the dictionary's variables")
        if not self.reach > 0 or any(not 0 <= index < count for index in self.speed):
            raise InputError("the lift's reach or speed is not valid")

    @property
    def size(self) -> int:
        """The number of features."""
        return int(self.projection.shape[1]) + self.dictionary.size

    def one(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        """Return the features of one sample, and whether it lies within reach."""
        linear = np.concatenate((state, inputs, _ONE))
        variables = self.projection.dot(linear).tolist()
        excess = math.hypot(*variables) / self.reach
        if excess > 1:
            variables = [value / excess for value in variables]
        if self.speed:
            variables.append(math.hypot(*[variables[index] for index in self.speed]))
        return np.concatenate((linear, self.dictionary.one(variables))), excess <= 1

    def many(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """The same for rows of samples. The features are (features, samples)."""
        features = np.empty((self.size, len(states)))
        features[: self.projection.shape[1] - 1] = np.concatenate((states.T, inputs.T))
        return features, self.complete(features)

    def complete(self, features: Array) -> Array:
        """Fill in features whose rows of x and u are set, and return which lie within reach."""
        count = self.projection.shape[1]
        features[count - 1] = 1.0
        variables, excess = self._variables(features[:count])
        self.dictionary.fill(variables, features[count:])
        return excess <= 1

    def derivative(self, states: Array, inputs: Array) -> Array:
        """Return d(phi)/d[x; u] for rows of samples: (dictionary size, samples, n + m)."""
        linear = np.concatenate((states.T, inputs.T, np.ones((1, len(states)))))
        variables, excess = self._variables(linear)
        count = len(self.projection)
        inner = variables[:count, :, None]
        directions = self.projection[:, None, :-1] / np.sqrt(np.maximum(excess, 1))[:, None]
        radial = np.where(excess > 1, 1 / self.reach**2, 0.0)[:, None]
        directions = directions - radial * inner * (inner * directions).sum(axis=0)
        if self.speed:
            rows = list(self.speed)
            along = (inner[rows] * directions[rows]).sum(axis=0) / (variables[-1, :, None] + 1e-30)
            directions = np.concatenate((directions, along[None]))
        return self.dictionary.derivative(variables[:, :, None], directions)

    def _variables(self, linear: Array) -> tuple[Array, Array]:
        variables = np.empty((self.dictionary.variables, linear.shape[1]))
        projected = np.dot(self.projection, linear, out=variables[: len(self.projection)])
        excess, speed_squared = self._sums.dot(projected * projected)
        if self.speed:
            np.sqrt(speed_squared, out=variables[-1])
        if not excess.max(initial=0) <= 1:
            variables /= np.sqrt(np.maximum(excess, 1))
        return variables, excess

    @cached_property
    def _sums(self) -> Array:
        """From the variables' squares to their sum over the reach squared, and the speed's."""
        rows = np.arange(len(self.projection))
        return np.array([np.full(len(rows), self.reach**-2.0), np.isin(rows, self.speed)])


class LiftedSystem:
    """x[k+1] = operator Theta(x[k], u[k]).

    With a stable linear part and a bounded dictionary, bounded inputs give a bounded state.
    """

    def __init__(self, operator: Array, lift: Lift) -> None:
        self.operator = np.ascontiguousarray(operator, dtype=float)
        self.lift = lift
        self.state_size = len(operator)
        self.input_size = int(lift.projection.shape[1]) - 1 - self.state_size
        if operator.ndim != 2 or operator.shape[1] != lift.size or self.input_size < 0:
            raise InputError("the operator does not match its dictionary")
        self._linear_size = self.state_size + self.input_size

    @property
    def spectral_radius(self) -> float:
        """The largest eigenvalue's size of the linear part. Below 1, the state stays bounded."""
        return float(np.abs(np.linalg.eigvals(self.operator[:, : self.state_size])).max())

    def extended(self, transition: Array, effect: Array) -> LiftedSystem:
        """Return the system with further states d: d' = transition d, and x' gains effect d."""
        size, count = self.state_size, len(transition)
        operator = np.pad(
            np.insert(self.operator, [size] * count, 0.0, axis=1), ((0, count), (0, 0))
        )
        operator[:, size : size + count] = np.vstack([effect, transition])
        projection = np.insert(self.lift.projection, [size] * count, 0.0, axis=1)
        return LiftedSystem(operator, replace(self.lift, projection=projection))

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        """Return the next state, and whether this one lay within reach."""
        features, inside = self.lift.one(state, inputs)
        return self.operator.dot(features), inside

    def step_many(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """The same for rows of states and inputs."""
        features, inside = self.lift.many(states, inputs)
        return (self.operator @ features).T, inside

    def step_any(self, states: Array, inputs: Array) -> tuple[Array, Array | bool]:
        """The same for one sample or for rows."""
        return self.step(states, inputs) if inputs.ndim == 1 else self.step_many(states, inputs)

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        """Return states (steps + 1, ..., n) and reach flags (steps, ...) for (steps, ..., m)."""
        states = np.empty((len(inputs) + 1, *inputs.shape[1:-1], self.state_size))
        inside = np.empty(inputs.shape[:-1], dtype=bool)
        states[0] = start
        for index, step in enumerate(self.walk(states[0], inputs)):
            states[index + 1], inside[index] = step
        return states, inside

    def walk(self, state: Array, inputs: Array) -> Iterator[tuple[Array, Array | bool]]:
        """Yield each step of ``rollout``. A batch's states are overwritten by later steps."""
        if inputs.ndim == 2:
            for held in inputs:
                state, within = self.step(state, held)
                yield state, within
            return
        # Samples run along the last axis, in arrays that stay in the processor's cache.
        size, features = self.state_size, np.empty((self.lift.size, inputs.shape[1]))
        states = np.empty_like(features[:size])
        states.T[...] = state
        for held in inputs:
            features[:size], features[size : self._linear_size] = states, held.T
            inside = self.lift.complete(features)
            yield np.dot(self.operator, features, out=states).T, inside

    def jacobians(self, states: Array, inputs: Array) -> Array:
        """Return [A B] at rows of states and inputs: (samples, n, n + m)."""
        result = np.empty((len(states), self.state_size, self._linear_size))
        weights = self.operator[:, self._linear_size + 1 :]
        for first in range(0, len(states), _CHUNK):
            rows = slice(first, first + _CHUNK)
            rates = self.lift.derivative(states[rows], inputs[rows])
            result[rows] = np.tensordot(weights, rates, 1).swapaxes(0, 1)
        return result + self.operator[:, : self._linear_size]

    def rest(self, inputs: Array, iterations: int = 12) -> Array:
        """Return the states (samples, n) that rows of held inputs leave unchanged.

        Newton's method starts from the linear part's answer. Where it fails, which takes inputs
        far outside the range, the best iterate is returned.
        """
        size = self.state_size
        identity = np.eye(size)
        forcing = inputs @ self.operator[:, size : self._linear_size].T
        forcing += self.operator[:, self._linear_size]
        states = np.linalg.solve(identity - self.operator[:, :size], forcing.T).T
        best, least = states.copy(), np.full(len(states), np.inf)
        for iteration in range(iterations):
            residual = self.step_many(states, inputs)[0] - states
            error = np.abs(residual).max(axis=1)
            better = error < least
            best[better], least[better] = states[better], error[better]
            if iteration == iterations - 1 or np.all(
                error <= 1e-12 * (1 + np.abs(states).max(axis=1))
            ):
                break
            slope = identity - self.jacobians(states, inputs)[:, :, :size]
            states = states + np.linalg.solve(slope, residual[..., None])[..., 0]
        return best
