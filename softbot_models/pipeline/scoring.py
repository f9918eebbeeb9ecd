"""What a replay reports: the timeline of alarms, and the error against recorded markers."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from softbot_models.common import Array
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.predictor import Predictor
from softbot_models.pipeline.status import Status
from softbot_models.recordings.markers import check_length_unit, hide_unseen
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample

MAX_ENTRIES = 10_000
_CHUNK = 512


class Timeline:
    """Each change of level or reason, up to ``MAX_ENTRIES`` of them."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.changes = 0
        self.counts = dict.fromkeys(Level, 0)
        self.peak = 0.0
        self._verdict: tuple[int, int] | None = None
        self._start = 0

    def add(self, status: Status) -> None:
        """Take the next status."""
        self.counts[status.level] += 1
        bound = status.forces.bound_force
        self.peak = bound if bound > self.peak else self.peak
        if self._verdict != (status.level, status.reason):
            self._start = self._start if self.changes else status.stamp
            self._verdict = (status.level, status.reason)
            self.changes += 1
            if self.changes <= MAX_ENTRIES:
                self.entries.append(
                    {
                        "time": (status.stamp - self._start) / 1e9,
                        "stamp": status.stamp,
                        "level": status.level.name,
                        "reason": status.reason.name,
                        "bound_force": bound,
                        "message": status.message,
                    }
                )


class TipError:
    """Runs a second predictor from the inputs alone, since a corrected one has seen the markers."""

    def __init__(self, like: Predictor) -> None:
        self._predictor = Predictor(like.model, replace(like.settings, use_markers=False))
        self._states: deque[tuple[int, Array]] = deque(maxlen=8 * _CHUNK)
        self._markers: list[Sample] = []
        self._resets = self._unscored = 0
        self._count, self._squares, self._worst = 0, 0.0, 0.0

    def tap(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Score the samples as they pass."""
        for sample in samples:
            if sample.topic == MARKERS and sample.values and sample.values[-1] == sample.values[-1]:
                self._markers.append(sample)
                self._unscored += 1
            elif sample.topic == TENSIONS and (
                state := self._predictor.push(sample.stamp, sample.values, False)
            ):
                if state.reset_count != self._resets:
                    self._score()
                    self._states.clear()
                    self._resets = state.reset_count
                self._states.append((state.stamp, state.state))
                self._unscored += bool(self._markers)
            if self._unscored >= 2 * _CHUNK:
                self._score()
            yield sample
        self._score()

    def summary(self) -> dict[str, float] | None:
        """Return the tip's error in m, or None if no marker was recorded."""
        if not self._count:
            return None
        return {
            "samples": self._count,
            "tip_rms": math.sqrt(self._squares / self._count),
            "tip_max": self._worst,
        }

    def _score(self) -> None:
        """Score the markers that the states have passed; keep those that are just ahead."""
        waiting, self._markers, self._unscored = self._markers, [], 0
        if not waiting or not self._states:
            return
        model = self._predictor.model
        count = len(waiting[-1].values)
        stamps = np.array([stamp for stamp, _ in self._states])
        waiting = [sample for sample in waiting if len(sample.values) == count]
        at = np.array([sample.stamp for sample in waiting]) - round(model.capture.lag * 1e9)
        self._markers = [waiting[row] for row in np.flatnonzero(at > stamps[-1])[-_CHUNK:]]
        rows = np.flatnonzero((at >= stamps[0]) & (at <= stamps[-1]))
        if not len(rows) or (model.arm is None and count != 3 * model.marker_count):
            return
        markers = np.array([waiting[row].values for row in rows]).reshape(len(rows), -1, 3)
        markers = hide_unseen(markers * self._predictor.settings.marker_scale)
        if not self._count:
            check_length_unit(markers, model.arm.length if model.arm else None)
        after = np.searchsorted(stamps, at[rows])
        before = np.maximum(after - 1, 0)
        span = np.maximum(stamps[after] - stamps[before], 1)[:, None]
        kept = list(self._states)
        ends = [np.array([kept[index][1] for index in side]) for side in (before, after)]
        fraction = (at[rows] - stamps[before])[:, None] / span
        states = model.readout.between(ends[0], ends[1], fraction, span / 1e9)
        predicted = model.for_markers(count // 3).markers(states)[:, -1]
        errors = np.linalg.norm(predicted - markers[:, -1], axis=1)
        errors = errors[np.isfinite(errors)]
        self._count += len(errors)
        self._squares += float(errors @ errors)
        self._worst = max(self._worst, float(errors.max(initial=0)))
