"""A stream that sensors correct, each at its own rate and delay."""

from __future__ import annotations

import math

import numpy as np

from softbot_models.backbone.estimation.ageing.free_run import FreeRunCheck
from softbot_models.backbone.estimation.corrector import Corrector, Estimate, Snapshot
from softbot_models.backbone.estimation.free_runs import FreeRuns
from softbot_models.backbone.estimation.kalman.belief import Measurement
from softbot_models.backbone.estimation.kalman.channel import SensorChannel
from softbot_models.backbone.estimation.kalman.filter import Filter
from softbot_models.backbone.estimation.kalman.stamp_jitter import StampJitter
from softbot_models.backbone.estimation.load import Load
from softbot_models.backbone.estimation.load_cells.cell_watch import CellWatch
from softbot_models.backbone.estimation.pose import Poses
from softbot_models.backbone.estimation.sensor_faults.sensor_status import SensorStatus
from softbot_models.backbone.estimation.timeline import Timeline
from softbot_models.backbone.estimation.verdict import Verdict
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Markers
from softbot_models.backbone.stream import Stream, checked_stamp
from softbot_models.common import Array, InputError, unknown
from softbot_models.values import array, number

MAX_DELAY = 0.5  # s by which measurements may trail the inputs


class CorrectedStream(Stream):
    """Without measurements it gives exactly the states of a ``Stream``.

    Args:
        model: The model to run.
        stamp: Time of the first inputs, in ns.
        inputs: (inputs,) in N, or in the unit that the model was fitted on.
        marker_noise: In m on each axis; 0 takes that of the model's recordings.
    """

    def __init__(
        self, model: BackboneModel, stamp: int, inputs: Array, marker_noise: float = 0.0
    ) -> None:
        super().__init__(model, stamp, inputs)
        noise = number("marker_noise", marker_noise, least=0)
        self._noise = noise or max(model.errors.marker_noise if model.errors else 0.0, 1e-9)
        self.glitches = 0
        self._timeline = Timeline(self.state, round(MAX_DELAY / model.time_step) + 2)
        self._poses = Poses()
        self._jitters: dict[str, StampJitter] = {}
        self._use(model, FreeRunCheck(model))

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
        self._add(self._filter.channels[Markers.name], stamp, values, alone=True)

    def measure(self, name: str, stamp: int, values: Array) -> None:
        """Take a measurement for the next ``push`` to use, beside any others of its step.

        Of an IMU or the orientations, only the latest of each step counts.

        Args:
            name: That of one of the model's sensors, or "markers".
            stamp: In ns on the sensor's clock.
            values: (values,) as the sensor's ``predict`` gives them; NaN where missing.
        """
        if (channel := self._filter.channels.get(name)) is None:
            raise unknown("sensor", name, self._filter.channels)
        if name not in self._shapes:
            self._shapes[name] = channel.sensor.predict(self.model.readout, self.state).shape
        values = channel.sensor.masked(array(name, values, self._shapes[name], finite=False))
        self._add(channel, checked_stamp(stamp), values, alone=False)

    def see_with(self, model: BackboneModel) -> None:
        """From now on, take the markers of another ``for_markers`` form of the same model."""
        model = model.with_payload(self.model.payload)
        self._timeline.drop(lambda each: self._filter.channels[each.name].filtered)
        self._timeline.revise(lambda each: each._replace(estimate=None))
        self._poses.forget()
        self._use(model, self.check)

    def carry(self, payload: float) -> None:
        """From now on, count a known payload (kg) at the tip, or raise an InputError."""
        self._use(self.model.with_payload(payload), self.check)

        def loaded(snapshot: Snapshot) -> Snapshot:
            state = snapshot.state.copy()
            state[self.model.readout.layout.payload] = payload
            return snapshot._replace(state=state)

        self._timeline.revise(loaded)
        self._on_grid = self._timeline.now.state

    def inherit(self, earlier: CorrectedStream) -> None:
        """Start with the drift and the verdict of another stream of this model, before any step."""
        self._runs.check = earlier.check
        self.check.restart(self.model)
        if earlier.drift.any():
            state = self.state.copy()
            state[self.model.system.layout["drift"]] = earlier.drift
            self._on_grid = self.state = self.model.system.settle(state, self._held[None])[0]
            self._timeline.now = Snapshot(self.state)

    def advance(self, stamp: int, inputs: Array) -> Array:
        if self._timeline.redo_from is not None:
            self.glitches += self._timeline.redo(self._corrector)
            self._on_grid, self.within_reach = self._timeline.now[:2]
        return super().advance(stamp, inputs)

    @property
    def drift(self) -> Array:
        """(tendons,) by which their inputs' zeros have moved; empty if the model has no drift."""
        return self.state[self.model.system.layout["drift"]]

    @property
    def check(self) -> FreeRunCheck:
        """How good the model still is."""
        return self._runs.check

    @property
    def estimate(self) -> Estimate | None:
        """What the filter's measurements have shown; None if there have been none lately."""
        return self._timeline.now.estimate

    @property
    def cell_watch(self) -> CellWatch | None:
        """The same for the sensors that are watched beside the filter."""
        return self._timeline.now.cells

    @property
    def load(self) -> Load:
        """What acts on the arm from outside, as the last measurements showed it."""
        return self._verdict.load(self.state)

    def age(self, name: str) -> float:
        """Return the seconds since a sensor was last used; infinite if it never was."""
        return self._verdict.age(name)

    @property
    def marker_age(self) -> float:
        """Seconds since the last markers that were used; infinite if there were none."""
        return self.age(Markers.name)

    @property
    def correction_age(self) -> float:
        """Seconds since any sensor was last used; infinite if none was."""
        return min(map(self.age, self.sensors))

    @property
    def sensors(self) -> dict[str, SensorStatus]:
        """Whether the markers and each of the model's sensors are in use, and if not, why."""
        return self._verdict.sensors()

    @property
    def watched_at(self) -> int | None:
        """The time (ns) of the last measurement that was used and could show a touch at the tip.

        Markers and IMUs on the arm's inner half hardly move under one, so they do not count.
        """
        step = self._verdict.watched_step()
        return None if step is None else self._origin + step * self._period

    @property
    def at_pose(self) -> bool:
        """Whether the state is a pose at rest that has been corrected."""
        return self._poses.corrected is not None

    def covariance(self, corrected: bool) -> Array:
        """Return the covariance (m^2) of the tip's error, for a corrected state or a free run.

        It is wide while markers and model disagree without an explanation. It leaves out the
        ``UnseenError``, which depends on the shape.
        """
        return self._verdict.covariance(self.state, corrected)

    @property
    def tip_covariance(self) -> Array:
        """The covariance (m^2) of the corrected tip's error."""
        return self._verdict.tip_covariance(self.state)

    @property
    def _filter(self) -> Filter:
        return self._corrector.filter

    def _use(self, model: BackboneModel, check: FreeRunCheck) -> None:
        """Build the parts that depend on the model."""
        check.restart(model)
        self.model, self._corrector = model, Corrector(model, self._noise)
        self._runs = FreeRuns(self._corrector, check)
        self._verdict = Verdict(self._timeline, self._poses, self._runs)
        self._shapes: dict[str, tuple[int, ...]] = {}  # of each sensor's measurements

    def _add(self, channel: SensorChannel, stamp: int, values: Array, alone: bool) -> None:
        """File a measurement under its step; if ``alone``, in place of the sensor's others."""
        sensor, name = channel.sensor, channel.sensor.name
        if not values.dot(values) < math.inf:
            _hide_absurd(values, sensor.group_size)
        time = stamp - round(sensor.latency * 1e9) - self._origin
        index, rest = divmod(time + self._period - 1, self._period)
        late = (self._timeline.index - index) * self.model.time_step
        if self.model.settled and late <= MAX_DELAY:
            if not channel.filtered:
                return
            self._poses.note(channel, stamp, values)
            if late < -4 * MAX_DELAY:
                return
        if late > MAX_DELAY or late < -4 * MAX_DELAY:
            side = "behind" if late > 0 else "ahead of"
            raise InputError(f"their stamp is {abs(late):.3g} s {side} the tensions'")
        if index > 0:
            if name not in self._jitters:
                self._jitters[name] = StampJitter(self._filter.errors.most_jitter)
            jitter = self._jitters[name].after(stamp)
            measurement = Measurement((rest + 1) / self._period, name, values, None, "", jitter)
            self._timeline.file(index, measurement, alone, channel.thinned)

    def _settle(self, stamp: int, inputs: Array) -> None:
        """Each pose is corrected by its own measurements alone, so the filter starts anew."""
        self.state = self._poses.uncorrected(self.model, self.state)
        super()._settle(stamp, inputs)
        self._poses.correct(self.model, stamp, self.state, inputs)
        if pose := self._poses.corrected:
            self._on_grid = pose.state
            self.glitches += pose.outliers
        self._timeline.restart(self._on_grid)

    def _step(self, mean: Array) -> None:
        timeline, runs, self._poses.corrected = self._timeline, self._runs, None
        if final := timeline.retire():
            runs.follow(final)
        self.glitches += timeline.take(self._corrector, mean, runs.check.zeros)
        self._on_grid, self.within_reach = timeline.now[:2]


def _hide_absurd(values: Array, group_size: int) -> None:
    """Put NaN in place of values that are no numbers to compute with, and of their whole groups."""
    groups = values.reshape(-1, math.gcd(group_size, len(values)))
    groups[~(np.abs(groups) < 1e100).all(axis=1)] = np.nan
