"""Another way to read a recording, which undoes a slip in it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from softbot_models.backbone.identification.first_guess.poses import Poses
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

LENGTH_UNITS = {"mm": 1e-3, "cm": 1e-2, "inches": 0.0254}
_FORCE_UNITS = {"mN": 1e-3, "gf": 9.80665e-3, "lbf": 4.44822, "kgf": 9.80665, "kN": 1e3}
_ANGLE_UNITS = {"degrees": np.pi / 180, "radians": 180 / np.pi}  # each in the other
_SAME_UNIT = (1.4, 1.2)  # factor from a unit that a fit may be off, by tensions and by motors

Groups = tuple[tuple[int, ...], ...]  # of inputs, from 0. Those of a group share one value
_Data = TypeVar("_Data", Episode, Poses)


@dataclass(frozen=True, eq=False)
class Reading:
    """The arm gets gain * inputs[order] + zero, and is seen at marker_gain * markers[marker_order].

    Args:
        gain: A number, or (inputs,).
        zero: Likewise, in the drive's unit.
        order: Indices of the inputs.
        marker_gain: A number, or (3,) for the axes.
        marker_order: Indices of the markers.
        gains: The inputs whose gain is fitted.
        zeros: Those whose zero is fitted.
    """

    gain: Any = 1.0
    zero: Any = 0.0
    order: Any = ...
    marker_gain: Any = 1.0
    marker_order: Any = ...
    gains: Groups = ()
    zeros: Groups = ()

    @property
    def only_zeros(self) -> bool:
        """Whether it fits zeros, and no gain."""
        return bool(self.zeros and not self.gains)

    def of(self, data: _Data) -> _Data:
        """Return an episode or poses as they are read this way."""
        inputs = self.gain * data.inputs[:, self.order] + self.zero
        markers = self.marker_gain * data.markers.swapaxes(0, 1)[self.marker_order].swapaxes(0, 1)
        if isinstance(data, Poses):
            return Poses(inputs, markers)
        return replace(data, inputs=inputs, markers=markers)

    def in_words(self, arm: Arm) -> str:
        """Return what its fitted gains and zeros say of an arm's inputs, and how to mend that."""
        gain, zero = (np.broadcast_to(each, arm.input_count) for each in (self.gain, self.zero))
        words = [_gain_in_words(arm, group, gain[group[0]]) for group in self.gains]
        if shifted := sorted(index + 1 for group in self.zeros for index in group):
            which = f"input{'s' * (len(shifted) > 1)} {', '.join(map(str, shifted))}"
            offsets = " ".join(np.format_float_positional(z, 2, False, False, "-") for z in zero)
            words.append(f"the zero of {which} is off: about --tension-offset {offsets} fits")
        return ", and ".join(words)


AS_GIVEN = Reading()


def _gain_in_words(arm: Arm, group: tuple[int, ...], gain: float) -> str:
    motors, one = arm.motor_driven, len(group) == 1
    unit, units = ("m", LENGTH_UNITS) if motors else ("N", _FORCE_UNITS)
    if arm.input_unit != unit:
        unit, units = "the arm file's unit", _ANGLE_UNITS
    sizes = {unit: 1.0, **units}
    name = min(sizes, key=lambda each: abs(np.log(abs(gain) / sizes[each])))
    are, have, them = ("is", "has", "it") if one else ("are", "have", "them")
    known = abs(np.log(abs(gain) / sizes[name])) < np.log(_SAME_UNIT[motors])
    if known and (name != unit or gain < 0):
        faults = [f"{are} in {name}, not {unit}"] * (name != unit)
        advice = f"{np.sign(gain) * sizes[name]:g}"
    else:
        faults, advice = [f"{have} another scale than {unit}"], f"about {gain:.2g}, as fitted"
    positive = f"{'pulling a tendon in' if motors else 'a tension'} must be positive"
    faults += [f"{have} the wrong sign ({positive})"] * bool(gain < 0)
    which = f"input {group[0] + 1}" if one else "the inputs"
    return f"{which} {' and '.join(faults)}: multiply {them} by {advice}"
