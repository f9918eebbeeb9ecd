"""The arm with its tendons, the outside force and the plate, as RViz markers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point
from transforms3d.quaternions import quat2mat
from visualization_msgs.msg import Marker, MarkerArray

from softbot_models.common import Array
from softbot_models.contact.forces import PlateFace
from softbot_models.nodes import conversions
from softbot_models.pipeline.state import State
from softbot_models.rod import Arm

_ARROW_SCALE = 0.4  # m/N
_LONGEST_ARROW = 0.5  # m
_LINE_WIDTH = 0.006  # m
_TENDON_WIDTH = 0.002  # of the arm's length


def drawing(state: State, body: Sequence[Marker] = (), width: float = _LINE_WIDTH) -> MarkerArray:
    """Return the backbone as a line, the force on it as an arrow, and then the arm's ``body``.

    The line is at most ``width`` (m) wide.
    """
    markers = _line(state, min(width, _LINE_WIDTH)), _arrow(state), *body
    return _in_frame(markers, state.stamp, state.frame_id)


def plate_drawing(plate: PlateFace | None, side: float, stamp: int, frame_id: str) -> MarkerArray:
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


class ArmDrawing:
    """Keeps its markers, and moves them to each state.

    Args:
        arm: Gives the radii and the tendons' routes.
        arc_lengths: (points,) in m, of a state's points.
    """

    def __init__(self, arm: Arm, arc_lengths: Array) -> None:
        self._arc_lengths = arc_lengths
        self._edges = np.union1d(arc_lengths.round(9), arm.section_ends.round(9))
        radii = arm.profile((self._edges[:-1] + self._edges[1:]) / 2).radius.tolist()
        self.thinnest = 2 * min(radii)  # m across
        self._tube = [Marker(ns="tube", id=i, type=Marker.CYLINDER) for i in range(len(radii))]
        for marker, radius in zip(self._tube, radii, strict=True):
            marker.scale.x = marker.scale.y = 2 * radius
            paint(marker, 0.8, 0.8, 0.85, 0.7)
        self._tendons, self._routes = [], []
        for index, (tendon, end) in enumerate(zip(arm.tendons, arm.tendon_ends, strict=True)):
            places = np.append(arc_lengths[arc_lengths < end - 1e-9], end)
            last = tendon.offset if tendon.end_offset is None else tendon.end_offset
            angle = np.radians(tendon.angle_deg)
            offsets = np.interp(places, [0, end], [tendon.offset, last])
            self._routes.append((places, np.outer(offsets, [np.cos(angle), np.sin(angle), 0])))
            line = Marker(ns="tendons", id=index, type=Marker.LINE_STRIP)
            line.points, line.scale.x = [Point() for _ in places], _TENDON_WIDTH * arm.length
            self._tendons.append(paint(line, 0.95, 0.8, 0.2))

    def markers(self, state: State) -> list[Marker]:
        """Return a cylinder between each two points, and a line for each tendon."""
        edges = self._along(state.positions, self._edges)
        chords = np.diff(edges, axis=0)
        lengths = np.linalg.norm(chords, axis=1)
        # The quaternion that turns z onto a chord. A cylinder may as well point the other way.
        x, y, z = (chords * np.copysign(1, chords[:, 2:])).T
        turns = np.column_stack([-y, x, 0 * x, np.maximum(lengths + z, 1e-12)])
        turns /= np.linalg.norm(turns, axis=1, keepdims=True)
        poses = np.hstack([edges[:-1] + chords / 2, turns]).tolist()
        for marker, pose, length in zip(self._tube, poses, lengths.tolist(), strict=True):
            conversions.fill_pose(marker.pose.position, marker.pose.orientation, pose)
            marker.scale.z = length
        rotations = np.array([quat2mat([w, *axis]) for *axis, w in state.orientations.tolist()])
        frames = np.dstack([rotations, state.positions])
        for line, (places, offsets) in zip(self._tendons, self._routes, strict=True):
            at = self._along(frames, places)
            holes = np.einsum("nij,nj->ni", at[..., :3], offsets) + at[..., 3]
            for point, hole in zip(line.points, holes.tolist(), strict=True):
                point.x, point.y, point.z = hole
        return [*self._tube, *self._tendons]

    def _along(self, rows: Array, places: Array) -> Array:
        """Interpolate what the points have (points, ...) to other arc lengths."""
        index = np.interp(places, self._arc_lengths, np.arange(len(rows)))
        weights = np.maximum(1 - np.abs(index[:, None] - np.arange(len(rows))), 0)
        return np.tensordot(weights, rows, 1)
