"""The load cells of a drive by position as a sensor."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from softbot_models import differences
from softbot_models.backbone.readout.base import Readout
from softbot_models.backbone.sensors.sensor import Sensor
from softbot_models.common import Array
from softbot_models.parameters import Parameter, components
from softbot_models.recordings.streams import LOAD_CELLS


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadCells(Sensor):
    """Measures gain T + zero for each tendon, where T is its tension at the base in N.

    Args:
        gains: (tendons,).
        zeros: (tendons,) in N.
    """

    gains: Array
    zeros: Array
    name: str = LOAD_CELLS
    noise_std: float | Array = 0.3

    def predict(self, readout: Readout, states: Array) -> Array:
        return self.gains * readout.base_tensions(states) + self.zeros

    def jacobian(self, readout: Readout, state: Array) -> Array:
        """A taut tendon is taken to slide through its guides, and a slack one to stay slack."""
        taut = self.gains * (readout.base_tensions(state) > 0)
        return taut[:, None] * differences.jacobian(readout.tensions, state)

    def parameters(self) -> tuple[Parameter, ...]:
        gains = (Parameter(f"gains[{i}]", 0.05, logarithmic=True) for i in range(len(self.gains)))
        zeros = components("zeros", len(self.zeros), 0.5, "N")
        return *gains, *zeros, Parameter("latency", 0.02, unit="s")

    def aligned(self, readout: Readout, states: Array, measured: Array) -> LoadCells:
        """Each cell gets the mean and the standard deviation of its tendon's tension."""
        tensions = np.where(np.isfinite(measured), readout.base_tensions(states), np.nan)
        gains = (np.nanstd(measured, axis=0) + 1e-9) / (np.nanstd(tensions, axis=0) + 1e-9)
        return replace(self, gains=gains, zeros=np.nanmean(measured - gains * tensions, axis=0))
