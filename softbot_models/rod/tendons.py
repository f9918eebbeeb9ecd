"""Where an arm's tendons run: its spans and strands, as the kernels read them."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array
from softbot_models.rod.description import LEAD, SAME_PLACE, Arm
from softbot_models.rod.kernels.tables import Tendons
from softbot_models.rod.mesh import Mesh

GUIDE_ANGLE = 0.01  # rad by which the base and each disk wrap a tendon on a straight backbone


class Routing:
    """The spans of an arm: from disk to disk, or around each of the mesh's nodes in a channel.

    Args:
        arm: Gives the disks, and the tendons' anchors.
        mesh: Has a break at each section's end and at each anchor.
    """

    def __init__(self, arm: Arm, mesh: Mesh) -> None:
        near = SAME_PLACE * arm.length
        pairs = zip(arm.sections, arm.section_ends, strict=True)
        disks = np.concatenate(
            [e - s.length * np.arange(s.disks) / max(s.disks, 1) for s, e in pairs]
        )
        parts = []
        for element, (start, end) in enumerate(zip(mesh.breaks, mesh.breaks[1:], strict=False)):
            if arm.sections[np.searchsorted(arm.section_ends, (start + end) / 2)].disks:
                inside = np.sort(disks[(disks > start + near) & (disks < end - near)])
                edges = np.concatenate([[start], inside, [end]])
                rows = np.diff(mesh.integral(edges), axis=0) @ mesh.basis(mesh.nodes)
                parts.append((rows, np.diff(edges), (edges[1:] + edges[:-1]) / 2))
            else:
                own = mesh.elements(mesh.nodes) == element
                nodes, weights = mesh.nodes[own], mesh.weights[own]
                parts.append((mesh.basis(nodes) * weights[:, None], weights, nodes))
        self._rows, lengths, self._middles = (np.concatenate(p) for p in zip(*parts, strict=True))
        starts = np.cumsum(lengths) - lengths
        guided = (np.abs(starts[:, None] - np.append(0.0, disks)) < near).any(axis=1)
        self._spans = np.column_stack([lengths, GUIDE_ANGLE * guided])
        self._elements = mesh.elements(self._middles).astype(np.int64)
        counts = np.searchsorted(self._middles, arm.tendon_ends)
        self._first = np.append(0, np.cumsum(counts)).astype(np.int64)
        #: The tendon (strands,) that each strand is a part of.
        self.owners = np.repeat(np.arange(len(counts)), counts)
        self._span_of = np.arange(self._first[-1]) - self._first[self.owners]

    def tables(self, arm: Arm) -> Tendons:
        """Return the tendons of an arm with these disks and anchors."""
        ends, owners, span = arm.tendon_ends, self.owners, self._span_of
        angles = np.radians([tendon.angle_deg for tendon in arm.tendons])
        directions = np.column_stack([np.cos(angles), np.sin(angles)])[owners]
        offsets = np.array([tendon.offset for tendon in arm.tendons])
        last = np.array([t.offset if t.end_offset is None else t.end_offset for t in arm.tendons])
        slopes, lengths = ((last - offsets) / ends)[owners], self._spans[span, 0]
        straight = lengths * np.hypot(1, slopes)
        lead = LEAD * arm.motor_driven
        rigidities = arm.tendon_stiffnesses * (self.per_tendon(straight, len(ends)) + lead)  # EA
        strands = np.column_stack(
            [
                directions * (offsets[owners] + slopes * self._middles[span])[:, None],
                directions * (slopes * lengths)[:, None],
                straight,
                straight / rigidities[owners],
            ]
        )
        pulls = np.array([(t.pull_offset, t.pull_scale) for t in arm.tendons]).reshape(-1, 2)
        drives = np.column_stack([lead / rigidities, pulls])
        layout = self._elements, self._rows, self._spans, self._first
        return Tendons(arm.friction, *layout, *map(np.ascontiguousarray, (strands, drives)))

    def per_tendon(self, values: Array, count: int) -> Array:
        """Return the sums (..., count) of values (..., strands) over each of ``count`` tendons."""
        return values @ (self.owners[:, None] == np.arange(count)).astype(float)
