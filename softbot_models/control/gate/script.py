"""A script of inputs on its way through the gate. Stamps are in ns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from softbot_models.common import Array
from softbot_models.control.gate.gate import CommandGate
from softbot_models.recordings import Episode

TICK = 0.01  # s between the commands of a ramp or a hold
_RAMP_TIME = 2.0  # s across an input's whole range, and after Ctrl-C; `ros2 launch` allows five
_NEAR = 1e-3  # of an input's range: a step so small needs no ramp


class ScriptRun:
    """Plays rows of inputs, and ramps to them from wherever the arm is.

    The script's time stands still while the gate waits for the drive, or while nobody calls
    ``step``. So it goes on where it stalled, and never catches up in a burst.

    Args:
        gate: One that has just been started.
        present: (inputs,) in the model's unit, what ``start`` returned.
        episodes: The script.
        speed: Times real time.
        loop: Whether to start again at the end.
    """

    def __init__(
        self,
        gate: CommandGate,
        present: Array,
        episodes: Sequence[Episode],
        speed: float = 1.0,
        loop: bool = False,
    ) -> None:
        self._gate, self._last, self._wanted = gate, present, present
        self._rows = self._script(episodes, speed, loop)
        self._ended = False
        self.due = 0  # when ``step`` is to be called next

    def release(self) -> None:
        """Leave the script, and ramp down to zero."""
        zero = self._gate.limits.clipped(0 * self._last)
        self._rows, self._ended = self._ramp(zero, _RAMP_TIME * np.any(self._last != zero)), False

    def step(self, now: int, paused: bool = False) -> Array | None:
        """Return the next command (inputs,), or None once all is sent or the gate has closed.

        Args:
            now: The present time.
            paused: Whether to repeat the last command.
        """
        gate, interval = self._gate, TICK
        moving = not (paused or gate.waiting or gate.fault)
        if moving and (row := next(self._rows, None)):
            interval, self._wanted = row
        elif moving:
            self._ended = True
        command = gate.command(now, self._wanted if moving else None)
        if command is None:
            return None
        if (gate.fault or self._ended) and np.array_equal(command, self._last):
            return None
        self._last = command
        self.due = max(self.due, now - round(interval * 0.5e9)) + round(interval * 1e9)
        return command

    def _script(
        self, episodes: Sequence[Episode], speed: float, loop: bool
    ) -> Iterator[tuple[float, Array]]:
        """Yield each row with the seconds until the next. A row that lasts long is repeated."""
        while True:
            for episode in episodes:
                share = (np.abs(episode.inputs[0] - self._last) / self._gate.limits.span).max()
                yield from self._ramp(episode.inputs[0], _RAMP_TIME * (share > _NEAR) * share**0.5)
                intervals = np.append(np.diff(episode.times) / speed, TICK)
                for interval, inputs in zip(intervals.tolist(), episode.inputs, strict=True):
                    parts = max(int(interval / (2.5 * TICK)), 0) + 1
                    for _ in range(parts):
                        yield interval / parts, inputs
            if not loop:
                return

    def _ramp(self, end: Array, seconds: float) -> Iterator[tuple[float, Array]]:
        start = self._last
        for phase in np.linspace(0, math.pi, math.ceil(seconds / TICK) + 1)[1:]:
            yield TICK, end + (start - end) * (1 + math.cos(phase)) / 2
        self._wanted = end
