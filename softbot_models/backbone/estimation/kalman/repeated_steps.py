"""Sparing the model's steps that a late measurement would only repeat."""

from __future__ import annotations

from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.common import Array


class RepeatedSteps:
    """A model's ``step`` that keeps its latest results.

    A step that is redone for a late measurement starts where it did the first time.

    Args:
        system: The model's dynamics.
        kept: The number of results.
    """

    def __init__(self, system: Dynamics, kept: int = 32) -> None:
        self._step, self._kept = system.step, kept
        self._results: dict[tuple[bytes, bytes], tuple[Array, bool]] = {}

    def __call__(self, state: Array, inputs: Array) -> tuple[Array, bool]:
        """Return what ``Dynamics.step`` does. The caller may change the state that it gets."""
        key, results = (state.tobytes(), inputs.tobytes()), self._results
        if (result := results.get(key)) is None:
            if len(results) == self._kept:
                del results[next(iter(results))]
            result = results[key] = self._step(state, inputs)
        return result[0].copy(), result[1]
