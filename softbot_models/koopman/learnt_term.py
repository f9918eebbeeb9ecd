"""The unknown term h: a Koopman operator on observables with memory, and a bounded read-out.

Signals s = P [x; 1] of a known model's state x drive observables that evolve by themselves:

    z[k+1] = A z[k] + b s[k+1]                          stable filters of each signal
    p[k+1] = clip(p[k] + z0[k+1] - z0[k], -r, r)        play operators on its first filter

At rest z0 = s and the other filters are zero. With f = [z; p] held within its training range,

    h = tanh(W1 [f; 1]), g = tanh(W2 [f; 1; h]), y = trust W3 [f; 1; h; g].

trust = 1 / (1 + max(|N [z; 1]|^2 - 1, 0)^2) fades y where the filters leave the ellipsoid that the
training filled. Nothing is fed back, so y is bounded, and is still once x is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.compiling import bound, compiled, inner

_SIGNALS, _FILTERS, _PLAYS, _RANGE, _NOVELTY, _FIRST, _SECOND, _OUTER, _BASIS, _KEPT = range(10)


@dataclass(frozen=True, eq=False)
class LearntTerm:
    """Corrects the n coordinates of states that start with [coordinates; their rates].

    There are d signals, L filters and R plays of each, F = (L + R) d observables and m outputs.
    The observables lie filter after filter, and then play after play.

    Args:
        signals: (d, leading values of x + 1), P.
        filters: (L, L + 1), [A b].
        plays: (R, d), the radii r.
        limits: (2, F), the least and the greatest observables.
        novelty: (rows, L d + 1), N.
        first: (h, F + 1), W1.
        second: (g, F + 1 + h), W2.
        outer: (m, F + 1 + h + g), W3.
        basis: (n, m), the change of the coordinates for a unit of each output.
        kept: (k, m), further values that the outputs give. The term only keeps them in its state.
    """

    signals: Array
    filters: Array
    plays: Array
    limits: Array
    novelty: Array
    first: Array
    second: Array
    outer: Array
    basis: Array
    kept: Array

    def __post_init__(self) -> None:
        count, stages, hidden = len(self.signals), len(self.filters), self.memory_size + 1
        shapes = {
            "filters": (max(stages, 1), stages + 1),
            "plays": (len(self.plays), count),
            "limits": (2, self.memory_size),
            "novelty": (len(self.novelty), stages * count + 1),
            "first": (len(self.first), hidden),
            "second": (len(self.second), hidden + len(self.first)),
            "kept": (len(self.kept), self.basis.shape[1]),
            "outer": (self.basis.shape[1], hidden + len(self.first) + len(self.second)),
        }
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise InputError(f"the learnt term's {name} must have the shape {shape}")
        if not self.spectral_radius < 1 or (self.plays < 0).any():
            raise InputError("the learnt term's memory is not stable")

    @property
    def memory_size(self) -> int:
        """F, the number of observables."""
        return (len(self.filters) + len(self.plays)) * len(self.signals)

    @property
    def state_size(self) -> int:
        """Of [the kept values; their rates; the correction; its rate; its mean; a timer; f].

        The timer counts down in s. From 1 up, the correction is only its running mean.
        """
        return 3 * len(self.basis) + 2 * len(self.kept) + 1 + self.memory_size

    @cached_property
    def spectral_radius(self) -> float:
        """Of the filters' A."""
        return float(np.abs(np.linalg.eigvals(self.filters[:, :-1])).max())

    @cached_property
    def relaxed(self) -> LearntTerm:
        """The same term without the plays' memory."""
        return replace(self, plays=0 * self.plays)

    @cached_property
    def settled(self) -> LearntTerm:
        """The term whose every step goes slowly to a rest."""
        filters = np.zeros_like(self.filters)
        filters[0, -1] = 1.0
        return replace(self, filters=filters)

    def outputs(self, observables: Array) -> Array:
        """Return y (samples, m) for rows of observables (samples, F)."""
        return self.features(observables) @ self.outer.T

    def features(self, observables: Array) -> Array:
        """Return trust [f; 1; h; g] (samples, F + 1 + h + g), on which W3 acts."""
        ones = np.ones((len(observables), 1))
        filters = np.hstack([observables[:, : self.novelty.shape[1] - 1], ones])
        excess = np.maximum(((filters @ self.novelty.T) ** 2).sum(axis=1, keepdims=True) - 1, 0)
        lifted = np.hstack([np.clip(observables, *self.limits), ones])
        for layer in (self.first, self.second):
            lifted = np.hstack([lifted, np.tanh(lifted @ layer.T)])
        return lifted / (1 + excess**2)

    def runner(self, step: float, window: float) -> Callable[[Array], None]:
        """Return what completes runs in place. One thread at a time may call it.

        It takes floats (runs, steps + 1, state) in C order. A state starts with the values that are
        corrected, as many as P reads; then come the term's own state, and the x that P reads. Each
        run's first row is whole. The others get the term's own state, and their correction added.

        Args:
            step: In s, from which the rates follow; infinite for steps from rest to rest.
            window: In s, the time constant of the correction's running mean.
        """
        # One array holds all the matrices, since passing an array costs as much as using it.
        parts = [getattr(self, entry.name) for entry in fields(self)]
        starts = np.cumsum([0, *(part.size for part in parts)])
        shapes = np.column_stack([starts[:-1], [part.shape for part in parts]]).astype(np.int64)
        values = np.concatenate([part.ravel() for part in parts]).astype(float)
        scratch = np.zeros(self.outer.shape[1] + len(self.outer))
        fixed = values, shapes, scratch, 1 / step, -math.expm1(-step / window)
        return bound(_run, fixed, (np.empty((0, 0, 0)),))


