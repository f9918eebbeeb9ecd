"""The state of a model that knows no arm: markers, their velocities, then whatever it needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from softbot_models.common import Array
from softbot_models.koopman.system import LiftedSystem


def with_markers(system: LiftedSystem, next_markers: Array, step: float) -> LiftedSystem:
    """Put markers and velocities before a system's state. ``next_markers`` acts on its features.

    Nothing feeds back from them, so a correction of the markers cannot unsettle the model.
    """
    before = ((0, 0), (2 * len(next_markers), 0))
    markers = np.pad(next_markers, before)
    velocities = (markers - np.eye(*markers.shape)) / step
    operator = np.vstack([markers, velocities, np.pad(system.operator, before)])
    return LiftedSystem(
        operator, replace(system.lift, projection=np.pad(system.lift.projection, before))
    )
