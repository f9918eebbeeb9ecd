"""The error of a replay's tip against the recorded markers: in a free run, and as published."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.estimation.lag import marker_latency
from softbot_models.backbone.estimation.unseen import UnseenError
from softbot_models.backbone.model import POSE_WINDOW
from softbot_models.backbone.sampling import mean_inputs
from softbot_models.common import Array
from softbot_models.pipeline.state import Mode, State
from softbot_models.recordings.markers import check_length_unit, hide_unseen
from softbot_models.recordings.samples import Sample

_CHUNK = 512  # steps of the free run that are scored together
_KEPT = 2.0  # s of states, for markers that come late
_STATES = 128  # the same, of published states
_WAITING = 8192  # markers that are kept for states which have not come
_LATE = 500_000_000  # ns of states, for markers that come as late as the predictor takes them
_CHI_SQUARE_95 = 7.8147  # of three degrees of freedom
_Tip = tuple[int, int, int, Sequence[float]]  # run, stamp, number of markers, the last marker


class _Distances:
    """The number, RMS and maximum of the lengths of errors."""

    def __init__(self) -> None:
        self.count, self._squares, self._worst = 0, 0.0, 0.0

    def add(self, errors: Array) -> None:
        """Take errors (samples, 3) in m; NaN where the marker was hidden."""
        distances = np.linalg.norm(errors[np.isfinite(errors).all(axis=1)], axis=1)
        self.count += len(distances)
        self._squares += float(distances @ distances)
        self._worst = max(self._worst, float(distances.max(initial=0)))

    def summary(self) -> dict[str, float] | None:
        if not self.count:
            return None
        rms = math.sqrt(self._squares / self.count)
        return {"samples": self.count, "tip_rms": rms, "tip_max": self._worst}


class _FreeRun:
    """The model from inputs alone, advanced over many of them at once. Stamps are in ns."""

    def __init__(self, model: BackboneModel, start: State) -> None:
        self._model, self._period = model, round(model.time_step * 1e9)
        self.rows = [(start.stamp, start.inputs)]  # from the one that holds at the last state
        self.first = self.last = start.stamp
        self._states = start.state[None]

    def advance(self) -> None:
        """Step as far as the rows reach, and forget old states."""
        stamps, inputs = map(np.array, zip(*self.rows, strict=True))
        stamps -= self.last
        edges = np.arange(0, stamps[-1] + 1, self._period)
        times = stamps / 1e9
        if self._model.capture.sampled_inputs and len(times) > 1:  # on the grid from the last state
            grid = np.union1d(stamps, edges) / 1e9
            times, inputs = grid, np.column_stack([np.interp(grid, times, u) for u in inputs.T])
        held = mean_inputs(times, inputs, edges[:-1] / 1e9, edges[1:] / 1e9)
        before = self._states[-round(_KEPT / self._model.time_step) - 2 :]
        self._states = np.vstack([before[:-1], self._model.system.rollout(before[-1], held)[0]])
        self.first = self.last - (len(before) - 1) * self._period
        self.last += int(edges[-1])
        del self.rows[: np.searchsorted(stamps, edges[-1], side="right") - 1]

    def next_pose(self, state: State) -> _FreeRun:
        """Return the run that starts at rest under the inputs of a state that came slowly."""
        pose = self._model.system.settle(self._states[-1], state.inputs[None])[0]
        return _FreeRun(self._model, state._replace(state=pose))

    def snapped(self, stamps: Array) -> Array:
        """Return markers' stamps, with those near a settled pose moved onto it."""
        if not self._model.settled or self.rows[-1][0] != self.first:
            return stamps
        return np.where(np.abs(stamps - self.first) <= POSE_WINDOW * 1e9, self.first, stamps)

    def at(self, stamps: Array) -> Array:
        """Return the states at stamps from ``first`` to ``last``."""
        index, rest = np.divmod(stamps - self.first, self._period)
        ends = self._states[index], self._states[np.minimum(index + 1, len(self._states) - 1)]
        return self._model.readout.between(*ends, rest[:, None] / self._period, self._period / 1e9)


