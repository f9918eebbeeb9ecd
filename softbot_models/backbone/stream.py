"""A model that advances by the stamps of its inputs."""

from __future__ import annotations

from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError


class Stream:
    """Starts at rest under the first inputs. Stamps are integer nanoseconds.

    The model steps on an even grid from the first stamp, each time with the mean of the inputs
    held during that step. So one held signal gives the same states at any message rate. A stamp
    inside a step is answered by a trial step, which is interpolated and not kept.
    """

    def __init__(self, model: BackboneModel, stamp: int, inputs: Array) -> None:
        self.model = model
        self.stamp = self.start = self._grid = stamp
        self._period = round(model.time_step * 1e9)
        self._held = inputs
        self._impulse: Array | None = None  # of the inputs since the grid's last point
        self._on_grid = self.state = model.system.rest(inputs[None])[0]
        self.within_reach = True

    def push(self, stamp: int, inputs: Array) -> Array:
        """Advance to ``stamp``, return the state there, and hold ``inputs`` from there on."""
        if stamp < self.stamp:
            raise InputError("a stream cannot go back in time")
        while stamp >= self._grid + self._period:
            mean = self._held
            if self._impulse is not None:
                remaining = self._grid + self._period - self.stamp
                mean = (self._impulse + remaining * mean) / self._period
            self.stamp = self._grid = self._grid + self._period
            self._impulse = None
            self._step(mean)
        if stamp > self.stamp:
            impulse = float(stamp - self.stamp) * self._held
            self._impulse = impulse if self._impulse is None else self._impulse + impulse
        self.stamp, self._held = stamp, inputs
        self.state = self._on_grid
        if self._impulse is not None:
            elapsed = stamp - self._grid
            after, self.within_reach = self.model.system.step(self.state, self._impulse / elapsed)
            fraction = elapsed / self._period
            self.state = self.model.readout.between(
                self.state, after, fraction, self.model.time_step
            )
        return self.state

    def _step(self, mean: Array) -> None:
        self._on_grid, self.within_reach = self.model.system.step(self._on_grid, mean)
