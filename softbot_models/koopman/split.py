"""The Strang splitting Kf Kh Kf of a known term and whatever acts between its half steps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from softbot_models.common import Array


@dataclass(frozen=True, eq=False)
class Split:
    """Theta[k+1] = Kf Kh Kf Theta[k], for Theta = [phi(x); u] and Kf = exp(L dt / 2).

    Args:
        half: Kf, (features, features).
    """

    half: Array

    @classmethod
    def of(cls, generator: Array, time_step: float) -> Split:
        """Return the split for the known term's generator L, and a step dt in s."""
        return cls(scipy.linalg.expm(generator * time_step / 2))

    def whole(self, between: Array) -> Array:
        """Return Kf Kh Kf, for a Kh of (features, features)."""
        return self.half @ between @ self.half

    def at_the_middle(self, before: Array, after: Array) -> tuple[Array, Array]:
        """Return what Kh takes and what it gives, for Theta (features, samples) around a step."""
        return self.half @ before, np.linalg.pinv(self.half) @ after

    def port(self, inputs: slice) -> Array:
        """Return the step's response (features, inputs) to forces that act between its halves.

        The forces f are found at the middle, and are inputs of the known term. Kh adds Kf [0; f] to
        Theta: it sets the inputs, and makes up for their absence from the first half step. A plain
        kick would not do: with this one, a stiff system rests exactly where its forces balance.

        Args:
            inputs: The rows of Theta that hold the known term's inputs.
        """
        return self.half @ self.half[:, inputs]
