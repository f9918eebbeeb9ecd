"""The backbone and the outside force, as RViz markers."""

from __future__ import annotations

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from softbot_models.nodes import conversions
from softbot_models.pipeline.state import State

_ARROW_SCALE = 0.4  # m/N
_LONGEST_ARROW = 0.5  # m


def drawing(state: State) -> MarkerArray:
    """Return the backbone as a line, and the force on it as an arrow."""
    markers = _line(state), _arrow(state)
    return MarkerArray(
        markers=[conversions.stamped(m, state.stamp, state.frame_id) for m in markers]
    )


def _line(state: State) -> Marker:
    """Blue, or orange outside the model's range."""
    line = Marker(ns="backbone", type=Marker.LINE_STRIP, action=Marker.ADD)
    line.points = [conversions.point(row) for row in state.positions.tolist()]
    if len(line.points) == 1:
        line.type = Marker.SPHERE_LIST
    line.scale.x = line.scale.y = line.scale.z = 0.006
    color = line.color
    color.r, color.g, color.b = (0.1, 0.5, 0.9) if state.in_range else (1.0, 0.5, 0.0)
    color.a = 1.0
    return line


def _arrow(state: State) -> Marker:
    """Red, with its head where the force acts. Without a known force, it removes the last one."""
    load, arrow = state.load, Marker(ns="external_load", type=Marker.ARROW, action=Marker.DELETE)
    size = float(np.linalg.norm(load.force))
    if load.touched and 0 < size < np.inf and np.isfinite(load.point).all():
        tail = load.point - load.force * min(_ARROW_SCALE, _LONGEST_ARROW / size)
        arrow.action = Marker.ADD
        arrow.points = [conversions.point(end.tolist()) for end in (tail, load.point)]
        arrow.scale.x, arrow.scale.y = 0.006, 0.014  # the diameters of shaft and head
        arrow.color.r, arrow.color.g, arrow.color.b, arrow.color.a = 0.9, 0.1, 0.1, 1.0
    return arrow
