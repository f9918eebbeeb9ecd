"""How the correction adapts when arm or markers do worse than they did in the fit."""

from __future__ import annotations

from typing import NamedTuple

from softbot_models.common import Array

_MAX_SCALE = 1e6
_MAX_NOISE = 400.0
_MEMORY = 0.05  # the weight of the latest markers in the misfit


class Tuning(NamedTuple):
    """The defaults are what the fit found. Neither factor goes below that."""

    process: float = 1.0  # factor of the process noise
    noise: float = 1.0  # factor of the markers' variance
    misfit: float = 0.0  # m^2 on each axis, of an error of shape that no correction removes
    residual: Array | None = None  # m, what the last correction left of the markers' error

    def updated(self, innovation: Array, inverse: Array, variance: float) -> Tuning:
        """Learn from an innovation with this inverse covariance, of which markers have a part."""
        pulls, trace = inverse.dot(innovation), inverse.trace()
        left = float(pulls.dot(pulls))
        # What the model's error explains, and what it does not, each over what was expected.
        explained = (pulls.dot(innovation) - variance * left) / max(
            len(pulls) - variance * trace, 1e-9
        )
        process = min(max(self.process * 1.1 ** (min(explained, 10.0) - 1), 1.0), _MAX_SCALE)
        noise = min(max(self.noise * 1.05 ** (min(left / trace, 10.0) - 1.2), 1.0), _MAX_NOISE)
        # Noise is new each time, so what two residuals in a row share is the model's.
        residual, misfit = variance * pulls, self.misfit
        if self.residual is not None and len(self.residual) == len(residual):
            misfit += _MEMORY * (residual.dot(self.residual) / len(residual) - misfit)
        return Tuning(process, noise, misfit, residual)

    def widened(self) -> Tuning:
        """Return the tuning for a model that markers keep contradicting."""
        return self._replace(process=min(3 * self.process, _MAX_SCALE))
