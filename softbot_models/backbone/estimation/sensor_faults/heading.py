"""Following an IMU's heading, which is unknown at the start and drifts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple


class Heading(NamedTuple):
    """The turn about gravity from the upright base frame to an IMU's own world."""

    angle: float  # rad
    samples: int = 1  # that it rests on
    slack: float = 0.0  # rad, by which it may have drifted while it was held

    def taken_off(self, turn: float) -> float:
        """Return a turn about gravity (rad) less the heading, within half a turn."""
        return math.remainder(turn - self.angle, math.tau)


@dataclass(frozen=True)
class HeadingTracker:
    """A low-pass filter on the turn between an IMU and a model, which lets quick turns show.

    The heading is held while the turn is more than the model's error and drift can explain. So a
    push that turns a level arm about gravity stays in sight until drift could have done as much.

    Args:
        usual: In rad, a turn that the model's error and the noise can explain.
        time: In s, of the filter. It starts as the mean of all samples.
        most_drift: In rad/s.
        swing: In rad, a turn that is followed at the start, where the arm may swing otherwise.
    """

    usual: float
    time: float = 4.0
    most_drift: float = math.radians(6) / 60
    swing: float = 0.3

    def after(self, heading: Heading, turn: float, elapsed: float) -> Heading:
        """Return the heading after a sample.

        Args:
            heading: Before it.
            turn: In rad about gravity, from the model's orientation to the IMU's.
            elapsed: In s since the sample before.
        """
        left, count, drift = heading.taken_off(turn), heading.samples + 1, self.most_drift * elapsed
        if count * elapsed < self.time / 4 and abs(left) < self.swing:
            return Heading(heading.angle + left / count, count)
        if abs(left) > self.usual + heading.slack:
            return heading._replace(slack=heading.slack + drift)
        share = max(1 / count, -math.expm1(-elapsed / self.time))
        slack = min(heading.slack + drift, max(abs(left) - self.usual / 2, 0.0))
        return Heading(heading.angle + share * left, count, slack)
