"""When a touch starts, holds and ends, and how wary the watch is after it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from softbot_models.backbone.estimation.touch.moves import Sizes


class Touch(NamedTuple):
    """The course of a touch."""

    rising: bool = False  # whether the last moves were over a threshold
    last_detection: int | None = None  # the last step at which a touch showed; None without one
    last_report: int = 0  # the last step at which one was reported
    peak: float = 0.0  # m, its smoothed moves, which fade; 0 once its aftermath is over

    @property
    def stands(self) -> bool:
        """Whether it is reported now."""
        return self.last_detection is not None


@dataclass(frozen=True)
class TouchCourse:
    """Hysteresis on the excess, which is the greatest of the sizes over its threshold.

    Args:
        time_step: The model's. Times are in s.
        thresholds: The model's.
        certain: The excess from which one sample starts a touch. Else it takes two.
        release: The excess under which a touch ends.
        hold: For which it must stay under that.
        payload_hold: The same for a payload: a fast move can hide a light one for a while.
        aftermath: For which the filter stays agile after a touch.
        noisier: The factor of the sudden threshold meanwhile, and after a start in motion.
        left_over: The share of a touch that the filter may still show when it has ended.
    """

    time_step: float
    thresholds: Sizes
    certain: float = 1.3
    release: float = 0.7
    hold: float = 0.15
    payload_hold: float = 0.5
    aftermath: float = 0.7
    noisier: float = 3.0
    left_over: float = 0.1

    def limits(self, touch: Touch, starting: bool) -> tuple[float, float, float]:
        """Return the first three thresholds, higher after a touch or a start in motion."""
        sudden, lasting, onset = self.thresholds[:3]
        if touch.peak:
            left = self.left_over * touch.peak
            onset = onset if touch.stands else onset * self.noisier
            return sudden * self.noisier + 2 * left, lasting + left, onset + 3 * left
        if starting:
            return sudden * self.noisier, lasting * 2, onset * self.noisier
        return sudden, lasting, onset

    def is_recent(self, touch: Touch, step: int) -> bool:
        """Return whether a step lies in a touch or its aftermath."""
        return (step - touch.last_report) * self.time_step < self.aftermath

    def after(
        self, before: Touch, step: int, elapsed: float, excess: float, lasting: float, payload: bool
    ) -> Touch:
        """Start, hold or end a touch.

        Args:
            before: Its course so far.
            step: Of this sample.
            elapsed: Since the last one.
            excess: This sample's.
            lasting: In m, the size of the smoothed moves.
            payload: Whether the touch has been named a payload.
        """
        rising, detected, reported, peak = before
        hold = self.payload_hold if payload else self.hold
        if excess > (self.release if before.stands else 1 if rising else self.certain):
            detected = step
        elif detected is not None and (step - detected) * self.time_step > hold:
            detected = None
        peak *= math.exp(-elapsed / self.aftermath)
        if detected is not None:
            reported, peak = step, max(peak, lasting)
        peak *= (step - reported) * self.time_step < 2 * self.aftermath
        return Touch(excess > 1, detected, reported, peak)
