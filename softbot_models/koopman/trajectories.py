"""Training data: runs of a system, which are never joined, and their delay embedding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.values import array, function, integer, listed

#: Rows of states (samples, n) and of inputs (samples, m) to the states' rates (samples, n).
Field = Callable[[Array, Array], Array]


class _Run(NamedTuple):
    states: Array  # (steps + 1, n)
    inputs: Array  # (steps, m); one more row is ignored


class Trajectory(_Run):
    """One evenly sampled run: states (steps + 1, n) and inputs (steps, m).

    Row k of the inputs takes state k to state k + 1. It may hold the NaN of a rollout that
    diverged, which a fit refuses.
    """

    __slots__ = ()

    def __new__(cls, states: Array, inputs: Array) -> Trajectory:
        return super().__new__(
            cls, array("states", states, finite=False), array("inputs", inputs, finite=False)
        )


def _checked(name: str, trajectory: Any) -> Trajectory:
    """Return a trajectory, or a plain pair, whose rows fit each other."""
    if not isinstance(trajectory, (tuple, list)) or len(trajectory) != 2:
        raise InputError(f"{name} must be a Trajectory of states and inputs")
    states, inputs = checked = Trajectory(*trajectory)
    if states.ndim != 2 or inputs.ndim != 2 or len(states) - len(inputs) not in (0, 1):
        raise InputError(f"{name} needs states (steps + 1, n) and inputs (steps, m)")
    return checked


def transitions(trajectories: Sequence[Trajectory]) -> tuple[Array, Array, Array]:
    """Return rows of states, inputs and next states. No row spans two trajectories."""
    parts = []
    for index, trajectory in enumerate(listed("trajectories", trajectories, object)):
        states, inputs = _checked(f"trajectory {index}", trajectory)
        if not (np.isfinite(states).all() and np.isfinite(inputs).all()):
            raise InputError(f"trajectory {index} is not finite")
        parts.append((states[:-1], inputs[: len(states[:-1])], states[1:]))
    if len({(x.shape[1], u.shape[1]) for x, u, _ in parts}) > 1:
        raise InputError("the trajectories differ in their numbers of states or inputs")
    if not sum(len(part[0]) for part in parts):
        raise InputError("a fit needs a trajectory of at least two states")
    before, inputs, after = (np.vstack(column) for column in zip(*parts, strict=True))
    return before, inputs, after


@dataclass(frozen=True)
class Delays:
    """The delay dictionary: the state [x[k]; x[k-1]; ...; x[k-count]], which monomials can lift."""

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", integer("the count of delays", self.count, most=100_000))

    def __call__(self, trajectory: Trajectory) -> Trajectory:
        """Return a trajectory of delayed states, ``count`` steps shorter."""
        (states, inputs), count = _checked("the trajectory", trajectory), self.count
        rows = max(len(states) - count, 0)
        stacked = np.hstack([states[count - back :][:rows] for back in range(count + 1)])
        return Trajectory(stacked, inputs[count:])

    def field(self, known: Field) -> Field:
        """Return a known vector field that acts on each delayed copy of the state."""
        function("known", known)

        def delayed(states: Array, inputs: Array) -> Array:
            return np.hstack([known(copy, inputs) for copy in np.hsplit(states, self.count + 1)])

        return delayed
