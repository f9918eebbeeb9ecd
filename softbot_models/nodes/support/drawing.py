"""The backbone, the outside force and the plate, as RViz markers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from softbot_models.contact.forces import Plate
from softbot_models.nodes import conversions
from softbot_models.pipeline.state import State

_ARROW_SCALE = 0.4  # m/N
_LONGEST_ARROW = 0.5  # m
_LINE_WIDTH = 0.006  # m


def drawing(state: State, body: Sequence[Marker] = (), width: float = _LINE_WIDTH) -> MarkerArray:
    """Return the backbone as a line, the force on it as an arrow, and then the arm's ``body``.

    The line is at most ``width`` (m) wide.
    """
    markers = _line(state, min(width, _LINE_WIDTH)), _arrow(state), *body
    return _in_frame(markers, state.stamp, state.frame_id)


def plate_drawing(plate: Plate | None, side: float, stamp: int, frame_id: str) -> MarkerArray:
    """Return a square of the plate, ``side`` (m) wide, around its point nearest to the base.

    Without a known plate, it removes the last one.
    """
    square = Marker(ns="plate", type=Marker.TRIANGLE_LIST, action=Marker.DELETE)
    if plate is not None:
        across = np.cross(plate.normal, np.eye(3)[np.abs(plate.normal).argmin()])
        across *= side / 2 / np.linalg.norm(across)
        signs = np.array([[1, 1], [-1, 1], [-1, -1], [-1, -1], [1, -1], [1, 1]])
        corners = plate.offset * plate.normal + signs @ [across, np.cross(plate.normal, across)]
        square.action = Marker.ADD
        square.points = [conversions.point(row) for row in corners.tolist()]
        square.scale.x = square.scale.y = square.scale.z = 1.0
        paint(square, 0.3, 0.8, 0.5, 0.5)
    return _in_frame([square], stamp, frame_id)


def paint(marker: Marker, red: float, green: float, blue: float, opacity: float = 1.0) -> Marker:
    """Give a marker a colour, in shares from 0 to 1, and return it."""
    marker.color.r, marker.color.g, marker.color.b, marker.color.a = red, green, blue, opacity
    return marker


def _in_frame(markers: Sequence[Marker], stamp: int, frame_id: str) -> MarkerArray:
    """Lock markers to their frame, since RViz hides any other that is newer than its transforms."""
    for marker in markers:
        conversions.stamped(marker, stamp, frame_id).frame_locked = True
    return MarkerArray(markers=list(markers))


def _line(state: State, width: float) -> Marker:
    """Blue, or orange outside the model's range."""
    line = Marker(ns="backbone", type=Marker.LINE_STRIP, action=Marker.ADD)
    line.points = [conversions.point(row) for row in state.positions.tolist()]
    if len(line.points) == 1:
        line.type = Marker.SPHERE_LIST
    line.scale.x = line.scale.y = line.scale.z = width
    return paint(line, *((0.1, 0.5, 0.9) if state.in_range else (1.0, 0.5, 0.0)))


def _arrow(state: State) -> Marker:
    """Red, with its head where the force acts. Without a known force, it removes the last one."""
    load, arrow = state.load, Marker(ns="external_load", type=Marker.ARROW, action=Marker.DELETE)
    size = float(np.linalg.norm(load.force))
    if load.touched and 0 < size < np.inf and np.isfinite(load.point).all():
        tail = load.point - load.force * min(_ARROW_SCALE, _LONGEST_ARROW / size)
        arrow.action = Marker.ADD
        arrow.points = [conversions.point(end.tolist()) for end in (tail, load.point)]
        arrow.scale.x, arrow.scale.y = 0.006, 0.014  # the diameters of shaft and head
        paint(arrow, 0.9, 0.1, 0.1)
    return arrow
