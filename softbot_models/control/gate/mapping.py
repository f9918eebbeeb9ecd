"""Between the model's inputs and the numbers in a drive's message."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.values import listed, vector


@dataclass(frozen=True)
class CommandMap:
    """message[order[i]] = scale[i] * input[i] + offset[i].

    Args:
        order: For each input its place in the message, from 0, or its name in ``joints``.
        scale: From the model's unit to the drive's: one for all, or one each.
        offset: In the drive's unit: one for all, or one each.
        joints: The names of the message's values, in the message's order.
    """

    order: Sequence[int | str] = ()
    scale: Sequence[float] = ()
    offset: Sequence[float] = ()
    joints: Sequence[str] = ()

    def __post_init__(self) -> None:
        values = vars(self)
        values["joints"] = joints = tuple(map(str, listed("command_joints", self.joints, object)))
        if len(set(joints)) < len(joints):
            raise InputError(f"command_joints has a name twice: {list(joints)}")
        entries = list(map(str, listed("command_order", self.order, object)))
        places = {str(index): index for index in range(len(entries))}
        places |= {name: index for index, name in enumerate(joints)}
        values["order"] = order = tuple(places.get(entry, -1) for entry in entries)
        if sorted(order) != list(range(len(order))):
            raise InputError(
                f"command_order must hold each index from 0 to {len(order) - 1} once, or each"
                f" name of command_joints, since a drive needs every value; got {entries}"
            )
        values["scale"] = vector("command_scale", self.scale)
        values["offset"] = vector("command_offset", self.offset)
        if not all(1e-12 <= abs(each) <= 1e12 for each in self.scale):
            raise InputError(f"command_scale has a value of 0, or an absurd one: {self.scale}")

    def check(self, count: int) -> None:
        """Raise an InputError unless the map suits an arm with ``count`` inputs."""
        for name in ("order", "joints", "scale", "offset"):
            given, shared = len(getattr(self, name)), name in ("scale", "offset")
            if given not in (0, count) and not (shared and given == 1):
                wanted = f"one value or {count}" if shared else f"{count} entries"
                raise InputError(f"command_{name} needs {wanted}, got {given}")

    def to_message(self, inputs: Array) -> list[float]:
        """Return the message's values for inputs (inputs,) in the model's unit."""
        values = np.empty(len(inputs))
        values[self._places] = inputs * (self.scale or 1.0) + (self.offset or 0.0)
        return values.tolist()

    def to_inputs(self, values: Sequence[float]) -> Array:
        """Return the inputs (inputs,) in the model's unit that a message's values stand for."""
        return (np.array(values)[self._places] - (self.offset or 0.0)) / (self.scale or 1.0)

    @property
    def _places(self) -> list[int] | slice:
        return [int(place) for place in self.order] or slice(None)
