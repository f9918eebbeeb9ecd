"""An arm's body and tendons, as RViz markers."""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import Point
from transforms3d.quaternions import quat2mat
from visualization_msgs.msg import Marker

from softbot_models.common import Array
from softbot_models.nodes import conversions
from softbot_models.nodes.support.drawing import paint
from softbot_models.pipeline.state import State
from softbot_models.rod import Arm

_TENDON_WIDTH = 0.002  # of the arm's length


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
