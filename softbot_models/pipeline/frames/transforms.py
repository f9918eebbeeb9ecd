"""The tree of frames that /tf and /tf_static describe. Stamps are in ns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.pipeline.frames.own_frames import CAPTURE, UPRIGHT
from softbot_models.pipeline.frames.poses import checked_pose, inverse
from softbot_models.pipeline.frames.transform_link import StaticLink, TimedLink
from softbot_models.pipeline.health import Tally

PATIENCE = 200_000_000  # ns by which a transform may come after the message that needs it
_SILENT = 500_000_000  # ns without a pose, after which nothing waits for the next
_MAX_FRAMES = 1000


class UnknownFrame(Exception):
    """The place of one frame in another is not known at some stamp."""


class Route(NamedTuple):
    """How two frames are connected."""

    ancestor: str  # the nearest frame that is, or is above, both
    moving: bool  # whether any transform between them is timed


def frame_name(frame_id: str) -> str:
    """Return a frame's name without leading slashes, which do not count."""
    return frame_id.lstrip("/")


class TransformBuffer:
    """Keeps transforms, and gives the place of any frame in another at a stamp."""

    def __init__(self) -> None:
        self.tally = Tally("transforms")
        #: Called before each query about two frames. A listener adds what has arrived by then.
        self.refresh: Callable[[], None] = lambda: None
        self._links: dict[str, StaticLink | TimedLink] = {}  # by child
        self._missed_at: dict[tuple[str, str], int] = {}

    def add(
        self, parent: str, child: str, stamp: int, pose: Sequence[float], static: bool = False
    ) -> None:
        """Take a transform. One that is not valid is counted in ``tally``, and changes nothing.

        Args:
            parent: The frame that the pose is given in. It replaces any earlier parent.
            child: The frame that has the pose.
            stamp: When it had that pose.
            pose: x, y, z in m, and the quaternion x, y, z, w.
            static: Whether the pose holds at every stamp.
        """
        parent, child = frame_name(parent), frame_name(child)
        link = self._links.get(child)
        try:
            pose = checked_pose(pose)
            if link is None or link.parent != parent:
                self._check_new(parent, child)
        except InputError as error:
            self.tally.refuse(f"that of '{child[:80]}' in '{parent[:80]}' is not valid: {error}")
            return
        self.tally.accepted += 1
        if static or child.endswith((CAPTURE, UPRIGHT)):  # these two are sent on /tf, yet fixed
            self._links[child] = StaticLink(parent, pose)
            return
        if not isinstance(link, TimedLink) or link.parent != parent:
            self._links[child] = link = TimedLink(parent)
        link.add(stamp, pose)

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        """Return the 4 x 4 matrix that takes points (m) from ``source`` to ``target`` at a stamp.

        Raises:
            UnknownFrame: Nothing connects them, or a timed transform has no pose near the stamp.
        """
        branches = self._branches(target, source)
        if branches is None:
            raise UnknownFrame(f"no transform connects '{source[:80]}' and '{target[:80]}'")
        down, up = (self._to_ancestor(branch[:-1], stamp) for branch in branches)
        return inverse(down) @ up

    def route(self, target: str, source: str) -> Route | None:
        """Return how two frames are connected, or None if they are not."""
        branches = self._branches(target, source)
        return branches and Route(branches[0][-1], bool(self._timed(branches)))

    def is_root(self, frame: str) -> bool:
        """Return whether a frame has no parent."""
        return frame_name(frame) not in self._links

    def awaits(self, target: str, source: str, stamp: int, slack: int = 0) -> bool:
        """Return whether a transform that ``lookup`` needs is likely to be on its way.

        It is if a timed one is still being sent, and has not come within ``slack`` (ns) of the
        stamp. Frames that nothing connects are awaited once, for ``PATIENCE``.
        """
        if branches := self._branches(target, source):
            return any(slack < stamp - link.newest <= _SILENT for link in self._timed(branches))
        if len(self._missed_at) >= _MAX_FRAMES:
            self._missed_at.clear()
        return abs(stamp - self._missed_at.setdefault((target, source), stamp)) < PATIENCE

    def forget_after(self, stamp: int) -> None:
        """Drop the timed transforms that went beyond a stamp: time has jumped back without them."""
        for child, link in self._links.items():
            if isinstance(link, TimedLink) and link.newest > stamp:
                self._links[child] = TimedLink(link.parent)

    def _check_new(self, parent: str, child: str) -> None:
        if not parent or not child:
            raise InputError("a frame has no name")
        if child in self._lineage(parent):
            raise InputError("it would make a frame its own ancestor")
        if child not in self._links and len(self._links) >= _MAX_FRAMES:
            raise InputError(f"there are over {_MAX_FRAMES} frames")

    def _lineage(self, frame: str) -> list[str]:
        frames = [frame]
        while link := self._links.get(frames[-1]):
            frames.append(link.parent)
        return frames

    def _branches(self, target: str, source: str) -> tuple[list[str], list[str]] | None:
        """Return the frames from each of the two up to their nearest common ancestor."""
        target, source = frame_name(target), frame_name(source)
        if target != source:
            self.refresh()
        first, second = self._lineage(target), self._lineage(source)
        for depth, frame in enumerate(first):
            if frame in second:
                return first[: depth + 1], second[: second.index(frame) + 1]
        return None

    def _timed(self, branches: tuple[list[str], list[str]]) -> list[TimedLink]:
        links = [self._links[child] for branch in branches for child in branch[:-1]]
        return [link for link in links if isinstance(link, TimedLink)]

    def _to_ancestor(self, children: list[str], stamp: int) -> Array:
        matrix = np.eye(4)
        for child in children:
            link = self._links[child]
            if (step := link.at(stamp)) is None:
                raise UnknownFrame(
                    f"the transform of '{child[:80]}' in '{link.parent[:80]}' has no pose near the"
                    f" stamp {stamp / 1e9:.3f} s"
                )
            matrix = step @ matrix
        return matrix
