"""The rests of many states of a rod, in one call of its compiled Newton iteration."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array
from softbot_models.compiling import bound
from softbot_models.rod import Rod
from softbot_models.rod.kernels import stepping
from softbot_models.rod.kernels.tables import Tape

_TOLERANCE = 1e-6  # rad. The energy's error is of second order in it.
_RAMP = 0.25  # of the inputs' range: friction follows a greater change in several steps
_MAX_STEPS = 20


class RestBatch:
    """Each row is solved from its own state, so no result depends on the other rows.

    Args:
        rod: The rod. Its weight, its tendons and its learnt force act.
        friction: The capstan coefficient with which the tendons stick; 0 lets them slide.
    """

    def __init__(self, rod: Rod, friction: float) -> None:
        self._layout, self._friction, radian = rod.layout, friction, rod.length**-0.5
        self._ramp = _RAMP * np.maximum(np.ptp(rod.arm.input_range, axis=0), 1e-9)
        self._steps = np.ones((1, 2))
        scheme = stepping.Scheme(np.ones((3, 1)), False, friction, _TOLERANCE * radian, radian, 0)
        rows = np.empty((0, 0, 0))
        no_tape = Tape(np.empty(0), np.empty((0, 0)), rows.astype(np.int8), rows)
        self._force = np.zeros(rod.size)
        body = rod.body._replace(force=self._force)
        tables = rod.mesh.grid, body, rod.tendons, *rod.scratch(1), scheme, no_tape
        self._run = bound(stepping.run, tables, (rows, self._steps, rows))

    def __call__(self, states: Array, inputs: Array, forces: Array | None = None) -> Array:
        """Return the rod's states (rows, layout.size) at rest; NaN where it finds none.

        Args:
            states: (rows, at least layout.size), from which the rod creeps to rest.
            inputs: (rows, tendons) in the drive's unit, which the states' own go over to.
            forces: (rows, n), generalised forces that act as well.
        """
        if forces is None:
            self._force[:] = 0.0
            return self._rests(states, inputs)
        rests = np.empty((len(states), self._layout.size))
        for row, force in enumerate(forces):
            self._force[:] = force
            rests[row] = self._rests(states[row, None], inputs[row, None])[0]
        return rests

    def _rests(self, states: Array, inputs: Array) -> Array:
        layout = self._layout
        runs = np.zeros((len(states), 2, layout.size))
        held = np.array(inputs[:, None], dtype=float, order="C")
        if not self._friction:
            runs[:, 0, layout.coordinates] = states[:, layout.coordinates]
            return self._solve(runs, held, 1.0)
        runs[:, 0] = states[:, : layout.size]
        changes = np.abs(inputs - states[:, layout.inputs]) / self._ramp
        steps = np.ceil(np.fmin(np.fmax(changes.max(axis=1), 1.0), _MAX_STEPS))
        for count in set(steps.tolist()):
            rows = steps == count
            runs[rows, 1] = self._solve(runs[rows], held[rows], count)
        return runs[:, 1]

    def _solve(self, runs: Array, held: Array, steps: float) -> Array:
        self._steps[0, 1], row = steps, 0
        while (row := row + self._run(held[row:], self._steps, runs[row:])) < len(runs):
            runs[row, 1] = np.nan
            row += 1
        return runs[:, 1]
