"""Runs a model on from its states with the inputs held, to see what energy becomes motion."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.dynamics.energy import FREE_ENERGY_MARGIN, ArmEnergy
from softbot_models.common import Array
from softbot_models.contact.swing import Swing

_LEAST_STEPS = 5  # in half a period; fewer would miss the swing's greatest speed
_MOST_STEPS = 24  # for the time that they take; the energy left after them counts whole


class LookAhead:
    """Follows an arm with friction for half a period. Others keep most of their energy so long.

    Args:
        model: One that knows its arm.
    """

    def __init__(self, model: BackboneModel) -> None:
        assert model.mechanics is not None and model.energy is not None
        self.model = model
        self.energy: ArmEnergy = model.energy
        steps = math.ceil(self.energy.half_period / model.time_step)
        self._system, self._steps = model.system, min(steps + steps % 2, _MOST_STEPS)
        if not model.system.has_friction or steps < _LEAST_STEPS:
            self._steps = 0
            return
        quick = model.mechanics.for_prediction(self._steps)
        if quick and quick[1] >= _LEAST_STEPS:
            self._system, self._steps = model.system.with_core(quick[0]), quick[1]
        inputs = model.input_range[:1]
        self(model.system.rest(inputs), inputs, np.zeros(1, bool))  # loads the compiled code

    def __call__(
        self, states: Array, inputs: Array, untouched: Array
    ) -> tuple[list[float], list[Swing | None]]:
        """Return each state's free energy in J, and its swing; None where there is no valid one.

        Args:
            states: (rows, n), the model's.
            inputs: (rows, inputs) in the drive's unit, which are held.
            untouched: (rows,), whether sensors show that nothing acts on the arm. If they do not,
                the state's outside forces let go at the start.
        """
        if not self._steps:
            return self.energy.free_energy(states, inputs, untouched).tolist(), [None] * len(states)
        starts = states.copy()
        starts[~untouched, self._system.layout.forces] = 0.0
        runs, valid = self._system.rollout(starts, inputs[None].repeat(self._steps, axis=0))
        runs[0] = states
        ends = (states, runs[-1]), (inputs, inputs), (untouched, untouched)
        free, left = self.energy.free_energy(*map(np.concatenate, ends)).reshape(2, -1)
        positions, _, velocities = self.model.readout.shape(runs)
        usable = valid.all(axis=0) & np.isfinite(left + velocities.sum(axis=(0, 2, 3)))
        arm = FREE_ENERGY_MARGIN, self.energy.buckling_load
        return free.tolist(), [
            Swing(positions[:, row], velocities[:, row], float(left[row]), *arm) if good else None
            for row, good in enumerate(usable)
        ]
