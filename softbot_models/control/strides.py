"""A model's run in which the arm takes longer steps than its drive, since those cost the most."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.backbone.dynamics.learnt import LearntDynamics
from softbot_models.common import Array


class Strides:
    """The arm takes one step for several of the model's, under the mean of what its drive gives.

    Args:
        system: A model's dynamics, as ``for_prediction`` gives them. With a ``stride`` over 1 they
            must be of a rod.
        stride: The model's steps in one of the arm.
    """

    def __init__(self, system: Dynamics, stride: int) -> None:
        self._system, self._stride = system, stride
        core = system.core if isinstance(system, ActuatedDynamics) else system
        self._core = _lengthened(core, stride) if stride > 1 else core

    def __call__(self, state: Array, inputs: Array) -> Array:
        """Return states (steps / stride + 1, n) from a state (n,), under inputs (steps, inputs)."""
        system, stride, size = self._system, self._stride, self._core.state_size
        if stride == 1:
            return system.rollout(state, inputs)[0]
        states, acting = np.tile(state, (len(inputs) // stride + 1, 1)), inputs
        if isinstance(system, ActuatedDynamics):
            drive = slice(size, -system.input_size)
            own, acting = system.drive.rollout(state[drive], inputs, system.time_step)
            states[:, drive], states[1:, drive.stop :] = own[::stride], inputs[stride - 1 :: stride]
        means = acting.reshape(-1, stride, acting.shape[1]).mean(axis=1)
        states[:, :size] = self._core.rollout(state[:size], means)[0]
        return states


def _lengthened(core: Any, factor: int) -> Dynamics:
    if isinstance(core, LearntDynamics):
        known: Any = _lengthened(core.known, factor)
        return replace(core, known=known)
    return replace(core, time_step=factor * core.time_step, force_fade=core.force_fade**factor)
