"""A stream that sensors correct, each at its own rate and delay."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softbot_models.backbone.estimation.ageing.free_run import FreeRunCheck
from softbot_models.backbone.estimation.corrector import Corrector, Estimate
from softbot_models.backbone.estimation.kalman.filter import Filter, Measurement, Track, Transition
from softbot_models.backbone.estimation.kalman.stamp_jitter import StampJitter
from softbot_models.backbone.estimation.load import NO_MARKERS, Cause, Load
from softbot_models.backbone.estimation.load_cells.cell_watch import CellWatch, joined
from softbot_models.backbone.estimation.pose import CorrectedPose, corrected_pose
from softbot_models.backbone.estimation.sensor_faults.cross_check import Reference
from softbot_models.backbone.estimation.sensor_faults.sensor_status import (
    SensorStatus,
    Use,
    status_of,
)
from softbot_models.backbone.estimation.touch.payload_runs import PayloadRuns
from softbot_models.backbone.model import POSE_WINDOW, BackboneModel
from softbot_models.backbone.sensors import Markers
from softbot_models.backbone.stream import Stream, checked_stamp
from softbot_models.common import Array, InputError, unknown
from softbot_models.recordings.streams import LOAD_CELLS
from softbot_models.values import array, number

MAX_DELAY = 0.5  # s by which measurements may trail the inputs
_FORGET = 5.0  # s without any, after which the filter starts anew
_ADAPTING = 3.0  # s, in which the zeros follow their estimate, so that they never jolt the model
_MISFIT_AT_TIP = 1.5  # the tip is the farthest from a shape that fits on average
_UNSEEN_SHARE = 0.3  # of the move by which load cells alone put the arm under a touch
_DOUBTFUL = (Cause.UNKNOWN, Cause.MARKERS)
_AT_POSE = Load(message="poses at rest are corrected, but not searched for a touch")


@dataclass(slots=True)
class _Step:
    """One model step with all that it started from, so that a late measurement can redo it."""

    index: int  # from 1
    inputs: Array
    state: Array
    estimate: Estimate | None
    zeros: Array | None  # towards which the block ``drift`` moves
    cells: CellWatch | None
    felt: tuple[object, object, CellWatch] | None = None  # cells and tensions, and what they gave


class CorrectedStream(Stream):
    """Without measurements it gives exactly the states of a ``Stream``.

    Args:
        model: The model to run.
        stamp: Time of the first inputs, in ns.
        inputs: (inputs,) in N, or in the unit that the model was fitted on.
        marker_noise: In m on each axis; 0 takes that of the model's recordings.
    """

    estimate: Estimate | None
    cell_watch: CellWatch | None  # what load cells have shown, which the filter does not take
    _redo_from: int | None  # the first step that has got a measurement since it was taken

    def __init__(
        self, model: BackboneModel, stamp: int, inputs: Array, marker_noise: float = 0.0
    ) -> None:
        super().__init__(model, stamp, inputs)
        self.glitches = 0
        self.check, self._drift = FreeRunCheck(model), model.system.layout["drift"]
        self._forget()
        self._newest: dict[str, tuple[int, Array]] = {}  # of each sensor, for a settled model
        self._jitters: defaultdict[str, StampJitter] = defaultdict(StampJitter)
        self._free_pose = self.state  # the last pose from inputs alone
        noise = number("marker_noise", marker_noise, least=0)
        self._noise = noise or max(model.errors.marker_noise if model.errors else 0.0, 1e-9)
        self._corrector = Corrector(model, self._noise)

    def observe(self, stamp: int, markers: Array) -> None:
        """Take markers for the next ``push`` to use. Of several in one step, the last count.

        Args:
            stamp: When they were seen, in ns on the capture system's clock.
            markers: (markers, 3) in m in the capture frame, base to tip; NaN where hidden.
        """
        stamp, count = checked_stamp(stamp), self.model.marker_count
        try:
            values = np.array(markers, dtype=float, order="C").reshape(3 * count)
        except (TypeError, ValueError):
            text = f"markers must be {count} rows of x, y, z; a hidden one is NaN"
            raise InputError(text) from None
        self._add(Markers.name, stamp, values, alone=True)

    def measure(self, name: str, stamp: int, values: Array) -> None:
        """Take a measurement for the next ``push`` to use, beside any others of its step.

        Of an IMU or the orientations, only the latest of each step counts.

        Args:
            name: That of one of the model's sensors, or "markers".
            stamp: In ns on the sensor's clock.
            values: (values,) as the sensor's ``predict`` gives them; NaN where missing.
        """
        if name not in self._filter.channels:
            raise unknown("sensor", name, self._filter.channels)
        values = array(name, values, self._shapes[name], finite=False)
        values = self._filter.channels[name].sensor.masked(values)
        self._add(name, checked_stamp(stamp), values, alone=False)

    def see_with(self, model: BackboneModel) -> None:
        """From now on, take the markers of another ``for_markers`` form of the same model."""
        self._replace_model(model.with_payload(self.model.payload))
        self._measurements.clear()
        self._newest.clear()
        self._redo_from = self.estimate = None
        for step in self._steps:
            step.estimate = None

    def carry(self, payload: float) -> None:
        """From now on, count a known payload (kg) at the tip, or raise an InputError."""
        self._replace_model(self.model.with_payload(payload))
        self._on_grid = self._on_grid.copy()
        for step in self._steps:
            step.state = step.state.copy()
        for state in (self._on_grid, *(step.state for step in self._steps)):
            state[self.model.readout.layout.payload] = payload

    def inherit(self, earlier: CorrectedStream) -> None:
        """Start with the drift and the verdict of another stream of this model, before any step."""
        self.check, state = earlier.check, self.state.copy()
        self.check.restart(self.model)
        state[self._drift] = earlier.drift
        if earlier.drift.any():
            self._on_grid = self.state = self.model.system.settle(state, self._held[None])[0]

    @property
    def drift(self) -> Array:
        """(tendons,) by which their inputs' zeros have moved; empty if the model has no drift."""
        return self.state[self._drift]

    def advance(self, stamp: int, inputs: Array) -> Array:
        if self._redo_from is not None:
            count, self._redo_from = min(self._index + 1 - self._redo_from, len(self._steps)), None
            steps = [self._steps[-back] for back in range(count, 0, -1)]
            self._on_grid, self.estimate = steps[0].state, steps[0].estimate
            self.cell_watch = steps[0].cells
            for step in steps:
                step.state, step.estimate = self._on_grid, self.estimate
                step.cells = self.cell_watch
                self._take(step)
                self._feel(step)
        return super().advance(stamp, inputs)

    @property
    def load(self) -> Load:
        """What acts on the arm from outside, as the last measurements showed it."""
        if cells := self._cells_in_use:
            return joined(self._shape_load, cells, self._has_markers)
        return self._shape_load

    @property
    def _shape_load(self) -> Load:
        """The verdict of the sensors that the filter takes."""
        estimate = self.estimate
        if not estimate or self._since(estimate.last_heard) > self._filter.blind_time:
            return _AT_POSE if self.at_pose else NO_MARKERS
        load = self._payload_runs.amended(estimate.watch.load, self.state)
        if estimate.reference is None:
            return load
        untouched = bool((cells := self._cells_in_use) and cells.load.all_clear)
        check = self._corrector.cross_check
        return check.amended(load, estimate.reference, estimate.belief, self._index, untouched)

    def age(self, name: str) -> float:
        """Return the seconds since a sensor was last used; infinite if it never was."""
        if name == LOAD_CELLS and self.cell_watch:
            return self._since(self.cell_watch.track.accepted)
        if self.estimate and (track := self.estimate.belief.tracks.get(name)):
            return self._since(track.accepted)
        return 0.0 if self.at_pose and name in self._posed else math.inf

    @property
    def marker_age(self) -> float:
        """Seconds since the last markers that were used; infinite if there were none."""
        return self.age(Markers.name)

    @property
    def correction_age(self) -> float:
        """Seconds since any sensor was last used; infinite if none was."""
        names = self.estimate.belief.tracks if self.estimate else self._posed
        return min(map(self.age, (*names, LOAD_CELLS)))

    @property
    def sensors(self) -> dict[str, SensorStatus]:
        """Whether the markers and each of the model's sensors are in use, and if not, why."""
        names = Markers.name, *(sensor.name for sensor in self.model.sensors)
        found = dict.fromkeys(names, SensorStatus())
        for name in self._posed if self.at_pose else ():
            found[name] = SensorStatus(Use.IN_USE, 0.0)
        tracks = {**self._last_tracks, **(self.estimate.belief.tracks if self.estimate else {})}
        tracks.update({LOAD_CELLS: self.cell_watch.track} if self.cell_watch else {})
        for name, track in tracks.items():
            silence = self._filter.blind_time
            found[name] = status_of(name, track, self._index, self.model.time_step, silence)
        return found

    @property
    def watched_at(self) -> int | None:
        """The time (ns) of the last measurement that was used and could show a touch at the tip.

        Markers and IMUs on the arm's inner half hardly move under one, so they do not count.
        """
        outer = self.estimate.outer if self.estimate else None
        if (cells := self.cell_watch) and cells.track.accepted:
            outer = max(outer or 0, cells.track.accepted)
        if outer is None:
            return self._origin if self.at_pose else None
        return self._origin + outer * self._period

    @property
    def at_pose(self) -> bool:
        """Whether the state is a pose at rest that has been corrected."""
        return self._pose is not None

    def covariance(self, corrected: bool) -> Array:
        """Return the covariance (m^2) of the tip's error, for a corrected state or a free run.

        It is wide while markers and model disagree without an explanation. It leaves out the
        ``UnseenError``, which depends on the shape.
        """
        own = self.tip_covariance if corrected else self.check.tip_covariance
        estimate = self.estimate
        if estimate and (estimate.reference or estimate.watch.load.cause in _DOUBTFUL):
            load = self.load
            if load.cause in _DOUBTFUL and load.disagreement > 0:
                return own + load.disagreement**2 * np.eye(3)
        return own

    @property
    def tip_covariance(self) -> Array:
        """The covariance (m^2) of the corrected tip's error."""
        if (cells := self._cells_in_use) and not self._has_markers:
            moved = _UNSEEN_SHARE * cells.load.disagreement if cells.load.touched else 0.0
            own = self._filter_covariance if self._shape_load.watched else self.check.tip_covariance
            return own + moved**2 * np.eye(3)
        return self._filter_covariance

    @property
    def _filter_covariance(self) -> Array:
        belief, track = self.estimate and self.estimate.belief, self._markers
        if not (belief and belief.jacobians):
            return self._pose.tip_covariance if self._pose else self.model.tip_covariance
        misfit = track.noise.misfit * self._noise**2 if track else 0.0
        floor = max(self._filter.errors.tip_floor**2, _MISFIT_AT_TIP * misfit)
        return belief.ekf.project(belief.jacobians.tip, floor)

    @property
    def _markers(self) -> Track | None:
        return self.estimate.belief.tracks.get(Markers.name) if self.estimate else None

    @property
    def _has_markers(self) -> bool:
        track = self._markers
        return track is not None and self._since(track.accepted) <= self._corrector.watcher.absence

    @property
    def _cells_in_use(self) -> CellWatch | None:
        cells = self.cell_watch
        return cells if cells and self.age(LOAD_CELLS) <= self._filter.blind_time else None

    @cached_property
    def _filter(self) -> Filter:
        return self._corrector.filter

    @cached_property
    def _payload_runs(self) -> PayloadRuns:
        return PayloadRuns(self.model)

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each sensor's measurements."""
        readout, channels = self.model.readout, self._filter.channels
        return {name: c.sensor.predict(readout, self.state).shape for name, c in channels.items()}

    def _replace_model(self, model: BackboneModel) -> None:
        self.model, self._corrector = model, Corrector(model, self._noise)
        self.check.restart(model)
        for step in self._steps:
            step.felt = None
        for name in ("_filter", "_payload_runs", "_shapes"):
            vars(self).pop(name, None)

    def _forget(self) -> None:
        """Start the count of steps and the filter anew."""
        self.estimate = self.cell_watch = self._redo_from = None
        self._pose: CorrectedPose | None = None  # until the next step
        self._posed: tuple[str, ...] = ()  # the sensors that corrected it
        self._last_tracks: dict[str, Track] = {}  # of sensors that the filter has forgotten
        self._index = self._counted = 0  # the last step, and the last whose glitches were counted
        self._steps: deque[_Step] = deque(maxlen=round(MAX_DELAY / self.model.time_step) + 2)
        self._measurements: dict[int, list[Measurement]] = {}  # by the step that they fall in
        self._tensions: dict[int, list[Measurement]] = {}  # those of load cells, likewise

    def _since(self, index: int | None) -> float:
        return math.inf if index is None else (self._index - index) * self.model.time_step

    def _add(self, name: str, stamp: int, values: Array, alone: bool) -> None:
        """File a measurement under its step; if ``alone``, in place of the sensor's others."""
        channel = self._filter.channels[name]
        sensor = channel.sensor
        if not values.dot(values) < math.inf:
            _hide_absurd(values, sensor.group_size)
        time = stamp - round(sensor.latency * 1e9) - self._origin
        index, rest = divmod(time + self._period - 1, self._period)
        late = self._since(index)
        if self.model.settled and late <= MAX_DELAY:
            if name == LOAD_CELLS:  # they say nothing of one pose's shape
                return
            self._newest[name] = stamp, values
            if late < -4 * MAX_DELAY:
                return
        if late > MAX_DELAY or late < -4 * MAX_DELAY:
            side = "behind" if late > 0 else "ahead of"
            raise InputError(f"their stamp is {abs(late):.3g} s {side} the tensions'")
        if index > 0:
            # Jitter is a latency that varies. A model that knows none takes each stamp as exact.
            jitter = self._jitters[name].after(stamp) if self.model.capture.lag_is_latency else 0.0
            due = [Measurement((rest + 1) / self._period, name, values, jitter=jitter)]
            filed = self._tensions if name == LOAD_CELLS else self._measurements
            if others := filed.get(index):
                if channel.thinned and any(o.name == name and o[0] > due[0][0] for o in others):
                    return
                alone = alone or channel.thinned
                due += (other for other in others if not (alone and other.name == name))
                due.sort(key=lambda each: each[:2])  # the order of arrival makes no difference
            filed[index] = due
            if index <= self._index:
                self._redo_from = min(index, self._redo_from or index)

    def _settle(self, stamp: int, inputs: Array) -> None:
        """Each pose is corrected by its own measurements alone, so the filter starts anew."""
        self.state = (self._free_pose if self._pose else self.state).copy()
        self.state[self.model.readout.layout.forces] = 0.0
        super()._settle(stamp, inputs)
        self._forget()
        self._free_pose = self.state
        measurements = [
            (self._filter.channels[name], values)
            for name, (taken, values) in self._newest.items()
            if abs(taken - stamp) <= POSE_WINDOW * 1e9
        ]
        if measurements:
            self._pose = corrected_pose(self.model, self.state, inputs, measurements)
        if self._pose:
            self._on_grid = self._pose.state
            self._posed = tuple(channel.sensor.name for channel, _ in measurements)
            self.glitches += self._pose.outliers

    def _step(self, mean: Array) -> None:
        self._pose = None
        self._index += 1
        if len(self._steps) == self._steps.maxlen:
            self._retire(self._steps[0], self._steps[1])
        step = _Step(
            self._index, mean, self._on_grid, self.estimate, self.check.zeros, self.cell_watch
        )
        self._steps.append(step)
        self._take(step)
        self._feel(step)

    def _feel(self, step: _Step) -> None:
        """Take a step of the load cells' watch, and put what no markers show into the state."""
        cells, tensions = step.cells, self._tensions.get(step.index, ())
        if cells is None and not tensions:
            return
        if cells and (step.index - cells.track.outcome.step) * self.model.time_step > _FORGET:
            self._last_tracks[LOAD_CELLS], self.cell_watch = cells.track, None
            return
        move = Transition(step.index, step.inputs, step.state, self._on_grid)
        with_drift, felt = step.zeros is None, step.felt
        known = felt[2] if cells and felt and felt[0] is cells and felt[1] is tensions else None
        self.cell_watch = self._corrector.feel(
            cells, self.estimate, move, tensions, with_drift, known
        )
        step.felt = cells, tensions, self.cell_watch

    def _retire(self, step: _Step, following: _Step) -> None:
        """Hand a step that no late measurement can redo any more to the free runs."""
        self._tensions.pop(step.index, None)
        measurements, estimate = self._measurements.pop(step.index, ()), following.estimate
        if estimate is None or self.model.settled:
            if step.estimate:
                self.check.restart(self.model)
            return
        markers, track = None, estimate.belief.tracks.get(Markers.name)
        if track and (outcome := track.outcome).used is not None and not outcome.fault:
            markers = next((each for each in measurements if each.name == Markers.name), None)
            if markers and outcome.outliers:
                markers = markers._replace(values=np.where(outcome.used, markers.values, np.nan))
        move = Transition(step.index, step.inputs, step.state, following.state)
        self._payload_runs.follow(move, markers, estimate.watch.load)
        if estimate.watch.load.all_clear and not self._payload_runs.mass:
            self.check.follow(move, markers, self._noise)
            if estimate.reference and not (
                step.cells or self._filter.is_led(estimate.belief, move.step)
            ):
                self._learn_zeros(estimate.reference, step.index)
        else:
            self.check.restart(self.model)

    def _learn_zeros(self, reference: Reference, index: int) -> None:
        """Learn the drift from IMUs or orientations, where neither markers nor cells show it."""
        if self.check.wants_sample(index):
            sample = self._corrector.cross_check.sample(reference, index)
            if sample:
                self.check.learn_zeros(index, reference.state, *sample)

    def _take(self, step: _Step) -> None:
        """Take a step of the model, and correct it."""
        index, state, estimate = step.index, step.state, step.estimate
        measurements = self._measurements.get(index, ())
        if estimate and (stiction := self._corrector.stiction):
            belief, touched = estimate.belief, estimate.watch.load.touched
            state, anchor = stiction.start(state, estimate.anchor, belief, touched)
            estimate = estimate._replace(anchor=anchor)
        self._on_grid, self.within_reach = self.model.system.step(state, step.inputs)
        if not measurements:
            if estimate is None:
                return
            if (index - estimate.last_heard) * self.model.time_step > _FORGET:
                self._last_tracks.update(estimate.belief.tracks)
                self.estimate = None
                return
        move = Transition(index, step.inputs, step.state, self._on_grid)
        self._on_grid, self.estimate = self._corrector.step(estimate, move, measurements)
        if measurements and index > self._counted:
            self._counted = index
            for track in self.estimate.belief.tracks.values():
                outcome = track.outcome
                if outcome.step == index and (outcome.outliers or outcome.fault):
                    self.glitches += len(outcome.outliers) + (outcome.used is None)
        if step.zeros is not None and self.estimate.watch.load.all_clear:
            zeros = self._on_grid[self._drift]
            zeros += min(self.model.time_step / _ADAPTING, 1.0) * (step.zeros - zeros)


def _hide_absurd(values: Array, group_size: int) -> None:
    """Put NaN in place of values that are no numbers to compute with, and of their whole groups."""
    groups = values.reshape(-1, math.gcd(group_size, len(values)))
    groups[~(np.abs(groups) < 1e100).all(axis=1)] = np.nan
