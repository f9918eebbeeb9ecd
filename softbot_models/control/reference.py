"""Where the tip is to be in each coming period: a smooth approach, and then a path."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array
from softbot_models.control.target import TimedPath

_PIVOT = 0.265  # of the length, from the base: that of a cantilever under a moment
_RISE, _FALL = 1.5, 5.0  # per s, the quickest change of the pace


class Reference:
    """r = mean(c over the last n periods) + path(clock) - path(anchor).

    The point c goes to the anchor's point at a limited speed, and the mean limits the
    acceleration. A single target is a path of one point. The first three outputs are the position.
    c takes the direct line, unless it is told to ``go_round``.

    Args:
        here: (outputs,) in m, where it starts from rest.
        period: In s.
        ramp: n, the periods in which it speeds up.
        size: Of the arm, in m.
        curved: Whether the arm is known to start at the origin along z. Then c goes around the
            point that a bending rod's tip turns about, since a straight line may be out of reach.
    """

    def __init__(self, here: Array, period: float, ramp: int, size: float, curved: bool) -> None:
        self._period, self._ramp = period, ramp
        self._pivot = np.array([0.0, 0.0, _PIVOT * size]) if curved else None
        self._size = size
        self.now, self._velocity = here, 0 * here
        self.path = TimedPath(np.zeros(1), here[None])
        self.clock = self._anchor = 0.0
        self._history, self._goal = np.tile(here, (ramp, 1)), here
        self._near = True
        self._route: Array | None = None  # (points, outputs) that c has yet to pass
        self.pace = 1.0  # the share of the full speed

    @property
    def on_path(self) -> bool:
        """Whether the approach is over."""
        return self._near and self.clock >= self._anchor

    @property
    def arrived(self) -> bool:
        """Whether it has come to its end."""
        return self._near and self.clock >= self.path.end

    @property
    def at_end(self) -> bool:
        """Whether only the path's last point is left to go to."""
        return self.arrived or self.path.end - self.path.start <= 1e-3

    @property
    def heading(self) -> Array:
        """(outputs,) in m, where the approach ends."""
        return self._goal

    def go_round(self, points: Array | None) -> None:
        """Approach through points (points, outputs) in m, past the nearest; directly for None."""
        if points is not None:
            points = points[np.linalg.norm(points - self._history[-1], axis=1).argmin() + 1 : -1]
        self._route = points if points is not None and len(points) and not self._near else None

    def aim_at(self, point: Array) -> None:
        """Go on smoothly to one point (outputs,) in m, in place of the path."""
        self.set_path(TimedPath(np.zeros(1), point[None]), 0.0)

    def set_path(self, path: TimedPath, tolerance: float) -> None:
        """Go on smoothly to another path, whose clock starts at 0."""
        if self.path.end - self.path.start > 1e-3:
            self._coast(self.now, self._velocity)
        self.path, self.clock, self._anchor = path, 0.0, path.start
        self._goal = path.at(path.start)
        self._near = bool(np.abs(self._history - self._goal).max() <= tolerance)

    def brake(self) -> None:
        """Stop as soon as the ramp allows."""
        self._coast(self.now, self._velocity)
        self.aim_at(self._history[-1])
        self._route = None

    def resume(self, path: TimedPath, clock: float) -> None:
        """Gather pace from rest, and rejoin a path where its clock (s) stood."""
        self.path, self.clock = path, clock
        self._anchor = max(path.start, min(clock, path.end))
        self._goal, self._near, self.pace = path.at(self._anchor), False, 0.0

    def advance(self, periods: int, speed: float, pace: float, horizon: int) -> Array:
        """Let some periods pass, and return the reference (horizon, outputs) for those to come.

        Args:
            periods: Since the last call.
            speed: In m/s, of the approach at the full pace.
            pace: From 0 to 1, that the pace is to go to.
            horizon: The number of periods ahead.
        """
        ramp, times = self._ramp, self._period * np.arange(1, periods + horizon + 1)
        paces = np.clip(pace, self.pace - _FALL * times, self.pace + _RISE * times)
        elapsed = self._period * np.cumsum(paces)
        coming, length = self._approach(speed * elapsed, periods)
        points = np.vstack([self._history, coming])
        sums = np.cumsum(points, axis=0)
        clocks = self.clock + elapsed
        if not self._near:  # the path's clock waits at the anchor for the approach to end
            left = np.linalg.norm(points[1:] - points[-1], axis=1) + max(
                length - speed * elapsed[-1], 0
            )
            ended = int(np.count_nonzero(left > 0.02 * speed * self._period))
            waited = elapsed[min(max(ended - 1, 0), len(elapsed) - 1)] * (ended > 0)
            clocks = np.minimum(clocks, self._anchor + np.maximum(elapsed - waited, 0.0))
            self._near = ended < periods
        reference = (sums[ramp:] - sums[:-ramp]) / ramp
        if self.path.end > self._anchor + 1e-3:
            reference += self.path.at(np.maximum(clocks, self._anchor)) - self._goal
        self._history = points[periods : periods + ramp]
        self.clock, self.pace = float(clocks[periods - 1]), float(paces[periods - 1])
        self.now = reference[periods - 1]
        self._velocity = (reference[periods] - self.now) / self._period
        return reference[periods:]

    def _approach(self, travel: Array, periods: int) -> tuple[Array, float]:
        """Return c (travel, outputs) after each travel (m), and the length of its whole way."""
        start = self._history[-1]
        if self._route is None:
            length = float(np.linalg.norm(self._goal - start)) + 1e-12
            return self.direct(start, self._goal, np.minimum(travel / length, 1.0)), length
        corners = np.vstack([start, self._route, self._goal])
        lengths = np.append(0.0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
        ahead = self._route[lengths[1:-1] > travel[periods - 1]]
        self._route = ahead if len(ahead) else None
        points = np.column_stack([np.interp(travel, lengths, each) for each in corners.T])
        return points, float(lengths[-1])

    def direct(self, start: Array, end: Array, shares: Array) -> Array:
        """Return the points (shares, outputs) at shares of the direct line between two, in m."""
        way = end - start
        points = start + shares[:, None] * way
        if self._pivot is not None and shares[0] < 1:
            arms = np.vstack([start, end, points])[:, :3] - self._pivot
            lengths = np.sqrt((arms * arms).sum(axis=1) + 1e-18)
            # A tip gets farther from the pivot than a straight arm's only as far as it leans.
            # What an end lies beyond the arm's length is not due to that, and stays.
            over = np.maximum(np.linalg.norm([start[:3], end[:3]], axis=1) - self._size, 0.0)
            beyond = np.maximum(lengths[:2] - over - (1 - _PIVOT) * self._size, 0.0)
            leans = 1 - arms[:, 2] / lengths
            radii, lean, extra = (
                np.interp(shares, (0, 1), e[:2]) for e in (lengths, leans, beyond)
            )
            radii -= extra * np.maximum(lean - leans[2:], 0.0) / (lean + 1e-12)
            points[:, :3] = self._pivot + arms[2:] * np.minimum(radii / lengths[2:], 1.5)[:, None]
        return points

    def _coast(self, here: Array, velocity: Array) -> None:
        """Fill the history, so that its mean is at ``here`` and moves on at this velocity."""
        offsets = self._period * (np.arange(self._ramp) - (self._ramp - 1) / 2)
        self.now, self._velocity, self._history = here, velocity, here + np.outer(offsets, velocity)
