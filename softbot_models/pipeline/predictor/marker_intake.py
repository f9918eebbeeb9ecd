"""The way of marker messages to the estimator, and the faults that show in how they arrive."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import BackboneModel, CorrectedStream
from softbot_models.backbone.estimation.load import NO_MARKERS
from softbot_models.common import Array, InputError
from softbot_models.pipeline.health import Tally
from softbot_models.pipeline.predictor.clocks import SensorClock
from softbot_models.pipeline.predictor.frozen_markers import FrozenMarkers
from softbot_models.pipeline.state import State
from softbot_models.recordings.markers import visible

_KEPT_STATES = 1000
_SPACING_TOLERANCE = 0.4  # of the spacing; a marker that is left out moves some by 0.5 to 1
_LEAST_TOLERANCE = 0.02  # of the arm's length


class MarkerIntake:
    """Hands markers to a stream, without those that are frozen, miscounted or wrongly stamped.

    Args:
        model: The predictor's, without a payload. Stamps are in ns.
    """

    def __init__(self, model: BackboneModel) -> None:
        self.tally = Tally("marker messages")
        self.history: deque[State] = deque(maxlen=_KEPT_STATES)  # the predictor adds each state
        self._model = model
        self._seen_as: BackboneModel | None = None  # the model, with the markers that arrive
        self._on_trial: BackboneModel | None = None  # the same for a count that has not fitted yet
        self._fault, self._fault_at, self._stamp = "", 0, 0
        self.restart()

    def restart(self) -> None:
        """Forget all but the count of markers, as the stream starts anew."""
        self.history.clear()
        self.before_repeats = NO_MARKERS  # the load as of the last message in which all were new
        self._clock = SensorClock(self._model.capture.lag)
        self._frozen = FrozenMarkers(self.history)
        self._fault = ""

    def add(
        self, stream: CorrectedStream, stamp: int, values: Sequence[float], scale: float
    ) -> None:
        """Take a message x1, y1, z1, x2, ..., whose unit is ``scale`` metres."""
        if not self._clock.holds(stamp, values):
            self._use(stream, stamp, values, scale)

    def catch_up(self, stream: CorrectedStream, stamp: int, scale: float) -> None:
        """Take the stamp that the stream is about to advance to."""
        self._stamp = stamp
        for message in self._clock.advance(stamp):
            if lead := self._clock.lead:
                self._report(
                    f"the markers are stamped {lead:.1f} s ahead of the tensions, and are not used;"
                    " synchronise the capture computer's clock, or set receive_time"
                )
                self.tally.refuse(f"their stamp is {lead:.3g} s ahead of the tensions'")
            else:
                self._use(stream, *message, scale)

    def refuse(self, why: str) -> None:
        """Count a message that cannot be placed in the capture frame, and report that."""
        self._report(f"the markers are not used, because {why}")
        self.tally.refuse(why)

    def was_misled(self) -> bool:
        """Return, once, whether the stream has used markers that turned out to be frozen."""
        misled, self._frozen.misled = self._frozen.misled, False
        return misled

    def fault(self, timeout: float) -> str:
        """Return what was wrong with the messages in the last ``timeout`` seconds, if anything."""
        return self._fault if self._stamp - self._fault_at <= timeout * 1e9 else ""

    def _use(
        self, stream: CorrectedStream, stamp: int, values: Sequence[float], scale: float
    ) -> None:
        try:
            count = len(values) // 3
            markers = visible(values, scale)
            if self._seen_as is None or count != self._seen_as.marker_count:
                self._recount(count, markers, stream.state)
            if markers is not None:
                assert self._seen_as is not None
                if stream.model.capture is not self._seen_as.capture:
                    stream.see_with(self._seen_as.with_payload(stream.model.payload))
                self._observe(stream, stamp, values, scale, markers)
            self.tally.accepted += 1
        except InputError as error:
            self.tally.refuse(error)

    def _observe(
        self,
        stream: CorrectedStream,
        stamp: int,
        values: Sequence[float],
        scale: float,
        markers: Array,
    ) -> None:
        self._fault = ""
        if self._frozen.screen(stream.model, stamp, values, scale, markers):
            if frozen := self._frozen.frozen:
                self._report(_frozen_text(frozen, len(markers)))
            if np.isnan(markers[:, 0]).all():
                return
        elif self.history:
            self.before_repeats = self.history[-1].load
        stream.observe(stamp, markers)

    def _recount(self, count: int, markers: Array | None, state: Array) -> None:
        """Take up another count of markers, or raise an InputError.

        Another count than the model's own is taken as evenly spaced, if the markers bear that out.
        A smaller one than before means that a hidden marker was left out, and nobody knows which.
        """
        model, known = self._model, self._seen_as
        expected = (known or model).marker_count
        miscounted = f"it has {count} markers, not {expected}; send a hidden one as NaN"
        if count != model.marker_count:
            if not count or known is model or (known and count < expected):
                raise InputError(miscounted)
            if self._on_trial is None or self._on_trial.marker_count != count:
                self._on_trial = model.for_markers(count)
            if markers is None:
                return
            model = self._on_trial
            if not _spaced_as(model, state, markers):
                if known is None:
                    self._report(
                        f"{count} markers arrive, not the model's {expected}, and they are not"
                        " evenly spaced up to the tip, so they are not used; send a hidden one as"
                        " NaN, and check their frame and unit"
                    )
                raise InputError(miscounted)
        self._seen_as, self._frozen = model, FrozenMarkers(self.history)

    def _report(self, fault: str) -> None:
        self._fault, self._fault_at = fault, self._stamp


def _spaced_as(model: BackboneModel, state: Array, markers: Array) -> bool:
    """Return whether each marker is as far along the arm as the model's, going by the chords."""
    seen, base = np.isfinite(markers[:, 0]), model.capture.capture_from_base[:3, 3]
    measured, expected = (
        np.cumsum(np.linalg.norm(np.diff(np.vstack([base, points[seen]]), axis=0), axis=1))
        for points in (markers, model.markers(state))
    )
    share = max(_SPACING_TOLERANCE / (len(markers) + 1), _LEAST_TOLERANCE)
    return bool(np.abs(measured - expected).max() <= share * model.capture.arc_lengths[-1])


def _frozen_text(frozen: list[int], count: int) -> str:
    if len(frozen) == count:
        return (
            "all markers repeat their last position while the model moves, and are not used;"
            " check the capture system and its driver"
        )
    numbers = ", ".join(str(index + 1) for index in frozen)
    which = (
        f"marker {numbers} repeats its" if len(frozen) == 1 else f"markers {numbers} repeat their"
    )
    return (
        f"{which} last position while the arm moves, which is taken as hidden; check the cameras'"
        " view, and have the driver send NaN for a lost body"
    )
