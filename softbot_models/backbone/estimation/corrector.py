"""One step of all that corrects and watches a model. It changes nothing, so it can be redone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from softbot_models.backbone.estimation.channels import channels_of
from softbot_models.backbone.estimation.kalman.belief import Belief, Measurement, Track, Transition
from softbot_models.backbone.estimation.kalman.filter import Filter
from softbot_models.backbone.estimation.kalman.repeated_steps import RepeatedSteps
from softbot_models.backbone.estimation.kalman.stiction import Stiction
from softbot_models.backbone.estimation.load import NO_MARKERS
from softbot_models.backbone.estimation.load_cells.cell_watch import CellWatch, CellWatcher
from softbot_models.backbone.estimation.sensor_faults.cross_check import CrossCheck, Reference
from softbot_models.backbone.estimation.touch.outside_load import LoadWatcher, Watch
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import LoadCells, Markers
from softbot_models.common import Array, InputError
from softbot_models.recordings.streams import LOAD_CELLS

_NO_WATCH = Watch()


class Estimate(NamedTuple):
    """What the measurements so far have shown."""

    belief: Belief
    watch: Watch
    anchor: Array | None = None  # the state near which an arm with friction has stayed since
    outer: int | None = None  # the last step that used a sensor which can show a touch at the tip
    reference: Reference | None = None  # while there are other sensors than markers

    @property
    def last_heard(self) -> int:
        """The step of the last measurement, whether it was used or not."""
        return max([track.outcome.step for track in self.belief.tracks.values()])


class Snapshot(NamedTuple):
    """All that one step hands to the next. It is never changed, so it can be rewound."""

    state: Array
    within_reach: bool = True  # whether the model's step was in its range
    estimate: Estimate | None = None  # of the filter, while it gets measurements
    cells: CellWatch | None = None  # what load cells have shown, likewise
    forgotten: Mapping[str, Track] = {}  # of the sensors that were in those two before
    glitches: int | None = None  # groups that the filter left out; None if it was given none


@dataclass(frozen=True, eq=False)
class Corrector:
    """Steps the model, and takes the measurements through the cross-check, filter and watches.

    Times are in s.

    Args:
        model: The model to correct.
        marker_noise: In m on each axis.
        spacing: Between the samples that count of IMUs and orientations while markers are in use.
            They then add little to the shape, and only have to be kept in check.
        forget: Without any measurement, after which the filter or the cells' watch starts anew.
        adapting: In which the zeros follow their estimate, so that they never jolt the model.
    """

    model: BackboneModel
    marker_noise: float
    spacing: float = 0.045
    forget: float = 5.0
    adapting: float = 3.0

    def step(
        self,
        before: Snapshot,
        index: int,
        inputs: Array,
        measurements: Sequence[Measurement],
        zeros: Array | None,
    ) -> Snapshot:
        """Return the corrected state after a step of the model, with all that is known there.

        Args:
            before: The step's start.
            index: Its number, from 1.
            inputs: (inputs,) that act in it, in the model's unit.
            measurements: Of any sensors, in the order in which they were taken.
            zeros: (tendons,) towards which the block ``drift`` moves; None if none are known.
        """
        start, _, estimate, cells, forgotten, _ = before
        if not (measurements or estimate or cells):
            return Snapshot(*self.model.system.step(start, inputs), None, None, forgotten)
        filtered, tensions, glitches = [], None, None
        for each in measurements:
            if self.filter.channels[each.name].filtered:
                filtered.append(each)
            else:
                tensions = each
        state = start
        if estimate and (stiction := self._stiction):
            belief, watch, anchor = estimate[:3]
            state, anchor = stiction.start(start, anchor, belief, watch.load.touched)
            estimate = Estimate(belief, watch, anchor, *estimate[3:])
        state, within_reach = self.model_step(state, inputs)
        if estimate and not filtered and self._is_over(index - estimate.last_heard):
            forgotten, estimate = {**forgotten, **estimate.belief.tracks}, None
        if estimate or filtered:
            move = Transition(index, inputs, start, state)
            state, estimate = self._filtered(
                estimate, move, filtered, bool(cells and cells.touch.peak)
            )
            glitches = _glitches(estimate.belief, index) if filtered else None
            if zeros is not None and estimate.watch.load.all_clear:
                drift = state[self._drift]
                drift += min(self.model.time_step / self.adapting, 1.0) * (zeros - drift)
        if cells and self._is_over(index - cells.track.outcome.step):
            forgotten, cells = {**forgotten, LOAD_CELLS: cells.track}, None
        elif cells or tensions:
            move = Transition(index, inputs, start, state)
            cells = self._felt(cells, estimate, move, tensions, zeros is None)
        return Snapshot(state, within_reach, estimate, cells, forgotten, glitches)

    @cached_property
    def model_step(self) -> RepeatedSteps:
        """The model's own step, without any correction."""
        return RepeatedSteps(self.model.system)

    @cached_property
    def filter(self) -> Filter:
        """Raises an InputError for a model without an error model."""
        model, errors = self.model, self.model.errors
        if errors is None:
            raise InputError("this model has no error model to correct it with")
        return Filter(model, errors, channels_of(model, self.marker_noise))

    @cached_property
    def cross_check(self) -> CrossCheck:
        """Of the filter's sensors."""
        return CrossCheck(self.filter, self.model_step)

    @cached_property
    def watcher(self) -> LoadWatcher:
        """Of the filter's forces."""
        return LoadWatcher(self.filter)

    def _filtered(
        self,
        estimate: Estimate | None,
        move: Transition,
        measurements: Sequence[Measurement],
        felt: bool,
    ) -> tuple[Array, Estimate]:
        """Return the state that the filter makes of a step's end, and the estimate there.

        ``felt`` says that the load cells show a touch, or its aftermath.
        """
        belief, watch, anchor, outer, reference = estimate or Estimate(self.filter.start(), Watch())
        if reference and self.filter.is_led(belief, move.step):
            measurements = [each for each in measurements if self._is_due(each.name, belief, move)]
        if measurements and watch.touch.peak:
            belief = self.watcher.prepare(watch, belief, move.after, move.step)
        if self.model.sensors:
            reference, measurements = self.cross_check.step(
                reference, belief, move, measurements, felt
            )
        if reference and reference.misled == move.step and self._was_misled(reference, belief):
            belief, free = self.filter.restarted(belief), reference.state.copy()
            move = move._replace(before=free, after=free)
        state, belief = self.filter.step(belief, move, measurements)
        if not measurements:
            return state, Estimate(belief, watch, anchor, outer, reference)
        if self.filter.expects_forces(belief):
            state, belief = self.filter.recovered(state, belief, measurements)
        for each in measurements:
            used = belief.tracks[each.name].outcome.used
            first = self.filter.channels[each.name].outer
            if used is not None and True in used.tolist()[first:]:
                outer = move.step
        watch = self.watcher.update(watch, belief, move, measurements, state)
        return state, Estimate(belief, watch, anchor, outer, reference)

    def _felt(
        self,
        cells: CellWatch | None,
        estimate: Estimate | None,
        move: Transition,
        tensions: Measurement | None,
        with_drift: bool,
    ) -> CellWatch:
        """Return the load cells' watch after a corrected step.

        What no markers show goes into the step's last state, in place.
        """
        watcher, shape = self._cell_watcher, estimate.watch if estimate else _NO_WATCH
        recent = (move.step - shape.step) * self.model.time_step <= self.watcher.absence
        cells = watcher.step(cells, move, tensions, shape.load if recent else NO_MARKERS)
        if not (recent and Markers.name in shape.sensors):
            watcher.apply(cells, move.after, with_drift)
        return cells

    def _is_over(self, silent_steps: int) -> bool:
        return silent_steps * self.model.time_step > self.forget

    @cached_property
    def _drift(self) -> slice:
        return self.model.system.layout["drift"]

    @cached_property
    def _stiction(self) -> Stiction | None:
        """None where corrections slide the tendons, and so do not shake them loose."""
        mechanics = self.model.mechanics
        slides = mechanics is not None and not mechanics.arm.motor_driven
        return Stiction(self.filter) if self.model.system.has_friction and not slides else None

    @cached_property
    def _cell_watcher(self) -> CellWatcher:
        cells = self.filter.channels[LOAD_CELLS].sensor
        if not (isinstance(cells, LoadCells) and self.model.motor_driven):
            raise InputError(
                f"'{LOAD_CELLS}' must be LoadCells, on an arm with a drive by position"
            )
        return CellWatcher(self.model, cells)

    def _is_due(self, name: str, belief: Belief, move: Transition) -> bool:
        track = belief.tracks.get(name)
        if track is None or track.accepted is None or not self.filter.channels[name].thinned:
            return True
        return (move.step - track.accepted) * self.model.time_step >= self.spacing

    def _was_misled(self, reference: Reference, belief: Belief) -> bool:
        """Return whether the state follows a sensor that has just been set aside."""
        markers = any(name == Markers.name for name, _ in reference.findings)
        return markers or not self.filter.is_led(belief, reference.misled)


def _glitches(belief: Belief, step: int) -> int:
    """Return the number of a step's outliers, and of its measurements that a fault ruled out."""
    count = 0
    for track in belief.tracks.values():
        outcome = track.outcome
        if outcome.step == step and (outcome.outliers or outcome.fault):
            count += len(outcome.outliers) + (outcome.used is None)
    return count
