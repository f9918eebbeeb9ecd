"""What a stream's sensors show: the load, the tip's covariance, and which of them are in use."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.estimation.free_runs import FreeRuns
from softbot_models.backbone.estimation.load import NO_MARKERS, Cause, Load
from softbot_models.backbone.estimation.load_cells.cell_watch import CellWatch, joined
from softbot_models.backbone.estimation.pose import Poses
from softbot_models.backbone.estimation.sensor_faults.sensor_status import (
    SensorStatus,
    Use,
    status_of,
)
from softbot_models.backbone.estimation.timeline import Timeline
from softbot_models.backbone.sensors import Markers
from softbot_models.common import Array
from softbot_models.recordings.streams import LOAD_CELLS

_MISFIT_AT_TIP = 1.5  # the tip is the farthest from a shape that fits on average
_UNSEEN_SHARE = 0.3  # of the move by which load cells alone put the arm under a touch
_DOUBTFUL = (Cause.UNKNOWN, Cause.MARKERS)
_AT_POSE = Load(message="poses at rest are corrected, but not searched for a touch")


class Verdict:
    """Joins what the filter, the load cells, the free runs and a corrected pose say of the present.

    ``CorrectedStream`` describes each answer.

    Args:
        timeline: The stream's.
        poses: Its poses at rest.
        runs: Its free runs, with its corrector.
    """

    def __init__(self, timeline: Timeline, poses: Poses, runs: FreeRuns) -> None:
        self._timeline, self._poses, self._runs = timeline, poses, runs
        self._corrector, self._model = runs.corrector, runs.corrector.model

    def load(self, state: Array) -> Load:
        """Return what acts on the arm from outside, at the stream's state (n,)."""
        cells = self._cells_in_use()
        shape = self._shape_load(state, cells)
        return joined(shape, cells, self._has_markers()) if cells else shape

    def age(self, name: str) -> float:
        """Return the seconds since a sensor was last used; infinite if it never was."""
        now, pose = self._timeline.now, self._poses.corrected
        if now.cells and name == LOAD_CELLS:
            return self._since(now.cells.track.accepted)
        if now.estimate and (track := now.estimate.belief.tracks.get(name)):
            return self._since(track.accepted)
        return 0.0 if pose and name in pose.sensors else math.inf

    def sensors(self) -> dict[str, SensorStatus]:
        """Return the status of the markers, and of each of the model's sensors."""
        model, (_, _, estimate, cells, forgotten, _) = self._model, self._timeline.now
        names = Markers.name, *(sensor.name for sensor in model.sensors)
        found = dict.fromkeys(names, SensorStatus())
        if pose := self._poses.corrected:
            found.update(dict.fromkeys(pose.sensors, SensorStatus(Use.IN_USE, 0.0)))
        tracks = {**forgotten, **(estimate.belief.tracks if estimate else {})}
        if cells:
            tracks[LOAD_CELLS] = cells.track
        for name, track in tracks.items():
            silence = self._corrector.filter.blind_time
            found[name] = status_of(name, track, self._timeline.index, model.time_step, silence)
        return found

    def watched_step(self) -> int | None:
        """Return the last step that used a sensor which could show a touch at the tip."""
        now = self._timeline.now
        outer = now.estimate.outer if now.estimate else None
        if now.cells and now.cells.track.accepted:
            return max(outer or 0, now.cells.track.accepted)
        return 0 if outer is None and self._poses.corrected else outer

    def covariance(self, state: Array, corrected: bool) -> Array:
        """Return the covariance (3, 3) in m^2 of the tip's error, with any unexplained miss."""
        own = self.tip_covariance(state) if corrected else self._runs.check.tip_covariance
        estimate = self._timeline.now.estimate
        if estimate and (estimate.reference or estimate.watch.load.cause in _DOUBTFUL):
            load = self.load(state)
            if load.cause in _DOUBTFUL and load.disagreement > 0:
                return own + load.disagreement**2 * np.eye(3)
        return own

    def tip_covariance(self, state: Array) -> Array:
        """Return the covariance (3, 3) in m^2 of the corrected tip's error."""
        cells = self._cells_in_use()
        if cells is None or self._has_markers():
            return self._filter_covariance()
        moved = _UNSEEN_SHARE * cells.load.disagreement if cells.load.touched else 0.0
        watched = self._shape_load(state, cells).watched
        own = self._filter_covariance() if watched else self._runs.check.tip_covariance
        return own + moved**2 * np.eye(3)

    def _shape_load(self, state: Array, cells: CellWatch | None) -> Load:
        """Return the verdict of the sensors that the filter takes."""
        estimate, corrector = self._timeline.now.estimate, self._corrector
        if not estimate or self._since(estimate.last_heard) > corrector.filter.blind_time:
            return _AT_POSE if self._poses.corrected else NO_MARKERS
        load = self._runs.payloads.amended(estimate.watch.load, state)
        if estimate.reference is None:
            return load
        step, untouched = self._timeline.index, bool(cells and cells.load.all_clear)
        check = corrector.cross_check
        return check.amended(load, estimate.reference, estimate.belief, step, untouched)

    def _filter_covariance(self) -> Array:
        estimate, corrector = self._timeline.now.estimate, self._corrector
        if estimate is None or (jacobians := estimate.belief.jacobians) is None:
            return (self._poses.corrected or self._model).tip_covariance
        track = estimate.belief.tracks.get(Markers.name)
        misfit = track.noise.misfit * corrector.marker_noise**2 if track else 0.0
        floor = max(corrector.filter.errors.tip_floor**2, _MISFIT_AT_TIP * misfit)
        return estimate.belief.ekf.project(jacobians.tip, floor)

    def _has_markers(self) -> bool:
        estimate = self._timeline.now.estimate
        track = estimate.belief.tracks.get(Markers.name) if estimate else None
        return track is not None and self._since(track.accepted) <= self._corrector.watcher.absence

    def _cells_in_use(self) -> CellWatch | None:
        cells = self._timeline.now.cells
        if cells and self._since(cells.track.accepted) <= self._corrector.filter.blind_time:
            return cells
        return None

    def _since(self, index: int | None) -> float:
        return math.inf if index is None else (self._timeline.index - index) * self._model.time_step
