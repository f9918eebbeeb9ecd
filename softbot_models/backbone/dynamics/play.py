"""Lifted dynamics with play (backlash) operators: the hysteresis of a model from data alone."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Dynamics, StoredArray
from softbot_models.backbone.dynamics.lifted import LiftedDynamics, of_transformed
from softbot_models.backbone.readout.base import Readout
from softbot_models.common import Array, InputError
from softbot_models.koopman.system import LiftedSystem
from softbot_models.layout import StateLayout
from softbot_models.rod import Arm
from softbot_models.values import integer

_ONE = np.ones(1)
_PASSES = 3  # at rest, the filters give the clipped values, and both give the markers


class PlayDynamics(Dynamics):
    """x' = operator Theta(x, [u; c; h]), with clipped values c and a hidden layer h.

    c = clip(arguments [x; u; 1], -radii, radii), and h = tanh(hidden [x; u; c; 1]).

    A play operator p follows a signal v once they are a radius apart: c = clip(v - p) and
    p' = v - c. So c tells from which side v came, and keeps that at rest. Any further c clips a
    signal itself, which gives a dead zone. As c and h are bounded, a stable operator bounds the
    state. It starts with the markers. Nothing feeds back from them, c or h to the signals v.

    Args:
        lifted: A system whose inputs are [u; c; h].
        arguments: (clipped values, state + inputs + 1).
        radii: (clipped values,), in the unit of the signals.
        plays: Where the state holds p, for the first of the clipped values.
        hidden: (ridges, state + inputs + clipped values + 1).
    """

    kind = "play"

    def __init__(
        self,
        lifted: LiftedSystem,
        arguments: Array,
        radii: Array,
        plays: tuple[int, ...],
        hidden: Array,
    ) -> None:
        self.lifted = LiftedDynamics.of(lifted)
        self.arguments, self.radii, self.plays = np.ascontiguousarray(arguments), radii, plays
        self.hidden, self.state_size = np.ascontiguousarray(hidden), lifted.state_size
        self.input_size = lifted.input_size - len(radii) - len(hidden)
        width = self.state_size + self.input_size + 1
        fits = arguments.shape == (len(radii), width) and hidden.shape[1] == width + len(radii)
        if self.input_size < 1 or not fits or np.any(radii <= 0):
            raise InputError("the play operators do not match the operator")
        if len(plays) > len(radii) or any(not 0 <= index < self.state_size for index in plays):
            raise InputError("the play operators are not in the state")

    def for_model(self, arm: Arm | None, time_step: float, markers: int) -> PlayDynamics:
        bound = PlayDynamics(self.lifted, self.arguments, self.radii, self.plays, self.hidden)
        bound.lifted = self.lifted.for_model(arm, time_step, markers)
        return bound

    @property
    def layout(self) -> StateLayout:
        return self.lifted.layout

    def transformed(self, matrix: Array, shift: Array) -> PlayDynamics:
        arguments, hidden = (
            of_transformed(m, matrix, shift) for m in (self.arguments, self.hidden)
        )
        lifted = self.lifted.transformed(matrix, shift)
        return PlayDynamics(lifted, arguments, self.radii, self.plays, hidden)

    def extended(self, transition: Array, effect: Array) -> PlayDynamics:
        """Return the dynamics with further states d: d' = transition d, and x' gains effect d."""
        places = [self.state_size] * len(transition)
        arguments, hidden = (np.insert(m, places, 0.0, 1) for m in (self.arguments, self.hidden))
        lifted = self.lifted.extended(transition, effect)
        return PlayDynamics(lifted, arguments, self.radii, self.plays, hidden)

    def step(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        free = self.arguments.dot(np.concatenate((state, inputs, _ONE)))
        clipped = np.minimum(np.maximum(free, -self.radii), self.radii)
        ridges = np.tanh(self.hidden.dot(np.concatenate((state, inputs, clipped, _ONE))))
        return self.lifted.step(state, np.concatenate((inputs, clipped, ridges)))

    def step_many(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        return self.lifted.step_many(states, self.driven(states, inputs))

    def rollout(self, start: Array, inputs: Array) -> tuple[Array, Array]:
        states = np.empty((len(inputs) + 1, *inputs.shape[1:-1], self.state_size))
        inside = np.empty(inputs.shape[:-1], dtype=bool)
        states[0] = start
        step = self.step if inputs.ndim == 2 else self.step_many
        for index, held in enumerate(inputs):
            states[index + 1], inside[index] = step(states[index], held)
        return states, inside

    def jacobians(self, states: Array, inputs: Array) -> Array:
        return self._jacobians(states, inputs, 0)

    def in_range(self, states: Array, inputs: Array) -> Array:
        return self.lifted.in_range(states, self.driven(states, inputs))

    def rest(self, inputs: Array) -> Array:
        return self._rest(inputs, np.zeros((len(inputs), len(self.plays))))

    def rest_jacobian(self, state: Array, inputs: Array) -> Array:
        slopes = self._jacobians(state[None], inputs[None], len(self.plays))[0]
        a, b = np.hsplit(slopes, [self.state_size])
        return np.linalg.solve(np.eye(self.state_size) - a, b)

    @property
    def has_friction(self) -> bool:
        return bool(self.plays)

    def settle(self, state: Array, inputs: Array) -> Array:
        plays, radii, rests = list(self.plays), self.radii[: len(self.plays)], []
        position = state[plays]
        for chunk in np.array_split(inputs, len(inputs) // 2000 + 1):
            signals = self.rest(chunk)[:, plays]
            gaps = np.empty_like(signals)
            for row, signal in enumerate(signals):
                gaps[row] = np.clip(signal - position, -radii, radii)
                position = signal - gaps[row]
            rests.append(self._rest(chunk, gaps))
        return np.concatenate(rests)

    @property
    def settling_steps(self) -> float:
        return self.lifted.settling_steps

    def readout(self, capture: Capture) -> Readout:
        return self.lifted.readout(capture)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = self.lifted.contents()
        arrays.update(clip_arguments=self.arguments, clip_radii=self.radii, hidden=self.hidden)
        return {**header, "plays": list(self.plays)}, arrays

    @classmethod
    def from_contents(
        cls, header: dict[str, Any], array: StoredArray, arm: Arm | None, time_step: float
    ) -> PlayDynamics:
        return cls(
            LiftedDynamics.from_contents(header, array, arm, time_step),
            array("clip_arguments", None, None),
            array("clip_radii", None),
            tuple(integer("plays", index) for index in header["plays"]),
            array("hidden", None, None),
        )

    def _unclipped(self, states: Array, inputs: Array) -> Array:
        return np.hstack([states, inputs]) @ self.arguments[:, :-1].T + self.arguments[:, -1]

    def driven(self, states: Array, inputs: Array, gaps: Array | None = None) -> Array:
        """Return rows of [u; c; h]. ``gaps`` (rows, plays) stands in for the plays' c."""
        clipped = np.clip(self._unclipped(states, inputs), -self.radii, self.radii)
        if gaps is not None:
            clipped[:, : len(self.plays)] = gaps
        sums = np.hstack([states, inputs, clipped]) @ self.hidden[:, :-1].T + self.hidden[:, -1]
        return np.hstack([inputs, clipped, np.tanh(sums)])

    def _jacobians(self, states: Array, inputs: Array, fixed: int) -> Array:
        """Return [A B], with the first ``fixed`` clipped values taken as constants."""
        driven = self.driven(states, inputs)
        ridges = driven[:, None, self.input_size + len(self.radii) :]
        slopes = self.lifted.jacobians(states, driven)
        slopes, by_h = np.split(slopes, [self.hidden.shape[1] - 1], axis=2)
        slopes = slopes + (by_h * (1 - ridges**2)) @ self.hidden[:, :-1]
        direct, by_c = np.split(slopes, [self.state_size + self.input_size], axis=2)
        free = np.abs(self._unclipped(states, inputs)) < self.radii
        free[:, :fixed] = False
        return direct + (by_c * free[:, None]) @ self.arguments[:, :-1]

    def _rest(self, inputs: Array, gaps: Array) -> Array:
        """Return the states at rest in which the plays' v - p are ``gaps`` (rows, plays)."""
        states = np.zeros((len(inputs), self.state_size))
        for _ in range(_PASSES):
            driven = self.driven(states, inputs, gaps)
            states = states + (self.lifted.step_many(states, driven)[0] - states) @ self._to_rest.T
        return states

    @cached_property
    def _to_rest(self) -> Array:
        """(I - A)^-1 of the operator's linear part."""
        return np.linalg.inv(np.eye(self.state_size) - self.lifted.operator[:, : self.state_size])