class TipError:
    """Scores a free run, which has seen no sensor, and the states that were published."""

    def __init__(self, model: BackboneModel, marker_scale: float) -> None:
        self._model, self._scale = model, marker_scale
        self._run: _FreeRun | None = None
        self._markers: list[Sample] = []
        self._followed = 0  # how many of them came before the last state
        self._resets, self._any_markers, self._departed = 0, False, False
        self._for_markers = lru_cache(maxsize=2)(model.for_markers)
        self._span = _CHUNK * model.time_step * 1e9
        self._distances = _Distances()
        self._published = PublishedError(model, marker_scale)
        self._since_state: deque[Sample] = deque(maxlen=2 * _CHUNK)  # their run is not yet known

    def observe(self, sample: Sample) -> None:
        """Take a message of markers."""
        self._any_markers = True
        if sample.values and sample.values[-1] == sample.values[-1]:
            self._markers.append(sample)
            self._since_state.append(sample)
            if len(self._markers) >= 2 * _CHUNK:
                self._score()

    def follow(self, state: State) -> None:
        """Take the predictor's next state. Until a sensor comes, it is that of a free run."""
        self._departed |= self._any_markers or state.mode == Mode.CORRECTED
        self._assign(state.reset_count)
        run = self._run
        if run is not None and self._departed and state.reset_count == self._resets:
            if self._model.takes_as_pose((state.stamp - run.rows[-1][0]) / 1e9):
                self._score()
                self._run = run = run.next_pose(state)
            else:
                run.rows.append((state.stamp, state.inputs))
            if len(run.rows) >= 8 * _CHUNK or state.stamp - run.last >= self._span:
                self._score()
        else:
            if state.reset_count != self._resets:
                # The markers that came with this state belong to the new run.
                ahead = self._markers[self._followed :]
                del self._markers[self._followed :]
                self._score()
                self._markers = ahead
            self._run, self._resets = _FreeRun(self._model, state), state.reset_count
        self._followed = len(self._markers)

    def published(self, state: State) -> None:
        """Take a state as it was published, some time after ``follow`` took it."""
        if self._any_markers:
            self._published.add(state)

    def published_summary(self) -> dict[str, float] | None:
        """Return the published tip's error in m and its coverage, or None without markers."""
        self._assign(self._resets)
        return self._published.summary()

    def summary(self) -> dict[str, float] | None:
        """Return the tip's error in m, or None if no marker was recorded."""
        self._score()
        return self._distances.summary()

    def _assign(self, run: int) -> None:
        while self._since_state:
            self._published.expect(run, self._since_state.popleft())

    def _score(self) -> None:
        """Score the markers that the run has passed; keep those that are just ahead."""
        model, run = self._model, self._run
        waiting, self._markers = self._markers, []
        if run is not None:
            run.advance()
        if run is None or not waiting:
            return
        count = len(waiting[-1].values)
        waiting = [sample for sample in waiting if len(sample.values) == count]
        at = np.array([sample.stamp for sample in waiting]) - round(model.capture.lag * 1e9)
        at = run.snapped(at)
        self._markers = [waiting[row] for row in np.flatnonzero(at > run.last)[-_CHUNK:]]
        rows = np.flatnonzero((at >= run.first) & (at <= run.last))
        if not len(rows) or not model.readout.can_show(count // 3):
            return
        markers = np.array([waiting[row].values for row in rows]).reshape(len(rows), -1, 3)
        markers = hide_unseen(markers * self._scale)
        if not self._distances.count:
            check_length_unit(markers, model.readout.length)
        predicted = self._for_markers(count // 3).markers(run.at(at[rows]))[:, -1]
        self._distances.add(predicted - markers[:, -1])


class PublishedError:
    """Scores the last marker of each message against the published state of its exposure.

    A marker between two states of one run is compared with their interpolation. Between two
    settled poses it is compared with the one that it was seen at, if any. The 95 % interval
    covers an error e in the base frame if e' P^-1 e <= 7.81, where P is ``tip_covariance``
    with the marker's own noise, and without the ``UnseenError``, which a marker does not share.
    """

    def __init__(self, model: BackboneModel, marker_scale: float) -> None:
        self._model, self._scale = model, marker_scale
        self._for_markers = lru_cache(maxsize=2)(model.for_markers)
        self._markers: list[_Tip] = []
        self._states: list[State] = []
        self._latency = round(1e9 * marker_latency(model, model.time_step))
        self._unseen = UnseenError(model.capture, model.sensors)
        self._noise = max(model.errors.marker_noise if model.errors else 0.0, 1e-9) ** 2 * np.eye(3)
        self._run, self._unscored = 0, 0
        self._distances, self._covered = _Distances(), 0

    def expect(self, run: int, sample: Sample) -> None:
        """Take markers that belong to the states whose ``reset_count`` is ``run``."""
        seen = sample.stamp - self._latency
        self._markers.append((run, seen, len(sample.values) // 3, sample.values[-3:]))
        if len(self._markers) > 2 * _WAITING:
            del self._markers[:-_WAITING]

    def add(self, state: State) -> None:
        """Take the next published state."""
        if state.reset_count != self._run:
            self._score()
            self._run, self._states = state.reset_count, []
        self._states.append(state)
        self._unscored += 1
        if self._unscored == _STATES:
            self._score()

    def summary(self) -> dict[str, float] | None:
        """Return the tip's error in m and the covered share, or None if nothing was scored."""
        self._score()
        found = self._distances.summary()
        return found and {**found, "coverage_95": self._covered / found["samples"]}

    def _score(self) -> None:
        """Score the markers that the states have passed, and forget old states."""
        self._unscored = 0
        if not self._states:
            return
        stamps = np.array([state.stamp for state in self._states])
        run, first, last = self._run, int(stamps[0]), int(stamps[-1])
        due = [row for row in self._markers if row[0] == run and first <= row[1] <= last]
        self._markers = [row for row in self._markers if row[:2] > (run, last)]
        if due and self._model.readout.can_show(due[-1][2]):
            self._compare(stamps, [row for row in due if row[2] == due[-1][2]])
        old = np.searchsorted(stamps, last - _LATE) if due else 0
        del self._states[: max(old, len(stamps) - _STATES)]

    def _compare(self, stamps: Array, due: list[_Tip]) -> None:
        _, at, counts, tips = map(np.array, zip(*due, strict=True))
        rows = ((s.state, s.tip_covariance, s.positions, s.velocities) for s in self._states)
        states, covariances, *motion = map(np.array, zip(*rows, strict=True))
        covariances -= self._unseen.covariance(*motion)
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
        weighted = np.linalg.solve(covariances[nearest] + self._noise, errors[..., None])[..., 0]
        self._distances.add(errors)
        self._covered += int(np.sum((errors * weighted).sum(axis=1) <= _CHI_SQUARE_95))
