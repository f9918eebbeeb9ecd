"""The orientations of the markers' rigid bodies as a sensor."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.readout.base import Readout
from softbot_models.backbone.sensors.quaternions import product, turn_between
from softbot_models.backbone.sensors.sensor import MOUNTING, Sensor
from softbot_models.common import Array
from softbot_models.parameters import Parameter, components
from softbot_models.recordings.streams import ORIENTATIONS
from softbot_models.rod import Arm


@dataclass(frozen=True, eq=False, kw_only=True)
class Orientations(Sensor):
    """Measures C R(s) M as x, y, z, w for each marker, from base to tip.

    C is the base frame in the capture frame, R(s) the cross-section at the marker, and M the body
    in that cross-section. The residual is a rotation vector in the capture frame, in rad.

    Args:
        arc_lengths: (markers,) in m.
        mountings: (markers, 3), the rotation vector of each M, in rad.
        turn: (3,), that of C.
    """

    arc_lengths: Array
    mountings: Array
    turn: Array = field(default_factory=lambda: np.zeros(3))
    name: str = ORIENTATIONS
    noise_std: float | Array = 0.005

    group_size = 3

    def predict(self, readout: Readout, states: Array) -> Array:
        turn, mountings = self._quaternions
        bodies = product(turn, product(readout.orientations(states, self.arc_lengths), mountings))
        return bodies.reshape(*states.shape[:-1], -1)

    def residual(self, measured: Array, predicted: Array) -> Array:
        ours, theirs = (each.reshape(*each.shape[:-1], -1, 4) for each in (measured, predicted))
        turns = turn_between(ours, theirs)
        return turns.reshape(*turns.shape[:-2], -1)

    def jacobian(self, readout: Readout, state: Array) -> Array:
        return self.shape_jacobian(readout, state)

    def parameters(self) -> tuple[Parameter, ...]:
        bodies = range(len(self.mountings))
        return tuple(p for i in bodies for p in components(f"mountings[{i}]", 3, MOUNTING, "rad"))

    def placed(self, arm: Arm, capture: Capture) -> Orientations:
        turn = Rotation.from_matrix(capture.capture_from_base[:3, :3]).as_rotvec()
        return replace(self, arc_lengths=capture.arc_lengths, turn=turn, latency=capture.lag)

    def remounted(self, turn: Rotation) -> Orientations:
        return replace(self, mountings=(turn * Rotation.from_rotvec(self.mountings)).as_rotvec())

    def aligned(self, readout: Readout, states: Array, measured: Array) -> Orientations:
        """Each M is the mean of (C R(s))^-1 y."""
        sections = product(self._quaternions[0], readout.orientations(states, self.arc_lengths))
        mountings = self.mountings.copy()
        for index, bodies in enumerate(measured.reshape(len(states), -1, 4).swapaxes(0, 1)):
            if (seen := np.isfinite(bodies).all(axis=1)).any():
                section, body = map(Rotation.from_quat, (sections[seen, index], bodies[seen]))
                mountings[index] = (section.inv() * body).mean().as_rotvec()
        return replace(self, mountings=mountings)

    @cached_property
    def _quaternions(self) -> tuple[Array, Array]:
        turns = Rotation.from_rotvec(np.vstack([self.turn, self.mountings])).as_quat()
        return turns[0], turns[1:]
