"""Running a chain of actuators under inputs that are held for any times."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.actuators.base import Chain
from softbot_models.actuators.servo import Servo
from softbot_models.common import Array

_INSTANT = 1e-6  # s, for which the actuators see a row that lasts no time


class UnevenRun(NamedTuple):
    """A chain between two rows of inputs.

    The size of a servo's state depends on the step through its dead time. So that is taken out of
    the chain, and applied here to the rows that are still under way.
    """

    chain: Chain  # without the dead time
    delays: Array  # (inputs,) in s
    state: Array
    edges: Array  # (rows + 1,) in s up to 0, between which the past rows were held
    past: Array  # (rows, inputs)

    @classmethod
    def at_rest(cls, chain: Chain, inputs: Array) -> UnevenRun:
        """Return a chain at rest under inputs (inputs,). Only its first stage may be a servo."""
        first, delays = chain.stages[0], np.zeros(chain.input_size)
        if isinstance(first, Servo):
            prompt = replace(first, delay=tuple(delays), longest=0.0)
            chain, delays = Chain((prompt, *chain.stages[1:])), np.array(first.delay)
        edges = np.array([-delays.max() - _INSTANT, 0.0])
        return cls(chain, delays, chain.rest(inputs, 1.0)[0], edges, np.array([inputs]))

    def after(
        self, inputs: Array, durations: Array, longest: float
    ) -> tuple[UnevenRun, Array, Array, Array]:
        """Hold each row of inputs, in pieces within which the outputs count as constant.

        Args:
            inputs: (rows, inputs).
            durations: (rows,) in s.
            longest: In s, of a piece while a servo moves.

        Returns:
            The run afterwards, the outputs (pieces, outputs), the pieces' durations (pieces,) in s,
            and the index (rows,) of each row's last piece.
        """
        counts = np.ones(len(durations), dtype=int)
        if isinstance(self.chain.stages[0], Servo):
            counts = np.maximum(np.ceil(np.round(durations / longest, 6)), 1).astype(int)
        pieces = np.repeat(durations / counts, counts)
        steps, held = np.maximum(pieces, _INSTANT), np.repeat(inputs, counts, axis=0)
        times = np.append(0.0, np.cumsum(steps))
        edges, rows = np.append(self.edges, times[1:]), np.vstack([self.past, held])
        for index in np.flatnonzero(self.delays):
            integral = np.append(0.0, np.cumsum(np.diff(edges) * rows[:, index]))
            held[:, index] = np.diff(np.interp(times - self.delays[index], edges, integral)) / steps
        state, outputs = self.state, np.empty((len(steps), self.chain.output_size))
        for piece, step in enumerate(steps.tolist()):
            state, outputs[piece] = self.chain.step(state, held[piece], step)
        first = max(int(np.searchsorted(edges, times[-1] - self.delays.max())) - 1, 0)
        run = self._replace(state=state, edges=edges[first:] - times[-1], past=rows[first:])
        return run, outputs, pieces, np.cumsum(counts) - 1
