"""The interface through which the simulator, the fit and the filter see any sensor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models import differences
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import Readout
from softbot_models.common import Array
from softbot_models.parameters import Parameter
from softbot_models.rod import Arm

MOUNTING = 0.05  # rad, by which a sensor may sit askew of its first guess


@dataclass(frozen=True, eq=False, kw_only=True)
class Sensor(ABC):
    """y(t + latency) = h(x(t)) + v, for the model's state x and white noise v.

    A measurement y is a flat row of values, which are NaN where they are missing. A subclass gives
    ``predict``, and has its calibration in further fields.

    Args:
        name: Of its measurements, in an episode and in ``CorrectedStream.measure``.
        noise_std: Of v, in the residual's unit: one for all its values, or one for each.
        latency: In s, by which its stamps trail the inputs'.
        unused: The groups of its residual, counted from 0, that a fit has left out: such as a load
            cell that was broken then.
    """

    name: str
    noise_std: float | Array
    latency: float = 0.0
    unused: tuple[int, ...] = ()

    #: The consecutive values of a residual that are rejected together, such as a point's x, y, z.
    group_size: ClassVar[int] = 1

    @abstractmethod
    def predict(self, readout: Readout, states: Array) -> Array:
        """Return h(x) (..., values) for states (..., state) that ``readout`` belongs to."""

    def residual(self, measured: Array, predicted: Array) -> Array:
        """Return y - h(x) (..., rows); the two broadcast.

        Values that are no vector, such as a quaternion, need their own, which may have fewer rows.
        """
        return measured - predicted

    def masked(self, values: Array) -> Array:
        """Return measurements (..., values) with NaN for the ``unused`` groups."""
        if not self.unused:
            return values
        rows = self.residual(*np.ones((2, values.shape[-1]))).size
        groups = np.arange(values.shape[-1]) * (rows // self.group_size) // values.shape[-1]
        return np.where(np.isin(groups, self.unused), np.nan, values)

    def jacobian(self, readout: Readout, state: Array) -> Array:
        """Return H (rows, state) at one state, where residual(h(x + d), h(x)) = H d for small d."""
        here = self.predict(readout, state)
        return differences.jacobian(
            lambda states: self.residual(self.predict(readout, states), here), state
        )

    def shape_jacobian(self, readout: Readout, state: Array) -> Array:
        """Return ``jacobian`` for a sensor of the shape, which the state's leading values give."""

        def residuals(leading: Array) -> Array:
            predicted = self.predict(readout, leading)
            return self.residual(predicted, predicted[-1])  # the last row is the state itself

        part = differences.jacobian(residuals, state[: readout.size])
        result = np.zeros((len(part), len(state)))
        result[:, : readout.size] = part
        return result

    def parameters(self) -> tuple[Parameter, ...]:
        """Return what a fit may change, by paths from the sensor."""
        return ()

    def placed(self, arm: Arm, capture: Capture) -> Sensor:
        """Return it with what it shares with an arm and the cameras, such as gravity."""
        return self

    def remounted(self, turn: Rotation) -> Sensor:
        """Return it with the same readings, after all vectors in the base frame took this turn.

        The turn is about z, and is also that of the vectors in each cross-section's frame.
        """
        return self

    def aligned(self, readout: Readout, states: Array, measured: Array) -> Sensor:
        """Return it with a first calibration, in closed form.

        Args:
            readout: Of the states.
            states: (samples, state), which are about right.
            measured: (samples, values), at those states.
        """
        return self

    def centred(self, residuals: Array) -> Array:
        """Return a short run's residuals (samples, rows) less what is unknown anew in each run."""
        return residuals
