"""The read-out of a state that starts with a rod's strain coordinates and their rates."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.readout.base import ArmReadout, Shape
from softbot_models.common import Array
from softbot_models.layout import StateLayout
from softbot_models.rod import Rod
from softbot_models.rod.kinematics import Stations, offset_points


class StrainReadout(ArmReadout):
    """Integrates the strains along the backbone.

    Args:
        rod: Whose coordinates the state holds.
        layout: Of the state.
    """

    def __init__(self, rod: Rod, layout: StateLayout) -> None:
        super().__init__(rod.arm, layout)
        self.rod = rod
        self._points, self._tip = rod.stations(self.arc_lengths), rod.stations([rod.length])
        self._kept = {self.arc_lengths.tobytes(): self._points}
        self._one_shape = self._points.observer(1)
        self._one_pose: tuple[Capture | None, Callable[[Array], Array]] = None, self._one_shape

    @property
    def size(self) -> int:
        return int((self.layout.inputs if self.rod.compression else self.layout.coordinates).stop)

    def shape(self, states: Array) -> Shape:
        if states.ndim == 1 and not self.rod.compression:
            seen = self._one_shape(states)
            return Shape(seen[:, :3], seen[:, 3:7], seen[:, 7:10])
        q, rates = states[..., self.layout.coordinates], states[..., self.layout.rates]
        shape = Shape(*self._points.shape(q, rates))
        return shape._replace(positions=self.positions(states)) if self.rod.compression else shape

    def positions(self, states: Array, arc_lengths: Array | None = None) -> Array:
        stations = self._points if arc_lengths is None else self._at(arc_lengths)
        return self._carried(stations, states, np.zeros(3))

    def tip(self, states: Array) -> Array:
        return self._carried(self._tip, states, np.zeros(3))[..., 0, :]

    def frames(self, states: Array, arc_lengths: Array) -> Array:
        return self._at(arc_lengths).frames(states[..., self.layout.coordinates])

    def orientations(self, states: Array, arc_lengths: Array) -> Array:
        return self._at(arc_lengths).orientations(states[..., self.layout.coordinates])

    def base_tensions(self, states: Array) -> Array:
        if not (spans := states[..., self.layout.tensions]).shape[-1]:
            return super().base_tensions(states)
        first = np.searchsorted(self.rod.routing.owners, range(self.rod.tendon_count))
        return np.maximum(spans[..., first], 0.0)

    def tensions(self, states: Array) -> Array:
        q, inputs = states[..., self.layout.coordinates], states[..., self.layout.inputs]
        return self.rod.tensions(q, inputs)

    def markers(self, states: Array, capture: Capture) -> Array:
        if states.ndim == 1 and not self.rod.compression:
            if self._one_pose[0] is not capture:
                self._one_pose = capture, self._at(capture.arc_lengths).observer(0)
            poses = self._one_pose[1](states)
            points = offset_points(poses, capture.offsets) if capture.has_offsets else poses[:, :3]
        else:
            points = self._carried(self._at(capture.arc_lengths), states, capture.offsets)
        return capture.to_capture_frame(points)

    def _carried(self, stations: Stations, states: Array, offsets: Array) -> Array:
        q, inputs = states[..., self.layout.coordinates], states[..., self.layout.inputs]
        return self.rod.points(stations, q, inputs, offsets)

    def _at(self, arc_lengths: Array) -> Stations:
        """Return the stations at these arc lengths. A few answers are kept."""
        key = arc_lengths.tobytes()
        if key not in self._kept:
            self._kept = {
                **dict(list(self._kept.items())[-7:]),
                key: self.rod.stations(arc_lengths),
            }
        return self._kept[key]
