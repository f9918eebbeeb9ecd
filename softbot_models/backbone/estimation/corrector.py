"""One step of all that corrects and watches a model. It keeps nothing, so steps can be redone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from softbot_models.backbone.estimation.channels import channels_of
from softbot_models.backbone.estimation.kalman.filter import Belief, Filter, Measurement, Transition
from softbot_models.backbone.estimation.kalman.stiction import Stiction
from softbot_models.backbone.estimation.load import NO_MARKERS
from softbot_models.backbone.estimation.load_cells.cell_watch import CellWatch, CellWatcher
from softbot_models.backbone.estimation.sensor_faults.cross_check import CrossCheck, Reference
from softbot_models.backbone.estimation.touch.outside_load import LoadWatcher, Watch
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import LoadCells, Markers
from softbot_models.common import Array, InputError
from softbot_models.recordings.streams import LOAD_CELLS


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


@dataclass(frozen=True, eq=False)
class Corrector:
    """Takes a step's measurements through the cross-check, the filter and the watch for loads.

    Args:
        model: The model to correct.
        marker_noise: In m on each axis.
        spacing: In s, between the samples that count of IMUs and orientations while markers are in
            use. They then add little to the shape, and only have to be kept in check.
    """

    model: BackboneModel
    marker_noise: float
    spacing: float = 0.045

    def step(
        self, estimate: Estimate | None, move: Transition, measurements: Sequence[Measurement]
    ) -> tuple[Array, Estimate]:
        """Return the corrected state at the end of a step of the model, and the estimate there.

        Args:
            estimate: Before the step; None at the start.
            move: The step, not yet corrected.
            measurements: Those of the step, without the load cells'.
        """
        belief, watch, anchor, outer, reference = estimate or Estimate(self.filter.start(), Watch())
        if reference and self.filter.is_led(belief, move.step):
            measurements = [each for each in measurements if self._is_due(each.name, belief, move)]
        if measurements and watch.touch.peak:
            belief = self.watcher.prepare(watch, belief, move.after, move.step)
        if self.model.sensors:
            reference, measurements = self.cross_check.step(reference, belief, move, measurements)
        if reference and reference.misled == move.step and self._was_misled(reference, belief):
            belief, free = self.filter.restarted(belief), reference.state.copy()
            move = move._replace(before=free, after=free)
        state, belief = self.filter.step(belief, move, measurements)
        if not measurements:
            return state, Estimate(belief, watch, anchor, outer, reference)
        if self.filter.expects_forces(belief):
            state, belief = self.filter.recovered(state, belief, measurements)
        for each in measurements:
            used, first = (
                belief.tracks[each.name].outcome.used,
                self.filter.channels[each.name].outer,
            )
            if used is not None and True in used.tolist()[first:]:
                outer = move.step
        watch = self.watcher.update(watch, belief, move, measurements, state)
        return state, Estimate(belief, watch, anchor, outer, reference)

    def feel(
        self,
        cells: CellWatch | None,
        estimate: Estimate | None,
        move: Transition,
        tensions: Sequence[Measurement],
        with_drift: bool,
        known: CellWatch | None,
    ) -> CellWatch:
        """Return the load cells' watch after a step, and put what no markers show into its state.

        Args:
            cells: Their watch before the step; None at the start.
            estimate: That of the other sensors, after the step.
            move: The corrected step. Its last state is changed in place.
            tensions: The cells' measurements in it.
            with_drift: Whether the state takes the tendons' drift from the cells.
            known: The watch after this step, if it was taken with these cells and tensions before.
        """
        watcher, shape = self._cell_watcher, estimate.watch if estimate else Watch()
        recent = (move.step - shape.step) * self.model.time_step <= self.watcher.absence
        if known and not known.fall.certain:  # else the other sensors' verdict counts
            cells = known
        else:
            cells = watcher.step(cells, move, tensions, shape.load if recent else NO_MARKERS)
        if not (recent and Markers.name in shape.sensors):
            watcher.apply(cells, move.after, with_drift)
        return cells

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
        return CrossCheck(self.filter)

    @cached_property
    def watcher(self) -> LoadWatcher:
        """Of the filter's forces."""
        return LoadWatcher(self.filter)

    @cached_property
    def stiction(self) -> Stiction | None:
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
