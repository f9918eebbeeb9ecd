"""How the correction adapts when arm or markers do worse than they did in the fit."""

from __future__ import annotations

from typing import NamedTuple

from softbot_models.common import Array

_MAX_SCALE = 1e9
_LASTING = 0.3  # of a sudden force's variance, by which the forces then change in each step
_SHAKEN = 1000.0
_AGILE = 10.0
_MAX_NOISE = 2500.0
_MEMORY = 0.05  # the weight of the latest markers in the misfit


class Tuning(NamedTuple):
    """The defaults are what the fit found. Neither factor goes below that."""

    process: float = 1.0  # factor of the process noise
    noise: float = 1.0  # factor of the markers' variance
    misfit: float = 0.0  # m^2 on each axis, of an error of shape that no correction removes
    residual: Array | None = None  # m, what the last correction left of the markers' error

    @property
    def shaken(self) -> bool:
        """Whether sudden forces have acted lately, and so are to be expected."""
        return bool(self.process > _SHAKEN)

    def updated(self, innovation: Array, inverse: Array, variance: float) -> Tuning:
        """Learn from an innovation with this inverse covariance, of which markers have a part."""
        pulls, trace = inverse.dot(innovation), inverse.trace()
        left = float(pulls.dot(pulls))
        # What the model's error explains, and what it does not, each over what was expected.
        explained = (pulls.dot(innovation) - variance * left) / max(
            len(pulls) - variance * trace, 1e-9
        )
        process = min(
            max(self.process * 1.25 ** (min(max(explained, 0), 10) - 1.5), 1.0), _MAX_SCALE
        )
        noise = min(max(self.noise * 1.1 ** (min(left / trace, 10.0) - 1.2), 1.0), _MAX_NOISE)
        # Noise is new each time, so what two residuals in a row share is the model's.
        residual, misfit = variance * pulls, self.misfit
        if self.residual is not None and len(self.residual) == len(residual):
            misfit += _MEMORY * (residual.dot(self.residual) / len(residual) - misfit)
        return Tuning(process, noise, misfit, residual)

    def agile(self) -> Tuning:
        """Return the tuning for forces that are known to act, and so may change at any time."""
        return self._replace(process=max(self.process, _AGILE))

    def noisier(self) -> Tuning:
        """Return the tuning for markers that keep missing every shape of the model."""
        return self._replace(noise=min(4 * self.noise, _MAX_NOISE))

    def after_force(self, factor: float) -> Tuning:
        """Return the tuning after a sudden force of this many times the process noise."""
        return self._replace(process=min(max(self.process, _LASTING * factor), _MAX_SCALE))