@inner
def _dot(values: Array, shapes: Array, matrix: int, row: int, vector: Array, count: int) -> float:
    """Return the product of the first ``count`` values of a matrix's row and of a vector."""
    weights, total = values[shapes[matrix, 0] + row * shapes[matrix, 2] :], 0.0
    for k in range(count):
        total += weights[k] * vector[k]
    return total


@inner
def _entry(values: Array, shapes: Array, matrix: int, row: int, column: int) -> float:
    return values[shapes[matrix, 0] + row * shapes[matrix, 2] + column]


@inner
def _affine(values: Array, shapes: Array, matrix: int, row: int, vector: Array) -> float:
    """Return a matrix's row times [vector; 1]."""
    last = shapes[matrix, 2] - 1
    return _dot(values, shapes, matrix, row, vector, last) + _entry(
        values, shapes, matrix, row, last
    )


@inner
def _remember(values: Array, shapes: Array, x: Array, before: Array, after: Array) -> None:
    """Step the observables from ``before`` to ``after``."""
    count, stages = shapes[_SIGNALS, 1], shapes[_FILTERS, 1]
    for j in range(count):
        signal = _affine(values, shapes, _SIGNALS, j, x)
        for i in range(stages):
            total = _entry(values, shapes, _FILTERS, i, stages) * signal
            for k in range(stages):
                total += _entry(values, shapes, _FILTERS, i, k) * before[k * count + j]
            after[i * count + j] = total if abs(total) > 1e-100 else 0.0  # subnormals are slow
        for i in range(shapes[_PLAYS, 1]):
            radius, place = _entry(values, shapes, _PLAYS, i, j), (stages + i) * count + j
            after[place] = min(max(before[place] + after[j] - before[j], -radius), radius)


@inner
def _read_out(values: Array, shapes: Array, memory: Array, lifted: Array, outputs: Array) -> None:
    size, distance = len(memory), 0.0
    for i in range(shapes[_NOVELTY, 1]):
        distance += _affine(values, shapes, _NOVELTY, i, memory) ** 2
    trust = 1 / (1 + max(distance - 1, 0.0) ** 2)
    for i in range(size):
        least, most = _entry(values, shapes, _RANGE, 0, i), _entry(values, shapes, _RANGE, 1, i)
        lifted[i] = min(max(memory[i], least), most)
    lifted[size] = 1.0
    for layer in (_FIRST, _SECOND):
        width = shapes[layer, 2]
        for i in range(shapes[layer, 1]):
            lifted[width + i] = 1 - 2 / (
                1 + math.exp(2 * _dot(values, shapes, layer, i, lifted, width))
            )
    for i in range(len(outputs)):
        outputs[i] = trust * _dot(values, shapes, _OUTER, i, lifted, len(lifted))


@compiled
def _run(
    values: Array, shapes: Array, scratch: Array, rate: float, follow: float, states: Array
) -> None:
    size, width = shapes[_BASIS, 1], shapes[_OUTER, 2]
    own, outputs, kept = shapes[_SIGNALS, 2] - 1, scratch[width:], shapes[_KEPT, 1]
    correction = own + 2 * kept
    timer = correction + 3 * size
    memory, source = timer + 1, timer + 1 + shapes[_RANGE, 2]
    for run in range(len(states)):
        for row in range(1, states.shape[1]):
            before, after = states[run, row - 1], states[run, row]
            _remember(values, shapes, after[source:], before[memory:], after[memory:])
            _read_out(values, shapes, after[memory:source], scratch[:width], outputs)
            for i in range(own, own + kept):
                after[i] = _dot(values, shapes, _KEPT, i - own, outputs, len(outputs))
                after[i + kept] = rate * (after[i] - before[i])
            after[timer] = max(before[timer] - 1 / rate, 0.0) if rate > 0 else 0.0
            for i in range(size):
                whole = _dot(values, shapes, _BASIS, i, outputs, len(outputs))
                value, mean = correction + i, correction + 2 * size + i
                after[mean] = before[mean] + follow * (whole - before[mean])
                after[value] = whole + min(after[timer], 1.0) * (after[mean] - whole)
                after[value + size] = rate * (after[value] - before[value])
                after[i] += after[value]
                after[size + i] += after[value + size]
