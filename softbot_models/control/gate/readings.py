"""The drive's recent readings, and which of them can be believed. Stamps are in ns."""

from __future__ import annotations

from collections import deque

import numpy as np

from softbot_models.common import Array, InputError

WINDOW = 400_000_000  # for which readings are kept. Markers contradict a wrong one well within it.
_LEAST = 3  # readings that are kept, however slowly they come


class Readings:
    """A window of readings, each (inputs,) in the model's unit."""

    def __init__(self) -> None:
        self._window: deque[tuple[int, Array]] = deque()
        self._confirmed_since: int | None = None

    def __bool__(self) -> bool:
        return bool(self._window)

    @property
    def stamp(self) -> int:
        """That of the latest reading."""
        return self._window[-1][0]

    @property
    def latest(self) -> Array:
        """The latest reading."""
        return self._window[-1][1]

    def add(self, stamp: int, inputs: Array, confirmed: bool) -> None:
        """Take a reading, and whether the arm's markers agree with it."""
        window = self._window
        if window and stamp < self.stamp:
            window.clear()
            self._confirmed_since = None
        elif window and stamp == self.stamp:
            window.pop()
        window.append((stamp, inputs))
        while len(window) > _LEAST and stamp - window[1][0] >= WINDOW:
            window.popleft()
        if not confirmed:
            self._confirmed_since = None
        elif self._confirmed_since is None:
            self._confirmed_since = stamp

    def since(self, stamp: int = -1) -> Array:
        """Return the readings (samples, inputs) from the last one before a stamp on."""
        rows = []
        for taken, inputs in reversed(self._window):
            rows.append(inputs)
            if taken < stamp:
                break
        return np.array(rows[::-1])

    def confirmed(self) -> Array | None:
        """Return the inputs that markers have had the time to contradict and have not, or None."""
        if self._confirmed_since is None or self.stamp - self._confirmed_since < WINDOW:
            return None
        return np.median(self.since()[:_LEAST], axis=0)

    def present(self, tolerance: Array) -> Array:
        """Return the present inputs, or raise an InputError if a reading spikes.

        Args:
            tolerance: (inputs,), by which a reading may leave the way from the first to the last.
        """
        rows = self.since()
        present = np.median(rows[-_LEAST:], axis=0)
        low, high = np.minimum(rows[0], present), np.maximum(rows[0], present)
        excess = np.maximum(rows - high, low - rows) - tolerance
        sample, index = np.unravel_index(excess.argmax(), excess.shape)
        if excess[sample, index] > 0:
            raise InputError(
                f"the reading of input {index + 1} is not steady: it has just been both"
                f" {present[index]:.4g} and {rows[sample, index]:.4g}"
            )
        return present
