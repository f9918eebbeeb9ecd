"""Calibrating an arm's description, and its capture system, against recorded markers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.alignment import align
from softbot_models.backbone.identification.descent import Quadratic, descend
from softbot_models.backbone.identification.known_term import time_step_for
from softbot_models.backbone.identification.preparation import marker_noise, upsampled
from softbot_models.backbone.identification.unknowns import Unknowns
from softbot_models.backbone.identification.windows import Windows
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

# Steps in a window, windows, and evaluations. Short windows have no false minima, whatever the
# description's frequency; long ones show the frequency and the damping.
_SHORT = (40, 12, 10)
_LONG = (200, 7, 4)
_EVIDENCE = 12.0  # chi-square for each number, for a frame, a lag or marker offsets to be kept


class Calibration:
    """Gauss-Newton on marker error, with the description as the prior.

    The frame, the lag and the markers' offsets are kept only where the data clearly asks for
    them. Else they would soak up noise, and forces that the rod lacks.
    """

    def __init__(self, drawing: Arm, arc_lengths: Array, fit_arm: bool = True) -> None:
        self._unknowns = unknowns = Unknowns(drawing, arc_lengths)
        self._arc_lengths = arc_lengths
        self._values = np.zeros(unknowns.size)
        self._free = np.ones(unknowns.size, dtype=bool)
        self._sampled = False
        self._free[unknowns.physical] = self._fit_arm = fit_arm

    @property
    def arm(self) -> Arm:
        """The calibrated description."""
        return self._unknowns.arm(self._values) if self._fit_arm else self._unknowns.drawing

    @property
    def capture(self) -> Capture:
        """The capture system that was found."""
        return replace(self._unknowns.capture(self._values), sampled_inputs=self._sampled)

    def start(self, episodes: Sequence[Episode], progress: Callable[[float], object]) -> None:
        """Find the values from the description alone."""
        unknowns = self._unknowns
        self._values = unknowns.start(align(unknowns.drawing, episodes, self._arc_lengths))
        self._free[unknowns.frame.start :] = True
        self._values[~self._free] = 0.0
        progress(0.1)
        self._stage(episodes, *_SHORT)
        progress(0.4)
        self.refine(episodes)

    def as_sampled(self, episodes: Sequence[Episode]) -> list[Episode] | None:
        """Return the episodes with interpolated inputs, if holding them is what made the lag."""
        step = time_step_for(self.arm)
        delay = (float(np.median(np.concatenate([np.diff(e.times) for e in episodes]))) - step) / 2
        if delay < step / 4 or self.capture.lag > -delay / 2:
            return None
        self._sampled = True
        return [upsampled(episode, step) for episode in episodes]

    def refine(self, episodes: Sequence[Episode]) -> None:
        """Improve the values on long windows."""
        self._free[self._unknowns.frame.start :] = True
        self._stage(episodes, *_LONG, prune=True)

    def _stage(
        self,
        episodes: Sequence[Episode],
        steps: int,
        count: int,
        evaluations: int,
        prune: bool = False,
    ) -> None:
        unknowns = self._unknowns
        windows = Windows(unknowns, self._values, episodes, time_step_for(self.arm), steps, count)
        values = np.pad(self._values, (0, windows.size - unknowns.size))
        free = np.pad(self._free, (0, windows.size - unknowns.size), constant_values=True)
        noise = max(marker_noise(episodes), 2e-4 * unknowns.drawing.length)
        starts = np.arange(windows.size) >= unknowns.size
        here = windows.evaluate(values)
        if here is None:
            raise InputError("the described arm cannot be simulated under these tensions")
        # First the windows' starts alone, then all; the noise is judged anew before each descent.
        for moving, limit in ((starts, 1), (free, evaluations // 2), (free, evaluations // 2)):
            windows.scale = 6 * max(_typical(windows.errors), noise)
            prior = np.full(windows.size, _variance(windows.errors, noise))
            here = windows.evaluate(values) or here
            values, here = descend(windows.evaluate, values, here, prior, moving, limit, 2e-3)
            windows.evaluate(values)
        if prune:
            prior = np.full(windows.size, _variance(windows.errors, noise))
            pruned = self._prune(values, free, here.with_prior(values, prior), prior[0])
            if pruned is not values and (there := windows.evaluate(pruned)):
                values, _ = descend(windows.evaluate, pruned, there, prior, free, 2, 2e-3)
        self._values, self._free = values[: unknowns.size], free[: unknowns.size]

    def _prune(self, values: Array, free: Array, here: Quadratic, variance: float) -> Array:
        """Zero and fix each group whose loss the other values can nearly make up for."""
        for group in (self._unknowns.offsets, self._unknowns.lag, self._unknowns.frame):
            without, move = free.copy(), np.zeros(len(values))
            without[group], move[group] = False, -values[group]
            move += here._replace(gradient=here.gradient + here.curvature @ move).step(without)
            change = 2 * here.gradient @ move + move @ here.curvature @ move
            best = here.gradient @ here.step(free)
            if change - best < _EVIDENCE * max(len(move[group]) / 3, 2) * variance:
                free[group], values = False, values + move
                here = here._replace(gradient=here.gradient + here.curvature @ move)
        return values


def _typical(errors: Sequence[Array]) -> float:
    """Return the median size of an error (m)."""
    return float(np.nanmedian(np.linalg.norm(np.concatenate(errors), axis=-1)))


def _variance(errors: Sequence[Array], noise: float) -> float:
    """Return the variance of white noise that would mislead a fit as much as these errors do.

    Errors of the model are alike for neighbouring samples and markers, so they do not average out.
    """
    limit = 5 * _typical(errors)
    blocks = [
        b for e in errors for b in np.array_split(np.clip(e, -limit, limit), len(e) // 40 + 1)
    ]
    sums = sum(float((np.nansum(block, axis=(0, 1)) ** 2).sum()) for block in blocks)
    return max(sums / sum(int(np.isfinite(block).sum()) for block in blocks), noise**2)
