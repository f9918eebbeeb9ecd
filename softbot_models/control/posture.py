"""Using the spare freedom of an arm of several sections to keep its motors from their end stops."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array
from softbot_models.control.errors import ControlError
from softbot_models.control.plant import can_turn_tip
from softbot_models.control.statics import Statics, sections

_ZONE = 0.25  # of the way between an input's limits, at each end, out of which it is drawn
_TIME = 0.1  # s, the time constant of that
_FASTEST = 0.5  # of an input's range a second
_STILL = 0.005  # of the arm's size: the tip's move that costs as much as an input's whole range
_TAUT = 0.02  # of its tendons' limits: the change of a section's tension that costs as much
_FRESH = 0.08  # s for which a projection is used


class Posture:
    """du/dt = -N e / T, for the depths e of the inputs in the zones at their limits.

    N = (I + J'J + G'G)^-1 leaves the changes that neither move the tip nor tighten a section. J and
    G are the weighted gains at rest of the tip, and of each section's summed tension. A plan that
    only follows the tip lets the shape drift along these changes, from move to move, until a motor
    is at its end. Co-contraction is left to the plan, which keeps the tendons just taut.
    """

    def __init__(self) -> None:
        self._projection, self._age = np.empty((0, 0)), _FRESH

    def change(
        self, statics: Statics, inputs: Array, seconds: float, guide: Array | None = None
    ) -> Array:
        """Return the change (inputs,) that is due in some seconds.

        Args:
            statics: Of the plant.
            inputs: (inputs,), the last command.
            seconds: At the full pace.
            guide: (inputs,) on a way round. Then e is the distance from these.
        """
        plant, (low, high, _) = statics.plant, statics.limits
        zone, self._age = _ZONE * (high - low), self._age + seconds
        aim = np.clip(inputs, low + zone, high - zone) if guide is None else guide
        wanted = (aim - inputs) / plant.spans
        if not (wanted.any() and plant.model.motor_driven and can_turn_tip(plant.model)):
            return 0 * inputs
        if self._age >= _FRESH:
            try:
                tip, tensions = np.split(statics.rest(inputs).gain, [plant.tracked])
            except ControlError:
                return 0 * inputs
            groups = sections(plant.model)
            tightening = groups.dot(tensions) / groups.dot(statics.most)[:, None]
            gains = np.vstack([tip / (_STILL * statics.size), tightening / _TAUT])
            self._projection, self._age = np.linalg.inv(np.eye(len(low)) + gains.T.dot(gains)), 0.0
        rates = self._projection.dot(wanted) / max(_TIME, seconds)
        return plant.spans * seconds * rates / max(np.abs(rates).max() / _FASTEST, 1.0)
