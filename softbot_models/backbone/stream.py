"""A model that advances by the stamps of its inputs."""

from __future__ import annotations

from numbers import Integral

from softbot_models.backbone.model import MAX_STEPS, BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.values import array, instance, integer


def checked_stamp(stamp: int) -> int:
    """Return a stamp (ns) as an int, without the rounding that a float would bring."""
    return int(stamp) if isinstance(stamp, Integral) else integer("stamp", stamp, least=-(2**63))


class Stream:
    """Starts at rest under the first inputs. Stamps are integer nanoseconds.

    The model steps on an even grid from the first stamp, each time with the mean of the inputs
    held during that step. So one held signal gives the same states at any message rate. A stamp
    inside a step is answered by a trial step, which is interpolated and not kept.

    A settled model takes inputs that come slowly for a pose: it goes to its rest under them, and
    its grid starts anew there.

    Args:
        model: The model to run.
        stamp: Time of the first inputs, in ns.
        inputs: (inputs,) in N, or in the unit that the model was fitted on.
    """

    stamp: int
    _grid: int  # the stamp of the last whole step
    _impulse: Array | None  # of the inputs since the grid's last point
    _held: Array
    _on_grid: Array

    def __init__(self, model: BackboneModel, stamp: int, inputs: Array) -> None:
        self.model = instance("model", model, BackboneModel)
        stamp, inputs = self._checked(stamp, inputs)
        self.start = stamp
        self._period = round(model.time_step * 1e9)
        self._start_grid(stamp, inputs, model.system.rest(inputs[None])[0])

    def push(self, stamp: int, inputs: Array) -> Array:
        """Advance to a stamp, and return the state there. After an error nothing has changed.

        Args:
            stamp: In ns, not before the last one.
            inputs: (inputs,) that act from this stamp on, in the model's unit.
        """
        stamp, inputs = self._checked(stamp, inputs)
        if stamp < self.stamp:
            raise InputError("a stream cannot go back in time")
        if stamp - self.stamp > MAX_STEPS * self._period:
            raise InputError(f"the stamp is {(stamp - self.stamp) / 1e9:g} s after the last one")
        return self.advance(stamp, inputs).copy()

    def advance(self, stamp: int, inputs: Array) -> Array:
        """Do as ``push``, for a caller that checks its arguments and changes neither array."""
        if self.model.settled and self.model.takes_as_pose((stamp - self.stamp) / 1e9):
            self._settle(stamp, inputs)
        elif stamp - self._grid == self._period and self._impulse is None:  # one whole step
            held, self._held = self._held, inputs
            self.stamp = self._grid = stamp
            self._step(held)
            self.state = self._on_grid
            return self.state
        while stamp >= self._grid + self._period:
            mean = self._held
            if self._impulse is not None:
                remaining = self._grid + self._period - self.stamp
                mean = (self._impulse + remaining * mean) / self._period
            self._grid += self._period
            self._held, self.stamp = self._inputs_at(self._grid, stamp, inputs), self._grid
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

    def _start_grid(self, stamp: int, inputs: Array, state: Array) -> None:
        self.stamp = self._origin = self._grid = stamp
        self._held = inputs
        self._impulse = None
        self._on_grid = self.state = state
        self.within_reach = bool(self.model.system.in_range(state[None], inputs[None])[0])

    def _settle(self, stamp: int, inputs: Array) -> None:
        self._start_grid(stamp, inputs, self.model.system.settle(self.state, inputs[None])[0])

    def _inputs_at(self, time: int, next_stamp: int, next_inputs: Array) -> Array:
        """Return the inputs that act from a time between the present stamp and the next."""
        if not self.model.capture.sampled_inputs or time == next_stamp:
            return self._held
        fraction = (time - self.stamp) / (next_stamp - self.stamp)
        return self._held + fraction * (next_inputs - self._held)

    def _checked(self, stamp: int, inputs: Array) -> tuple[int, Array]:
        inputs = self.model.check_inputs(array("inputs", inputs, (None,)))
        return checked_stamp(stamp), inputs

    def _step(self, mean: Array) -> None:
        self._on_grid, self.within_reach = self.model.system.step(self._on_grid, mean)
