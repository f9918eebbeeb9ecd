"""The error of the states that a replay published, against the markers of the same stamps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.model import POSE_WINDOW
from softbot_models.common import Array
from softbot_models.pipeline.state import State
from softbot_models.recordings.markers import hide_unseen
from softbot_models.recordings.samples import Sample

_CHUNK = 128
_WAITING = 8192  # markers that are kept for states which have not come
_KEPT = 500_000_000  # ns of states, for markers that come as late as the predictor takes them
_CHI_SQUARE_95 = 7.8147  # of three degrees of freedom
_REGULARISER = 1e-18 * np.eye(3)  # m^2, so that a covariance of zero covers nothing
_Tip = tuple[int, int, int, Sequence[float]]  # run, stamp, number of markers, the last marker


class PublishedError:
    """Scores the last marker of each message against the published state of its stamp.

    A marker between two states of one run is compared with their interpolation. Between two
    settled poses it is compared with the one that it was seen at, if any. The 95 % interval
    covers an error e in the base frame if e' P^-1 e <= 7.81, where P is ``tip_covariance``.
    """

    def __init__(self, model: BackboneModel, marker_scale: float) -> None:
        self._model, self._scale = model, marker_scale
        self._for_markers = lru_cache(maxsize=2)(model.for_markers)
        self._markers: list[_Tip] = []
        self._states: list[tuple[int, Array, Array]] = []  # stamp, state, covariance
        self._run, self._unscored = 0, 0
        self._count, self._covered, self._squares, self._worst = 0, 0, 0.0, 0.0

    def expect(self, run: int, sample: Sample) -> None:
        """Take markers that belong to the states whose ``reset_count`` is ``run``."""
        self._markers.append((run, sample.stamp, len(sample.values) // 3, sample.values[-3:]))
        if len(self._markers) > 2 * _WAITING:
            del self._markers[:-_WAITING]

    def add(self, state: State) -> None:
        """Take the next published state."""
        if state.reset_count != self._run:
            self._score()
            self._run, self._states = state.reset_count, []
        self._states.append((state.stamp, state.state, state.tip_covariance))
        self._unscored += 1
        if self._unscored == _CHUNK:
            self._score()

    def summary(self) -> dict[str, float] | None:
        """Return the tip's error in m and the covered share, or None if nothing was scored."""
        self._score()
        if not self._count:
            return None
        return {
            "samples": self._count,
            "tip_rms": math.sqrt(self._squares / self._count),
            "tip_max": self._worst,
            "coverage_95": self._covered / self._count,
        }

    def _score(self) -> None:
        """Score the markers that the states have passed, and forget old states."""
        self._unscored = 0
        if not self._states:
            return
        stamps = np.array([row[0] for row in self._states])
        run, first, last = self._run, int(stamps[0]), int(stamps[-1])
        due = [row for row in self._markers if row[0] == run and first <= row[1] <= last]
        self._markers = [row for row in self._markers if row[:2] > (run, last)]
        if due and self._model.readout.can_show(due[-1][2]):
            self._compare(stamps, [row for row in due if row[2] == due[-1][2]])
        old = np.searchsorted(stamps, last - _KEPT) if due else 0
        del self._states[: max(old, len(stamps) - _CHUNK)]

    def _compare(self, stamps: Array, due: list[_Tip]) -> None:
        _, at, counts, tips = map(np.array, zip(*due, strict=True))
        states, covariances = (np.array([row[i] for row in self._states]) for i in (1, 2))
        before = np.searchsorted(stamps, at, side="right") - 1
        after = np.minimum(before + 1, len(stamps) - 1)
        span = np.maximum(stamps[after] - stamps[before], 1)[:, None]
        fraction = (at - stamps[before])[:, None] / span
        model = self._for_markers(int(counts[0]))
        poses = model.takes_as_pose(span / 1e9)
        in_transit = poses & (np.minimum(fraction, 1 - fraction) * span > POSE_WINDOW * 1e9)
        fraction = np.where(poses, np.rint(fraction), fraction)
        between = model.readout.between(states[before], states[after], fraction, span / 1e9)
        errors = model.markers(between)[:, -1] - hide_unseen(tips * self._scale)
        seen = np.isfinite(errors).all(axis=1) & ~in_transit[:, 0]
        errors = errors[seen] @ model.capture.capture_from_base[:3, :3]
        nearest = np.where(fraction[:, 0] < 0.5, before, after)[seen]
        weighted = np.linalg.solve(covariances[nearest] + _REGULARISER, errors[..., None])[..., 0]
        distances = np.linalg.norm(errors, axis=1)
        self._count += len(distances)
        self._covered += int(np.sum((errors * weighted).sum(axis=1) <= _CHI_SQUARE_95))
        self._squares += float(distances @ distances)
        self._worst = max(self._worst, float(distances.max(initial=0)))
