"""Markers that show the model's own shape, but in the wrong place or order."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array


class MovedFrame(NamedTuple):
    """What is remembered of markers that seem to be in another frame."""

    message: str = ""  # why the last ones were set aside; empty if they were not
    first: Array | None = None  # (2, markers, 3), predicted and measured, as that began
    rejected_until: int = 0  # the step
    swinging_until: int = 0  # the step until which a miss is known to be motion


@dataclass(frozen=True)
class MarkerFaults:
    """Puts swapped markers right, and sets aside those of a moved frame.

    Args:
        model: Whose markers they are.
        tolerance: In m RMS, by which right markers miss the model.
        far: Tolerances, from which a miss is searched for these faults.
        reordered: The share of the squared miss that the right order leaves at most.
        rigid: The share of the miss that a rigid move leaves of a moved frame. Of a bend it
            leaves about a tenth.
        swing: The share that one rigid move leaves of two instants of a swing, at least.
        probation: In s, for which a moved frame's markers must fit again before they are used: a
            turned frame hardly shows while the arm is straight.
        stretch: The share by which the distance between neighbours may differ from the model's.
    """

    model: BackboneModel
    tolerance: float
    far: float = 8.0
    reordered: float = 0.05
    rigid: float = 0.05
    swing: float = 0.15
    probation: float = 0.4
    stretch: float = 0.3

    def screen(
        self, memory: MovedFrame | None, step: int, predicted: Array, measured: Array, pushed: bool
    ) -> tuple[MovedFrame | None, Array | None, str]:
        """Do as ``FaultCheck.screen``, for markers (3 x markers,) in m."""
        difference = measured - predicted
        square = float(difference.dot(difference))
        if math.isnan(square):
            difference = difference[np.isfinite(difference)]
            square = float(difference.dot(difference))
        far = 3 * square > (self.far * self.tolerance) ** 2 * len(difference)
        if memory is None and not far:
            return None, measured, ""
        pair = np.array([predicted, measured]).reshape(2, -1, 3)
        earlier, first, rejected_until, swinging_until = memory or MovedFrame()
        later = step + round(self.probation / self.model.time_step)
        if first is not None and self._is_swing(first, pair):
            rejected_until, swinging_until = 0, later
        swinging = MovedFrame(swinging_until=swinging_until) if step < swinging_until else None
        message = earlier if step < rejected_until else ""
        if far and not message:
            ordered, text = self._reorder(*pair)
            if text:
                return swinging, ordered.ravel(), text
            message = "" if pushed or swinging else self._moved_frame(*pair)
        if not message:
            return swinging, measured, ""
        until = later if far and earlier else rejected_until
        memory = MovedFrame(message, pair if first is None else first, until, swinging_until)
        return memory, None, message

    def is_possible(self, predicted: Array, measured: Array) -> bool:
        """Return whether the arm is long enough, and most neighbours keep their distance."""
        pair = np.array([predicted, measured]).reshape(2, -1, 3)
        ours, theirs = np.linalg.norm(np.diff(pair, axis=1), axis=2)
        wrong = np.abs(theirs - ours) > self.stretch * ours + 3 * self.tolerance
        spaced = bool(2 * wrong.sum() <= np.isfinite(theirs).sum())
        return spaced and self.model.readout.can_reach(pair[1], self.model.capture)

    def _reorder(self, predicted: Array, measured: Array) -> tuple[Array, str]:
        """Return the markers in the right order, and what was wrong with it, if anything."""
        seen = np.flatnonzero(np.isfinite(measured[:, 0]))
        squares = np.square(measured[seen, None] - predicted).sum(axis=-1)
        own, nearest = squares[range(len(seen)), seen].mean(), squares.argmin(axis=1)
        distinct = len(set(nearest)) == len(seen) > 1
        if not (distinct and squares.min(axis=1).mean() < self.reordered * own):
            return measured, ""
        ordered = np.full_like(measured, np.nan)
        ordered[nearest] = measured[seen]
        names = " and ".join(str(index + 1) for index in seen[nearest != seen])
        return ordered, f"markers {names} are out of order, and were put right"

    def _moved_frame(self, predicted: Array, measured: Array) -> str:
        """Return the message for markers that one rigid move brings onto the model, or none."""
        own, left = _before_and_after_rigid_move(predicted, measured)
        enough = np.isfinite(measured[:, 0]).sum() >= 3
        if not (enough and left < min(self.rigid**2 * own, 4 * self.tolerance**2)):
            return ""
        return (
            f"the markers show the arm's shape, but {1e3 * own**0.5:.0f} mm away, so they are set"
            " aside; if the cameras or the base have moved, run `softbot align`"
        )

    def _is_swing(self, earlier: Array, now: Array) -> bool:
        """Return whether what looked like a moved frame is motion that the model lacks.

        At one instant a swing can pass for a rigid move. But it leaves the base in place, and no
        one rigid move serves for two instants.
        """
        misses = np.linalg.norm(now[1] - now[0], axis=1)
        seen = np.flatnonzero(np.isfinite(misses))
        if len(seen) < 2:
            return False
        (first, last), places = seen[[0, -1]], marker_places(self.model)
        if (misses[first] - self.tolerance) * places[last] > misses[last] * places[first]:
            return False
        own, left = _before_and_after_rigid_move(*np.concatenate([earlier, now], axis=1))
        return left > max(self.swing**2 * own, 4 * self.tolerance**2)


def marker_places(model: BackboneModel) -> Array:
    """Return the markers' arc lengths (markers,) in m, or 1, 2, ... if they are not known."""
    places = model.capture.arc_lengths
    return places if len(places) else np.arange(1.0, model.marker_count + 1)


def _before_and_after_rigid_move(predicted: Array, measured: Array) -> tuple[float, float]:
    """Return the mean squared distance (m^2) of the seen points (n, 3), as it is and at best."""
    pair = np.array([predicted, measured])[:, np.isfinite(measured[:, 0])]
    centred, count = pair - pair.mean(axis=1, keepdims=True), pair.shape[1]
    gains = np.linalg.svd(centred[0].T @ centred[1], compute_uv=False)
    left = np.square(centred).sum() - 2 * gains.sum()
    return float(np.square(pair[1] - pair[0]).sum() / count), float(left / count)
